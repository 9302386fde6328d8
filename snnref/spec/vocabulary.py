"""The one set of names and shapes for arguments, results and files."""

from __future__ import annotations

import difflib
from typing import Any, Iterable, Mapping

import numpy as np

from snnref.spec.errors import UsageError
from snnref.spec.neuron import Neuron

PARAMETERS = ("beta", "threshold", "alpha", "gain", "bias", "v_reset", "recurrent")
DECAYS = ("beta", "alpha")
STATE = ("v0", "i0", "spikes0")
COTANGENTS = ("d_spikes", "d_v", "d_i")
DIFFERENTIABLE = ("x", *PARAMETERS, *STATE)
INPUTS = (*DIFFERENTIABLE, *COTANGENTS)
TRACES = ("spikes", "v", "i")
GRADIENTS = tuple(f"grad_{name}" for name in DIFFERENTIABLE)
OUTPUTS = (*TRACES, *GRADIENTS)


def unknown(kind: str, name: object, known: Iterable[str]) -> UsageError:
    """The error for a misspelt name: it lists the right ones, and points at the nearest."""
    known = list(known)
    near = difflib.get_close_matches(str(name), known, n=1)
    hint = f" (did you mean {near[0]!r}?)" if near else ""
    return UsageError(f"unknown {kind} {name!r}{hint}; choose from {', '.join(known)}")


def neutral(name: str) -> float:
    """The value of an input that nobody gave."""
    return 1.0 if name in ("threshold", "gain") else 0.0


def inputs_of(neuron: Neuron) -> tuple[str, ...]:
    """The inputs that appear in this neuron's equations."""
    absent = set() if neuron.current else {"alpha", "i0", "d_i"}
    if neuron.recurrence == "none":
        absent.add("recurrent")
    if neuron.reset != "set":
        absent.add("v_reset")
    return tuple(name for name in INPUTS if name not in absent)


def outputs_of(neuron: Neuron) -> tuple[str, ...]:
    """Everything that a backend could return for this neuron."""
    gradients = (f"grad_{name}" for name in inputs_of(neuron) if name in DIFFERENTIABLE)
    return ("spikes", "v", *(["i"] if neuron.current else []), *gradients)


def shape_of(name: str, neuron: Neuron, shape: tuple[int, ...]) -> tuple[int, ...]:
    """The full shape of an input or output, given that of ``x``. A [N] may also be a scalar."""
    name = name[len("grad_") :] if name in GRADIENTS else name
    if name == "recurrent" and neuron.recurrence == "full":
        return (shape[2], shape[2])
    if name in PARAMETERS:
        return shape[2:]
    return shape[1:] if name in STATE else shape


def real_array(name: str, value: Any) -> np.ndarray:
    """``value`` as an array of real numbers, without a copy where it already is one."""
    try:
        array = np.asarray(value)
    except (TypeError, ValueError, RuntimeError) as error:
        raise UsageError(f"{name} is not an array of numbers: {error}") from None
    if array.dtype.kind not in "biuf" and array.dtype.name != "bfloat16":
        raise UsageError(f"{name} must hold real numbers, not {array.dtype}")
    return array


def validate(neuron: Neuron, inputs: Mapping[str, Any]) -> dict[str, np.ndarray]:
    """Check names and shapes, and return the given inputs as arrays of their own dtypes.

    ``None`` counts as not given. An input that the neuron has no term for is dropped if it is
    zero and refused otherwise; ``v_reset`` is always accepted.
    """
    for name in inputs:
        if name not in INPUTS:
            raise unknown("input", name, INPUTS)
    given = {name: real_array(name, value) for name, value in inputs.items() if value is not None}
    used = inputs_of(neuron)
    for name in ("x", *DECAYS):
        if name in used and name not in given:
            raise UsageError(f"{name} is required, and has no default")
    full = given["x"].shape
    if len(full) != 3 or 0 in full:
        raise UsageError(f"x must have shape [steps, batch, neurons], none empty, not {list(full)}")
    for name, array in list(given.items()):
        if name not in (*used, "v_reset"):
            if given.pop(name).any():
                field = "recurrence='none'" if name == "recurrent" else "current=False"
                raise UsageError(f"{name} was given, but a neuron with {field} has no such term")
            continue
        shape = shape_of(name, neuron, full)
        if array.shape != shape and (array.ndim or (name == "recurrent" and len(shape) == 2)):
            raise UsageError(
                f"{name} must have shape {list(shape)} for x of {list(full)}, "
                f"not {list(array.shape)}"
            )
    needs_positive = neuron.count == "multi" or neuron.surrogate == "exponential"
    if needs_positive and not np.all(given.get("threshold", np.ones(())) > 0):
        raise UsageError("count='multi' and the exponential surrogate need a positive threshold")
    return given
