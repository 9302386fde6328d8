"""Plays a tracing PopTorch: a custom op is lowered by the double and run on the emulator."""

import ctypes
import types

import torch

import ipu_emulator as ipu


def tracing_poptorch(root, tiles):
    lower = ctypes.CDLL(str(root / "lib" / "libpopart.so")).double_lower
    lower.restype = ctypes.c_char_p

    def run(request, tensors, cotangents):
        """Run forward and, given cotangents, backward. No input may change."""
        seeded = sum(1 << k for k in cotangents)
        recording = lower(request.replace("SEEDED", str(seeded), 1).encode()).decode()
        if not recording.startswith("ipu-graph"):
            raise RuntimeError(recording)
        arrays = {f"in{k}": tensor.detach().numpy() for k, tensor in enumerate(tensors)}
        arrays.update({f"d_out{k}": d.numpy() for k, d in cotangents.items()})
        with ipu.Engine(*ipu.deserialize(recording)) as engine:
            for handle, array in arrays.items():
                engine.write(handle, array)
            for index in range(2 if cotangents else 1):
                engine.run(index)
            results = {handle: engine.read(handle) for handle in engine.graph.host_reads}
        for handle, array in arrays.items():
            assert results[handle].tobytes() == array.tobytes(), f"the op modified {handle}"
        return {handle: torch.from_numpy(array) for handle, array in results.items()}

    class Op(torch.autograd.Function):
        @staticmethod
        def forward(ctx, request, examples, *tensors):
            ctx.request, ctx.tensors = request, tensors
            ctx.set_materialize_grads(False)
            results = run(request, tensors, {})
            return tuple(results[f"out{k}"].view(e.shape).clone() for k, e in enumerate(examples))

        @staticmethod
        def backward(ctx, *cotangents):
            given = {k: d for k, d in enumerate(cotangents) if d is not None}
            results = run(ctx.request, ctx.tensors, given)
            found = [(results.get(f"d_in{k}"), t) for k, t in enumerate(ctx.tensors)]
            return None, None, *(g if g is None else g.view(t.shape) for g, t in found)

    def listed(items):
        return " ".join(map(str, (len(items), *items)))

    def custom_op(inputs, name, domain, domain_version, example_outputs, attributes=None):
        half = int(inputs[0].dtype == torch.float16)
        lines = [f"{domain} {name} {domain_version} {tiles} {len(example_outputs)} SEEDED {half}"]
        lines += [f"input {k} {listed(tensor.shape)}" for k, tensor in enumerate(inputs)]
        for key, value in attributes.items():
            assert str(value).isascii()
            text = isinstance(value, str)
            lines.append(f"string {key} {value}" if text else f"ints {key} {listed(value)}")
        return list(Op.apply("\n".join(lines), example_outputs, *inputs))

    module = types.ModuleType("poptorch")
    module.isRunningOnIpu, module.custom_op = lambda: True, custom_op
    module.post_compile_hooks = []
    module.registerPostCompileHook = module.post_compile_hooks.append
    return module
