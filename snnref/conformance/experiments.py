"""Running a kernel again, to learn what its failure depends on: history, layout, values, sizes."""

from __future__ import annotations

import contextlib
import dataclasses
import itertools
import math
from typing import Callable, Iterator

import numpy as np

from snnref.cases import sizes, space
from snnref.cases.case import Array, Case, Setup
from snnref.cases.hard import build
from snnref.conformance.subject import Subject
from snnref.conformance.trial import Trial, run_case
from snnref.diagnosis.words import listed
from snnref.spec import Unsupported, UsageError
from snnref.spec.backend import AXES

#: The most runs that the experiments may take, and the most values of x in all of them.
_RUNS, _VALUES = 90, 3_000_000
_SMALL = (5, 3, 7)
#: Numbers of neurons that no case is likely to have had.
_UNUSUAL = (43, 47, 53, 59, 61, 67, 71, 73, 79, 83, 89, 97)
_RUNNING: space.Row = {space.START: "running"}


class _Spent(Exception):
    """No more runs are allowed, or the kernel declined one."""


class Experiments:
    """Attributes:
    witness: the plainest run that fails as the first did: ordinary, but for its ``triggers``.
    """

    def __init__(
        self, subject: Subject, setup: Setup, failed: Trial, tick: Callable[[], object] = tuple
    ) -> None:
        self.subject, self.setup, self.failed, self.tick = subject, setup, failed, tick
        self.witness = failed
        self.triggers: list[str] = []
        self.runs, self.values = _RUNS if failed.retries is None else 0, _VALUES
        self.row: space.Row | None = None

    def run(self, case: Case, setup: Setup | None = None) -> Trial:
        self.runs, self.values = self.runs - 1, self.values - math.prod(case.shape)
        self.tick()
        if self.runs < 0 or self.values < 0:
            raise _Spent
        try:
            return run_case(self.subject, setup or self.setup, case)
        except (Unsupported, UsageError):
            raise _Spent from None

    def is_alike(self, trial: Trial) -> bool:
        mine, theirs = self.failed.violation, trial.violation
        assert mine is not None
        return theirs is not None and (theirs.rule == "contract") == (mine.rule == "contract")

    def built(self, shape: sizes.Shape, row: space.Row, seed: int = 0) -> Case:
        plain = {k: v for k, v in row.items() if k not in (space.CALLS, space.MEMORY, *AXES)}
        case = build(self.setup, "probe", tuple(shape), plain, seed)
        return dataclasses.replace(case, bias_test=False)

    def is_unrepeatable(self) -> bool:
        """Whether a second run differs from the first by more than rounding explains."""
        violation = self.failed.violation
        if violation is None or self.setup.numerics.rounding == "stochastic":
            return False
        try:
            again = self.run(self.failed.case)
        except _Spent:
            return False
        if again.violation is None or violation.detail or again.violation.detail:
            return again.violation is None
        if again.case.shape != self.failed.case.shape:
            return False
        value = float(np.atleast_1d(again.outputs[violation.output])[violation.index or 0])
        return abs(value - violation.value) > 2 * (violation.high - violation.low)

    def is_stale(self) -> bool:
        """Whether, at sizes that it has never seen, a case passes first and fails after another."""
        steps, batch, size = self.failed.case.shape
        shapes = [sizes.fitted(self.setup, (min(steps, 5), min(batch, 3), n)) for n in _UNUSUAL]
        if len({shape[2] for shape in shapes} - {size}) < len(shapes):
            return False
        row, fresh = dict(self.failed.case.classes), iter(shapes)
        uniform = {space.parameter(name): "equal" for name in self.setup.names.parameters}

        def shows(before: space.Row, seed: int) -> bool:
            used, new = next(fresh), next(fresh)
            calls = (
                (used, before, seed + 3, False),
                (used, row, seed, True),
                (new, row, seed, False),
            )
            return all(self.is_alike(self.run(self.built(*call[:3]))) == call[3] for call in calls)

        try:
            return any(all(shows(own, k) for k in range(3)) for own in (row, {**row, **uniform}))
        except _Spent:
            return False

    def layout(self) -> str:
        """Another order of axes in which ordinary cases pass, if there is one."""
        own = self.setup.accepts.layout
        for order in ("BTN", "TBN", "NBT", "BNT", "TNB", "NTB"):
            setup = dataclasses.replace(
                self.setup, accepts=self.setup.accepts.updated(layout=order)
            )
            cases = (self.built(sizes.fitted(setup, s), _RUNNING) for s in ((9, 3, 14), (6, 5, 4)))
            try:
                if order != own and all(self.run(case, setup).judgement for case in cases):
                    return order
            except _Spent:
                continue
        return ""

    def simplify(self) -> None:
        """Make one input after another ordinary, for as long as the case still fails."""
        found = self.failed.case
        ordinary = self.built(found.shape, _RUNNING)
        try:
            trial = self.run(ordinary)
            if self.is_alike(trial):
                self.witness, self.row = trial, _RUNNING
                return
            inputs, triggers, self.row = dict(found.inputs), [], dict(found.classes)
            for name in filter(self.setup.varies, found.inputs):
                other = self.setup.complete({**inputs, name: ordinary.inputs[name]}, found.shape)
                trial = self.run(Case(found.name, other))
                if self.is_alike(trial):
                    self.witness, inputs = trial, other
                else:
                    triggers.append(name)
            self.triggers = triggers
        except _Spent:
            return

    def values_needed(self) -> str:
        """What is special about the inputs that the failure needs, as in "when every beta is 1"."""
        inputs = self.witness.case.inputs
        if self.row is _RUNNING:
            return self._start_needed()
        ordinary = self.built(self.witness.case.shape, _RUNNING).inputs
        found = [_peculiarity(k, inputs[k], ordinary[k]) for k in self.triggers]
        needed = [inputs[name] for name in self.triggers]
        if (
            len(needed) == 2
            and np.mean(needed[0] == needed[1] if _same_lanes(*needed) else 0) > 0.5
        ):
            return "when {} equals {}".format(*self.triggers)
        return f"when {listed(filter(None, found))}" if any(found) and len(found) <= 2 else ""

    def _start_needed(self) -> str:
        case = self.witness.case
        for name in filter(self.setup.varies, self.setup.names.starts):
            low, high = self.setup.range_of(name)
            inputs = self.setup.complete({**case.inputs, name: 0}, case.shape)
            with contextlib.suppress(_Spent):
                if low <= 0 <= high and not self.is_alike(self.run(Case(case.name, inputs))):
                    return f"when {name} is not 0"
        return ""

    def sizes_needed(self) -> tuple[str, bool]:
        """As in "when neurons is a multiple of 64", and whether that is a sharp rule."""
        if self.row is None:
            return "", False
        try:
            return _Sizes(self).condition()
        except _Spent:
            return "", False


def _same_lanes(one: Array, other: Array) -> bool:
    return one.shape == other.shape or min(one.ndim, other.ndim) < 2


def _peculiarity(name: str, given: Array, ordinary: Array) -> str:
    values, usual = given.astype(np.float64), abs(ordinary.astype(np.float64)).max()
    if (values == values.flat[0]).all() and values.flat[0] in (0, 1):
        return f"{'every ' * (values.size > 1)}{name} is {values.flat[0]:g}"
    if values.size > 1 and (values == values.flat[0]).all():
        return f"{name} is the same everywhere"
    if values.ndim == 3 and not values.any((1, 2)).all():
        return f"{name} is 0 throughout a step"
    top = abs(values).max()
    if top > 16 * usual or top < usual / 64:
        return f"{name} is as {'large' if top > usual else 'small'} as {top:.2g}"
    if values.ndim == 1 and len(values) > 4:
        if np.ptp(values) < 0.05 * top:
            return f"{name} is nearly the same everywhere"
        for special in (0, 1):
            if (values == special).mean() >= 0.1:
                return f"{name} is {special} for some neurons"
        if np.unique(values, return_counts=True)[1].max() >= 0.75 * len(values):
            return f"{name} is the same for most neurons"
    return ""


class _Sizes:
    """Sizes count in the kernel's own multiples."""

    def __init__(self, experiments: Experiments) -> None:
        self.experiments, accepts = experiments, experiments.setup.accepts
        self.units = accepts.multiples
        self.free = [axis for axis in range(3) if accepts.sizes[axis] is None]
        self.shape = [n // unit for n, unit in zip(experiments.failed.case.shape, self.units)]
        self.known: dict[tuple[int, ...], bool] = {}

    def fails(self, changes: dict[int, int], seed: int = 0) -> bool:
        shape = tuple(changes.get(axis, n) * self.units[axis] for axis, n in enumerate(self.shape))
        if (*shape, seed) not in self.known:
            runs = self.experiments
            case = runs.built(shape, runs.row or {}, seed)
            self.known[(*shape, seed)] = runs.is_alike(runs.run(case))
        return self.known[(*shape, seed)]

    def is_edge(self, failing: dict[int, int], passing: dict[int, int]) -> bool:
        """A fault that is merely rare needs many values, and has no edge."""
        return all(self.fails(failing, k) and not self.fails(passing, k) for k in range(3))

    def condition(self) -> tuple[str, bool]:
        if not self.fails({}):
            return "", False
        needed = []
        for axis in sorted(self.free, key=lambda axis: -self.shape[axis]):
            if self.fails({axis: _SMALL[axis]}) and self.fails({axis: 8}):
                self.shape[axis] = _SMALL[axis]
            else:
                needed.append(axis)
        for one, other in itertools.combinations(sorted(needed), 2):
            n = self.shape[one] + 1
            if n == self.shape[other] + 1 and self.is_edge({one: n, other: n}, {one: n}):
                return f"when {AXES[one]} equals {AXES[other]}", True
        found = [
            words for axis in sorted(needed) for words in itertools.islice(self.rules(axis), 1)
        ]
        if found:
            return f"when {listed(found)}", True
        many = [
            f"{self.shape[k] * self.units[k]:,} {_COUNTED[k]}" for k in needed if self.shape[k] > 99
        ]
        return f"in a large case, with {listed(many)}" if many else "", False

    def rules(self, axis: int) -> Iterator[str]:
        n, name, unit = self.shape[axis], AXES[axis], self.units[axis]
        powers = [m for m in (2**k for k in range(1, 13)) if m <= max(n, 8)]
        if n == 1 and self.is_edge({}, {axis: 2}):
            yield f"{name} is {unit}"
        if n > 1 and not self.fails({axis: n + 1}) and not self.fails({axis: n - 1}):
            for m in (m for m in powers if n % m == 0):
                if self.fails({axis: m}) and self.is_edge({axis: 3 * m}, {axis: 3 * m + 1}):
                    yield f"{name} is a multiple of {m * unit:,}"
            if n % 2 == 0 and self.is_edge({}, {axis: n - 1}):
                yield f"{name} is exactly {n * unit:,}"
        if self.fails({axis: _SMALL[axis]}):
            for m in (m for m in powers if m <= 64):
                if not self.fails({axis: m}) and self.is_edge({axis: 3 * m + 1}, {axis: 3 * m}):
                    yield f"{name} is " + ("odd" if m * unit == 2 else f"no multiple of {m * unit}")
            return
        low, high = _SMALL[axis], n
        while high - low > 1:
            guesses = [k for m in powers for k in (m - 1, m, m + 1) if low < k < high]
            middle = guesses[len(guesses) // 2] if guesses else (low + high) // 2
            low, high = (low, middle) if self.fails({axis: middle}) else (middle, high)
        # Rounding errors also pass their bound at some size, but at none that a person chose.
        chosen = (
            any(abs(high - m) <= 2 for m in powers) or not (low % 10 and high % 10) or high % 32 < 2
        )
        if high > 8 and chosen and self.is_edge({axis: high}, {axis: low}):
            yield (
                f"{name} is {high * unit:,} or more"
                if high % 2 == 0
                else f"{name} is over {low * unit:,}"
            )


_COUNTED = ("steps", "samples", "neurons")
