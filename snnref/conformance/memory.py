"""Inputs as they lie in memory, between guards that show a write past their ends."""

from __future__ import annotations

import ctypes
import functools
import os
from typing import Any

import numpy as np

#: The bytes on either side of an input. They read as NaN in every format.
_GUARD, _PATTERN = 256, 0xFF
#: Set in a process whose allocator marks the end of each block.
CHECKED_HEAP = "SNNREF_CHECKED_HEAP"


class Placed:
    """A fresh copy of an array, as ``view``.

    Args:
        memory: ``"contiguous"``; ``"transposed"``, with its axes stored in reverse; ``"offset"``,
            contiguous from an address that is no vector's boundary; ``"sliced"``, with gaps
            between its rows; or ``"broadcast"``, with a stride of zero along each axis on which it
            is constant.
    """

    def __init__(self, values: np.ndarray, memory: str) -> None:
        strides, size = _strides(values, memory), values.itemsize
        span = size + sum((length - 1) * step for length, step in zip(values.shape, strides))
        allocation = np.empty((span + 2 * _GUARD + 128) // size, values.dtype)
        self.bytes = allocation.view(np.uint8)
        self.bytes[:] = _PATTERN
        start = _GUARD + -(allocation.ctypes.data + _GUARD) % 64
        start += size if memory in ("offset", "sliced") else 0
        self.inside = slice(start, start + span)
        self.view = np.ndarray(values.shape, values.dtype, self.bytes, start, strides)
        self.view[...] = values
        self.before = self.bytes.copy()

    @property
    def overrun(self) -> bool:
        ends = (self.bytes[: self.inside.start], self.bytes[self.inside.stop :])
        return any((end != _PATTERN).any() for end in ends)

    @property
    def changed(self) -> bool:
        return not np.array_equal(self.bytes, self.before)


def _strides(values: np.ndarray, memory: str) -> list[int]:
    strides, step = [0] * values.ndim, values.itemsize
    if memory == "sliced" and values.ndim == 1:
        step *= 2
    innermost_first = range(values.ndim) if memory == "transposed" else range(values.ndim)[::-1]
    for axis in innermost_first:
        if memory != "broadcast" or (values != values.take([0], axis)).any():
            strides[axis] = step
            step *= values.shape[axis] + (memory == "sliced")
    return strides


def probe_heap(array: np.ndarray) -> None:
    """Have a checking allocator look at the end of this array's block before it is freed."""
    while isinstance(array.base, np.ndarray):
        array = array.base
    if os.environ.get(CHECKED_HEAP) == str(os.getpid()) and array.flags.owndata and array.size:
        _usable_size()(array.ctypes.data)


@functools.lru_cache(maxsize=None)
def _usable_size() -> Any:
    """The checking allocator's functions are found only by the first version of their symbols."""
    find = ctypes.CDLL(None).dlvsym
    find.restype = ctypes.c_void_p
    versions = (b"GLIBC_2.2.5", b"GLIBC_2.17", b"GLIBC_2.27")  # x86-64, aarch64, RISC-V
    address = next(filter(None, (find(None, b"malloc_usable_size", v) for v in versions)), None)
    return ctypes.CFUNCTYPE(ctypes.c_size_t, ctypes.c_void_p)(address) if address else int
