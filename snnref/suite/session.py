"""What one pytest run of the suite checks, and the rule that it must have judged something."""

from __future__ import annotations

import dataclasses
from typing import Any, Mapping

import pytest

from snnref.cases.case import Array, Setup
from snnref.cases.hard import hard_names
from snnref.cases.real import load_stimuli
from snnref.conformance.plan import plan
from snnref.conformance.run import EXAMPLES, check_draws
from snnref.conformance.subject import Subject
from snnref.spec import UsageError
from snnref.spec.settings import parse_settings


@dataclasses.dataclass(frozen=True)
class Target:
    subject: Subject
    setup: Setup
    examples: int
    seed: int
    stimuli: Mapping[str, Array]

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
            pairs = plan(backends, neurons, numerics, settings, option("scalar"), option("neurons"))
        except UsageError as error:
            raise pytest.UsageError(f"snnref: {error}") from None
        self.targets = [Target(*pair, examples, seed, stimuli) for pair in pairs]
        self.outcomes: set[str] = set()

    def parametrize(self, metafunc: Any) -> None:
        if "target" not in metafunc.fixturenames:
            return
        if "name" not in metafunc.fixturenames:
            metafunc.parametrize("target", self.targets, ids=[t.id for t in self.targets])
            return
        pairs = [(t, name) for t in self.targets for name in (*hard_names(t.setup), *t.stimuli)]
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

    def pytest_terminal_summary(self, terminalreporter: Any) -> None:
        if self.outcomes == {"declined"}:
            terminalreporter.line("snnref: every case was declined, so nothing passed", red=True)


def session_of(config: pytest.Config) -> SuiteSession:
    session = config.pluginmanager.get_plugin("snnref-session")
    if session is None:
        session = SuiteSession(config)
        config.pluginmanager.register(session, "snnref-session")
    return session
