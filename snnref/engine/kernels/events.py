"""Products that skip zeros: spikes, dark pixels, and the gradients that a max-pool drops.

Only exact zeros are skipped, so nothing is approximated. Each call looks at how many there are,
and takes the dense kernel where that is quicker.

The other operand is in panels: strips of 16 or 64 columns, each contiguous, so that one event
reads one short row. The events of a matrix are listed by chunk of columns and then by row, so
that the rows of a panel that a chunk selects can stay in the first-level cache.
"""

from __future__ import annotations

from typing import Any, NamedTuple

import numpy as np

from snnref.engine.jit import host
from snnref.engine.jit.compiler import Kernel, inline
from snnref.engine.jit.program import Matrix
from snnref.engine.jit.simd import (
    LANES,
    Floats,
    Shorts,
    Vector,
    Words,
    append_nonzero,
    fma,
    load,
    offset,
    prefetch,
    splat,
    store,
)  # fmt: skip
from snnref.engine.kernels.dense import NO_SEED, dense

NARROW, WIDE = LANES, 4 * LANES
LONGEST_CHUNK = 1 << 15
#: This many rows of a wide panel fill three quarters of the first-level cache.
NEAR_CHUNK = 3 * host.L1 // (4 * 4 * WIDE) // LANES * LANES
#: The shares of non-zeros at which dense is as quick. It gains more from wide registers.
_GATHER_BELOW, _SCATTER_BELOW = (0.45, 0.2) if host.AVX512 else (0.65, 0.35)
#: A band of a and a part of a panel fill half of the second-level cache.
_DENSE_ROWS, _DENSE_DEPTH = 48, min(host.L2 >> 10, 2048)
_TWO_AT_ONCE = host.REGISTERS >= 16  # two events at a time need eight sums
_AHEAD = 4  # rows
UNLISTED, BINARY, VALUES = range(3)
ALWAYS, IF_FEW, IF_MANY = range(3)


def divisor(width: int) -> int:
    """The widest panel that divides a row."""
    return NARROW if width % WIDE else WIDE


class Panels(NamedTuple):
    """``number`` strips of columns. ``first`` is one, and the next starts ``rows`` rows on."""

    first: Matrix
    rows: int
    number: int

    @property
    def words(self) -> tuple[Any, ...]:
        return self.first.start, self.first.stride, self.rows * self.first.stride, self.number

    def only(self, index: Any) -> Panels:
        return Panels(self.first.at(index * self.rows), self.rows, 1)


class Operand(NamedTuple):
    """A matrix, and room for the list of its non-zeros unless ``kind`` is ``UNLISTED``."""

    matrix: Matrix
    rows: int
    depth: int
    kind: int = UNLISTED
    chunk: int = LONGEST_CHUNK
    lists: tuple[int, int, int] = (0, 0, 0)

    @property
    def words(self) -> tuple[Any, ...]:
        shape = (self.rows, self.depth, self.kind, self.chunk)
        return (self.matrix.start, self.matrix.stride, *shape, *self.lists)

    def listed(self, allocate: Any, kind: int, chunk: int = LONGEST_CHUNK) -> Operand:
        """With room from ``allocate(rows, 4-byte elements)``. :func:`list_events` fills it."""
        most = self.rows * (self.depth + LANES)
        sizes = (
            2 * self.rows * -(-self.depth // chunk) + 2,
            most // 2 + LANES,
            most * (kind == VALUES),
        )
        starts, indices, values = (allocate(1, size).start for size in sizes)
        return self._replace(kind=kind, chunk=chunk, lists=(starts, indices, values))


@inline
def share(rows: int, depth: int, kind: int, chunk: int, starts: Words) -> float:
    return 1.0 if kind == UNLISTED else starts[rows * -(-depth // chunk)] / (rows * depth)


@Kernel
def _list(
    a: Floats, a_row: int, rows: int, depth: int, kind: int, chunk: int,
    starts: Words, indices: Shorts, values: Floats,
) -> None:  # fmt: skip
    count = span = starts[0] = 0
    for first in range(0, depth, chunk):
        for r in range(rows):
            row = offset(a, r * a_row + first)
            for k in range(0, min(chunk, depth - first), LANES):
                count = append_nonzero(indices, count, load(row, k), k)
            while count > starts[span] and first + indices[count - 1] >= depth:
                count -= 1  # the last vector overhangs the row
            span += 1
            starts[span] = count
    if kind == VALUES and share(rows, depth, kind, chunk, starts) < _GATHER_BELOW:
        span = 0
        for first in range(0, depth, chunk):
            for r in range(rows):
                row = offset(a, r * a_row + first)
                for e in range(starts[span], starts[span + 1]):
                    values[e] = row[indices[e]]
                span += 1


@inline
def weigh(kind: int, values: Floats, e: int, term: Vector, total: Vector) -> Vector:
    return total + term if kind == BINARY else fma(values[e], term, total)


@inline
def weigh_row(
    kind: int, values: Floats, e: int, row: Floats, c0: Vector, c1: Vector, c2: Vector, c3: Vector
) -> tuple[Vector, Vector, Vector, Vector]:
    return (
        weigh(kind, values, e, load(row, 0), c0),
        weigh(kind, values, e, load(row, LANES), c1),
        weigh(kind, values, e, load(row, 2 * LANES), c2),
        weigh(kind, values, e, load(row, 3 * LANES), c3),
    )


@inline
def gather(
    kind: int, starts: Words, indices: Shorts, values: Floats, rows: int, b: Floats, width: int,
    seed: Floats, seed_row: int, c: Floats, c_row: int,
) -> None:  # fmt: skip
    """c = seed + a·b for one chunk and one panel, summed in registers."""
    for r in range(rows):
        e, end, out, start = starts[r], starts[r + 1], offset(c, r * c_row), r * seed_row
        for n in range(0, width, LANES):
            prefetch(out, _AHEAD * c_row + n)
        c0 = c1 = c2 = c3 = splat(0)
        if seed_row != NO_SEED:
            c0 = load(seed, start)
        if width == WIDE:
            if seed_row != NO_SEED:
                c1, c2 = load(seed, start + LANES), load(seed, start + 2 * LANES)
                c3 = load(seed, start + 3 * LANES)
            if _TWO_AT_ONCE:
                d0 = d1 = d2 = d3 = splat(0)
                while e + 2 <= end:
                    row, other = offset(b, indices[e] * WIDE), offset(b, indices[e + 1] * WIDE)
                    c0, c1, c2, c3 = weigh_row(kind, values, e, row, c0, c1, c2, c3)
                    d0, d1, d2, d3 = weigh_row(kind, values, e + 1, other, d0, d1, d2, d3)
                    e += 2
                c0, c1, c2, c3 = c0 + d0, c1 + d1, c2 + d2, c3 + d3
            while e < end:
                row = offset(b, indices[e] * WIDE)
                c0, c1, c2, c3 = weigh_row(kind, values, e, row, c0, c1, c2, c3)
                e += 1
            store(out, 0, c0)
            store(out, LANES, c1)
            store(out, 2 * LANES, c2)
            store(out, 3 * LANES, c3)
        else:
            while e + 4 <= end:  # four sums hide the latency of an addition
                c0 = weigh(kind, values, e, load(b, indices[e] * NARROW), c0)
                c1 = weigh(kind, values, e + 1, load(b, indices[e + 1] * NARROW), c1)
                c2 = weigh(kind, values, e + 2, load(b, indices[e + 2] * NARROW), c2)
                c3 = weigh(kind, values, e + 3, load(b, indices[e + 3] * NARROW), c3)
                e += 4
            while e < end:
                c0 = weigh(kind, values, e, load(b, indices[e] * NARROW), c0)
                e += 1
            store(out, 0, (c0 + c1) + (c2 + c3))


@Kernel
def _product(
    a: Floats, a_row: int, rows: int, depth: int, kind: int, chunk: int,
    starts: Words, indices: Shorts, values: Floats,
    b: Floats, width: int, b_panel: int, panels: int,
    seed: Floats, seed_row: int, seed_panel: int, c: Floats, c_row: int,
) -> None:  # fmt: skip
    sparse = share(rows, depth, kind, chunk, starts) < _GATHER_BELOW
    band, chunk = (rows, chunk) if sparse else (_DENSE_ROWS, _DENSE_DEPTH)
    for r in range(0, rows, band):
        height = min(band, rows - r)
        for p in range(panels):
            out, spans = offset(c, r * c_row + p * width), starts
            base, base_row = offset(seed, r * seed_row + p * seed_panel), seed_row
            for first in range(0, depth, chunk):
                part = offset(b, p * b_panel + first * width)
                sums = (base, base_row, out, c_row)
                if not sparse:
                    left, length = offset(a, r * a_row + first), min(chunk, depth - first)
                    dense(height, length, width, left, a_row, 1, part, width, *sums)
                elif kind == BINARY:
                    gather(BINARY, spans, indices, values, rows, part, width, *sums)
                else:
                    gather(VALUES, spans, indices, values, rows, part, width, *sums)
                base, base_row, spans = out, c_row, offset(spans, rows)


@inline
def scatter(
    kind: int, starts: Words, indices: Shorts, values: Floats, rows: int, d: Floats, d_row: int,
    g: Floats, width: int,
) -> None:  # fmt: skip
    """g += aᵀ·d for one chunk and one panel."""
    for r in range(rows):
        source = offset(d, r * d_row)
        for n in range(0, width, LANES):
            prefetch(source, _AHEAD * d_row + n)
        d0 = load(source, 0)
        if width == WIDE:
            d1, d2, d3 = load(source, LANES), load(source, 2 * LANES), load(source, 3 * LANES)
            for e in range(starts[r], starts[r + 1]):
                row = offset(g, indices[e] * WIDE)
                g0 = weigh(kind, values, e, d0, load(row, 0))
                g1 = weigh(kind, values, e, d1, load(row, LANES))
                g2 = weigh(kind, values, e, d2, load(row, 2 * LANES))
                g3 = weigh(kind, values, e, d3, load(row, 3 * LANES))
                store(row, 0, g0)
                store(row, LANES, g1)
                store(row, 2 * LANES, g2)
                store(row, 3 * LANES, g3)
        else:
            for e in range(starts[r], starts[r + 1]):
                row = offset(g, indices[e] * NARROW)
                store(row, 0, weigh(kind, values, e, d0, load(row, 0)))


@Kernel
def _accumulate(
    a: Floats, a_row: int, rows: int, depth: int, kind: int, chunk: int,
    starts: Words, indices: Shorts, values: Floats,
    g: Floats, width: int, g_panel: int, panels: int, d: Floats, d_row: int, count: int,
    gate: Words, most: int, when: int,
) -> None:  # fmt: skip
    if when != ALWAYS and (gate[0] <= most) != (when == IF_FEW):
        return
    limit = _GATHER_BELOW if when == IF_MANY else _SCATTER_BELOW  # its sums are few, and so near
    sparse = share(rows, depth, kind, chunk, starts) < limit
    for p in range(panels):
        out, source, spans = offset(g, p * g_panel), offset(d, p * width), starts
        if not sparse:
            for r in range(0, count, _DENSE_ROWS):
                left, right = offset(a, r * a_row), offset(source, r * d_row)
                length = min(_DENSE_ROWS, count - r)
                dense(depth, length, width, left, 1, a_row, right, d_row, out, width, out, width)
            continue
        for first in range(0, depth, chunk):
            part = offset(out, first * width)
            if kind == BINARY:
                scatter(BINARY, spans, indices, values, count, source, d_row, part, width)
            else:
                scatter(VALUES, spans, indices, values, count, source, d_row, part, width)
            spans = offset(spans, rows)


def list_events(a: Operand) -> np.ndarray:
    return _list(*a.words)


def product(a: Operand, b: Panels, c: Matrix, bias: bool = False, add: bool = False) -> np.ndarray:
    """c = a·b, plus c if ``add``, or plus the row that follows b's others if ``bias``."""
    seed: tuple[Any, ...] = (0, NO_SEED, 0)
    if add:
        seed = (c.start, c.stride, b.first.stride)
    elif bias:
        seed = (b.first.at(a.depth).start, 0, b.rows * b.first.stride)
    return _product(*a.words, *b.words, *seed, c.start, c.stride)


def accumulate(a: Operand, d: Matrix, g: Panels, rows: int | None = None) -> np.ndarray:
    """g += aᵀ·d, over all the rows of a or just the first ``rows``."""
    count = a.rows if rows is None else rows
    return _accumulate(*a.words, *g.words, d.start, d.stride, count, 0, 0, ALWAYS)


def accumulate_either(
    a: Operand, d: Operand, density: float, g: Panels, transposed: Panels
) -> list[np.ndarray]:
    """g += aᵀ·d if a has no more than this share of non-zeros, or else ``transposed`` += dᵀ·a."""
    gate = a.lists[0] + 8 * a.rows * -(-a.depth // a.chunk), int(density * a.rows * a.depth)
    return [
        _accumulate(*x.words, *sums.words, y.matrix.start, y.matrix.stride, a.rows, *gate, when)
        for x, y, sums, when in ((a, d, g, IF_FEW), (d, a, transposed, IF_MANY))
    ]
