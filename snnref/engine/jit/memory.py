"""Aligned arrays whose memory is used again once nothing refers to them.

Fresh pages cost more than the layer that fills them. At most ``_SPARE_BYTES`` lie idle, and they
are let go as soon as a request finds none of its size.
"""

from __future__ import annotations

import contextlib
import math
import weakref
from typing import Any, Sequence

import numpy as np

ALIGNMENT = 64
#: Arrays that are walked together stall each other if their addresses agree modulo this.
PERIOD = 1 << 12
_SMALLEST, _SPARE_BYTES = 1 << 17, 1 << 29

# Finalisers run at any moment and in any thread, so only atomic operations are used, and no lock.
_spare: dict[int, np.ndarray] = {}


def _give_back(block: np.ndarray) -> None:
    if block.size + sum(other.size for other in _spare.copy().values()) <= _SPARE_BYTES:
        _spare[id(block)] = block


def _take(size: int) -> np.ndarray:
    for key in reversed([key for key, block in _spare.copy().items() if block.size == size]):
        with contextlib.suppress(KeyError):  # another thread was quicker
            block = _spare.pop(key)
            if block.size == size:
                return block
    _spare.clear()
    return np.empty(size, np.uint8)


def pointer(array: np.ndarray) -> int:
    return int(array.ctypes.data)


def plain(array: np.ndarray) -> np.ndarray:
    """The array, or a copy if the kernels cannot read it where it is."""
    return array if array.flags.c_contiguous and array.flags.aligned else array.copy()


def empty(shape: Sequence[int], dtype: Any = np.float32, place: int = 0) -> np.ndarray:
    """A large array starts at an address that is ``place`` modulo ``PERIOD``."""
    count = math.prod(shape)
    size = count * np.dtype(dtype).itemsize
    large = size >= _SMALLEST
    block = _take(size + PERIOD) if large else np.empty(size + ALIGNMENT, np.uint8)
    start = (place - place % ALIGNMENT - pointer(block)) % (PERIOD if large else ALIGNMENT)
    # Through a memoryview, every later view keeps `array` alive rather than `block`.
    array = np.frombuffer(block.data, dtype, count, start)
    if large:
        weakref.finalize(array, _give_back, block)
    return array.reshape(shape)


def zeros(shape: Sequence[int], dtype: Any = np.float32) -> np.ndarray:
    array = empty(shape, dtype)
    array.fill(0)
    return array
