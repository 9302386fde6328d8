"""Moving matrices: between formats, into rows padded to whole vectors, and out again."""

from __future__ import annotations

from typing import Any

import numpy as np

from snnref.engine.jit.compiler import Kernel
from snnref.engine.jit.half import load_half, store_half, to_half
from snnref.engine.jit.program import Matrix
from snnref.engine.jit.simd import LANES, Floats, load, load_bytes, offset, splat, store
from snnref.engine.jit.system import copy_bytes, stack_floats

_PAD, _ROUND = 1, 2


@Kernel
def _copy(
    mode: int, rows: int, columns: int, source: Floats, source_row: int, source_size: int,
    target: Floats, target_row: int, target_size: int,
) -> None:  # fmt: skip
    edge = stack_floats()  # a row's last, partial vector passes through here
    for r in range(rows):
        for n in range(0, columns, LANES):
            left, origin, at, to = columns - n, source, r * source_row + n, r * target_row + n
            if left < LANES:
                store(edge, 0, splat(0))
                copy_bytes(edge, 0, source, at * source_size, left * source_size)
                origin, at = edge, 0
            if source_size == 4:
                value = load(origin, at)
            else:
                value = load_half(origin, at) if source_size == 2 else load_bytes(origin, at)
            whole = left >= LANES or mode & _PAD != 0
            place, at = (target, to) if whole else (edge, 0)
            if target_size == 2:
                store_half(place, at, value)
            else:
                store(place, at, to_half(value) if mode & _ROUND else value)
            if not whole:
                copy_bytes(target, to * target_size, edge, 0, left * target_size)


def copy(
    source: Matrix, target: Matrix, rows: Any, columns: int, pad: bool = False, half: bool = False
) -> np.ndarray:
    """Copy between fp32 and fp16, or from bytes, according to each side's item size.

    ``pad`` fills each row's last vector with zeros, and ``half`` rounds to fp16's values.
    """
    return _copy(_PAD * pad | _ROUND * half, rows, columns, *source, *target)


@Kernel
def _clear(target: Floats, count: int) -> None:
    for n in range(0, count, LANES):
        store(target, n, splat(0))


def clear(target: Matrix, rows: int) -> np.ndarray:
    """Whole vectors of 64 bytes are cleared."""
    return _clear(target.start, rows * target.stride * target.itemsize // 4)


@Kernel
def _transpose(
    source: Floats, source_row: int, target: Floats, target_row: int, rows: int, columns: int
) -> None:
    for first in range(0, rows, LANES):  # a cache line of the target at a time
        for n in range(columns):
            column, row = offset(source, first * source_row + n), offset(target, n * target_row)
            for r in range(min(LANES, rows - first)):
                row[first + r] = column[r * source_row]


def transpose(source: Matrix, target: Matrix, rows: Any, columns: Any) -> np.ndarray:
    """``rows`` and ``columns`` are those of the source."""
    return _transpose(source.start, source.stride, target.start, target.stride, rows, columns)


@Kernel
def _add_rows(source: Floats, source_row: int, rows: int, width: int, total: Floats) -> None:
    for r in range(rows):
        for n in range(0, width, LANES):
            store(total, n, load(total, n) + load(source, r * source_row + n))


def add_rows(source: Matrix, rows: int, width: int, total: Matrix) -> np.ndarray:
    """Add every row to ``total``, in order."""
    return _add_rows(source.start, source.stride, rows, width, total.start)
