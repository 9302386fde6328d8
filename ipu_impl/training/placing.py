"""Choosing the tiles of a dense step's variables, and the sums that go between its layers."""

from __future__ import annotations

import numpy as np

import ipu_emulator as ipu
from ipu_impl.tiling import GROUP, Grid, ceil_div, cut, round_up
from ipu_impl.training.builder import LEARNING, Builder
from ipu_impl.training.parameters import Watched

_SOURCES = {**LEARNING, "dense.cpp": ("DenseLoss<>", "CheckHalves", "SumHalves<>")}
_PIECE = 4096  # about this many elements go to a vertex that only passes over them


class Placer(Builder):
    """Gives each new block to the tile that holds least so far."""

    def __init__(self, target: ipu.Target, dtype: str) -> None:
        super().__init__(target, dtype, _SOURCES, {})
        self.tile_count, self._used = target.num_tiles, np.zeros(target.num_tiles)

    def charge(self, tiles: np.ndarray, floats: float) -> None:
        """Note that each of these tiles holds so much more."""
        np.add.at(self._used, tiles, floats)

    def take(self, count: int, floats: int) -> np.ndarray:
        """Tiles for ``count`` blocks."""
        rounds = []
        for size in cut(count, ceil_div(self.tile_count, 4)):
            rounds.append(np.argsort(self._used, kind="stable")[:size])
            self.charge(rounds[-1], floats)
        return np.concatenate(rounds)

    def total(self, step: str, matrix: ipu.Tensor, dtype: str) -> ipu.Tensor:
        """The sum of a matrix's rows, in float and then in ``dtype``."""
        rows, columns = matrix.shape
        grid = Grid([rows], cut(columns, round_up(ceil_div(_PIECE, rows), GROUP)))
        tiles = self.take(len(grid.widths), int(grid.widths[0]))
        sums = self.graph.add_variable(dtype, columns, step)
        pieces = Grid([1], grid.widths.tolist()).blocks(sums)
        self.graph.set_tile_mapping(pieces, tiles)
        fields = {"in": grid.blocks(grid.in_block_order(matrix)), "out": pieces, "rows": rows}
        vertex = "SumHalves" if matrix.type == "half" else "SumRows"
        self.add(step, f"{vertex}<{dtype}>", tiles, fields)
        return sums

    def watched(self, halves: ipu.Tensor) -> Watched:
        pieces = Grid([1], cut(halves.size, _PIECE)).blocks(halves.flatten())
        return Watched("CheckHalves", pieces, self.take(len(pieces), self.workers))
