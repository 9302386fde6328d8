"""PopTorch's own operations. Those that only guide the compiler return what they are given."""

from __future__ import annotations

from typing import Any, Callable, Sequence

import torch
from torch import Tensor
from torch.overrides import handle_torch_function, has_torch_function

from ipu_impl.poptorch._impl import current, isRunningOnIpu
from ipu_impl.poptorch.enums import MatMulSerializationMode, OverlapMode
from ipu_impl.poptorch.options import Settings
from ipu_impl.poptorch.poptorch_core import Error, require


def identity_loss(x: Tensor, reduction: str) -> Tensor:
    """Mark ``x`` as a loss, reduced by ``"sum"``, ``"mean"`` or ``"none"``."""
    require(reduction in ("sum", "mean", "none"), f"Unsupported reduction type {reduction!r}")
    if isRunningOnIpu() and has_torch_function((x,)):
        return handle_torch_function(identity_loss, (x,), x, reduction)
    return x.sum() if reduction == "sum" else x.mean() if reduction == "mean" else x.clone()


def nop(tensor: Tensor) -> Tensor:
    """The tensor itself."""
    if not isinstance(tensor, Tensor):
        raise Error(f"expected a tensor, not {type(tensor).__name__}")
    return tensor


def set_available_memory(tensor: Tensor, available_memory_proportion: float) -> Tensor:
    """A hint to Poplar's planner, with no effect here."""
    return nop(tensor)


def set_overlap_for_input(input_tensors: Any, mode: OverlapMode) -> Any:
    """A hint to overlap a transfer with computation, with no effect here."""
    return input_tensors


def set_overlap_for_output(output_tensors: Any, mode: OverlapMode) -> Any:
    """A hint to overlap a transfer with computation, with no effect here."""
    return output_tensors


def recomputationCheckpoint(*tensors: Any) -> Any:
    """Marks tensors to be kept for the backward pass, with no effect here."""
    return tensors[0] if len(tensors) == 1 else tensors


def serializedMatMul(
    lhs: Tensor,
    rhs: Tensor,
    mode: MatMulSerializationMode,
    factor: int = 0,
    keep_precision: bool = False,
) -> Tensor:
    """A matrix product that PopTorch would split into ``factor`` parts."""
    require(isinstance(mode, MatMulSerializationMode), f"{mode!r} is no MatMulSerializationMode")
    return torch.matmul(lhs, rhs)


def ipu_print_tensor(tensor: Tensor, title: str = "", *layout: Any, **options: Any) -> Tensor:
    """Print a tensor whenever the wrapped model runs. Its gradient is not printed."""
    watching = current.get()
    if watching is not None and has_torch_function((nop(tensor),)):
        return handle_torch_function(ipu_print_tensor, (tensor,), tensor, title)
    if watching is not None and not watching.compiling:
        print(f"{title}: {tensor.detach().numpy()}" if title else tensor.detach().numpy())
    return tensor


def _listed(results: Any) -> list[Tensor]:
    return list(results) if isinstance(results, (list, tuple)) else [results]


def _require_inference(name: str) -> None:
    watching = current.get()
    if watching is not None and watching.training:
        raise Error(f"poptorch.{name} has no gradient, so it works only in an inferenceModel.")


def for_loop(count: int, body: Callable[..., Any], inputs: list[Tensor]) -> list[Tensor]:
    """Apply ``body`` to its own results ``count`` times; as in PopTorch, once outside a model."""
    if not isinstance(inputs, list) or not all(isinstance(t, Tensor) for t in inputs):
        raise ValueError("the inputs of for_loop are a list of tensors")
    _require_inference("for_loop")
    values = [tensor.clone() for tensor in inputs]
    for _ in range(count if isRunningOnIpu() else 1):
        shapes, values = [value.shape for value in values], _listed(body(*values))
        if isRunningOnIpu() and shapes != [value.shape for value in values]:
            raise Error("The body of a for_loop must return tensors shaped like its inputs.")
    return values


def cond(
    condition: Tensor,
    then_body: Callable[..., Any],
    then_inps: list[Tensor],
    else_body: Callable[..., Any],
    else_inps: list[Tensor],
) -> list[Tensor]:
    """The results of one body or the other. Inside a model both are run."""
    if not isRunningOnIpu():
        return _listed(then_body(*then_inps) if condition else else_body(*else_inps))
    _require_inference("cond")
    first, second = _listed(then_body(*then_inps)), _listed(else_body(*else_inps))
    if [value.shape for value in first] != [value.shape for value in second]:
        raise Error("The two bodies of a cond must return tensors of the same shapes.")
    return [torch.where(condition.bool().reshape(()), a, b) for a, b in zip(first, second)]


def _window(start: Tensor, size: int, step: int, length: int) -> Tensor:
    """The positions from ``start`` on. Compilation takes any start, as it reads no values."""
    watching = current.get()
    if watching is not None and has_torch_function((nop(start),)):
        return handle_torch_function(_window, (start,), start, size, step, length)
    positions = start.reshape(-1)[:1].long() + torch.arange(0, size, step)
    return positions % length if watching is not None and watching.compiling else positions


def dynamic_slice(tensor: Tensor, dim: int, start: Tensor, size: int, step: int) -> Tensor:
    """A slice along ``dim`` whose start is a tensor."""
    return tensor.index_select(dim, _window(start, size, step, tensor.shape[dim]))


def dynamic_update(input: Tensor, src: Tensor, dim: int, start: Tensor, size: int) -> Tensor:
    """A copy of ``input`` with ``src`` in a slice whose start is a tensor."""
    return input.index_copy(dim, _window(start, size, 1, input.shape[dim]), src)


def custom_op(
    inputs: Sequence[Tensor],
    name: str,
    domain: str,
    domain_version: int,
    example_outputs: Sequence[Tensor],
    attributes: dict[str, Any] | None = None,
) -> list[Tensor]:
    """Inside a model this raises. Outside one it returns zeros, as PopTorch's does."""
    if isRunningOnIpu():
        raise Error(
            f"The custom op {domain}::{name} is C++ for PopART, which the stand-in cannot run. "
            "Write it with torch's operations, or install PopTorch from the Poplar SDK."
        )
    return [torch.zeros_like(e, requires_grad=e.requires_grad) for e in example_outputs]


class NameScope:
    """Names operations for the profiler."""

    def __init__(self, name: str) -> None:
        require(isinstance(name, str), f"a NameScope's name is a string, not {name!r}")

    def __enter__(self) -> None:
        pass

    def __exit__(self, *error: Any) -> None:
        pass


class MultiConv(Settings, NameScope):
    """Lets the convolutions inside it run side by side."""

    _TUNING = (
        "availableMemoryProportions",
        "cycleBackOff",
        "enableConvDithering",
        "partialsTypes",
        "perConvReservedTiles",
        "planType",
    )
