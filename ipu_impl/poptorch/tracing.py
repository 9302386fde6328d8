"""Watching a forward pass for its losses, and for what a static graph cannot hold."""

from __future__ import annotations

import contextlib
import contextvars
import functools
import operator
import sys
from typing import Any, Iterable
from unittest import mock

import torch
from torch import Tensor
from torch.overrides import TorchFunctionMode

from ipu_impl.poptorch.nested import tensors_in
from ipu_impl.poptorch.options import Error, require

#: The functions that PopTorch lowers to a loss.
_LOSSES = frozenset(
    {
        "binary_cross_entropy",
        "binary_cross_entropy_with_logits",
        "cosine_embedding_loss",
        "cross_entropy",
        "ctc_loss",
        "hinge_embedding_loss",
        "kl_div",
        "l1_loss",
        "margin_ranking_loss",
        "mse_loss",
        "multilabel_soft_margin_loss",
        "nll_loss",
        "poisson_nll_loss",
        "smooth_l1_loss",
        "soft_margin_loss",
        "triplet_margin_loss",
    }
)
_READS = frozenset(
    {"__array__", "__bool__", "__contains__", "__float__", "__index__", "__int__"}
    | {"allclose", "cpu", "equal", "is_nonzero", "item", "numpy", "tolist"}
)
_DYNAMIC = frozenset({"argwhere", "masked_select", "nonzero", "unique", "unique_consecutive"})
#: Functions whose size must be given: that argument's position and name.
_SIZED = {"one_hot": (1, "num_classes"), "bincount": (2, "minlength")}
_PLAIN_TORCH = ("ipu_impl.functional", "ipu_impl.poptorch")

_current: contextvars.ContextVar[Pass | None] = contextvars.ContextVar("pass", default=None)


def isRunningOnIpu() -> bool:
    """True inside a wrapped model, so that a script takes the branch that an IPU would."""
    return _current.get() is not None


def identity_loss(x: Tensor, reduction: str) -> Tensor:
    """Mark ``x`` as a loss, reduced by ``"sum"``, ``"mean"`` or ``"none"``."""
    require(reduction in ("sum", "mean", "none"), f"Unsupported reduction type {reduction!r}")
    loss = x.sum() if reduction == "sum" else x.mean() if reduction == "mean" else x.clone()
    watching = _current.get()
    if watching is not None:
        watching.mark(loss)
    return loss


class Pass(TorchFunctionMode):
    """Lists the losses of one forward pass, and its operations with their Python numbers."""

    def __init__(self) -> None:
        super().__init__()
        self.losses: list[Tensor] = []
        self.path: list[tuple[Any, ...]] = []
        self.shapes: list[torch.Size | None] = []  # of each operation's result

    def __enter__(self) -> Pass:
        self._token = _current.set(self)
        super().__enter__()
        return self

    def __exit__(self, *error: Any) -> None:
        super().__exit__(*error)
        _current.reset(self._token)

    def mark(self, loss: Tensor) -> None:
        self.losses.append(loss)

    def apply(self, name: str, function: Any, args: Any, kwargs: Any) -> Any:
        return function(*args, **kwargs)

    def __torch_function__(self, func: Any, types: Any, args: Any = (), kwargs: Any = None) -> Any:
        name, kwargs = getattr(func, "__name__", ""), kwargs or {}
        if name == "__get__":  # shape, dtype and the like, which caches and logs consult freely
            return self.apply(name, func, args, kwargs)
        given = (*args, *kwargs.values())
        result = self.apply(name, func, args, kwargs)
        self.path.append((name, *(a for a in given if type(a) in (int, float, bool) and a == a)))
        self.shapes.append(result.shape if isinstance(result, Tensor) else None)
        if name in _LOSSES:
            self.mark(result)
        return result

    def end(self, outputs: Any) -> None:
        """List the outputs too, which may come from operations that no mode sees."""
        for tensor in tensors_in(outputs):
            self.path.append(("forward",))
            self.shapes.append(tensor.shape)

    def require_shapes(self, path: list[tuple[Any, ...]], shapes: list[torch.Size | None]) -> None:
        """As long as it repeats the compiled pass's operations, it must repeat their shapes."""
        for operation, compiled, shape, fixed in zip(self.path, path, self.shapes, shapes):
            if operation != compiled:
                return
            if shape is not None and fixed is not None and shape != fixed:
                raise Error(
                    f"{operation[0].strip('_')} gives {list(shape)}, but gave {list(fixed)} when "
                    "the model was compiled; an IPU's shapes are fixed."
                )


class Trace(Pass):
    """The pass that stands for compilation. It follows each tensor that would be on the IPU."""

    def __init__(self, on_device: Iterable[Tensor]) -> None:
        super().__init__()
        # By id: the tensor, which keeps the id its own, and a bit for each loss upstream of it.
        self._known = {id(tensor): (tensor, 0) for tensor in on_device}
        self._within = ""  # the operation that is running

    def __enter__(self) -> Pass:
        # A mode never sees from_numpy, which gives a layer's results, nor indexing in torch 2.0.
        self._patches = contextlib.ExitStack()
        for owner, name in ((torch, "from_numpy"), (Tensor, "__getitem__")):
            watched = self._watched(name, getattr(owner, name))
            self._patches.enter_context(mock.patch.object(owner, name, watched))
        return super().__enter__()

    def __exit__(self, *error: Any) -> None:
        self._patches.close()
        super().__exit__(*error)

    def _watched(self, name: str, function: Any) -> Any:
        def watched(*args: Any) -> Any:
            mine = _current.get() is self  # and not another thread's call
            return self.apply(name, function, args, {}) if mine else function(*args)

        watched.__name__ = name
        return watched

    def _upstream(self, tensors: Iterable[Tensor]) -> int:
        masks = (self._known[id(t)][1] for t in tensors if id(t) in self._known)
        return functools.reduce(operator.or_, masks, 0)

    def mark(self, loss: Tensor) -> None:
        self._known[id(loss)] = (loss, self._upstream([loss]) | 1 << len(self.losses))
        super().mark(loss)

    def apply(self, name: str, function: Any, args: Any, kwargs: Any) -> Any:
        operands = tensors_in((args, kwargs))
        ours = _called_by_a_layer()
        factory = not operands and name != "from_numpy"
        on_device = ours or factory or any(id(t) in self._known for t in operands)
        # PopTorch can slide a slice of fixed length, whose bounds torch 2.0 is seen to read.
        bound = (self._within, name) == ("__getitem__", "__index__")
        if on_device and not ours and not bound:
            _refuse_if_dynamic(name, args, kwargs)
        outer, self._within = self._within, name
        try:
            result = function(*args, **kwargs)
        finally:
            self._within = outer
        if on_device:
            mask = self._upstream(operands)
            for tensor in operands[:1] if name == "__setitem__" else tensors_in(result):
                self._known[id(tensor)] = (tensor, mask)
        return result

    def final_loss(self, outputs: Any) -> int:
        """The position of the one loss that training starts from."""
        live = self._upstream(tensors_in(outputs))
        if not live:
            raise Error(
                "Couldn't find a loss in graph! forward() must compute a loss and return it. Use "
                "one of torch's losses, or mark your own with poptorch.identity_loss."
            )
        last = live.bit_length() - 1
        loss = self.losses[last]
        if live != self._upstream([loss]):
            raise Error(
                "Multiple independent losses found in graph. Combine them, and mark the result "
                "with poptorch.identity_loss."
            )
        if loss.numel() != 1:
            raise Error(
                f"The final loss must be a scalar, but has shape {list(loss.shape)}. Arithmetic "
                "after a loss is not part of it: mark the result with poptorch.identity_loss."
            )
        if not loss.requires_grad:
            raise Error("The loss does not depend on any parameter that requires a gradient.")
        _refuse_custom_backward(loss)
        return last


def _called_by_a_layer() -> bool:
    """Whether the caller is a spiking layer, whose host work is a custom op on an IPU."""
    frame: Any = sys._getframe(1)
    while frame is not None:
        module = frame.f_globals.get("__name__", "")
        if module != __name__ and module.partition(".")[0] != "torch":
            return module.startswith("ipu_impl.") and not module.startswith(_PLAIN_TORCH)
        frame = frame.f_back
    return False


def _refuse_if_dynamic(name: str, args: Any, kwargs: Any) -> None:
    to_host = name == "to" and any(
        isinstance(a, str) and a == "cpu" for a in (*args[1:], *kwargs.values())
    )
    if name in _READS or to_host:
        raise Error(
            f"forward() reads a tensor's values on the host ({name.strip('_')}), which a static "
            "graph cannot do. Return the tensor instead, or branch with torch.where."
        )
    if name in _SIZED:
        position, size = _SIZED[name]
        if (args[position] if len(args) > position else kwargs.get(size, 0)) <= 0:
            raise Error(f"{name} needs a constant {size}; an IPU's shapes are fixed.")
    masked = name == "__getitem__" and any(t.dtype == torch.bool for t in tensors_in(args[1:]))
    searched = name == "where" and len(args) + len(kwargs) == 1
    if name in _DYNAMIC or masked or searched:
        what = "indexing by a mask" if masked else name
        raise Error(f"The shape that {what} gives depends on values; an IPU's shapes are fixed.")


def _refuse_custom_backward(loss: Tensor) -> None:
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
