"""Telling a fault of the kernel from a slip in saving its trace."""

from __future__ import annotations

import dataclasses

from snnref.cases.case import Setup
from snnref.conformance.explaining import explain_failure
from snnref.conformance.offline.digits import too_coarse
from snnref.conformance.result import Result
from snnref.conformance.trial import Trial
from snnref.files.traces import TraceFile


def explained(setup: Setup, result: Result, file: TraceFile | None) -> Result:
    if result.failure is None:
        return result
    coarse = too_coarse(setup, result.failure.found, file) if file else None
    if file and coarse:
        doubt = file.too_few_digits(coarse, setup.numerics)
        return dataclasses.replace(result, failure=None, doubts=[doubt])
    explain_failure(None, setup, result.failure, file.layout if file else None)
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
    return hints
