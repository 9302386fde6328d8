"""Classes of values, for any input that has a range."""

from __future__ import annotations

import math
from typing import Any

import numpy as np

from snnref.cases.case import Array, Setup

#: The classes of an input sequence. Silent, saturated and bursts are kinds of activity.
DRIVES = (
    "ordinary",
    "bursts",
    "negative",
    "silent",
    "saturated",
    "equal",
    "0 and 1",
    "tiny",
    "subnormal",
    "huge",
)
COTANGENTS = ("ordinary", "last step", "one only", "equal", "0 and 1", "tiny", "subnormal", "huge")
#: The classes of a parameter that has one value in most of the layer.
EQUAL = ("equal", "almost equal")


class Values:
    """The values that one input may take, in the format in which it travels."""

    def __init__(self, setup: Setup, name: str) -> None:
        self.format = setup.names.format_of(name, setup.numerics)
        self.whole = setup.names.is_whole(name)
        low, high = setup.range_of(name)
        self.low, self.high = self._inward(low, math.ceil), self._inward(high, math.floor)
        if self.low > self.high:  # the format has nothing between them
            self.low = self.high = (low + high) / 2
        self.top = max(abs(self.low), abs(self.high))
        self.least = max(self.low, -self.high, 0)
        usual = setup.names.usual.get(name, (math.inf, math.inf))
        self.usual = (max(usual[0], self.low), min(usual[1], self.high))
        if not self.usual[0] < self.usual[1]:
            margin = (self.high / 2 - self.low / 2) / 16
            self.usual = (self.low + margin * (not self.least), self.high - margin)

    def _inward(self, end: float, towards: Any) -> float:
        size = max(abs(end), self.format.smallest_normal)
        place = math.ldexp(1.0, math.frexp(size)[1] - self.format.precision)
        place = max(place, 1.0) if self.whole else place
        return towards(end / place) * place

    @property
    def classes(self) -> tuple[str, ...]:
        """Those of a parameter that lie in its range."""
        real = not self.whole
        present = {
            "ordinary": True,
            "mixed": True,
            "equal": True,
            "almost equal": real,
            "0": self.least == 0,
            "1": self.low <= 1 <= self.high,
            "just under 1": real and self.low < 1 <= self.high,
            "tiny": real or self.least > 1,
            "subnormal": real and self.least == 0,
            "huge": self.top != 1,
            "negative": self.low < 0 < self.high,
        }
        return tuple(name for name, there in present.items() if there)

    def clip(self, values: Any) -> Array:
        return np.minimum(np.maximum(np.where(values == values, values, 0.0), self.low), self.high)

    def draw(self, kind: str, shape: tuple[int, ...], rng: np.random.Generator) -> Array:
        """Values that are all of one class."""
        tiny, end = self.format.smallest_normal, rng.random(shape) < 0.5

        def spread(low: float, high: float) -> Array:
            return np.exp2(rng.uniform(math.log2(low), math.log2(max(low, high)), shape))

        def signed(sizes: Array) -> Array:
            negative = rng.random(shape) < 0.5 if self.low < 0 < self.high else self.high <= 0
            return np.where(negative, -sizes, sizes)

        if kind in ("0", "1") or not self.top:
            return self.clip(np.full(shape, float(kind == "1")))
        if kind == "equal":
            return np.full(shape, self.draw("ordinary", (), rng))
        if kind == "almost equal":  # but for the last, and some of the last eighth
            found = self.draw("equal", shape, rng)
            late = np.arange(found.size).reshape(shape) >= found.size * 7 / 8
            differs = np.array(late & end)
            differs.flat[-1] = True
            return self.clip(np.where(differs, found * rng.choice([0.985, 0.985, 0.7]), found))
        if kind == "mixed":
            kinds = ["anywhere"] * 3 + [k for k in self.classes if k not in ("mixed", *EQUAL)]
            found, picks = np.zeros(shape), rng.integers(len(kinds), size=shape)
            for k in np.unique(picks):
                found[picks == k] = self.draw(kinds[k], (int(np.sum(picks == k)),), rng)
            return found
        smallest = self.least or min(2.0**-10, self.top / 64)
        if kind == "ordinary":
            low, high = self.usual
            found = spread(low, high) if 0 < 8 * low < high else rng.uniform(low, high, shape)
        elif kind == "anywhere":
            found = signed(np.where(end, spread(smallest, self.top), self.top * rng.random(shape)))
        elif kind == "just under 1":
            found = 1 - 2.0**-self.format.precision * np.where(end, 1, np.rint(spread(1, 32)))
        elif kind == "tiny" and self.least:
            found = signed(self.least * np.where(end, 1, spread(1, 4)))
        elif kind == "tiny":
            found = signed(
                np.where(end, spread(tiny, smallest), spread(smallest / 8, smallest * 8))
            )
        elif kind == "subnormal":
            found = signed(tiny * spread(2.0 ** (1 - self.format.precision), 1))
        elif kind == "negative":
            found = -spread(smallest, -self.low)
        else:
            assert kind == "huge"
            found = signed(self.top * np.where(end, 1, spread(1 / 8, 1)))
        return self.clip(found)

    def dyadic(self, shape: tuple[int, ...], rng: np.random.Generator, varied: bool) -> Array:
        """Values of very few bits: powers of two if it is not ``varied``, where there are any."""
        low, high = self.usual
        powers = [sign * 2.0**k for k in range(-12, 13) for sign in (1, -1)]
        floor = max(-low, high) / 8
        plain = [p for p in powers if low <= p <= high and abs(p) >= min(floor, 0.5)]
        plain = sorted(plain, key=lambda p: abs(math.log2(abs(p))))[:4]
        step = 2.0 ** math.floor(math.log2((high - low) / 1.5)) if low < high else 1.0
        step = max(step, 1.0) if self.whole else step
        grid = [k * step for k in range(math.ceil(low / step), math.floor(high / step) + 1)] or [
            low
        ]
        if low < 0 < high:  # a term of either sign, which is best on the grid of the potentials
            plain = [p for p in (0.0, 0.25, -0.25, 0.5, -0.5) if self.low <= p <= self.high]
            grid = plain
        found = rng.choice(plain or grid, shape)
        if varied:
            near = [2 * p for p in plain] + [p / 2 for p in plain] + 2 * grid + [0.0]
            others = rng.choice([v for v in near if self.low <= v <= self.high] or grid, shape)
            found = np.where(rng.random(shape) < 0.3, others, found)
        return np.rint(found) if self.whole else found
