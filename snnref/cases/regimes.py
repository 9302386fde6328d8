"""Kinds of input. Each function fills a draft of any shape."""

from __future__ import annotations

import numpy as np

from snnref.cases.draft import Draft
from snnref.spec import vocabulary as names


def ordinary(draft: Draft) -> None:
    """Noisy input that makes about a third of the neurons fire, from a random state."""
    from_rest(draft)
    noise = draft.noise()
    draft.state((0.6 + 0.5 * noise[0]) * draft["threshold"], 0.3 * noise[-1])


def from_rest(draft: Draft) -> None:
    draft.drive(0.35 + 0.7 * draft.noise())
    draft.recurrence()
    draft.cotangents()


def overshoot(draft: Draft) -> None:
    """Kicks of several thresholds, then nothing, so that a reset leaves the neuron still firing."""
    draft.parameters(beta=draft.pick([1, 0.96875, 0.9], draft.shape[2]))
    from_rest(draft)
    kicks = draft.rng.random(draft.shape) < 0.15
    kicks[0] = True
    draft.drive(kicks * draft.rng.uniform(2, 7, draft.shape))


def negative(draft: Draft) -> None:
    """Potentials far below zero, where a surrogate's exponential can overflow."""
    ordinary(draft)
    draft.drive(-abs(draft.noise()) * np.geomspace(0.1, 40, draft.shape[2]))


def silence(draft: Draft) -> None:
    draft.parameters(bias=0)
    from_rest(draft)
    draft.drive(0)


def extreme_decays(draft: Draft) -> None:
    """Neurons that forget everything, or nothing."""
    levels = [0, 1, 0.01, 0.2, 0.995]
    size = draft.shape[2]
    draft.parameters(beta=draft.pick(levels, size), alpha=draft.pick(levels, size))
    ordinary(draft)


def no_leak(draft: Draft) -> None:
    draft.parameters(beta=1)
    ordinary(draft)


def odd_scales(draft: Draft) -> None:
    """Thresholds from a hundredth to a hundred, which a clamp or a built-in 1 gets wrong."""
    threshold = 10 ** draft.rng.uniform(-2, 2, draft.shape[2])
    draft.parameters(threshold=threshold, bias=0, v_reset=-0.5 * threshold.min())
    ordinary(draft)
    draft.wanted["recurrent"] = 0


def _huge(draft: Draft) -> float:
    return min(draft.setup.numerics.format.largest / 32, 2.0**18)


def large(draft: Draft) -> None:
    """Potentials in the thousands in fp16, and past fp16's range in the other formats."""
    from_rest(draft)
    draft.drive(draft.noise() * np.geomspace(100, _huge(draft), draft.shape[2]))
    draft.cotangents(200)


def scaled_loss(draft: Draft) -> None:
    """Ordinary potentials, and cotangents as large as loss scaling makes them."""
    ordinary(draft)
    draft.cotangents(_huge(draft))


def late_loss(draft: Draft) -> None:
    """A cotangent on the last step alone, so that every earlier gradient is inherited."""
    ordinary(draft)
    draft.cotangents((np.arange(draft.shape[0]) == draft.shape[0] - 1)[:, None, None])


def subnormal(draft: Draft) -> None:
    """Values around the smallest normal number."""
    tiny = draft.setup.numerics.format.smallest_normal
    draft.parameters(bias=0)
    draft.wanted["x"] = draft.noise() * tiny
    draft.cotangents(2 * tiny)


def overflow(draft: Draft) -> None:
    """Potentials that leave the format's range, in both directions."""
    draft.parameters(beta=1, gain=1)
    draft.wanted["x"] = (
        draft.pick([-0.3, 0.3], draft.shape[1:]) * draft.setup.numerics.format.largest
    )


def long_sums(draft: Draft) -> None:
    """Equal terms of one sign, whose errors add up in an accumulator that is too narrow."""
    size = draft.shape[2]
    draft.parameters(beta=0.55, alpha=0.3, gain=1, bias=0)
    draft.drive(draft.rng.uniform(0.7, 2.5, size) + 2 * (size > 100))
    weight = draft.rng.uniform(0.05, 0.1, size)
    full = draft.neuron.recurrence == "full"
    draft.wanted["recurrent"] = weight[:, None] / size * (1 + 9 * (size > 100)) if full else weight
    for name in names.COTANGENTS:
        draft.wanted[name] = draft.rng.uniform(0.1, 0.2, size)


def unbiased(draft: Draft) -> None:
    """Few operations a step, so that a rounding's bias is a large share of the bound."""
    draft.parameters(gain=1, bias=0, beta=draft.rng.uniform(0.5, 0.9, draft.shape[2]))
    draft.drive(0.1 + 0.7 * draft.noise())
    draft.wanted["d_v" if draft.setup.varies("d_v") else "d_spikes"] = draft.noise()
    draft.bias_test = True
