"""Which tensors of a forward pass would be on the IPU. In the stand-in all are on the CPU."""

from __future__ import annotations

from typing import Any, NamedTuple

import torch
from torch import Tensor
from torch.utils._python_dispatch import TorchDispatchMode

from ipu_impl.poptorch.nested import tensors_in

IPU = torch.device("ipu", 0)

#: While it traces, PopTorch gives these functions the IPU as their default device.
_FORCED = frozenset(
    {"arange", "empty", "full", "full_like", "linspace", "logspace", "ones", "rand", "randint"}
    | {"randn", "randperm", "range", "tensor", "zeros", "zeros_like"}
)
_MOVES = frozenset({"to", "type", "type_as", "cpu", "ipu"})


class Mark(NamedTuple):
    """What is known of a tensor on the IPU."""

    owner: object  #: stands for the compiled model
    losses: int = 0  #: a bit for each loss upstream of it
    flagless: bool = False  #: whether PopTorch's trace has lost its ``requires_grad``
    stray: str = ""  #: an operation upstream of it that ran outside every block


def mark_of(tensor: Tensor) -> Mark | None:
    return tensor.__dict__.get("_on_ipu")


def put(tensor: Tensor, mark: Mark) -> None:
    tensor.__dict__["_on_ipu"] = mark


def remnant(tensor: Tensor) -> Tensor:
    """What is left of a tensor after a trace: one that was on the IPU has lost its values."""
    return tensor if mark_of(tensor) is None else torch.empty_like(tensor, device="meta")


def on_ipu(tensor: Tensor) -> bool:
    return mark_of(tensor) is not None or tensor.is_meta


def _copies_form(name: str) -> bool:
    return name.endswith("_like") or name.startswith("new_")


def reads_only_form(name: str) -> bool:
    """Whether an operation takes just the shape or type of its first argument."""
    forms = ("dim", "size", "numel", "nelement", "ndimension", "is_floating_point", "__len__")
    return _copies_form(name) or name in forms


def is_move(name: str) -> bool:
    return name in _MOVES


def destination(name: str, args: Any, kwargs: dict[str, Any]) -> bool | None:
    """Whether a call asks for its result on the IPU or on the host. ``None`` if it does not say."""
    if name in ("cpu", "ipu"):
        return name == "ipu"
    if name == "type" and len(args) > 1 and not isinstance(args[1], (torch.dtype, type(None))):
        return False  # such as torch.FloatTensor
    for given in (kwargs.get("device"), *(args[1:2] if name in ("to", "type_as") else ())):
        if isinstance(given, Tensor):
            return on_ipu(given)
        if isinstance(given, (str, torch.device)):
            return str(given).startswith("ipu")
    operands = tensors_in((args, kwargs))
    forced = name in _FORCED or name == "normal" and not operands
    if forced and "device" not in kwargs:
        return True
    if _copies_form(name):
        return on_ipu(operands[0])
    return False if forced else None


def on_the_cpu(name: str, args: Any, kwargs: dict[str, Any]) -> tuple[Any, dict[str, Any]]:
    """The arguments of a call that is bound for the IPU, with the CPU in its place."""
    if name == "to" and len(args) > 1 and isinstance(args[1], (str, torch.device)):
        return (args[0], "cpu", *args[2:]), kwargs
    if _copies_form(name) and args and args[0].is_meta:
        args = (torch.empty(args[0].shape, dtype=args[0].dtype), *args[1:])
    return args, {**kwargs, "device": "cpu"} if "device" in kwargs else kwargs


class Probe(TorchDispatchMode):
    """Finds which of some host tensors an operation computes with.

    PopTorch accepts one that is only read as a size or number, or copied onto the IPU.
    """

    def __init__(self, hosts: list[Tensor]) -> None:
        super().__init__()
        self._hosts = hosts
        self.used: list[Tensor] = []

    def __torch_dispatch__(self, func: Any, types: Any, args: Any = (), kwargs: Any = None) -> Any:
        name = func.__name__.partition(".")[0]
        if name not in ("_local_scalar_dense", "item"):
            operands = tensors_in(args[:1] if name == "copy_" else (args, kwargs))
            self.used += [host for host in self._hosts if any(host is t for t in operands)]
        return func(*args, **(kwargs or {}))
