"""A built-in task for when there is no data: noisy, shifted copies of one pattern a class."""

from __future__ import annotations

import math
from typing import Sequence

import numpy as np

from snnref.data.dataset import Array, Dataset, Images, Samples, Spikes
from snnref.spec import UsageError

NOTE = "the task is synthetic: its accuracy says nothing of real data"
MOST_ELEMENTS = 1 << 28
_IMAGES, _RECORDINGS = (6144, 1024), (480, 96)
_BLOCK, _PEAK_RATE = 4, 0.06


def _patterns(generator: np.random.Generator, shape: Sequence[int], classes: int) -> Array:
    """Blocks of four pixels a side, a third of them lit. Short axes get blocks of one."""
    patterns = np.zeros((classes, *shape), np.float32)
    sides = [_BLOCK if size >= 6 * _BLOCK else 1 for size in shape]
    coarse = [-(-size // side) for size, side in zip(shape, sides)]
    blocks = np.ix_(*(np.arange(size) // side for size, side in zip(shape, sides)))
    for pattern in patterns:
        pattern[...] = (generator.random(coarse) < 1 / 3)[blocks]
    return patterns


def synthetic(shape: Sequence[int], classes: int = 10, steps: int | None = None) -> Dataset:
    """The same samples every time: images, or spike trains if ``steps`` is given."""
    counts = _IMAGES if steps is None else _RECORDINGS
    if max(counts[0], classes, steps or 1) * math.prod(shape) > MOST_ELEMENTS:
        raise UsageError(f"the synthetic task cannot have samples of {list(shape)}: too large")
    generator = np.random.default_rng(0)
    patterns = _patterns(generator, shape, classes)
    reach = 2 if shape[-1] >= 6 * _BLOCK else 0

    def split(count: int) -> Samples:
        labels = generator.permutation(count) % classes
        shifts = generator.integers(-reach, reach + 1, count)
        views = (np.roll(patterns[label], shift, -1) for label, shift in zip(labels, shifts))
        if steps is None:
            pixels = generator.integers(0, 128, (count, *shape), np.uint8)
            for image, view in zip(pixels, views):
                image += (view * generator.integers(32, 128)).astype(np.uint8)
            return Images(pixels, labels)
        ones = []
        for view in views:
            lit = np.flatnonzero(view)
            drawn = round(_PEAK_RATE * steps * len(lit)) + 1 if len(lit) else 0
            signal = generator.integers(steps, size=drawn) * view.size + generator.choice(
                lit, drawn
            )
            noise = generator.integers(steps * view.size, size=drawn // 8)
            ones.append(np.union1d(signal, noise).astype(np.int32))
        return Spikes(ones, labels, shape, steps)

    return Dataset("synthetic", split(counts[0]), split(counts[1]), classes, (NOTE,))
