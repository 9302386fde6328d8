"""Which tile holds which neurons, and which keeps each sample's lists."""

from __future__ import annotations

import dataclasses
from typing import NamedTuple, Sequence

import numpy as np

import ipu_emulator as ipu
from ipu_impl.tiling import ceil_div, round_up
from snnref.spec import UsageError
from snnref.spec.network import Network, whole
from snnref.spec.sparse import SparseLayer, Sparsity, sparse_layers

#: ``kCounts`` and ``kMarked`` in sparse.hpp.
COUNTS, MARKED = 2, 16
#: The share of a tile that is left for code, stacks and vertex state.
_RESERVED = 1 / 26


def pitch(capacity: int) -> int:
    """The 16-bit words in one list."""
    return round_up(COUNTS + capacity, 2)


@dataclasses.dataclass(frozen=True)
class Job:
    """All that decides a graph.

    Attributes:
        batch: an even number, at least that of the samples.
        capacity: that of the input's lists.
        recording: whether every trace is kept, and not only those that training needs.
    """

    network: Network
    sparsity: Sparsity
    batch: int
    capacity: int
    dtype: str = "float"
    recording: bool = False
    target: ipu.Target = ipu.Target()
    neurons_per_tile: int | None = None

    @property
    def layers(self) -> tuple[SparseLayer, ...]:
        return sparse_layers(self.network, self.sparsity)


class Place(NamedTuple):
    """Neurons ``width·k`` onwards lie on ``tiles[k]``. Sample b's lists lie on ``owners[b]``."""

    width: int
    tiles: np.ndarray
    owners: np.ndarray


class _Needs:
    """Upper bounds on a layer's bytes: for each neuron, each tile, and each sample's owner."""

    def __init__(self, job: Job, layer: SparseLayer, heard: int, first: bool) -> None:
        half, steps, batch, own = job.dtype == "half", job.network.steps, job.batch, layer.capacity
        size = 2 if half else 4
        feedback = {"none": 0, "self": 1, "full": layer.size}[layer.recurrence]
        traces = 1 + layer.neuron.current + 4 * job.recording
        self.neuron = (layer.inputs + 1 + feedback) * (16 + 2 * half)
        self.neuron += batch * (size * (steps * traces + 3) + 13)
        partials = 4 * batch * (heard * (not first) + own * (layer.recurrence == "full"))
        lists = batch * (2 * pitch(heard) + (4 if feedback else 2) * pitch(own) + size * own)
        #: Two shares of partial gradients: the tile's own, and those that it sums.
        self.tile = partials + max(lists, 2 * partials) + 8 * batch
        self.sums = 2 * partials + 8 * batch * own * (not layer.hidden)  #: shared among its tiles
        self.owner = 2 * pitch(own) * (steps + 2) + 8 * steps + layer.size // 4 + 256
        self.owner += 0 if layer.hidden else layer.size * (size * steps + 12)


def _starts(counts: Sequence[int], target: ipu.Target) -> list[int] | None:
    """Each layer's first tile. The IPUs get equal loads, and a layer is split only if need be."""
    per_ipu = target.tiles_per_ipu

    def pack(load: int) -> list[int] | None:
        starts, cursor = [], 0
        for count in counts:
            if cursor % per_ipu + count > load:
                cursor = round_up(cursor, per_ipu)
            starts.append(cursor)
            cursor += count
        return starts if cursor <= target.num_tiles else None

    if sum(counts) > target.num_tiles:
        return None
    packings = (pack(load) for load in range(1, per_ipu + 1))
    return next(filter(None, packings), None) or np.cumsum([0, *counts[:-1]]).tolist()


def _lay_out(job: Job, sizes: Sequence[int], limits: Sequence[int]) -> list[Place] | None:
    """The fewest neurons a tile that the tiles suffice for. The input's place comes first."""
    pinned, per_ipu = job.neurons_per_tile, job.target.tiles_per_ipu
    for common in [pinned] if pinned else range(2, max(sizes) + 2, 2):
        widths = [min(common, limit, size) for limit, size in zip(limits, sizes)]
        counts = [ceil_div(size, width) for size, width in zip(sizes, widths)]
        starts = _starts(counts, job.target)
        if starts is not None:
            break
        if common >= max(limits):
            return None
    if starts is None:
        return None
    places, dealt = [], np.zeros(job.target.num_ipus, np.int64)
    for width, start, count in zip([0, *widths], [0, *starts], [0, *counts]):
        home = (start + count // 2) // per_ipu  # owners go round its tiles, idle ones first
        owners = (home + 1) * per_ipu - 1 - (dealt[home] + np.arange(job.batch)) % per_ipu
        dealt[home] += job.batch
        places.append(Place(width, start + np.arange(count), owners))
    return places


def place(job: Job) -> list[Place]:
    """The place of the input, which has owners only, and then that of each layer."""
    target, layers, pinned = job.target, job.layers, job.neurons_per_tile
    heard = [job.capacity, *(layer.capacity for layer in layers)]
    needs = [_Needs(job, layer, heard[k], k == 0) for k, layer in enumerate(layers)]
    sizes = [layer.size for layer in layers]
    usable = int(target.bytes_per_tile * (1 - _RESERVED))
    owned = [2 * pitch(job.capacity) * (job.network.steps + 1) + 256, *(n.owner for n in needs)]
    limits = [(usable - need.tile) // need.neuron for need in needs]
    if pinned is not None:
        whole("neurons_per_tile", pinned)
    advice = f"use fewer steps than {job.network.steps}, a smaller batch or shorter lists"
    while True:
        for k, (limit, need) in enumerate(zip(limits, needs)):
            least = min(pinned or 1, sizes[k])
            if limit < least:
                raise UsageError(
                    f"a tile of {target.bytes_per_tile:,} bytes cannot hold {least} of layer {k}'s "
                    f"neurons, at {need.neuron:,} bytes each, beside their lists: {advice}"
                )
        places = _lay_out(job, sizes, limits)
        if places is None:
            needed = sum(ceil_div(size, min(pinned or n, n)) for size, n in zip(sizes, limits))
            raise UsageError(
                f"the network needs {needed:,} tiles, but {target.num_ipus} IPU(s) have "
                f"{target.num_tiles:,}: add IPUs, or {advice}"
            )
        used = np.zeros(target.num_tiles, np.int64)
        for spot, amount in zip(places, owned):
            np.add.at(used, spot.owners, amount)
        for spot, need in zip(places[1:], needs):
            used[spot.tiles] += need.tile + spot.width * need.neuron + need.sums // len(spot.tiles)
        if used.max() <= usable:
            return places
        before = list(limits)
        for k, spot in enumerate(places[1:]):
            if used[spot.tiles].max() > usable:
                limits[k] = spot.width - 1
        if limits == before:
            raise UsageError(
                f"the lists on tile {used.argmax()} need {used.max():,} bytes, but it has "
                f"{target.bytes_per_tile:,}: {advice}"
            )
