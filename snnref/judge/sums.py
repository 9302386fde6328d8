"""What the bounds on long sums need to know: products with a matrix, and sums over time."""

from __future__ import annotations

import functools
from typing import TYPE_CHECKING

import numpy as np

from snnref.judge.ball import Array, Ball, Bit, Terms

if TYPE_CHECKING:
    from snnref.judge.arithmetic import Rounded


def nonzeros(ball: Ball) -> Array:
    return ball.size != 0


class Matrix:
    """The right-hand side of dot products, with what every product needs worked out once."""

    def __init__(self, ball: Ball) -> None:
        self.ball, self.size = ball, abs(ball.c)
        self.nonzeros, self.tops = nonzeros(ball).sum(0), ball.size.max(0)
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


def shares(arithmetic: Rounded, terms: Terms) -> dict[str, Array]:
    """What each element of these terms brings to the fields of a :class:`Total`."""
    if not terms:
        return {}
    ball = arithmetic.sum(terms, stored=False)
    size = sum((abs(term.c) for term in terms[1:]), abs(terms[0].c))
    reach = [] if ball.risk is None else [np.where(ball.risk, np.inf, 0)]
    for term in terms:
        small = [np.minimum(factor.size, 1) for factor in term.factors if factor.steady]
        if small:  # a kernel may add up the rest first, and store that
            reach.append(term.size / np.maximum(functools.reduce(np.multiply, small), 1e-300))
    found = {
        "c": ball.c,
        "r": ball.r,
        "size": size,
        "count": len(terms) * (size + ball.spread != 0),
        "reach": functools.reduce(np.add, reach) if reach else None,
        "quantum": arithmetic.quantum(terms),
    }
    return {field: share for field, share in found.items() if share is not None}


class Total:
    """A sum over time and batch, for each of its elements.

    Attributes:
        size, count: the magnitudes of its terms added up, and how many of them are not zero.
        reach: how large it can be before constant factors are applied; infinite where a term may
            have overflowed.
        quantum: a power of two that divides every term.
    """

    def __init__(self, shape: tuple[int, ...]) -> None:
        self.c, self.r, self.size, self.count, self.reach = (np.zeros(shape) for _ in range(5))
        self.quantum = np.full(shape, np.inf)

    def add(
        self, arithmetic: Rounded, terms: Terms, shape: tuple[int, ...], neurons: slice
    ) -> None:
        """Add terms of this shape, which is [steps, batch, neurons]."""
        for field, share in shares(arithmetic, terms).items():
            spread = share if share.shape == shape else np.broadcast_to(share, shape)
            self.absorb(field, spread, neurons)

    def absorb(self, field: str, values: Array, neurons: slice) -> None:
        if field == "quantum":
            self.quantum[neurons] = np.minimum(self.quantum[neurons], values.min((0, 1)))
        else:
            getattr(self, field)[neurons] += values.sum((0, 1))

    def add_outer(self, arithmetic: Rounded, rows: Ball, columns: Ball) -> None:
        """Add Σ rows ⊗ columns, for a matrix."""
        binary = isinstance(rows, Bit) or isinstance(columns, Bit)
        a, b = (x.rearranged(lambda m: m.reshape(-1, m.shape[-1])) for x in (rows, columns))
        size = abs(a.c).T @ abs(b.c)
        r = np.zeros_like(size) if a.r is None else a.r.T @ b.size
        if b.r is not None:
            r += abs(a.c).T @ b.r
        count = np.minimum.outer(nonzeros(a).sum(0), nonzeros(b).sum(0))
        if not binary and not arithmetic.exact:
            r += arithmetic.eps * (size + r) + count * arithmetic.eta
            self.reach = np.maximum(self.reach, np.outer(a.size.max(0), b.size.max(0)))
        self.c += a.c.T @ b.c
        self.r += r
        self.size += size
        self.count += count
        if a.risk is not None:
            self.reach[a.risk.any(0)] = np.inf
        if b.risk is not None:
            self.reach[:, b.risk.any(0)] = np.inf
        of_rows, of_columns = arithmetic.quantum([a]), arithmetic.quantum([b])
        if of_rows is not None and of_columns is not None:
            self.quantum = np.minimum(self.quantum, np.outer(of_rows.min(0), of_columns.min(0)))

    def merged(self) -> Total:
        """The sum over neurons as well, for a scalar parameter."""
        whole = Total((1,))
        for name in ("c", "r", "size", "count", "reach"):
            getattr(whole, name)[0] = getattr(self, name).sum()
        whole.quantum[0] = self.quantum.min()
        return whole
