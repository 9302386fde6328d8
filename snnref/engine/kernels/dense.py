"""The dense matrix product, six rows by one vector at a time."""

from __future__ import annotations

from snnref.engine.jit.compiler import inline
from snnref.engine.jit.simd import LANES, Floats, fma, load, offset, prefetch, splat, store

#: The ``seed_row`` of a product that starts from zero.
NO_SEED = -1
_AHEAD = 16  # rows of b


@inline
def tile(
    tall: bool, last: int, depth: int, a: Floats, a_row: int, a_column: int, b: Floats, b_row: int,
    seed: Floats, seed_row: int, c: Floats, c_row: int,
) -> None:  # fmt: skip
    """Six rows if ``tall``, or else five. Rows beyond ``last`` repeat it."""
    r1, r2, r3, r4 = min(1, last), min(2, last), min(3, last), min(4, last)
    c0 = c1 = c2 = c3 = c4 = c5 = splat(0)
    if seed_row != NO_SEED:
        c0, c1, c2 = load(seed, 0), load(seed, r1 * seed_row), load(seed, r2 * seed_row)
        c3, c4 = load(seed, r3 * seed_row), load(seed, r4 * seed_row)
        if tall:
            c5 = load(seed, 5 * seed_row)
    for k in range(depth):
        column, row = offset(a, k * a_column), load(b, k * b_row)
        prefetch(b, (k + _AHEAD) * b_row)
        c0 = fma(column[0], row, c0)
        c1 = fma(column[r1 * a_row], row, c1)
        c2 = fma(column[r2 * a_row], row, c2)
        c3 = fma(column[r3 * a_row], row, c3)
        c4 = fma(column[r4 * a_row], row, c4)
        if tall:
            c5 = fma(column[5 * a_row], row, c5)
    store(c, 0, c0)
    store(c, r1 * c_row, c1)
    store(c, r2 * c_row, c2)
    store(c, r3 * c_row, c3)
    store(c, r4 * c_row, c4)
    if tall:
        store(c, 5 * c_row, c5)


@inline
def dense(
    rows: int, depth: int, width: int, a: Floats, a_row: int, a_column: int, b: Floats, b_row: int,
    seed: Floats, seed_row: int, c: Floats, c_row: int,
) -> None:  # fmt: skip
    """c = seed + a·b. ``seed`` may be c itself, or a bias with ``seed_row`` 0."""
    r = 0
    while r < rows:
        tall = (rows - r) % 6 == 0  # a few tiles of five leave none partial
        for n in range(0, width, LANES):
            a0, b0 = offset(a, r * a_row), offset(b, n)
            seed0, c0 = offset(seed, r * seed_row + n), offset(c, r * c_row + n)
            if tall:
                tile(tall, 5, depth, a0, a_row, a_column, b0, b_row, seed0, seed_row, c0, c_row)
            else:
                last = rows - r - 1
                tile(tall, last, depth, a0, a_row, a_column, b0, b_row, seed0, seed_row, c0, c_row)
        r += 6 if tall else 5
