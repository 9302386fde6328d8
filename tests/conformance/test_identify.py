import numpy as np
import pytest

import snnref
from snnref.cases.case import Setup
from snnref.cases.hard import hard_case
from snnref.conformance.identify import identify_backend
from snnref.conformance.subject import Subject
from snnref.diagnosis.identity import identify
from snnref.diagnosis.inquiry import Inquiry
from snnref.spec import vocabulary as names
from snnref.spec.neuron import CHOICES
from snnref.spec.presets import PAPER
from tests.conformance import kernels

FP32 = snnref.Numerics()
CHANGES = [
    (name, field, value)
    for name in PAPER
    for field, values in {**CHOICES, "slope": (25.0,)}.items()
    for value in values
    if field not in ("leak", "current", "recurrence")
    and value != getattr(snnref.preset(name), field)
]


def trace_of(neuron, case="ordinary", numerics=FP32, **used):
    """`used` are the values that the kernel takes in place of the inputs that it is given."""
    given = ["x", "beta", "alpha", "threshold", "recurrent", "d_spikes"]
    inputs = hard_case(Setup.of(neuron, numerics, given), case).inputs
    outputs = snnref.simulate(neuron, **{**inputs, **{k: f(inputs) for k, f in used.items()}})
    kept = (*names.TRACES, "grad_x", *([] if used else ["grad_threshold"]))
    return {**inputs, **{k: v.astype(numerics.dtype) for k, v in outputs.items() if k in kept}}


@pytest.mark.exhaustive
@pytest.mark.parametrize("name, field, value", CHANGES)
def test_every_single_change_is_named(name, field, value):
    truth = snnref.preset(name, **{field: value})
    traces = [trace_of(truth, case) for case in ("overshoot", "first-step-ties")]
    diagnosis = identify(Inquiry(snnref.preset(name), FP32, traces), name)
    assert truth in diagnosis.fits
    assert {getattr(fit, field) for fit in diagnosis.fits} == {value}
    text = f"{value:g}" if field == "slope" else value
    assert f"{field}={text}" in diagnosis.answer[0]


def test_a_trace_without_ties_or_gradients_cannot_tell(cli):
    trace = trace_of(snnref.Neuron(tie="ge", reset_at="before_decay"))
    np.savez("trace.npz", **{k: v for k, v in trace.items() if k not in names.GRADIENTS})
    status, printed = cli("identify", "trace.npz", "--numerics", "fp32")
    assert status == 0
    assert "fits paper.lif with reset_at=before_decay; the trace cannot tell tie" in printed
    assert "cannot tell detach_reset, surrogate, slope" in printed


@pytest.mark.parametrize("numerics", [FP32, snnref.Numerics("fp16")])
@pytest.mark.parametrize(
    "surrogate, slope",
    [("fast_sigmoid", 1), ("atan", 2.5), ("sigmoid", 7), ("rectangle", 2), ("exponential", 0.3)],
)
def test_a_slope_is_measured(surrogate, slope, numerics):
    expected = snnref.Neuron(surrogate=surrogate, slope=25)
    trace = trace_of(snnref.preset(expected, slope=slope), numerics=numerics)
    assert f"slope={slope}" in identify(Inquiry(expected, numerics, [trace]), None).answer[0] or (
        slope == 1 and "slope" not in identify(Inquiry(expected, numerics, [trace]), None).answer[0]
    )


@pytest.mark.parametrize(
    "name, used, words",
    [
        ("paper.lif", {"beta": lambda t: 0.9}, "beta is 0.9, not the values given"),
        ("paper.lif", {"threshold": lambda t: 1}, "ignores threshold, and uses 1"),
        ("paper.lif", {"gain": lambda t: 0.5}, "gain is 0.5, not 1"),
        ("norse.LIFBoxCell", {"gain": lambda t: 1 - t["beta"].astype(float)}, "gain is 1 - beta"),
        ("spikingjelly.IFNode", {"v_reset": lambda t: -0.25}, "v_reset is -0.25, not 0"),
        ("paper.cuba", {"alpha": lambda t: t["alpha"] * 0.75}, "alpha is 0.75 times"),
        ("paper.rlif_full", {"recurrent": lambda t: t["recurrent"].T}, "recurrent is transposed"),
    ],
)
def test_a_wrong_constant_is_named(name, used, words):
    neuron = snnref.preset(name)
    diagnosis = identify(Inquiry(neuron, FP32, [trace_of(neuron, **used)]), name)
    assert words in diagnosis.constant
    assert neuron in diagnosis.fits


@pytest.mark.parametrize("output, words", [("v", "the forward pass"), ("grad_x", "the gradients")])
def test_it_says_when_nothing_fits(cli, output, words):
    trace = trace_of(snnref.Neuron())
    np.savez("trace.npz", **{**trace, output: np.sin(trace[output])})
    status, printed = cli("identify", "trace.npz", "--numerics", "fp32")
    assert status == 1
    assert f"explains {words}" in printed


def test_a_backend_is_probed(cli):
    assert cli("identify", f"{kernels.__file__}:eager")[1].startswith("fits paper.lif with tie=ge;")


@pytest.mark.parametrize("name", ["paper.rlif", "paper.rlif_full"])
def test_the_shape_of_the_recurrence_is_found(name):
    def kernel(x, beta, recurrent):
        out = snnref.simulate(name, x=x, beta=beta, recurrent=recurrent)
        return {key: array.astype(x.dtype) for key, array in out.items()}

    assert identify_backend(Subject(kernel), None, FP32, {}).fits == (snnref.preset(name),)
