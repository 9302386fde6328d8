"""A case under construction: random inputs of ordinary size, which a regime then bends."""

from __future__ import annotations

from typing import Any

import numpy as np

from snnref.cases.case import Array, Case, Setup
from snnref.oracle.layer import Layer
from snnref.spec import vocabulary as names

#: A full recurrent matrix grows with the square of the layer, so such layers stop here.
LARGEST_FULL = 523


class Draft:
    """``wanted`` holds fp64 values for every input; the setup decides which of them are used."""

    def __init__(self, setup: Setup, shape: tuple[int, int, int], seed: Any) -> None:
        self.setup, self.neuron = setup, setup.neuron
        self.shape = (*shape[:2], setup.neurons or shape[2])
        self.rng = np.random.default_rng(seed)
        self.wanted: dict[str, Any] = {}
        self.chunks: tuple[int, ...] = ()
        self.bias_test = False

        size, uniform = self.shape[2], self.rng.uniform
        threshold = uniform(0.5, 1.5, size)
        self.parameters(
            beta=uniform(0.5, 0.97, size),
            alpha=uniform(0.2, 0.9, size),
            threshold=threshold,
            gain=uniform(0.5, 1.5, size),
            bias=uniform(-0.1, 0.1, size),
            v_reset=uniform(-0.5, 0.4, size) * threshold.min(),
        )

    def __getitem__(self, name: str) -> Array:
        """The value that the backend will really see, after pins and rounding."""
        return self.layer.given[name]

    def parameters(self, **values: Any) -> None:
        self.wanted.update(values)
        self.layer = Layer(self.neuron, self.setup.complete(self.wanted, self.shape))

    def noise(self) -> Array:
        return self.rng.standard_normal(self.shape)

    def pick(self, values: Any, shape: Any = None) -> Array:
        return self.rng.choice(
            np.asarray(values, np.float64), self.shape if shape is None else shape
        )

    def drive(self, potential: Any) -> None:
        """Set x so that a step adds about ``potential`` thresholds, whatever the gain."""
        lasting = 1 - np.clip(self["alpha"], 0, 0.9)
        scale = np.where(self["threshold"] == 0, 1, abs(self["threshold"]))
        self.wanted["x"] = potential * scale * lasting / np.maximum(abs(self["gain"]), 0.01)

    def cotangents(self, scale: Any = 1.0) -> None:
        for name in names.COTANGENTS:
            self.wanted[name] = self.noise() * scale

    def recurrence(self) -> None:
        """Random weights, weak enough that gradients do not explode over this many steps."""
        if not self.setup.varies("recurrent"):
            return
        steps, _, size = self.shape
        leak = (1 - np.clip(self["beta"], 0, 1)) * (1 - np.clip(self["alpha"], 0, 1))
        steep = self.neuron.surrogate in ("sigmoid", "atan", "rectangle", "exponential")
        scale = np.minimum(leak + 10 / steps**1.7, 1) / (2 * max(1, steep * self.neuron.slope / 4))
        if self.neuron.recurrence == "self":
            self.wanted["recurrent"] = self.rng.uniform(-1, 1, size) * scale
        else:
            weights = self.rng.standard_normal((size, size)) / np.sqrt(size)
            self.wanted["recurrent"] = weights * scale[:, None]

    def state(self, h: Array, i: Array) -> None:
        """Start from a state that the neuron could have reached, with potential h."""
        h = self.setup.store(h).astype(np.float64)
        if not self.setup.varies("spikes0"):
            h = np.where(self.layer.fire(h) > 0, self["threshold"] / 2, h)
        z = self.layer.fire(h)
        v = h if self.neuron.report == "pre" else self.layer.reset(h, z)
        self.wanted.update(v0=v, i0=i, spikes0=z)

    def case(self, name: str) -> Case:
        return Case(name, self.setup.complete(self.wanted, self.shape), self.chunks, self.bias_test)


def capped(setup: Setup, shape: tuple[int, int, int]) -> tuple[int, int, int]:
    steps, batch, size = shape
    return steps, batch, min(size, LARGEST_FULL) if setup.neuron.recurrence == "full" else size
