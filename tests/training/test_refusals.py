"""What no trainer can do is refused, and never replaced by something near it."""

import pytest

import snnref
from snnref.ops import spike
from snnref.spec import Neuron, Unsupported, UsageError
from snnref.training import Recipe, Spiking, initial_parameters, named
from snnref.training.recipe import find_trainer
from tests.training.faulty import Plain

NETWORK, WIDE = named("6-4-2", steps=3, classes=2, static=False), "fp16,state=fp32"


def step(x, v):
    return {"v": v + x, "spikes": spike(v + x - 1)}


@pytest.mark.parametrize("backend", ["numba", "emulator"])
def test_a_trainer_declines_wider_states(backend):
    arguments = (NETWORK, initial_parameters(NETWORK), None, WIDE)
    for make in (Plain, find_trainer(backend), lambda *a: snnref.sparse_trainer(backend, *a)):
        with pytest.raises(Unsupported, match="state"):
            make(*arguments)
    with pytest.raises(UsageError, match="cannot train this.*state"):
        Recipe(NETWORK, backend=backend, numerics=WIDE).trainer()
    with pytest.raises(UsageError, match="cannot have state=fp32"):
        snnref.check_sparse(backend, numerics=WIDE)


@pytest.mark.parametrize(
    ("neuron", "words"),
    [
        (Neuron(surrogate="erf"), "has only these surrogates: fast_sigmoid.*not 'erf'"),
        (Neuron(surrogate=lambda e: 1 - e * e), "has only these surrogates.*not '<lambda>'"),
        (snnref.model()(step), "'step' cannot be a layer.*not a model"),
        (step, "'step' cannot be a layer"),
        ("norse.LSNN", "unknown neuron 'norse.LSNN'.*not a model"),
    ],
)
def test_a_sparse_network_refuses_a_neuron_that_its_kernels_lack(neuron, words):
    with pytest.raises(UsageError, match=words):
        snnref.check_sparse("numba", neuron)


@pytest.mark.parametrize(
    ("neuron", "constants", "words"),
    [
        (step, {}, "'step' cannot be a layer.*@snnref.model"),
        ("sinabs.ALIF", {}, r"unknown neuron.*snnref.preset\(NAME\)"),
        (snnref.preset("sinabs.ALIF"), {"tau_mem": 2}, r"no default for tau_adapt \(1 to 32\)"),
        (snnref.preset("sinabs.ALIF"), {"beta": 0.5}, "beta cannot be set.*tau_mem"),
        (snnref.preset("sparch.RadLIF"), {"V": 0}, "V cannot be set"),
        (snnref.preset("loihi.lif"), {}, "an integer model has no gradient"),
        ("paper.lif", {"rho": 0.5}, "rho cannot be set"),
    ],
)
def test_a_layer_names_what_it_cannot_take(neuron, constants, words):
    with pytest.raises(UsageError, match=words):
        Spiking(neuron, **constants)
