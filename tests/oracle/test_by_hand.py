"""Traces worked on paper. Every number is dyadic, so equality is exact."""

import numpy as np
import pytest

import snnref


def run(neuron, x, fields=None, **inputs):
    sequences = {k: np.reshape(v, (-1, 1, 1)) for k, v in inputs.items() if k.startswith("d_")}
    neuron = snnref.preset(neuron, **fields or {})
    out = snnref.simulate(neuron, x=np.reshape(x, (-1, 1, 1)), **{**inputs, **sequences})
    return {name: array.ravel().tolist() for name, array in out.items()}


@pytest.mark.parametrize(
    "fields, spikes, v",
    [
        ({}, [1, 0, 0], [1.5, 0.75, 0.875]),
        ({"reset_at": "before_decay"}, [1, 1, 0], [1.5, 1.25, 0.625]),
        ({"reset_at": "before_decay", "report": "post"}, [1, 1, 0], [0.5, 0.25, 0.625]),
        ({"reset": "set"}, [1, 0, 0], [1.5, 0, 0.5]),
        ({"reset": "set", "reset_at": "before_decay"}, [1, 0, 0], [1.5, 1, 1]),
        ({"reset": "set", "reset_at": "before_decay", "tie": "ge"}, [1, 1, 0], [1.5, 1, 0.5]),
        ({"reset": "none"}, [1, 1, 1], [1.5, 1.75, 1.375]),
    ],
)
def test_resets(fields, spikes, v):
    assert run("paper.lif", [1.5, 1, 0.5], fields, beta=0.5) == {"spikes": spikes, "v": v}


@pytest.mark.parametrize("tie, spikes", [("gt", [2, 0, 0]), ("ge", [3, 0, 0])])
def test_multiple_spikes(tie, spikes):
    assert run("paper.lif", [3, 0, -5], {"count": "multi", "tie": tie}, beta=1)["spikes"] == spikes


def test_current_and_self_recurrence():
    out = run("paper.cuba", [2, 0, 0], {"recurrence": "self"}, alpha=0.5, beta=0.5, recurrent=-0.5)
    assert out == {"spikes": [1, 0, 0], "v": [2, 0.5, 0.5], "i": [2, 0.5, 0.25]}


def test_a_row_of_the_matrix_is_a_target():
    x = np.array([[[2.0, 0]], [[0, 0]]])
    out = snnref.simulate("paper.rlif_full", x=x, beta=0, recurrent=[[0, 0], [0.25, 0]])
    assert out["v"][1, 0].tolist() == [-1, 0.25]


@pytest.mark.parametrize(
    "detach, grad_x, grad_threshold",
    [(True, 0.125, -0.5), (False, 0.0625, -0.4375), ("invisible", 0.125, -0.25)],
)
def test_gradients(detach, grad_x, grad_threshold):
    # h is 2 and then 0, so the surrogate is 1/4 at both steps.
    out = run("paper.lif", [2, 0], {"detach_reset": detach}, beta=0.5, d_spikes=[0, 1])
    assert out["grad_x"] == [grad_x, 0.25]
    assert out["grad_beta"] == [0.5]
    assert out["grad_v0"] == [grad_x / 2]
    assert out["grad_threshold"] == [grad_threshold]


@pytest.mark.parametrize(
    "inputs, message",
    [
        ({"x": np.ones((2, 3)), "beta": 0.5}, "steps, batch, neurons"),
        ({"x": np.ones((2, 1, 3))}, "beta is required"),
        ({"x": np.ones((2, 1, 3)), "beta": [1, 1]}, r"beta must have shape \[3\]"),
        ({"x": np.ones((2, 1, 3)), "beta": 1, "alpha": 0.5}, "current=False"),
        ({"x": np.ones((2, 1, 3)), "betta": 1}, "did you mean 'beta'"),
        ({"x": [[["a"]]], "beta": 1}, "real numbers"),
    ],
)
def test_bad_input_names_its_cause(inputs, message):
    with pytest.raises(snnref.UsageError, match=message):
        snnref.simulate("paper.lif", **inputs)
