"""Adding trials up to a verdict: a pass must be earned for every output."""

from __future__ import annotations

import collections
from typing import Any

import numpy as np

from snnref.cases import hard, space
from snnref.cases.case import Case, Setup
from snnref.cases.integer import sweep
from snnref.conformance.result import NOT_RETURNED, NOT_VARIED, Failure, Result
from snnref.conformance.trial import Trial, judged
from snnref.judge.integer_replay import rails
from snnref.judge.verdict import Coverage
from snnref.spec.backend import AXES

#: 1.1, less one rounding in the narrowest format.
_CANARY = 1.09
#: Canaries cost three more judgements for each output, so they fly on the smaller cases first.
_SMALL = 2000
#: A run of more steps than this must be judged sharply from end to end.
_LONG = 64


class Evidence:
    def __init__(self, setup: Setup, backend: str, where: str) -> None:
        self.setup = setup
        self.result = Result(
            backend, where, setup.neuron, setup.numerics, setup.neuron_name, model=setup.model
        )
        self.proven: set[str] = set()
        self.unbiased: set[str] = set()
        self.returned: collections.Counter[str] = collections.Counter()
        self.witnesses: dict[str, Trial] = {}
        #: For each sequence, the most steps over which it was judged sharply throughout.
        self.seen_for: collections.Counter[str] = collections.Counter()
        self.shapes: list[tuple[int, ...]] = []
        self.fired = False
        self.rails: set[str] = set()
        #: The pairs of classes in the cases that were judged, and in those that were declined.
        self.pairs: set[Any] = set()
        self.lost: set[Any] = set()

    def count(self, trial: Trial) -> None:
        result = self.result
        result.cases += 1
        self.rails |= trial.judgement.rails
        for name, coverage in trial.judgement.outputs.items():
            result.outputs.setdefault(name, Coverage()).merge(coverage)
        if trial.violation:
            result.failure = result.failure or Failure(trial, trial)

    def add(self, trial: Trial) -> None:
        """Count a trial, and see what it proves."""
        self.count(trial)
        judgement, steps = trial.judgement, trial.case.shape[0]
        if trial.violation:
            return
        self.shapes.append(trial.case.shape)
        self.pairs |= space.pairs_of(trial.case.classes)
        self.fired |= bool(trial.outputs["spikes"].any())
        self.unbiased |= judgement.unbiased
        for name in judgement.throughout:
            self.seen_for[name] = max(self.seen_for[name], steps)
        if not trial.case.chunks:  # joined chunks have no gradients
            self.returned.update(trial.outputs.keys() & self.setup.names.outputs)
        for name, coverage in judgement.outputs.items():
            if name in self.proven or not self._may_prove(name, coverage):
                continue
            if not trial.outputs[name].any():
                continue
            if trial.case.inputs["x"].size > _SMALL:
                self.witnesses.setdefault(name, trial)
            elif self._rejects_canaries(trial, name):
                self.proven.add(name)

    def _may_prove(self, name: str, coverage: Coverage) -> bool:
        """Whether the canaries would mean something.

        A sequence's bounds move with its own values, so there some must be sharp by themselves.
        """
        sharp = coverage.sharp
        if name in self.setup.names.gradients and self.setup.names.axes(name) != "TBN":
            sharp = coverage.informative - coverage.blind
        return bool(sharp + coverage.exact) and (
            coverage.mostly_seen or 10 * sharp >= coverage.elements
        )

    def decline(self, reason: str, case: Case) -> None:
        self.result.declined[reason] = self.result.declined.get(reason, 0) + 1
        self.lost |= space.pairs_of({**case.classes, "": ""})

    def conclude(self) -> Result:
        result = self.result
        result.doubts, result.notes = [] if result.cases else ["no case was judged"], []
        if result.failure or not result.cases:
            return result
        for name in set(self.witnesses) - self.proven:
            if self._rejects_canaries(self.witnesses[name], name):
                self.proven.add(name)
        result.doubts += self._doubts_about_cases() + self._doubts_about_outputs()
        result.unmet = [text for text in map(self._unmet, self.setup.accepts.require) if text]
        result.covered = self._covered()
        self.annotate()
        return result

    def _doubts_about_cases(self) -> list[str]:
        result, doubts = self.result, []
        declined = sum(result.declined.values())
        if declined > result.cases:
            doubts.append(
                f"{declined} of {declined + result.cases} cases were declined: say what the kernel "
                "accepts (steps, batch, neurons, multiple_of, ranges), and cases are made to fit"
            )
        aimed = {(space.AIM, "exact"), (space.AIM, "ties")}
        if not result.outputs["spikes"].ties and any(pair[1] in aimed for pair in self.lost):
            doubts.append("the cases with ties were declined, so > and >= were not told apart")
        if not self.fired:
            doubts.append(
                "no case had a spike: choose pins and ranges under which the neuron fires"
            )
        return doubts

    def _doubts_about_outputs(self) -> list[str]:
        setup, doubts = self.setup, []
        for name, count in self.returned.items():
            if count < self.returned["spikes"]:
                doubts.append(f"{name} is in only {count} of {self.returned['spikes']} results")
            if name[len("grad_") :] in setup.untraced:
                doubts.append(
                    f"{name} cannot be judged, since a pin's function of {name[len('grad_') :]} "
                    "cannot be traced: write it with snnref.ops"
                )
        longest = max(shape[0] for shape in self.shapes)
        for name in (name for name in self.result.outputs if not self._is_always_zero(name)):
            if name not in self.proven:
                doubts.append(
                    f"no case could tell {name} from zeros, or from 1.1 times itself: "
                    "check it in a wider format, and leave it out in this one"
                )
            elif setup.names.axes(name) == "TBN" and longest > max(_LONG, 2 * self.seen_for[name]):
                hidden = [k for k in setup.names.states if k not in self.result.outputs]
                remedy = f"return {' and '.join(hidden)}" if hidden else "use a wider format"
                doubts.append(
                    f"{name} was judged throughout only in runs of up to {self.seen_for[name]:,} "
                    f"steps, and the bounds were blind in those of {longest:,}: {remedy}, "
                    "or fix the number of steps"
                )
        return doubts

    def _is_always_zero(self, name: str) -> bool:
        coverage = self.result.outputs[name]
        return not coverage.informative and 2 * coverage.overflowed < coverage.elements

    def _unmet(self, name: str) -> str:
        if name == "ties":
            tied = self.result.outputs["spikes"].ties
            return "" if tied else "ties are required, but no exact tie was reached"
        if name == "rounding":
            return "" if self.unbiased else "rounding is required, but its bias could not be tested"
        if name not in self.result.outputs:
            return f"{name} is required, but it was not returned"
        judged = name in self.proven or self._is_always_zero(name)
        return "" if judged else f"{name} is required, but no case judged it sharply"

    def _covered(self) -> str:
        """One line on what the verdict rests on, and on what it does not."""
        setup = self.setup
        steps, batch, size = (max(shape[axis] for shape in self.shapes) for axis in range(3))
        counts = {"step": steps, "sample": batch, "neuron": size}
        lanes = max(shape[1] * shape[2] for shape in self.shapes)
        summed = any(setup.names.axes(name) in ("N", "NN") for name in self.result.outputs)
        sizes = [f"{count:,} {unit}{'s' * (count != 1)}" for unit, count in counts.items()]
        fixed = [axis for axis in AXES if getattr(setup.accepts, axis)]
        planned = set().union(*(space.pairs_of(row) for _, row in hard.planned(setup).values()))
        reached = len(planned & self.pairs)
        how = "every pair" if hard.is_paired(setup) else "each one, and some pairs,"
        how = how if reached == len(planned) else f"{reached:,} of {len(planned):,} pairs"
        gaps = [f"any other size of {' or '.join(fixed)}"] if fixed else []
        gaps += [] if setup.accepts.strict else ["non-contiguous arrays (see strict)"]
        gaps += [] if self.unbiased or setup.names.integer else ["rounding that errs one way"]
        gaps += ["sums over many steps"] if summed and steps <= _LONG else []
        gaps += [] if setup.chunked else ["runs in several calls"]
        plan = sweep.sweep_of(setup) if setup.names.integer else None
        parts = {
            pair for pair in self.pairs if (space.AIM, "sweep") in pair and pair[1][0] == sweep.PART
        }
        swept = f"{plan.words}; " if plan and len(parts) == plan.cases else ""
        return (
            (f"covered {how} of the classes of sizes and values, " if reached else "covered ")
            + "up to {}, {}, {} and {:,} samples x neurons; ".format(*sizes, lanes)
            + swept
            + f"not covered: {', '.join([*gaps, 'larger sizes', 'values outside the ranges'])}"
        )

    def annotate(self) -> None:
        """Say what the trials left open."""
        result, setup = self.result, self.setup
        if result.hidden:
            hidden = " and ".join(result.hidden)
            weakness = "the bounds grow from step to step"
            if setup.names.integer:
                weakness = "an error there shows only if it changes what was returned"
            result.notes.append(f"weaker grade: without {hidden}, {weakness}")
        if setup.names.integer:
            unreached = [words for words in rails(setup.model) if words not in self.rails]
            result.notes += [f"no value ran past {'; nor '.join(unreached)}"] if unreached else []
        if not result.outputs["spikes"].ties:
            result.notes.append("no exact tie was reached, so > and >= were not told apart")
        if result.missing:
            result.notes.append(f"{NOT_RETURNED}: {', '.join(result.missing)}")
        fixed = [name for name in setup.names.inputs if not setup.varies(name)]
        if fixed:
            result.notes.append(f"{NOT_VARIED}: {', '.join(fixed)}")

    def _rejects_canaries(self, trial: Trial, name: str) -> bool:
        """Whether the judge fails this output when it is zeroed, and when it is scaled either way.

        If it were a legal output times 1.1 or more, scaling it down would give a legal one too.
        """
        names = self.setup.names
        needed = {name, *names.traces, *(["grad_x"] if name in names.gradients else [])}
        kept = {key: array for key, array in trial.outputs.items() if key in needed}
        values = trial.outputs[name].astype(np.float64)
        # A subnormal sum is too coarse to be scaled back. A sequence must be scaled as a whole,
        # since each step is held to the one beside it.
        coarse = abs(values) < self.setup.numerics.format.smallest_normal
        factor = np.where(coarse & (names.axes(name) != "TBN"), 1, _CANARY)
        for wrong in (np.zeros_like(values), values * factor, values / factor):
            if not judged(self.setup, trial.case, {**kept, name: wrong}).violation:
                return False
        return True
