"""Whether a violation may come from printing a trace with too few digits."""

from __future__ import annotations

import dataclasses

import numpy as np

from snnref.cases.case import Setup
from snnref.conformance.trial import Trial, judged
from snnref.files.traces import TraceFile
from snnref.judge import Violation

#: A parameter of up to this many digits was typed. ``%g`` prints six.
_TYPED = 4


def too_coarse(setup: Setup, trial: Trial, file: TraceFile) -> str | None:
    """The column whose lost digits could explain the first violation, if there is one."""
    violation, names = trial.violation, setup.names
    if violation is None or violation.rule == "contract":
        return None
    lost = {
        name: file.resolution(name, setup.numerics, _TYPED if name in names.parameters else 2)
        for name in trial.trace
    }
    lost = {name: place for name, place in lost.items() if place}
    if not lost:
        return None
    if violation.rule == "bias":
        return violation.output if violation.output in lost else None
    if names.is_whole(violation.output):
        return next((k for k in lost if _moves(setup, trial, violation, k, lost[k])), None)
    # The output's own digits, and each other column's at the scale of the output.
    size = _largest(trial.outputs[violation.output])
    slack = {k: place * max(1.0, size / _largest(trial.trace[k])) for k, place in lost.items()}
    if violation.output in names.traces:
        slack = {k: v for k, v in slack.items() if k not in (*names.gradients, *names.cotangents)}
    miss = max(violation.low - violation.value, violation.value - violation.high)
    if not miss <= 1.5 * sum(slack.values()):
        return None
    return violation.output if violation.output in slack else max(slack, key=slack.__getitem__)


def _largest(array: np.ndarray) -> float:
    return float(np.max(abs(array), where=np.isfinite(array), initial=0)) or 1.0


def _moves(setup: Setup, trial: Trial, violation: Violation, name: str, place: float) -> bool:
    """Whether a wrong spike becomes right when a column is nudged by its last digit."""
    for nudge in (-place, place):
        inputs, outputs = dict(trial.case.inputs), dict(trial.outputs)
        side = inputs if name in inputs else outputs
        side[name] = side[name].astype(np.float64) + nudge
        found = judged(setup, dataclasses.replace(trial.case, inputs=inputs), outputs)
        same = [v for v in found.judgement.violations if v.output == violation.output]
        if not same or same[0].order() > violation.order():
            return True
    return False
