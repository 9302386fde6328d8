"""Scoring a staged replay, on the assumption that it finds nothing wrong."""

from __future__ import annotations

import math
from typing import Any

import numpy as np

from snnref.judge.arithmetic import Rounded
from snnref.judge.ball import Array, Ball, Terms
from snnref.judge.block import Block, Where
from snnref.judge.compare import Scorer, grades
from snnref.judge.compiled.machine import Outcome
from snnref.judge.compiled.program import Program
from snnref.judge.compiled.staged import Staged
from snnref.judge.sums import Total, shares


class Tally:
    """Observes as ``scorer`` would. :meth:`commit` then tells it what a run counted."""

    def __init__(self, program: Program, scorer: Scorer) -> None:
        self.program, self.scorer = program, scorer
        #: By output: the counter of each field of its coverage, and the slots of its sums.
        self.counters: dict[str, dict[str, int]] = {}
        self.sums: list[tuple[str, str, int]] = []
        self.marks: dict[str, int] = {}

    def value(self, name: str, at: tuple[slice, ...], allowed: Ball) -> None:
        if name not in self.scorer.outputs:
            return
        program, value = self.program, self._recorded(name, at)
        c = program.lift(allowed.c)
        r: Any = program.lift(allowed.spread)  # staged, where the scorer has an array
        error, size = abs(value - c), abs(c)
        if self.scorer.exact:
            program.assume((r != 0) | (error == 0))
            self._count(name, (r == 0) & (size > 0), exact=r == 0)
            return
        if allowed.risk is not None:
            program.assume(~allowed.risk)
        share, informative, sharp, blind = grades(error, size, r, self.scorer.numerics)
        program.assume((r + size < math.inf) & (share <= 1))
        self._count(
            name,
            informative & ~blind,
            informative=informative,
            blind=informative & blind,
            sharp=sharp,
        )
        self.accumulate(name, "worst", share)
        if name in self.scorer.residuals:
            signed = np.where(sharp, share * np.sign(value - c), 0.0)
            self.accumulate(name, "squares", signed * signed)
            self.accumulate(name, "upward", signed)
            self.accumulate(name, "outward", signed * np.sign(c))

    def spikes(self, at: Where, allowed: Ball, ties: Array | None) -> None:
        program, z = self.program, self._recorded("spikes", at)
        c, r = program.lift(allowed.c), program.lift(allowed.radius)
        known, decided = r < math.inf, r == 0
        legal = (z >= c - r) & (z <= c + r) & (z == np.rint(z))
        if ties is None:
            program.assume(known & legal)
            counts = {"informative": known, "blind": ~decided, "sharp": decided}
        else:
            program.assume(~known | legal)
            counts = {"exact": decided, "ties": ties}
        self._count("spikes", decided & (z > 0), **counts)

    def accumulate(self, name: str, field: str, value: Any) -> None:
        slot = self.program.slot(np.inf if field == "quantum" else 0.0)
        combine: Any = {"worst": np.maximum, "quantum": np.minimum}.get(field, np.add)
        self.program.carry(slot, combine(slot, value))
        self.sums.append((name, field, slot.detail))

    def commit(self, block: Block, outcome: Outcome, totals: dict[str, Total]) -> None:
        scorer, counts = self.scorer, outcome.counts
        for name, counters in self.counters.items():
            coverage = scorer.coverage[name]
            for field, k in counters.items():
                setattr(coverage, field, getattr(coverage, field) + int(counts[:, k].sum()))
            if name in scorer.residuals and not scorer.exact:
                scorer.residuals[name].count += int(counts[:, counters["sharp"]].sum())
            marked = counts[1:, self.marks[name]] > 0
            if name == "spikes":
                decided = counts[1:, counters["exact" if scorer.exact else "sharp"]]
                marked &= 2 * decided >= math.prod(block.lanes)
            if name in scorer.sharp:
                scorer.sharp[name] |= marked
        for name, field, slot in self.sums:
            found = outcome.slots[slot]
            if name in totals:
                totals[name].absorb(field, found[None], block.neurons)
            elif field == "worst":
                scorer.coverage[name].worst = max(scorer.coverage[name].worst, float(found.max()))
            else:
                residuals = scorer.residuals[name]
                setattr(residuals, field, getattr(residuals, field) + float(found.sum()))

    def _recorded(self, name: str, at: tuple[slice, ...]) -> Staged:
        array = self.scorer.outputs[name]
        found = self.program.trace(array) if array.ndim == 3 else array[at][None].astype(np.float64)
        return self.program.lift(found).astype(np.float64)

    def _count(self, name: str, marked: Any, **fields: Any) -> None:
        self.counters[name] = {field: self.program.count(lanes) for field, lanes in fields.items()}
        self.marks[name] = self.program.count(marked)


class StagedTotal(Total):
    """A parameter's gradient, summed lane by lane."""

    def __init__(self, tally: Tally, name: str) -> None:
        super().__init__((0,))
        self.tally, self.name = tally, name

    def add(
        self, arithmetic: Rounded, terms: Terms, shape: tuple[int, ...], neurons: slice
    ) -> None:
        for field, share in shares(arithmetic, terms).items():
            self.tally.accumulate(self.name, field, share)
