import itertools
import random

import numpy as np
import pytest

import snnref
from snnref.conformance.run import all_cases, run_cases
from snnref.conformance.subject import Subject
from snnref.engine import numba_backend, threads
from snnref.spec import Neuron, Unsupported, UsageError, preset, vocabulary
from snnref.spec.neuron import CHOICES
from snnref.spec.presets import PAPER

RESETS = ("reset", "reset_at", "detach_reset", "report")


def neurons():
    """Every form of reset, with the other switches dealt out among them."""
    chance = random.Random(0)
    forms = list(itertools.product(*(CHOICES[field] for field in RESETS)))
    dealt = {
        field: chance.sample(values * len(forms), len(forms) * len(values))
        for field, values in CHOICES.items()
    }
    for k, form in enumerate(forms):
        fields = {field: values[k] for field, values in dealt.items()}
        yield Neuron(**{**fields, **dict(zip(RESETS, form))}, slope=chance.choice([1, 2, 4.5]))


def inputs(neuron, shape, dtype=np.float32, seed=0):
    generator, drawn = np.random.default_rng(seed), {}
    for name in vocabulary.inputs_of(neuron):
        value = generator.uniform(-1, 1, vocabulary.shape_of(name, neuron, shape))
        if name in ("beta", "alpha", "threshold", "gain"):
            value = 0.6 + 0.3 * value
        value = {"spikes0": value > 0, "recurrent": value / shape[2] ** 0.5}.get(name, value)
        drawn[name] = value.astype(dtype)
    return drawn


def assert_judged_right(neuron, numerics, given):
    """One case may leave the judge blind to a long sum, so fp32 also meets the oracle itself."""
    results = numba_backend(neuron, numerics, **given)
    judgement = snnref.judge_trace(neuron, {**given, **results}, numerics)
    assert not judgement.violations, judgement.violations
    for name in ("spikes", "v", "grad_x"):
        assert 2 * judgement.outputs[name].blind < judgement.outputs[name].informative
    if given["x"].dtype == np.float32:
        for name, want in snnref.simulate(neuron, **given).items():
            assert abs(results[name] - want).max() <= 1e-4 * abs(want).max(), name
    return results


def same(a, b):
    return a.keys() == b.keys() and all(np.array_equal(a[name], b[name]) for name in a)


def test_the_sweep_meets_every_value_of_every_switch():
    for field, values in CHOICES.items():
        assert {getattr(neuron, field) for neuron in neurons()} == set(values)


@pytest.mark.parametrize("numerics", ["fp32", "fp16"])
@pytest.mark.parametrize("neuron", list(neurons()), ids=range(36))
def test_every_switch_passes_the_judge(neuron, numerics):
    numerics = snnref.Numerics(numerics, compare="stored")
    for shape in ((5, 3, 32), (4, 2, 21), (1, 1, 16)):  # in place, staged, and a single step
        results = assert_judged_right(neuron, numerics, inputs(neuron, shape, numerics.dtype))
        assert tuple(results) == vocabulary.outputs_of(neuron)
        assert {array.dtype for array in results.values()} == {numerics.dtype}


@pytest.mark.exhaustive
@pytest.mark.parametrize(
    "name, storage",
    [("paper.rcuba", "fp16"), ("sinabs.LIF", "fp32"), ("spikingjelly.LIFNode", "fp16")],
)
def test_hard_and_drawn_cases_pass(name, storage):
    subject = Subject(numba_backend)
    setup = subject.setup(name, f"{storage},compare=stored")
    result = run_cases(subject, setup, all_cases(setup, 10))
    assert result.verdict == "pass", result


@pytest.mark.parametrize("numerics", ["fp32", "fp16"])
def test_a_large_layer_streams_the_same_bits_as_its_parts(numerics):
    neuron, dtype = preset("paper.cuba"), snnref.Numerics(numerics).dtype
    given = {**inputs(neuron, (64, 2, 1040), dtype), "beta": dtype.type(0.9)}
    part = assert_judged_right(neuron, numerics, given)
    wide = {k: np.concatenate([v] * 32, -2) if v.ndim > 1 else v for k, v in given.items()}
    with threads(1):
        alone = numba_backend(neuron, numerics, **wide)
    with threads(3):
        assert same(numba_backend(neuron, numerics, **wide), alone)
    for name in ("spikes", "v", "i", "grad_x", "grad_v0"):
        assert np.array_equal(alone[name], np.concatenate([part[name]] * 32, -2))
    want = 32 * part["grad_bias"].astype(float)
    assert np.allclose(alone["grad_bias"], want, rtol=2e-3, atol=0.01)


@pytest.mark.parametrize("neuron", list(neurons()), ids=range(36))
def test_chosen_gradients_are_those_of_a_full_pass(neuron):
    for shape in ((5, 3, 32), (4, 2, 21)):
        given = inputs(neuron, shape)
        full = numba_backend(neuron, **given)
        traces = {name: full[name] for name in vocabulary.TRACES if name in full}
        assert same(numba_backend(neuron, **given, gradients=False), traces)
        for chosen in ([], ["x"], ["v0", "spikes0"], ["beta"]):
            want = {**traces, **{f"grad_{name}": full[f"grad_{name}"] for name in chosen}}
            assert same(numba_backend(neuron, **given, gradients=chosen), want), chosen


@pytest.mark.parametrize("count", [16, 19])
@pytest.mark.parametrize("name", PAPER)
def test_scalars_and_absent_inputs(name, count):
    neuron = preset(name)
    given = {k: v for k, v in inputs(neuron, (6, 30, count)).items() if k in ("x", "d_v")}
    given.update(beta=np.float32(0.75), bias=np.float32(0.25))
    given.update({"alpha": np.float32(0.5)} if neuron.current else {})
    given.update({"recurrent": np.float32(-0.5)} if neuron.recurrence == "self" else {})
    results, want = assert_judged_right(neuron, "fp32", given), snnref.simulate(neuron, **given)
    assert {k: v.shape for k, v in results.items()} == {k: v.shape for k, v in want.items()}
    del given["d_v"]
    assert set(numba_backend(neuron, **given)) == set(snnref.simulate(neuron, **given))


def test_inputs_may_be_strided_or_read_only_and_are_left_alone():
    neuron = preset("paper.rcuba")
    given = inputs(neuron, (3, 4, 16))
    odd = {name: np.asfortranarray(value).astype(">f8") for name, value in given.items()}
    before = {name: value.copy() for name, value in given.items()}
    for value in given.values():
        value.flags.writeable = False
    assert same(numba_backend(neuron, **odd), numba_backend(neuron, **given))
    assert same(given, before)


def test_memory_is_reused_only_after_the_last_view_has_gone():
    x = np.ones((8, 8, 1024), np.float32)
    view = numba_backend(x=x, beta=0.5)["v"][0, 0, :4]
    for _ in range(3):
        numba_backend(x=2 * x, beta=0.5)
    assert (view == 1).all()


@pytest.mark.parametrize(("subnormals", "want"), [("keep", 2.0**-130), ("flush", 0)])
def test_subnormals_are_flushed_only_if_allowed(subnormals, want):
    x = np.float32([2.0**-126, 0]).reshape(2, 1, 1)
    v = numba_backend(numerics=f"fp32,subnormals={subnormals}", x=x, beta=1 / 16)["v"]
    assert v[1, 0, 0] == want


@pytest.mark.parametrize(
    "numerics", ["bf16", "fp64", "ipu-fp16", "fp32,accumulator=fp64", "fp32,function_ulps=0"]
)
def test_numerics_that_it_cannot_honour_are_declined(numerics):
    with pytest.raises(Unsupported, match="Numba engine"):
        numba_backend(numerics=numerics, x=np.ones((1, 1, 1)), beta=0.5)


def test_bad_input_is_named():
    with pytest.raises(UsageError, match="beta must have shape"):
        numba_backend(x=np.ones((1, 1, 3)), beta=[0.5, 0.5])
    with pytest.raises(UsageError, match="unknown differentiable input of this neuron 'alpha'"):
        numba_backend(x=np.ones((1, 1, 3)), beta=0.5, d_v=np.ones((1, 1, 3)), gradients=["alpha"])
    with pytest.raises(UsageError, match="the gradient of x needs a cotangent"):
        numba_backend(x=np.ones((1, 1, 3)), beta=0.5, gradients="x")
    with pytest.raises(UsageError, match="threads is a whole number"), threads(0):
        pass
