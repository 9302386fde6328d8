"""Standardised images, the falling learning rate, runs at chance, and older checkpoints."""

import dataclasses
import shutil
from pathlib import Path

import numpy as np
import pytest

from snnref.data import Dataset, Images
from snnref.spec import UsageError
from snnref.training import Dense, Network, Recipe, Spiking, chance, report, standard, train
from tests.training.faulty import Plain

_X = np.arange(240).reshape(40, 6) * 7 % 11 / 4
_Y = (_X[:, 0] > _X[:, 1]).astype(int)
DATA = Dataset("ramps", Images(_X[:24], _Y[:24]), Images(_X[24:], _Y[24:]))
_RLIF = Spiking("paper.rlif", beta=0.75)
RECIPE = Recipe(Network((6,), (Dense(5), _RLIF, Dense(2), Spiking()), 4, 2), batch_size=8)


class Watched(Plain):
    seen = []

    def _step(self, x, labels, layers):
        if layers is None:
            self.seen.append((self.optimizer.lr, x.copy()))
        return super()._step(x, labels, layers)

    def _infer(self, x):
        self.seen.append((None, x.copy()))
        return super()._infer(x)


class Closed(Plain):
    records = False


def test_each_channel_is_standardised(monkeypatch):
    monkeypatch.setattr(standard, "_CHUNK", 100)
    pixels = np.random.default_rng(0).integers(0, 60, (23, 3, 2, 4)).astype(np.uint8)
    pixels[:9, 1] += 150
    pixels[:, 2] = 77
    samples = Images(pixels, np.zeros(23, int))
    found, batch = standard.Standard.of(samples), samples.batch(np.arange(23))
    found.apply(batch)
    assert abs(batch.mean((0, 2, 3))).max() < 1e-6
    assert batch.std((0, 2, 3)) == pytest.approx([1, 1, 0], abs=1e-6)


def test_the_rate_falls_and_the_test_is_scaled_like_the_training_split():
    Watched.seen.clear()
    backend = f"{__name__}:Watched"
    train(dataclasses.replace(RECIPE, backend=backend, standardise=True, decay_epochs=2), DATA, 2)
    rates = [rate for rate, _ in Watched.seen[1:] if rate is not None]  # after the warm-up
    assert rates == pytest.approx([1e-3 * left / 6 for left in (6, 5, 4, 3, 2, 1)])
    expected = (_X[-8:] - _X[:24].mean()) / _X[:24].std()
    assert Watched.seen[-1][1][0] == pytest.approx(expected, abs=1e-6)


def test_a_falling_rate_resumes_exactly_and_has_an_end(tmp_path):
    recipe, path = dataclasses.replace(RECIPE, decay_epochs=3), tmp_path / "run.npz"
    train(recipe, DATA, 1, path)
    resumed, whole = train(recipe, DATA, 3, path), train(recipe, DATA, 3)
    assert np.array_equal(resumed.parameters["0.weight"], whole.parameters["0.weight"])
    with pytest.raises(UsageError, match="the learning rate is zero after epoch 3 of 4"):
        train(recipe, DATA, 4, path)


@pytest.mark.parametrize(
    ("accuracy", "counts", "expected"),
    [
        (0.101, [1000] * 10, True),
        (0.02, [1000] * 10, True),
        (0.11, [1000] * 10, False),
        (0.15, [10] * 10, True),
        (0.9, [9000, 1000], True),
    ],
)
def test_chance_depends_on_the_tests_size_and_balance(accuracy, counts, expected):
    assert chance.is_chance(accuracy, np.repeat(np.arange(len(counts)), counts)) is expected


@pytest.mark.parametrize("backend", ["numba", "emulator"])
def test_a_run_at_chance_shows_its_rates_and_is_not_changed_by_that(backend):
    layers = (Dense(5), Spiking(bias=100), Dense(2), Spiking(threshold=1000))
    run = train(Recipe(Network((6,), layers, 4, 2), backend, batch_size=8), DATA)
    assert run.at_chance and run.firing == [(1, 1, 0), (3, 0, 1)]
    assert run.trainer.updates == 3
    assert np.array_equal(run.trainer.parameters()["0.weight"], run.parameters["0.weight"])


def test_a_trainer_that_keeps_no_record_says_why_there_are_no_rates():
    run = train(dataclasses.replace(RECIPE, backend=f"{__name__}:Closed"), DATA)
    assert "unknown: this trainer cannot show its layers" in report.summary(run)


@pytest.mark.parametrize("backend", ["numba", "emulator"])
def test_a_checkpoint_of_the_first_release_resumes(tmp_path, backend):
    """Each was written by ``train(recipe, DATA, 1, path)``."""
    path = shutil.copy(Path(__file__).with_name("version1") / f"{backend}.npz", tmp_path)
    recipe = dataclasses.replace(RECIPE, backend=backend)
    with pytest.raises(UsageError, match="where standardise is False, not True"):
        train(dataclasses.replace(recipe, standardise=True), DATA, 2, path)
    with np.load(path) as saved:
        weight = saved["parameter/0.weight"]
    assert np.array_equal(train(recipe, DATA, 1, path).parameters["0.weight"], weight)
    run = train(recipe, DATA, 2, path)
    assert (run.resumed, run.trainer.updates) == (3, 6)
