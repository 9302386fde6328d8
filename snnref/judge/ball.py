"""Sets of values, as a centre and a radius in fp64."""

from __future__ import annotations

from typing import Any, Callable, List, Mapping, Sequence

import numpy as np

Array = np.ndarray
_NONE: Mapping[Any, Array] = {}


class Ball:
    """The values within ``r`` of ``c``. A radius that is not finite means "anything".

    Attributes:
        r: ``None`` for an exact value.
        depth: on a dot product, the relative error that its accumulator adds to any other term
            which shares that accumulator.
        risk: where something on the way may have overflowed. There the value is either within
            the radius or not finite. ``None`` if nowhere.
        slopes: the parts of the radius that come from carried values, with their signs. They let
            the inherited error of v − m·v shrink by 1 − m, and not grow by 1 + m.
        factors: what was multiplied to get it, less any exact zeros and ones.
        steady: whether it is the same at every step.
        fraction: its last place, up to 1, once exact arithmetic has worked that out.
    """

    __slots__ = (
        "c",
        "r",
        "depth",
        "risk",
        "slopes",
        "factors",
        "steady",
        "fraction",
        "_size",
        "_top",
    )

    def __init__(
        self,
        c: Any,
        r: Any = None,
        depth: Array | None = None,
        risk: Array | None = None,
        slopes: Mapping[Any, Array] = _NONE,
        factors: tuple[Ball, ...] = (),
    ) -> None:
        self.c, self.r, self.depth, self.risk = c, r, depth, risk
        self.slopes, self.factors, self.steady = slopes, factors, False
        self.fraction: Array | None = None
        self._size: Any = None
        self._top: float | None = None

    @property
    def spread(self) -> Array:
        """The radius that holds if nothing overflowed."""
        return np.zeros_like(self.c) if self.r is None else self.r

    @property
    def radius(self) -> Array:
        """The radius that holds whatever happened."""
        return self.spread if self.risk is None else np.where(self.risk, np.inf, self.spread)

    @property
    def size(self) -> Array:
        """The largest magnitude in the set."""
        if self._size is None:
            self._size = abs(self.c) if self.r is None else abs(self.c) + self.r
        return self._size

    @property
    def reach(self) -> Array:
        """The largest magnitude on the way, in whichever order the factors are multiplied."""
        found: Any = 1.0
        for factor in self.factors or (self,):
            found = found * np.maximum(factor.size, 1)
        return found

    @property
    def top(self) -> float:
        """A bound on :attr:`reach` for all elements at once, which is quicker."""
        if self._top is None:
            self._top = 1.0 if self.factors else max(float(self.size.max()), 1.0)
            for factor in self.factors:
                self._top *= factor.top
        return self._top

    def __neg__(self) -> Ball:
        slopes = {symbol: -slope for symbol, slope in self.slopes.items()}
        negated = type(self)(-self.c, self.r, self.depth, self.risk, slopes, self.factors)
        negated.steady, negated._size, negated._top = self.steady, self._size, self._top
        return negated

    def __getitem__(self, index: Any) -> Ball:
        return self.rearranged(lambda array: array[index])

    def rearranged(self, move: Callable[[Array], Array]) -> Ball:
        """The same values, sliced, spread or reshaped."""
        c, r, risk = (None if part is None else move(part) for part in (self.c, self.r, self.risk))
        return type(self)(c, r, risk=risk)

    def spread_to(self, shape: tuple[int, ...]) -> Ball:
        if (
            self.c.shape == shape
            and (self.r is None or self.r.shape == shape)
            and self.risk is None
        ):
            return self
        return self.rearranged(lambda array: np.broadcast_to(array, shape))

    def widened(self, extra: Any, risk: Array | None = None) -> Ball:
        r = extra if self.r is None else self.r + extra
        return Ball(self.c, r, self.depth, either(self.risk, risk), self.slopes, self.factors)

    def named(self, symbol: Any) -> Ball:
        """With all its error as one unknown, which cancels wherever the value itself does."""
        if self.r is None:
            return self
        return type(self)(self.c, self.r, risk=self.risk, slopes={symbol: self.r})


class Bit(Ball):
    """A value that is −1, 0 or 1, so that multiplying by it is exact."""

    __slots__ = ()

    @property
    def top(self) -> float:
        return 1.0


Terms = List[Ball]


def perhaps_any(condition: Any) -> bool:
    """``condition.any()``, where even a compiled replay must expect it to hold somewhere."""
    return not isinstance(condition, (np.ndarray, np.generic)) or bool(condition.any())


def between(low: Array, high: Array) -> Ball:
    return Ball((high + low) / 2, (high - low) / 2)


def unrounded_product(a: Ball, b: Ball) -> Ball:
    """As in a kernel, an overflowed value survives being multiplied by 0."""
    r = None if a.r is None else a.r * b.size
    if b.r is not None:
        r = abs(a.c) * b.r if r is None else r + abs(a.c) * b.r
    slopes = {symbol: slope * b.c for symbol, slope in a.slopes.items()}
    for symbol, slope in b.slopes.items():
        slopes[symbol] = slopes.get(symbol, 0) + slope * a.c
    factors = tuple(f for x in (a, b) if not isinstance(x, Bit) for f in x.factors or (x,))
    depth = b.depth if a.depth is None else a.depth
    return (Ball if factors else Bit)(a.c * b.c, r, depth, either(a.risk, b.risk), slopes, factors)


def either(a: Array | None, b: Array | None) -> Array | None:
    return b if a is None else a if b is None else a | b


def _joined(balls: Sequence[Ball], join: Callable[[list[Array]], Array]) -> Ball:
    r = risk = None
    if any(x.r is not None for x in balls):
        r = join([x.spread for x in balls])
    if any(x.risk is not None for x in balls):
        risk = join([np.zeros(x.c.shape, bool) if x.risk is None else x.risk for x in balls])
    kind = Bit if all(isinstance(x, Bit) for x in balls) else Ball
    return kind(join([x.c for x in balls]), r, risk=risk)


def concatenate(*balls: Ball) -> Ball:
    return _joined(balls, np.concatenate)


def choose(condition: Array, yes: Ball, no: Ball) -> Ball:
    return _joined((yes, no), lambda both: np.where(condition, *both))
