import numpy as np
import pytest

import snnref
from snnref.cases.hard import hard_case
from snnref.conformance.subject import Subject
from snnref.conformance.trial import run_case
from snnref.files.saved import load_case
from tests.conformance.kernels import SMALL, declines, eager, lif
from tests.judge import kernel

pytestmark = pytest.mark.usefixtures("scratch")


def failure_of(*arguments, **options):
    with pytest.raises(AssertionError) as caught:
        snnref.check(*arguments, **options)
    return caught.value.result


@pytest.mark.parametrize("numerics", ["fp16", "bf16", "fp64"])
def test_a_correct_kernel_passes(numerics):
    result = snnref.check(lif, "paper.lif", numerics=numerics, examples=3)
    assert (result.verdict, result.grade) == ("pass", "full")
    assert 0.1 < result.worst <= 1
    assert "grad_beta" in result.missing


def test_a_failure_is_shrunk_diagnosed_saved_and_replayed():
    result = failure_of(eager, "paper.lif", numerics="fp16")
    assert "spikes at step 0, sample 0, neuron 0 is 1" in str(result)
    assert "fits paper.lif with tie=ge" in str(result)
    neuron, numerics, case = load_case(result.failure.saved)
    assert (neuron, numerics.name, case.shape) == (snnref.Neuron(), "fp16", (1, 1, 1))
    assert failure_of(eager, replay=result.failure.saved).verdict == "fail"
    assert snnref.check(lif, replay=result.failure.saved).cases == 1


def test_a_fault_that_needs_a_large_case_keeps_it():
    def forgets_the_tail(x, beta, threshold, d_spikes):
        out = lif(x, beta, threshold, d_spikes)
        out["v"][..., 100:] = 0
        return out

    result = failure_of(forgets_the_tail)
    assert result.failure.shrunk.case.shape == (1, 1, 101)
    assert "on small, ordinary inputs it fits paper.lif" in str(result)


def test_pins_scalars_and_sizes_reach_the_kernel():
    seen = set()

    def fixed(x, threshold: float, gain, d_spikes):
        seen.add((type(threshold), gain.shape, float(gain[0]), x.shape[2]))
        out = lif(gain * x, x.dtype.type(0.9), x.dtype.type(threshold), d_spikes)
        return {**out, "grad_x": out["grad_x"] * gain}

    snnref.check(fixed, beta=0.9, gain=0.5, neurons=3, steps=5, examples=2)
    assert seen == {(float, (3,), 0.5, 3)}
    assert failure_of(fixed, beta=0.91, gain=0.5, neurons=3).verdict == "fail"


def test_an_output_that_comes_and_goes_is_inconclusive():
    def shy(x, beta, threshold, d_spikes):
        out = lif(x, beta, threshold, d_spikes)
        return out if len(x) < 100 else {"spikes": out["spikes"]}

    result = failure_of(shy, examples=0, neurons=3)
    assert (result.verdict, "v is in only" in str(result)) == ("inconclusive", True)


@pytest.mark.parametrize("name", ["v", "grad_x"])
def test_a_clip_at_a_thousand_fails(name):
    def clipped(x, beta, threshold, d_spikes):
        out = lif(x, beta, threshold, d_spikes)
        return {**out, name: out[name].clip(-1000, 1000)}

    assert failure_of(clipped, numerics="fp16").failure.violation.output == name


def test_a_kernel_may_overwrite_its_inputs():
    def destructive(x, beta, threshold, d_spikes):
        out = lif(x, beta, threshold, d_spikes)
        x[...] = beta[...] = np.nan
        return out

    assert snnref.check(destructive, **SMALL).verdict == "pass"
    assert "changed its input x" in str(failure_of(destructive, strict=True, **SMALL))


def test_the_same_seed_draws_the_same_cases():
    def inputs_seen(seed):
        seen = []

        def spy(x, beta):
            seen.append(x.tobytes())
            raise snnref.Unsupported

        failure_of(spy, examples=5, seed=seed, steps=3, batch=2, neurons=3)
        return seen

    assert inputs_seen(1) == inputs_seen(1) != inputs_seen(2)


def test_state_is_carried_between_chunks():
    whole, starts = kernel.backend(), []

    def spy(neuron, numerics, **inputs):
        out = whole(neuron, numerics, **inputs)
        starts.append((inputs["v0"], out["v"][-1]))
        return out

    subject = Subject(spy)
    setup = subject.setup("paper.rcuba", "fp32")
    assert not run_case(subject, setup, hard_case(setup, "chunks")).violation
    np.testing.assert_array_equal(starts[1][0], starts[0][1])


@pytest.mark.parametrize(
    "backend, message",
    [
        (lambda x, beta: 1 / 0, "raised ZeroDivisionError"),
        (lambda x, beta: {"spikes": x > 1, "v": x.astype(float)}, "has dtype float64"),
        (lambda x, beta: {"spikes": x[0] > 1}, "has shape"),
    ],
)
def test_a_broken_contract_fails(backend, message):
    result = failure_of(backend)
    assert result.verdict == "fail"
    assert message in str(result)


def test_a_run_that_judged_nothing_is_inconclusive():
    result = failure_of(declines)
    assert result.verdict == "inconclusive"
    assert "not today" in str(result)


def test_an_output_that_no_case_can_see_is_inconclusive():
    result = failure_of(lif, numerics="fp16,function_ulps=1000", **SMALL)
    assert result.verdict == "inconclusive"
    assert "grad_x" in result.doubts[0]


@pytest.mark.parametrize(
    "backend, options, message",
    [
        (lambda x: {}, {}, "beta is neither an argument of the backend nor pinned"),
        (lambda x, beta, thresh: {}, {}, "did you mean 'threshold'"),
        (lambda x, beta: (x, x), {}, "must return a dict"),
        (lambda x, beta: {"spikes": x, "mem": x}, {}, "unknown output"),
        (lambda x, beta: {"v": x}, {}, "no 'spikes'"),
        (lif, {"neuron": "paper.lfi"}, "did you mean 'paper.lif'"),
        (lif, {"numerics": "fp8"}, "unknown numerics"),
        (lif, {"tie": "gte"}, "tie is one of"),
        (lif, {"rtol": 0.1}, "unknown neuron field or parameter 'rtol'"),
        (lif, {"alpha": 0.5}, "no such term"),
        (lif, {"neurons": 0}, "positive whole number"),
        ("kernel.py", {}, "kernel.py:FUNCTION"),
        (lif, {"examples": -1}, "examples"),
        ("nunba", {}, "did you mean 'numba'"),
        ("missing.py:f", {}, "cannot import missing.py"),
    ],
)
def test_bad_usage_names_its_cause(backend, options, message):
    with pytest.raises(snnref.UsageError, match=message):
        snnref.check(backend, **options)
