"""Parameters in the kernel's own terms have their gradients judged."""

import numpy as np
import pytest

import snnref
from snnref.ops import exp, sigmoid
from tests.models.backends import by_hand, named
from tests.models.sweep import on_first_cases

pytestmark = pytest.mark.usefixtures("scratch")
SMALL = {"steps": 3, "batch": 1, "neurons": 8, "examples": 0}


@np.errstate(all="ignore")
def lif(x, beta, gain, d_spikes):
    """The outputs, and the gradients at the decay and at the gain."""
    v, spikes, lam = (np.zeros((len(x) + 1, *x.shape[1:]), x.dtype) for _ in range(3))
    for t in range(len(x)):
        v[t + 1] = beta * v[t] + gain * x[t] - spikes[t]
        spikes[t + 1] = v[t + 1] > 1
    for t in reversed(range(len(x))):
        lam[t] = beta * lam[t + 1] + d_spikes[t] / (1 + abs(v[t + 1] - 1)) ** 2
    found = {"spikes": spikes[1:], "v": v[1:], "grad_x": gain * lam[:-1]}
    return found, (lam * v).sum((0, 1)), (lam[:-1] * x).sum((0, 1))


@np.errstate(all="ignore")
def with_tau(x, tau, d_spikes, chain=True):
    found, d_beta, _ = lif(x, 1 - 1 / tau, 1, d_spikes)
    return {**found, "grad_tau": d_beta / tau / tau if chain else d_beta}


@np.errstate(all="ignore")
def with_logit(x, w, d_spikes, chain=True):
    beta = 1 / (1 + np.exp(-w))
    found, d_beta, _ = lif(x, beta, 1, d_spikes)
    return {**found, "grad_w": d_beta * beta * (1 - beta if chain else 1)}


@np.errstate(all="ignore")
def with_tied_gain(x, beta, d_spikes, chain=True):
    found, d_beta, d_gain = lif(x, beta, 1 - beta, d_spikes)
    return {**found, "grad_beta": d_beta - d_gain if chain else d_beta}


TIES = {
    "tau": (with_tau, {"beta": lambda tau: 1 - 1 / tau, "ranges": {"tau": (1, 64)}}),
    "w": (with_logit, {"beta": lambda w: sigmoid(w), "ranges": {"w": (-4, 4)}}),
    "beta": (with_tied_gain, {"gain": lambda beta: 1 - beta}),
}


@pytest.mark.parametrize("name", TIES)
def test_a_tied_gradient_is_judged(name):
    kernel, tie = TIES[name]
    snnref.check(kernel, "paper.lif", threshold=1, require=[f"grad_{name}"], **tie, **SMALL)

    wrong = named(lambda **given: kernel(**given, chain=False), ["x", name, "d_spikes"])
    with pytest.raises(snnref.CheckFailed, match=f"grad_{name}") as failed:
        snnref.check(wrong, "paper.lif", threshold=1, **tie, **SMALL)
    saved = failed.value.result.failure.saved
    with pytest.raises(snnref.CheckFailed, match=f"grad_{name}"):
        snnref.check(wrong, replay=saved)
    assert snnref.check(kernel, replay=saved).verdict == "pass"


def test_a_model_s_parameter_may_be_tied_too():
    plain = by_hand("sparch.adLIF")
    names = ["tau" if k == "alpha" else k for k in plain.__signature__.parameters]

    @np.errstate(all="ignore")
    def kernel(tau, power=2, **given):
        alpha = np.exp(-1 / tau)
        found = plain(alpha=alpha, **given)
        return {"grad_tau": found.pop("grad_alpha") * alpha / tau**power, **found}

    def judged(backend):
        tie = {"alpha": lambda tau: exp(-1 / tau)}
        return on_first_cases(backend, "sparch.adLIF", "fp32", 2, tie, ranges={"tau": (5, 25)})

    right = judged(named(kernel, names))
    assert not right.failure and right.outputs["grad_tau"].sharp
    wrong = judged(named(lambda **given: kernel(**given, power=1), names))
    assert wrong.failure.violation.output == "grad_tau"
