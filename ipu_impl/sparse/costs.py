"""Estimates of tile cycles, from rough counts of instructions. Every list is taken to be full.

A worker's instruction lasts as many cycles as there are workers, and takes a pair of floats or of
halves. None of this has been measured on an IPU.
"""

from __future__ import annotations

from ipu_impl.tiling import ceil_div

#: Instructions for a pair of neurons: one step forward, and one step back.
FORWARD, BACKWARD = 24, 48


def _pairs(width: int) -> int:
    return ceil_div(width, 2)


def _search(capacity: int) -> int:
    return 4 * capacity.bit_length()


def forward(batch: int, width: int, entries: int) -> int:
    """An entry is an index, an address, a load and an addition."""
    return batch * _pairs(width) * (4 * entries + FORWARD)


def backward(batch: int, width: int, capacity: int, entries: int) -> int:
    each = 2 * _search(capacity) + _pairs(width) * BACKWARD + entries * (4 + 3 * _pairs(width))
    return batch * each


def outer(batch: int, width: int, entries: int, workers: int) -> int:
    return batch * (workers * _search(entries) + entries * (3 + 3 * _pairs(width)))


def pack(tiles: int) -> int:
    return 12 * tiles


def build(size: int, capacity: int, workers: int) -> int:
    return workers * (size + 12 * capacity)  # 16 instructions for each word of 16 marks


def copy(words: int, workers: int) -> int:
    """One worker moves 16-bit words, two at a time."""
    return workers * (words + 8)
