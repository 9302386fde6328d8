"""Each of the library's neurons against its real package, and those packages' faults."""

import math

import numpy as np
import pytest

import snnref
from tests.models import packages
from tests.models.kernels import STEPS
from tests.models.sweep import on_first_cases

SOFT = {"reset": "subtract", "detach_reset": True}
VARIANTS = [
    ("spikingjelly.ParametricLIFNode", {"decay_input": False}),
    *((name, SOFT) for name in STEPS if name.startswith("spikingjelly.")),
    ("snntorch.Lapicque", {"reset": "set"}),
    ("snntorch.Lapicque", {"reset": "none"}),
    ("snntorch.Alpha", {"reset": "subtract"}),
    ("snntorch.Alpha", {"reset": "none"}),
    ("sinabs.ALIF", {"norm_input": False, "reset": "set"}),
    ("sinabs.IAF", {"floored": False, "count": "one", "reset": "set"}),
    ("sinabs.IAF", {"most": 3}),
    ("bindsnet.LIFNodes", {"floored": True}),
]


def judged(name, cases, /, **choices):
    model = snnref.preset(name, **choices)
    return on_first_cases(packages.real(model), model, packages.numerics_of(model), cases)


@pytest.mark.parametrize("name", STEPS)
def test_a_preset_matches_its_package(name):
    result = judged(name, 4)
    assert not result.failure, result.failure.violation
    shown = set(snnref.preset(name).signature.traces) - {"timer"}  # Brian2 keeps a time instead
    assert all(result.outputs[output].sharp for output in shown)
    if name.partition(".")[0] not in ("bindsnet", "brian2"):
        assert result.outputs["grad_x"].sharp


@pytest.mark.parametrize("name, choices", VARIANTS, ids=str)
def test_the_other_conventions(name, choices):
    result = judged(name, 2, **choices)
    assert not result.failure, result.failure.violation
    assert result.outputs["v"].sharp


def sequence(*values):
    """As Sinabs has it: one sample, the steps, and one neuron."""
    return pytest.importorskip("torch").tensor(values).reshape(1, -1, 1)


def test_sinabs_records_an_adaptive_potential_a_step_ahead():
    layer = pytest.importorskip("sinabs.layers").ALIF(
        tau_mem=10.0, tau_adapt=10.0, norm_input=False, record_states=True
    )
    x = sequence(0.5, 0.0, 0.0)
    found = {"x": x, "spikes": layer(x), "v": layer.recordings["v_mem"]}
    trace = {k: v.detach().numpy().transpose(1, 0, 2) for k, v in found.items()}
    np.testing.assert_allclose(trace["v"].ravel(), [0.452, 0.409, 0.409], atol=1e-3)
    model = snnref.preset("sinabs.ALIF", norm_input=False)
    verdict = snnref.judge_trace(model, {**trace, "tau_mem": 10, "tau_adapt": 10})
    assert str(verdict).startswith("fail: v at step 0")


def test_sinabs_loses_an_adaptive_neuron_s_current_between_calls():
    make, x = pytest.importorskip("sinabs.layers").ALIF, sequence(0.1, 0.0, 0.0, 0.0)
    whole, halves = (make(10.0, 10.0, 5.0, norm_input=False) for _ in range(2))
    whole(x), halves(x[:, :2]), halves(x[:, 2:])
    assert (whole.v_mem.item(), halves.v_mem.item()) == pytest.approx((0.210, 0.116), abs=1e-3)


def test_sinabs_adds_its_reset_value_at_every_step():
    reset = pytest.importorskip("sinabs.activation").MembraneReset(0.25)
    spikes = pytest.importorskip("sinabs.layers").IAF(reset_fn=reset)(sequence(*[0.0] * 6))
    trace = {"x": np.zeros((6, 1, 1)), "spikes": spikes.detach().numpy().reshape(6, 1, 1)}
    verdict = snnref.judge_trace(snnref.preset("sinabs.IAF", reset="set"), trace)
    assert str(verdict).startswith("fail: spikes at step 4")


def test_snntorch_takes_a_lapicque_decay_as_one_plus_its_logarithm():
    cell, one = pytest.importorskip("snntorch").Lapicque(beta=0.3), sequence(1.0)[0]
    assert cell(0 * one, one)[1].item() == pytest.approx(1 + math.log(0.3))


def test_bindsnet_clears_its_caller_s_input_while_refractory():
    model = snnref.preset("bindsnet.LIFNodes")
    result = on_first_cases(packages.real(model), model, "fp32", 2, strict=True)
    assert "changed its input x" in str(result.failure.violation)
