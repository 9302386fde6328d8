"""Graphs of the linear vertices: the recurrent product, its gradient, and sums over rows."""

from __future__ import annotations

import math
from pathlib import Path

import numpy as np

import ipu_codelets
import ipu_emulator as ipu
from ipu_impl.tiling import GRAIN, GROUP, Grid, ceil_div, cut, round_up


def vertex(graph: ipu.Graph, name: str, dtype: str, folder: Path | None = None) -> str:
    """Add the file that defines one of our vertices to a graph, and return the vertex's name.

    A file of the same name in ``folder`` takes the place of the installed one.
    """
    source = ipu_codelets.SOURCES[name]
    if folder is not None and (folder / source).exists():
        graph.add_codelets(folder / source)
    else:
        together = [  # these share one compile
            f"snnref::{other}<{element}>"
            for other, home in ipu_codelets.SOURCES.items()
            for element in ("float", "half")
            if home == source
        ]
        graph.add_codelets(ipu_codelets.FOLDER / source, vertices=together)
    return f"snnref::{name}<{dtype}>"


def sum_rows(
    graph: ipu.Graph, matrix: ipu.Tensor, dtype: str, program: ipu.Sequence, name: str
) -> ipu.Tensor:
    """Sum a float matrix over its rows, as a tree, and round the result to ``dtype`` once."""
    target = graph.target
    rows, columns = matrix.shape
    if rows == 1 and dtype == "float":
        return matrix.flatten()
    width = min(columns, round_up(ceil_div(columns, target.num_tiles), target.workers * GRAIN))
    height = max(2, min(1024, target.bytes_per_tile // 64 // width))
    grid = Grid(cut(rows, height), cut(columns, width))
    last = len(grid.heights) == 1
    out = graph.add_variable(dtype if last else "float", (len(grid.heights), columns), name)
    outs = Grid([1] * len(grid.heights), grid.widths.tolist()).blocks(out)
    tiles = np.arange(len(outs)) % target.num_tiles
    graph.set_tile_mapping(outs, tiles)
    step = graph.add_compute_set(name)
    fields = {
        "in": grid.blocks(grid.in_block_order(matrix)),
        "out": outs,
        "rows": np.repeat(grid.heights, len(grid.widths)),
    }
    graph.add_vertices(step, f"snnref::SumRows<{out.type}>", tiles, fields)
    program.add(ipu.Execute(step))
    return out.flatten() if last else sum_rows(graph, out, dtype, program, name)


class Recurrence:
    """An [N, N] matrix in square blocks that stay on their tiles while the spikes travel.

    A vertex multiplies one block by a slice of the batch. Its partial product goes to the tiles of
    the neurons, which add the partials up. The graph must hold linear.cpp.
    """

    def __init__(self, graph: ipu.Graph, dtype: str, batch: int, neurons: int) -> None:
        self._graph, self._dtype = graph, dtype
        target = graph.target
        side = max(2 * GROUP, round_up(ceil_div(neurons, math.isqrt(target.num_tiles)), GROUP))
        sides = cut(neurons, side)
        samples = max(1, target.bytes_per_tile // 128 // min(side, neurons))
        self._weights, self._vectors = Grid(sides, sides), Grid(cut(batch, samples), sides)
        # Vertex k has slice g[k] of the batch, and the block of targets p[k] and sources q[k].
        shape = (len(self._vectors.heights), len(sides), len(sides))
        self._g, self._p, self._q = np.indices(shape).reshape(3, -1)
        self._tiles = target.num_tiles - 1 - np.arange(len(self._g)) % target.num_tiles
        self._samples = self._vectors.heights[self._g]
        self._targets, self._sources = (self._weights.widths[k] for k in (self._p, self._q))

        self._stored = graph.add_variable(dtype, neurons * neurons, "recurrent")
        graph.set_tile_mapping(self._weights.blocks(self._stored), self._tiles[self._g == 0])
        #: The matrix, a row a target neuron.
        self.matrix = self._weights.as_matrix(self._stored).reshape(neurons, neurons)

    def _blocks(self, stored: ipu.Tensor, copy: np.ndarray | int = 0) -> ipu.Regions:
        grid, at = self._weights, (self._p, self._q)
        skip = copy * grid.rows * grid.columns
        return stored.regions(skip + grid.begins[at], skip + grid.ends[at])

    def _slices(
        self, stored: ipu.Tensor, column: np.ndarray, copy: np.ndarray | int = 0
    ) -> ipu.Regions:
        grid, at = self._vectors, (self._g, column)
        skip = copy * grid.rows * grid.columns
        return stored.regions(skip + grid.begins[at], skip + grid.ends[at])

    def _transposed(self, start: ipu.Sequence) -> ipu.Tensor:
        """A copy of the matrix in which each block is transposed where it lies."""
        graph, first = self._graph, self._g == 0
        copy = graph.add_variable(self._dtype, self._stored.shape, "transposed")
        graph.set_tile_mapping(self._weights.blocks(copy), self._tiles[first])
        step = graph.add_compute_set("transpose")
        height, width = self._targets[first], self._sources[first]
        blocks = {"in": self._weights.blocks(self._stored), "out": self._weights.blocks(copy)}
        fields = {**blocks, "height": height, "width": width}
        graph.add_vertices(step, f"snnref::Transpose<{self._dtype}>", self._tiles[first], fields)
        start.add(ipu.Execute(step))
        return copy

    def multiply(
        self, start: ipu.Sequence, step: ipu.ComputeSet, vectors: ipu.Tensor, forward: bool
    ) -> ipu.Tensor:
        """Partials, [parts, B·N], of ``vectors @ matrix.T``, or going back of ``@ matrix``.

        ``start`` runs once, before any ``step``.
        """
        graph, grid = self._graph, self._vectors
        inner, outer = (self._q, self._p) if forward else (self._p, self._q)
        partials = graph.add_variable("float", (len(grid.widths), vectors.size), "partials")
        out = self._slices(partials, outer, copy=inner)
        graph.set_tile_mapping(out, self._tiles)
        fields = {
            "in": self._slices(grid.in_block_order(vectors), inner),
            "weights": self._blocks(self._transposed(start) if forward else self._stored),
            "out": out,
            "batch": self._samples,
            "depth": grid.widths[inner],
            "width": grid.widths[outer],
        }
        name = f"snnref::Product<{self._dtype}>"
        graph.add_vertices(step, name, self._tiles, fields)
        return grid.as_matrix(partials).reshape(partials.shape)

    def gradient(
        self,
        start: ipu.Sequence,
        step: ipu.ComputeSet,
        end: ipu.Sequence,
        grad_x: ipu.Tensor,
        spikes: ipu.Tensor,
    ) -> ipu.Tensor:
        """The sum of ``grad_x.T @ spikes`` over every run of ``step`` from ``start`` to ``end``."""
        graph, grid = self._graph, self._vectors
        totals = graph.add_variable("float", (len(grid.heights), self.matrix.size), "totals")
        blocks = self._blocks(totals, copy=self._g)
        graph.set_tile_mapping(blocks, self._tiles)
        clear = graph.add_compute_set("clear totals")
        graph.add_vertices(clear, "snnref::Clear<float>", self._tiles, {"out": blocks})
        start.add(ipu.Execute(clear))
        fields = {
            "left": self._slices(grid.in_block_order(grad_x), self._p),
            "right": self._slices(grid.in_block_order(spikes), self._q),
            "total": blocks,
            "batch": self._samples,
            "height": self._targets,
            "width": self._sources,
        }
        name = f"snnref::OuterProduct<{self._dtype}>"
        graph.add_vertices(step, name, self._tiles, fields)
        total = sum_rows(graph, totals, self._dtype, end, "grad_recurrent")
        return self._weights.as_matrix(total).reshape(self.matrix.shape)
