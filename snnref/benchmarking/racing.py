"""A race: every entry is judged, and then those that passed take turns."""

from __future__ import annotations

import contextlib
import dataclasses
import time
from typing import Any, Callable, Iterable, Iterator

from snnref.benchmarking import machine
from snnref.benchmarking.entry import TIMED, WRONG, Entry, Timing, Wrong
from snnref.benchmarking.runners import Local, Remote
from snnref.benchmarking.workloads import WORKLOADS, Workload, workload
from snnref.spec import Unavailable, Unsupported, UsageError
from snnref.spec.network import whole

#: Long enough for the last entry's threads to stop spinning.
_PAUSE = 0.02


def contenders(given: Any) -> list[Any]:
    """One contender, or several."""
    return [given] if isinstance(given, (str, Entry)) or callable(given) else list(given)


def race(
    task: str | Workload,
    entries: Iterable[Entry | str | Callable[..., Any]],
    *,
    rounds: int = 7,
    turn: float = 0.1,
    threads: int | None = None,
    isolate: bool = True,
) -> dict[str, Timing]:
    """Time entries on one workload. Only ratios within one race mean much.

    Args:
        rounds: how many turns each entry has.
        turn: the seconds of a turn, which is at least one step.
        threads: for each entry. The default is one for each processor that this process may use.
        isolate: give each entry that is given by name a process of its own. That needs one of
            :data:`WORKLOADS`, at any size.

    Returns:
        Each entry's timing, by its label. One that is wrong, or cannot run here, has no times.
    """
    task, available = workload(task), len(machine.processors())
    whole("rounds", rounds)
    runners: dict[str, Local | Remote] = {}
    for given in contenders(entries):
        entry = given if isinstance(given, Entry) else Entry(given)
        count = whole("threads", entry.threads or (available if threads is None else threads))
        if count > available:
            raise UsageError(f"{count} threads are more than the {available} processors here")
        if entry.label in runners:
            raise UsageError(f"two entries have the label {entry.label!r}")
        own = entry.workload or task
        apart = isolate and isinstance(entry.backend, str) and _standard(own)
        entry = dataclasses.replace(entry, threads=count, workload=None)
        runners[entry.label] = (Remote if apart else Local)(entry, own)

    with contextlib.ExitStack() as stack:
        for runner in runners.values():
            stack.callback(runner.close)
            runner.start()
        timings = {label: _prepare(runner) for label, runner in runners.items()}
        order = list(timings)
        for _ in range(rounds):
            for label in (label for label in order if timings[label].status == TIMED):
                time.sleep(_PAUSE if turn else 0)
                with _watched(timings, label):
                    timings[label].rounds.append(runners[label].turn(turn))
            order.reverse()  # so that nobody always follows the same entry
        for label in (label for label in order if timings[label].status == TIMED):
            with _watched(timings, label):
                runners[label].confirm()
    return timings


@contextlib.contextmanager
def _watched(timings: dict[str, Timing], label: str) -> Iterator[None]:
    """An entry that fails after it has passed loses its times."""
    try:
        yield
    except (Wrong, Unavailable, Unsupported) as error:
        timings[label] = Timing(label, WRONG, f"while it was timed, {error}")


def _prepare(runner: Local | Remote) -> Timing:
    try:
        return runner.prepare()
    except Wrong as error:
        return Timing(runner.entry.label, WRONG, str(error))


def _standard(task: Workload) -> bool:
    """Whether another process can rebuild it from its name and sizes."""
    sizes = {"steps": task.steps, "batch": task.batch, "neurons": task.neurons}
    return task.name in WORKLOADS and WORKLOADS[task.name].resized(**sizes) == task
