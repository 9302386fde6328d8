"""The names of the LIF family, for its signature and for the kernels that are written by hand."""

from __future__ import annotations

import functools
from typing import Any, Mapping

import numpy as np

from snnref.spec.errors import unknown
from snnref.spec.neuron import Neuron
from snnref.spec.signature import Signature, real_array

__all__ = ["real_array", "unknown"]

PARAMETERS = ("beta", "threshold", "alpha", "gain", "bias", "v_reset", "recurrent")
DECAYS = ("beta", "alpha")
STATE = ("v0", "i0", "spikes0")
COTANGENTS = ("d_spikes", "d_v", "d_i")
DIFFERENTIABLE = ("x", *PARAMETERS, *STATE)
INPUTS = (*DIFFERENTIABLE, *COTANGENTS)
TRACES = ("spikes", "v", "i")
GRADIENTS = tuple(f"grad_{name}" for name in DIFFERENTIABLE)
OUTPUTS = (*TRACES, *GRADIENTS)

#: For each parameter: where it may lie, and where it mostly does.
_RANGES = {
    "beta": ((0.0, 1.0), (0.5, 0.97)),
    "threshold": ((2.0**-6, 2.0**6), (0.5, 1.5)),
    "alpha": ((0.0, 1.0), (0.3, 0.9)),
    "gain": ((2.0**-8, 2.0**4), (0.5, 1.5)),
    "bias": ((-16.0, 16.0), (-0.1, 0.1)),
    "v_reset": ((-16.0, 16.0), (-0.25, 0.2)),
    "recurrent": ((-16.0, 16.0), (-0.5, 0.5)),
}
_DIVIDE_BY_THRESHOLD = ("exponential", "window", "periodic_exponential")


def neutral(name: str) -> float:
    """The value of an input that nobody gave."""
    return 1.0 if name in ("threshold", "gain") else 0.0


@functools.lru_cache(maxsize=1024)
def signature_of(neuron: Neuron) -> Signature:
    spare = {} if neuron.current else dict.fromkeys(("alpha", "i0", "d_i"), "current=False")
    if neuron.recurrence == "none":
        spare["recurrent"] = "recurrence='none'"
    if neuron.reset != "set":
        spare["v_reset"] = ""  # a kernel may take a level that it does not use
    parameters = tuple(name for name in PARAMETERS if name not in spare)
    current = ("i",) if neuron.current else ()
    divides = neuron.count == "multi" or neuron.surrogate in _DIVIDE_BY_THRESHOLD
    return Signature(
        drives=("x",),
        parameters=parameters,
        states=("v", *current, "spikes"),
        traces=("spikes", "v", *current),
        matrices=("recurrent",) if neuron.recurrence == "full" else (),
        feedback=() if neuron.recurrence == "none" else ("recurrent",),
        defaults={name: neutral(name) for name in parameters if name not in DECAYS},
        ranges={name: _RANGES[name][0] for name in parameters},
        usual={name: _RANGES[name][1] for name in parameters},
        binary=neuron.count == "one",
        positive=("threshold",) if divides else (),
        spare=spare,
        optional=() if neuron.current else ("i",),
    )


def inputs_of(neuron: Neuron) -> tuple[str, ...]:
    """The inputs that appear in this neuron's equations."""
    return signature_of(neuron).inputs


def outputs_of(neuron: Neuron) -> tuple[str, ...]:
    """Everything that a backend could return for this neuron."""
    return signature_of(neuron).outputs


def shape_of(name: str, neuron: Neuron, shape: tuple[int, ...]) -> tuple[int, ...]:
    """The full shape of an input or output, given that of ``x``. A [N] may also be a scalar."""
    return signature_of(neuron).shape_of(name, shape)


def validate(neuron: Neuron, inputs: Mapping[str, Any]) -> dict[str, np.ndarray]:
    return signature_of(neuron).validate(inputs)
