"""What judging and checking cost, beside another install of snnref, in turns.

python -m bench.against_release OTHER/bin/python [small] [large] [check]

Small jobs are timed by CPU time, and those that use every core by the clock.
"""

from __future__ import annotations

import os
import subprocess
import sys
import tempfile
import time
from pathlib import Path
from typing import Callable, Iterator, Sequence
from unittest import mock

from snnref.report.table import aligned

KERNEL = Path(__file__).parents[1] / "examples" / "numpy_kernel.py"
_TIMED = "import time; started = time.process_time(); {}; print(time.process_time() - started)"
_TRACE = """
import numpy as np, snnref
rng = np.random.default_rng(0)
x, d_spikes = rng.normal(0.2, 1, (2, 100, 10, 1000)).astype(np.float32)
given = dict(x=x, d_spikes=d_spikes, beta=rng.uniform(0.5, 0.95, 1000).astype(np.float32))
out = {k: v.astype(np.float32) for k, v in snnref.simulate("paper.lif", **given).items()}
snnref.judge_trace("paper.lif", dict(given, **{k: out[k] for k in ("spikes", "v")}))
"""
_CHECK = f"import runpy, snnref; snnref.check; lif = runpy.run_path({str(KERNEL)!r})['lif']\n"
JOBS = {
    "judge_trace, 100 x 10 x 1,000, every gradient": _TRACE
    + _TIMED.format("assert snnref.judge_trace('paper.lif', {**given, **out}).outputs"),
    "snnref.check of one NumPy function, fp32": _CHECK + _TIMED.format("snnref.check(lif)"),
    "the command, on that function in fp32 and fp16": "",
}
_LARGE = """
import resource, sys, time, numpy as np, snnref
trace = {k: np.load(k + ".npy") for k in sys.argv[1:]}
peak = lambda: resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 1024
snnref.judge_trace
before, started = peak(), time.perf_counter()
found = snnref.judge_trace("paper.lif", trace)
assert not found.violations and "grad_threshold" in found.outputs
print(time.perf_counter() - started, peak() - before)
"""
_WRITE = """
import numpy as np, snnref
from snnref.engine import numba_backend
rng = np.random.default_rng(0)
x, d_spikes = rng.standard_normal((2, 1000, 32, 4096), np.float32)
beta, threshold = rng.uniform([[0.5], [0.5]], [[0.95], [1.5]], (2, 4096)).astype(np.float32)
trace = dict(x=x, d_spikes=d_spikes, beta=beta, threshold=threshold)
trace.update(numba_backend(snnref.Neuron(), snnref.Numerics(), **trace))
for name, array in trace.items():
    np.save(name, array)
print(*trace)
"""


def output(python: str, folder: str, *arguments: str) -> list[str]:
    done = subprocess.run([python, *arguments], cwd=folder, stdout=subprocess.PIPE, check=True)
    return done.stdout.decode().split()


def seconds(python: str, script: str, folder: str) -> float:
    command = ["-c", script] if script else ["-m", "snnref", "check", f"{KERNEL}:lif"]
    before = sum(os.times()[2:4])
    printed = output(python, folder, *command)
    return float(printed[0]) if script else sum(os.times()[2:4]) - before


Row = Sequence[float]


def in_turns(pythons: list[str], job: Callable[[str], list[float]], turns: int) -> Iterator[Row]:
    """For each of the job's figures, the least that each interpreter took."""
    runs = [[job(python) for python in pythons] for _ in range(turns)]
    return zip(*([min(figure) for figure in zip(*own)] for own in zip(*runs)))


def small(pythons: list[str], folder: str) -> Iterator[tuple[str, Row]]:
    for name, script in JOBS.items():
        (row,) = in_turns(pythons, lambda python, s=script: [seconds(python, s, folder)], 3)
        yield f"{name}, CPU s", row


def large(pythons: list[str], folder: str) -> Iterator[tuple[str, Row]]:
    names = output(sys.executable, folder, "-c", _WRITE)

    def job(python: str) -> list[float]:
        return list(map(float, output(python, folder, "-c", _LARGE, *names)))

    labels = "judge_trace, 1,000 x 32 x 4,096, every gradient, s", "MiB beyond the trace"
    return zip(labels, in_turns(pythons, job, 2))


def check(pythons: list[str], folder: str) -> Iterator[tuple[str, Row]]:
    def job(python: str) -> list[float]:
        times = [time.perf_counter()]
        cache = tempfile.mkdtemp(dir=folder)
        with mock.patch.dict(os.environ, XDG_CACHE_HOME=cache):
            for _ in range(2):
                output(python, folder, "-m", "snnref", "check")
                times.append(time.perf_counter())
        return [times[1] - times[0], times[2] - times[1]]

    return zip(("snnref check, cold, s", "snnref check, warm, s"), in_turns(pythons, job, 1))


def main(other: str, *chosen: str) -> None:
    parts = {"small": small, "large": large, "check": check}
    rows = [["job", "other", "this", "ratio"]]
    with tempfile.TemporaryDirectory() as folder:
        for part in chosen or parts:
            for name, (theirs, ours) in parts[part]([other, sys.executable], folder):
                rows.append([name, f"{theirs:.2f}", f"{ours:.2f}", f"{ours / theirs:.2f}"])
    print(aligned(rows))


if __name__ == "__main__":
    main(os.path.abspath(sys.argv[1]), *sys.argv[2:])
