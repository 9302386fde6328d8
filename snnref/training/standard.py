"""Standardising images: each channel gets a mean of 0 and a standard deviation of 1."""

from __future__ import annotations

from typing import NamedTuple

import numpy as np

from snnref.data.dataset import Samples
from snnref.spec.network import Shape

_CHUNK = 1 << 20


class Standard(NamedTuple):
    """A value for each channel. A sample that is no [channels, height, width] is one channel."""

    mean: np.ndarray
    deviation: np.ndarray

    @classmethod
    def of(cls, samples: Samples) -> Standard:
        """A channel that never varies keeps its scale."""
        channels, count = _channels(samples.shape), len(samples)
        size = max(1, _CHUNK // int(np.prod(samples.shape)))
        means, variances, weights = [], [], []
        for first in range(0, count, size):
            chosen = np.arange(first, min(first + size, count))
            values = samples.batch(chosen).reshape(len(chosen), channels, -1).astype(np.float64)
            means.append(values.mean((0, 2)))
            variances.append(values.var((0, 2)))
            weights.append(len(chosen))
        mean = np.average(means, 0, weights)
        deviation = np.sqrt(np.average(variances + (means - mean) ** 2, 0, weights))
        varies = deviation > np.finfo(np.float32).eps * abs(mean)
        return cls(mean.astype(np.float32), np.where(varies, deviation, 1).astype(np.float32))

    def apply(self, batch: np.ndarray) -> None:
        """Change a contiguous batch in place."""
        values = batch.reshape(len(batch), len(self.mean), -1)
        values -= self.mean[:, None]
        values /= self.deviation[:, None]


def _channels(shape: Shape) -> int:
    return shape[0] if len(shape) == 3 else 1
