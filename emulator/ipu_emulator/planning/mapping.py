"""Which tile holds each byte of a graph's variables."""

from __future__ import annotations

import bisect

import numpy as np

from ipu_emulator.errors import GraphError
from ipu_emulator.graph import runs
from ipu_emulator.graph.model import Graph
from ipu_emulator.graph.runs import Array, Runs, integers, offsets
from ipu_emulator.graph.tensor import Regions, Variable


def variable_at(graph: Graph, address: int) -> Variable:
    return graph.variables[bisect.bisect([v.address for v in graph.variables], address) - 1]


def element_at(graph: Graph, address: int) -> str:
    return variable_at(graph, address).element(address)


def _mapped(regions: Regions, tiles: Array) -> tuple[Array, Array, Array]:
    if len(tiles) == 1 and regions.ends[0] - regions.begins[0] == regions.tensor.size:
        found = regions.tensor.footprint()
        return found.starts, found.lengths, np.full(len(found.starts), tiles[0])
    found, counts = regions.runs()
    found = found.scaled(regions.tensor.dtype.itemsize)
    return found.starts, found.lengths, np.repeat(tiles, counts)


def _latest(starts: Array, ends: Array, tiles: Array) -> tuple[Array, Array, Array]:
    """Cut overlapping runs into sorted disjoint ones, where the last mapping wins."""
    cuts = np.union1d(starts, ends)
    first = np.searchsorted(cuts, starts)
    counts = np.searchsorted(cuts, ends) - first
    winner = np.full(len(cuts) - 1, -1)
    np.maximum.at(winner, runs.expand(first, counts), np.repeat(np.arange(len(starts)), counts))
    kept = winner >= 0
    return cuts[:-1][kept], np.diff(cuts)[kept], tiles[winner[kept]]


class Holdings:
    """The bytes that each owner, a tile or an IPU, holds."""

    def __init__(self, held: Runs, owners: Array, extent: int) -> None:
        self._extent = extent
        keys = owners * extent + held.starts
        order = np.argsort(keys, kind="stable")
        self._starts = np.concatenate(([-1], keys[order]))
        self._lengths = np.concatenate(([0], held.lengths[order]))
        self._before = offsets(self._lengths)

    def rank(self, owners: Array, addresses: Array) -> Array:
        """A count that goes up by one for each of the owner's bytes below the address."""
        keys = owners * self._extent + addresses
        k = np.searchsorted(self._starts, keys, "right") - 1
        return self._before[k] + np.minimum(keys - self._starts[k], self._lengths[k])

    def count(self, owners: Array, asked: Runs) -> Array:
        """How many bytes of each run its owner holds."""
        return self.rank(owners, asked.starts + asked.lengths) - self.rank(owners, asked.starts)


class TileMap:
    """Sorted disjoint runs of bytes and their tiles. Every variable must be mapped in full."""

    def __init__(self, graph: Graph) -> None:
        self.graph = graph
        parts = [_mapped(*mapping) for mapping in graph.mappings] or [(integers([]),) * 3]
        starts, lengths, tiles = (np.concatenate(column) for column in zip(*parts))
        order = np.argsort(starts, kind="stable")
        if (starts[order][1:] < (starts + lengths)[order][:-1]).any():
            starts, lengths, tiles = _latest(starts, starts + lengths, tiles)
        else:
            starts, lengths, tiles = starts[order], lengths[order], tiles[order]
        self.runs, self.tiles = Runs(starts, lengths), tiles
        if lengths.sum() != sum(variable.bytes for variable in graph.variables):
            raise self._unmapped()
        self.holdings = Holdings(self.runs, tiles, graph.extent + 1)

    def _unmapped(self) -> GraphError:
        mapped = dict(zip(*(column.tolist() for column in runs.coalesce(self.runs))))
        variable = next(v for v in self.graph.variables if mapped.get(v.address, 0) < v.bytes)
        element = variable.element(variable.address + mapped.get(variable.address, 0))
        return GraphError(
            f"{element} is not mapped to a tile: call set_tile_mapping on all of {variable.name!r}",
            check="unmapped",
        )

    def per_tile(self, tiles: Array, amounts: Array) -> Array:
        """Add amounts up by tile."""
        return np.bincount(tiles, amounts, self.graph.target.num_tiles).astype(np.int64)

    def pieces(self, asked: Runs) -> tuple[Runs, Array, Array]:
        """Cut runs where the tile changes: the pieces, their tiles, and the count for each run."""
        first = np.searchsorted(self.runs.starts, asked.starts, "right") - 1
        ends = asked.starts + asked.lengths
        counts = np.searchsorted(self.runs.starts, ends, "left") - first
        which = runs.expand(first, counts)
        held = self.runs.take(which)
        low = np.maximum(held.starts, np.repeat(asked.starts, counts))
        high = np.minimum(held.starts + held.lengths, np.repeat(ends, counts))
        return Runs(low, high - low), self.tiles[which], counts

    def distinct(self, owners: Array, asked: Runs) -> tuple[Array, Runs]:
        """Each owner's runs, without the bytes that it asks for twice."""
        extent = self.graph.extent + 1
        keys, lengths = runs.union(Runs(owners * extent + asked.starts, asked.lengths))
        return keys // extent, Runs(keys % extent, lengths)

    def largest(self, tile: int) -> list[tuple[int, str]]:
        """The bytes and names of the variables on a tile, largest first."""
        here = self.runs.take(self.tiles == tile)
        addresses = [variable.address for variable in self.graph.variables]
        sizes = np.bincount(np.searchsorted(addresses, here.starts, "right") - 1, here.lengths)
        order = np.argsort(-sizes, kind="stable")[: np.count_nonzero(sizes)]
        return [(int(sizes[k]), self.graph.variables[k].name) for k in order]
