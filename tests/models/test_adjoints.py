"""The oracle of each model against torch's autograd and against derivatives by hand, in fp64."""

import numpy as np
import pytest

import snnref
from tests.models.backends import by_hand, witness
from tests.models.kernels import STEPS
from tests.models.samples import sample


@pytest.mark.parametrize("source", ["autograd", "hand"])
@pytest.mark.parametrize("name", STEPS)
def test_the_adjoint_agrees(name, source):
    if source == "autograd":
        pytest.importorskip("torch")
    model = snnref.preset(name)
    inputs = sample(model, seed=0)
    expected = witness(name, inputs) if source == "autograd" else by_hand(name)(**inputs)
    found = snnref.simulate(model, **inputs)
    assert 0.03 < (found["spikes"] > 0).mean() < 0.8
    assert not found.pop("grad_lbound", np.zeros(1)).any()  # only a floored neuron uses it
    for output, value in found.items():
        np.testing.assert_allclose(value, expected[output], 1e-9, 1e-11, False, output)
