"""Aligned arrays whose memory is used again once nothing refers to them.

Fresh pages cost more than the layer that fills them. At most an eighth of the machine's memory
lies idle, and all but 256 MiB of that is let go before any more is taken from the system.
"""

from __future__ import annotations

import contextlib
import math
import os
import weakref
from typing import Any, Sequence

import numpy as np

ALIGNMENT = 64
#: Arrays that are walked together stall each other if their addresses agree modulo this.
PERIOD = 1 << 12
_SMALLEST, _KEPT_BYTES = 1 << 17, 1 << 28
try:
    _IDLE_BYTES = os.sysconf("SC_PHYS_PAGES") * os.sysconf("SC_PAGE_SIZE") // 8
except (AttributeError, ValueError, OSError):
    _IDLE_BYTES = _KEPT_BYTES
_MOST_BLOCKS = 64

# Finalisers run at any moment and in any thread, so only atomic operations are used, and no lock.
_spare: dict[int, np.ndarray] = {}


def _trim(limit: int) -> None:
    """Keep the most recently used blocks that fit."""
    for count, (key, block) in enumerate(reversed(_spare.copy().items())):
        limit -= block.size
        if limit < 0 or count >= _MOST_BLOCKS:
            _spare.pop(key, None)


def _give_back(block: np.ndarray) -> None:
    _spare[id(block)] = block
    _trim(_IDLE_BYTES)


def _take(size: int) -> np.ndarray:
    for key in reversed([key for key, block in _spare.copy().items() if block.size == size]):
        with contextlib.suppress(KeyError):  # another thread was quicker
            block = _spare.pop(key)
            if block.size == size:
                return block
    _trim(_KEPT_BYTES)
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
