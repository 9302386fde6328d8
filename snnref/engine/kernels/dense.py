"""The dense matrix product, in tiles of sums that fill this processor's registers.

Each element is summed in the order of its terms, so a tile's shape changes no result.
"""

from __future__ import annotations

from typing import Any

from numba import types
from numba.core import cgutils

from snnref.engine.jit import host, simd
from snnref.engine.jit.compiler import inline
from snnref.engine.jit.simd import FLOATS, I64, LANES, Floats, intrinsic, offset

#: The ``seed_row`` of a product that starts from zero.
NO_SEED = -1
_AHEAD = 16  # rows of b


def tile_shape(registers: int, most_vectors: int) -> tuple[int, int]:
    """The rows and vectors of sums that leave room for a row of b and an element of a."""
    vectors = min(max(registers // 8, 1), most_vectors)
    # Eight sums keep two multipliers busy, and more rows would only run out of pointers.
    return min(registers // vectors - 2, 8), vectors


def _tile(rows: int, vectors: int) -> Any:
    """``tile(last, depth, a, a_row, a_column, b, b_row, seed, seed_row, c, c_row)``.

    Rows beyond ``last`` repeat it.
    """

    def emit(context: Any, ir: Any, signature: Any, values: Any) -> None:
        last, depth, a, a_row, a_column, b, b_row, seed, seed_row, c, c_row = values
        heights = [ir.select(ir.icmp_signed("<", last, I64(r)), last, I64(r)) for r in range(rows)]

        def at(start: Any, row: Any, stride: Any, vector: int) -> Any:
            return simd.address(ir, start, ir.add(ir.mul(row, stride), I64(vector * LANES)), FLOATS)

        sums = {
            (r, n): cgutils.alloca_once_value(ir, simd.constant(FLOATS, 0.0))
            for r in range(rows)
            for n in range(vectors)
        }
        with ir.if_then(ir.icmp_signed("!=", seed_row, I64(NO_SEED))):
            for (r, n), total in sums.items():
                ir.store(ir.load(at(seed, heights[r], seed_row, n), align=1), total)
        with cgutils.for_range(ir, depth) as loop:
            row = [ir.load(at(b, loop.index, b_row, n), align=1) for n in range(vectors)]
            for n in range(vectors):
                simd.fetch(ir, at(b, ir.add(loop.index, I64(_AHEAD)), b_row, n))
            column = ir.gep(a, [ir.mul(loop.index, a_column)])
            for r in range(rows):
                factor = ir.load(ir.gep(column, [ir.mul(heights[r], a_row)]))
                factor = simd.broadcast(ir, factor, LANES)
                for n in range(vectors):
                    total = simd.maths(ir, "fmuladd", factor, row[n], ir.load(sums[r, n]))
                    ir.store(total, sums[r, n])
        for (r, n), total in sums.items():
            ir.store(ir.load(total), at(c, heights[r], c_row, n), align=1)

    def typed(
        context: Any, last: Any, depth: Any, a: Any, a_row: Any, a_column: Any, b: Any, b_row: Any,
        seed: Any, seed_row: Any, c: Any, c_row: Any,
    ) -> Any:  # fmt: skip
        n = types.int64
        return types.void(n, n, a, n, n, b, n, seed, n, c, n), emit

    return intrinsic(typed)


def _tiled(height: int, vectors: int) -> Any:
    tall, short, columns = _tile(height, vectors), _tile(height - 1, vectors), vectors * LANES

    @inline
    def tiled(
        rows: int, depth: int, width: int, a: Floats, a_row: int, a_column: int,
        b: Floats, b_row: int, seed: Floats, seed_row: int, c: Floats, c_row: int,
    ) -> None:  # fmt: skip
        r = 0
        while r < rows:
            whole = (rows - r) % height == 0  # a few shorter tiles leave none partial
            for n in range(0, width, columns):
                a0, b0 = offset(a, r * a_row), offset(b, n)
                seed0, c0 = offset(seed, r * seed_row + n), offset(c, r * c_row + n)
                if whole:
                    tall(height, depth, a0, a_row, a_column, b0, b_row, seed0, seed_row, c0, c_row)
                else:
                    last = rows - r - 1
                    short(last, depth, a0, a_row, a_column, b0, b_row, seed0, seed_row, c0, c_row)
            r += height if whole else height - 1

    return tiled


_WIDEST = tile_shape(host.REGISTERS, 4)[1] * LANES
_wide, _narrow = (_tiled(*tile_shape(host.REGISTERS, most)) for most in (4, 1))


@inline
def dense(
    rows: int, depth: int, width: int, a: Floats, a_row: int, a_column: int, b: Floats, b_row: int,
    seed: Floats, seed_row: int, c: Floats, c_row: int,
) -> None:  # fmt: skip
    """c = seed + a·b. ``seed`` may be c itself, or a bias with ``seed_row`` 0."""
    if _WIDEST > LANES and width % _WIDEST == 0:
        _wide(rows, depth, width, a, a_row, a_column, b, b_row, seed, seed_row, c, c_row)
    else:
        _narrow(rows, depth, width, a, a_row, a_column, b, b_row, seed, seed_row, c, c_row)
