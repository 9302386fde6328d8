"""Arithmetic that proves a value exact, or says nothing about it.

If every term of a sum is a multiple of a power of two q, q is a normal number, and no partial sum
can exceed 2^p·q or the format's range, then each partial sum is representable. No order, fusion,
rounding mode or flushing can change such a result, so a backend must match it to the bit.
"""

from __future__ import annotations

import functools
from typing import Any

import numpy as np

from snnref.judge.arithmetic import Array, Ball, Matrix, Rounded, Terms, Total
from snnref.spec import Numerics
from snnref.spec.numerics import FORMATS


def lowest_bit(values: Array) -> Array:
    """The largest power of two that divides each value; infinity for zero."""
    fraction, exponent = np.frexp(values)
    digits = (fraction * 2.0**53).astype(np.int64)
    return np.where(digits == 0, np.inf, np.ldexp((digits & -digits) * 2.0**-53, exponent))


def is_power_of_two(values: Array) -> Array:
    return abs(np.frexp(values)[0]) == 0.5


class Exact(Rounded):
    """A result has radius 0 where it is certified, and no finite radius elsewhere."""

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
        """An input that is not exact gets a finite radius: times zero, it is still zero."""
        c = array.astype(np.float64)
        r = self._certify(c, abs(c), lowest_bit(c), None).radius
        return Ball(c, np.where(abs(c) <= self.largest, np.minimum(r, 1), r))

    def complement(self, rate: Ball) -> Ball:
        share = 1 - rate.c
        return Ball(share, rate.radius + ~(is_power_of_two(share) | (share == 0)))

    def derived(self, value: Ball, error: Array) -> Ball:
        return value.widened(error)

    def product(self, a: Ball, b: Ball) -> Ball:
        c = a.c * b.c
        return self._certify(c, abs(c), lowest_bit(c), self._inherited(a, b))

    def sum(self, terms: Terms, stored: bool = True) -> Ball:
        c: Any = sum(term.c for term in terms)
        size: Any = sum(abs(term.c) for term in terms)
        r: Any = sum(term.radius for term in terms)
        return self._certify(c, (size + abs(c)) * 0.5, self.quantum(terms), r)

    def dot(self, vector: Ball, matrix: Matrix, binary: bool) -> Terms:
        if matrix.quantum is None:
            matrix.quantum = lowest_bit(matrix.ball.c).min(0)
        c, size, r = matrix.apply(vector)
        quantum = np.where(size > 0, lowest_bit(vector.c).min(-1)[..., None] * matrix.quantum, 0)
        r = np.where((size == 0) | (quantum >= self.tiny), r, np.inf)
        # Σ⁺, Σ⁻ and ±q tell an enclosing sum all that it needs about the products.
        return [Ball((c + size) / 2, r), Ball((c - size) / 2), Ball(quantum), Ball(-quantum)]

    def quantum(self, terms: Terms) -> Array:
        return functools.reduce(np.minimum, (lowest_bit(term.c) for term in terms))

    def total(self, tally: Total) -> Ball:
        return self._certify(tally.c, (tally.size + abs(tally.c)) * 0.5, tally.quantum, tally.r)

    def _certify(self, c: Array, peak: Array, quantum: Array, inherited: Array | None) -> Ball:
        good = (quantum >= self.tiny) & (peak <= np.minimum(self.span * quantum, self.largest))
        return Ball(c, np.where(good if inherited is None else good & (inherited == 0), 0, np.inf))
