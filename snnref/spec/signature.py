"""The names that a neuron takes and returns, with their roles, shapes and ranges."""

from __future__ import annotations

import dataclasses
import functools
import numbers
from typing import Any, Mapping, Tuple

import numpy as np

from snnref.spec.errors import UsageError, unknown
from snnref.spec.numerics import Format, Numerics

Range = Tuple[float, float]


def real_array(name: str, value: Any) -> np.ndarray:
    """``value`` as an array of real numbers, without a copy where it already is one."""
    try:
        array = np.asarray(value)
    except (TypeError, ValueError, RuntimeError) as error:
        raise UsageError(f"{name} is not an array of numbers: {error}") from None
    if array.dtype.kind not in "biuf" and array.dtype.name != "bfloat16":
        raise UsageError(f"{name} must hold real numbers, not {array.dtype}")
    return array


def exact_number(value: Any) -> float:
    """A float, unless that would change a whole number of up to 64 bits."""
    if isinstance(value, str) and value.strip().lstrip("+-").isdecimal():
        value = int(value)
    if isinstance(value, numbers.Integral) and 2**53 <= abs(int(value)) <= 2**64:
        return int(value)
    return float(value)


def whole_array(name: str, value: Any) -> np.ndarray:
    """``value`` in int64. It must be just that, and not what a float made of it."""
    if isinstance(value, int) and not -(2**63) <= value < 2**63:
        raise UsageError(f"{name} is {value}, which int64 cannot hold")
    array = real_array(name, value)
    if array.dtype.kind == "u" and array.size and int(array.max()) >= 2**63:
        raise UsageError(f"{name} holds {array.max()}, which int64 cannot hold")
    if array.dtype.kind not in "biu":
        real = array.astype(np.float64)
        if (real != np.rint(real)).any():
            raise UsageError(f"{name} must hold whole numbers")
        if (abs(real) >= 2**53).any():
            raise UsageError(
                f"{name} holds floats of 2**53 or more, which lose digits: use integers"
            )
    return array.astype(np.int64, copy=False)


@dataclasses.dataclass(frozen=True, eq=False)
class Signature:
    """A state ``a`` gives the names ``a``, ``a0``, ``d_a`` and ``grad_a0``.

    Attributes:
        drives: the inputs that have a value at every step; ``x`` is the first.
        parameters: the inputs that have a value for each neuron, or one for the layer.
        states: what one step hands to the next.
        traces: what a step returns; ``spikes`` is the first.
        matrices: the parameters that are [N, N].
        feedback: the parameters that multiply the layer's own spikes.
        whole: the names that hold whole numbers. Only those in ``counts`` have a gradient.
        defaults: the value of a parameter that nobody gave. The others are required.
        ranges: where an input's values lie. ``usual`` is where they mostly do.
        binary: whether a spike is 0 or 1, and not a count.
        positive: the parameters that the equations need to be above zero.
        spare: names of its family for which this neuron has no term, each with the reason.
        optional: traces that are judged if they are there, and not missed otherwise.
        integer: whether every value is a whole number in int64. Nothing has a gradient then.
    """

    drives: tuple[str, ...]
    parameters: tuple[str, ...]
    states: tuple[str, ...]
    traces: tuple[str, ...]
    matrices: tuple[str, ...] = ()
    feedback: tuple[str, ...] = ()
    whole: tuple[str, ...] = ()
    counts: tuple[str, ...] = ()
    defaults: Mapping[str, float] = dataclasses.field(default_factory=dict)
    ranges: Mapping[str, Range] = dataclasses.field(default_factory=dict)
    usual: Mapping[str, Range] = dataclasses.field(default_factory=dict)
    binary: bool = True
    positive: tuple[str, ...] = ()
    spare: Mapping[str, str] = dataclasses.field(default_factory=dict)
    optional: tuple[str, ...] = ()
    integer: bool = False

    @functools.cached_property
    def starts(self) -> tuple[str, ...]:
        return tuple(f"{name}0" for name in self.states)

    @functools.cached_property
    def cotangents(self) -> tuple[str, ...]:
        return tuple(f"d_{name}" for name in self.traces if self._has_gradient(name))

    @functools.cached_property
    def inputs(self) -> tuple[str, ...]:
        return (*self.drives, *self.parameters, *self.starts, *self.cotangents)

    @functools.cached_property
    def differentiable(self) -> tuple[str, ...]:
        given = (*self.drives, *self.parameters, *self.starts)
        return tuple(name for name in given if self._has_gradient(self.source(name)))

    @functools.cached_property
    def gradients(self) -> tuple[str, ...]:
        return tuple(f"grad_{name}" for name in self.differentiable)

    @functools.cached_property
    def outputs(self) -> tuple[str, ...]:
        return (*self.traces, *self.gradients)

    @functools.cached_property
    def known_inputs(self) -> tuple[str, ...]:
        return (*self.inputs, *self.spare)

    @functools.cached_property
    def known_outputs(self) -> tuple[str, ...]:
        spare = (f"grad_{name}" for name in self.spare if not name.startswith("d_"))
        return (*self.outputs, *self.optional, *spare)

    def _has_gradient(self, name: str) -> bool:
        return not self.integer and (name not in self.whole or name in self.counts)

    def source(self, name: str) -> str:
        """The drive, parameter or trace that a name belongs to: ``v`` for ``grad_v0``."""
        name = name[len("grad_") :] if name.startswith("grad_") else name
        if name in self.cotangents:
            return name[len("d_") :]
        return name[:-1] if name in self.starts else name

    def is_whole(self, name: str) -> bool:
        """Whether this array holds whole numbers. A gradient never does."""
        bare = name[:-1] if name in self.starts else name
        return self.integer or bare == "spikes" or bare in self.whole

    def widest(self, name: str, value: Any) -> np.ndarray:
        """An input in the type that holds any of its values: fp64, or int64."""
        return whole_array(name, value) if self.integer else np.asarray(value, np.float64)

    def axes(self, name: str) -> str:
        """``"TBN"`` for a sequence, ``"BN"`` for a starting state, and else ``"N"`` or ``"NN"``."""
        name = name[len("grad_") :] if name.startswith("grad_") else name
        if name in self.matrices:
            return "NN"
        if name in self.starts or (name in self.spare and name.endswith("0")):
            return "BN"
        steady = name in self.parameters or (name in self.spare and not name.startswith("d_"))
        return "N" if steady else "TBN"

    def shape_of(self, name: str, shape: tuple[int, ...]) -> tuple[int, ...]:
        """The full shape of an input or output, given that of ``x``."""
        return tuple(shape["TBN".index(axis)] for axis in self.axes(name))

    def format_of(self, name: str, numerics: Numerics) -> Format:
        """The states and their gradients may travel in a wider format than the rest."""
        source = self.source(name)
        wide = source in (*self.traces, *self.optional) and not self.is_whole(source)
        return numerics.state_format if wide else numerics.format

    def neutral(self, name: str) -> float:
        """The value of an input that nobody gave."""
        return self.defaults.get(name, 0.0)

    def validate(self, inputs: Mapping[str, Any]) -> dict[str, np.ndarray]:
        """Check names and shapes, and return the given inputs as arrays of their own dtypes.

        ``None`` counts as not given. A spare input is dropped if it is zero and refused
        otherwise, unless it has no reason to be refused.
        """
        for name in inputs:
            if name not in self.known_inputs:
                raise unknown("input", name, self.known_inputs)
        as_array = whole_array if self.integer else real_array
        given = {k: as_array(k, value) for k, value in inputs.items() if value is not None}
        for name in (*self.drives, *self.parameters):
            if name not in given and name not in self.defaults:
                raise UsageError(f"{name} is required, and has no default")
        full = given["x"].shape
        if len(full) != 3 or 0 in full:
            raise UsageError(
                f"x must have shape [steps, batch, neurons], none empty, not {list(full)}"
            )
        for name, array in list(given.items()):
            if self.spare.get(name):
                if given.pop(name).any():
                    reason = self.spare[name]
                    raise UsageError(
                        f"{name} was given, but a neuron with {reason} has no such term"
                    )
                continue
            shape = self.shape_of(name, full)
            if array.shape != shape and (array.ndim or name in self.matrices):
                raise UsageError(
                    f"{name} must have shape {list(shape)} for x of {list(full)}, "
                    f"not {list(array.shape)}"
                )
        for name in self.positive:
            if name in given and not np.all(given[name] > 0):
                raise UsageError(f"this count of spikes or this surrogate needs a positive {name}")
        return given
