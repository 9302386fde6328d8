"""A test case, and the setup that says which cases a backend can take."""

from __future__ import annotations

import dataclasses
import inspect
from typing import Any, Iterable, Mapping

import numpy as np

from snnref.spec import Neuron, Numerics, UsageError
from snnref.spec import vocabulary as names
from snnref.spec.presets import describe

Array = np.ndarray
PINNABLE = (*names.PARAMETERS, *names.STATE)


@dataclasses.dataclass(frozen=True)
class Case:
    """Inputs for one run.

    Attributes:
        inputs: everything that the judge needs, pinned values included.
        chunks: if not empty, the run is made in several calls of these numbers of steps.
        bias_test: whether the inputs are random enough for the test for biased rounding.
    """

    name: str
    inputs: Mapping[str, Array]
    chunks: tuple[int, ...] = ()
    bias_test: bool = False

    @property
    def shape(self) -> tuple[int, ...]:
        return self.inputs["x"].shape


@dataclasses.dataclass(frozen=True)
class Setup:
    """What is being checked, and which inputs a case may vary.

    Attributes:
        named: the inputs that the backend is given. The rest are neutral or pinned.
        pins: fixed values: a number, an array, or a function of other parameters.
        scalars: parameters that have one value for the whole layer.
        neurons: the only layer size that the backend takes, if there is just one.
        chunked: whether the backend can be made to run a sequence in several calls.
        base: the preset that the user named, by which reports describe the neuron.
    """

    neuron: Neuron
    numerics: Numerics
    named: frozenset[str]
    pins: Mapping[str, Any]
    scalars: frozenset[str]
    neurons: int | None
    chunked: bool
    base: str | None

    @classmethod
    def of(
        cls,
        neuron: Neuron,
        numerics: Numerics,
        named: Iterable[str],
        pins: Mapping[str, Any] | None = None,
        scalars: bool | Iterable[str] = False,
        neurons: int | None = None,
        chunked: bool = False,
        base: str | None = None,
    ) -> Setup:
        """Build a setup from what a user typed, and refuse one that makes no sense."""
        used = names.inputs_of(neuron)
        single, named = scalar_names(scalars), set(named)
        for name in single.difference(names.PARAMETERS):
            raise names.unknown("scalar parameter", name, names.PARAMETERS)
        for name in named.difference(names.INPUTS):
            raise names.unknown("input", name, names.INPUTS)
        if neuron.recurrence == "full":
            single.discard("recurrent")
        if neurons is not None and (not isinstance(neurons, int) or neurons < 1):
            raise UsageError(f"neurons is a positive whole number, not {neurons!r}")

        fixed = {}
        for name, value in (pins or {}).items():
            if name not in PINNABLE:
                raise names.unknown("parameter", name, PINNABLE)
            if not callable(value):
                value = _constant(name, value, numerics)
                if value.ndim and neurons not in (None, value.shape[-1]):
                    raise UsageError(f"{name} has {value.shape[-1]} values for {neurons} neurons")
                neurons = value.shape[-1] if value.ndim else neurons
            if name in used:
                fixed[name] = value
            elif callable(value) or value.any():
                raise UsageError(f"{name} is pinned, but this neuron has no such term")
        if "x" not in named:
            raise UsageError("a backend must take the input x")
        for name in names.DECAYS:
            if name in used and name not in named and name not in fixed:
                raise UsageError(
                    f"the decay {name} is neither an argument of the backend nor pinned: add the "
                    f"argument, or give its value ({name}=0.9, or --set {name}=0.9 in a shell)"
                )
        given = frozenset(named.intersection(used))
        return cls(neuron, numerics, given, fixed, frozenset(single), neurons, chunked, base)

    @property
    def neuron_name(self) -> str:
        return describe(self.neuron, self.base)

    @property
    def tied(self) -> set[str]:
        """Parameters from which the backend derives another, which blurs their gradient."""
        derived = (
            pin for name, pin in self.pins.items() if callable(pin) and name not in self.named
        )
        return {source for pin in derived for source in inspect.signature(pin).parameters}

    def varies(self, name: str) -> bool:
        return name in self.named and name not in self.pins

    def store(self, values: Any) -> Array:
        """Round to the storage format, within its range."""
        largest = self.numerics.format.largest
        return np.asarray(np.clip(values, -largest, largest)).astype(self.numerics.dtype)

    def complete(self, wanted: Mapping[str, Any], shape: tuple[int, ...]) -> dict[str, Array]:
        """The inputs nearest to ``wanted`` that this setup allows, for an x of this shape."""
        inputs = {
            name: self._fit(name, wanted.get(name, names.neutral(name)), shape)
            for name in names.INPUTS
            if self.varies(name)
        }
        for name, pin in sorted(self.pins.items(), key=lambda item: callable(item[1])):
            if callable(pin):
                pin = pin(**{key: _wide(inputs, key) for key in inspect.signature(pin).parameters})
            if name in self.named:
                inputs[name] = self._fit(name, pin, shape)
            else:  # the backend has its own copy, which it may or may not have rounded
                inputs[name] = np.array(pin, np.float64)
                if inputs[name].ndim or (name, self.neuron.recurrence) == ("recurrent", "full"):
                    inputs[name] = inputs[name] + np.zeros(names.shape_of(name, self.neuron, shape))
        return inputs

    def _fit(self, name: str, values: Any, shape: tuple[int, ...]) -> Array:
        values, full = np.asarray(values, np.float64), names.shape_of(name, self.neuron, shape)
        try:
            spread = np.broadcast_to(values, full)
        except ValueError:
            raise UsageError(f"{name} has shape {list(values.shape)}, not {list(full)}") from None
        return self.store(spread.flat[0] if name in self.scalars else spread)


def scalar_names(scalars: bool | Iterable[str]) -> set[str]:
    if isinstance(scalars, bool):
        return set(names.PARAMETERS if scalars else ())
    return {scalars} if isinstance(scalars, str) else set(scalars)


def _wide(inputs: Mapping[str, Array], name: str) -> Array:
    if name not in names.PARAMETERS:
        raise names.unknown("parameter in a pin's function", name, names.PARAMETERS)
    return np.asarray(inputs.get(name, names.neutral(name)), np.float64)


def _constant(name: str, value: Any, numerics: Numerics) -> Array:
    array = names.real_array(name, value).astype(np.float64)
    if not array.size or not (abs(array) <= numerics.format.largest).all():
        raise UsageError(f"{name} must be finite in {numerics.storage}, not {value!r}")
    return array
