"""Kernel calls that Python plans once, and that threads then replay without the GIL.

A program is a list of stages. The tasks of a stage may run at once, and a task is a list of calls.
Each thread starts on its own share of a stage, so that it meets the same weights in every stage
and finds them in its caches. It then takes what the others have left, so any number of threads can
finish a program. The shapes alone decide the tasks, so the results do not depend on that number.
"""

from __future__ import annotations

import contextlib
import ctypes
import functools
import time
from typing import Any, Iterator, Mapping, NamedTuple, Sequence

import numpy as np

from snnref.engine.jit import memory, system
from snnref.engine.jit.compiler import BUFFER_SHIFT, CALL_WORDS, Kernel
from snnref.engine.jit.simd import LANES, Words, offset
from snnref.engine.jit.system import increment, invoke, observe, swap_control
from snnref.engine.jit.threads import pool, thread_count

Task = Sequence[np.ndarray]

_FINISHED, _CLAIMS = 0, 8  # a count of tasks, and a cache line later a count for each
_SPINS = 6_000  # about a tenth of a millisecond, after which a waiting thread sleeps
_SCRATCH = 1  # the number of the buffer that each thread has to itself; buffer 0 starts at 0


def padded(count: int, multiple: int = LANES) -> int:
    return -(-count // multiple) * multiple


def pieces(count: int, size: int) -> list[tuple[int, int]]:
    """The start and length of each piece of at most ``size`` in ``range(count)``."""
    return [(start, min(size, count - start)) for start in range(0, count, size)]


def in_turn(*series: np.ndarray) -> np.ndarray:
    """The first call of each series, then the second of each, and so on."""
    return np.stack(series, 1).reshape(-1, CALL_WORDS)


class Matrix(NamedTuple):
    """Where rows lie: a pointer argument, the elements between rows, and an element's bytes."""

    start: Any = 0
    stride: int = 0
    itemsize: int = 4

    def at(self, row: Any, column: Any = 0) -> Matrix:
        start = self.start + (row * self.stride + column) * self.itemsize
        return Matrix(start, self.stride, self.itemsize)

    @classmethod
    def of(cls, array: np.ndarray) -> Matrix:
        """A contiguous array, which the caller keeps alive, as rows of its last dimension."""
        return cls(memory.pointer(array), array.shape[-1], array.itemsize)


@Kernel
def _work(
    calls: Words, tasks: Words, stages: Words, count: int, counters: Words, workers: int,
    own: Words, buffers: Words,
) -> None:  # fmt: skip
    """Work until ``count`` stages are done or a wait grows long.

    ``tasks`` and ``stages`` hold where each starts. ``own`` is [control word, stage, worker].
    """
    control = swap_control(own[0])
    while own[1] < count:
        first, size, spins = stages[own[1]], stages[own[1] + 1] - stages[own[1]], 0
        while spins < _SPINS and observe(counters, _FINISHED) < first:
            spins += 1
        if spins == _SPINS:
            break
        begin, end = size * own[2] // workers, size * (own[2] + 1) // workers
        for k in range(begin, begin + size):  # its own share, then the others' from the far end
            task = first + (k if k < end else (begin + end - 1 - k) % size)
            if counters[_CLAIMS + task] == 0 and increment(counters, _CLAIMS + task) == 0:
                for index in range(tasks[task], tasks[task + 1]):
                    call = offset(calls, index * CALL_WORDS)
                    invoke(call[0], offset(call, 1), buffers)
                increment(counters, _FINISHED)
        own[1] += 1
    swap_control(control)


@Kernel
def _swap(word: Words) -> None:
    word[0] = swap_control(word[0])


_NO_BUFFERS = (ctypes.c_int64 * 1)()
_function = functools.lru_cache(None)(ctypes.CFUNCTYPE(None, ctypes.c_void_p, ctypes.c_void_p))


def _run_now(kernel: Kernel, *arguments: int) -> None:
    _function(kernel.address())((ctypes.c_int64 * len(arguments))(*arguments), _NO_BUFFERS)


@contextlib.contextmanager
def ieee_arithmetic() -> Iterator[None]:
    """Keep subnormals and round to nearest in this thread, whatever another library has set."""
    word = ctypes.c_int64(system.KEEP)
    _run_now(_swap, ctypes.addressof(word))
    try:
        with np.errstate(all="ignore"):
            yield
    finally:
        _run_now(_swap, ctypes.addressof(word))


class Program:
    """Add stages, then run it any number of times, from any number of threads."""

    def __init__(self, flush: bool = False) -> None:
        self._control = system.FLUSH if flush else system.KEEP
        self._names: list[str] = []
        self._calls = np.empty((0, CALL_WORDS), np.int64)
        self._tasks = np.zeros(1, np.int64)
        self._stages = np.zeros(2, np.int64)  # the last has no task, and waits for all the others
        self._widest = 1
        self._top = self._scratch_bytes = 0

    def argument(self, name: str, stride: int, itemsize: int = 4) -> Matrix:
        """An array that :meth:`run` will be given under this name."""
        if name not in self._names:
            self._names.append(name)
        return Matrix((_SCRATCH + 1 + self._names.index(name)) << BUFFER_SHIFT, stride, itemsize)

    def scratch(self, rows: int, stride: int, itemsize: int = 4) -> Matrix:
        """Room that is private to a task, and undefined when the task starts."""
        matrix = Matrix((_SCRATCH << BUFFER_SHIFT) + self._top, stride, itemsize)
        # A vector may overhang the last row.
        self._top += padded(itemsize * rows * stride + 4 * LANES, memory.ALIGNMENT)
        self._scratch_bytes = max(self._scratch_bytes, self._top)
        return matrix

    @contextlib.contextmanager
    def scope(self) -> Iterator[None]:
        """Scratch that is taken within the block is free again after it."""
        top = self._top
        yield
        self._top = top

    def stage(self, tasks: Sequence[Task]) -> None:
        """Add tasks that start when all earlier ones have finished."""
        sizes = np.array([sum(map(len, task)) for task in tasks], np.int64)
        self._tasks = np.concatenate([self._tasks, len(self._calls) + sizes.cumsum()])
        self._stages = np.concatenate([self._stages[:-1], [len(self._tasks) - 1] * 2])
        self._calls = np.concatenate([self._calls, *(calls for task in tasks for calls in task)])
        self._widest = max(self._widest, len(tasks))

    def run(self, arrays: Mapping[str, np.ndarray], threaded: bool = True) -> None:
        workers = min(thread_count(), self._widest) if threaded else 1
        scratch = memory.empty((workers, self._scratch_bytes), np.uint8)
        job = _Job(self, [scratch, *(arrays[name] for name in self._names)])
        try:
            pool.offer([functools.partial(job.work, k) for k in range(1, workers)])
            job.work(0)
        finally:
            while not job.finished:  # after an interrupt, helpers are still using the arrays
                with contextlib.suppress(KeyboardInterrupt):
                    job.work(0)
            job.arrays.clear()  # a helper that wakes late finds no task, and must pin no memory


class _Job:
    """One run of a program."""

    def __init__(self, program: Program, arrays: list[np.ndarray]) -> None:
        self.arrays, self._workers = arrays, len(arrays[0])
        self._tables = program._calls, program._tasks, program._stages
        self._pointers = [*map(memory.pointer, self._tables)]
        self._tasks, self._stages = len(program._tasks) - 1, len(program._stages) - 1
        self._counters = (ctypes.c_int64 * (_CLAIMS + self._tasks))()
        first, *others = map(memory.pointer, arrays)
        words = ctypes.c_int64 * (len(arrays) + 4)
        self._own = [
            words(program._control, 0, k, 0, first + k * program._scratch_bytes, *others)
            for k in range(self._workers)
        ]
        _work.address()  # so that a helper never compiles

    @property
    def finished(self) -> bool:
        return bool(self._counters[_FINISHED] == self._tasks)

    def work(self, worker: int) -> None:
        own, awaited, naps = self._own[worker], -1, 0
        stages = self._stages - (worker > 0)  # only the caller waits for the end
        counters, state = ctypes.addressof(self._counters), ctypes.addressof(own)
        while not self.finished:
            _run_now(_work, *self._pointers, stages, counters, self._workers, state, state + 24)
            if own[1] == stages:
                return
            awaited, naps = own[1], naps + 1 if own[1] == awaited else 1
            time.sleep(min(naps * 2e-5, 2e-3))  # so that a busy machine gets its core back
