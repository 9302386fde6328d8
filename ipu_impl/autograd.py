"""A layer of codelets as a differentiable torch function."""

from __future__ import annotations

import importlib
from typing import Any, Mapping, Sequence

import torch
from torch import Tensor
from torch.autograd.function import once_differentiable
from torch.overrides import handle_torch_function, has_torch_function

from ipu_impl import running, tracer
from ipu_impl.job import DTYPES, Job

if tracer.HAS_CUSTOM_OPS:
    from ipu_impl import compiled

#: The inputs that earlier layers compute. The others are a module's own parameters.
_UPSTREAM = ("x", "spikes0", "v0", "i0")


def layer(
    neuron: Mapping[str, Any], steps: int, result: Sequence[int], x: Tensor, **inputs: Tensor
) -> dict[str, Tensor]:
    """Run a layer over a sequence, where :func:`ipu_impl.options` says.

    Args:
        neuron: the fields of a ``Neuron``, as plain values that torch.compile can follow.
        result: the shape to give the traces.
        x: the input current, [steps, B, N]; or [B, N], to be held for every step.
        **inputs: parameters and starting state. They are converted to the type of ``x``.

    Returns:
        ``spikes``, ``v`` and, for a current-based neuron, ``i``.
    """
    if x.dtype not in DTYPES:
        raise TypeError(f"the IPU computes in float32 and float16, but the input is {x.dtype}")
    in_poptorch = tracer.poptorch()
    if x.device.type != "cpu" and not in_poptorch:
        raise TypeError(f"the codelets take tensors on the CPU, but the input is on {x.device}")
    if x.dim() == 2 and neuron["recurrence"] == "full":
        x = x.expand(steps, *x.shape)
    tensors = {"x": x, **{name: value.to(x.dtype) for name, value in inputs.items()}}
    # In PopTorch's trace, dropout and other operations clear requires_grad. PopART still asks for
    # the gradient, and without it leaves the earlier layers untrained, in silence.
    gradients = [
        name
        for name, tensor in tensors.items()
        if torch.is_grad_enabled() and (tensor.requires_grad or in_poptorch and name in _UPSTREAM)
    ]
    apply = compiled.layer if tracer.compiling() else _layer
    traces = apply(neuron, steps, tensors, gradients, result)
    return dict(zip(("spikes", "v", "i") if neuron["current"] else ("spikes", "v"), traces))


@tracer.uncompiled
def _layer(
    neuron: Mapping[str, Any],
    steps: int,
    tensors: Mapping[str, Tensor],
    gradients: Sequence[str],
    result: Sequence[int],
) -> Sequence[Tensor]:
    job = Job.of(neuron, steps, tensors, gradients, result)
    if not tracer.real():
        return spiking_layer(job, *tensors.values())
    traces = importlib.import_module("ipu_impl.popart").layer(job.call(job.traces), tensors)
    return [traces[name].reshape(job.result) for name in job.traces]


def spiking_layer(job: Job, *tensors: Tensor) -> Sequence[Tensor]:
    """To the stand-in this is a single operation, as the custom op is to PopTorch."""
    if tracer.poptorch() and has_torch_function(tensors):
        return handle_torch_function(spiking_layer, tensors, job, *tensors)
    return _Layer.apply(job, *tensors)


class _Layer(torch.autograd.Function):
    @staticmethod
    def forward(ctx: Any, job: Job, *tensors: Tensor) -> tuple[Tensor, ...]:
        ctx.job, ctx.options = job, running.current()
        outputs = job.forward(ctx.options, tensors)
        ctx.save_for_backward(*tensors[1:], *job.saved(outputs))
        ctx.set_materialize_grads(False)
        return tuple(outputs[: len(job.traces)])

    @staticmethod
    @tracer.uncompiled
    @once_differentiable
    def backward(ctx: Any, *cotangents: Any) -> tuple[Tensor | None, ...]:
        found = ctx.job.backward(ctx.options, ctx.saved_tensors, cotangents)
        return (None, *(found.get(name) for name, _ in ctx.job.inputs))
