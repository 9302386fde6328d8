"""The program for one layer of a model: blocks of samples and neurons, forward and then back."""

from __future__ import annotations

import functools
from typing import Any, NamedTuple

import numpy as np

from snnref.engine.generated.loop import Access, Loop, loop
from snnref.engine.jit import memory
from snnref.engine.jit.program import Matrix, Program, in_turn, padded
from snnref.engine.jit.simd import LANES
from snnref.engine.kernels.copies import clear, copy
from snnref.engine.kernels.events import VALUES, Operand, accumulate, list_events, product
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
        self._request, self._staged, self._far = request, staged, far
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
        writes, request = {}, self._request
        returned = set(request.model.signature.traces) - request.unwanted
        for place, value in stage.writes.items():
            role, name = role_and_name(place)
            if role != "now" or place in self._remembered:
                writes[place] = self._hoisted(value)
            if role == "now" and name in returned:
                writes[f"output {name}"] = self._hoisted(value)
        return self._loop(writes)

    def _loop(self, writes: dict[str, Node]) -> Loop:
        request, accesses = self._request, []
        for place in Stage(writes).places:
            role = role_and_name(place)[0]
            outer = role in ("input", "output") and not self._staged
            uniform = request.uniform and role in ("parameter", "steady") and place not in writes
            accesses.append(Access(place, outer and request.half, outer and self._far, uniform))
        return loop(tuple(accesses), tuple(writes.items()), request.half)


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


class _Block:
    """Where each place lies for some samples and neurons, and the calls that work on them."""

    def __init__(self, plan: Plan, group: int, b: int, rows: int, n: int, columns: int) -> None:
        self.plan, self.program, self.steps = plan, plan.program, plan.shape[0]
        self.group, self.b, self.rows, self.n, self.columns = group, b, rows, n, columns
        self.width = padded(columns)
        self.places: dict[str, tuple[Matrix, int]] = {}  # with the elements from step to step
        self.first: list[np.ndarray] = []
        self.last: list[np.ndarray] = []

    def calls(self) -> list[np.ndarray]:
        kernels, steps = self.plan.kernels, self.steps
        calls = [self._run(kernels.prologue, rows=1)] if kernels.prologue else []
        passes = [(kernels.schedule.forward, kernels.forward, 1)]
        passes += [(kernels.schedule.backward, kernels.backward, -1)] if kernels.backward else []
        for stages, loops, direction in passes:
            t = np.arange(steps)[::direction]
            if not any(stage.products or stage.outers for stage in stages):
                calls.append(self._run(loops[0], int(t[0]), steps, direction))
                continue
            series = []
            for stage, kernel in zip(stages, loops):
                series.append(self._run(kernel, t, 1, direction))
                series += [call.repeat(steps, 0) for call in self._products(stage)]
            calls.append(in_turn(*series))
        calls += [self._run(kernels.epilogue)] if kernels.epilogue else []
        return self.first + calls + self.last

    def _run(
        self, kernel: Loop, first: Any = 0, steps: int = 1, direction: int = 1, rows: int = 0
    ) -> np.ndarray:
        found = (self._place(access.place) for access in kernel.accesses)
        table = [(at.start, step * at.itemsize, at.stride * at.itemsize) for at, step in found]
        self.plan.tables.append(np.array(table, np.int64))
        address = memory.pointer(self.plan.tables[-1])
        return kernel(first, steps, direction, rows or self.rows, self.width, address)

    def _products(self, stage: Stage) -> list[np.ndarray]:
        def listed(name: str) -> Operand:
            vectors = Operand(self._place(f"vector {name}")[0], self.rows, self.columns)
            operand = vectors.listed(self.program.scratch, VALUES)
            calls.append(list_events(operand))
            return operand

        calls: list[np.ndarray] = []
        for name, matrix, transposed in stage.products:
            side = f"{'matrix' if transposed else 'transposed'} {matrix}"
            weights = panels_of(self.program, side, self.width)
            calls.append(product(listed(name), weights, self._place(f"product {name}")[0]))
        for matrix, rows, columns in stage.outers:
            sums = panels_of(self.program, f"outer {matrix}", self.width, self.group)
            calls.append(accumulate(listed(columns), self._place(f"vector {rows}")[0], sums))
        return calls

    def _place(self, place: str) -> tuple[Matrix, int]:
        if place not in self.places:
            self.places[place] = self._allocate(place)
        return self.places[place]

    def _allocate(self, place: str) -> tuple[Matrix, int]:
        plan, rows, width, (role, name) = self.plan, self.rows, self.width, role_and_name(place)
        if role in ("parameter", "sum"):
            row = self.program.argument(place, plan.width).at(self.group * (role == "sum"), self.n)
            return row._replace(stride=0), 0
        if role == "steady":
            return self.program.scratch(1, width)._replace(stride=0), 0
        if role in ("input", "output"):
            return self._sequence(name, role == "input")
        if role == "now":
            before, step = self._place(f"last {name}")
            return before.at(rows if step else 0), step
        # A state that only the next step reads is overwritten where it lies.
        taped = role == "last" and (plan.full or f"now {name}" in plan.kernels.schedule.taped)
        taped |= role == "kept"
        room = self.program.scratch(rows * (self.steps + 1 if taped else 1), width)
        start = plan.request.model.start_of(name)
        if role == "last" and start in plan.starts:
            self.first.append(copy(self._outer(start), room, rows, self.columns, pad=True))
        elif role in ("last", "later"):
            self.first.append(clear(room, rows))
        elif role == "final":
            self.last.append(copy(room, self._outer(name), rows, self.columns))
        return room, rows * width * taped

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
