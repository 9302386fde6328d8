"""What judging and checking cost.

python -m bench.judge_cost [trace] [check] [large]
"""

from __future__ import annotations

import os
import subprocess
import sys
import tempfile
import time
import tracemalloc
from pathlib import Path

import numpy as np

import snnref
from snnref.cases.case import Setup
from snnref.cases.hard import build
from snnref.engine import numba_backend
from snnref.report.table import aligned
from snnref.spec import vocabulary as names
from snnref.spec.presets import PAPER


def trace_of(neuron: str, shape: tuple[int, int, int]) -> dict[str, np.ndarray]:
    setup = Setup.of(snnref.preset(neuron), snnref.Numerics(), names.INPUTS)
    inputs = build(setup, "cost", shape, {}, 0).inputs
    return {**inputs, **numba_backend(setup.neuron, setup.numerics, **inputs)}


def trace() -> None:
    """Every input and output, forward and backward, at a million neuron-steps and at ten."""
    rows = [["neuron", "steps x batch x neurons", "seconds", "peak MiB"]]
    for neuron in PAPER:
        for shape in ((100, 10, 1000), (1000, 10, 1000), (100, 100, 1000)):
            recorded = trace_of(neuron, shape)
            tracemalloc.start()
            assert not snnref.judge_trace(neuron, recorded).violations
            peak = tracemalloc.get_traced_memory()[1] / 2**20
            tracemalloc.stop()
            times = []
            for _ in range(3 if np.prod(shape) < 2e6 else 1):
                started = time.perf_counter()
                snnref.judge_trace(neuron, recorded)
                times.append(time.perf_counter() - started)
            rows.append([neuron, " x ".join(map(str, shape)), f"{min(times):.2f}", f"{peak:.0f}"])
    print(aligned(rows))


def command(*arguments: str, **environment: str) -> tuple[float, float]:
    """Seconds and peak resident GiB of one `snnref` command, which must pass."""
    started = time.perf_counter()
    process = subprocess.Popen(
        [sys.executable, "-m", "snnref", *arguments],
        env={**os.environ, **environment},
        stdout=subprocess.DEVNULL,
        stderr=subprocess.DEVNULL,
    )
    _, status, usage = os.wait4(process.pid, 0)
    assert status == 0, f"snnref {' '.join(arguments)} did not pass"
    return time.perf_counter() - started, usage.ru_maxrss / 2**20


def check() -> None:
    with tempfile.TemporaryDirectory() as cache:
        for state in ("cold", "warm"):
            print(f"snnref check, {state}: {command('check', XDG_CACHE_HOME=cache)[0]:.1f} s")
    kernel = Path(__file__).parents[1] / "examples" / "numpy_kernel.py"
    print(f"one NumPy function, fp32 and fp16: {command('check', f'{kernel}:lif')[0]:.1f} s")


def large() -> None:
    """`snnref verify` on 1,000 steps x 32 x 4,096."""
    with tempfile.TemporaryDirectory() as folder:
        path = Path(folder) / "trace.npz"
        # A child starts with its parent's peak, so the trace is made in a process of its own.
        subprocess.run(
            [
                sys.executable,
                "-c",
                f"import {__spec__.name} as m, sys; m.write_large(sys.argv[1])",
                path,
            ],
            check=True,
        )
        seconds, peak = command("verify", str(path), "--neuron", "paper.lif", "--numerics", "fp32")
        arrays = path.stat().st_size / 2**30
    print(f"verify: {seconds:.0f} s, and {peak - arrays:.2f} GiB beyond {arrays:.2f} GiB of arrays")


def write_large(path: str) -> None:
    x, d_spikes = np.random.default_rng(0).standard_normal((2, 1000, 32, 4096), np.float32)
    inputs = {"x": x, "beta": np.full(4096, 0.9, np.float32), "d_spikes": d_spikes}
    outputs = numba_backend(snnref.Neuron(), snnref.Numerics(), **inputs)
    np.savez(path, **inputs, **{name: outputs[name] for name in ("spikes", "v", "grad_x")})


if __name__ == "__main__":
    parts = {"trace": trace, "check": check, "large": large}
    for part in sys.argv[1:] or parts:
        parts[part]()
