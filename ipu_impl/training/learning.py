"""The loss and the optimiser, on the host."""

from __future__ import annotations

import math

import numpy as np

from ipu_impl.training.stage import Array
from snnref.spec.network import Network
from snnref.trainer import AdamW

_CHUNK = 1 << 15  # five arrays of this many floats stay in the cache through all the passes


def populations(network: Network, spikes: Array) -> Array:
    """[T, B, classes]: the spikes of each class's neurons."""
    return spikes.reshape(*spikes.shape[:2], network.classes, -1).sum(-1, np.float64)


def loss(network: Network, votes: Array, labels: Array) -> tuple[float, Array]:
    """The batch's loss, and its gradient at ``votes``. A gradient of one step serves all."""
    right = labels[:, None] == np.arange(network.classes)
    scores = votes if network.loss.kind == "rate" else votes.sum(0, keepdims=True)
    if network.loss.kind == "mse":
        errors = scores - np.where(right, *network.targets)
        weight = 1 / (errors.size * network.steps)
        return float(np.vdot(errors, errors) * weight), 2 * weight * errors
    shifted = scores - scores.max(-1, keepdims=True)
    logs = shifted - np.log(np.exp(shifted).sum(-1, keepdims=True))
    terms = logs[:, right]
    return float(0 - terms.mean()), (np.exp(logs) - right) / terms.size


def adamw(
    settings: AdamW, update: int, unscale: float, gradient: Array, slots: tuple[Array, ...]
) -> None:
    """Update a contiguous parameter, mean and square in place."""
    root = math.sqrt(1 - settings.beta2**update)
    rate = settings.lr * root / (1 - settings.beta1**update)
    arrays = [array.reshape(-1) for array in (gradient, *slots)]
    for first in range(0, gradient.size, _CHUNK):
        scaled, parameter, mean, square = (array[first : first + _CHUNK] for array in arrays)
        g = scaled if unscale == 1 else scaled * unscale
        work = g * (1 - settings.beta1)
        mean *= settings.beta1
        mean += work
        np.multiply(g, 1 - settings.beta2, out=work)
        work *= g
        square *= settings.beta2
        square += work
        np.sqrt(square, out=work)
        work += settings.eps * root
        np.divide(mean, work, out=work)
        work *= rate
        parameter *= 1 - settings.lr * settings.weight_decay
        parameter -= work
