"""Telling a fault of the kernel from a slip in saving its trace."""

from __future__ import annotations

import dataclasses

from snnref.cases.case import Setup
from snnref.conformance.identify import explain_failure
from snnref.conformance.result import Result
from snnref.conformance.trial import Trial
from snnref.files.traces import TraceFile
from snnref.judge.trace import is_legal


def explained(setup: Setup, result: Result, file: TraceFile | None) -> Result:
    if result.failure is None:
        return result
    violation = result.failure.violation
    resolution = 1.5 * file.resolution(violation.output, setup.numerics) if file else 0.0
    if (
        file
        and max(violation.low - violation.value, violation.value - violation.high) <= resolution
    ):
        doubt = file.too_few_digits(violation.output, setup.numerics)
        return dataclasses.replace(result, failure=None, doubts=[doubt])
    result.failure.diagnosis = explain_failure(
        None, setup, result.failure.found, result.failure.found
    )
    result.notes += _layout_hints(setup, result.failure.found)
    return result


def _layout_hints(setup: Setup, trial: Trial) -> list[str]:
    """Mistakes in writing a dump that look like a wrong kernel."""
    if trial.violation is None or trial.violation.rule == "contract":
        return []
    names = setup.names
    hints = [
        f"{name} holds integers; if they are bit patterns, save a view of them as floats"
        for name, array in trial.trace.items()
        if name in (*names.drives, *names.traces)
        and not names.is_whole(name)
        and array.dtype.kind in "iu"
    ]
    forward = {k: v for k, v in trial.trace.items() if k not in names.gradients}
    if not any(name in forward for name in names.starts):
        swapped = {k: v.swapaxes(0, 1) if v.ndim == 3 else v for k, v in forward.items()}
        plausible = len(swapped["x"]) > 1 and trial.violation.output in names.traces
        if plausible and is_legal(setup.model, swapped, setup.numerics):
            hints.append("it fits if the first axis is the batch: save [steps, batch, neurons]")
    return hints
