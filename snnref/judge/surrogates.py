"""Intervals for dz/dh. Each surrogate is monotone in e or in |e|, so its two ends suffice."""

from __future__ import annotations

import numpy as np

from snnref.judge.arithmetic import Array, Ball, Rounded
from snnref.judge.exact import is_power_of_two
from snnref.spec import Neuron

#: The shape of each even surrogate, as a function of slope·|e|, with its peak scaled to 1.
_SHAPES = {
    "fast_sigmoid": lambda a: 1 / np.square(1 + a),
    "sigmoid": lambda a: 1 / np.square(np.cosh(a / 2)),
    "atan": lambda a: 1 / (1 + np.square(np.pi / 2 * a)),
    "exponential": lambda a: np.exp(-a),
    "rectangle": lambda a: (a < 0.5) * 1.0,
}
_PEAKS = {"sigmoid": 1 / 4, "atan": 1 / 2, "exponential": 1.0, "rectangle": 1.0}


def enclose(neuron: Neuron, arithmetic: Rounded, h: Ball, threshold: Ball) -> Ball | None:
    """The surrogate at h − threshold; ``None`` for straight-through, which is no operation."""
    if neuron.surrogate == "straight_through":
        return None
    e = arithmetic.sum([h, -threshold])
    if arithmetic.exact:
        return _certified(neuron, arithmetic, e)
    r, eps, k = e.radius, arithmetic.eps, neuron.slope
    if neuron.surrogate == "heaviside":
        low, high = (e.c - r >= 0) * 1.0, (e.c + r >= 0) * 1.0
        return Ball((high + low) / 2, (high - low) / 2 + 0 * r)

    rate: Array | float = k
    peak: Array | float = k * _PEAKS[neuron.surrogate] if neuron.surrogate in _PEAKS else 1.0
    if neuron.surrogate == "exponential":
        rate = peak = k / threshold.c
    # Four roundings reach the argument: the slope, π or the threshold, and two products.
    shape, distance = _SHAPES[neuron.surrogate], abs(e.c)
    high = peak * shape(np.maximum(distance - r, 0) * (rate * (1 - 4 * eps)))
    low = peak * shape((distance + r) * (rate * (1 + 4 * eps)))
    ulps = arithmetic.numerics.function_ulps
    error = (4 + 4 * ulps) * eps * high
    if neuron.surrogate != "rectangle":  # the denominator may overflow, or the result underflow
        error += arithmetic.tiny * np.maximum(peak, 1)
    if neuron.surrogate == "sigmoid":  # σ(1 − σ) cancels
        error += (2 + 2 * ulps) * eps * k
    return Ball((high + low) / 2, (high - low) / 2 + error + 0 * r)


def _certified(neuron: Neuron, arithmetic: Rounded, e: Ball) -> Ball:
    if neuron.surrogate == "heaviside":
        return Ball((e.c >= 0) * 1.0, e.r)
    slope = arithmetic.given(np.full(1, neuron.slope))
    argument = arithmetic.product(Ball(abs(e.c), e.r), slope)
    if neuron.surrogate == "rectangle":
        inside = arithmetic.product(Ball(_SHAPES["rectangle"](argument.c)), slope)
        return inside.widened(argument.radius)
    if neuron.surrogate != "fast_sigmoid":
        return Ball(np.ones_like(e.c), 1 + e.radius)  # never exact, but finite
    base = arithmetic.sum([argument, Ball(np.ones(1))])
    square = arithmetic.product(base, base)
    value = arithmetic.given(1 / square.c)
    # Dividing by a power of two is exact, unless the division is itself approximate.
    exact = (
        is_power_of_two(base.c) & (square.radius == 0) & (arithmetic.numerics.function_ulps <= 1)
    )
    return value.widened(e.radius + ~exact)
