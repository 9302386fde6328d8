"""What this machine can do at best. Both probes race like any other entry."""

from __future__ import annotations

from concurrent.futures import ThreadPoolExecutor

import numpy as np

from snnref.benchmarking.entry import Wrong
from snnref.benchmarking.jobs import Job


class Sgemm(Job):
    """A product of square fp32 matrices by NumPy's BLAS. ``size`` 1024 is 2·1024³ operations."""

    where = "NumPy's BLAS"

    def __init__(self, threads: int, size: int) -> None:
        generator = np.random.default_rng(0)
        self.a, self.b, self.c = generator.integers(-4, 5, (3, size, size)).astype(np.float32)

    def run(self) -> None:
        np.matmul(self.a, self.b, out=self.c)

    def judge(self) -> str:
        if not np.array_equal(self.c.sum(1, np.float64), self.a @ self.b.sum(1, np.float64)):
            raise Wrong("the row sums of a product of whole numbers are not exact")
        return "exact row sums"


class Stream(Job):
    """Reads two arrays and writes three, ``size`` bytes in all, by ``memcpy`` and ``memset``."""

    where = "the C library"

    def __init__(self, threads: int, size: int) -> None:
        self.parts = np.zeros((threads, 5, size // 5 // threads), np.uint8)
        self.parts[:, :2] = np.arange(self.parts.shape[2]).astype(np.uint8)
        self.pool = ThreadPoolExecutor(threads)

    @staticmethod
    def _move(part: np.ndarray) -> None:
        part[2], part[3] = part[0], part[1]
        part[4].fill(1)

    def run(self) -> None:
        others = [self.pool.submit(self._move, part) for part in self.parts[1:]]
        self._move(self.parts[0])
        for other in others:
            other.result()

    def judge(self) -> str:
        if not (np.array_equal(self.parts[:, :2], self.parts[:, 2:4]) and self.parts[:, 4].all()):
            raise Wrong("the copies differ from their sources")
        return "exact copies"

    def close(self) -> None:
        self.pool.shutdown()
