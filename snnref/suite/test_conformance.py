"""One test for each hard case, so that pytest-xdist can spread them and each can be listed."""

from __future__ import annotations

from pathlib import Path
from typing import Iterable

import pytest

from snnref.cases.case import Case
from snnref.cases.drawn import draw_cases
from snnref.cases.hard import hard_case, hard_names
from snnref.cases.real import real_case
from snnref.conformance.result import CheckFailed, Result
from snnref.conformance.run import FAILURES, explain, run_cases
from snnref.suite.session import Target


def _run(target: Target, cases: Iterable[Case]) -> Result:
    __tracebackhide__ = True
    result = run_cases(target.subject, target.setup, cases)
    if result.declined and not result.cases:
        pytest.skip(f"the backend declined: {'; '.join(result.declined)}")
    if result.failure:
        explain(target.subject, target.setup, result, Path(FAILURES))
        raise CheckFailed(result)
    return result


def test_case(target: Target, name: str) -> None:
    if name in target.stimuli:
        _run(target, [real_case(target.setup, name, target.stimuli[name], target.seed)])
    else:
        _run(target, [hard_case(target.setup, name)])


def test_drawn(target: Target) -> None:
    if not target.examples:
        pytest.skip("--snn-examples is 0")
    _run(target, draw_cases(target.setup, target.examples, target.seed))


def test_conclusive(target: Target) -> None:
    """For every output, some case must be able to tell it from zeros and from 1.1 times itself."""
    names = hard_names(target.setup)
    for chosen in (names[:4], names):
        result = _run(target, (hard_case(target.setup, name) for name in chosen))
        if result.verdict == "pass":
            return
    raise CheckFailed(result)
