"""Where the Numba engine's time goes, call by call, on one thread.

python -m bench.profile [WORKLOAD ...]

Each call of a step is timed alone, in the order and with the caches of a real step.
"""

from __future__ import annotations

import collections
import ctypes
import sys
import time
from typing import Any, Mapping
from unittest import mock

import numpy as np

from bench import tables
from snnref.benchmarking import WORKLOADS, Entry, jobs, workload
from snnref.engine.jit import compiler, memory, program

STEPS = 9
_CALL = ctypes.CFUNCTYPE(None, ctypes.c_void_p, ctypes.c_void_p)


def _label(call: list[int]) -> str:
    name = compiler.NAMES[call[0]]
    if name not in ("product", "accumulate"):
        return name
    rows, depth, kind, width, panels = (call[k] for k in (3, 4, 5, 11, 13))
    return f"{name}, {('dense', 'spikes', 'values')[kind]}, {rows} x {depth} x {width * panels}"


def profile(name: str) -> dict[str, float]:
    """The seconds of each kind of call in the median step, less what calling from Python costs."""
    steps: list[collections.Counter[str]] = []

    def run(self: Any, arrays: Mapping[str, np.ndarray], threaded: bool = True) -> None:
        scratch = memory.empty((self._scratch_bytes,), np.uint8)
        buffers = np.array([0, *map(memory.pointer, [scratch, *map(arrays.get, self._names)])])
        calls, table = self._calls.tolist(), memory.pointer(buffers)
        functions = {address: _CALL(address) for address in {call[0] for call in calls}}
        first, stride, times = memory.pointer(self._calls) + 8, self._calls.strides[0], []
        word = ctypes.c_int64(self._control)
        program._run_now(program._swap, ctypes.addressof(word))
        for k, call in enumerate(calls):
            function, arguments, start = functions[call[0]], first + k * stride, time.perf_counter()
            function(arguments, table)
            times.append(time.perf_counter() - start)
        program._run_now(program._swap, ctypes.addressof(word))
        steps.append(collections.Counter())
        for call, seconds in zip(calls, times):
            steps[-1][_label(call)] += seconds - min(_overhead, seconds)

    job = jobs.make(Entry("numba"), workload(name))
    with mock.patch.object(program.Program, "run", run):
        for _ in range(STEPS):
            job.run()
    return dict(sorted(steps, key=lambda step: sum(step.values()))[STEPS // 2].most_common())


def _empty_call() -> float:
    from snnref.engine.kernels.copies import clear

    call = clear(program.Matrix(), 0)
    function, at, times = _CALL(int(call[0, 0])), memory.pointer(call) + 8, []
    for _ in range(1000):
        start = time.perf_counter()
        function(at, at)
        times.append(time.perf_counter() - start)
    return float(np.median(times))


if __name__ == "__main__":
    _overhead = _empty_call()
    for each in sys.argv[1:] or WORKLOADS:
        found = profile(each)
        total = sum(found.values())
        rows = [[k, tables.figure(s * 1e3), f"{s / total:.0%}"] for k, s in found.items()]
        shown = [row for row, seconds in zip(rows, found.values()) if seconds >= total / 100]
        header = [f"{each}, {tables.figure(total * 1e3)} ms", "Milliseconds", "Share"]
        print(tables.markdown(header, shown), end="\n\n", flush=True)
