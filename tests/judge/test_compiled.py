"""The compiled replay is held to its twin in NumPy."""

import dataclasses
import subprocess
import sys

import hypothesis
import numpy as np
import pytest
from hypothesis import strategies as st

import snnref
from snnref.cases.case import Setup
from snnref.cases.hard import hard_case
from snnref.judge import block, replay, trace
from snnref.judge.compiled import machine
from snnref.judge.compiled.program import Program
from snnref.models import is_integer, library, model_of
from snnref.spec import vocabulary
from snnref.spec.numerics import FORMATS
from tests.judge.test_trace import rounded_trace

MODELS = [k for k in library() if not is_integer(k) and not model_of(k).signature.matrices]
NUMERICS = [
    "fp32",
    "fp16",
    "bf16",
    "fp64",
    "fp16,state=fp32",
    "fp32,recompute=true",
    "fp32,compare=stored",
    "fp16,subnormals=flush,overflow=saturate",
]
SEEDED = {"deadline": None, "derandomize": True, "database": None}


def both_ways(neuron, recorded, numerics, bias_test=False):
    """The two judgements, and how many blocks the compiled replay left to NumPy."""
    plain, left = snnref.judge_trace(neuron, recorded, numerics, bias_test=bias_test), []
    run = replay.Replay.run
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(trace, "_COMPILED_FROM", 0)
        patch.setattr(replay.Replay, "run", lambda *each: left.append(run(*each)))
        compiled = snnref.judge_trace(neuron, recorded, numerics, bias_test=bias_test)
    return plain, compiled, len(left)


def assert_alike(plain, compiled, noise=0.05):
    assert compiled.verdict == plain.verdict
    assert list(map(str, compiled.violations)) == list(map(str, plain.violations))
    assert (compiled.throughout, compiled.unbiased) == (plain.throughout, plain.unbiased)
    for name, coverage in plain.outputs.items():
        found = compiled.outputs[name]
        assert dataclasses.replace(found, worst=coverage.worst) == coverage, name
        assert found.worst == pytest.approx(coverage.worst, rel=1e-3, abs=noise), name


def ordinary(neuron, numerics="fp32", shape=(12, 3, 21), seed=0):
    rng = np.random.default_rng(seed)
    x, d_spikes = rng.normal(0.4, 1, (2, *shape)).astype(snnref.Numerics.named(numerics).dtype)
    return rounded_trace(
        neuron, numerics, {"x": x, "d_spikes": d_spikes, "beta": x.dtype.type(0.9)}
    )


def compare_drawn(data, neuron):
    numerics = data.draw(st.sampled_from(NUMERICS))
    inputs = data.draw(snnref.strategies.inputs(neuron, numerics, largest=(7, 3, 19)))
    recorded = rounded_trace(neuron, numerics, inputs)
    optional = sorted(set(recorded) - set(inputs) - {"spikes"})
    for name in data.draw(st.sets(st.sampled_from(optional))):
        del recorded[name]
    if data.draw(st.booleans()):
        wrong = recorded[data.draw(st.sampled_from(sorted(set(recorded) - set(inputs))))]
        at = data.draw(st.integers(0, wrong.size - 1))
        with np.errstate(all="ignore"):
            wrong.flat[at] *= data.draw(st.sampled_from([1 + 2**-21, 1 + 2**-7, -1, np.nan]))
    # In fp64 half of a bound is for the judge's own rounding, and the two sum in other orders.
    assert_alike(*both_ways(neuron, recorded, numerics)[:2], 0.5 if numerics == "fp64" else 0.05)


@hypothesis.settings(max_examples=25, **SEEDED)
@hypothesis.given(st.data(), snnref.strategies.neurons().filter(lambda n: n.recurrence != "full"))
def test_any_lif_gets_the_same_judgement(data, neuron):
    compare_drawn(data, neuron)


@pytest.mark.exhaustive
@pytest.mark.parametrize("name", MODELS)
@hypothesis.settings(max_examples=2, **SEEDED)
@hypothesis.given(st.data())
def test_each_model_gets_the_same_judgement(name, data):
    compare_drawn(data, name)


@pytest.mark.parametrize("width", [4, 8])
@pytest.mark.parametrize("numerics", ["fp32", "fp16"])
def test_an_ordinary_trace_needs_no_help_from_numpy(monkeypatch, numerics, width):
    monkeypatch.setattr(machine, "vector_width", lambda: width)
    plain, compiled, left = both_ways("paper.lif", ordinary("paper.lif", numerics), numerics)
    assert (compiled.verdict, left) == ("pass", 0)
    assert_alike(plain, compiled)


def test_proofs_decide_the_same_ties():
    setup = Setup.of(snnref.preset("paper.lif"), snnref.Numerics(), vocabulary.INPUTS)
    recorded = rounded_trace("paper.lif", "fp32", hard_case(setup, "exact").inputs)
    plain, compiled, left = both_ways("paper.lif", recorded, "fp32")
    assert compiled.outputs["spikes"].ties and compiled.outputs["grad_x"].exact and not left
    assert_alike(plain, compiled)
    assert both_ways(snnref.preset("paper.lif", tie="ge"), recorded, "fp32")[1].verdict == "fail"


def test_a_reset_that_is_decided_costs_no_proof():
    neuron = snnref.Neuron(reset="set")
    given = {
        "x": np.full((3, 1, 2), 0.25),
        "beta": 0.5,
        "v_reset": 0.1,
        "spikes0": np.zeros((1, 2)),
    }
    recorded = rounded_trace(neuron, "fp32", {k: np.float32(v) for k, v in given.items()})
    plain, compiled, _ = both_ways(neuron, recorded, "fp32")
    assert plain.outputs["v"].exact == 6
    assert_alike(plain, compiled)


@pytest.mark.parametrize("name", ["spikes", "v", "grad_x", "grad_v0", "grad_beta"])
def test_one_wrong_value_is_found_in_the_last_lane_of_the_last_block(monkeypatch, name):
    monkeypatch.setattr(block, "_BLOCK", 1)
    recorded = ordinary("paper.lif", shape=(6, 3, 300))
    recorded[name].flat[-1] += 1
    plain, compiled, left = both_ways("paper.lif", recorded, "fp32")
    assert name in [found.output for found in compiled.violations] and left <= 2
    assert_alike(plain, compiled)


def test_any_layout_and_type_of_array_is_read():
    recorded = ordinary("paper.lif")
    recorded["x"] = recorded["x"].astype(np.float64)[::-1].copy()[::-1]
    recorded["v"] = np.asfortranarray(recorded["v"])
    recorded["grad_x"] = recorded["grad_x"].astype(">f4")
    for kind in (bool, np.uint8, np.int64):
        plain, compiled, left = both_ways(
            "paper.lif", {**recorded, "spikes": recorded["spikes"].astype(kind)}, "fp32"
        )
        assert (compiled.verdict, left) == ("pass", 0)
        assert_alike(plain, compiled)


def test_biased_rounding_is_found():
    x = np.random.default_rng(0).normal(0, 0.3, (40, 8, 200)).astype(np.float32)
    v, spikes = np.zeros_like(x), np.zeros_like(x)
    for t in range(len(x)):
        due = 0.5 * (v[t - 1] if t else 0) - (spikes[t - 1] if t else 0) + x[t].astype(float)
        v[t] = np.where(abs(due.astype("f4")) > abs(due), np.nextafter(due.astype("f4"), 0), due)
        spikes[t] = v[t] > 1
    recorded = {"x": x, "beta": np.float32(0.5), "v": v, "spikes": spikes}
    plain, compiled, left = both_ways("paper.lif", recorded, "fp32,rounding=stochastic", True)
    assert ([found.rule for found in compiled.violations], left) == (["bias"], 0)
    assert_alike(plain, compiled)


def test_an_operation_that_cannot_be_staged_is_refused():
    with pytest.raises(TypeError):
        np.cos(Program((1, 1, 1), hopeful=True).slot(0.0))


@pytest.mark.parametrize("storage", ["fp32", "fp16", "bf16"])
def test_inputs_that_the_format_cannot_hold_get_the_same_allowance(storage):
    form, recorded = FORMATS[storage], ordinary("paper.lif", storage)
    x = recorded["x"].astype(np.float64)
    x[::2] *= 1 + 2.0 ** -(form.precision + 1)
    x[0, 0, :3] = form.smallest_normal * 2.0 ** -np.array([1, form.precision - 1, form.precision])
    plain, compiled, _ = both_ways("paper.lif", {**recorded, "x": x}, storage)
    assert_alike(plain, compiled)


def test_a_small_trace_loads_no_compiler():
    script = (
        "import sys, numpy, snnref; given = dict(x=numpy.ones((50, 8, 100)), beta=0.5);"
        "snnref.judge_trace('paper.lif', {**given, **snnref.simulate('paper.lif', **given)});"
        "sys.exit('llvmlite' in sys.modules)"
    )
    subprocess.run([sys.executable, "-c", script], check=True)
