"""A layer of codelets as a differentiable torch function."""

from __future__ import annotations

import dataclasses
import functools
import importlib
import sys
from typing import Any, Callable, Iterable, Sequence

import numpy as np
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
    result: Sequence[int] | None = None,
    **inputs: torch.Tensor | None,
) -> dict[str, torch.Tensor]:
    """Run a layer over a sequence, where :func:`ipu_impl.options` says.

    Args:
        x: the input current, [T, B, N]; or [B, N], to be held for ``steps`` steps.
        snntorch: see :class:`ipu_impl.call.Call`.
        result: another shape for the traces. They are not views, so ``detach_`` works on them.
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
    result = shape if result is None else tuple(result)
    learning = torch.is_grad_enabled()
    wanted = [f"grad_{k}" for k, v in tensors.items() if learning and v.requires_grad]
    shapes = tuple((name, tuple(tensor.shape)) for name, tensor in tensors.items())
    describe = functools.partial(
        _call, neuron, shape, _DTYPES[x.dtype], shapes, (*traces, *wanted), snntorch
    )
    if tracing():
        popart = importlib.import_module("ipu_impl.popart")
        results = popart.layer(describe(traces), tensors)
        return {name: results[name].reshape(result) for name in traces}
    if x.device.type != "cpu":
        raise TypeError(f"the codelets take tensors on the CPU, but the input is on {x.device}")
    job = _Job(describe, tuple(tensors), traces, result, running.current())
    return dict(zip(traces, _Layer.apply(job, *tensors.values())))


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
) -> dict[str, np.ndarray]:
    shapes = call.given
    arrays = {name: tensor.detach().numpy().reshape(shapes[name]) for name, tensor in tensors}
    return running.runner(call, options)(**arrays)


@dataclasses.dataclass(frozen=True)
class _Job:
    describe: Callable[[tuple[str, ...]], Call]
    inputs: tuple[str, ...]  #: ``x`` first
    traces: tuple[str, ...]
    result: Sequence[int]
    options: running.Options


class _Layer(torch.autograd.Function):
    @staticmethod
    def forward(ctx: Any, job: _Job, *tensors: torch.Tensor) -> tuple[torch.Tensor, ...]:
        forward, _, saved = _split(job.describe(()))
        arrays = _run(forward, job.options, zip(job.inputs, tensors))
        results = {name: torch.from_numpy(a.reshape(job.result)) for name, a in arrays.items()}
        ctx.job, ctx.kept = job, (*job.inputs[1:], *saved)
        traces = [results[source] for source in saved.values()]
        if forward.shape[0] == 1:  # a loop may edit the state in place between its steps
            traces = [trace.clone() for trace in traces]
        ctx.save_for_backward(*tensors[1:], *traces)
        ctx.set_materialize_grads(False)
        return tuple(results[name] for name in job.traces)

    @staticmethod
    @once_differentiable
    def backward(ctx: Any, *cotangents: Any) -> tuple[torch.Tensor | None, ...]:
        job = ctx.job
        seeds = {name: d for name, d in zip(job.traces, cotangents) if d is not None}
        _, backward, _ = _split(job.describe(tuple(seeds)))
        tensors = [*zip(ctx.kept, ctx.saved_tensors), *((f"d_{k}", d) for k, d in seeds.items())]
        found = {k: torch.from_numpy(a) for k, a in _run(backward, job.options, tensors).items()}
        return (None, *(found.get(f"grad_{name}") for name in job.inputs))
