"""Reading the judge's predictions instead of its verdict, for plots, probes and diagnoses."""

from __future__ import annotations

import dataclasses
from typing import Any, Mapping

import numpy as np

from snnref.judge.ball import Array, Ball
from snnref.judge.block import Recording, Where
from snnref.judge.integer_replay import expected
from snnref.judge.replay import Run, replay
from snnref.judge.trace import split_trace
from snnref.models import Described, model_of, under
from snnref.spec import Neuron, Numerics


class _Band:
    def __init__(self, name: str, shape: tuple[int, ...]) -> None:
        self.name, self.centre, self.radius = name, np.empty(shape), np.empty(shape)

    def value(self, name: str, at: tuple[slice, ...], allowed: Ball) -> None:
        if name == self.name:
            self.centre[at], self.radius[at] = allowed.c, allowed.radius

    def spikes(self, at: Where, allowed: Ball, ties: Array | None) -> None:
        """Spikes have no band."""


def _recording(
    neuron: Described, trace: Mapping[str, Any], numerics: Numerics, *more: str
) -> Recording:
    model = model_of(neuron)
    inputs, outputs = split_trace(model, trace)
    kept = {name: array for name, array in outputs.items() if name in (*model.step, *more)}
    return Recording(model, numerics, inputs, kept)


def forward_band(recording: Recording, name: str | None) -> tuple[Array, Array]:
    """The band of an output, or for ``None`` that of the margin."""
    plan, found = recording.plan(), _Band("", recording.shape)
    for block in recording.blocks(stepwise=True):
        for steps, values in Run.forward(block, plan, taped=False):
            if name is None:
                allowed = values.arithmetic.margin(values.terms(plan.margin))
            else:
                allowed = values.value(plan.forward.outputs[name], stored=True)
            found.value("", block.at(steps), allowed)
    return found.centre, found.radius


def band(
    neuron: Described, trace: Mapping[str, Any], numerics: Numerics, name: str = "v"
) -> tuple[Array, Array]:
    """The centre and radius allowed for a state (recorded or not), or for ``grad_x``."""
    if numerics.integer:
        model = model_of(under(neuron, numerics))
        centre = expected(model, *split_trace(model, trace), name)
        return centre, np.zeros(centre.shape)
    with np.errstate(all="ignore"):
        recording = _recording(neuron, trace, numerics, name)
        if name in recording.model.step:
            return forward_band(recording, name)
        found = _Band(name, recording.shape)
        replay(recording, found)
    return found.centre, found.radius


def margin(neuron: Described, trace: Mapping[str, Any], numerics: Numerics) -> tuple[Array, Array]:
    """The centre and radius of what the spike compares with zero, such as h − threshold."""
    with np.errstate(all="ignore"):
        return forward_band(_recording(neuron, trace, numerics), None)


def compared_potential(neuron: Neuron, trace: Mapping[str, Any], numerics: Numerics) -> Array:
    """The best estimate of h, which a trace may hide or report only after its reset."""
    if "v" in trace and neuron.report == "pre":
        return np.asarray(trace["v"], np.float64)
    return margin(neuron, trace, numerics)[0] + np.asarray(trace.get("threshold", 1), np.float64)


def used_surrogate(
    neuron: Neuron, trace: Mapping[str, Any], numerics: Numerics
) -> tuple[Array, Array]:
    """The value of dz/dh that explains each element of ``grad_x``, and its uncertainty.

    A step's gradient is affine in the surrogate, so predictions with 0 and with 1 solve for it.
    """
    never = dataclasses.replace(neuron, surrogate=_flat)
    always = dataclasses.replace(neuron, surrogate="straight_through")
    (zero, r0), (one, r1) = (band(n, trace, numerics, "grad_x") for n in (never, always))
    with np.errstate(all="ignore"):
        return (trace["grad_x"].astype(np.float64) - zero) / (one - zero), (r0 + r1) / abs(
            one - zero
        )


def _flat(e: Any) -> int:
    return 0
