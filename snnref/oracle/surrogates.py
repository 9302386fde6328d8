"""The functions that stand for dz/dh."""

from __future__ import annotations

import numpy as np

from snnref.spec import Neuron


def surrogate(neuron: Neuron, h: np.ndarray, threshold: np.ndarray) -> np.ndarray:
    e, k = h - threshold, neuron.slope
    if neuron.surrogate == "fast_sigmoid":
        return 1 / (1 + k * abs(e)) ** 2
    if neuron.surrogate == "straight_through":
        return np.ones_like(e)
    if neuron.surrogate == "sigmoid":
        tail = np.exp(-k * abs(e))  # k·σ(ke)(1 − σ(ke)) is even, and this side cannot overflow
        return k * tail / (1 + tail) ** 2
    if neuron.surrogate == "atan":
        return k / 2 / (1 + (np.pi / 2 * k * e) ** 2)
    if neuron.surrogate == "heaviside":
        return np.where(e >= 0, 1.0, 0.0)
    if neuron.surrogate == "rectangle":
        return np.where(k * abs(e) < 0.5, k, 0.0)
    assert neuron.surrogate == "exponential"
    return k / threshold * np.exp(-k * abs(e) / threshold)
