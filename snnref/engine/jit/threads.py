"""The engine's own threads. They sleep between calls, and a forked child starts with none.

Numba's threading layers are not used: OpenMP dies after a fork, and the work queue aborts when
two Python threads use it at once.
"""

from __future__ import annotations

import contextlib
import contextvars
import numbers
import os
import queue
import threading
from typing import Callable, Iterator

import numba

from snnref.spec import UsageError

MOST_THREADS = 1024

_chosen: contextvars.ContextVar[int] = contextvars.ContextVar("threads", default=0)


@contextlib.contextmanager
def threads(count: int) -> Iterator[None]:
    """Run the engine on ``count`` threads within the block. Results do not depend on it."""
    if (
        isinstance(count, bool)
        or not isinstance(count, numbers.Integral)
        or not 1 <= count <= MOST_THREADS
    ):
        raise UsageError(f"threads is a whole number from 1 to {MOST_THREADS}, not {count!r}")
    token = _chosen.set(int(count))
    try:
        yield
    finally:
        _chosen.reset(token)


def thread_count() -> int:
    """What :func:`threads` chose, or else what Numba would use."""
    if _chosen.get():
        return _chosen.get()
    try:
        numba.threading_layer()
    except ValueError:  # no layer yet, and asking for the count would start one
        return int(getattr(numba.config, "NUMBA_NUM_THREADS", 1))
    return int(numba.get_num_threads())


class _Pool:
    def __init__(self) -> None:
        self.forget()

    def forget(self) -> None:
        self._jobs: queue.SimpleQueue[Callable[[], None]] = queue.SimpleQueue()
        self._lock = threading.Lock()
        self._size = 0

    def offer(self, jobs: list[Callable[[], None]]) -> None:
        """Let helpers join in. The caller must be able to finish the work without them."""
        with self._lock, contextlib.suppress(RuntimeError):  # the system may refuse a thread
            while self._size < len(jobs):
                threading.Thread(target=self._serve, name="snnref", daemon=True).start()
                self._size += 1
        for job in jobs[: self._size]:
            self._jobs.put(job)

    def _serve(self) -> None:
        while True:
            self._jobs.get()()


pool = _Pool()
if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=pool.forget)
