"""The losses and AdamW."""

from __future__ import annotations

import math

from snnref.engine.jit.compiler import Kernel, inline
from snnref.engine.jit.simd import (
    LANES,
    Floats,
    Words,
    fma,
    load,
    negative,
    offset,
    splat,
    sqrt,
    store,
)  # fmt: skip
from snnref.engine.jit.system import stack_floats

COUNT, RATE, MSE = range(3)
KINDS = {"count": COUNT, "rate": RATE, "mse": MSE}

#: The elements of ``settings``, which change from step to step.
SCALE, UNSCALE, BETA1, REST1, BETA2, REST2, DECAY, STEP, EPS = range(9)


@inline
def pool_classes(spikes: Floats, classes: int, population: int, scores: Floats) -> None:
    for c in range(classes):
        total = 0.0
        for k in range(population):
            total += spikes[c * population + k]
        scores[c] = total


@inline
def cross_entropy(scores: Floats, classes: int, label: int, scale: float) -> float:
    """Returns the loss, and replaces the scores by its gradient times ``scale``."""
    top, others = scores[0] + 0.0, 0.0
    for c in range(classes):
        top = max(top, scores[c])
    for c in range(classes):
        others += 0.0 if c == label else math.exp(scores[c] - top)
    total = others + math.exp(scores[label] - top)
    loss = math.log(total) + (top - scores[label])
    for c in range(classes):  # the label's share less one would cancel
        scores[c] = scale * (-others if c == label else math.exp(scores[c] - top)) / total
    return loss


@inline
def spread(scores: Floats, classes: int, population: int, d: Floats, width: int) -> None:
    """Give each neuron its class's gradient."""
    for c in range(classes):
        for k in range(population):
            d[c * population + k] = scores[c]
    for n in range(classes * population, width):
        d[n] = 0


@Kernel
def tally(
    totals: Floats, rows: int, width: int, classes: int, population: int, counts: Floats
) -> None:
    for b in range(rows):
        pool_classes(offset(totals, b * width), classes, population, offset(counts, b * classes))


@Kernel
def loss(
    kind: int, spikes: Floats, steps: int, rows: int, width: int, classes: int, population: int,
    labels: Words, right: int, wrong: int, settings: Floats, scores: Floats, losses: Floats,
) -> None:  # fmt: skip
    """Write each sample's loss, and replace ``spikes`` by their gradient.

    They are [steps, rows, width] for ``RATE``, and otherwise already summed over the steps.
    """
    frames = steps if kind == RATE else 1
    scale = settings[SCALE] + 0.0
    for b in range(rows):
        total = 0.0
        for t in range(frames):
            row = offset(spikes, (t * rows + b) * width)
            pool_classes(row, classes, population, scores)
            if kind == MSE:
                for c in range(classes):
                    error = scores[c] - float(right if c == labels[b] else wrong)
                    total += error * error / (classes * steps)
                    scores[c] = scale * 2 * error / (classes * steps)
            else:
                total += cross_entropy(scores, classes, labels[b], scale / frames)
            spread(scores, classes, population, row, width)
        losses[b] = total / frames


@Kernel
def check_finite(gradient: Floats, count: int, overflow: Words) -> None:
    poison, lanes = splat(0), stack_floats()
    for n in range(0, count, LANES):
        poison = fma(load(gradient, n), 0, poison)
    store(lanes, 0, poison)
    for k in range(LANES):
        if lanes[k] != 0:
            overflow[0] = 1


@Kernel
def adamw(
    weights: Floats, means: Floats, squares: Floats, gradient: Floats, count: int,
    settings: Floats, overflow: Words,
) -> None:  # fmt: skip
    """Both bias corrections are in ``STEP`` and ``EPS``, which leaves one division."""
    if overflow[0]:
        return
    unscale, decay = splat(settings[UNSCALE]), splat(settings[DECAY])
    beta1, rest1 = splat(settings[BETA1]), splat(settings[REST1])
    beta2, rest2 = splat(settings[BETA2]), splat(settings[REST2])
    step, eps = negative(splat(settings[STEP])), splat(settings[EPS])
    for n in range(0, count, LANES):
        g = load(gradient, n) * unscale
        mean = fma(beta1, load(means, n), rest1 * g)
        square = fma(beta2, load(squares, n), rest2 * g * g)
        store(means, n, mean)
        store(squares, n, square)
        store(weights, n, fma(step, mean / (sqrt(square) + eps), decay * load(weights, n)))
