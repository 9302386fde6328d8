"""Arithmetic on intervals that hold every value which a legal backend could have computed.

An expression is kept as a flat list of terms until it is summed. The bound on the flat sum also
covers each factored or fused form of it, which is how "in any order" is honoured.
"""

from __future__ import annotations

import functools
import math
import operator
from typing import Any

import numpy as np

from snnref.judge import intervals
from snnref.judge.ball import (
    Array,
    Ball,
    Bit,
    Terms,
    between,
    either,
    perhaps_any,
    unrounded_product,
)
from snnref.judge.intervals import Interval
from snnref.judge.sums import Matrix, Total, nonzeros
from snnref.spec import Numerics
from snnref.spec.numerics import FORMATS, Format

__all__ = ["Array", "Ball", "Matrix", "Rounded", "Terms", "Total"]


def unit_roundoff(form: Format, rounding: str) -> float:
    """The relative error of one rounding, with room for a rounding to a wider format first."""
    unit = 2.0**-form.precision * (2 if rounding == "stochastic" else 1) * (1 + 2.0**-10)
    return (
        2 * unit if form.name == "fp64" else unit
    )  # there the judge rounds as much as its subject


def _total(parts: list[Any]) -> Any:
    """Their sum, without the pass over an array that starting from zero would cost."""
    return functools.reduce(operator.add, parts) if parts else np.float64(0)


class Rounded:
    """Bounds that follow from the declared numerics.

    Attributes:
        eps, eta: the relative error of one rounding, and its absolute error on underflow.
        tiny, largest: the smallest normal number and the largest finite one.
    """

    exact = False

    def __init__(self, numerics: Numerics, form: Format | None = None) -> None:
        self.numerics, self.format = numerics, form or numerics.state_format
        self.flush = numerics.subnormals == "flush"
        self.tiny, self.largest = self.format.smallest_normal, self.format.largest
        self.eps = unit_roundoff(self.format, numerics.rounding)
        self.eta = self.tiny if self.flush else self.eps * self.tiny
        accumulator = FORMATS[numerics.accumulator]
        self.eps_sum = unit_roundoff(accumulator, numerics.rounding)
        self.eta_sum = accumulator.smallest_normal * (1 if self.flush else self.eps_sum)
        self.largest_sum = accumulator.largest
        self.dtype = self.format.dtype

    def given(self, array: Array) -> Ball:
        """An input. One that the format cannot hold may have been rounded, or not."""
        c, r = array.astype(np.float64), None
        if array.dtype != self.dtype:
            inexact = c.astype(self.dtype).astype(np.float64) != c
            if perhaps_any(inexact):
                r = np.where(
                    abs(c) <= self.largest, (self.eps * abs(c) + self.eta) * inexact, np.inf
                )
        if self.flush:
            subnormal = (abs(c) < self.tiny) & (c != 0)
            if subnormal.any():
                r = np.where(subnormal, self.tiny, 0.0 if r is None else r)
        return Ball(c, r)

    def recorded(self, c: Array) -> Ball:
        """An output, of which the backend may have kept a wider copy."""
        size = abs(c)
        r = self.eps * size + self.eta
        if self.numerics.overflow == "saturate":
            r = np.where(size < self.largest, r, np.inf)
        return Ball(c, r)

    def rounded(self, value: Ball) -> Ball:
        """One more rounding, as when a wider value is stored."""
        size = value.size
        return self._at_risk(value.widened(self.eps * size + self.eta * (size > 0)), size)

    def derived(self, value: Ball, roundings: Array, exact_if_power_of_two: bool) -> Ball:
        """A constant that the backend works out, to within so many roundings of one."""
        return Ball(value.c, value.spread + self.eps * roundings, risk=value.risk)

    def product(self, a: Ball, b: Ball) -> Ball:
        result = unrounded_product(a, b)
        if isinstance(a, Bit) or isinstance(b, Bit):
            return result
        size = result.size
        underflow: Any = self.eta * (size > 0)
        if len(result.factors) > 2:  # any two may underflow, and the others then magnify that
            underflow = underflow * result.reach
        result = result.widened(self.eps * size + underflow)
        return result if 2 * result.top < self.largest else self._at_risk(result, result.reach)

    def multiply(self, left: Terms, right: Terms) -> Terms:
        """Σ left · Σ right, whether the backend sums first or multiplies first."""
        left, right = (self.factored(self._mixed(side)) for side in (left, right))
        return [self.product(a, b) for a in left for b in right]

    def _mixed(self, terms: Terms) -> Terms:
        """1·v is exact, but not as a part of (1 − rate)·v. Only two bits add up to a power of 2."""
        bits = [isinstance(term, Bit) for term in terms]
        if self.exact or not any(bits) or (all(bits) and len(bits) <= 2):
            return terms
        return [
            Ball(term.c, term.r, risk=term.risk) if bit else term for term, bit in zip(terms, bits)
        ]

    def factored(self, terms: Terms) -> Terms:
        """Terms that may be summed before they are used. That sum can overflow, or be flushed."""
        if len(terms) < 2:
            return terms
        first, reach = terms[0], self._reach(terms)
        if self.flush and not self.exact:
            first = first.widened(len(terms) * self.tiny * (sum(t.size for t in terms) > 0))
        return [first if reach is None else self._at_risk(first, reach), *terms[1:]]

    def sum(self, terms: Terms, stored: bool = True) -> Ball:
        """Σ terms in any order. A ``stored`` sum is rounded even if it has a single term."""
        if len(terms) == 1 and not stored:
            return terms[0]
        return self._sum(terms, free=1, least=int(stored))

    def margin(self, terms: Terms) -> Ball:
        """Σ terms, where only the sign matters: the last rounding cannot change that."""
        result = self._sum(terms, free=2, least=0)
        if self.flush:  # but flushing can
            return result.widened(self.tiny * ((abs(result.c) < self.tiny) & (result.c != 0)))
        return result

    def carried(self, states: dict[str, Ball], terms: dict[str, Terms]) -> dict[str, Ball]:
        """States that are not recorded, as the next step inherits them. ``terms`` made them."""
        return {name: value.named(name) for name, value in states.items()}

    def _sum(self, terms: Terms, free: int, least: int) -> Ball:
        c = _total([term.c for term in terms])
        size = _total([term.size if term.r is None else abs(term.c) for term in terms])
        r = _total([term.r for term in terms if term.r is not None])
        count: Any = sum((term.size > 0 for term in terms), np.int16(-free))
        risk = functools.reduce(either, (term.risk for term in terms), None)
        slopes: dict[Any, Array] = {}
        peak = (size + abs(c)) * 0.5 + r  # no partial sum exceeds the larger of Σ⁺ and Σ⁻
        for term in terms:
            for symbol, slope in term.slopes.items():
                if symbol in slopes:  # what cancels leaves the radius
                    r = r - (abs(slopes[symbol]) + abs(slope) - abs(slopes[symbol] + slope))
                slopes[symbol] = slopes[symbol] + slope if symbol in slopes else slope
            if term.depth is not None:
                r = r + term.depth * peak
        roundings = np.maximum(count, least * (count > -free) if least else 0)
        each = math.expm1(len(terms) * self.eps) / max(len(terms), 1)
        result = Ball(c, r + roundings * (each * peak + self.eta), risk=risk, slopes=slopes)
        reach = self._reach(terms)
        return result if reach is None else self._at_risk(result, reach + result.r)

    def whole(self, terms: Terms) -> Ball:
        """Σ terms that are whole numbers, which is exact while the format can count that far."""
        c: Any = sum(term.c for term in terms)
        radii = [term.radius for term in terms if term.r is not None or term.risk is not None]
        limit = 2.0**self.numerics.format.precision
        if not sum(term.top for term in terms) <= limit:
            peak = (sum(term.size for term in terms) + abs(c)) * 0.5
            radii.append(np.where(peak <= limit, 0, np.inf))
        return Ball(c, sum(radii) if radii else None)

    def function(self, op: str, operands: Terms) -> Ball:
        """``exp``, a reciprocal or the like, of values that are summed first."""
        low, high = self._image(op, None, [self.interval(operand) for operand in operands])
        result = between(low, high)
        unknown = sum(0 * operand.radius for operand in operands)
        return self._at_risk(result.widened(unknown), result.size)

    def interval(self, value: Ball, roundings: int = 0) -> Interval:
        r = value.radius + roundings * self.eps * abs(value.c) if roundings else value.radius
        return value.c - r, value.c + r

    def operation(self, op: str, detail: Any, operands: list[Interval]) -> Interval:
        """One operation of a surrogate, which may overflow on the way to a finite value."""
        low, high = self._image(op, detail, operands)
        if op in intervals.UNROUNDED or max(high.max(), -low.min()) < self.largest:
            return low, high
        if self.numerics.overflow == "saturate":
            return np.minimum(low, self.largest), np.maximum(high, -self.largest)
        beyond = np.inf if self.numerics.overflow == "inf" else np.nan
        low = np.where(low < -self.largest, -beyond, low)
        return low, np.where(high > self.largest, beyond, high)

    def _image(self, op: str, detail: Any, operands: list[Interval]) -> Interval:
        low, high = intervals.IMAGES[op](detail, *operands)
        if op in intervals.UNROUNDED:
            return low, high
        error = self.eps if op in ("add", "mul") else self._function_error(op)
        floor = 1 / self.largest if op == "sigmoid" else 0  # its exp(−a) may overflow
        eta = self.eta * max(error / self.eps, 1) + floor
        if op == "add" and not self.flush:
            eta = 0
        if not perhaps_any(~(low >= 0)):  # the usual case, which needs half the work
            kept = True if op == "exp" else high > 0
            return np.maximum(low * (1 - error) - eta, 0), high * (1 + error) + eta * kept
        lower = np.minimum(low * (1 - error), low * (1 + error)) - eta
        higher = np.maximum(high * (1 - error), high * (1 + error)) + eta
        # No rounding changes a sign. A zero that is an end of both stays exact.
        return np.where(low >= 0, np.maximum(lower, 0), lower), np.where(
            (high <= 0) & (op != "exp"), np.minimum(higher, 0), higher
        )

    def _function_error(self, op: str) -> float:
        declared = max(2 * self.numerics.function_ulps, 1) * self.eps
        if op in ("reciprocal", "sqrt"):
            return declared
        # The maths libraries err by up to four last places in fp32 and fp64.
        library = declared + 6 * min(self.eps, 2.0**-24)
        return library + declared + self.eps if op == "sigmoid" else library

    def dot(self, vector: Ball, matrix: Matrix, binary: bool) -> Terms:
        """vector @ matrix in the accumulator. Products with a ``binary`` vector are exact."""
        c, size, r = matrix.apply(vector)
        count = np.minimum(nonzeros(vector).sum(-1, keepdims=True), matrix.nonzeros)
        largest_product = 0.0
        if not binary:
            r = r + self.eps * (size + r) + count * self.eta
            largest_product = np.minimum(size + r, vector.size.max(-1)[..., None] * matrix.tops)
        depth = np.expm1(count * self.eps_sum)
        peak = (size + abs(c)) * 0.5 + r
        # Up to four other terms can pass through the same accumulator.
        r = r + (depth + 4 * self.eps_sum) * peak + count * self.eta_sum
        if self.eps != self.eps_sum:
            r += self.eps * (abs(c) + r) + self.eta * (peak > 0)
        reach = np.maximum(abs(c) + r, (peak + r) * (self.largest / self.largest_sum))
        risk = None if vector.risk is None else np.asarray(vector.risk.any(-1, keepdims=True))
        return [self._at_risk(Ball(c, r, depth, risk), np.maximum(reach, largest_product))]

    def quantum(self, terms: Terms) -> Array | None:
        """A power of two that divides every term; only exact arithmetic needs it."""
        return None

    def total(self, tally: Total) -> Ball:
        """A parameter's gradient: a long sum in the accumulator, then one rounding."""
        peak = (tally.size + abs(tally.c)) * 0.5 + tally.r
        r = tally.r + np.expm1(tally.count * self.eps_sum) * peak + tally.count * self.eta_sum
        r = r + self.eps * (abs(tally.c) + r) + self.eta * (peak > 0)
        reach = np.maximum(abs(tally.c) + r, (peak + r) * (self.largest / self.largest_sum))
        return self._at_risk(Ball(tally.c, r), np.maximum(reach, tally.reach))

    def _reach(self, terms: Terms) -> Array | None:
        """The largest value on the way in any factored form; ``None`` if it is surely in range."""
        if 2 * sum(term.top for term in terms) < self.largest:
            return None
        return sum(term.reach * (term.size != 0) for term in terms)  # type: ignore[return-value]

    def _at_risk(self, value: Ball, reach: Array) -> Ball:
        """Mark the elements on whose way a value can leave the format's range."""
        risk = ~(reach * (1 + 2 * self.eps) <= self.largest)
        if not risk.any():
            return value
        if self.numerics.overflow == "saturate" or self.exact:  # it may then be anything
            return value.widened(np.where(risk, np.inf, 0))
        return value.widened(np.zeros(risk.shape), risk)
