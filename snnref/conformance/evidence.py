"""Adding trials up to a verdict: a pass must be earned for every output."""

from __future__ import annotations

import collections

import numpy as np

from snnref.cases.case import Setup
from snnref.conformance.result import Failure, Result
from snnref.conformance.trial import Trial, judged
from snnref.judge.verdict import Coverage
from snnref.spec import vocabulary as names

#: Canaries cost two more judgements for each output, so they fly on the smaller cases first.
_SMALL = 2000


class Evidence:
    def __init__(self, setup: Setup, backend: str, where: str) -> None:
        self.setup = setup
        self.result = Result(backend, where, setup.neuron, setup.numerics, setup.neuron_name)
        self.proven: set[str] = set()
        self.returned: collections.Counter[str] = collections.Counter()
        self.witnesses: dict[str, Trial] = {}

    def count(self, trial: Trial) -> None:
        result = self.result
        result.cases += 1
        for name, coverage in trial.judgement.outputs.items():
            result.outputs.setdefault(name, Coverage()).merge(coverage)
        if trial.violation:
            result.failure = result.failure or Failure(trial, trial)

    def add(self, trial: Trial) -> None:
        """Count a trial, and see which outputs it proves."""
        self.count(trial)
        # Joined chunks have no gradients, and in a single step autograd may not reach a decay.
        if not trial.case.chunks and trial.case.shape[0] > 1:
            self.returned.update(trial.judgement.outputs.keys())
        for name, coverage in trial.judgement.outputs.items() if not trial.violation else ():
            if name in self.proven or not coverage.mostly_seen or not trial.outputs[name].any():
                continue
            if trial.case.inputs["x"].size > _SMALL:
                self.witnesses.setdefault(name, trial)
            elif self._rejects_canaries(trial, name):
                self.proven.add(name)

    def decline(self, reason: str) -> None:
        self.result.declined[reason] = self.result.declined.get(reason, 0) + 1

    def conclude(self) -> Result:
        result = self.result
        if not result.cases:
            result.doubts.append("no case was judged")
        if result.failure or not result.cases:
            return result
        for name, count in self.returned.items():
            if count < self.returned["spikes"]:
                result.doubts.append(
                    f"{name} is in only {count} of {self.returned['spikes']} results"
                )
        for name, coverage in result.outputs.items():
            always_zero = not coverage.informative and 2 * coverage.overflowed < coverage.elements
            if name in self.proven or always_zero:
                continue
            if name not in self.witnesses or not self._rejects_canaries(self.witnesses[name], name):
                result.doubts.append(
                    f"no case could tell {name} from zeros, or from 1.1 times itself: "
                    "check it in a wider format, and leave it out in this one"
                )
        self.annotate()
        return result

    def annotate(self) -> None:
        """Say what the trials left open."""
        result, setup = self.result, self.setup
        if result.grade != "full":
            hidden = "v" if result.grade == "spikes only" else "i"
            result.notes.append(
                f"weaker grade: without {hidden}, the bounds grow from step to step"
            )
        if not result.outputs["spikes"].ties:
            result.notes.append("no exact tie was reached, so > and >= were not told apart")
        if result.missing:
            result.notes.append(f"unchecked, as not returned: {', '.join(result.missing)}")
        for name in sorted(setup.tied & setup.named):
            result.notes.append(f"grad_{name} is not judged, since a pin is derived from {name}")
        fixed = [name for name in names.inputs_of(setup.neuron) if not setup.varies(name)]
        if fixed:
            result.notes.append(f"never varied: {', '.join(fixed)}")

    def _rejects_canaries(self, trial: Trial, name: str) -> bool:
        """Whether the judge fails this output when it is zeroed, and when it is 10% too large."""
        needed = {name, *names.TRACES, *(["grad_x"] if name in names.GRADIENTS else [])}
        kept = {key: array for key, array in trial.outputs.items() if key in needed}
        values = trial.outputs[name].astype(np.float64)
        for wrong in (np.zeros_like(values), 1.1 * values):
            if not judged(self.setup, trial.case, {**kept, name: wrong}).violation:
                return False
        return True
