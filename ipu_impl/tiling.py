"""Cutting matrices into blocks for tiles.

A tile wants its block in one piece, and the host wants rows. So variables are stored block after
block, and :class:`Grid` gives the views that turn either order into the other.
"""

from __future__ import annotations

import itertools
from typing import Iterator, Sequence

import numpy as np

import ipu_emulator as ipu

#: ``kGrain`` and the host's ``kWidth`` in lanes.hpp.
GRAIN, GROUP = 4, 16


def ceil_div(count: int, size: int) -> int:
    return -(-count // size)


def round_up(count: int, multiple: int) -> int:
    return ceil_div(count, multiple) * multiple


def cut(length: int, size: int) -> list[int]:
    """The sizes of the pieces of ``length``: ``size`` each, and what is left over."""
    whole, rest = divmod(length, size)
    return [size] * whole + [rest] * (rest > 0)


def cut_lanes(lanes: int, tiles: int, workers: int, room: int) -> tuple[list[int], np.ndarray]:
    """The size and tile of each block of lanes, given that about ``room`` lanes fit on a tile.

    Workers share a block only if its size is a multiple of the grain, so the last lanes of an odd
    layer become a block of their own, beside the one before it.
    """
    needed = ceil_div(lanes, tiles)
    size = round_up(needed, workers * GROUP)
    if size > room:  # a long sequence: two halves fill a word, and so is the least
        size = max(round_up(needed, GRAIN if needed > 2 else 2), room - room % GRAIN)
    sizes = cut(lanes, size)
    places = list(range(len(sizes)))
    odd = sizes[-1] % GRAIN
    if 0 < odd < sizes[-1]:
        sizes[-1:] = [sizes[-1] - odd, odd]
        places.append(places[-1])
    return sizes, np.array(places)


def _bands(sizes: Sequence[int]) -> Iterator[tuple[int, int, int]]:
    """The start, count and size of each stretch of equal pieces."""
    start = 0
    for size, equal in itertools.groupby(sizes):
        count = len(list(equal))
        yield start, count, size
        start += count * size


class Grid:
    """A matrix cut into blocks. Block (p, q) has ``heights[p]`` rows and ``widths[q]`` columns."""

    def __init__(self, heights: Sequence[int], widths: Sequence[int]) -> None:
        self.heights, self.widths = np.array(heights), np.array(widths)
        self.rows, self.columns = sum(heights), sum(widths)
        self._row_bands, self._column_bands = list(_bands(heights)), list(_bands(widths))
        sizes = np.outer(self.heights, self.widths)
        self.ends = sizes.cumsum().reshape(sizes.shape)
        self.begins = self.ends - sizes

    def blocks(self, stored: ipu.Tensor) -> ipu.Regions:
        """Each block of a tensor that is in block order."""
        return stored.regions(self.begins.ravel(), self.ends.ravel())

    def as_matrix(self, stored: ipu.Tensor) -> ipu.Tensor:
        """The [copies, rows, columns] view of one or more matrices in block order."""
        if self.rows == len(self.heights) or len(self.widths) == 1:
            return stored.reshape(-1, self.rows, self.columns)
        stored = stored.reshape(-1, self.rows * self.columns)
        bands = []
        for top, down, height in self._row_bands:
            band = stored.slice(top * self.columns, (top + down * height) * self.columns, 1)
            band = band.reshape(-1, down, height * self.columns)
            pieces = [
                band.slice(left * height, (left + across * width) * height, 2)
                .reshape(-1, down, across, height, width)
                .transpose(0, 1, 3, 2, 4)
                .reshape(-1, down * height, across * width)
                for left, across, width in self._column_bands
            ]
            bands.append(ipu.concat(pieces, 2))
        return ipu.concat(bands, 1)

    def in_block_order(self, matrix: ipu.Tensor) -> ipu.Tensor:
        """The flat view of a matrix that lists it block after block."""
        if self.rows == len(self.heights) or len(self.widths) == 1:
            return matrix.flatten()
        matrix = matrix.reshape(self.rows, self.columns)
        bands = []
        for top, down, height in self._row_bands:
            band = matrix.slice(top, top + down * height, 0)
            pieces = [
                band.slice(left, left + across * width, 1)
                .reshape(down, height, across, width)
                .transpose(0, 2, 1, 3)
                .reshape(down, -1)
                for left, across, width in self._column_bands
            ]
            bands.append(ipu.concat(pieces, 1).flatten())
        return ipu.concat(bands)
