"""Watching a forward pass as PopTorch's tracer would see it."""

from __future__ import annotations

import contextlib
import functools
import operator
from typing import Any, Iterable, Iterator

import torch
from torch import Tensor
from torch.distributions import Distribution
from torch.overrides import TorchFunctionMode
from torch.utils._python_dispatch import TorchDispatchMode, _disable_current_modes

from ipu_impl import tracer
from ipu_impl.poptorch import placement, precision, refusals
from ipu_impl.poptorch._impl import current
from ipu_impl.poptorch.blocks import Route
from ipu_impl.poptorch.nested import map_tensors, tensors_in
from ipu_impl.poptorch.placement import Mark, mark_of
from ipu_impl.poptorch.poptorch_core import Error

#: The functions that PopTorch lowers to a loss.
_LOSSES = frozenset(
    {
        "binary_cross_entropy",
        "binary_cross_entropy_with_logits",
        "cosine_embedding_loss",
        "cross_entropy",
        "ctc_loss",
        "hinge_embedding_loss",
        "identity_loss",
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
#: The functions that PopTorch takes over before autograd sees them.
_FLAGLESS = frozenset(
    {"dropout", "dropout1d", "dropout2d", "dropout3d", "feature_dropout", "lstm", "bilinear"}
    | {"max_pool1d", "max_pool3d", *(f"adaptive_avg_pool{n}d" for n in (1, 2, 3))}
)


def _upstream(tensors: Iterable[Tensor]) -> int:
    marks = filter(None, map(mark_of, tensors))
    return functools.reduce(operator.or_, (mark.losses for mark in marks), 0)


def _flagged(tensor: Tensor) -> bool:
    """``requires_grad``, as a script reads it in PopTorch's trace."""
    mark = mark_of(tensor)
    return tensor.requires_grad and not (mark and mark.flagless)


class _Indexing(TorchDispatchMode):
    """Torch 2.0 hides indexing from a function mode. This passes on the operators behind it."""

    def __torch_dispatch__(self, func: Any, types: Any, args: Any = (), kwargs: Any = None) -> Any:
        return func(*args, **(kwargs or {}))


@functools.lru_cache(maxsize=None)
def _indexing_is_hidden() -> bool:
    class Seen(TorchFunctionMode):
        def __torch_function__(self, *arguments: Any, **options: Any) -> None:
            return None

    tensor = torch.zeros(1)
    with Seen():
        return tensor[0] is not None


class Pass(TorchFunctionMode):
    """One forward pass. It follows the IPU's tensors, and lists losses and operations.

    Attributes:
        path: each operation, with its Python numbers.
        shapes: the shape of each operation's result.
    """

    compiling = False
    route: Route | None = None

    def __init__(self, owner: object, training: bool) -> None:
        super().__init__()
        self._owner, self.training, self._hidden = owner, training, _indexing_is_hidden()
        self.losses: list[Tensor] = []
        self.path: list[tuple[Any, ...]] = []
        self.shapes: list[torch.Size | None] = []

    @contextlib.contextmanager
    def watching(self, on_device: Iterable[Tensor]) -> Iterator[None]:
        for tensor in on_device:
            self._put(tensor, Mark(self._owner))
        with contextlib.ExitStack() as stack:
            stack.callback(current.reset, current.set(self))
            stack.callback(Distribution.set_default_validate_args, Distribution._validate_args)
            Distribution.set_default_validate_args(False)  # validation reads values
            stack.enter_context(tracer.standing_in())
            stack.enter_context(torch.set_grad_enabled(self.training))
            if self._hidden:
                stack.enter_context(_Indexing())
            stack.enter_context(self)
            yield

    def _put(self, tensor: Tensor, mark: Mark) -> None:
        placement.put(tensor, mark)

    def __torch_function__(self, func: Any, types: Any, args: Any = (), kwargs: Any = None) -> Any:
        name, kwargs = getattr(func, "__name__", ""), kwargs or {}
        with _disable_current_modes() if self._hidden else contextlib.nullcontext():
            if name == "__get__":  # shape, dtype and the like, which caches and logs consult freely
                return self._attribute(func, args[0])
            if name == "__set__":
                return func(*args)
            result = self._apply(name.partition(".")[0], func, args, kwargs)
        if "." not in name:  # and so not one of the operators behind indexing
            given = (*args, *kwargs.values())
            self.path.append(
                (name, *(a for a in given if type(a) in (int, float, bool) and a == a))
            )
            self.shapes.append(result.shape if isinstance(result, Tensor) else None)
        return result

    def _attribute(self, getter: Any, tensor: Tensor) -> Any:
        name = getattr(getter.__self__, "__name__", "")
        if name == "requires_grad":
            return _flagged(tensor)
        if name in ("device", "is_ipu", "is_cpu") and placement.on_ipu(tensor):
            return placement.IPU if name == "device" else name == "is_ipu"
        value, mark = getter(tensor), mark_of(tensor)
        if isinstance(value, Tensor) and mark and not mark_of(value):  # such as T and data
            self._put(value, mark)
        return value

    def _apply(self, name: str, function: Any, args: Any, kwargs: Any) -> Any:
        operands = tensors_in((args, kwargs))
        bound = placement.destination(name, args, kwargs)
        hosts = self._check(name, args, kwargs, operands, bound)
        if not (any(map(mark_of, operands)) if bound is None else bound):
            return function(*args, **kwargs)
        if bound:
            args, kwargs = placement.on_the_cpu(name, args, kwargs)
        if name == "batch_norm" and not self.training:  # only training keeps the statistics
            args = map_tensors(torch.clone, args)
        function = Tensor.cpu if name == "ipu" else function
        with placement.Probe(hosts) if hosts else contextlib.nullcontext() as probe:
            result = precision.run(name, lambda a, k: function(*a, **k), (args, kwargs), operands)
        if probe and probe.used:
            raise refusals.host_operand(name, probe.used[0])
        if operands and result is operands[0]:
            kept_apart = name in _FLAGLESS and not kwargs.get("inplace")
            if kept_apart or not mark_of(result):
                result = result.clone()
            elif not name.endswith("_") and not kwargs.get("inplace"):
                return result  # there was nothing to do
        self._follow(name, operands, result)
        return result

    def _check(
        self, name: str, args: Any, kwargs: Any, operands: list[Tensor], bound: bool | None
    ) -> list[Tensor]:
        """Refuse what PopTorch would. Returns the host's tensors that must not be computed with."""
        return []

    def _follow(self, name: str, operands: list[Tensor], result: Any) -> None:
        """Mark what an operation gives or changes."""
        marks = [mark for mark in map(mark_of, operands) if mark]
        losses = _upstream(operands)
        if name in _LOSSES:
            losses |= 1 << len(self.losses)
            self.losses.append(result)
        in_place = name == "__setitem__" or bool(operands) and result is operands[0]
        flagless = any(mark.flagless for mark in marks) and not any(map(_flagged, operands))
        flagless = flagless and name != "requires_grad_" or name in _FLAGLESS and not in_place
        strays = [mark.stray for mark in marks if mark.stray]
        if marks and self.route and self.route.outside:
            strays.append(name)
        mark = Mark(self._owner, losses, flagless, strays[0] if strays else "")
        for tensor in operands[:1] if in_place else tensors_in(result):
            self._put(tensor, mark)
        base = operands[0]._base if in_place else None
        if base is not None:
            self._put(base, mark._replace(losses=losses | _upstream([base])))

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
    """The pass that stands for compilation, where PopTorch's rules apply."""

    compiling = True
    route: Route

    def __init__(self, owner: object, training: bool, route: Route) -> None:
        super().__init__(owner, training)
        self.route = route
        self._memory: dict[int, Tensor] = {}  # a tensor of the IPU's for each address
        self._bounding = False  # whether a tensor has just been read as an index

    def _put(self, tensor: Tensor, mark: Mark) -> None:
        super()._put(tensor, mark)
        if tensor.layout == torch.strided and tensor.numel():
            self._memory[tensor.untyped_storage().data_ptr()] = tensor

    def _check(
        self, name: str, args: Any, kwargs: Any, operands: list[Tensor], bound: bool | None
    ) -> list[Tensor]:
        if name not in ("__index__", "slice"):
            self._require_no_read()
        read = operands[1:] if placement.reads_only_form(name) else operands
        for tensor in read:
            mark = mark_of(tensor) or self._recognised(tensor)
            if tensor.is_meta or mark and mark.owner is not self._owner:
                raise refusals.remnant_operand(name, tensor)
        hosts = [tensor for tensor in read if not mark_of(tensor)]
        if placement.is_move(name) and bound is False and mark_of(args[0]):
            refusals.refuse_if_dynamic("cpu", args, kwargs)
        if placement.is_move(name) and bound and not mark_of(args[0]) and args[0].requires_grad:
            raise Error(
                "forward() moves a tensor that requires a gradient from the host, which PopTorch "
                "does not allow. Register it as a parameter of the model, or detach it."
            )
        if name == "tensor" and args and not isinstance(args[0], Tensor) and len(hosts) < len(read):
            refusals.refuse_if_dynamic("item", args, kwargs)  # a list of the IPU's tensors
        if bound or not any(map(mark_of, operands)):
            return []
        # A slice of fixed length may slide. Only torch 2.0 shows its bounds being read.
        self._bounding = self._hidden and name == "__index__"
        if not self._bounding:
            refusals.refuse_if_dynamic(name, args, kwargs)
        if name == "__setitem__" and mark_of(args[0]):  # its value is copied over
            return [tensor for tensor in hosts if tensor is not args[2]]
        return hosts

    def _recognised(self, tensor: Tensor) -> Mark | None:
        """The mark of a tensor that no operation gave, such as ``Variable(x)``."""
        if tensor.layout != torch.strided or tensor.is_meta or not tensor.numel():
            return None
        twin = self._memory.get(tensor.untyped_storage().data_ptr())
        mark = None if twin is None else mark_of(twin)
        if mark:
            self._put(tensor, mark)
        return mark

    def _require_no_read(self) -> None:
        if self._bounding:
            refusals.refuse_if_dynamic("__index__", (), {})

    def end(self, outputs: Any) -> None:
        super().end(outputs)
        self._require_no_read()
        for tensor in tensors_in(outputs):
            if tensor.is_meta:
                raise refusals.remnant_operand("forward", tensor)
            mark = mark_of(tensor)
            if mark and mark.stray:
                raise Error(
                    f"No active Block: {mark.stray.strip('_')} runs after one Block has ended and "
                    "before another begins. Put it inside one."
                )

    def final_loss(self, outputs: Any) -> int:
        """The position of the one loss that training starts from."""
        live = _upstream(tensors_in(outputs))
        if not live:
            raise Error(
                "Couldn't find a loss in graph! forward() must compute a loss and return it. Use "
                "one of torch's losses, or mark your own with poptorch.identity_loss."
            )
        last = live.bit_length() - 1
        loss = self.losses[last]
        if live != _upstream([loss]):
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
        refusals.refuse_custom_backward(loss)
        return last
