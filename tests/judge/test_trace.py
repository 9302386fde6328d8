"""The judge of a single trace, and the public strategies."""

import hypothesis
import numpy as np
import pytest
from hypothesis import strategies as st

import snnref
from snnref.cases.case import Setup
from snnref.cases.hard import build, hard_case
from snnref.judge import block
from snnref.spec import vocabulary as names


def rounded_trace(neuron, numerics, inputs):
    with np.errstate(all="ignore"):
        outputs = snnref.simulate(neuron, **inputs)
        dtype = snnref.Numerics.named(numerics).dtype
        return {**inputs, **{name: array.astype(dtype) for name, array in outputs.items()}}


def example(neuron="paper.rcuba", numerics="fp16", case="ordinary"):
    setup = Setup.of(snnref.preset(neuron), snnref.Numerics.named(numerics), names.INPUTS)
    return rounded_trace(neuron, numerics, hard_case(setup, case).inputs)


@hypothesis.settings(max_examples=80, deadline=None, derandomize=True, database=None)
@hypothesis.given(st.data(), snnref.strategies.neurons(), st.sampled_from(["fp64", "fp32", "bf16"]))
def test_the_rounded_oracle_is_legal(data, neuron, numerics):
    inputs = data.draw(snnref.strategies.inputs(neuron, numerics, largest=(8, 3, 9)))
    assert not snnref.judge_trace(
        neuron, rounded_trace(neuron, numerics, inputs), numerics
    ).violations


@pytest.mark.parametrize("factor", [0, 1.1])
@pytest.mark.parametrize("numerics", ["fp32", "fp16", "bf16", "fp16,accumulator=fp16"])
@pytest.mark.parametrize("case", ["starting-state", "late-loss"])
def test_a_zeroed_or_scaled_output_never_passes(case, numerics, factor):
    trace = example("paper.rcuba", numerics, case)
    for name in names.outputs_of(snnref.preset("paper.rcuba")):
        wrong = {**trace, name: trace[name].astype(float) * factor}
        if trace[name].any():
            assert snnref.judge_trace("paper.rcuba", wrong, numerics).verdict != "pass", name


def test_a_violation_names_its_place_and_interval():
    trace = example("paper.lif", "fp32")
    right = float(trace["v"][5, 1, 7])
    trace["v"][5, 1, 7] += 1e-4
    first = snnref.judge_trace("paper.lif", trace).violations[0]
    assert (first.output, first.place) == ("v", {"step": 5, "sample": 1, "neuron": 7})
    assert first.low <= right <= first.high < first.value
    assert "v at step 5, sample 1, neuron 7" in str(first)


def test_wide_bounds_are_inconclusive():
    trace = example("paper.lif", "fp16")
    trace = {**trace, **{name: trace[name] * np.float16(1e-5) for name in ("d_v", "d_spikes")}}
    inputs = {name: array for name, array in trace.items() if name in names.INPUTS}
    verdict = snnref.judge_trace(
        "paper.lif", rounded_trace("paper.lif", "fp16", inputs), "fp16,subnormals=flush"
    )
    assert verdict.verdict == "inconclusive"
    assert "grad_x" in verdict.blind_outputs
    assert not verdict


@pytest.mark.parametrize("tie, verdict", [("gt", "fail"), ("ge", "pass")])
def test_an_exact_tie_in_any_trace_is_judged(tie, verdict):
    x, v, spikes = (np.reshape(a, (2, 1, 1)) for a in ([0.5, 0.75], [0.5, 1], [0, 1]))
    trace = {"x": x, "beta": 0.5, "v": v, "spikes": spikes}
    assert snnref.judge_trace(snnref.Neuron(tie=tie), trace).verdict == verdict


@pytest.mark.parametrize("compare, verdict", [("any", "pass"), ("stored", "fail")])
def test_a_rounded_tie_is_free_unless_the_stored_value_is_compared(compare, verdict):
    x = np.array([[[2.0**-13, 0.25]], [[1, 0.25]]], np.float16)
    trace = rounded_trace("paper.lif", "fp16", {"x": x, "beta": 0.5})
    assert (trace["v"][1, 0, 0], trace["spikes"][1, 0, 0]) == (1, 1)
    assert snnref.judge_trace("paper.lif", trace, f"fp16,compare={compare}").verdict == verdict


def test_overflow_is_unjudged_but_a_stray_infinity_fails():
    x = np.full((4, 1, 8), 0.25, np.float16)
    x[:, 0, 0] = 40000
    trace = rounded_trace("paper.lif", "fp16", {"x": x, "beta": 1})
    verdict = snnref.judge_trace("paper.lif", trace, "fp16")
    assert (verdict.verdict, verdict.outputs["v"].overflowed) == ("pass", 3)
    trace["v"][3, 0, 1] = np.inf
    assert snnref.judge_trace("paper.lif", trace, "fp16").verdict == "fail"


@pytest.mark.parametrize("neuron", ["paper.cuba", "paper.rcuba"])
def test_blocks_and_windows_change_nothing(neuron, monkeypatch):
    setup = Setup.of(snnref.preset(neuron), snnref.Numerics(), names.INPUTS)
    trace = rounded_trace(neuron, "fp32", build(setup, "odd sizes", (3, 33, 67), {}, 0).inputs)
    trace["grad_x"][1, 30, 60] *= 1.01
    whole = snnref.judge_trace(neuron, trace)
    monkeypatch.setattr(block, "_WINDOW", 100)
    monkeypatch.setattr(block, "_BLOCK", 100)
    split = snnref.judge_trace(neuron, trace)
    assert whole.violations[0].index == split.violations[0].index == (1, 30, 60)
    for name, coverage in whole.outputs.items():
        assert split.outputs[name].worst == pytest.approx(coverage.worst, rel=1e-5)


@pytest.mark.parametrize(
    "change, message",
    [
        ({"x": np.full((12, 3, 16), np.nan)}, "x holds NaN"),
        ({"spikes": None}, "no 'spikes'"),
        ({"mem": 1}, "unknown array 'mem'"),
        ({"d_v": None, "d_spikes": None}, "without a cotangent"),
        ({"spikes0": 0.5}, "0 or 1"),
    ],
)
def test_a_malformed_trace_is_a_usage_error(change, message):
    with pytest.raises(snnref.UsageError, match=message):
        snnref.judge_trace("paper.lif", {**example("paper.lif"), **change})


def test_an_adjoint_that_cannot_be_solved_for_at_once_is_carried():
    neuron, rng = (
        snnref.preset("paper.cuba", reset="set", detach_reset=False),
        np.random.default_rng(0),
    )
    x, d_spikes = rng.normal(0.5, 1, (2, 6, 2, 5)).astype(np.float32)
    inputs = {"x": x, "d_spikes": d_spikes, "beta": 0.75, "alpha": 0.5}
    outputs = {k: v.astype(np.float32) for k, v in snnref.simulate(neuron, **inputs).items()}
    assert snnref.judge_trace(neuron, {**inputs, **outputs})
    assert not snnref.judge_trace(neuron, {**inputs, **outputs, "grad_x": 1.01 * outputs["grad_x"]})
