"""What a program needs and moves. Nothing is timed, so it repeats exactly."""

from __future__ import annotations

import dataclasses
import itertools
import json
import math
import os
from collections import Counter
from typing import Any, Dict, Iterable, List, NamedTuple

import numpy as np

from ipu_emulator.files import replace_file
from ipu_emulator.graph import runs
from ipu_emulator.graph.model import ComputeSet
from ipu_emulator.graph.program import Copy, Leaf
from ipu_emulator.graph.runs import Array, integers, offsets
from ipu_emulator.graph.target import Target
from ipu_emulator.graph.tensor import Variable
from ipu_emulator.planning.plan import Plan, Step
from ipu_emulator.profiling.exchange import Exchange, Phase

VERSION = 1

LOCAL_BYTES_PER_CYCLE = 8  # of a copy within a tile
#: What a tile spends on starting a compute set of counted vertices, and on waiting for its end.
COMPUTE_SET_CYCLES = 180


class Counted(NamedTuple):
    """Each vertex of a group in a mean run: all its operations, and its busiest worker's slots."""

    operations: Array
    slots: Array


Counts = Dict[ComputeSet, List[Counted]]


@dataclasses.dataclass(frozen=True)
class StepProfile:
    """One compute set or copy. Every figure is for a single one of its ``runs``.

    ``operations`` is all its vertices' instructions, or ``None`` if they were not counted.
    """

    name: str
    runs: int
    vertices: int
    tiles: int
    balance: float
    on_chip_bytes: int
    inter_ipu_bytes: int
    compute_cycles: int
    exchange_cycles: int
    operations: int | None = None


@dataclasses.dataclass(frozen=True, eq=False)
class Profile:
    """One run of one program. Cycles are estimates; all else is an exact count for this model.

    Attributes:
        memory: bytes on each tile: ``variables``, ``vertex_state`` and ``exchange_buffers``.
        received_bytes, tile_cycles: what each tile receives, and its estimated compute cycles.
    """

    target: Target
    memory: dict[str, Array]
    received_bytes: Array
    tile_cycles: Array
    steps: tuple[StepProfile, ...]

    def _total(self, figure: str) -> int:
        return sum(step.runs * getattr(step, figure) for step in self.steps)

    @property
    def memory_per_tile(self) -> Array:
        return sum(self.memory.values())

    @property
    def on_chip_bytes(self) -> int:
        """All other bytes that tiles receive from other tiles."""
        return self._total("on_chip_bytes")

    @property
    def inter_ipu_bytes(self) -> int:
        """Bytes that cross to another IPU, once for each IPU that needs them."""
        return self._total("inter_ipu_bytes")

    @property
    def exchanged_bytes(self) -> int:
        return self.on_chip_bytes + self.inter_ipu_bytes

    @property
    def estimated_cycles(self) -> int:
        return self._total("compute_cycles") + self._total("exchange_cycles")

    @property
    def printed_cycles(self) -> str:
        """The estimate, with no more digits than it deserves."""
        return about(self.estimated_cycles)

    @property
    def balance(self) -> float:
        """The share of all tiles' compute time that is not spent waiting for the slowest."""
        return _share(self.tile_cycles.sum(), self._total("compute_cycles") * self.target.num_tiles)

    def to_dict(self) -> dict[str, Any]:
        return {
            "format": "ipu-profile",
            "version": VERSION,
            "where": "emulator",
            "target": dataclasses.asdict(self.target),
            "largest_tile_bytes": int(self.memory_per_tile.max()),
            "on_chip_bytes": self.on_chip_bytes,
            "inter_ipu_bytes": self.inter_ipu_bytes,
            "balance": self.balance,
            "estimated_cycles": self.estimated_cycles,
            "steps": [
                {
                    f"estimated_{name}" if name.endswith("cycles") else name: value
                    for name, value in vars(step).items()
                    if value is not None
                }
                for step in self.steps
            ],
            "tiles": {
                **{f"{kind}_bytes": sizes.tolist() for kind, sizes in self.memory.items()},
                "received_bytes": self.received_bytes.tolist(),
                "estimated_cycles": self.tile_cycles.tolist(),
            },
        }

    def to_json(self, path: str | os.PathLike[str] | None = None) -> str:
        """The profile as JSON, which is also saved if a path is given."""
        text = json.dumps(self.to_dict()) + "\n"
        if path is not None:
            replace_file(path, lambda temporary: temporary.write_text(text))
        return text

    def plot(self, path: str | os.PathLike[str]) -> None:
        """Save a map of the tiles: memory, bytes received and estimated cycles, for each IPU."""
        from matplotlib.figure import Figure

        panels = {
            f"Memory, KiB of {self.target.bytes_per_tile / 1024:g}": self.memory_per_tile / 1024,
            "Received, KiB": self.received_bytes / 1024,
            "Compute cycles (estimate)": self.tile_cycles,
        }
        figure = Figure(figsize=(13, 4.2), layout="constrained")
        for axes, (title, values) in zip(figure.subplots(1, len(panels)), panels.items()):
            grid = _tile_grid(self.target, values)
            picture = axes.imshow(grid, vmin=0, vmax=values.max() or 1, interpolation="nearest")
            axes.set_title(title)
            axes.set_axis_off()
            figure.colorbar(picture, ax=axes, shrink=0.7)
        figure.suptitle(
            f"Emulator: {self.target.num_ipus} x {self.target.tiles_per_ipu:,} tiles, in rows. "
            f"{self.on_chip_bytes:,} bytes on chip, {self.inter_ipu_bytes:,} between IPUs, "
            f"balance {self.balance:.0%}, {self.printed_cycles} cycles (estimate)"
        )
        replace_file(path, figure.savefig)


def about(cycles: int) -> str:
    """An estimate as it is printed: to two digits, of which the second is already in doubt."""
    return f"{round(cycles, 2 - len(str(cycles))):,}"


def _tile_grid(target: Target, values: Array) -> Array:
    """Each IPU as a block of tiles, with a blank line between blocks."""
    width = math.ceil(math.sqrt(target.tiles_per_ipu))
    height, across = -(-target.tiles_per_ipu // width), math.ceil(math.sqrt(target.num_ipus))
    ipu, tile = np.divmod(np.arange(target.num_tiles), target.tiles_per_ipu)
    rows = ipu // across * (height + 1) + tile // width
    columns = ipu % across * (width + 1) + tile % width
    grid = np.full((rows.max() + 1, columns.max() + 1), np.nan)
    grid[rows, columns] = values
    return grid


def _share(part: int, total: int) -> float:
    return round(int(part) / int(total), 6) if total else 1.0


def _vertex_cycles(step: Step, target: Target, counts: list[Counted]) -> Array:
    """MultiVertices run one after another; single vertices are shared among the workers."""
    fixed, multi, single, longest = np.zeros((4, target.num_tiles), np.int64)
    for group, counted in itertools.zip_longest(step.groups, counts):
        cycles = group.cycles
        if counted:  # the workers take turns, so a slot lasts a cycle for each
            fixed[group.tiles[cycles == 0]] = COMPUTE_SET_CYCLES
            cycles = np.where(cycles == 0, counted.slots * target.workers, cycles)
        np.add.at(multi if group.compiled.type.multi else single, group.tiles, cycles)
        if not group.compiled.type.multi:
            np.maximum.at(longest, group.tiles, cycles)
    return fixed + multi + np.maximum(longest, -(-single // target.workers))


def _execute(exchange: Exchange, step: Step) -> list[Phase]:
    tile_map = exchange.tile_map
    reads = np.repeat(
        [e.field.direction != "output" for _, e in step.fields], np.diff(step.firsts)
    ).astype(bool)
    before = exchange.fetch(step.tiles[reads], step.runs.take(reads))
    written, homes, counts = tile_map.pieces(step.runs.take(slice(step.writes)))
    after = exchange.transfer(np.repeat(step.tiles[: step.writes], counts), homes, written)
    return [before, after]


def _copy(exchange: Exchange, copy: Copy) -> tuple[list[Phase], Array]:
    tile_map = exchange.tile_map
    source, destination = (t.runs().scaled(t.dtype.itemsize) for t in copy.tensors)
    written, sinks, _ = tile_map.pieces(destination)
    asked, counts = runs.select(source, offsets(written.lengths)[:-1], written.lengths)
    read, sources, pieces = tile_map.pieces(asked)
    sinks = np.repeat(np.repeat(sinks, counts), pieces)
    local = tile_map.per_tile(sinks, read.lengths * (sources == sinks))
    return [exchange.transfer(sources, sinks, read)], -(-local // LOCAL_BYTES_PER_CYCLE)


def _copy_name(copy: Copy) -> str:
    bases = (tensor.base for tensor in copy.tensors)
    return "copy {} to {}".format(*(b.name if isinstance(b, Variable) else "a view" for b in bases))


def is_counted(leaf: Leaf) -> bool:
    """Streams and the tests of branches cost nothing here."""
    return isinstance(leaf, ComputeSet) or (isinstance(leaf, Copy) and leaf.stream is None)


def measure(plan: Plan, work: Iterable[tuple[Leaf, int]], counts: Counts | None = None) -> Profile:
    """``work`` says what runs, and how often."""
    exchange, target = Exchange(plan.tile_map), plan.graph.target
    times: Counter[Any] = Counter()
    for leaf, count in work:
        if is_counted(leaf):
            times[leaf] += count
    steps = []
    received, busy = np.zeros((2, target.num_tiles), np.int64)
    for leaf, count in times.items():
        counted = (counts or {}).get(leaf, [])
        if isinstance(leaf, Copy):
            name, tiles = _copy_name(leaf), integers([])
            phases, cycles = _copy(exchange, leaf)
        else:
            name = leaf.name
            tiles = np.concatenate([integers([]), *(g.tiles for g in plan.steps[leaf].groups)])
            phases = _execute(exchange, plan.steps[leaf])
            cycles = _vertex_cycles(plan.steps[leaf], target, counted)
        arriving: Array = sum(phase.received for phase in phases)
        far = sum(int(phase.imported.sum()) for phase in phases)
        received += count * arriving
        busy += count * cycles
        steps.append(
            StepProfile(
                name=name,
                runs=count,
                vertices=len(tiles),
                tiles=len(np.unique(tiles)),
                balance=_share(cycles.sum(), cycles.max() * target.num_tiles),
                on_chip_bytes=int(arriving.sum()) - far,
                inter_ipu_bytes=far,
                compute_cycles=int(cycles.max()),
                exchange_cycles=sum(phase.cycles() for phase in phases),
                operations=sum(int(c.operations.sum()) for c in counted) if counted else None,
            )
        )
    return Profile(target, dict(plan.memory), received, busy, tuple(steps))
