"""A layer's lanes on the tiles: what the graphs of hand-written and generated vertices share."""

from __future__ import annotations

from pathlib import Path
from typing import Protocol, Sequence

import numpy as np

import ipu_emulator as ipu
from ipu_impl.linear import sum_rows, vertex
from ipu_impl.tiling import Grid, cut_lanes


class Layout(Protocol):
    """One run of a layer: its size, its element type, and what goes in and comes out."""

    @property
    def shape(self) -> tuple[int, ...]: ...

    @property
    def dtype(self) -> str: ...

    @property
    def given(self) -> dict[str, tuple[int, ...]]: ...

    @property
    def outputs(self) -> tuple[str, ...]: ...

    def shape_of(self, name: str) -> tuple[int, ...]: ...


class Lanes:
    """Blocks of lanes, each small enough for its tile to hold ``traces`` whole sequences."""

    def __init__(
        self,
        graph: ipu.Graph,
        layout: Layout,
        traces: int,
        matrix: bool,
        folder: Path | None,
        first_tile: int = 0,
    ) -> None:
        self.graph, self._layout, self._folder = graph, layout, folder
        (self._steps, batch, neurons), target = layout.shape, graph.target
        self._lanes = batch * neurons
        # The rest of a tile is for code, exchange and the recurrent matrix.
        budget = target.bytes_per_tile // (3 if matrix else 2)
        lane = traces * self._steps * (2 if layout.dtype == "half" else 4) + 128
        room = budget // lane
        self._widths, self._tiles = cut_lanes(self._lanes, target.num_tiles, target.workers, room)
        self._tiles = (first_tile + self._tiles) % target.num_tiles
        self._grids: dict[int, Grid] = {}
        self._edges: dict[str, ipu.Tensor | ipu.Regions] = {}
        self.tensors: dict[str, ipu.Tensor] = {}

    @property
    def tiles(self) -> np.ndarray:
        """The tile of each block."""
        return self._tiles

    def _vertex(self, name: str) -> str:
        return vertex(self.graph, name, self._layout.dtype, self._folder)

    def _grid(self, rows: int) -> Grid:
        if rows not in self._grids:
            self._grids[rows] = Grid([rows], self._widths)
        return self._grids[rows]

    def _add_rows(self, name: str, rows: int, dtype: str) -> ipu.Tensor:
        """A [rows, lanes] variable with each column on its lane's tile, for the field ``name``."""
        grid = self._grid(rows)
        stored = self.graph.add_variable(dtype, rows * self._lanes, name)
        self._edges[name] = blocks = grid.blocks(stored)
        self.graph.set_tile_mapping(blocks, self._tiles)
        return grid.as_matrix(stored).reshape(rows, self._lanes)

    def _add_parameter(self, name: str, shape: tuple[int, ...]) -> None:
        self.tensors[name] = values = self.graph.add_variable(self._layout.dtype, shape, name)
        self.graph.map_linearly(values, grain=96)
        if values.size == 1:
            self._edges[name] = values.flatten()
        else:
            self._edges[name] = self._grid(1).blocks(values.broadcast_to(self._layout.shape[1:]))

    def _as_rows(self, names: Sequence[str]) -> ipu.Regions:
        """Edges that have been added, as the rows of one field."""
        blocks, skip, begins, ends, tensors = len(self._widths), 0, [], [], []
        for edge in (self._edges[name] for name in names):
            if isinstance(edge, ipu.Tensor):  # all blocks share it
                edge = edge.regions(np.zeros(blocks, int), np.full(blocks, edge.size))
            tensors.append(edge.tensor.flatten())
            begins.append(skip + edge.begins)
            ends.append(skip + edge.ends)
            skip += edge.tensor.size
        rows = ipu.concat(tensors).regions(np.ravel(begins, "F"), np.ravel(ends, "F"))
        return rows.grouped(np.full(blocks, len(names)))

    def _add_clock(self, program: ipu.Sequence) -> ipu.Regions:
        """A counter for each worker, set to zero. Poplar's Repeat has no index of its own."""
        zeros = np.zeros((len(self._widths), self.graph.target.workers), np.uint32)
        source = self.graph.add_constant(zeros, "zeros")
        clock = self.graph.add_variable("unsigned", zeros.shape, "clock")
        for tensor in (source, clock):
            self.graph.set_tile_mapping(tensor, self._tiles)
        program.add(ipu.Copy(source, clock))
        return clock.split()

    def _feedback(self, partials: ipu.Tensor) -> ipu.Regions:
        grid = self._grid(len(partials))
        return grid.blocks(grid.in_block_order(partials))

    def _sum_lanes(self, sums: dict[str, ipu.Tensor], program: ipu.Sequence) -> None:
        """Turn each parameter's gradient in each lane into its gradient."""
        layout, (_, batch, neurons) = self._layout, self._layout.shape
        self._vertex("SumRows")
        for shape in ((neurons,), ()):
            group = [name for name in sums if layout.shape_of(name) == shape]
            if not group:
                continue
            matrix = ipu.concat([sums[name].reshape(batch, neurons) for name in group], 1)
            if not shape:
                per_neuron = sum_rows(self.graph, matrix, "float", program, "batch sums")
                matrix = per_neuron.reshape(len(group), neurons).transpose()
            total = sum_rows(self.graph, matrix, layout.dtype, program, "parameter gradients")
            for name, gradient in zip(group, total.reshape(len(group), *shape)):
                self.tensors[f"grad_{name}"] = gradient
