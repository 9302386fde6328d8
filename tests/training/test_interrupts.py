"""Ctrl-C leaves a trainer between two steps."""

import signal

import numpy as np
import pytest

from snnref.training import Recipe, dsnn

X, LABELS = np.random.default_rng(0).random((4, 12)), [0, 1, 2, 3]


@pytest.fixture(autouse=True)
def usual_handler():
    before = signal.signal(signal.SIGINT, signal.default_int_handler)
    yield
    assert signal.signal(signal.SIGINT, before) is signal.default_int_handler


def interrupted(trainer, times):
    """Press Ctrl-C when the weights have changed, but the counters have not."""
    step = trainer._step

    def pressing(*arguments):
        result = step(*arguments)
        for _ in range(times):
            signal.raise_signal(signal.SIGINT)
        return result

    trainer._step = pressing
    with pytest.raises(KeyboardInterrupt):
        trainer.step(X, LABELS)
    return trainer


@pytest.mark.parametrize("backend", ["numba", "emulator"])
def test_the_step_is_finished_first(backend):
    recipe = Recipe(dsnn((12,), hidden=(8,), steps=3), backend, "fp16")
    whole = recipe.trainer()
    whole.step(X, LABELS)
    np.testing.assert_equal(interrupted(recipe.trainer(), 1).state(), whole.state())


def test_a_second_press_does_not_wait():
    assert interrupted(Recipe(dsnn((12,), hidden=(8,), steps=3)).trainer(), 2).updates == 0
