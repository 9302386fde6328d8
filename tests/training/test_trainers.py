"""Real backends under the judge of a step, and what is special to the trainer on the codelets."""

import contextlib
import copy
import dataclasses
import subprocess
import sys

import numpy as np
import pytest

import ipu_emulator
from ipu_impl import training
from snnref.engine import NumbaTrainer
from snnref.judge.network import judge_step
from snnref.spec import Unavailable, UsageError
from snnref.spec.presets import PRESETS
from snnref.training import Dense, Network, Recipe, Spiking, csnn, dsnn
from tests.training.networks import LIF, NETWORKS, batch_for, lively, overflowing

BACKENDS = {"numba": NumbaTrainer, "emulator": training.emulator}


@pytest.mark.parametrize("numerics", ["fp32", "fp16"])
@pytest.mark.parametrize("name", NETWORKS)
@pytest.mark.parametrize("backend", BACKENDS)
def test_steps_are_legal(backend, name, numerics):
    network = NETWORKS[name]
    with contextlib.closing(BACKENDS[backend](network, lively(network), None, numerics)) as trainer:
        for seed, size in enumerate((5, 3)):
            judgement = judge_step(trainer, *batch_for(network, seed, size))
            assert judgement, judgement


@pytest.mark.parametrize("network", [dsnn(steps=8), csnn(steps=4)], ids=["dsnn", "csnn"])
@pytest.mark.parametrize("backend", BACKENDS)
def test_the_papers_networks_are_legal(backend, network):
    x, labels = batch_for(network, size=3)
    with contextlib.closing(Recipe(network, backend).trainer()) as trainer:
        judgement = judge_step(trainer, 2 * abs(x), labels)
    assert judgement, judgement


@pytest.mark.parametrize("neuron", PRESETS)
def test_the_codelets_train_any_neuron(neuron):
    spiking = Spiking(neuron, beta=0.75)
    network = Network((7,), (Dense(9), spiking, Dense(4), spiking), steps=5, classes=2)
    with contextlib.closing(training.emulator(network, lively(network))) as trainer:
        judgement = judge_step(trainer, *batch_for(network))
    assert not judgement.violations, judgement
    assert judgement.outputs["1.grad_x"].sharp and judgement.outputs["0.grad_weight"].sharp


@pytest.mark.parametrize(
    ("backend", "numerics"),
    [("numba", "fp16"), ("emulator", "ipu-fp16")],
)
def test_overflow_skips_the_step_and_lowers_the_scale_until_it_fits(backend, numerics):
    trainer, batch = overflowing(BACKENDS[backend], numerics)
    start = trainer.parameters()
    assert not judge_step(trainer, *batch).violations
    assert (trainer.updates, trainer.loss_scale) == (0, 2.0**14)
    assert all(np.array_equal(start[name], value) for name, value in trainer.parameters().items())
    assert any(trainer.step(*batch).applied for _ in range(12))


@pytest.mark.parametrize("make", [training.DenseIpuTrainer, training.CodeletTrainer])
@pytest.mark.exhaustive
def test_stochastic_rounding_is_legal_and_resumes_exactly(make):
    network = NETWORKS["dense"]
    first, second, nearest = (
        make(network, lively(network), None, name)
        for name in ("ipu-fp16-stochastic", "ipu-fp16-stochastic", "fp16")
    )
    assert judge_step(first, *batch_for(network))
    for trainer in (second, nearest):
        trainer.load_state(first.state())
    for trainer in (first, second, nearest):
        trainer.step(*batch_for(network, 1))
    means = [trainer.state()["mean/0.weight"] for trainer in (first, second, nearest)]
    assert np.array_equal(means[0], means[1]) and not np.array_equal(means[0], means[2])


def test_the_whole_step_runs_on_the_tiles_without_torch_numba_or_the_oracle():
    script = """
import sys
sys.modules.update(dict.fromkeys(["torch", "numba", "snnref.oracle", "snnref.engine"]))
import numpy as np, ipu_emulator
from ipu_impl.training import emulator
from snnref.spec.network import named
from snnref.trainer import initial_parameters
runs, run = [], ipu_emulator.Engine.run
ipu_emulator.Engine.run = lambda engine, index: (runs.append(index), run(engine, index))
network = named("4-6-10")
trainer = emulator(network, initial_parameters(network))
trainer.step(np.ones((2, 4)), [0, 1])
print(runs, trainer.where)
"""
    done = subprocess.run([sys.executable, "-c", script], capture_output=True, text=True)
    assert done.stdout.startswith("[0, 1, 2] the whole step: built-in emulator"), done.stderr


@pytest.mark.parametrize("numerics", ["fp32", "fp16"])
def test_no_weight_crosses_to_the_host_between_steps(monkeypatch, numerics):
    network, handles = NETWORKS["recurrent, mse loss"], set()
    trainer = training.emulator(network, lively(network), None, numerics)
    trainer.step(*batch_for(network))
    before = trainer.parameters()

    def noting(method):
        return lambda engine, handle, *rest: handles.add(handle) or method(engine, handle, *rest)

    with monkeypatch.context() as patch:
        for name in ("read", "write", "buffer"):
            patch.setattr(ipu_emulator.Engine, name, noting(getattr(ipu_emulator.Engine, name)))
        for size in (5, 2):
            trainer.step(*batch_for(network, 1, size))
        trainer.infer(batch_for(network, size=12)[0])
    assert handles - {"flags"} == {"x", "labels", "scale", "settings", "results"}
    assert all((before[name] != value).any() for name, value in trainer.parameters().items())


def test_the_whole_step_passes_the_emulators_checks_in_many_ragged_blocks():
    layers = (Dense(67), Dense(9), LIF, Dense(131), Spiking("paper.rlif"), Dense(3), LIF)
    network = Network((3, 23), layers, steps=5, classes=3)
    with contextlib.closing(
        training.emulator(network, lively(network), None, "fp16", checks=True)
    ) as trainer:
        for size in (3, 27):  # the second needs a new graph, and two stretches of rows
            judgement = judge_step(trainer, *batch_for(network, size=size))
            assert not judgement.violations, judgement
            assert all(judgement.outputs[f"{k}.grad_weight"].sharp for k in (0, 1, 3, 5))


def test_a_copy_of_a_trainer_on_the_tiles_goes_on_alike():
    network = NETWORKS["dense"]
    first = training.emulator(network, lively(network))
    first.step(*batch_for(network))
    second = copy.deepcopy(first)
    for trainer in (first, second):
        trainer.step(*batch_for(network, 1, 3))
    assert np.array_equal(first.state()["mean/2.weight"], second.state()["mean/2.weight"])


def test_synapses_can_stay_on_the_host():
    network = NETWORKS["recurrent, mse loss"]
    with contextlib.closing(
        Recipe(network, "ipu_impl.training:CodeletTrainer").trainer()
    ) as trainer:
        trainer.start_from(lively(network))
        assert "synapses, loss and AdamW: NumPy, on the host" in trainer.where
        assert judge_step(trainer, *batch_for(network))


def test_a_layer_that_does_not_fit_says_what_to_change():
    network = Network((1,), (Dense(4), LIF), steps=200_000, classes=2)
    with pytest.raises(UsageError, match="does not fit one IPU, so use a smaller batch or fewer"):
        training.emulator(network, lively(network)).step(*batch_for(network, size=1))


@pytest.mark.parametrize("backend", BACKENDS)
def test_numerics_that_a_backend_lacks_are_refused(backend):
    with pytest.raises(UsageError, match=f"backend {backend} cannot train this: .*bf16"):
        Recipe(NETWORKS["dense"], backend, "bf16").trainer()


@pytest.mark.parametrize("place", ["ipumodel", "ipu"])
def test_an_sdk_place_trains_or_says_what_is_missing(place):
    recipe = Recipe(dataclasses.replace(NETWORKS["dense"], steps=3), place)
    try:
        trainer = recipe.trainer()
    except Unavailable as error:
        assert "SDK" in str(error) or "IPU" in str(error)
    else:
        assert "emulator" not in trainer.where
        assert not judge_step(trainer, *batch_for(recipe.network)).violations
