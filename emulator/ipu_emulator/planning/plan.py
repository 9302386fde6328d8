"""Everything that is decided before a graph runs: its classes, its static checks, its memory."""

from __future__ import annotations

from typing import Sequence

import numpy as np

from ipu_emulator.compiler.build import Mode
from ipu_emulator.compiler.cache import compile_vertices
from ipu_emulator.compiler.reflect import Field
from ipu_emulator.errors import GraphError, TileMemoryError, host_line
from ipu_emulator.graph import runs
from ipu_emulator.graph.model import ComputeSet, Graph
from ipu_emulator.graph.program import Copy, Leaf, Program, leaves
from ipu_emulator.graph.runs import Array, Runs, integers, offsets
from ipu_emulator.graph.tensor import Tensor
from ipu_emulator.planning.binding import Edges, Group, bind
from ipu_emulator.planning.mapping import TileMap, element_at, variable_at

_VERTEX_HEADER = 4  # bytes; the sizes of vertex state here are estimates for the IPU, not the host


def _pointer_bytes(field: Field) -> int:
    return 8 if field.layout == "SPAN" else 4


class Step:
    """The edges of a compute set, and all their runs in one list with the writes first."""

    def __init__(self, compute_set: ComputeSet, groups: list[Group]) -> None:
        self.compute_set, self.groups = compute_set, groups
        fields = [(group, edges) for group in groups for edges in group.edges]
        self.fields = sorted(fields, key=lambda pair: pair[1].field.direction == "input")
        self.runs = runs.join([edges.runs for _, edges in self.fields])
        self.firsts = offsets(integers([len(edges.runs.starts) for _, edges in self.fields]))
        self.writes = self.firsts[sum(e.field.direction != "input" for _, e in self.fields)]
        nothing = [integers([])]
        self.counts = np.concatenate(nothing + [edges.counts for _, edges in self.fields])
        tiles = [g.tiles if e.rows is None else np.repeat(g.tiles, e.rows) for g, e in self.fields]
        self.tiles = np.repeat(np.concatenate(nothing + tiles), self.counts)

    def owner(self, run: int, address: int) -> tuple[Group, Edges, int, int | tuple[int, int]]:
        """The group, field, tile and index of an address in one of the runs."""
        k = int(np.searchsorted(self.firsts, run, "right")) - 1
        group, edges = self.fields[k]
        vertex, index = edges.locate(run - self.firsts[k], address)
        return group, edges, int(group.tiles[vertex]), index

    def error(self, check: str, problem: str, address: int, *involved: int) -> GraphError:
        """An error about one element, which describes each of the runs that touch it."""
        owners = [self.owner(run, address) for run in involved]
        uses = " and ".join(
            f"{edges.field.direction} {edges.field.name}{subscript(index)} of "
            f"{group.compiled.type.name} on tile {tile}"
            for group, edges, tile, index in owners
        )
        group, edges, tile, index = owners[0]
        element = element_at(self.compute_set.graph, address)
        return GraphError(
            f"compute set {self.compute_set.name!r}: {element} {problem}: it is {uses}"
            + host_line(group.added_at),
            check=check,
            vertex=group.compiled.type.name,
            field=edges.field.name,
            index=index,
            tile=tile,
        )

    def reads_in_place(self) -> Array:
        """For each run, whether it is read by the vertex that writes it."""
        for group in self.groups:
            group.find_twins()
        marks = [
            np.zeros(len(e.counts), bool) if e.twins is None else e.twins >= 0
            for _, e in self.fields
        ]
        return np.repeat(np.concatenate(marks), self.counts)

    def buffers(self, tile_map: TileMap) -> Array:
        """Bytes on each tile for the edges that cannot be used where they lie."""
        low = tile_map.holdings.rank(self.tiles, self.runs.starts)
        high = tile_map.holdings.rank(self.tiles, self.runs.starts + self.runs.lengths)
        edge = np.repeat(np.arange(len(self.counts)), self.counts)
        apart = high - low != self.runs.lengths
        apart[1:] |= (low[1:] != high[:-1]) & (edge[1:] == edge[:-1])
        moved = np.bincount(edge, apart, len(self.counts))[edge] > 0
        tiles, needed = tile_map.distinct(self.tiles[moved], self.runs.take(moved))
        return tile_map.per_tile(tiles, needed.lengths)


def subscript(index: int | tuple[int, int] | None) -> str:
    if index is None:
        return ""
    return "".join(f"[{k}]" for k in (index if isinstance(index, tuple) else (index,)))


def _owners(leaf: Leaf) -> list[Graph]:
    if isinstance(leaf, Copy):
        return [leaf.source.graph, leaf.destination.graph]
    return [leaf.graph if isinstance(leaf, ComputeSet) else leaf.control.graph]


class Plan:
    """A checked graph. ``memory`` has the bytes on each tile, by what they are for."""

    def __init__(
        self,
        graph: Graph,
        programs: Sequence[Program],
        mode: Mode,
        allow: frozenset[str] = frozenset(),
    ) -> None:
        self.graph, self.allow = graph, allow
        used = dict.fromkeys(leaf for program in programs for leaf, _ in leaves(program))
        for leaf in used:
            if any(owner is not graph for owner in _owners(leaf)):
                raise GraphError(f"{leaf} belongs to another graph")
        self.tile_map = TileMap(graph)
        sets = [leaf for leaf in used if isinstance(leaf, ComputeSet)]
        names = (part.name for compute_set in sets for part in compute_set.vertices)
        self.compiled = compile_vertices(graph.codelets, names, mode)
        lenient = mode.checks or mode.counts
        self.steps = {s: Step(s, bind(s, self.compiled, lenient)) for s in sets}

        constants = [v for v in graph.variables if v.constant and v.size]
        self._constants = Runs(
            integers([v.address for v in constants]), integers([v.bytes for v in constants])
        )
        for step in self.steps.values():
            self._check_step(step)
        for copy in used:
            if isinstance(copy, Copy) and isinstance(copy.destination, Tensor):
                reads = runs.join([source.footprint() for source in copy.tensors[:-1]])
                self._check_write("a Copy", copy.destination, reads)
        for handle, tensor in graph.host_writes.items():
            self._check_write(f"the host write {handle!r}", tensor, runs.join([]))
        self.memory = self._memory()
        if "memory" not in allow:
            self._check_memory()

    def _check_step(self, step: Step) -> None:
        writes = step.runs.take(slice(step.writes))
        if "conflict" not in self.allow:
            self._check_conflicts(step, writes)
        clash = runs.first_overlap(self._constants, writes)
        if clash:
            run = clash[2] - len(self._constants.starts)
            raise step.error("constant", "is a constant, but is written", clash[0], run)

    def _check_conflicts(self, step: Step, writes: Runs) -> None:
        reads = step.runs.take(slice(step.writes, None))
        clash = runs.first_overlap(writes, reads)
        if clash and "in-place" in self.allow:  # the runtime watches the order of such reads
            kept = ~step.reads_in_place()[step.writes :]
            clash = runs.first_overlap(writes, Runs(reads.starts * kept, reads.lengths * kept))
        if clash:
            twice = clash[2] < step.writes
            problem = "is written twice" if twice else "is written, and read through another edge"
            raise step.error("conflict", problem, *clash)

    def _check_write(self, what: str, tensor: Tensor, reads: Runs) -> None:
        writes = tensor.footprint()
        if "conflict" in self.allow:
            writes, reads = runs.union(writes), runs.join([])
        elif writes.lengths.sum() != tensor.size * tensor.dtype.itemsize:
            raise GraphError(f"{what} writes to a broadcast view, {tensor}", check="conflict")
        clash = runs.first_overlap(writes, runs.join([reads, self._constants]))
        if clash:
            variable, element = variable_at(self.graph, clash[0]), element_at(self.graph, clash[0])
            if variable.constant:
                raise GraphError(f"{what} writes to the constant {element}", check="constant")
            problem = "twice" if clash[2] < len(writes.starts) else "and also reads it"
            raise GraphError(f"{what} writes {element} {problem}", check="conflict")

    def _memory(self) -> dict[str, Array]:
        tile_map = self.tile_map
        variables = tile_map.per_tile(tile_map.tiles, tile_map.runs.lengths)
        state, buffers = np.zeros_like(variables), np.zeros_like(variables)
        for step in self.steps.values():
            np.maximum(buffers, step.buffers(tile_map), out=buffers)
            for group in step.groups:
                fields = group.compiled.type.fields.values()
                fixed = sum(
                    f.size if f.inline else 8 if f.rank == 2 else _pointer_bytes(f) for f in fields
                )
                fixed += sum(values[0].nbytes for field, values in group.state if not field.inline)
                sizes = np.full(len(group.tiles), _VERTEX_HEADER + fixed)
                for edges in group.edges:
                    sizes += 0 if edges.rows is None else edges.rows * _pointer_bytes(edges.field)
                state += tile_map.per_tile(group.tiles, sizes)
        return {"variables": variables, "vertex_state": state, "exchange_buffers": buffers}

    def _check_memory(self) -> None:
        total: Array = sum(self.memory.values())
        tile, limit = int(total.argmax()), self.graph.target.bytes_per_tile
        if total[tile] <= limit:
            return
        shares = ", ".join(f"{k.replace('_', ' ')} {v[tile]:,}" for k, v in self.memory.items())
        largest = ", ".join(f"{name} ({size:,})" for size, name in self.tile_map.largest(tile)[:5])
        raise TileMemoryError(
            f"tile {tile} needs {total[tile]:,} bytes of memory but has {limit:,}: {shares}. "
            f"Its largest tensors are {largest or 'none'}. "
            f"{np.count_nonzero(total > limit)} tile(s) are too full.",
            check="memory",
            tile=tile,
        )
