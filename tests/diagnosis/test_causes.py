"""Each kind of cause, on a trace or a kernel that has it."""

import io
import itertools
import sys

import numpy as np
import pytest

import snnref
from snnref.conformance import identify
from snnref.diagnosis.candidate import Candidate
from snnref.diagnosis.inquiry import NO, Inquiry
from tests.conformance.kernels import SMALL, lif

F = np.float32


def failed(kernel, *arguments, **options):
    with pytest.raises(snnref.CheckFailed) as caught:
        snnref.check(kernel, *arguments, **options)
    return caught.value.result


def cause(kernel, *arguments, **options):
    return failed(kernel, *arguments, **options).failure.diagnosis[0]


@pytest.fixture
def verify(cli):
    def run(*options, **arrays):
        np.savez("t.npz", **{k: np.asarray(v, F) for k, v in arrays.items()})
        status, printed = cli(
            "verify", "t.npz", "--neuron", "paper.lif", "--numerics", "fp32", *options
        )
        assert status == 1, printed
        return printed

    return run


def run_of(shape=(12, 3, 5), **inputs):
    x = np.random.default_rng(0).normal(0.5, 1, shape).astype(F)
    inputs = {"x": x, "beta": 0.5, **inputs}
    return {**inputs, **snnref.simulate("paper.lif", **inputs)}


def late(array):
    return np.concatenate([0 * array[:1], array[:-1]])


pytestmark = pytest.mark.usefixtures("scratch")


def test_a_looser_bound_is_no_fit():
    trace = {k: np.asarray(v, F) for k, v in run_of(beta=0.9, bias=0.1).items()}
    trace["v"] += F(2e-7)
    inquiry = Inquiry(snnref.Neuron(), snnref.Numerics(), [trace])
    looser = Candidate("", snnref.Neuron(leak="exp"))
    assert inquiry.failing and not inquiry.look(looser, trace).violations
    assert inquiry.fit(looser) == NO


def test_flushing_is_no_bias_and_keeps_the_name_that_was_declared():
    def flushes(x, beta, threshold, d_spikes):
        return lif(x * (abs(x) >= np.finfo(F).tiny), beta, threshold, d_spikes)

    result = failed(flushes, **SMALL)
    assert "flushes subnormal" in result.failure.diagnosis[0]
    assert result.failure.advice == {"numerics": "fp32,subnormals=flush"}
    passed = snnref.check(flushes, **result.failure.advice, **SMALL)
    assert passed.title.endswith("in fp32,subnormals=flush")
    assert snnref.Numerics(subnormals="flush").called == "fp32,subnormals=flush"
    assert snnref.Numerics.named("ipu-fp32").called == "ipu-fp32"


def test_a_tie_is_no_threshold(verify):
    printed = verify(x=[1, 0], v=[1, -0.5], spikes=[1, 0], beta=0.5)
    assert "tie=ge" in printed and "0.99" not in printed


def test_a_missing_gradient_is_not_blamed_on_rounding(verify):
    trace = run_of(d_spikes=np.ones((12, 3, 5)))
    printed = verify(
        **{k: trace[k] for k in ("x", "beta", "d_spikes", "v", "spikes")}, grad_x=0 * trace["x"]
    )
    assert "d_spikes" in printed and "round" not in printed and "arithmetic" not in printed


def test_signals_that_are_a_step_off(verify):
    assert "the spikes are a step late" in verify(x=[1.5, 0, 0], spikes=[0, 1, 0], beta=0.5)
    trace = run_of()
    assert "x arrives a step late" in verify(**{**run_of(x=late(trace["x"])), "x": trace["x"]})
    assert "v is a step late: record it after" in verify(**{**trace, "v": late(trace["v"])})


def test_swapped_axes_in_a_file(verify, cli):
    for shape, order, layout in (((12, 3, 5), (1, 0, 2), "BTN"), ((12, 1, 5), (2, 1, 0), "NBT")):
        trace = run_of(shape)
        swapped = {k: trace[k].transpose(order).squeeze() for k in ("x", "v", "spikes")}
        assert f"declare layout={layout}" in verify(**swapped, beta=0.5)
        declared = ("--neuron", "paper.lif", "--numerics", "fp32", "--layout", layout)
        assert cli("verify", "t.npz", *declared)[0] == 0


@pytest.mark.parametrize("starts", [False, True])
def test_swapped_axes_in_a_kernel(starts):
    def batch_first(x, beta, v0=0):
        out = {"v": np.zeros_like(x), "spikes": np.zeros_like(x)}
        v, z = v0, F(0)
        for t in range(x.shape[1]):
            out["v"][:, t] = v = beta * v + x[:, t] - z
            out["spikes"][:, t] = z = (v > 1).astype(F)
        return out

    kernel = batch_first if starts else lambda x, beta: batch_first(x, beta)
    assert failed(kernel).failure.advice == {"layout": "BTN"}


def test_two_constants_at_once(verify):
    printed = verify(x=[1, 0], v=[1, 0.96], spikes=[0, 0], beta=0.96, gain=0.04, threshold=0.1)
    assert "v is 25 times what is due, as if gain were 1 and threshold were 2.5" in printed
    printed = verify(**{**run_of(beta=0.75, bias=0.125), "beta": 0.5, "bias": 0})
    assert "beta is 0.75, not 0.5, and bias is 0.125, not 0" in printed


def test_a_gradient_with_the_wrong_factor():
    def kernel(x, beta, gain, v0, d_spikes):
        out = snnref.simulate("paper.lif", x=x, beta=beta, gain=gain, v0=v0, d_spikes=d_spikes)
        out["grad_v0"] = out["grad_x"][0]
        return {k: out[k].astype(F) for k in ("spikes", "v", "grad_x", "grad_v0")}

    assert cause(kernel) == "grad_v0 is multiplied by gain where beta is due"


def test_where_a_fault_starts_in_a_file(verify):
    trace = run_of((4, 2, 300))
    trace["v"][..., 256:] *= 1 + np.arange(44)
    trace["v"][..., 256] += 1
    assert "from neuron 256 on" in verify(**trace)


def test_state_between_calls_is_replayed_with_the_case_before():
    def kernel():
        last = {}

        def remembers(x, beta, threshold, d_spikes):
            stale, last["shape"] = last.get("shape") == (12, 3, 16) != x.shape, x.shape
            return lif(x + F(stale), beta, threshold, d_spikes)

        return remembers

    result = failed(kernel())
    assert "two runs of this case differ" in result.failure.diagnosis[0]
    assert failed(kernel(), replay=result.failure.saved).verdict == "fail"


def test_a_race():
    calls = itertools.count(1)

    def races(x, beta, threshold, d_spikes):
        return lif(x + F(next(calls) / 64), beta, threshold, d_spikes)

    assert "two runs of this case differ" in cause(races)


def test_a_surrogate_of_ones_own_is_named():
    def triangle(e):
        return snnref.ops.maximum(1 - abs(e), 0)

    neuron = snnref.Neuron(surrogate=triangle)
    assert "declare surrogate=fast_sigmoid" in cause(lif, neuron)
    assert "surrogate=erf" not in cause(lif, snnref.Neuron(surrogate="erf"))


def test_a_model_of_ones_own_is_explained_in_its_own_names():
    @snnref.model(ranges={"decay": (0, 1), "jump": (0, 2)})
    def tires(x, u, a, decay, jump):
        u = decay * u + x - a
        z = snnref.ops.spike(u - 1)
        return {"spikes": z, "u": u, "a": decay * a + jump * z}

    def kernel(x, decay, jump):
        out, u, a = [], F(0), F(0)
        for step in x:
            u = decay * u + step - a
            a = a + jump * (u > 1)
            out.append((u > 1, u, a))
        return dict(zip(("spikes", "u", "a"), map(np.stack, zip(*out))))

    assert cause(kernel, tires) == "a lacks the factor decay in `decay * a'`"


def test_a_long_diagnosis_shows_its_progress_and_stops_at_its_limit(monkeypatch, verify):
    class Terminal(io.StringIO):
        def isatty(self):
            return True

    monkeypatch.setattr("sys.stderr", Terminal())
    monkeypatch.setattr(identify, "_PATIENCE", 0)
    with identify.effort(100) as work:
        work.spend(50, 0)
    assert "seeking the cause" in sys.stderr.getvalue()
    monkeypatch.setattr("snnref.conformance.explaining.LIMIT", 5000)
    trace = run_of()
    assert "within the limit of work" in verify(**{**trace, "v": np.sin(trace["v"])})
