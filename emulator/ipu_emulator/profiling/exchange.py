"""The bytes that move between tiles, and an estimate of how long they take.

A tile sends a byte once, however many tiles receive it. A byte crosses to another IPU once, and
reaches that IPU's other tiles on chip.
"""

from __future__ import annotations

import dataclasses
import math

import numpy as np

from ipu_emulator.graph.runs import Array, Runs
from ipu_emulator.planning.mapping import Holdings, TileMap

# docs/emulator-profile.md says where these come from.
SYNC_CYCLES = 90
EXCHANGE_CYCLES = 100
HOP_CYCLES = 40
TILE_BYTES_PER_CYCLE = 4
LINK_BYTES_PER_CYCLE = 100


@dataclasses.dataclass(frozen=True)
class Phase:
    """One exchange: bytes into and out of each tile, and into and out of each IPU."""

    received: Array
    sent: Array
    imported: Array
    exported: Array

    def cycles(self) -> int:
        if not self.received.any():
            return 0
        tile = max(self.received.max(), self.sent.max()) / TILE_BYTES_PER_CYCLE
        link = max(self.imported.max(), self.exported.max()) / LINK_BYTES_PER_CYCLE
        hops = HOP_CYCLES * (1 + len(self.imported) / 4) if link else 0
        return SYNC_CYCLES + EXCHANGE_CYCLES + math.ceil(max(tile, link) + hops)


class Exchange:
    def __init__(self, tile_map: TileMap) -> None:
        self.tile_map = tile_map
        self._per_ipu = tile_map.graph.target.tiles_per_ipu
        ipus = tile_map.tiles // self._per_ipu
        self._on_ipus = Holdings(tile_map.runs, ipus, tile_map.graph.extent + 1)

    def _sum(self, ipus: Array, amounts: Array) -> Array:
        return np.bincount(ipus, amounts, self.tile_map.graph.target.num_ipus).astype(np.int64)

    def transfer(self, sources: Array, sinks: Array, moved: Runs) -> Phase:
        """Each run goes from one tile to one tile."""
        tile_map, leaves = self.tile_map, sources != sinks
        senders, sent = tile_map.distinct(sources[leaves], moved.take(leaves))
        origins, goals = sources // self._per_ipu, sinks // self._per_ipu
        far = origins != goals
        importers, imported = tile_map.distinct(goals[far], moved.take(far))
        exporters, exported = tile_map.distinct(origins[far], moved.take(far))
        return Phase(
            tile_map.per_tile(sinks[leaves], moved.lengths[leaves]),
            tile_map.per_tile(senders, sent.lengths),
            self._sum(importers, imported.lengths),
            self._sum(exporters, exported.lengths),
        )

    def fetch(self, tiles: Array, asked: Runs) -> Phase:
        """Tiles fetch runs from wherever they lie. This never lists every pair of tiles."""
        tile_map = self.tile_map
        tiles, asked = tile_map.distinct(tiles, asked)
        ipus, shared = tile_map.distinct(tiles // self._per_ipu, asked)
        exported = _needed_elsewhere(tile_map, ipus, shared, self._per_ipu)
        return Phase(
            tile_map.per_tile(tiles, asked.lengths - tile_map.holdings.count(tiles, asked)),
            _needed_elsewhere(tile_map, tiles, asked, 1),
            self._sum(ipus, shared.lengths - self._on_ipus.count(ipus, shared)),
            exported.reshape(-1, self._per_ipu).sum(axis=1),
        )


def _needed_elsewhere(tile_map: TileMap, owners: Array, asked: Runs, per_owner: int) -> Array:
    """Bytes on each tile that an owner other than the tile's own asks for."""
    cuts = np.union1d(asked.starts, asked.starts + asked.lengths)
    # Where exactly one owner asks for a stretch, the sum of the askers' numbers says which.
    askers, total = np.zeros((2, len(cuts)), np.int64)
    for ends, sign in ((asked.starts, 1), (asked.starts + asked.lengths, -1)):
        np.add.at(askers, np.searchsorted(cuts, ends), sign)
        np.add.at(total, np.searchsorted(cuts, ends), sign * owners)
    askers, total = askers.cumsum()[:-1], total.cumsum()[:-1]
    wanted = askers > 0
    pieces, tiles, counts = tile_map.pieces(Runs(cuts[:-1], np.diff(cuts)).take(wanted))
    several, asker = np.repeat(askers[wanted] > 1, counts), np.repeat(total[wanted], counts)
    return tile_map.per_tile(tiles, pieces.lengths * (several | (asker != tiles // per_owner)))
