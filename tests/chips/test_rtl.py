"""The example in Verilog, on Icarus: through vectors, waveforms and cocotb."""

import os
import re
import shutil
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest

import snnref
from snnref.cli import main
from snnref.conformance import registry
from tests.chips.support import failure, needs

EXAMPLE = Path(__file__).parents[2] / "examples" / "rtl"
MODEL = f"{EXAMPLE / 'model.py'}:lif"
pytestmark = [needs("iverilog"), pytest.mark.usefixtures("scratch")]

LIMIT = "sum > 511 ? 511 : sum < -512 ? -512 : sum"
#: What is replaced, by what, and what the diagnosis must say.
FAULTS = {
    "divides": ("= v >>> shift", "= v / (12'sd1 <<< shift)", "rounds `v >> shift` towards zero"),
    "rounds": ("= v >>> shift", "= (v + (12'sd1 <<< shift >>> 1)) >>> shift", "to nearest"),
    "logical shift": ("= v >>> shift", "= v >> shift", "is a logical shift"),
    "long shift": ("= v >>> shift", "= v >>> shift >>> 1", "shifts by one bit more"),
    "wraps": (LIMIT, "sum", "wraps at 10 bits, where it should saturate"),
    "wraps below": (LIMIT, "sum > 511 ? 511 : sum", "wraps at the bottom"),
    "symmetric": ("sum < -512 ? -512", "sum < -511 ? -511", "between -511 and 511"),
    "narrow": (LIMIT, "sum > 255 ? 255 : sum < -256 ? -256 : sum", "width of 9 bits, not 10"),
    "unsigned input": ("8'sd0", "8'd0", "reads x as unsigned"),
    "unsigned compare": ("h >= threshold", "$unsigned(h) >= threshold", "threshold as unsigned"),
    "tie": ("h >= threshold", "h > threshold", "silent at a tie"),
    "zeroes": ("fire ? h - threshold", "fire ? 10'sd0", "resets v to zero"),
    "no reset": ("fire ? h - threshold : h", "h", "does not reset v"),
    "low start": (
        "fire ? refractory :",
        "fire ? refractory - 1 + (refractory == 0) :",
        "too short",
    ),
    "short rest": ("resting = timer != 0", "resting = timer > 1", "period is off by one"),
    "open at rest": ("resting ? 8'sd0 : x", "x", "gives x even where `timer > 0` holds"),
    "short timer": ("fire ? refractory :", "fire ? refractory[1:0] :", "width of 2 bits, not 3"),
    "leaks last": ("= v >>> shift", "= (v + drive) >>> shift", "added to v before the leak"),
    "old potential": ("h >= threshold", "v >= threshold", "compares v of the step before"),
    "late spike": ("spikes <= fire;", "{spikes, late} <= {late, fire};", "delay of one step"),
}


def planted(folder, old, new):
    text = (EXAMPLE / "lif.v").read_text().replace("    always", "    reg late = 0;\n    always")
    assert text.count(old) == 1
    (folder / "faulty.v").write_text(text.replace(old, new))
    return folder / "faulty.v"


def simulate(vectors, design, folder, *plusargs):
    (folder / "vectors").symlink_to(vectors / "vectors")
    sources = [EXAMPLE / "testbench.v", design]
    subprocess.run(["iverilog", "-I", vectors, "-o", folder / "sim", *sources], check=True)
    subprocess.run(["vvp", "-n", "sim", *plusargs], cwd=folder, check=True, capture_output=True)
    return folder / "results.hex"


@pytest.fixture(scope="module")
def vectors(tmp_path_factory):
    folder = tmp_path_factory.mktemp("vectors")
    assert not main(["gen", str(folder), "--neuron", MODEL, "--format", "hex", "--examples", "0"])
    return folder


@needs("make")
def test_one_command_checks_the_example(scratch):
    command = [
        "make",
        "-C",
        EXAMPLE,
        f"RUN={scratch / 'run'}",
        f"SNNREF={sys.executable} -m snnref",
    ]
    done = subprocess.run(command, capture_output=True, text=True)
    assert not done.returncode and re.search(r"lif +int +pass", done.stdout), done.stderr
    assert "no value ran past" not in done.stdout


@pytest.mark.parametrize("name", FAULTS)
def test_a_planted_fault_fails_with_its_cause(name, vectors, scratch, cli):
    *change, cause = FAULTS[name]
    status, said = cli("verify", vectors, simulate(vectors, planted(scratch, *change), scratch))
    assert status == 1 and cause in said, said


@needs("pywellen")
def test_a_waveform_is_sampled_at_its_clock(vectors, scratch, cli):
    simulate(vectors, EXAMPLE / "lif.v", scratch, "+waves")
    status, said = cli("verify", vectors, "waves.vcd", "--latency", 1)
    assert status == 0 and "edges of testbench.clk where testbench.valid is 1" in said
    status, said = cli("verify", vectors, "waves.vcd")
    assert status == 1 and "late" in said.replace("latency", "")
    subprocess.run(["vvp", "-n", "sim", "-fst", "+waves"], check=True, capture_output=True)
    shutil.move("waves.vcd", "waves.fst")
    assert cli("verify", vectors, "waves.fst", "--latency", 1)[0] == 0


def test_results_that_are_missing_or_short_fail(vectors, scratch, cli):
    status, said = cli("verify", vectors)
    assert status == 1 and "there is no results.hex" in said
    (scratch / "short.hex").write_text("spikes v\n0 000\n")
    status, said = cli("verify", vectors, "short.hex")
    assert status == 1 and "has 1 rows" in said


def through_cocotb(source, **more):
    start, step = (registry.load(f"{EXAMPLE / 'driver.py'}:{k}") for k in ("start", "step"))
    return snnref.from_cocotb(start, step, sources=[source], top="lif", **more)


@needs("cocotb")
def test_cocotb_makes_the_design_a_backend():
    design = registry.load(f"{EXAMPLE / 'driver.py'}:design")
    narrow = {"v": (480, 511), "x": (-2, 40), "timer": (0, 1)}
    result = snnref.check(design, MODEL, ranges=narrow, steps=3, neurons=8, examples=0)
    assert "icarus" in result.where and result.outputs["spikes"].ties and not result.missing


@needs("cocotb")
def test_a_layer_gets_lists():
    from tests.chips.layer_driver import start, step

    design = snnref.from_cocotb(start, step, sources=EXAMPLE / "lif.v", top="lif", neurons=3)
    model, rng = registry.neuron(MODEL), np.random.default_rng(0)
    inputs = {k: rng.integers(1, 4, 3) for k in ("shift", "refractory")}
    inputs.update(x=rng.integers(-99, 128, (9, 2, 3)), threshold=np.array([40, 70, 90]))
    inputs.update(v0=rng.integers(-99, 99, (2, 3)), timer0=np.array(1))
    assert snnref.judge_trace(model, {**inputs, **design(model.signature, **inputs)})


@needs("cocotb")
def test_unknown_bits_fail_through_cocotb(scratch):
    design = through_cocotb(planted(scratch, "spikes <= fire;", "spikes <= fire ? 1 : 1'bz;"))
    assert "is unknown (x, z or NaN); it must be 0" in str(failure(design, MODEL))


@needs("cocotb")
def test_a_design_that_cannot_run_has_a_clear_end(scratch):
    with pytest.raises(snnref.UsageError, match=r"(?s)does not compile.*faulty\.v:\d+"):
        snnref.check(through_cocotb(planted(scratch, "spikes <= fire;", "spikes <= ;")), MODEL)
    with pytest.raises(snnref.Unavailable, match="cannot be used"):
        snnref.check(through_cocotb(EXAMPLE / "lif.v", simulator="none"), MODEL)
    with pytest.raises(snnref.UsageError, match="async function at the top level"):
        snnref.from_cocotb(os.getpid, os.getpid, sources=[], top="lif")
    stuck = planted(scratch, "spikes <= fire;", "while (1) spikes = 0;")
    assert "did not finish a case in 0.3 s" in str(
        failure(through_cocotb(stuck, timeout=0.3), MODEL)
    )
