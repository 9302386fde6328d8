"""Checking several combinations at once, in worker processes."""

from __future__ import annotations

import functools
import multiprocessing
import os
from concurrent.futures import ProcessPoolExecutor
from concurrent.futures.process import BrokenProcessPool
from pathlib import Path
from typing import Generator, Mapping, Sequence

from threadpoolctl import threadpool_limits

from snnref.cases.case import Array, Setup
from snnref.conformance import registry
from snnref.conformance.result import Result
from snnref.conformance.run import all_cases, explain, run_cases
from snnref.conformance.subject import Subject
from snnref.conformance.worker import die_with_parent
from snnref.spec import Unavailable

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
    timeout: float,
) -> Generator[Result, None, None]:
    """The results in the order of ``pairs``, and the same as one process would give."""
    for subject, _ in pairs:
        subject.close()
    context, others = multiprocessing.get_context("spawn"), multiprocessing.active_children()
    with ProcessPoolExecutor(workers_for(pairs), context, die_with_parent, (os.getpid(),)) as pool:
        jobs = [
            pool.submit(_check, subject.name, timeout, setup, examples, seed, stimuli, folder)
            for subject, setup in pairs
        ]
        try:
            yield from (job.result() for job in jobs)
        except BrokenProcessPool:
            raise Unavailable("a worker was killed, as happens when memory runs out") from None
        finally:
            for worker in set(multiprocessing.active_children()).difference(others):
                if not all(job.done() for job in jobs):
                    worker.kill()


_subject = functools.lru_cache(maxsize=None)(Subject)


def _check(
    name: str,
    timeout: float,
    setup: Setup,
    examples: int,
    seed: int,
    stimuli: Mapping[str, Array],
    folder: Path,
) -> Result:
    with threadpool_limits(1):
        subject = _subject(name, timeout)
        result = run_cases(subject, setup, all_cases(setup, examples, seed, stimuli))
        explain(subject, setup, result, folder)
    return result
