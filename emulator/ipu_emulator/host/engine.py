"""The executor, with what a C++ program may ask of it in the middle of a run."""

from __future__ import annotations

import functools
from typing import Any, Callable

import numpy as np

from ipu_emulator.execution import counting
from ipu_emulator.execution.engine import Engine
from ipu_emulator.graph.model import ComputeSet, Graph
from ipu_emulator.graph.program import Leaf, Program, Sequence, leaves
from ipu_emulator.graph.runs import Array, integers
from ipu_emulator.graph.target import FloatingPoint
from ipu_emulator.profiling.steps import Counts, Profile, is_counted, measure


class HostEngine(Engine):
    def __init__(
        self,
        graph: Graph,
        programs: list[Program],
        printer: Callable[[str], None],
        zero: bool,
        **options: Any,
    ) -> None:
        self._printer, self._unwritten = printer, 0 if zero else Engine._unwritten
        super().__init__(graph, programs, **options)
        self.work: list[Leaf] = [node for node in self._image.nodes if is_counted(node)]
        self._counters = integers([self._image.nodes[leaf] // 8 for leaf in self.work])

    def _print(self, text: str) -> None:
        self._printer(text)

    def set_floating_point(self, numerics: FloatingPoint) -> None:
        """Only an engine that was made with stochastic rounding can take any other."""
        self.floating_point = numerics
        self._open().put(self._image.settings, self._image.rounding(numerics))

    def counts(self) -> Array:
        """How often each piece of ``work`` has run."""
        memory = self._open().bytes
        return memory[: len(memory) // 8 * 8].view(np.int64)[self._counters]

    @functools.cached_property
    def _counted_at_rest(self) -> Counts:
        return counting.count_vertices(
            self._plan, Sequence(*self._programs), None, self.floating_point
        )

    @functools.cached_property
    def costs(self) -> Array:
        """The estimated cycles of each piece of ``work``. Ask first outside a run."""
        steps = measure(self._plan, ((leaf, 1) for leaf in self.work), self._counted_at_rest).steps
        return integers([step.compute_cycles + step.exchange_cycles for step in steps])

    def tiles(self, counts: Array) -> set[int]:
        """The tiles that have a vertex in the work that is counted."""
        sets = (self.work[k] for k in np.flatnonzero(counts))
        parts = (part for step in sets if isinstance(step, ComputeSet) for part in step.vertices)
        return {tile for part in parts for tile in part.tiles.tolist()}

    def profile_so_far(self) -> Profile:
        counted = self._count(Sequence(*self._programs))
        return measure(self._plan, zip(self.work, self.counts().tolist()), counted)

    def profile_of_all(self) -> Profile:
        """One run of each program."""
        return measure(self._plan, leaves(Sequence(*self._programs)), self._counted_at_rest)
