"""Events in memory, and batches in reused buffers."""

import numpy as np
import pytest

from snnref.data import Images, from_events
from snnref.data.synthetic import synthetic
from snnref.spec import UsageError
from tests.data.formats import tonic


@pytest.mark.parametrize("seed", range(5))
def test_any_run_of_batches_equals_binning_each_event(seed):
    generator = np.random.default_rng(seed)
    width, height, steps = generator.integers(2, 9, 3).tolist()
    recordings, expected = [], np.zeros((steps, 9, 2, height, width))
    for sample in range(9):
        rows = generator.integers(0, (width, height, 2, 7000), (generator.integers(40), 4)).tolist()
        recordings.append((tonic(list(map(tuple, rows))), sample % 3))
        for x, y, p, t in rows:
            if t < 6000:
                expected[t * steps // 6000, sample, p, y, x] = 1
    samples = from_events(recordings, (width, height, 2), 6, steps)
    for size, dtype in ((4, "f4"), (9, "f4"), (1, "f4"), (5, bool), (3, bool), (3, "f4")):
        chosen = generator.integers(9, size=size)
        batch = samples.batch(chosen, dtype)
        assert batch.dtype == dtype and np.array_equal(batch, expected[:, chosen])


def test_tonics_sounds_have_no_y_and_a_polarity_of_one():
    events = np.array([(1500, 3, 1)], [("t", int), ("x", int), ("p", int)])
    samples = from_events([(events, 0)], (700, 1, 1), 2, steps=2)
    assert np.argwhere(samples.batch([0])).tolist() == [[1, 0, 3]]


def test_signed_polarity_and_narrow_fields():
    fields = [("t", np.uint16), ("x", np.uint8), ("y", np.uint8), ("p", np.int8)]
    events = np.array([(60000, 200, 199, -1), (0, 0, 0, 1)], fields)
    samples = from_events([(events, 0)], (240, 200, 2), 100, steps=10)
    assert np.argwhere(samples.batch([0])).tolist() == [[0, 0, 1, 0, 0], [6, 0, 0, 199, 200]]


@pytest.mark.parametrize(
    ("make", "words"),
    [
        (
            lambda: from_events([(tonic([(4, 0, 0, 0)]), 0)], (4, 4, 2), 1),
            "recording 0: event 0 has x = 4",
        ),
        (lambda: from_events([(tonic([])[["t", "x"]], 0)], (4, 4, 2), 1), "events have no p"),
        (lambda: from_events([([1, 2], 0)], (4, 4, 2), 1), "structured array"),
        (lambda: from_events([(tonic([]), "cat")], (4, 4, 2), 1), "labels must hold real numbers"),
        (lambda: from_events([], (4, 4, 2), 1), "no samples"),
        (lambda: from_events([], (4, 4), 1), "width, height, polarities"),
        (lambda: from_events([], (4, 4, 2), 0), "duration"),
        (lambda: from_events([], (4, 4, 2), 1, side=5), "no resolution of 5"),
        (lambda: Images(np.full((2, 3), np.nan), [0, 1]), "NaN"),
        (lambda: Images(np.zeros((2, 3)), [0.5, 1]), "whole numbers"),
    ],
)
def test_bad_samples_are_refused(make, words):
    with pytest.raises(UsageError, match=words):
        make()


@pytest.mark.parametrize("steps", [None, 20])
def test_the_synthetic_task_repeats_and_its_classes_differ(steps):
    first, second = (synthetic((64,), 4, steps) for _ in range(2))
    assert first.train.digest() == second.train.digest() != first.test.digest()
    train, test = (
        part.batch(np.arange(len(part))).reshape(-1, len(part), 64).mean(0)
        for part in (first.train, first.test)
    )
    centres = np.stack([train[first.train.labels == label].mean(0) for label in range(4)])
    nearest = ((test[:, None] - centres) ** 2).sum(-1).argmin(1)
    assert (nearest == first.test.labels).mean() > 0.8
