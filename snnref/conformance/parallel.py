"""Checking several combinations at once, in worker processes."""

from __future__ import annotations

import multiprocessing
import os
from concurrent.futures import ProcessPoolExecutor
from pathlib import Path
from typing import Iterator, Mapping, Sequence

from threadpoolctl import threadpool_limits

from snnref.cases.case import Array, Setup
from snnref.conformance import registry
from snnref.conformance.result import Result
from snnref.conformance.run import all_cases, explain, run_cases
from snnref.conformance.subject import Subject

#: A worker takes a second or two to start, so each needs this many combinations to pay off.
_EACH, _MOST = 2, 8


def workers_for(pairs: Sequence[tuple[Subject, Setup]]) -> int:
    """Only the built-in backends are known to bear it: another may own a device or a file."""
    if any(subject.name not in registry.DEFAULT for subject, _ in pairs):
        return 1
    cores = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count()
    return max(1, min(cores or 1, len(pairs) // _EACH, _MOST))


def results_of(
    pairs: Sequence[tuple[Subject, Setup]],
    examples: int,
    seed: int,
    stimuli: Mapping[str, Array],
    folder: Path,
) -> Iterator[Result]:
    """The results in the order of ``pairs``, and the same as one process would give."""
    with ProcessPoolExecutor(workers_for(pairs), multiprocessing.get_context("spawn")) as pool:
        jobs = [
            pool.submit(_check, subject.name, setup, examples, seed, stimuli, folder)
            for subject, setup in pairs
        ]
        try:
            yield from (job.result() for job in jobs)
        finally:
            for job in jobs:
                job.cancel()


def _check(
    name: str, setup: Setup, examples: int, seed: int, stimuli: Mapping[str, Array], folder: Path
) -> Result:
    subject = Subject(name)
    with threadpool_limits(1):
        result = run_cases(subject, setup, all_cases(setup, examples, seed, stimuli))
        explain(subject, setup, result, folder)
    return result
