"""A layer of codelets as a differentiable torch function."""

from __future__ import annotations

import functools
import importlib
import sys
from typing import Any, Iterable, Mapping

import torch
from torch.autograd.function import once_differentiable

from ipu_impl import running
from ipu_impl.call import Call, Shape
from snnref.spec import Neuron

_DTYPES = {torch.float32: "float", torch.float16: "half"}


def tracing() -> bool:
    """Whether the real PopTorch is recording a model, so that tensors hold no values."""
    poptorch = sys.modules.get("poptorch")
    if poptorch is None or poptorch.__name__ != "poptorch":
        return False
    return bool(poptorch.isRunningOnIpu())


def layer(
    neuron: Neuron,
    x: torch.Tensor,
    *,
    steps: int | None = None,
    snntorch: bool = False,
    **inputs: torch.Tensor | None,
) -> dict[str, torch.Tensor]:
    """Run a layer over a sequence, where :func:`ipu_impl.options` says.

    Args:
        x: the input current, [T, B, N]; or [B, N], to be held for ``steps`` steps.
        snntorch: see :class:`ipu_impl.call.Call`.
        **inputs: parameters and starting state. They are converted to the type of ``x``.

    Returns:
        ``spikes``, ``v`` and, for a current-based neuron, ``i``, each [T, B, N].
    """
    if x.dtype not in _DTYPES:
        raise TypeError(f"the IPU computes in float32 and float16, but the input is {x.dtype}")
    if steps is not None and neuron.recurrence == "full":
        x, steps = x.expand(steps, *x.shape), None
    tensors = {"x": x, **{k: v.to(x.dtype) for k, v in inputs.items() if v is not None}}
    shape = tuple(x.shape) if steps is None else (steps, *x.shape)
    traces = ("spikes", "v", "i") if neuron.current else ("spikes", "v")
    traced = tracing()
    learning = torch.is_grad_enabled()
    wanted = [f"grad_{k}" for k, v in tensors.items() if learning and v.requires_grad]
    shapes = tuple((name, tuple(tensor.shape)) for name, tensor in tensors.items())
    describe = functools.partial(
        _call, neuron, shape, _DTYPES[x.dtype], shapes, (*traces, *wanted), snntorch
    )
    if traced:
        popart = importlib.import_module("ipu_impl.popart")
        results = popart.layer(describe(traces), tensors)
        return {name: results[name] for name in traces}
    if x.device.type != "cpu":
        raise TypeError(f"the codelets take tensors on the CPU, but the input is on {x.device}")
    results = _Layer.apply(describe, tuple(tensors), traces, *tensors.values())
    return dict(zip(traces, results))


@functools.lru_cache(maxsize=256)
def _call(
    neuron: Neuron,
    shape: Shape,
    dtype: str,
    inputs: tuple[tuple[str, Shape], ...],
    outputs: tuple[str, ...],
    snntorch: bool,
    seeded: tuple[str, ...],
) -> Call:
    """The call that has a cotangent for each trace in ``seeded``."""
    shapes = {**dict(inputs), **{f"d_{name}": shape for name in seeded}}
    return Call.of(neuron, shape, dtype, shapes, outputs, snntorch)


_split = functools.lru_cache(maxsize=256)(Call.split)


def _run(
    call: Call, options: running.Options, tensors: Iterable[tuple[str, torch.Tensor]]
) -> Mapping[str, torch.Tensor]:
    arrays = {name: tensor.detach().numpy() for name, tensor in tensors}
    results = running.runner(call, options)(**arrays)
    return {name: torch.from_numpy(array) for name, array in results.items()}


class _Layer(torch.autograd.Function):
    @staticmethod
    def forward(
        ctx: Any, describe: Any, names: tuple[str, ...], traces: tuple[str, ...], *tensors: Any
    ) -> tuple[torch.Tensor, ...]:
        forward, _, saved = _split(describe(()))
        ctx.options = running.current()
        results = _run(forward, ctx.options, zip(names, tensors))
        ctx.describe, ctx.names, ctx.traces, ctx.kept = (
            describe,
            names,
            traces,
            (*names[1:], *saved),
        )
        ctx.save_for_backward(*tensors[1:], *(results[source] for source in saved.values()))
        ctx.set_materialize_grads(False)
        return tuple(results[name] for name in traces)

    @staticmethod
    @once_differentiable
    def backward(ctx: Any, *cotangents: Any) -> tuple[torch.Tensor | None, ...]:
        seeds = {name: d for name, d in zip(ctx.traces, cotangents) if d is not None}
        _, backward, _ = _split(ctx.describe(tuple(seeds)))
        tensors = [*zip(ctx.kept, ctx.saved_tensors), *((f"d_{k}", d) for k, d in seeds.items())]
        results = _run(backward, ctx.options, tensors)
        return (None, None, None, *(results.get(f"grad_{name}") for name in ctx.names))
