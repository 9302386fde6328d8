"""Networks of any floating-point model, through the generated kernels."""

import contextlib
import dataclasses

import numpy as np
import pytest

import snnref
from ipu_impl import training
from snnref.engine import NumbaTrainer
from snnref.models import library
from snnref.ops import detach, spike, tanh
from snnref.oracle.network import simulate_network
from snnref.training import Conv, Dense, MaxPool, Network, Spiking
from tests.training.networks import LIF, batch_for, lively

BACKENDS = {"numba": NumbaTrainer, "emulator": training.emulator}


@snnref.model(ranges={"beta": (0, 1), "values": (0, 1), "weight": (-1, 1), "bias": (-1, 1)})
def awkward(x, y, d, spikes, beta, values, weight, bias):
    """It fires with no input, reads x going back, has two matrices, and takes a layer's names."""
    d = values * d + weight @ spikes
    y = beta * y + tanh(x) + 0.375 + spikes @ bias - detach(spikes) - 0.25 * d
    return {"y": y, "d": d, "spikes": spike(y - 1, surrogate=lambda e: 1 / (1 + abs(e)) ** 2)}


AWKWARD = Spiking(awkward, beta=0.75, values={"values": 0.5})
ALIF = Spiking(snnref.preset("sinabs.ALIF", norm_input=False), tau_mem=8, tau_adapt=4)
ERF = Spiking(snnref.preset("paper.rlif", surrogate="erf", recurrence="self"))
NETWORKS = {
    "adaptive": Network((13,), (Dense(21), ALIF, Dense(6), ALIF), steps=6, classes=3),
    "awkward": Network((5,), (Dense(7), AWKWARD, Dense(6), AWKWARD), 5, 3, static=False),
    "mixed": Network((2, 5, 5), (Conv(3, 2), AWKWARD, MaxPool(), Dense(4), ERF, LIF), 4, 2),
}


def judged(backend, network, numerics="fp32"):
    with contextlib.closing(BACKENDS[backend](network, lively(network), None, numerics)) as trainer:
        assert "generated kernel" in trainer.where
        return [snnref.judge_step(trainer, *batch_for(network, size, size)) for size in (5, 3)]


@pytest.mark.parametrize("numerics", ["fp32", "fp16"])
@pytest.mark.parametrize("name", NETWORKS)
@pytest.mark.parametrize("backend", BACKENDS)
def test_steps_are_legal(backend, name, numerics):
    for judgement in judged(backend, NETWORKS[name], numerics):
        assert judgement, str(judgement)


def middling(model):
    names = model.signature
    needed = [k for k in names.parameters if k not in (*names.defaults, *names.matrices)]
    values = {name: np.mean(names.ranges[name]) for name in needed}
    return Spiking(
        model, values={k: round(v) if k in names.whole else v for k, v in values.items()}
    )


@pytest.mark.parametrize("name", [k for k, m in library().items() if not m.signature.integer])
def test_the_library_trains(name):
    network = Network((4,), (Dense(6), middling(library()[name])), steps=6, classes=2)
    trainer = NumbaTrainer(network, lively(network))
    x, labels = batch_for(network)
    judgement = snnref.judge_step(trainer, 4 * x, labels)
    assert not judgement.violations, judgement
    assert judgement.outputs["1.spikes"].elements == 6 * 5 * 6


def test_a_step_gives_the_oracles_gradients():
    network = NETWORKS["awkward"]
    parameters, batch = lively(network), batch_for(network)
    expected = simulate_network(network, parameters, *batch).gradients
    layers = NumbaTrainer(network, parameters).record(*batch).layers
    assert {"1.weight", "1.bias"} < expected.keys()
    for name, gradient in expected.items():
        found = layers[int(name[0])][f"grad_{name[2:]}"]
        assert gradient.any() and abs(found - gradient).max() < 1e-4 * abs(gradient).max()


def test_a_trainer_with_another_adaptation_is_blamed_on_that_state():
    network, other = NETWORKS["adaptive"], dataclasses.replace(ALIF, tau_adapt=4.01)
    wrong = dataclasses.replace(network, layers=(Dense(21), other, *network.layers[2:]))

    class Mistaken(NumbaTrainer):
        def _plan(self, x, purpose):
            self.network = wrong
            found, self.network = super()._plan(x, purpose), network
            return found

    judgement = snnref.judge_step(Mistaken(network, lively(network)), *batch_for(network))
    assert judgement.violations[0].output == "1.b"
