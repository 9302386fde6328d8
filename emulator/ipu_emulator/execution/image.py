"""Lay a plan out as the tables that the runtime reads. runtime/image.hpp declares them."""

from __future__ import annotations

import functools
from typing import Any, Sequence

import numpy as np

from ipu_emulator.checks import mask
from ipu_emulator.compiler.reflect import DIRECTIONS, Field
from ipu_emulator.graph import program
from ipu_emulator.graph.runs import Array, Runs, integers, offsets
from ipu_emulator.graph.target import OVERFLOWS, FloatingPoint
from ipu_emulator.graph.tensor import Tensor, Variable
from ipu_emulator.planning.binding import Edges, Group
from ipu_emulator.planning.plan import Plan

_SEQUENCE, _REPEAT, _EXECUTE, _COPY, _HOST, _SWITCH, _WHILE = range(7)
_GROUP_WORDS = 11
_UNCLAIMED, _GIVEN = 0x40, 0x80  # of runtime/marks.hpp
_NUMBERS = (
    *("problem", "group", "vertex", "worker", "site", "write", "kind", "field", "row"),
    *("offset", "bytes", "extent", "element", "detail", "printed"),
)
REPORT = np.dtype([*((n, "i8") for n in _NUMBERS), ("text", "S904"), ("output", "u1", 1 << 20)])


@functools.lru_cache(maxsize=4)  # it takes as long as planning a small graph
def _random_words(entropy: int | tuple[int, ...], count: int) -> Array:
    return np.random.SeedSequence(entropy).generate_state(count, np.uint64)


class Image:
    """The contents of an engine's memory after its variables.

    Attributes:
        blocks: what to write, and where.
        programs, settings, report: the addresses of those tables.
        groups: each group, by the number that a report gives, with its fields in table order.
        objects: the address of each group's vertices.
        entries: the library and position of each class, by the number that a group gives.
        bound: where each group notes that its pointers are set, which a new worker must clear.
        nodes: for each compute set and other program, the address of its count of runs.
        transfers: the copies to and from streams, by the number that the runtime asks for.
        generators: the address of the random state.
    """

    def __init__(self, plan: Plan, programs: Sequence[program.Program]) -> None:
        self.plan = plan
        self.size = plan.graph.extent
        self.blocks: list[tuple[int, Array]] = []
        self.groups: list[tuple[Group, list[Field]]] = []
        self.objects: list[int] = []
        self.bound: list[int] = []
        self._classes = {name: k for k, name in enumerate(plan.compiled)}
        self.entries = list(plan.compiled.values())
        self._most_edges = self._largest_edge = self._scratch = 0
        self.nodes: dict[Any, int] = {}
        self.transfers: list[program.Copy] = []
        self.programs = [self._node(p) for p in programs]
        self.settings = self.report = self.generators = 0

    def finish(
        self, checks: bool, numerics: FloatingPoint, seed: int, timeout: float, placement: int
    ) -> None:
        target = self.plan.graph.target
        self.generators = self._put(self.random_state(seed))
        self.report = self._reserve(REPORT.itemsize, 64)
        self.settings = self._words(
            *self.rounding(numerics),
            *(checks, mask(self.plan.allow)),
            *(target.workers, target.bytes_per_tile, int(min(timeout, 1e9) * 1000), placement),
            *(self._most_edges, self._largest_edge, self._scratch, self.generators, self.report),
        )

    def random_state(self, seed: int | list[int]) -> Array:
        entropy = tuple(seed) if isinstance(seed, list) else seed
        return _random_words(entropy, 8 * self.plan.graph.target.num_tiles)

    @staticmethod
    def rounding(numerics: FloatingPoint) -> Array:
        """The first words of the settings."""
        stochastic, flush = numerics.rounding == "stochastic", numerics.subnormals == "flush"
        return integers([OVERFLOWS.index(numerics.overflow), stochastic, flush])

    def _reserve(self, size: int, alignment: int = 8) -> int:
        address = -(-self.size // alignment) * alignment
        self.size = address + size
        return address

    def _put(self, array: Array, alignment: int = 8) -> int:
        address = self._reserve(array.nbytes, alignment)
        self.blocks.append((address, array))
        return address

    def _words(self, *values: int) -> int:
        return self._put(integers(values))

    def _node(self, step: program.Program) -> int:
        key = step.compute_set if isinstance(step, program.Execute) else step
        if key not in self.nodes:
            self.nodes[key] = self._words(0, *self._operation(step))
        return self.nodes[key]

    def _operation(self, step: program.Program) -> list[int]:
        if isinstance(step, program.Repeat):
            return [_REPEAT, step.count, self._node(step.body)]
        if isinstance(step, program.Sequence):
            return [_SEQUENCE, len(step.steps), *map(self._node, step.steps)]
        if isinstance(step, program.Execute):
            groups = self.plan.steps[step.compute_set].groups
            return [_EXECUTE, len(groups), *map(self._group, groups)]
        if isinstance(step, program.Copy):
            if step.stream:
                self.transfers.append(step)
                return [_HOST, len(self.transfers) - 1]
            size = step.source.size * step.source.dtype.itemsize
            return [_COPY, size, *map(self._side, step.tensors)]
        dtype = step.control.dtype
        address = step.control.runs().starts[0] * dtype.itemsize
        control = [address, dtype.itemsize, dtype.kind == "b"]
        if isinstance(step, program.RepeatWhile):
            return [_WHILE, bool(step.truth), *control, *map(self._node, (step.test, step.body))]
        bits = np.array(list(step.cases), dtype).view(f"u{dtype.itemsize}").astype(np.int64)
        pairs = zip(bits.tolist(), map(self._node, step.cases.values()))
        cases = [word for pair in pairs for word in pair]
        return [_SWITCH, len(step.cases), *control, self._node(step.default), *cases]

    def _side(self, tensor: Tensor) -> int:
        itemsize = tensor.dtype.itemsize
        if not isinstance(tensor.base, Variable):
            starts, lengths = tensor.runs().scaled(itemsize)
            return self._words(len(starts), self._put(starts), self._put(lengths), 0, 0, 0)
        axes = tensor.merged_axes()
        length = axes.pop()[0] if axes and axes[-1][1] == 1 else 1
        extents = self._words(*(extent for extent, _ in axes))
        strides = self._words(*(stride * itemsize for _, stride in axes))
        start = tensor.base.address + tensor.offset * itemsize
        return self._words(0, start, length * itemsize, len(axes), extents, strides)

    def _private(self, field: Field, values: Array) -> Edges:
        """Storage for a vector of plain state, which the runtime treats as an edge."""
        count, size = values.shape
        row = size * values.itemsize
        starts = self._put(values, 64) + np.arange(count if size else 0) * row
        storage = Runs(starts, np.full(len(starts), row))
        return Edges(field, storage, np.full(count, min(size, 1)), np.full(count, size), None)

    def _group(self, group: Group) -> int:
        kind, count = group.compiled.type, len(group.tiles)
        objects = np.zeros((count, kind.size), np.uint8)
        marks = np.full(kind.size, _UNCLAIMED, np.uint8)
        edges = list(group.edges)
        for field, values in group.state:
            if field.inline:
                objects[:, field.offset : field.offset + field.size] = values.view(np.uint8)
            else:
                edges.append(self._private(field, values))
        for field in [e.field for e in edges] + [field for field, _ in group.state]:
            marks[field.offset : field.offset + field.size] |= _GIVEN
        fields = self._words(*(word for e in edges for word in self._field(e)))
        self._make_room(edges, count, kind.size)
        self.objects.append(self._put(objects, 64))
        address = self._words(
            *(len(self.groups), self._classes[kind.name], count, kind.multi, kind.size),
            *(
                self.objects[-1],
                self._put(marks),
                self._put(group.tiles),
                len(edges),
                fields,
                0,
            ),
        )
        self.groups.append((group, [e.field for e in edges]))
        self.bound.append(address + 8 * (_GROUP_WORDS - 1))
        return address

    def _field(self, edges: Edges) -> list[int]:
        field = edges.field
        return [
            *(field.offset, DIRECTIONS.index(field.direction), field.rank),
            *(field.dtype.itemsize, min(field.alignment, 256)),
            0 if edges.rows is None else self._put(offsets(edges.rows)),
            *(self._put(offsets(edges.counts)), *map(self._put, edges.runs)),
            0 if edges.twins is None else self._put(edges.twins),
        ]

    def _make_room(self, fields: list[Edges], count: int, object_bytes: int) -> None:
        """Keep the runtime's working space large enough for any one of these vertices."""
        slots, scratch, largest = np.full(count, 1 + len(fields)), np.zeros(count), object_bytes
        for edges in fields:
            sizes = edges.sizes * edges.field.dtype.itemsize
            largest = max(largest, sizes.max(initial=0))
            if edges.rows is not None:
                slots += edges.rows
                largest = max(largest, 16 * edges.rows.max())
                sizes = np.bincount(edges.vertices(), sizes + 256 + 16, count)
            scratch += sizes + 256
        self._most_edges = max(self._most_edges, int(slots.max()))
        self._largest_edge = max(self._largest_edge, int(largest))
        self._scratch = max(self._scratch, int(scratch.max()))
