"""A layer of any model as a torch module, on the tiles."""

from __future__ import annotations

import dataclasses
from typing import Any, Iterable, Mapping

import torch
from torch.autograd.function import once_differentiable

from ipu_impl import running
from ipu_impl.generated.call import ModelCall
from snnref.models import Described, model_of
from snnref.spec import UsageError
from snnref.spec.errors import unknown

_ELEMENTS = {torch.float32: "float", torch.float16: "half"}


class Neurons(torch.nn.Module):
    """A model over a whole sequence, run where :func:`ipu_impl.options` says.

    Args:
        model: a model, a ``Neuron`` or a preset's name.
        learn: the parameters to train. The others are buffers.
        **values: each parameter that has no default: a number, [N], or [N, N] for a matrix.
            ``layer["beta"]`` is the tensor that holds one.
    """

    def __init__(self, model: Described, /, learn: Iterable[str] = (), **values: Any) -> None:
        super().__init__()
        self.model = model_of(model)
        names = self.model.signature
        learn = [learn] if isinstance(learn, str) else list(learn)
        for name in (*values, *learn):
            if name not in names.parameters:
                raise unknown(f"parameter of {self.model.name}", name, names.parameters)
        for name in names.parameters:
            if name not in values and (name not in names.defaults or name in names.matrices):
                raise UsageError(f"{name} is required, and has no default")
            value = torch.as_tensor(values.get(name, names.neutral(name))).detach().float().clone()
            if name not in learn:
                self.register_buffer(self._key(name), value)
            elif name in names.differentiable:
                self.register_parameter(self._key(name), torch.nn.Parameter(value))
            else:
                raise UsageError(f"{name} is a whole number, so it has no gradient to learn by")

    @staticmethod
    def _key(name: str) -> str:
        """A model may call a parameter ``train`` or ``half``, as torch calls a method."""
        taken = name in ("model", "training") or name.startswith("_") or hasattr(Neurons, name)
        return f"the {name}" if taken else name

    def __getitem__(self, name: str) -> torch.Tensor:
        if name not in self.model.signature.parameters:
            raise KeyError(name)
        return getattr(self, self._key(name))

    def extra_repr(self) -> str:
        return self.model.name

    def forward(self, /, x: torch.Tensor, **inputs: torch.Tensor | None) -> dict[str, torch.Tensor]:
        """Each trace, [T, B, N]. ``inputs`` are other drives, and starts such as ``v0``."""
        names = self.model.signature
        for name in inputs:
            if name not in (*names.drives, *names.starts):
                raise unknown("input", name, (*names.drives, *names.starts))
        if x.dtype not in _ELEMENTS or x.device.type != "cpu":
            raise TypeError(f"x must be float32 or float16 on the CPU, not {x.dtype} on {x.device}")
        given = {"x": x, **{name: self[name] for name in names.parameters}, **inputs}
        tensors = {k: torch.as_tensor(v).to(x.dtype) for k, v in given.items() if v is not None}
        names.validate({name: tensor.detach().numpy() for name, tensor in tensors.items()})
        for name in (name for name in names.drives if not tensors[name].ndim):
            tensors[name] = tensors[name].expand(x.shape)
        shapes = {name: tensor.shape for name, tensor in tensors.items()}
        taping = torch.is_grad_enabled() and any(t.requires_grad for t in tensors.values())
        call = ModelCall.of(self.model, _ELEMENTS[x.dtype], shapes, taping=taping)
        traces = _Passes.apply(call, running.current(), tuple(tensors), *tensors.values())
        return dict(zip(names.traces, traces))


def _run(call: ModelCall, options: running.Options, tensors: Mapping[str, Any]) -> dict[str, Any]:
    arrays = {k: tensor.detach().numpy() for k, tensor in tensors.items() if tensor is not None}
    results = running.runner(call, options)(**call.completed(arrays))
    return {name: torch.from_numpy(array) for name, array in results.items()}


class _Passes(torch.autograd.Function):
    @staticmethod
    def forward(ctx: Any, call: ModelCall, options: Any, inputs: Any, *tensors: Any) -> Any:
        names, results = call.model.signature, _run(call, options, dict(zip(inputs, tensors)))
        ctx.call, ctx.options, ctx.inputs = call, options, inputs
        ctx.save_for_backward(*tensors, *(results[name] for name in call.saved if call.taping))
        ctx.set_materialize_grads(False)
        whole = [results[k] for k in names.traces if f"d_{k}" not in names.cotangents]
        ctx.mark_non_differentiable(*whole)
        return tuple(results[name] for name in names.traces)

    @staticmethod
    @once_differentiable
    def backward(ctx: Any, *cotangents: Any) -> Any:
        call = dataclasses.replace(ctx.call, forward=False, backward=True, taping=False)
        tensors = dict(zip((*ctx.inputs, *call.saved), ctx.saved_tensors))
        tensors.update(zip((f"d_{name}" for name in call.model.signature.traces), cotangents))
        found = _run(call, ctx.options, tensors)
        return (None, None, None, *(found.get(f"grad_{name}") for name in ctx.inputs))
