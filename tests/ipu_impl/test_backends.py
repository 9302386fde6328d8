"""The codelets before the judge, with every check of the emulator on."""

import itertools
import subprocess
import sys

import numpy as np
import pytest

import ipu_emulator as ipu
import snnref
from ipu_impl import backends, running
from ipu_impl.call import Call
from ipu_impl.layer import build
from ipu_impl.running import Options, Runner
from snnref.cases.hard import hard_case, planned
from snnref.cases.space import AIM, DRIVE
from snnref.conformance.subject import Subject
from snnref.conformance.trial import run_case
from snnref.spec import Neuron, Unavailable, Unsupported, UsageError, preset
from snnref.spec import vocabulary as names
from snnref.spec.neuron import CHOICES
from tests.ipu_impl.support import any_neuron, assert_legal, draw

PROFILES = ["ipu-fp32", "ipu-fp16"]


@pytest.mark.parametrize("numerics", PROFILES)
@pytest.mark.parametrize("recurrence", CHOICES["recurrence"])
def test_every_form_of_reset(recurrence, numerics):
    """The fields that interact are crossed; the others are drawn, and each value must turn up."""
    crossed = ("reset", "reset_at", "detach_reset", "report")
    rng, seen = np.random.default_rng(0), set()
    for values in itertools.product(*(CHOICES[field] for field in crossed)):
        fields = {field: options[rng.integers(len(options))] for field, options in CHOICES.items()}
        fields.update(zip(crossed, values), recurrence=recurrence)
        seen.update(fields.items())
        neuron = Neuron(**fields, slope=1.5)
        assert_legal(neuron, numerics, draw(neuron, numerics, (4, 3, 9)))
    assert len(seen) == sum(map(len, CHOICES.values())) - 2


@pytest.mark.parametrize("numerics", PROFILES)
@pytest.mark.parametrize("tie, count", [*itertools.product(CHOICES["tie"], CHOICES["count"])])
def test_ties_and_overshoots(tie, count, numerics):
    neuron = Neuron(tie=tie, count=count, surrogate="heaviside")
    for row in ({AIM: "exact"}, {DRIVE: "bursts"}):
        assert_legal(neuron, numerics, draw(neuron, numerics, (8, 2, 24), row))


@pytest.mark.parametrize(
    "numerics",
    ["ipu-fp16-nan", "ipu-fp16-stochastic", "fp16,compare=stored"],
)
def test_the_other_profiles(numerics):
    """The first cases of a check, which are one of each kind, and those that look for a bias."""
    subject = Subject("emulator")
    setup = subject.setup("paper.cuba", numerics)
    plan = planned(setup)
    for name in (*list(plan)[:13], "rounding-bias", "rounding-bias-of-sums"):
        assert run_case(subject, setup, hard_case(setup, name, plan)).violation is None, name


def test_each_profile_has_its_own_arithmetic():
    def last(numerics, x, beta=1.0):
        inputs = {"x": np.array(x).reshape(-1, 1, 1) * np.ones(64), "beta": beta}
        return any_neuron(Neuron(reset="none"), numerics, **inputs)["v"][-1, 0]

    assert last("ipu-fp16", [6e4, 6e4])[0] == 65504
    assert np.isnan(last("ipu-fp16-nan", [6e4, 6e4])[0])
    assert set(last("ipu-fp16", [2048, 1])) == {2048}
    assert set(last("ipu-fp16-stochastic", [2048, 1])) == {2048, 2050}
    assert last("ipu-fp32", [2e-38, 0], beta=0.25)[0] == 0 < last("fp32", [2e-38, 0], beta=0.25)[0]


@pytest.mark.parametrize(
    "neuron, numerics, shape",
    [
        ("paper.cuba", "ipu-fp32", (6000, 1, 7)),
        ("paper.lif", "ipu-fp16", (20000, 1, 5)),
        ("paper.rlif_full", "ipu-fp16", (1500, 1, 3)),
        ("paper.rlif", "ipu-fp16", (2, 30001, 1)),
        ("paper.rlif_full", "ipu-fp32", (2, 12000, 1)),
        ("paper.rcuba", "ipu-fp16", (2, 333, 35)),
        ("paper.rcuba", "ipu-fp16", (3, 2, 1000)),
        ("paper.lif", "ipu-fp16", (1, 3, 50001)),
    ],
)
def test_extreme_shapes(neuron, numerics, shape):
    assert_legal(neuron, numerics, draw(neuron, numerics, shape))


@pytest.mark.parametrize("scalars", [True, ["beta", "recurrent"]])
@pytest.mark.parametrize("shape", [(3, 5, 301), (3, 1, 1)])
def test_a_scalar_has_a_scalar_gradient(scalars, shape):
    inputs = draw("paper.rlif", "ipu-fp16", shape, scalars=scalars)
    outputs = assert_legal("paper.rlif", "ipu-fp16", inputs)
    assert all(outputs[f"grad_{k}"].shape == inputs[k].shape for k in ("beta", "threshold"))


def test_what_is_not_given_is_neutral():
    x = np.array([1.5, 0.25, 2], np.float32).reshape(3, 1, 1)
    for seeds in ({}, {"d_v": np.ones_like(x)}):
        inputs = {"x": x, "alpha": 0.5, "beta": 0.5, **seeds}
        ours = any_neuron("paper.rcuba", "ipu-fp32", **inputs)
        expected = snnref.simulate("paper.rcuba", **inputs)
        assert ours.keys() == expected.keys()
        assert all(np.array_equal(ours[name], expected[name]) for name in ours)


def test_a_smaller_machine_gives_the_same_potentials():
    inputs = draw("paper.rcuba", "ipu-fp16", (3, 7, 75), {AIM: "exact"})
    small = backends.make_backend("emulator", target=ipu.Target(tiles_per_ipu=3), specialised=False)
    ours = assert_legal("paper.rcuba", "ipu-fp16", inputs, small)
    assert np.array_equal(ours["v"], any_neuron("paper.rcuba", "ipu-fp16", **inputs)["v"])


@pytest.mark.parametrize("neuron", ["norse.LIFCell", "paper.rcuba"])
def test_split_halves_equal_the_whole_call_and_can_be_run_again(neuron):
    neuron, shape = preset(neuron), (4, 3, 35)
    inputs = draw(neuron, "ipu-fp32", shape)
    shapes = {name: value.shape for name, value in inputs.items()}
    call = Call.of(neuron, shape, "float", shapes, names.outputs_of(neuron))
    call = running.suited(call, Options())
    whole = Runner(call, Options(checks=True))(**inputs)
    forward, backward, saved = call.split()
    runners = [Runner(half, Options(checks=True)) for half in (forward, backward)]
    for _ in range(2):
        results = runners[0](**{name: inputs[name] for name in forward.given})
        known = {**inputs, **{name: results[trace] for name, trace in saved.items()}}
        results.update(runners[1](**{name: known[name] for name in backward.given}))
        assert all(np.array_equal(results[name], whole[name]) for name in whole)


def test_the_cache_of_runners_drops_the_least_recently_used(monkeypatch):
    monkeypatch.setattr(running, "_runners", {})
    monkeypatch.setattr(running, "_MOST_BYTES", 2000)

    def get(neurons):
        shape = (1, 1, neurons)
        return running.runner(Call.of(Neuron(), shape, "float", {"x": shape}, ["v"]), Options())

    first, second = get(100), get(101)
    assert get(100) is first
    get(102)
    assert get(100) is first and get(101) is not second


def test_the_papers_layer_is_spread_over_the_chip():
    shape = (25, 128, 1000)
    built = build(Call.of(Neuron(), shape, "half", {"x": shape, "beta": ()}, ["spikes"]))
    [[vertices]] = (compute_set.vertices for compute_set in built.graph.compute_sets)
    assert len(set(vertices.tiles)) > 0.9 * 1472 and max(vertices.fields["lanes"]) == 96


@pytest.mark.parametrize(
    "numerics",
    ["bf16", "fp64", "fp16,accumulator=fp64", "fp32,overflow=saturate", "fp16,state=fp32"],
)
def test_numerics_that_the_ipu_lacks_are_declined(numerics):
    with pytest.raises(Unsupported):
        backends.emulator("paper.lif", numerics, np.ones((1, 1, 1)), beta=0.5)


def test_a_machine_that_cannot_compile_gives_no_verdict(monkeypatch, tmp_path):
    (tmp_path / "file").touch()
    monkeypatch.setenv("IPU_EMULATOR_CACHE", str(tmp_path / "file" / "cache"))
    for neuron in ("paper.lif", "sinabs.IAF"):
        with pytest.raises(Unavailable, match="cannot write to the cache"):
            snnref.check("emulator", neuron, save_to=tmp_path)


def test_a_sequence_too_long_for_a_tile_is_declined():
    with pytest.raises(Unsupported, match="does not fit.*tile 0"):
        any_neuron("paper.lif", "ipu-fp32", np.ones((100_000, 1, 1)), beta=0.5)


@pytest.mark.parametrize(
    "inputs, outputs, words",
    [
        ({"x": (2, 3, 4), "beta": (3,)}, ["v"], "beta must have shape"),
        ({"x": (2, 3, 4), "alpha": ()}, ["v"], "unknown input"),
        ({"x": (2, 3, 4)}, ["grad_alpha"], "unknown output"),
        ({"d_v": (2, 3, 4)}, ["grad_x"], "needs h"),
    ],
)
def test_a_bad_call_is_named(inputs, outputs, words):
    with pytest.raises(UsageError, match=words):
        Call.of(Neuron(), (2, 3, 4), "float", inputs, outputs)


@pytest.mark.parametrize("place", ["ipumodel", "ipu"])
def test_the_sdk_places_run_or_say_how_to_get_them(place):
    backend = getattr(backends, place)
    traits = backend.snnref_traits
    try:
        traits.where()
    except Unavailable as error:
        assert "SDK" in str(error) or "IPU" in str(error)
        with pytest.raises(Unavailable):
            backend("paper.lif", traits.profiles["fp32"], np.ones((1, 1, 1)), beta=0.5)
    else:
        snnref.check(place, "paper.lif", examples=0)


def test_the_backends_need_neither_torch_nor_the_oracle():
    code = "import sys, ipu_impl.backends, ipu_impl.vertex; print(*sys.modules)"
    loaded = subprocess.run([sys.executable, "-c", code], capture_output=True, check=True).stdout
    assert not {b"torch", b"numba", b"snnref.oracle"} & set(loaded.split())
