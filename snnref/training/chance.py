"""Whether a run has learnt anything, and how its layers fire if not."""

from __future__ import annotations

import math
from typing import NamedTuple

import numpy as np

from snnref.spec.network import Spiking
from snnref.trainer import Trainer

#: Firing rates are measured on at most this many test samples.
SAMPLES = 16
_STANDARD_ERRORS = 3


class Firing(NamedTuple):
    layer: int
    rate: float  #: spikes for each neuron and step
    silent: float  #: the share of neurons that never fired


def chance_level(labels: np.ndarray) -> float:
    """The accuracy of always naming the commonest class."""
    return float(np.bincount(labels).max() / len(labels))


def is_chance(accuracy: float, labels: np.ndarray) -> bool:
    """Whether a test on these samples cannot tell the accuracy from :func:`chance_level`."""
    level = chance_level(labels)
    return accuracy <= level + _STANDARD_ERRORS * math.sqrt(level * (1 - level) / len(labels))


def firing_of(trainer: Trainer, x: np.ndarray, labels: np.ndarray) -> list[Firing]:
    """Each spiking layer's. This takes a step, which the caller must undo."""
    indices = [k for k, layer in enumerate(trainer.network.layers) if isinstance(layer, Spiking)]
    spikes = [arrays["spikes"] for arrays in trainer.record(x, labels).layers if "spikes" in arrays]
    return [
        Firing(index, float(array.mean(dtype=np.float64)), float(1 - array.any((0, 1)).mean()))
        for index, array in zip(indices, spikes)
    ]
