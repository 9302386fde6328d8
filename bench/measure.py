"""The parts of a full run."""

from __future__ import annotations

import dataclasses
import functools
import sys
import time
from pathlib import Path
from typing import Any, Iterable, Sequence

from bench import epochs, field, floors
from bench.results import Race, Results
from snnref.benchmarking import Entry, Workload, race, workload

PARTS = ("races", "growth", "counts")
HALF, ONE_THREAD = f"{field.OURS}, fp16", f"{field.OURS}, one thread"
ALL_GRADIENTS = f"{field.OURS}, every gradient"
GROWN = ("steps", "batch")


@dataclasses.dataclass(frozen=True)
class Plan:
    """``contenders`` run beside the Numba engine. ``short`` is small, and for correctness only."""

    workloads: Sequence[str]
    contenders: Sequence[str]
    threads: int
    rounds: int = 5
    short: bool = False
    parts: Sequence[str] = PARTS
    data: Path | None = None

    def task(self, name: str) -> Workload:
        return workload(name).short() if self.short else workload(name)

    def race(self, task: Workload, entries: Iterable[Entry]) -> Race:
        pace: Any = {"rounds": self.rounds}
        if self.short:
            pace = {"rounds": 1, "turn": 0, "isolate": False}
        timings = race(task, entries, threads=self.threads, **pace)
        for timing in timings.values():
            timing.rounds = [[round(step, 7) for step in turn] for turn in timing.rounds]
        return timings


def entries(task: Workload, contenders: Sequence[str], threads: int) -> list[Entry]:
    """Everyone in a workload's race."""
    ours = functools.partial(field.entry, field.OURS, task)
    found = [ours()]
    if task.network is None:
        found += [ours(label=HALF, numerics="fp16"), Entry(field.OURS, ALL_GRADIENTS)]
    if threads > 1:
        found.append(ours(label=ONE_THREAD, threads=1))
    absent = {field.OURS, *field.PEERS}.difference(field.peers(task))
    found += [field.entry(name, task) for name in dict.fromkeys(contenders) if name not in absent]
    return [*found, floors.entry(task)]


def _growth(task: Workload) -> list[Entry]:
    larger = {size: task.resized(**{size: 10 * getattr(task, size)}) for size in GROWN}
    ours = functools.partial(field.entry, field.OURS, task)
    return [ours(), *(ours(label=size, workload=grown) for size, grown in larger.items())]


def measure(plan: Plan) -> Results:
    results, start = Results.begin(plan.threads, plan.short), time.monotonic()

    def announce(part: str) -> None:
        print(f"{time.monotonic() - start:4.0f} s  {part}", file=sys.stderr, flush=True)

    for name in plan.workloads:
        task = plan.task(name)
        if "races" in plan.parts:
            announce(name)
            results.races[name] = plan.race(task, entries(task, plan.contenders, plan.threads))
        if "growth" in plan.parts and name != "sparse1":
            announce(f"{name}, ten times as large")
            fewer = dataclasses.replace(plan, rounds=min(plan.rounds, 3))
            results.growth[name] = fewer.race(task, _growth(task))
    if plan.data is not None:
        announce("epochs on real data")
        peers = [name for name in plan.contenders if name in field.PEERS]
        results.epochs = epochs.measure(plan.data, peers, plan.threads)
    if "counts" in plan.parts:
        from bench.counts import exact_counts

        announce("the emulator's counts")
        results.counts = dict(exact_counts(plan.short))
    announce("done")
    return results
