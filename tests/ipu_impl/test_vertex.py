"""A user's vertex as a backend."""

import runpy
from pathlib import Path

import numpy as np
import pytest

import snnref
from ipu_impl import vertex_backend

SOURCE = Path(__file__).with_name("vertices.cpp")
EXAMPLE = Path(__file__).parents[2] / "examples" / "vertex_lif.py"
NEURON = snnref.preset("paper.lif", surrogate="straight_through")


def roles(text):
    return dict(pair.split("=") for pair in text.split())


WHOLE = roles(
    "in=x decay=beta start=v0 out=spikes trace=v steps=steps batch=batch size=neurons "
    "level=threshold"
)
ROWS = roles("trace=v seed=d_spikes gradient=grad_x decay=beta start=v0 decayGradient=grad_beta")
SINGLE = roles("in=x before=v0 decay=beta firedBefore=spikes0 after=v fired=spikes")
SINGLE_GRADIENT = roles(
    "dFired=d_spikes dAfter=d_v before=v0 decay=beta dIn=grad_x dBefore=grad_v0 dDecay=grad_beta"
)


@pytest.mark.parametrize("numerics", ["fp32", "fp16"])
def test_the_example_passes_and_another_neuron_does_not(numerics, tmp_path):
    lif = runpy.run_path(str(EXAMPLE))["lif"]
    result = snnref.check(lif, numerics=numerics, examples=2, steps=9, neurons=19)
    assert {"spikes", "v", "grad_x", "grad_v0"} <= set(result.outputs)
    with pytest.raises(AssertionError, match="spikes"):
        snnref.check(lif, numerics=numerics, tie="ge", steps=9, neurons=19, save_to=tmp_path)


@pytest.mark.parametrize(
    "numerics, expected", [("ipu-fp16", -65504), ("ipu-fp16-nan", np.nan), ("fp16", -np.inf)]
)
def test_a_float_field_overflows_as_the_numerics_say(numerics, expected):
    lif, x = runpy.run_path(str(EXAMPLE))["lif"], np.zeros((3, 1, 1), np.float16)
    case = {"x": x, "beta": 1.0, "threshold": 0.0, "d_spikes": x - 60000}
    found = lif(neuron=snnref.preset("paper.lif"), numerics=snnref.Numerics.named(numerics), **case)
    np.testing.assert_array_equal(found["grad_v0"], [[expected]])


def test_whole_sequences_in_flat_and_two_dimensional_edges():
    backend = vertex_backend(SOURCE, "Whole", WHOLE, backward=("Rows", ROWS))
    assert "grad_beta" in snnref.check(backend, NEURON, examples=2).outputs
    with pytest.raises(snnref.Unsupported, match="takes float"):
        backend(neuron=NEURON, numerics=snnref.Numerics("fp16"), x=np.ones((1, 1, 1)))


def test_a_vertex_for_each_neuron_and_step():
    backward = ("SingleGradient", SINGLE_GRADIENT)
    backend = vertex_backend(SOURCE, "Single", SINGLE, backward=backward, stepwise=True)
    assert "grad_beta" in snnref.check(backend, NEURON, examples=2, steps=9, neurons=5).outputs


def test_an_overrun_fails_with_the_emulators_diagnosis(tmp_path):
    backend = vertex_backend(SOURCE, "Whole", {**WHOLE, "level": 1.0}, flags=["-DEXTRA=1"])
    with pytest.raises(AssertionError, match="CodeletError.*start"):
        snnref.check(backend, NEURON, save_to=tmp_path)


@pytest.mark.parametrize(
    "vertex, fields, words",
    [
        ("Whole", {**WHOLE, "decai": "beta"}, "did you mean 'decay'"),
        ("Whole", {**WHOLE, "decay": "betta"}, "did you mean 'beta'"),
        ("Whole", {**WHOLE, "out": "x"}, "is an Output"),
        ("Whole", {**WHOLE, "out": "i"}, "output for 'spikes'"),
        ("Whole", {**WHOLE, "start": "v"}, "no vertex has written"),
        ("Whole", {**WHOLE, "level": "v0"}, "plain state"),
        ("Whole", {k: v for k, v in WHOLE.items() if k != "trace"}, "leaves out trace"),
        ("Single", SINGLE, "stepwise=True"),
    ],
)
def test_a_bad_map_is_refused_at_once(vertex, fields, words):
    with pytest.raises(snnref.UsageError, match=words):
        vertex_backend(SOURCE, vertex, fields)
