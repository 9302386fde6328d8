"""Arithmetic that proves a value exact, or says nothing about it.

If every term of a sum is a multiple of a power of two q, q is a normal number, and no partial sum
can exceed 2^p·q or the format's range, then each partial sum is representable. No order, fusion,
rounding mode or flushing can change such a result, so a backend must match it to the bit.
"""

from __future__ import annotations

import functools
from typing import Any, Callable

import numpy as np

from snnref.judge import intervals
from snnref.judge.arithmetic import Rounded
from snnref.judge.ball import Array, Ball, Bit, Terms, unrounded_product
from snnref.judge.sums import Matrix, Total
from snnref.spec import Numerics
from snnref.spec.numerics import FORMATS

#: Where every maths library gives a function's value exactly.
_EXACT_AT = {"exp": 0, "log": 1, "sqrt": 1, "tanh": 0, "sigmoid": 0}


def lowest_bit(values: Array) -> Array:
    """The largest power of two that divides each value; infinity for zero."""
    size = np.abs(values).astype(np.float64, copy=False)
    bits = size.view(np.int64)
    without_it = (bits & (bits - 1)).view(np.float64)
    return np.where(bits << 12 != 0, size - without_it, np.where(bits != 0, size, np.inf))


def is_power_of_two(values: Array) -> Array:
    return (lowest_bit(values) == abs(values)) & np.isfinite(values)


def _fraction(factor: Ball) -> Array:
    """How much finer a factor can make the last place of a product."""
    if factor.fraction is None:
        factor.fraction = np.minimum(lowest_bit(factor.c), 1)
    return factor.fraction


class Exact(Rounded):
    """A result has radius 0 where it is certified.

    Elsewhere its radius is finite if the value surely is, so that times zero it is still zero.
    """

    exact = True

    def __init__(self, numerics: Numerics) -> None:
        super().__init__(numerics)
        self.flush = False  # nothing that is certified is subnormal
        formats = numerics.format, FORMATS[numerics.accumulator], FORMATS["fp32"]
        # At most fp32's precision, so that the judge's own fp64 products are exact too.
        self.span = 2.0 ** min(form.precision for form in formats)
        self.tiny = max(form.smallest_normal for form in formats)
        self.largest = min(form.largest for form in formats)

    def given(self, array: Array) -> Ball:
        c = array.astype(np.float64)
        r = self._certify(c, abs(c), lowest_bit(c), None).r
        return Ball(c, np.where(abs(c) <= self.largest, np.minimum(r, 1), r))

    def rounded(self, value: Ball) -> Ball:
        return value

    def derived(self, value: Ball, roundings: Array, exact_if_power_of_two: bool) -> Ball:
        # A leak of 0 comes from an infinite time constant, which saturation makes finite.
        unrounded = (roundings == 0) & (
            self.numerics.overflow != "saturate" or not exact_if_power_of_two
        )
        exact = unrounded | (exact_if_power_of_two & is_power_of_two(value.c))
        return Ball(value.c, np.minimum(value.spread, 1) + ~exact)

    def product(self, a: Ball, b: Ball) -> Ball:
        found = unrounded_product(a, b)
        if isinstance(a, Bit) or isinstance(b, Bit):
            return found
        quantum = lowest_bit(found.c)
        if len(found.factors) > 2:  # whichever are multiplied first must stay in range too
            finest = functools.reduce(np.multiply, map(_fraction, found.factors))
            quantum = np.where((finest >= self.tiny) | (found.c == 0), quantum, 0)
        result = self._certify(found.c, abs(found.c), quantum, found.r)
        result.factors = found.factors
        return result if 2 * result.top < self.largest else self._at_risk(result, result.reach)

    def sum(self, terms: Terms, stored: bool = True) -> Ball:
        c: Any = sum((term.c for term in terms), np.float64(0))
        size: Any = sum(abs(term.c) for term in terms)
        r: Any = sum(term.r for term in terms if term.r is not None)
        result = self._certify(c, (size + abs(c)) * 0.5, self.quantum(terms), r)
        reach = self._reach(terms)
        return result if reach is None else self._at_risk(result, reach)

    def margin(self, terms: Terms) -> Ball:
        return self.sum(terms)

    def carried(self, states: dict[str, Ball], terms: dict[str, Terms]) -> dict[str, Ball]:
        if self.numerics.time != "any":
            return states
        # The terms of earlier steps may be grouped in ways that are not exact.
        return {name: value.widened(1.0 * (value.c != 0)) for name, value in states.items()}

    def function(self, op: str, operands: Terms) -> Ball:
        c = intervals.IMAGES[op](None, *((x.c, x.c) for x in operands))[0]
        exact: Any = op in intervals.UNROUNDED
        if op == "reciprocal":  # exact for a power of two, unless division is itself approximate
            exact = is_power_of_two(c) & (self.numerics.function_ulps <= 1)
        if op in _EXACT_AT and operands[0].steady:  # a constant, such as a decay of sigmoid(0)
            exact = (operands[0].c == _EXACT_AT[op]) & (self.numerics.function_ulps <= 1)
        return self.given(c).widened(sum(x.spread for x in operands) + 1.0 * np.logical_not(exact))

    def dot(self, vector: Ball, matrix: Matrix, binary: bool) -> Terms:
        if matrix.quantum is None:
            matrix.quantum = lowest_bit(matrix.ball.c).min(0)
        c, size, r = matrix.apply(vector)
        quantum = np.where(size > 0, lowest_bit(vector.c).min(-1)[..., None] * matrix.quantum, 0)
        r = np.where((size == 0) | (quantum >= self.tiny), r, np.inf)
        # Σ⁺, Σ⁻ and ±q tell an enclosing sum all that it needs about the products.
        return [Ball((c + size) / 2, r), Ball((c - size) / 2), Ball(quantum), Ball(-quantum)]

    def products(self, form: Callable[[Array, Array], Array], a: Ball, weight: Ball) -> Terms:
        """As :meth:`dot`, for any bilinear ``form`` of [T, B, ...] values and weights."""
        c, size = form(a.c, weight.c), form(abs(a.c), abs(weight.c))
        finest = lowest_bit(a.c).reshape(*c.shape[:2], -1).min(-1) * lowest_bit(weight.c).min()
        quantum = np.where(size > 0, finest.reshape(*finest.shape, *[1] * (c.ndim - 2)), 0)
        known = (size == 0) | (quantum >= self.tiny)
        if a.radius.any():
            known &= form(1.0 * (a.radius != 0), weight.size) == 0
        if weight.radius.any():
            known &= form(abs(a.c), weight.radius) == 0
        r = np.where(known, 0, np.inf)
        return [Ball((c + size) / 2, r), Ball((c - size) / 2), Ball(quantum), Ball(-quantum)]

    def quantum(self, terms: Terms) -> Array:
        return functools.reduce(
            np.minimum, (lowest_bit(term.c) for term in terms), np.array(np.inf)
        )

    def total(self, tally: Total) -> Ball:
        peak = np.maximum((tally.size + abs(tally.c)) * 0.5, tally.reach)
        return self._certify(tally.c, peak, tally.quantum, tally.r)

    def _certify(self, c: Array, peak: Array, quantum: Array, inherited: Array | None) -> Ball:
        good = (quantum >= self.tiny) & (peak <= np.minimum(self.span * quantum, self.largest))
        return Ball(c, np.where(good if inherited is None else good & (inherited == 0), 0, np.inf))
