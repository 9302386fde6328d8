"""A test case, and the setup that says which cases a backend can take."""

from __future__ import annotations

import dataclasses
import math
from typing import Any, Iterable, Mapping

import numpy as np

from snnref.models import model_of, under
from snnref.spec import Neuron, Numerics, UsageError
from snnref.spec.backend import Accepts
from snnref.spec.errors import unknown
from snnref.spec.presets import describe
from snnref.spec.signature import Range, Signature, real_array, whole_array
from snnref.tracing import ties
from snnref.tracing.graph import leaf, replacing
from snnref.tracing.model import Model
from snnref.tracing.trace import checked_ranges

Array = np.ndarray
#: What ``require`` may name beside the outputs.
REQUIREMENTS = ("ties", "rounding")
#: How inputs can lie in memory. The last is the one that constrains their values.
MEMORIES = ("contiguous", "transposed", "offset", "sliced", "broadcast")
#: The range of an integer model's input, if it has none of its own.
_INT16 = (-(2**15), 2**15 - 1)


@dataclasses.dataclass(frozen=True)
class Case:
    """Inputs for one run.

    Attributes:
        inputs: everything that the judge needs, pinned values included.
        chunks: if not empty, the run is made in several calls of these numbers of steps.
        bias_test: whether the inputs are random enough for the test for biased rounding.
        memory: how the inputs lie in memory: one of ``MEMORIES``.
        again: whether a call with other inputs of the same shape comes first.
        classes: its place in the space of cases.
    """

    name: str
    inputs: Mapping[str, Array]
    chunks: tuple[int, ...] = ()
    bias_test: bool = False
    memory: str = "contiguous"
    again: bool = False
    classes: Mapping[str, str] = dataclasses.field(default_factory=dict)

    @property
    def shape(self) -> tuple[int, ...]:
        return self.inputs["x"].shape


@dataclasses.dataclass(frozen=True)
class Setup:
    """What is being checked, and which inputs a case may vary.

    Attributes:
        neuron: as the user gave it. ``model`` is its graph, with any tied parameters.
        named: the inputs that the backend is given. The rest are neutral or pinned.
        pins: fixed values: a number, an array, or a function of other parameters.
        scalars: parameters that have one value for the whole layer.
        chunked: whether the backend can be made to run a sequence in several calls.
        base: the preset that the user named, by which reports describe the neuron.
        untraced: parameters of a pin's function that could not be traced for its gradient.
        pins_as_given: with the ties that have replaced a parameter.
    """

    neuron: Neuron | Model
    model: Model
    numerics: Numerics
    named: frozenset[str]
    pins: Mapping[str, Any]
    scalars: frozenset[str]
    accepts: Accepts
    chunked: bool
    base: str | None
    untraced: frozenset[str]
    pins_as_given: Mapping[str, Any]

    @classmethod
    def of(
        cls,
        neuron: Neuron | Model,
        numerics: Numerics,
        named: Iterable[str],
        pins: Mapping[str, Any] | None = None,
        scalars: bool | Iterable[str] = False,
        neurons: int | None = None,
        chunked: bool = False,
        base: str | None = None,
        accepts: Accepts = Accepts(),  # noqa: B008
    ) -> Setup:
        """Build a setup from what a user typed, and refuse one that makes no sense."""
        named, pins, neuron = set(named), dict(pins or {}), under(neuron, numerics)
        model, untraced = with_ties(model_of(neuron), pins, named)
        names = model.signature
        replaced = set(model_of(neuron).signature.parameters).difference(names.parameters)
        for name in sorted(named.difference(names.known_inputs, replaced)):
            raise unknown("input", name, names.known_inputs)
        if "x" not in named:
            raise UsageError("a backend must take the input x")
        accepts = accepts.updated(neurons=neurons)
        accepts = dataclasses.replace(accepts, ranges=checked_ranges(names, accepts.ranges))
        for name in set(accepts.require).difference(names.outputs, REQUIREMENTS):
            raise unknown("name in require", name, (*names.outputs, *REQUIREMENTS))
        fixed = _fixed(names, {k: v for k, v in pins.items() if k not in replaced}, numerics)
        for name, value in fixed.items():
            if not callable(value) and value.ndim:
                if accepts.neurons not in (None, value.shape[-1]):
                    count = value.shape[-1]
                    raise UsageError(f"{name} has {count} values for {accepts.neurons} neurons")
                accepts = accepts.updated(neurons=value.shape[-1])
        for name in (name for name in (*names.drives, *names.parameters) if name not in fixed):
            if name not in named and name not in names.defaults:
                raise UsageError(
                    f"{name} is neither an argument of the backend nor pinned: add the "
                    f"argument, or give its value ({name}=0.9, or --set {name}=0.9 in a shell)"
                )
        single = scalar_names(names, scalars).difference(names.matrices)
        given = frozenset(named.intersection(names.inputs))
        return cls(
            neuron,
            model,
            numerics,
            given,
            fixed,
            frozenset(single),
            accepts,
            chunked,
            base,
            untraced,
            pins,
        )

    @property
    def names(self) -> Signature:
        return self.model.signature

    @property
    def neuron_name(self) -> str:
        neuron = self.neuron
        return describe(neuron, self.base) if isinstance(neuron, Neuron) else neuron.name

    def varies(self, name: str) -> bool:
        held = name in self.names.defaults and not self.has_range(name)
        return name in self.named and name not in self.pins and not held

    def has_range(self, name: str) -> bool:
        return name in self.accepts.ranges or name in self.names.ranges

    def range_of(self, name: str) -> Range:
        """Where a case may put an input: by default anywhere in the format, but for a parameter."""
        names, form = self.names, self.names.format_of(name, self.numerics)
        if name in names.parameters and not self.has_range(name):
            raise UsageError(
                f"{name} has no range, so no case can vary it: pin it, or give the model or the "
                f"check ranges={{{name!r}: (low, high)}} (--range {name}=LOW:HIGH in a shell)"
            )
        if names.integer:
            wide = _INT16 if name in names.drives else (-form.largest - 1, form.largest)
            low, high = self.accepts.ranges.get(name) or names.ranges.get(name) or wide
            return math.ceil(low), math.floor(high)
        top = 2.0**form.precision if names.is_whole(name) else form.largest
        low, high = self.accepts.ranges.get(name) or names.ranges.get(name) or (-top, top)
        if low > top or high < -top:
            raise UsageError(f"the range of {name} lies beyond what {form.name} can hold")
        return max(low, -top), min(high, top)

    def store(self, values: Any, name: str = "x") -> Array:
        """Round to the format in which an input travels, within its range."""
        if self.names.integer:
            return np.array(whole_array(name, values), order="C")
        form = self.names.format_of(name, self.numerics)
        values = np.rint(values) if self.names.is_whole(name) else values
        return np.asarray(np.clip(values, -form.largest, form.largest)).astype(form.dtype)

    def complete(self, wanted: Mapping[str, Any], shape: tuple[int, ...]) -> dict[str, Array]:
        """The inputs nearest to ``wanted`` that this setup allows, for an x of this shape."""
        names = self.names
        inputs = {
            name: self._fit(name, wanted.get(name, names.neutral(name)), shape)
            for name in names.inputs
            if name in self.named and name not in self.pins
        }
        for name, pin in sorted(self.pins.items(), key=lambda item: callable(item[1])):
            if callable(pin):
                given = {k: inputs.get(k, names.neutral(k)) for k in ties.arguments_of(pin)}
                pin = pin(**{k: names.widest(k, value) for k, value in given.items()})
            if name in self.named:
                inputs[name] = self._fit(name, pin, shape)
            else:  # the backend has its own copy, which it may or may not have rounded
                inputs[name] = np.array(names.widest(name, pin))
                if inputs[name].ndim or name in names.matrices:
                    inputs[name] = inputs[name] + np.zeros(names.shape_of(name, shape), int)
        return inputs

    def _fit(self, name: str, values: Any, shape: tuple[int, ...]) -> Array:
        values, full = self.names.widest(name, values), self.names.shape_of(name, shape)
        try:
            spread = np.broadcast_to(values, full)
        except ValueError:
            raise UsageError(f"{name} has shape {list(values.shape)}, not {list(full)}") from None
        return self.store(spread.flat[0] if name in self.scalars else spread, name)


def scalar_names(names: Signature, scalars: bool | Iterable[str]) -> set[str]:
    if isinstance(scalars, bool):
        return set(steady_names(names) if scalars else ())
    single = {scalars} if isinstance(scalars, str) else set(scalars)
    for name in single.difference(steady_names(names)):
        raise unknown("scalar parameter", name, names.parameters)
    return single


def steady_names(names: Signature) -> list[str]:
    """The parameters, with those of its family that this neuron has no term for."""
    return [name for name in names.known_inputs if names.axes(name) in ("N", "NN")]


def with_ties(
    model: Model, pins: Mapping[str, Any], named: set[str]
) -> tuple[Model, frozenset[str]]:
    """The model with each pin that the kernel works out itself, and those that cannot be traced."""
    names, untraced = model.signature, set()
    known, expressions = set(steady_names(names)), {}
    for name, pin in pins.items():
        if not callable(pin) or name not in names.parameters:
            continue
        arguments = ties.arguments_of(pin)
        for new in set(arguments).difference(known, named, pins):
            raise unknown("parameter in a pin's function", new, names.parameters)
        try:
            if name not in named or not known.issuperset(arguments):
                expressions[name] = ties.expression_of(pin)
        except UsageError as error:
            if not known.issuperset(arguments):
                raise UsageError(f"the function for {name}: {error}") from None
            untraced.update(arguments)
    for _ in expressions:  # one tie may use another
        inner = replacing({leaf(name): value for name, value in expressions.items()})
        expressions = {name: inner(value) for name, value in expressions.items()}
    for name, expression in expressions.items():
        if name in expression.leaves:
            raise UsageError(f"the pin of {name} depends on {name} itself")
        model = ties.tied(model, name, expression, replace=not expression.leaves <= known)
    return model, frozenset(untraced)


def _fixed(names: Signature, pins: Mapping[str, Any], numerics: Numerics) -> dict[str, Any]:
    fixed = {}
    for name, value in pins.items():
        if name not in names.known_inputs or names.axes(name) == "TBN":
            raise unknown("parameter", name, (*names.parameters, *names.starts))
        if not callable(value) and names.integer:
            value = whole_array(name, value)
        elif not callable(value):
            value = real_array(name, value).astype(np.float64)
            if not value.size or not (abs(value) <= numerics.format.largest).all():
                raise UsageError(f"{name} must be finite in {numerics.storage}, not {pins[name]!r}")
        if name in names.inputs:
            fixed[name] = value
        elif callable(value) or value.any():
            raise UsageError(f"{name} is pinned, but this neuron has no such term")
    return fixed
