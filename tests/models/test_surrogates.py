"""Each named surrogate against the package that has it, on margins of every size."""

import numpy as np
import pytest

import snnref
from snnref.ops import surrogate
from snnref.spec.neuron import CHOICES, MORE_SURROGATES
from snnref.tracing.surrogates import SURROGATES
from tests.models.packages import load

JELLY = {
    "piecewise_quadratic": "PiecewiseQuadratic",
    "piecewise_exp": "PiecewiseExp",
    "soft_sign": "SoftSign",
    "super_spike": "SuperSpike",
    "erf": "Erf",
    "log_abs": "NonzeroSignLogAbs",
    "q_pseudo_spike": "QPseudoSpike",
    "capped_reciprocal": "FakeNumericalGradient",
    "leaky_relu": "LeakyKReLU",
    "log_tailed_relu": "LogTailedReLU",
}
PACKAGES = {
    "spikingjelly": JELLY,
    "snntorch": {"spike_rate_escape": "spike_rate_escape", "signed": "triangular"},
    "norse": {"tanh": "tanh", "tent": "triangle", "erfc": "heavi_erfc", "circle": "circ"},
    "sinabs": {
        "gaussian": "Gaussian",
        "multi_gaussian": "MultiGaussian",
        "window": "Heaviside",
        "periodic_exponential": "PeriodicExponential",
    },
    "spyx": {"triangle": "triangular", "tanh": "tanh", "arctan": "arctan"},
    "sparch": {"boxcar": "SpikeFunctionBoxcar"},
}
THRESHOLD = 1.5


def derivative(package, kind, slope, v):
    """dz/dv, as the package has it."""
    if package == "spyx":
        jax = pytest.importorskip("jax")
        fire = getattr(load("spyx", "axn.py"), kind)(slope)
        return np.asarray(jax.grad(lambda h: fire(h - THRESHOLD).sum())(v))
    torch = pytest.importorskip("torch")
    v = torch.tensor(v, requires_grad=True)
    if package == "sinabs":
        width = {"Heaviside": "window", "PeriodicExponential": "grad_width"}.get(kind, "sigma")
        made = getattr(pytest.importorskip("sinabs.activation"), kind)(**{width: 1 / slope})
        return made(v.detach(), torch.tensor(THRESHOLD)).numpy()
    if package == "spikingjelly":
        module = pytest.importorskip("spikingjelly.activation_based.surrogate")
        z = getattr(module, kind)(slope)(v - THRESHOLD)
    elif package == "snntorch":
        make = getattr(pytest.importorskip("snntorch.surrogate"), kind)
        z = (make(slope) if kind == "triangular" else make(slope=slope))(v - THRESHOLD)
    elif package == "norse":
        module = pytest.importorskip("norse.torch.functional.threshold")
        z = module.threshold(v - THRESHOLD, kind, slope)
    else:
        z = getattr(load("sparch", "models/snns.py"), kind).apply(v - THRESHOLD)
    return torch.autograd.grad(z.sum(), v)[0].numpy()


def test_every_name_has_a_formula_and_a_package():
    assert list(SURROGATES) == [*CHOICES["surrogate"], *MORE_SURROGATES]
    assert {name for kinds in PACKAGES.values() for name in kinds} == set(MORE_SURROGATES)


@pytest.mark.parametrize(
    "package, name", [(package, name) for package, kinds in PACKAGES.items() for name in kinds]
)
def test_a_surrogate_is_its_package_s(package, name):
    sizes = np.geomspace(1e-6, 1e3, 200)
    e = np.concatenate([sizes, -sizes, np.arange(-64, 65) / 16, np.linspace(-5, 5, 300)])
    x = (e + THRESHOLD).astype(np.float32).reshape(1, 1, -1)
    trace = {"x": x, "v": x, "spikes": x > THRESHOLD, "d_spikes": np.ones_like(x)}
    trace.update(beta=0, threshold=THRESHOLD)
    for slope in [1.0] if package == "sparch" else [2.0, 3.0, 25.0]:
        neuron = snnref.Neuron(surrogate=name, slope=slope)
        found = derivative(package, PACKAGES[package][name], slope, x)
        formula = surrogate(name, slope, THRESHOLD)(x.astype(float) - THRESHOLD)
        np.testing.assert_allclose(found, formula, rtol=1e-3, atol=1e-5)
        assert not snnref.judge_trace(neuron, {**trace, "grad_x": found}, "fp32").violations
        assert snnref.judge_trace(neuron, {**trace, "grad_x": found * 1.001}, "fp32").violations


def test_a_slope_that_has_no_meaning_is_refused():
    with pytest.raises(snnref.UsageError, match="needs a slope above 1"):
        snnref.preset("spikingjelly.QIFNode", surrogate="q_pseudo_spike", slope=1)
