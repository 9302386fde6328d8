import json

import numpy as np
import pytest

import snnref
from snnref.cases.case import Setup
from snnref.cases.hard import hard_case
from snnref.conformance.identify import identify_backend, identify_trace
from snnref.conformance.subject import Subject
from snnref.spec import vocabulary as names
from snnref.spec.neuron import CHOICES
from snnref.spec.presets import PAPER
from tests.conformance import kernels

FP32 = snnref.Numerics()
CHANGES = [
    (field, value)
    for field, values in {
        **CHOICES,
        "surrogate": (*CHOICES["surrogate"], "erf", "gaussian"),
    }.items()
    for value in values[1:]
    if field not in ("leak", "current", "recurrence")
]


def trace_of(neuron, case="ordinary", numerics=FP32, **used):
    """`used` are the values that the kernel takes in place of the inputs that it is given."""
    given = ["x", "beta", "alpha", "threshold", "recurrent", "d_spikes"]
    inputs = hard_case(Setup.of(neuron, numerics, given), case).inputs
    outputs = snnref.simulate(neuron, **{**inputs, **{k: f(inputs) for k, f in used.items()}})
    kept = (*names.TRACES, "grad_x", *([] if used else ["grad_threshold"]))
    return {**inputs, **{k: v.astype(numerics.dtype) for k, v in outputs.items() if k in kept}}


@pytest.mark.parametrize("turn", range(len(CHANGES)), ids=[f"{k}={v}" for k, v in CHANGES])
def test_every_single_change_is_named(turn):
    name, (field, value) = PAPER[turn % len(PAPER)], CHANGES[turn]
    truth = snnref.preset(name, **{field: value})
    trace = trace_of(truth, "first-step-ties" if field == "tie" else "overshoot")
    found = identify_trace(snnref.preset(name), FP32, trace, name)
    assert found.fits[0] == truth and found.answer[0].startswith(
        f"fits {name} with {field}={value}"
    )


@pytest.mark.parametrize(
    "surrogate, slope, storage",
    [
        ("atan", 2.5, "fp32"),
        ("sigmoid", 7, "fp16"),
        ("rectangle", 2, "fp32"),
        ("tanh", 0.3, "fp16"),
    ],
)
def test_a_slope_is_measured(surrogate, slope, storage):
    expected, numerics = snnref.Neuron(surrogate=surrogate, slope=25), snnref.Numerics(storage)
    trace = trace_of(snnref.preset(expected, slope=slope), numerics=numerics)
    assert identify_trace(expected, numerics, trace, None).fits[0].slope == slope


@pytest.mark.parametrize(
    "name, used, words",
    [
        ("paper.lif", {"beta": lambda t: 0.9}, "beta is 0.9, not the values given"),
        ("paper.lif", {"threshold": lambda t: 1}, "ignores threshold, and uses 1"),
        ("paper.lif", {"gain": lambda t: 0.5}, "gain is 0.5"),
        ("norse.LIFBoxCell", {"gain": lambda t: 1 - t["beta"].astype(float)}, "gain is 1 - beta"),
        ("spikingjelly.IFNode", {"v_reset": lambda t: -0.25}, "v_reset is -0.25"),
        ("paper.cuba", {"alpha": lambda t: t["alpha"] * 0.75}, "alpha is 0.75 times"),
        ("paper.rlif_full", {"recurrent": lambda t: t["recurrent"].T}, "recurrent is transposed"),
    ],
)
def test_a_wrong_constant_is_named(name, used, words):
    neuron = snnref.preset(name)
    found = identify_trace(neuron, FP32, trace_of(neuron, **used), name)
    assert words in found.constant and found.fits[0] == neuron


def test_the_answer_comes_first_and_the_rest_is_for_those_who_ask(cli):
    trace = trace_of(snnref.Neuron(tie="ge", reset_at="before_decay"))
    np.savez("trace.npz", **{k: v for k, v in trace.items() if k not in names.GRADIENTS})
    status, printed = cli("identify", "trace.npz", "--numerics", "fp32", "--json", "fits.json")
    assert status == 0 and "presets" not in printed
    assert printed.startswith(
        "fits paper.lif with reset_at=before_decay; the trace cannot tell tie"
    )
    assert "cannot tell detach_reset, surrogate, slope" in printed
    with open("fits.json") as file:
        assert {fit["tie"] for fit in json.load(file)["fits"]} == {"gt", "ge"}
    verbose = cli("identify", "trace.npz", "--numerics", "fp32", "--verbose")[1]
    assert verbose.startswith(printed) and "snntorch-ipu.Leaky" in verbose


def test_unknown_constants_are_fitted_with_a_convention_and_a_delay(cli):
    x = (np.random.default_rng(0).random((300, 1, 1)) < 0.2).astype(np.float32)
    neuron = snnref.Neuron(reset="set", report="post")
    late = np.concatenate([0 * x[:1], x[:-1]])
    out = snnref.simulate(neuron, x=late, beta=0.93, gain=0.07, threshold=0.2)
    np.savez("t.npz", x=x, v=out["v"].astype(np.float32), spikes=out["spikes"])
    status, printed = cli("identify", "t.npz", "--numerics", "fp32")
    assert status == 0
    assert "reset=set, report=post, if x arrives a step late" in printed
    assert "beta is 0.93, threshold is 0.2 and gain is 0.07" in printed


def test_the_constants_of_any_model_are_fitted():
    x = np.random.default_rng(1).normal(3, 3, (40, 2, 3)).astype(np.float32)
    values = {"alpha": 0.875, "beta": 0.98, "a": 0.25, "b": 1.5}
    out = {
        k: v.astype(np.float32) for k, v in snnref.simulate("sparch.adLIF", x=x, **values).items()
    }
    assert (
        identify_trace(snnref.preset("sparch.adLIF"), FP32, {"x": x, **out}, None).values == values
    )


@pytest.mark.exhaustive
def test_coin_flips_fit_nothing(cli):
    x = np.repeat([-0.5, 0.3], 150).astype(np.float32)
    np.savez("t.npz", x=x, spikes=(np.random.default_rng(0).random(300) < 0.5) * (x > 0))
    status, printed = cli("identify", "t.npz", "--numerics", "fp32", "--set", "beta=0.8", "-v")
    assert status == 1 and "fits" not in printed


@pytest.mark.parametrize("output, words", [("v", "the forward pass"), ("grad_x", "the gradients")])
def test_it_says_when_nothing_fits(cli, output, words):
    trace = trace_of(snnref.Neuron())
    np.savez("trace.npz", **{**trace, output: np.sin(trace[output])})
    status, printed = cli("identify", "trace.npz", "--numerics", "fp32")
    assert status == 1 and f"explains {words}" in printed


def test_an_empty_start_is_refused_by_name(cli):
    np.savez("t.npz", **trace_of(snnref.Neuron()), spikes0=np.zeros(0))
    status, printed = cli("identify", "t.npz", "--numerics", "fp32")
    assert status == 2 and "spikes0 must have shape" in printed


def test_a_backend_is_probed(cli):
    assert cli("identify", f"{kernels.__file__}:eager")[1].startswith("fits paper.lif with tie=ge")


@pytest.mark.parametrize("name", ["paper.rlif", "paper.rlif_full"])
def test_the_shape_of_the_recurrence_and_a_backends_own_decay_are_found(name):
    def kernel(x, recurrent):
        out = snnref.simulate(name, x=x, beta=0.75, recurrent=recurrent)
        return {key: array.astype(x.dtype) for key, array in out.items()}

    found = identify_backend(Subject(kernel), None, FP32, {})
    assert (found.fits[0], found.values) == (snnref.preset(name), {"beta": 0.75})


ZERO, EULER = "reset=set, report=post, if", "beta is 0.96, threshold is 0.1 and gain is 0.04"
AT_ONCE = "reset_at=before_decay, report=post, if beta is 0.9607894"
RECORDED = {
    "norse": f"{ZERO} {EULER}",
    "snntorch": f"{ZERO} beta is 0.96 and threshold is 2.5",
    "spinnaker2": f"{ZERO} beta is 0.96, threshold is 2.5 and gain is 0.999804",
    "sinabs": f"{AT_ONCE} and threshold is 0.1",
    "rockpool": f"{AT_ONCE}, threshold is 0.1 and gain is 0.04",
    "lava_cpu_float": f"{ZERO} x arrives a step late, and {EULER}",
    "spyx": f"paper.lif, if the spikes are a step late, and {EULER}",
    "exact": "no known convention or constant explains",
}


@pytest.mark.exhaustive
@pytest.mark.parametrize("platform", RECORDED)
def test_the_traces_of_the_nir_paper_are_explained(platform, cli, shared_data):
    path = shared_data / "nir" / "lif" / f"lif_{platform}.csv"
    status, printed = cli("identify", path, "--columns", "x,v,spikes")
    assert (status, RECORDED[platform] in printed) == (int(platform == "exact"), True), printed
