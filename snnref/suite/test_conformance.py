"""One test for each hard case, so that pytest-xdist can spread them and each can be listed."""

from __future__ import annotations

from typing import Iterable

import pytest

from snnref.cases.case import Case
from snnref.cases.drawn import draw_cases
from snnref.cases.hard import hard_case
from snnref.cases.real import real_case
from snnref.conformance.result import CheckFailed
from snnref.conformance.run import explain, no_evidence
from snnref.conformance.trial import Trial, run_case
from snnref.spec import Unsupported
from snnref.suite.session import Target, session_of


def _trial(target: Target, case: Case) -> Trial | str:
    """The trial of a case, or why it was declined. Each case that passes is counted once."""
    new = case.name in target.plan and case.name not in target.done
    target.done.add(case.name)
    try:
        trial = run_case(target.subject, target.setup, case)
    except Unsupported as reason:
        if new:
            target.evidence.decline(str(reason) or "unsupported", case)
        return str(reason) or "unsupported"
    if new and not trial.violation:
        target.evidence.add(trial)
    return trial


def _fail(target: Target, trial: Trial, config: pytest.Config) -> None:
    __tracebackhide__ = True
    alone = no_evidence(target.subject, target.setup)
    alone.count(trial)
    explain(target.subject, target.setup, alone.result, session_of(config).failures)
    raise CheckFailed(alone.result)


def _run(target: Target, cases: Iterable[Case], config: pytest.Config) -> None:
    __tracebackhide__ = True
    reasons, judged = set(), False
    for case in cases:
        trial = _trial(target, case)
        if isinstance(trial, str):
            reasons.add(trial)
        elif trial.violation:
            _fail(target, trial, config)
        else:
            judged = True
    if not judged:
        pytest.skip(f"the backend declined: {'; '.join(sorted(reasons))}")


def test_case(target: Target, name: str, pytestconfig: pytest.Config) -> None:
    if name in target.stimuli:
        case = real_case(target.setup, name, target.stimuli[name], target.seed)
    else:
        case = hard_case(target.setup, name, target.plan)
    _run(target, [case], pytestconfig)


def test_drawn(target: Target, pytestconfig: pytest.Config) -> None:
    if not target.examples:
        pytest.skip("--snn-examples is 0")
    _run(target, draw_cases(target.setup, target.examples, target.seed), pytestconfig)


def test_conclusive(target: Target, request: pytest.FixtureRequest) -> None:
    """Together the cases must earn a pass. A case that has a test of its own fails there."""
    calls = [
        getattr(getattr(item, "callspec", None), "params", {}) for item in request.session.items
    ]
    tested = {call.get("name") for call in calls if call.get("target") is target}
    for name in [name for name in target.plan if name not in target.done]:
        trial = _trial(target, hard_case(target.setup, name, target.plan))
        if isinstance(trial, Trial) and trial.violation and name not in tested:
            _fail(target, trial, request.config)
    result = target.evidence.conclude()
    if sum(result.declined.values()) == len(target.plan):
        for other in session_of(request.config).stand_ins(target):
            if isinstance(_trial(other, hard_case(other.setup, "ordinary", other.plan)), Trial):
                pytest.skip(f"the backend declined: {'; '.join(result.declined)}")
    if result.verdict != "pass":
        raise CheckFailed(result)
