"""What judging and checking cost, beside another install of snnref, in turns and by CPU time.

python -m bench.against_release OTHER/bin/python
"""

from __future__ import annotations

import os
import subprocess
import sys
import tempfile
from pathlib import Path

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


def seconds(python: str, script: str, folder: str) -> float:
    command = ["-c", script] if script else ["-m", "snnref", "check", f"{KERNEL}:lif"]
    before = sum(os.times()[2:4])
    done = subprocess.run([python, *command], cwd=folder, capture_output=True, check=True)
    return float(done.stdout) if script else sum(os.times()[2:4]) - before


def main(other: str) -> None:
    rows = [["job", "other, s", "this, s", "ratio"]]
    with tempfile.TemporaryDirectory() as folder:
        for name, script in JOBS.items():
            turns = [
                [seconds(p, script, folder) for p in (other, sys.executable)] for _ in range(3)
            ]
            theirs, ours = map(min, zip(*turns))
            rows.append([name, f"{theirs:.2f}", f"{ours:.2f}", f"{ours / theirs:.2f}"])
    print(aligned(rows))


if __name__ == "__main__":
    main(os.path.abspath(sys.argv[1]))
