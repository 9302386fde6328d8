"""Known failures, kept in the user's own file."""

from __future__ import annotations

import os
import re
from pathlib import Path
from typing import Any

import pytest


class KnownFailures:
    """Each line is part of a test's id, where ``*`` matches anything; ``#`` starts a reason."""

    def __init__(self, path: str | os.PathLike[str]) -> None:
        self.path = Path(path)
        try:
            lines = self.path.read_text("utf-8-sig").splitlines()
        except (OSError, UnicodeError) as error:
            raise pytest.UsageError(f"snnref: cannot read {path}: {error}") from None
        entries = (map(str.strip, line.partition("#")[::2]) for line in lines)
        self.reasons = {pattern: reason for pattern, reason in entries if pattern}
        self.ran: set[str] = set()
        self.failed: set[str] = set()

    def _matching(self, nodeid: str) -> list[str]:
        return [
            p for p in self.reasons if re.search(".*".join(map(re.escape, p.split("*"))), nodeid)
        ]

    def pytest_collection_modifyitems(self, items: list[pytest.Item]) -> None:
        for item in items:
            for pattern in self._matching(item.nodeid)[:1]:
                reason = self.reasons[pattern] or f"listed in {self.path}"
                item.add_marker(
                    pytest.mark.xfail(reason=reason, raises=AssertionError, strict=False)
                )

    def pytest_runtest_logreport(self, report: pytest.TestReport) -> None:
        if report.when == "call":
            self.ran.update(self._matching(report.nodeid))
            if report.failed or (report.skipped and hasattr(report, "wasxfail")):
                self.failed.update(self._matching(report.nodeid))

    def pytest_sessionfinish(self, session: Any) -> None:
        config = session.config
        if hasattr(config, "workerinput") or config.option.collectonly:
            return
        for pattern in (pattern for pattern in self.reasons if pattern not in self.failed):
            why = "no longer fails" if pattern in self.ran else "matches no test of this run"
            warning = pytest.PytestWarning(f"stale known failure in {self.path}: {pattern!r} {why}")
            config.issue_config_time_warning(warning, stacklevel=2)
