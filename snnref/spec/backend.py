"""What a backend function can say about itself, beyond its argument names."""

from __future__ import annotations

import dataclasses
import numbers
from typing import Any, Callable, Iterable, Mapping, TypeVar

from snnref.spec.errors import UsageError, unknown
from snnref.spec.signature import Range

Function = TypeVar("Function", bound=Callable[..., Any])
AXES = ("steps", "batch", "neurons")


@dataclasses.dataclass(frozen=True)
class Accepts:
    """What a kernel accepts, so that cases can be made to fit. See :func:`snnref.check`."""

    steps: int | None = None
    batch: int | None = None
    neurons: int | None = None
    multiple_of: Mapping[str, int] = dataclasses.field(default_factory=dict)
    layout: str = "TBN"
    ranges: Mapping[str, Range] = dataclasses.field(default_factory=dict)
    require: Iterable[str] = ()
    strict: bool = False
    single: bool = False

    def __post_init__(self) -> None:
        for field in ("multiple_of", "ranges"):
            if not isinstance(getattr(self, field), Mapping):
                raise UsageError(f"{field} is a dict by name, not {getattr(self, field)!r}")
        for axis, multiple in self.multiple_of.items():
            if axis not in AXES:
                raise unknown("axis in multiple_of", axis, AXES)
            _positive(f"the multiple of {axis}", multiple)
        object.__setattr__(self, "multiple_of", {k: int(v) for k, v in self.multiple_of.items()})
        for axis in (axis for axis in AXES if getattr(self, axis) is not None):
            size = _positive(axis, getattr(self, axis))
            object.__setattr__(self, axis, size)
            if size % self.multiple_of.get(axis, 1):
                raise UsageError(f"{axis}={size} is no multiple of {self.multiple_of[axis]}")
        if not isinstance(self.layout, str) or sorted(self.layout.upper()) != sorted("TBN"):
            raise UsageError(f"layout is an order of T, B and N, such as BTN, not {self.layout!r}")
        if not isinstance(self.strict, bool):
            raise UsageError(f"strict is True or False, not {self.strict!r}")
        object.__setattr__(self, "layout", self.layout.upper())
        required = [self.require] if isinstance(self.require, str) else self.require
        object.__setattr__(self, "require", tuple(required))

    @property
    def sizes(self) -> tuple[int | None, ...]:
        return self.steps, self.batch, self.neurons

    @property
    def multiples(self) -> tuple[int, ...]:
        return tuple(self.multiple_of.get(axis, 1) for axis in AXES)

    def takes(self, axis: int, size: int) -> bool:
        return self.sizes[axis] in (None, size) and size % self.multiples[axis] == 0

    def updated(self, **changes: Any) -> Accepts:
        """With the changes that are not ``None``. Those to a dict add to it."""
        given = {name: value for name, value in changes.items() if value is not None}
        for field in ("multiple_of", "ranges"):
            if isinstance(given.get(field), Mapping):
                given[field] = {**getattr(self, field), **given[field]}
        return dataclasses.replace(self, **given)

    def order(self, axes: str) -> list[int]:
        """The transposition from our order of these axes to the kernel's."""
        own = [axis for axis in self.layout if axis in axes]
        return [axes.index(axis) for axis in own] if axes != "NN" else [0, 1]


def _positive(name: str, value: Any) -> int:
    if not isinstance(value, numbers.Integral) or isinstance(value, bool) or int(value) < 1:
        raise UsageError(f"{name} is a positive whole number, not {value!r}")
    return int(value)


ACCEPTS = tuple(field.name for field in dataclasses.fields(Accepts))


@dataclasses.dataclass(frozen=True)
class Traits:
    """See :func:`backend`."""

    where: str | Callable[..., str] = "Python function, on the host"
    neuron: Any = None
    numerics: tuple[str, ...] = ("fp32", "fp16")
    profiles: Mapping[str, str] = dataclasses.field(default_factory=dict)
    pins: Mapping[str, Any] = dataclasses.field(default_factory=dict)
    scalars: bool | tuple[str, ...] = False
    accepts: Accepts = Accepts()

    @property
    def neurons(self) -> int | None:
        return self.accepts.neurons


def backend(**traits: Any) -> Callable[[Function], Function]:
    """Decorate a backend function with facts that callers should not have to repeat.

    It also takes the keywords of :func:`snnref.check` that say what a kernel accepts: ``steps``,
    ``batch``, ``neurons``, ``multiple_of``, ``layout``, ``ranges``, ``require`` and ``strict``.

    Args:
        single: whether it is one neuron, which runs each lane in turn. Sizes then test nothing,
            so the cases are fewer and smaller.
        where: where it runs, for reports. A function is called before the first case, with the
            ``neuron`` if it names that, and raises ``Unavailable`` if the backend cannot run here.
        neuron: the neuron to check when the caller names none.
        numerics: the numerics that the command line and the suite check when none are named.
        profiles: the numerics that it really has when a plain format is asked for, such as
            ``{"fp16": "ipu-fp16"}``.
        pins: the values of parameters that it fixes.
        scalars: the parameters that it takes as one value for the whole layer, or ``True``.
    """
    accepts = Accepts().updated(**{name: traits.pop(name) for name in ACCEPTS if name in traits})
    if isinstance(traits.get("numerics"), str):
        traits["numerics"] = (traits["numerics"],)
    record = Traits(accepts=accepts, **traits)

    def attach(function: Function) -> Function:
        function.snnref_traits = record  # type: ignore[attr-defined]
        return function

    return attach
