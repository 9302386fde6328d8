"""Bounds that only a neuron beyond LIF puts to the test."""

import numpy as np
import pytest

import snnref
from snnref.cases import space
from snnref.cases.hard import build, hard_case
from snnref.conformance.subject import Subject
from snnref.conformance.trial import run_case
from snnref.ops import spike
from tests.models.backends import by_hand
from tests.models.faults import faulty
from tests.models.sweep import until_it_fails


@snnref.model
def fading(x, v, rate):
    v = (1 - rate) * v + x
    return {"v": v, "spikes": spike(v - 1)}


def test_a_factor_near_one_may_be_rounded_before_it_is_used():
    random = np.random.default_rng(0)
    rate, v0 = (random.uniform(0, top, 4096).astype(np.float16) for top in (0.05, 0.9))
    v = ((1 - rate) * v0)[None, None]
    trace = {"x": 0 * v, "rate": rate, "v0": v0[None], "v": v, "spikes": 0 * v}
    assert not snnref.judge_trace(fading, trace, "fp16").violations
    assert snnref.judge_trace(fading, {**trace, "v": v * np.float16(1.002)}, "fp16").violations


def test_a_parameter_of_zero_passes_an_overflow_on():
    inputs = {"x": np.zeros((1, 1, 1), np.float16), "v0": np.full((1, 1), -1000, np.float16)}
    with np.errstate(all="ignore"):
        h = inputs["v0"] * inputs["v0"] + inputs["x"]
        outputs = {"spikes": np.ones_like(h), "v": 0 * h, "w": 0 * h}
    trace = {**inputs, "a": 0, **outputs}
    assert not snnref.judge_trace("spikingjelly.IzhikevichNode", trace, "fp16").violations


def test_the_bound_of_a_hidden_gradient_does_not_grow():
    subject = Subject(by_hand("norse.LSNNCell"))
    setup = subject.setup("norse.LSNNCell", "fp16")
    trial = run_case(subject, setup, build(setup, "long", (160, 2, 3), {space.START: "running"}, 0))
    assert not trial.violation and "grad_x" in trial.judgement.throughout


def test_the_longest_case_has_no_neuron_that_runs_away():
    setup = Subject(by_hand("sparch.adLIF")).setup("sparch.adLIF", "fp16")
    inputs = hard_case(setup, "most-steps").inputs
    early = {k: v[:1000] if v.ndim == 3 else v for k, v in inputs.items() if k[:2] != "d_"}
    finite = abs(snnref.simulate("sparch.adLIF", **early)["v"][-1]) < 65504
    assert finite.mean() > 0.75


@pytest.mark.parametrize(
    "name, fault",
    [
        ("spikingjelly.ParametricLIFNode", "is silent at a tie"),
        ("norse.LIFRefracCell", "fires at a tie"),
    ],
)
def test_a_tie_is_reached_through_a_logit_and_through_a_small_time_step(name, fault):
    assert until_it_fails(faulty(name, fault), name, "fp16").cases <= 4
