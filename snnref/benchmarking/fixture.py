"""The ``snn_benchmark`` fixture, which puts a race's times into pytest-benchmark's reports."""

from __future__ import annotations

import warnings
from typing import Any, Callable, Iterable, List, Union

import pytest

from snnref.benchmarking import baseline, workloads
from snnref.benchmarking.entry import TIMED, WRONG, Entry, Timing, Wrong
from snnref.benchmarking.racing import contenders, race
from snnref.spec import UsageError

Contender = Union[Entry, str, Callable[..., Any]]
_RACES = pytest.StashKey[List[Any]]()


class Benchmark:
    """Call it once in a test. Tests that name the same entries and workload share one race."""

    def __init__(self, config: pytest.Config, report: Any, test: str = "") -> None:
        self._config, self._test = config, test
        self._report, self._races = report, config.stash.setdefault(_RACES, [])

    def __call__(
        self,
        backend: Contender,
        workload: str | workloads.Workload = "layer",
        *,
        against: Iterable[Contender] = ("numba",),
        numerics: str = "fp32",
        rounds: int = 7,
        threads: int | None = None,
        **sizes: int,
    ) -> dict[str, Timing]:
        """Judge ``backend`` and its rivals, and time them in turns.

        A wrong result fails the test, and a backend that cannot run here skips it. With
        ``--benchmark-disable`` the workload is small, and is judged and run once.

        Args:
            backend: a backend function for ``"layer"``, or a ``Trainer`` class for the rest.
            against: its rivals. The Numba engine is the default.
            numerics: for each contender that is not an :class:`Entry`.
            sizes: ``steps``, ``batch`` or ``neurons``, in place of the workload's.

        Returns:
            Each contender's timing, by its label.
        """
        __tracebackhide__ = True
        short, task = not self._report.enabled, workloads.workload(workload)
        task = workloads.workload(task.short() if short else task, **sizes)
        own, *rivals = (
            each if isinstance(each, Entry) else Entry(each, numerics=numerics)
            for each in (backend, *contenders(against))
        )
        entries = rivals if own in rivals else [own, *rivals]
        key = (task, entries, rounds, threads)
        timings = next((timings for known, timings in self._races if known == key), None)
        if timings is None:
            pace: Any = {"rounds": 1, "turn": 0, "isolate": False} if short else {"rounds": rounds}
            timings = race(task, entries, threads=threads, **pace)
            self._races.append((key, timings))

        timing = timings[own.label]
        self._report.skipped = timing.status != TIMED  # or it warns that it was not used
        if timing.status == WRONG:
            raise Wrong(f"{own.label} was not timed on {task.name}: {timing.detail}")
        self._report.group = self._report.group or task.name
        if timing.status != TIMED:
            pytest.skip(f"{own.label}: {timing.status}: {timing.detail}")
        for rival in timings.values():
            if rival.status == WRONG:
                warnings.warn(f"the rival {rival.label} is wrong: {rival.detail}", stacklevel=2)
        self._replay(timing.samples)
        self._report.extra_info.update(
            judged=timing.detail,
            where=timing.where,
            peak_bytes=timing.peak_bytes,
            step_bytes=timing.step_bytes,
            speedup={
                label: other.seconds / timing.seconds if other.status == TIMED else other.status
                for label, other in timings.items()
                if other is not timing
            },
        )
        self._track(baseline.speedups(timing, timings), short)
        return timings

    def _track(self, speedups: dict[str, float], short: bool) -> None:
        __tracebackhide__ = True
        old, new, tolerance = (
            self._config.getoption(f"snn_{name}", None)
            for name in ("baseline", "save_baseline", "tolerance")
        )
        if (old or new) and (short or not speedups):
            raise UsageError("a baseline needs a timed rival, no xdist and no --benchmark-disable")
        tolerance = baseline.TOLERANCE if tolerance is None else tolerance
        if not 0 <= tolerance < 1:
            raise UsageError(f"--snn-tolerance is a share from 0 to below 1, not {tolerance}")
        folder = self._config.invocation_params.dir
        if old:
            before = baseline.read(folder / old).get(self._test)
            if before is None:
                warnings.warn(f"{old} has no baseline for this test", stacklevel=3)
            lost = baseline.regressions(before or {}, speedups, tolerance)
            if lost:
                raise AssertionError("; ".join(lost))
        if new:
            baseline.save(folder / new, self._test, speedups)

    def _replay(self, samples: list[float]) -> None:
        """pytest-benchmark cannot interleave, so it is given a clock that replays the race."""
        now, remaining = [0.0], list(reversed(samples))

        def step() -> None:
            now[0] += remaining.pop() if remaining else 0

        def race_clock() -> float:
            return now[0]

        self._report._timer = race_clock
        self._report.pedantic(step, rounds=len(samples))
