"""What a static graph cannot hold."""

from __future__ import annotations

from typing import Any

import torch
from torch import Tensor

from ipu_impl.poptorch.nested import tensors_in
from ipu_impl.poptorch.poptorch_core import Error

_READS = frozenset(
    {"__array__", "__bool__", "__contains__", "__float__", "__index__", "__int__"}
    | {"allclose", "cpu", "equal", "is_nonzero", "item", "numpy", "tolist"}
)
_DYNAMIC = frozenset({"argwhere", "masked_select", "nonzero", "unique", "unique_consecutive"})
#: Functions whose size must be given: that argument's position and name.
_SIZED = {"one_hot": (1, "num_classes"), "bincount": (2, "minlength")}


def refuse_empty(name: str, tensor: Tensor) -> None:
    if not tensor.numel():
        raise Error(f"{name} has shape {list(tensor.shape)}: PopTorch takes no zero-sized tensors.")


def host_operand(name: str, tensor: Tensor) -> Error:
    return Error(
        f"{name.strip('_')} expected an IPU tensor, but one of shape {list(tensor.shape)} is on "
        "the host. Plain attributes, globals and the results of torch.eye, torch.Tensor or "
        "torch.from_numpy are. Register it as a buffer, or move it with .to(x.device)."
    )


def remnant_operand(name: str, tensor: Tensor) -> Error:
    return Error(
        f"{name.strip('_')} uses a tensor of shape {list(tensor.shape)} that an earlier trace left "
        "behind, and that has no values. PopTorch restores only parameters and buffers after a "
        "trace. Keep state in a buffer, with copy_(), or reset it at the start of forward()."
    )


def refuse_if_dynamic(name: str, args: Any, kwargs: Any) -> None:
    """Check an operation on the IPU's tensors."""
    if name in _READS:
        raise Error(
            f"forward() reads a tensor's values on the host ({name.strip('_')}), which a static "
            "graph cannot do. Return the tensor instead, or branch with torch.where."
        )
    if name in _SIZED:
        position, size = _SIZED[name]
        if (args[position] if len(args) > position else kwargs.get(size, 0)) <= 0:
            raise Error(f"{name} needs a constant {size}; an IPU's shapes are fixed.")
    masked = name in ("__getitem__", "index") and any(
        t.dtype == torch.bool for t in tensors_in(args[1:])
    )
    searched = name == "where" and len(args) + len(kwargs) == 1
    if name in _DYNAMIC or masked or searched:
        what = "indexing by a mask" if masked else name
        raise Error(f"The shape that {what} gives depends on values; an IPU's shapes are fixed.")


def refuse_custom_backward(loss: Tensor) -> None:
    pending: list[Any] = [loss.grad_fn]
    seen = set()
    while pending:
        node = pending.pop()
        if node is None or node in seen:
            continue
        seen.add(node)
        function = getattr(node, "_forward_cls", None)
        if function is not None and not function.__module__.startswith("ipu_impl."):
            raise Error(
                f"{function.__module__}.{function.__qualname__} has a backward written in Python, "
                "which PopTorch never runs: it differentiates the forward operations instead. "
                "For a surrogate gradient, use ipu_impl's layers."
            )
        pending.extend(child for child, _ in node.next_functions)
