"""What the parts of a training step's graph share: placed variables, and sums across tiles."""

from __future__ import annotations

from pathlib import Path
from typing import Any, Mapping, Sequence

import numpy as np

import ipu_codelets
import ipu_emulator as ipu
from ipu_impl import linear
from ipu_impl.tiling import GROUP, Grid, ceil_div, cut, round_up

_FAN_IN = 32
#: The vertices that every trainer has, by their source file.
LEARNING = {"sparse_learning.cpp": ("ListLoss<>", "SeedList<>", "CheckFinite", "AdamW")}


def stream(elements: int, instructions: int = 2) -> int:
    """A rough count of cycles, for all workers to pass over floats."""
    return ceil_div(elements, 2) * instructions


class Builder:
    """Builds a graph that stores ``dtype``.

    Args:
        sources: the classes that it uses from each file, beside those of ``linear.cpp``.
        altered: for the name of a file, a copy that is compiled in its place.
    """

    def __init__(
        self, target: ipu.Target, dtype: str, sources: Mapping[str, Sequence[str]],
        altered: Mapping[str, Path],
    ) -> None:  # fmt: skip
        self.graph, self.dtype, self.workers = ipu.Graph(target), dtype, target.workers
        self.sets: dict[str, ipu.ComputeSet] = {}
        self._empty: dict[str, ipu.Tensor] = {}
        for source, classes in sources.items():
            names = dict.fromkeys(
                self._name(c, each) for c in classes for each in ("float", "half")
            )
            self.graph.add_codelets(altered.get(source, ipu_codelets.FOLDER / source), (), names)
        linear.vertex(self.graph, "SumRows", "float")

    @staticmethod
    def _name(vertex: str, dtype: str) -> str:
        return f"snnref::{vertex.replace('<>', f'<{dtype}>')}"

    def variable(self, dtype: str, tiles: np.ndarray, shape: Any, name: str) -> ipu.Tensor:
        """A variable whose row k, of ``shape``, lies on ``tiles[k]``."""
        tensor = self.graph.add_variable(dtype, (len(tiles), *np.atleast_1d(shape).tolist()), name)
        self.graph.set_tile_mapping(tensor, tiles)
        return tensor

    def handle(self, name: str, tensor: ipu.Tensor, write: bool = False) -> ipu.Tensor:
        self.graph.create_host_read(name, tensor)
        if write:
            self.graph.create_host_write(name, tensor)
        return tensor

    def nothing(self, dtype: str) -> ipu.Tensor:
        """For an edge that is not used."""
        if dtype not in self._empty:
            self._empty[dtype] = self.graph.add_variable(dtype, 0, f"no {dtype}")
        return self._empty[dtype]

    def add(
        self, step: str, vertex: str, tiles: np.ndarray, fields: Mapping[str, Any], cycles: Any = 0
    ) -> None:
        """Add vertices to the compute set called ``step``. ``<>`` stands for the storage type."""
        if step not in self.sets:
            self.sets[step] = self.graph.add_compute_set(step)
        name = self._name(vertex, self.dtype)
        self.graph.add_vertices(self.sets[step], name, tiles, fields, cycles)

    def execute(self, *prefixes: str) -> ipu.Sequence:
        """The compute sets whose names start with each prefix in turn."""
        names = [name for prefix in prefixes for name in self.sets if name.startswith(prefix)]
        return ipu.Sequence(*(ipu.Execute(self.sets[name]) for name in names))

    def sum_rows(self, step: str, matrix: ipu.Tensor, tiles: np.ndarray, dtype: str) -> ipu.Tensor:
        """Sum the rows of a matrix, as a tree, on ``tiles``, where those rows lie.

        Each group of rows is summed on its own tiles, a few columns on each, so that little
        crosses between IPUs. The groups depend on the number of rows alone, and so the result does
        not depend on where the tiles are.
        """
        level, span = 0, 1
        while not level or len(matrix) > 1:
            rows, columns = matrix.shape
            heights = cut(rows, ceil_div(rows, ceil_div(rows, _FAN_IN)))
            level += 1
            span = min(span * heights[0], len(tiles)) if len(heights) > 1 else len(tiles)
            grid = Grid(heights, cut(columns, round_up(ceil_div(columns, span), GROUP)))
            group, part = np.indices(grid.begins.shape).reshape(2, -1)
            homes = tiles[np.minimum(group * span, len(tiles) - span) + part]
            kind = dtype if len(heights) == 1 else "float"
            sums = self.graph.add_variable(kind, (len(heights), columns), f"{step} {level}")
            outs = Grid([1] * len(heights), grid.widths.tolist()).blocks(sums)
            self.graph.set_tile_mapping(outs, homes)
            blocks = grid.blocks(grid.in_block_order(matrix))
            fields = {"in": blocks, "out": outs, "rows": grid.heights[group]}
            cycles = (grid.ends - grid.begins).ravel() * stream(2) // 2
            self.add(f"{step} {level}", f"SumRows<{kind}>", homes, fields, cycles)
            matrix = sums
        return matrix.flatten()
