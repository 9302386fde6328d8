"""Running a job in this process, or in one of its own that answers in lines of JSON."""

from __future__ import annotations

import contextlib
import dataclasses
import json
import os
import subprocess
import sys
import time
import traceback
from typing import Any, Iterator

import threadpoolctl

from snnref.benchmarking import jobs, machine
from snnref.benchmarking.entry import TIMED, UNAVAILABLE, UNSUPPORTED, WRONG, Entry, Timing, Wrong
from snnref.benchmarking.workloads import Workload, workload
from snnref.engine import threads
from snnref.spec import Unavailable, Unsupported, UsageError

_THREAD_COUNTS = ("OMP", "OPENBLAS", "MKL", "NUMBA")
_MOST_STEPS = 50
_PREPARE, _CONFIRM = "prepare", "confirm"  # any other request is the seconds of a turn


@contextlib.contextmanager
def _blamed() -> Iterator[None]:
    """A backend's own exception costs only that backend its place in the race."""
    try:
        yield
    except (Wrong, Unavailable, Unsupported, UsageError):
        raise
    except ModuleNotFoundError as error:
        raise Unavailable(f"it needs the package {error.name}") from error
    except Exception as error:
        place = traceback.extract_tb(error.__traceback__)[-1]
        raise Wrong(f"it raised {error!r} at {place.filename}:{place.lineno}") from error


class Local:
    """Shares this process, so its memory is not measured."""

    def __init__(self, entry: Entry, task: Workload) -> None:
        self.entry, self.task = entry, task
        self.job: jobs.Job | None = None

    @contextlib.contextmanager
    def confined(self) -> Iterator[None]:
        count = self.entry.threads
        with threadpoolctl.threadpool_limits(count), threads(count):
            yield

    def start(self) -> None:
        """Begin what needs no quiet machine."""

    def prepare(self) -> Timing:
        """Compile, run and judge."""
        label = self.entry.label
        try:
            self.job = job = jobs.make(self.entry, self.task)
            with self.confined(), _blamed():
                memory = self.first_steps(job)
                with threadpoolctl.threadpool_limits(1, "blas"):  # small products, which spin
                    return Timing(label, TIMED, job.judge(), job.where, [], *memory)
        except Wrong as error:
            return Timing(label, WRONG, str(error))
        except Unavailable as error:
            return Timing(label, UNAVAILABLE, str(error))
        except Unsupported as error:
            return Timing(label, UNSUPPORTED, str(error))

    def first_steps(self, job: jobs.Job) -> tuple[int | None, int | None]:
        job.run()
        return None, None

    def turn(self, seconds: float) -> list[float]:
        """Take steps for about this long. Of several, the first only warms the caches."""
        assert self.job is not None
        samples: list[float] = []
        with self.confined(), _blamed():
            self.job.rewind()
            while not samples or (sum(samples) < seconds and len(samples) < _MOST_STEPS):
                start = time.perf_counter()
                self.job.run()
                samples.append(time.perf_counter() - start)
        return samples[1:] or samples

    def confirm(self) -> None:
        """Raise ``Wrong`` if the last step was not as right as the first."""
        assert self.job is not None
        with self.confined(), _blamed():
            self.job.judge_again()

    def close(self) -> None:
        if self.job is not None:
            self.job.close()
        self.job = None


class _Alone(Local):
    """The runner inside a process of its own."""

    def confined(self) -> Any:
        return contextlib.nullcontext()  # by its environment and its affinity

    def first_steps(self, job: jobs.Job) -> tuple[int | None, int | None]:
        before = machine.settle()
        job.run()
        machine.settle()  # a compiler's peak is not the workload's
        job.run()
        peak = machine.peak()
        return (None, None) if peak is None or before is None else (peak, peak - before)

    def prepare(self) -> Timing:
        timing = super().prepare()
        machine.settle()
        if self.entry.keep_pages and self.job is not None and timing.status == TIMED:
            machine.keep_pages()
            self.job.run()
        return timing


def environment(threads: int, keep_pages: bool) -> dict[str, str]:
    """For a process that finds the modules that this one does, and starts this many threads."""
    changes = {f"{name}_NUM_THREADS": str(threads) for name in _THREAD_COUNTS}
    changes["PYTHONPATH"] = os.pathsep.join(map(os.path.abspath, sys.path))
    if keep_pages:
        changes["MALLOC_ARENA_MAX"] = "1"  # other threads' arenas would map large blocks anyway
    return {**os.environ, **changes}


class Remote:
    """A process of its own, so that thread pools, allocators and peaks do not mix."""

    def __init__(self, entry: Entry, task: Workload) -> None:
        self.entry, self.task = entry, task
        self.process: subprocess.Popen[str] | None = None

    def start(self) -> None:
        """The process imports its backend, and then waits: spinning threads must not compete."""
        sizes = {name: getattr(self.task, name) for name in ("steps", "batch", "neurons")}
        first = [dataclasses.asdict(self.entry), self.task.name, sizes]
        try:
            json.dumps(first)
        except TypeError as error:
            raise UsageError(f"the form of {self.entry.label} must be JSON: {error}") from None
        with machine.confined(self.entry.threads):
            self.process = subprocess.Popen(
                [sys.executable, "-m", "snnref.benchmarking"],
                stdin=subprocess.PIPE,
                stdout=subprocess.PIPE,
                env=environment(self.entry.threads, self.entry.keep_pages),
                text=True,
            )
        self._tell(first)

    def prepare(self) -> Timing:
        return Timing(**self._ask(_PREPARE))

    def turn(self, seconds: float) -> list[float]:
        return list(self._ask(seconds))

    def confirm(self) -> None:
        self._ask(_CONFIRM)

    def _tell(self, request: Any) -> None:
        assert self.process and self.process.stdin
        with contextlib.suppress(BrokenPipeError):
            print(json.dumps(request), file=self.process.stdin, flush=True)

    def _ask(self, request: Any) -> Any:
        assert self.process and self.process.stdout
        self._tell(request)
        line = self.process.stdout.readline()
        if not line:
            raise Wrong(f"its process ended with status {self.process.wait()}")
        error, answer = json.loads(line)
        if error:
            raise (UsageError if error == "usage" else Wrong)(answer)
        return answer

    def close(self) -> None:
        if self.process is not None:
            try:
                self.process.communicate(timeout=5)  # the end of its input tells it to stop
            except subprocess.TimeoutExpired:
                self.process.kill()
                self.process.communicate()
        self.process = None


def serve() -> None:
    """The other end of :class:`Remote`. Whatever the backend prints goes to standard error."""
    answers = os.fdopen(os.dup(1), "w")
    os.dup2(2, 1)
    fields, name, sizes = json.loads(sys.stdin.readline())
    entry = Entry(**fields)
    with contextlib.closing(_Alone(entry, workload(name, **sizes))) as runner, answers:
        with contextlib.suppress(UsageError):  # `prepare` meets it again, and reports it
            jobs.load(entry, runner.task)
        actions = {_PREPARE: lambda: vars(runner.prepare()), _CONFIRM: runner.confirm}
        for request in map(json.loads, sys.stdin):
            try:
                answer = None, actions[request]() if request in actions else runner.turn(request)
                line = json.dumps(answer)
            except (UsageError, Wrong, Unavailable, Unsupported) as error:
                line = json.dumps(["usage" if type(error) is UsageError else WRONG, str(error)])
            print(line, file=answers, flush=True)
