"""What one pytest run of the suite checks, and the rule that it must have judged something."""

from __future__ import annotations

import dataclasses
import functools
from pathlib import Path
from typing import Any, Mapping

import pytest

from snnref.cases.case import Array, Setup
from snnref.cases.hard import planned
from snnref.cases.real import load_stimuli
from snnref.conformance.evidence import Evidence
from snnref.conformance.isolated import TIMEOUT
from snnref.conformance.plan import plan, stands_in
from snnref.conformance.run import EXAMPLES, FAILURES, check_draws, no_evidence
from snnref.conformance.subject import Subject
from snnref.spec import UsageError
from snnref.spec.settings import parse_accepts, parse_settings


@dataclasses.dataclass(eq=False)
class Target:
    """``evidence`` holds what the cases named in ``done`` have shown in this process."""

    subject: Subject
    setup: Setup
    examples: int
    seed: int
    stimuli: Mapping[str, Array]
    done: set[str] = dataclasses.field(default_factory=set)

    @functools.cached_property
    def evidence(self) -> Evidence:
        return no_evidence(self.subject, self.setup)

    @functools.cached_property
    def plan(self) -> Mapping[str, Any]:
        return planned(self.setup)

    @property
    def id(self) -> str:
        neuron = self.setup.neuron_name.replace(" with ", ",").replace(" ", "")
        return f"{self.subject.name}-{neuron}-{self.setup.numerics.name}"


class SuiteSession:
    def __init__(self, config: pytest.Config) -> None:
        def option(name: str) -> Any:
            return config.getoption(f"snn_{name}")

        examples, seed = (
            EXAMPLES if option("examples") is None else option("examples"),
            option("seed"),
        )
        try:
            check_draws(examples, seed)
            stimuli = load_stimuli(option("data"), seed) if option("data") else {}
            chosen = (option(name) for name in ("backend", "neuron", "numerics"))
            backends, neurons, numerics = chosen
            settings = parse_settings(option("set"))
            timeout = TIMEOUT if option("timeout") is None else option("timeout")
            accepts = parse_accepts(option)
            pairs = plan(
                backends, neurons, numerics, settings, option("scalar"), timeout, **accepts
            )
        except UsageError as error:
            raise pytest.UsageError(f"snnref: {error}") from None
        self.targets = [Target(*pair, examples, seed, stimuli) for pair in pairs]
        self.named = bool(neurons), bool(numerics)
        self.failures = Path(FAILURES).absolute()
        self.outcomes: set[str] = set()

    def stand_ins(self, declined: Target) -> list[Target]:
        """The targets of which the backend must run one, if it declines this one."""
        others = [t for t in self.targets if t.subject is declined.subject and t is not declined]
        return [t for t in others if stands_in(t.setup, declined.setup, *self.named)]

    def parametrize(self, metafunc: Any) -> None:
        if "target" not in metafunc.fixturenames:
            return
        if "name" not in metafunc.fixturenames:
            metafunc.parametrize("target", self.targets, ids=[t.id for t in self.targets])
            return
        pairs = [(t, name) for t in self.targets for name in (*t.plan, *t.stimuli)]
        metafunc.parametrize("target, name", pairs, ids=[f"{t.id}-{name}" for t, name in pairs])

    def pytest_report_header(self) -> list[str]:
        subjects = {target.subject.name: target.subject.where for target in self.targets}
        return [f"snnref: {name} runs on: {where}" for name, where in subjects.items()]

    def pytest_runtest_logreport(self, report: pytest.TestReport) -> None:
        if report.when == "call" and "test_conformance.py::" in report.nodeid:
            declined = report.skipped and not hasattr(report, "wasxfail")
            self.outcomes.add("declined" if declined else "judged")

    def pytest_sessionfinish(self, session: pytest.Session) -> None:
        if self.outcomes == {"declined"} and not hasattr(session.config, "workerinput"):
            session.exitstatus = pytest.ExitCode.TESTS_FAILED

    def pytest_unconfigure(self) -> None:
        for target in self.targets:
            target.subject.close()

    def pytest_terminal_summary(self, terminalreporter: Any) -> None:
        if self.outcomes == {"declined"}:
            terminalreporter.line("snnref: every case was declined, so nothing passed", red=True)


def session_of(config: pytest.Config) -> SuiteSession:
    session = config.pluginmanager.get_plugin("snnref-session")
    if session is None:
        session = SuiteSession(config)
        config.pluginmanager.register(session, "snnref-session")
    return session
