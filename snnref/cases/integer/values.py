"""Classes of whole numbers, for any input that has a range."""

from __future__ import annotations

from typing import Any

import numpy as np

from snnref.cases.case import Array, Setup

#: The classes of an input sequence.
DRIVES = (
    "ordinary",
    "bursts",
    "negative",
    "silent",
    "highest",
    "lowest",
    "equal",
    "small",
    "edges",
    "anywhere",
)
#: A range of no more values than this is a choice, such as a shift or a kind of event.
FEW = 17


class Span:
    """The values that one input may take. ``edges`` are those at which hardware goes wrong."""

    def __init__(self, setup: Setup, name: str) -> None:
        self.low, self.high = map(int, setup.range_of(name))
        self.size, self.top = self.high - self.low + 1, max(-self.low, self.high)
        powers = [sign * (1 << k) for k in range(self.top.bit_length() + 1) for sign in (1, -1)]
        near = {value + step for value in (0, self.low, self.high, *powers) for step in (-1, 0, 1)}
        self.edges = np.array(sorted(v for v in near if self.low <= v <= self.high), np.int64)

    @property
    def classes(self) -> tuple[str, ...]:
        """Those of a parameter."""
        zero = ("0",) if self.low < 0 < self.high else ()
        return ("ordinary", "mixed", "equal", "lowest", "highest", *zero)

    def clip(self, values: Any) -> Array:
        """The nearest values in the range, to whole numbers or to any others."""
        values = np.asarray(values)
        if values.dtype.kind == "f":
            values = np.clip(np.rint(values), -(2.0**62), 2.0**62)
        return np.clip(values.astype(np.int64), np.int64(self.low), np.int64(self.high))

    def draw(self, kind: str, shape: tuple[int, ...], rng: np.random.Generator) -> Array:
        """Values that are all of one class."""
        if kind in ("lowest", "highest", "0"):
            value = {"lowest": self.low, "highest": self.high}.get(kind, 0)
            return self.clip(np.full(shape, value, np.int64))
        if kind == "equal":
            return np.full(shape, self.draw("ordinary", (), rng))
        if kind == "edges":
            return np.asarray(rng.choice(self.edges, shape))
        if kind == "small":
            return self.clip(rng.integers(-2, 3, shape))
        if kind == "anywhere" or (kind == "ordinary" and self.size <= FEW):
            return np.asarray(rng.integers(self.low, self.high, shape, np.int64, endpoint=True))
        if kind in ("any size", "near an end"):
            most = np.int64(min(self.size - 1, 2**63 - 1))
            gap = rng.integers(most, size=shape, endpoint=True)
            gap = gap >> rng.integers(0, self.size.bit_length(), shape)
            up = rng.random(shape) < 0.5
            if kind == "near an end":
                return np.where(up, self.low + gap, self.high - gap)
            if self.low < 0 < self.high:
                return self.clip(np.where(up, gap >> 1, -(gap >> 1)))
            return np.asarray(self.low + gap if self.low >= 0 else self.high - gap)
        kinds = ["anywhere", "anywhere", "any size"]
        if kind == "mixed":
            kinds += ["near an end", "near an end", "edges", "lowest", "highest"]
        return np.choose(
            rng.integers(len(kinds), size=shape), [self.draw(k, shape, rng) for k in kinds]
        )
