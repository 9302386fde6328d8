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
            a part of a larger array that starts at no vector's boundary; or ``"broadcast"``, with
            a stride of zero along each axis on which it is constant.
    """

    def __init__(self, values: np.ndarray, memory: str) -> None:
        held = values
        for axis in range(values.ndim) if memory == "broadcast" else ():
            first = held[(slice(None),) * axis + (slice(1),)]
            held = first if (held == first).all() else held
        shape = held.shape
        part: Any = ...
        if memory == "transposed":
            shape = shape[::-1]
        elif memory == "offset" and held.ndim:
            gaps = 1 + (held.ndim == 1)
            shape, part = (*shape[:-1], gaps * shape[-1] + 1), (..., slice(1, None, gaps))
        size = int(np.prod(shape)) * values.itemsize
        self.buffer = np.full(size + 2 * _GUARD + 64, _PATTERN, np.uint8)
        start = _GUARD + -(self.buffer.ctypes.data + _GUARD) % 64
        self.inside = slice(start, start + size)
        whole = self.buffer[self.inside].view(values.dtype).reshape(shape)
        self.view = whole.T if memory == "transposed" else whole[part]
        self.view[...] = held
        if held.shape != values.shape:
            strides = [0 if n == 1 else step for n, step in zip(held.shape, self.view.strides)]
            self.view = np.ndarray(values.shape, values.dtype, self.buffer, start, strides)
        self.before = self.buffer.copy()

    @property
    def overrun(self) -> bool:
        ends = (self.buffer[: self.inside.start], self.buffer[self.inside.stop :])
        return any((end != _PATTERN).any() for end in ends)

    @property
    def changed(self) -> bool:
        return not np.array_equal(self.buffer, self.before)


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
