"""Reading the judge's predictions instead of its verdict, for plots, probes and diagnoses."""

from __future__ import annotations

import dataclasses
from typing import Any, Mapping

import numpy as np

from snnref.judge.arithmetic import Array, Ball, Rounded
from snnref.judge.block import Layer, Where
from snnref.judge.forward import replay_forward
from snnref.judge.trace import replay, split_trace
from snnref.spec import Neuron, Numerics
from snnref.spec import vocabulary as names


class _Band:
    def __init__(self, name: str, shape: tuple[int, ...]) -> None:
        self.name, self.centre, self.radius = name, np.empty(shape), np.empty(shape)

    def value(self, name: str, at: tuple[slice, ...], allowed: Ball) -> None:
        if name == self.name:
            self.centre[at], self.radius[at] = allowed.c, allowed.radius

    def spikes(self, at: Where, fewest: Array, most: Array, ties: Array) -> None:
        """Spikes have no band."""


def _layer(neuron: Neuron, trace: Mapping[str, Any], numerics: Numerics, *more: str) -> Layer:
    inputs, outputs = split_trace(neuron, trace)
    kept = {name: array for name, array in outputs.items() if name in (*names.TRACES, *more)}
    return Layer(neuron, Rounded(numerics), inputs, kept)


def band(
    neuron: Neuron, trace: Mapping[str, Any], numerics: Numerics, name: str = "v"
) -> tuple[Array, Array]:
    """The centre and radius allowed for ``v`` (recorded or not), or for ``i`` or ``grad_x``."""
    with np.errstate(all="ignore"):
        layer = _layer(neuron, trace, numerics, name)
        found = _Band(name, layer.shape)
        replay(layer, found)
    return found.centre, found.radius


def compared_potential(neuron: Neuron, trace: Mapping[str, Any], numerics: Numerics) -> Array:
    """The best estimate of h, which a trace may hide or report only after its reset."""
    with np.errstate(all="ignore"):
        layer = _layer(neuron, trace, numerics)
        layer.backward, h = True, np.empty(layer.shape)
        for block in layer.blocks():
            for window in replay_forward(block, _Band("", ())) or ():
                h[block.at(window.steps)] = window.h.c
    return h


def used_surrogate(
    neuron: Neuron, trace: Mapping[str, Any], numerics: Numerics
) -> tuple[Array, Array]:
    """The value of dz/dh that explains each element of ``grad_x``, and its uncertainty.

    A step's gradient is affine in the surrogate, so predictions with 0 and with 1 solve for it.
    """
    never = dataclasses.replace(neuron, surrogate="fast_sigmoid", slope=1e30)
    always = dataclasses.replace(neuron, surrogate="straight_through")
    (zero, r0), (one, r1) = (band(n, trace, numerics, "grad_x") for n in (never, always))
    with np.errstate(all="ignore"):
        return (trace["grad_x"].astype(np.float64) - zero) / (one - zero), (r0 + r1) / abs(
            one - zero
        )
