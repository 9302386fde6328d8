"""The program for one layer of a model: blocks of samples and neurons, forward and then back."""

from __future__ import annotations

import abc
import functools
from typing import Any, NamedTuple

import numpy as np

from snnref.engine.generated.loop import Access, Loop, loop
from snnref.engine.jit import memory
from snnref.engine.jit.program import Matrix, Program, in_turn, padded
from snnref.engine.jit.simd import LANES
from snnref.engine.kernels.copies import clear, copy
from snnref.engine.kernels.events import VALUES, Operand, Panels, accumulate, list_events, product
from snnref.engine.layer_plan import is_far, panels_of, share_out
from snnref.tracing.graph import Node, leaf, replacing, total
from snnref.tracing.model import Model
from snnref.tracing.printing.schedule import Schedule, Stage, role_and_name, steady_parts


class Request(NamedTuple):
    """What a layer's kernels depend on, beside its size.

    Attributes:
        absent: the parameters and cotangents that nobody gave. Their values are compiled in.
        uniform: whether every parameter has one value for the layer.
        gradients: the inputs to differentiate.
        unwanted: the traces that nobody asked for, which are not written.
    """

    model: Model
    absent: frozenset[str]
    uniform: bool
    gradients: tuple[str, ...]
    half: bool
    unwanted: frozenset[str] = frozenset()


class Kernels:
    """A schedule, with loops for what happens once: before the steps, and after them."""

    def __init__(self, request: Request, staged: bool, far: bool) -> None:
        self.request, self._staged, self._far = request, staged, far
        model, names = request.model, request.model.signature
        constants = {name: names.neutral(name) for name in request.absent}
        self.schedule = schedule = Schedule(model, constants, request.gradients)
        stages = (*schedule.forward, *schedule.backward)
        parts = steady_parts(value for stage in stages for value in stage.writes.values())
        steady = {f"steady {k}": value for k, value in enumerate(parts)}
        self._hoisted = replacing({value: leaf(place) for place, value in steady.items()})
        read = [role_and_name(place) for stage in stages for place in stage.reads]
        self._remembered = {f"now {name}" for role, name in read if role in ("last", "now")}
        self.prologue = self._loop(steady) if steady else None
        self.forward = [self._stage(stage) for stage in schedule.forward]
        self.backward = [self._stage(stage) for stage in schedule.backward]
        starts = {
            f"final grad_{name}": total(
                leaf(f"later {k}") for k in schedule.carried if model.start_of(k) == name
            )
            for name in names.starts
            if name in request.gradients
        }
        self.epilogue = self._loop(starts) if starts else None

    def _stage(self, stage: Stage) -> Loop:
        writes, request = {}, self.request
        returned = set(request.model.signature.traces) - request.unwanted
        for place, value in stage.writes.items():
            role, name = role_and_name(place)
            if role != "now" or place in self._remembered:
                writes[place] = self._hoisted(value)
            if role == "now" and name in returned:
                writes[f"output {name}"] = self._hoisted(value)
        return self._loop(writes)

    def _loop(self, writes: dict[str, Node]) -> Loop:
        request, accesses = self.request, []
        for place in Stage(writes).places:
            role = role_and_name(place)[0]
            outer = role in ("input", "output") and not self._staged
            uniform = request.uniform and role in ("parameter", "steady") and place not in writes
            packed = (outer and request.half) or self.is_half_tape(place)
            accesses.append(Access(place, packed, outer and self._far, uniform))
        return loop(tuple(accesses), tuple(writes.items()), request.half)

    def is_half_tape(self, place: str) -> bool:
        """A step stores its traces rounded, so 16 bits hold them whole."""
        role, name = role_and_name(place)
        return (
            self.request.half and role in ("last", "now") and f"now {name}" in self.schedule.taped
        )


_kernels = functools.lru_cache(maxsize=256)(Kernels)


class Plan:
    """Plans a request for x of ``shape``, given the starting states in ``starts``.

    The program takes each sequence and starting state under its name, and writes the gradients of
    ``scalars``, the starting states that are one value, in fp32. It also takes ``parameter NAME``
    as a padded row; ``sum NAME``, with a row for each group; ``matrix NAME`` and ``transposed
    NAME`` in panels; and for each group the ``outer NAME`` that sum to a gradient's transpose.
    """

    def __init__(
        self, request: Request, shape: tuple[int, ...], starts: frozenset[str],
        scalars: frozenset[str], flush: bool,
    ) -> None:  # fmt: skip
        self.request, self.shape, self.starts, self.scalars = request, shape, starts, scalars
        self.program, self.width = Program(flush), padded(shape[2])
        self.itemsize, self.full = 2 if request.half else 4, bool(request.model.signature.matrices)
        self.staged = bool(shape[2] % LANES)  # ragged rows pass through scratch as padded fp32
        far = not self.staged and is_far(shape, self.itemsize)
        self.kernels = _kernels(request, self.staged, far)
        self.tables: list[np.ndarray] = []  # the calls hold their addresses
        tapes = max(len(self.kernels.schedule.taped), 1)
        self.groups, tasks = share_out(shape, tapes, far, self.full)
        self.program.stage([[call for at in task for call in self._block(*at)] for task in tasks])

    def _block(self, *block: int) -> list[np.ndarray]:
        with self.program.scope():
            return _Block(self, *block).calls()


class Sweeps(abc.ABC):
    """The calls that take a block of samples through its steps, and where each place lies.

    ``shape`` is its steps, samples and neurons, and ``width`` the length of a padded row. The
    caller keeps ``tables`` alive. A subclass supplies whatever outlives the block.
    """

    def __init__(
        self, program: Program, kernels: Kernels, tables: list[np.ndarray],
        shape: tuple[int, int, int], width: int,
    ) -> None:  # fmt: skip
        self.program, self.kernels, self.tables, self.width = program, kernels, tables, width
        self.steps, self.rows, self.columns = shape
        self.places: dict[str, tuple[Matrix, int]] = {}  # with the elements from step to step
        self.first: list[np.ndarray] = []  # calls that fill places before they are first read

    @abc.abstractmethod
    def _row(self, place: str) -> Matrix:
        """A place with one value for each neuron, such as a parameter or its sum."""

    @abc.abstractmethod
    def _matrix(self, name: str, transposed: bool) -> Panels:
        """What a row of vectors is multiplied by, for a product with a matrix or its transpose."""

    @abc.abstractmethod
    def _sums(self, name: str) -> Panels:
        """Where the transpose of a matrix's gradient is summed."""

    def forward(self) -> list[np.ndarray]:
        kernels = self.kernels
        calls = [self._run(kernels.prologue, rows=1)] if kernels.prologue else []
        return self._prepared([*calls, self._sweep(kernels.schedule.forward, kernels.forward, 1)])

    def backward(self) -> list[np.ndarray]:
        kernels = self.kernels
        calls = [self._sweep(kernels.schedule.backward, kernels.backward, -1)]
        calls += [self._run(kernels.epilogue)] if kernels.epilogue else []
        return self._prepared(calls)

    def _prepared(self, calls: list[np.ndarray]) -> list[np.ndarray]:
        first, self.first = self.first, []
        return first + calls

    def _sweep(self, stages: list[Stage], loops: list[Loop], direction: int) -> np.ndarray:
        t = np.arange(self.steps)[::direction]
        if not any(stage.products or stage.outers for stage in stages):
            return self._run(loops[0], int(t[0]), self.steps, direction)
        series = []
        for stage, kernel in zip(stages, loops):
            series.append(self._run(kernel, t, 1, direction))
            series += [call.repeat(self.steps, 0) for call in self._products(stage)]
        return in_turn(*series)

    def _run(
        self, kernel: Loop, first: Any = 0, steps: int = 1, direction: int = 1, rows: int = 0
    ) -> np.ndarray:
        found = (self._place(access.place) for access in kernel.accesses)
        table = [(at.start, step * at.itemsize, at.stride * at.itemsize) for at, step in found]
        self.tables.append(np.array(table, np.int64))
        address = memory.pointer(self.tables[-1])
        return kernel(first, steps, direction, rows or self.rows, self.width, address)

    def _products(self, stage: Stage) -> list[np.ndarray]:
        def listed(name: str) -> Operand:
            vectors = Operand(self._place(f"vector {name}")[0], self.rows, self.columns)
            operand = vectors.listed(self.program.scratch, VALUES)
            calls.append(list_events(operand))
            return operand

        calls: list[np.ndarray] = []
        for name, matrix, transposed in stage.products:
            weights = self._matrix(matrix, transposed)
            calls.append(product(listed(name), weights, self._place(f"product {name}")[0]))
        for matrix, rows, columns in stage.outers:
            sums = self._sums(matrix)
            calls.append(accumulate(listed(columns), self._place(f"vector {rows}")[0], sums))
        return calls

    def _place(self, place: str) -> tuple[Matrix, int]:
        if place not in self.places:
            self.places[place] = self._allocate(place)
        return self.places[place]

    def _allocate(self, place: str) -> tuple[Matrix, int]:
        kernels, rows, width, (role, name) = (
            self.kernels,
            self.rows,
            self.width,
            role_and_name(place),
        )
        if role in ("parameter", "sum", "mask"):
            return self._row(place)._replace(stride=0), 0
        if role == "steady":
            return self.program.scratch(1, width)._replace(stride=0), 0
        if role == "now":
            before, step = self._place(f"last {name}")
            return before.at(rows if step else 0), step
        # A state that only the next step reads is overwritten where it lies.
        staged = bool(kernels.request.model.signature.matrices)
        taped = role == "last" and (staged or f"now {name}" in kernels.schedule.taped)
        taped |= role == "kept"
        itemsize = 2 if kernels.is_half_tape(place) else 4
        room = self.program.scratch(rows * (self.steps + 1 if taped else 1), width, itemsize)
        if role == "last":
            self.first.append(self._start(name, room))
        elif role == "later":
            self.first.append(clear(room, rows))
        return room, rows * width * taped

    def _start(self, state: str, room: Matrix) -> np.ndarray:
        return clear(room, self.rows)


class _Block(Sweeps):
    """Some samples and neurons of a plan's arguments."""

    def __init__(self, plan: Plan, group: int, b: int, rows: int, n: int, columns: int) -> None:
        shape = (plan.shape[0], rows, columns)
        super().__init__(plan.program, plan.kernels, plan.tables, shape, padded(columns))
        self.plan, self.group, self.b, self.n = plan, group, b, n
        self.last: list[np.ndarray] = []

    def calls(self) -> list[np.ndarray]:
        calls = self.forward() + (self.backward() if self.kernels.backward else [])
        return calls + self.last

    def _row(self, place: str) -> Matrix:
        row = self.group * place.startswith("sum ")
        return self.program.argument(place, self.plan.width).at(row, self.n)

    def _matrix(self, name: str, transposed: bool) -> Panels:
        side = "matrix" if transposed else "transposed"
        return panels_of(self.program, f"{side} {name}", self.width)

    def _sums(self, name: str) -> Panels:
        return panels_of(self.program, f"outer {name}", self.width, self.group)

    def _allocate(self, place: str) -> tuple[Matrix, int]:
        role, name = role_and_name(place)
        if role in ("input", "output"):
            return self._sequence(name, role == "input")
        room, step = super()._allocate(place)
        if role == "final":
            self.last.append(copy(room, self._outer(name), self.rows, self.columns))
        return room, step

    def _start(self, state: str, room: Matrix) -> np.ndarray:
        start = self.plan.request.model.start_of(state)
        if start not in self.plan.starts:
            return super()._start(state, room)
        return copy(self._outer(start), room, self.rows, self.columns, pad=True)

    def _outer(self, name: str) -> Matrix:
        itemsize = 4 if name in self.plan.scalars else self.plan.itemsize
        return self.program.argument(name, self.plan.shape[2], itemsize).at(self.b, self.n)

    def _sequence(self, name: str, given: bool) -> tuple[Matrix, int]:
        (steps, batch, count), rows = self.plan.shape, self.rows
        if not self.plan.staged:
            return self._outer(name), batch * count
        room, sample = self.program.scratch(steps * rows, self.width), np.arange(rows)
        near = room.at(sample)._replace(stride=rows * self.width)
        far = self._outer(name).at(sample)._replace(stride=batch * count)
        if given:
            self.first.append(copy(far, near, steps, self.columns, pad=True))
        else:
            self.last.append(copy(near, far, steps, self.columns))
        return room, rows * self.width
