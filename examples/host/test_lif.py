"""Build lif.cpp with no SDK, run it on the emulator, and judge its traces.

Usage: pytest examples/host
"""

import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest

import snnref

BETA = np.float32(0.9)


@pytest.fixture(scope="module")
def trace(tmp_path_factory):
    source, program = Path(__file__).with_name("lif.cpp"), tmp_path_factory.mktemp("build") / "lif"
    compiler = [sys.executable, "-m", "ipu_emulator", "c++"]
    subprocess.run([*compiler, source, "-lpoplar", "-lpopops", "-o", program], check=True)

    x = np.random.default_rng(0).uniform(0, 0.6, (25, 4, 300)).astype(np.float32)
    command = [program, *map(str, x.shape), str(BETA)]
    printed = subprocess.check_output(command, input=x.tobytes())
    spikes, v = np.frombuffer(printed, np.float32).reshape(25, 2, 4, 300).swapaxes(0, 1)
    return {"x": x, "beta": BETA, "spikes": spikes, "v": v}


def test_the_layer_follows_its_equations(trace):
    assert 0 < trace["spikes"].mean() < 1
    assert snnref.judge_trace(snnref.Neuron(reset="subtract"), trace).verdict == "pass"


def test_it_is_not_mistaken_for_another_neuron(trace):
    assert snnref.judge_trace(snnref.Neuron(reset="set"), trace).verdict == "fail"
