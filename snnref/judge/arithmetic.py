"""Arithmetic on intervals that hold every value which a legal backend could have computed.

An expression is kept as a flat list of terms until it is summed. The bound on the flat sum also
covers each factored or fused form of it, which is how "in any order" is honoured.
"""

from __future__ import annotations

import math
from typing import Any, List

import numpy as np

from snnref.spec import Numerics
from snnref.spec.numerics import FORMATS, Format

Array = np.ndarray


class Ball:
    """The values within ``r`` of ``c``. A radius that is not finite means "anything".

    ``r`` is ``None`` for an exact value. ``depth`` is set on a dot product: the relative error
    that its accumulator adds to any other term which shares that accumulator.
    """

    __slots__ = ("c", "r", "depth")

    def __init__(self, c: Array, r: Array | None = None, depth: Array | None = None) -> None:
        self.c, self.r, self.depth = c, r, depth

    @property
    def radius(self) -> Array:
        return np.zeros_like(self.c) if self.r is None else self.r

    def __neg__(self) -> Ball:
        return Ball(-self.c, self.r, self.depth)

    def __getitem__(self, index: Any) -> Ball:
        return Ball(self.c[index], None if self.r is None else self.r[index])

    def masked(self, mask: Array) -> Ball:
        """Times 0 or 1, which is exact. As in a kernel, an overflowed value survives the 0."""
        return Ball(self.c * mask, None if self.r is None else self.r * mask, self.depth)

    def widened(self, extra: Array | float) -> Ball:
        return Ball(self.c, self.radius + extra, self.depth)


Terms = List[Ball]


def concatenate(first: Ball, second: Ball) -> Ball:
    return Ball(np.concatenate([first.c, second.c]), np.concatenate([first.radius, second.radius]))


def choose(condition: Array, yes: Ball, no: Ball) -> Ball:
    return Ball(np.where(condition, yes.c, no.c), np.where(condition, yes.radius, no.radius))


def unit_roundoff(form: Format, rounding: str) -> float:
    """The relative error of one rounding, with room for a rounding to a wider format first."""
    unit = 2.0**-form.precision * (2 if rounding == "stochastic" else 1) * (1 + 2.0**-10)
    return (
        2 * unit if form.name == "fp64" else unit
    )  # in fp64 the judge rounds as much as its subject


class Rounded:
    """Bounds that follow from the declared numerics."""

    exact = False

    def __init__(self, numerics: Numerics) -> None:
        self.numerics = numerics
        self.flush = numerics.subnormals == "flush"
        self.tiny, self.largest = numerics.format.smallest_normal, numerics.format.largest
        self.eps = unit_roundoff(numerics.format, numerics.rounding)
        self.eta = self.tiny if self.flush else self.eps * self.tiny
        accumulator = FORMATS[numerics.accumulator]
        self.eps_sum = unit_roundoff(accumulator, numerics.rounding)
        self.eta_sum = accumulator.smallest_normal * (1 if self.flush else self.eps_sum)
        self.largest_sum = accumulator.largest

    def given(self, array: Array) -> Ball:
        """An input. One that the storage format cannot hold may have been rounded, or not."""
        c, r = array.astype(np.float64), None
        if array.dtype != self.numerics.dtype:
            inexact = c.astype(self.numerics.dtype).astype(np.float64) != c
            if inexact.any():
                r = self._overflow((self.eps * abs(c) + self.eta) * inexact, abs(c))
        if self.flush:
            subnormal = (abs(c) < self.tiny) & (c != 0)
            if subnormal.any():
                r = np.where(subnormal, self.tiny, 0.0 if r is None else r)
        return Ball(c, r)

    def recorded(self, c: Array) -> Ball:
        """An output, of which the backend may have kept a wider copy."""
        size = abs(c)
        return Ball(c, self._overflow(self.eps * size + self.eta, size))

    def derived(self, value: Ball, error: Array) -> Ball:
        """A constant that the backend works out, to within ``error`` roundings of one."""
        return value.widened(self.eps * error)

    def complement(self, rate: Ball) -> Ball:
        """1 − rate, as a forward-Euler step has it: the step size over a time constant."""
        share = 1 - rate.c
        return self.derived(Ball(share, rate.r), 3 * abs(share) + abs(rate.c) * (share != 0))

    def product(self, a: Ball, b: Ball) -> Ball:
        c = a.c * b.c
        inherited = self._inherited(a, b)
        size = abs(c) if inherited is None else abs(c) + inherited
        r = self.eps * size + self.eta * (size > 0)
        if inherited is not None:
            r += inherited
        return Ball(c, self._overflow(r, size), a.depth)

    def scale(self, terms: Terms, factor: Ball) -> Terms:
        """factor · Σ terms, whether the backend sums first or multiplies first."""
        if len(terms) > 1:
            inner: Any = sum(abs(term.c) for term in terms)
            if self.flush or not np.max(inner) < self.largest / 2:
                slack = self.flush * len(terms) * self.tiny * (inner > 0)
                terms = [terms[0].widened(self._overflow(slack, 2 * inner)), *terms[1:]]
        return [self.product(term, factor) for term in terms]

    def sum(self, terms: Terms, stored: bool = True) -> Ball:
        """Σ terms in any order. A ``stored`` sum is rounded even if it has a single term."""
        if len(terms) == 1 and not stored:
            return terms[0]
        c: Any = 0.0
        size: Any = 0.0
        r: Any = 0.0
        count: Any = np.int8(0)
        for term in terms:
            magnitude = abs(term.c)
            c, size = c + term.c, size + magnitude
            if term.r is not None:
                r, magnitude = r + term.r, magnitude + term.r
            count = count + (magnitude > 0).view(np.int8)
        peak = (size + abs(c)) * 0.5 + r  # no partial sum exceeds the larger of Σ⁺ and Σ⁻
        roundings = count - (count > int(stored)).view(np.int8)
        r = r + roundings * (math.expm1(len(terms) * self.eps) / len(terms) * peak + self.eta)
        for term in terms:
            if term.depth is not None:
                r += term.depth * peak
        return Ball(c, self._overflow(r, peak + r))

    def dot(self, vector: Ball, matrix: Matrix, binary: bool) -> Terms:
        """vector @ matrix in the accumulator. Products with a ``binary`` vector are exact."""
        c, size, r = matrix.apply(vector)
        count = np.minimum(_nonzeros(vector).sum(-1, keepdims=True), matrix.nonzeros)
        if not binary:
            r = r + self.eps * (size + r) + count * self.eta
        depth = np.expm1(count * self.eps_sum)
        peak = (size + abs(c)) * 0.5 + r
        # Up to four other terms can pass through the same accumulator.
        r = r + (depth + 4 * self.eps_sum) * peak + count * self.eta_sum
        if self.eps != self.eps_sum:
            r += self.eps * (abs(c) + r) + self.eta * (peak > 0)
        reach = np.maximum(abs(c) + r, peak * (self.largest / self.largest_sum))
        return [Ball(c, self._overflow(r, reach), depth)]

    def quantum(self, terms: Terms) -> Array | None:
        """A power of two that divides every term; only exact arithmetic needs it."""
        return None

    def total(self, tally: Total) -> Ball:
        """A parameter's gradient: a long sum in the accumulator, then one rounding to storage."""
        peak = (tally.size + abs(tally.c)) * 0.5 + tally.r
        r = tally.r + np.expm1(tally.count * self.eps_sum) * peak + tally.count * self.eta_sum
        r = r + self.eps * (abs(tally.c) + r) + self.eta * (peak > 0)
        reach = np.maximum(abs(tally.c) + r, peak * (self.largest / self.largest_sum))
        return Ball(tally.c, self._overflow(r, reach))

    @staticmethod
    def _inherited(a: Ball, b: Ball) -> Array | None:
        if b.r is None:
            return None if a.r is None else a.r * abs(b.c)
        return abs(a.c) * b.r if a.r is None else a.r * abs(b.c) + (abs(a.c) + a.r) * b.r

    def _overflow(self, r: Array, size: Array) -> Array:
        """Give up on the elements whose size can reach the end of the format's range."""
        if size.max() < self.largest:
            return r
        return np.where(size < self.largest, r, np.inf)


def _nonzeros(ball: Ball) -> Array:
    return ball.c != 0 if ball.r is None else (ball.c != 0) | (ball.r != 0)


class Matrix:
    """The right-hand side of dot products, with what every product needs worked out once."""

    def __init__(self, ball: Ball) -> None:
        self.ball, self.size = ball, abs(ball.c)
        self.nonzeros = _nonzeros(ball).sum(0)
        self.quantum: Array | None = None

    def apply(self, vector: Ball) -> tuple[Array, Array, Array]:
        """The centre, Σ|products| and the inherited radius of vector @ matrix."""
        shape = (*vector.c.shape[:-1], self.size.shape[1])
        centre = vector.c.reshape(-1, len(self.size))
        size = abs(centre)
        r = np.zeros((len(centre), shape[-1]))
        reach = size
        if vector.r is not None:
            radius = vector.r.reshape(centre.shape)
            r, reach = radius @ self.size, size + radius
        if self.ball.r is not None:
            r += reach @ self.ball.r
        centre, size = centre @ self.ball.c, size @ self.size
        return centre.reshape(shape), size.reshape(shape), r.reshape(shape)


class Total:
    """What a bound needs to know about a sum over time and batch, for each of its elements."""

    def __init__(self, shape: tuple[int, ...]) -> None:
        self.c, self.r, self.size, self.count = (np.zeros(shape) for _ in range(4))
        self.quantum = np.full(shape, np.inf)

    def add(self, arithmetic: Rounded, terms: Terms, neurons: slice) -> None:
        """Add terms of shape [steps, batch, neurons]."""
        if not terms:
            return
        ball = arithmetic.sum(terms, stored=False)
        size = sum((abs(term.c) for term in terms[1:]), abs(terms[0].c))
        self.c[neurons] += ball.c.sum((0, 1))
        self.r[neurons] += ball.radius.sum((0, 1))
        self.size[neurons] += size.sum((0, 1))
        self.count[neurons] += len(terms) * np.count_nonzero(size + ball.radius, (0, 1))
        quantum = arithmetic.quantum(terms)
        if quantum is not None:
            self.quantum[neurons] = np.minimum(self.quantum[neurons], quantum.min((0, 1)))

    def add_outer(self, arithmetic: Rounded, left: Ball, spikes: Array, binary: bool) -> None:
        """Add Σ left ⊗ spikes, for a full recurrent matrix."""
        z = spikes.reshape(-1, spikes.shape[-1])
        c, r = left.c.reshape(z.shape).T, left.radius.reshape(z.shape).T
        if not binary and not arithmetic.exact:
            r = r + arithmetic.eps * (abs(c) + r) + arithmetic.eta
        self.c += c @ z
        self.r += r @ abs(z)
        self.size += abs(c) @ abs(z)
        self.count += np.count_nonzero(z, 0)
        quantum, of_spikes = arithmetic.quantum([left]), arithmetic.quantum([Ball(z)])
        if quantum is not None and of_spikes is not None:
            self.quantum = np.minimum(self.quantum, np.outer(quantum.min((0, 1)), of_spikes.min(0)))

    def merged(self) -> Total:
        """The sum over neurons as well, for a scalar parameter."""
        whole = Total((1,))
        for name in ("c", "r", "size", "count"):
            getattr(whole, name)[0] = getattr(self, name).sum()
        whole.quantum[0] = self.quantum.min()
        return whole
