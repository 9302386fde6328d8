"""Every value that a legal backend could compute in synapses, pooling, the loss and AdamW.

Centres come from the oracle. Radii count roundings, as docs/training.md sets out.
"""

from __future__ import annotations

import dataclasses
import math
from typing import Any, Callable

import numpy as np

from snnref.judge.arithmetic import Array, Ball, Rounded, Total
from snnref.oracle import network_parts as oracle
from snnref.spec import Numerics
from snnref.spec.network import MaxPool, Network
from snnref.spec.training import AdamW


def master_arithmetic(numerics: Numerics) -> Rounded:
    """That of the loss, the parameters' gradients and the optimiser: fp32, which may flush."""
    accumulator = "fp32" if numerics.accumulator == "fp64" else numerics.accumulator
    fields = {"storage": "fp32", "accumulator": accumulator, "subnormals": "flush"}
    return Rounded(dataclasses.replace(numerics, overflow="inf", **fields))  # type: ignore[arg-type]


def moved(ball: Ball, move: Callable[[Array], Array]) -> Ball:
    """Rearranged or masked. A dot product stays one: later terms may share its accumulator."""
    parts: list[Any] = [ball.c, ball.r, ball.depth]
    parts = [None if a is None else move(np.broadcast_to(a, ball.c.shape)) for a in parts]
    return Ball(*parts)


def _present(ball: Ball) -> Array:
    return ((ball.c != 0) | (ball.radius != 0)).astype(np.float64)


def _total(arithmetic: Rounded, c: Array, r: Array, size: Array, count: Array) -> Ball:
    tally = Total(())
    tally.c, tally.r, tally.size, tally.count = c, r, size, count
    ball = arithmetic.total(tally)
    return Ball(ball.c, ball.radius, np.expm1(count * arithmetic.eps_sum))


def summed(arithmetic: Rounded, add: Callable[[Array], Array], terms: Ball) -> Ball:
    """``add(terms)`` in any order, in the accumulator."""
    return _total(arithmetic, *map(add, (terms.c, terms.radius, abs(terms.c), _present(terms))))


def products(arithmetic: Rounded, form: Callable[[Array, Array], Array], a: Ball, b: Ball) -> Ball:
    """A sum of products, given as the bilinear ``form``. A product with a spike is exact."""
    size, count = form(abs(a.c), abs(b.c)), form(_present(a), _present(b))
    r = np.zeros_like(size) if a.r is None else form(a.r, abs(b.c) + b.radius)
    if b.r is not None:
        r = r + form(abs(a.c), b.r)
    if not any(ball.r is None and np.isin(ball.c, (0, 1)).all() for ball in (a, b)):
        r = r + arithmetic.eps * (size + r) + count * arithmetic.eta
    return _total(arithmetic, form(a.c, b.c), r, size, count)


def _poison(*images: Array) -> Array:
    """NaN for each sample that is not finite, whose maxima are anyone's guess, and else zero."""
    return 0 * sum(image.sum((2, 3, 4), keepdims=True) for image in images)  # type: ignore[return-value]


def pooled(layer: MaxPool, x: Ball) -> Ball:
    return Ball(oracle.max_pool(layer, x.c), oracle.max_pool(layer, x.radius) + _poison(x.c))


def unpooled(layer: MaxPool, x: Ball, d_y: Ball) -> Ball:
    c, r = (oracle.max_pool_adjoint(layer, x.c, each) for each in (d_y.c, d_y.radius))
    return Ball(c, r + _poison(x.c, d_y.c))


def loss(
    network: Network, numerics: Numerics, spikes: Array, labels: Array, scale: float
) -> tuple[Ball, Ball]:
    """The loss, and its gradient at the output spikes, scaled and then stored."""
    master, storage = master_arithmetic(numerics), Rounded(numerics)
    value, d_spikes = oracle.loss(network, spikes, labels)
    scores, eps, classes = oracle.class_scores(network, spikes), master.eps, network.classes
    if network.loss.kind == "mse":  # the errors are whole numbers, and so exact
        terms, inherited, r = scores.size, 0.0, 6 * eps * abs(d_spikes)
    else:
        logs, right = oracle.log_softmax(scores), np.eye(classes)[labels]
        function = 2 * numerics.function_ulps * eps
        # log Σ exp is added to the largest score, and that is subtracted from each score.
        log_error = function * (1 + math.log(classes)) + classes * eps
        log_error = log_error + 2 * eps * (abs(scores - logs) + abs(logs))
        share = np.exp(logs)
        r = share * (np.expm1(log_error) + function + eps) + master.eta
        r = np.where(right, r.sum(-1, keepdims=True), r)  # 1 − p may be the sum of the others
        terms = scores.size // classes
        inherited = (log_error * right).sum() / terms
        r = oracle.per_neuron(network, (r + 6 * eps * (share + right)) / terms)
    r_value = inherited + math.expm1((terms + 4) * eps) * (value + inherited)
    c, r = d_spikes * scale, r * scale + master.eta
    r = r + storage.eps * (abs(c) + r) + storage.eta
    r = np.where(abs(c) + r < storage.largest, r, np.inf)
    return Ball(np.array([value]), np.array([r_value])), Ball(c, r)


def moments(
    master: Rounded, settings: AdamW, gradient: Array, mean: Array, square: Array
) -> tuple[Ball, Ball]:
    """Each is β·old + (1 − β)·new or old + (1 − β)(new − old), perhaps with β rounded first."""
    balls = []
    centres = oracle.moments(settings, gradient, mean, square)
    rates = (settings.beta1, settings.beta2)
    for c, beta, old, new in zip(centres, rates, (mean, square), (gradient, gradient**2)):
        r = master.eps * (6 * abs(old) + (beta + 9 * (1 - beta)) * abs(new)) + 4 * master.eta
        balls.append(Ball(c, np.where(abs(old) + abs(new) + r < master.largest, r, np.inf)))
    return balls[0], balls[1]


def updated(
    master: Rounded, settings: AdamW, update: int, parameter: Array, mean: Array, square: Array
) -> Ball:
    """The new parameter, from the backend's own new moments."""
    eps, ulps = master.eps, master.numerics.function_ulps
    step, kept = oracle.descent(settings, update, mean, square), oracle.decayed(settings, parameter)
    # 1 − βⁿ magnifies the error of βⁿ. Roots and divisions are counted as functions.
    first, second = (
        eps * (update + 2 * ulps) * beta**update / (1 - beta**update)
        for beta in (settings.beta1, settings.beta2)
    )
    relative = math.expm1(min(first + second / 2 + (10 + 12 * ulps) * eps, 100))
    r_mean, r_square = (eps * abs(moment) + master.eta for moment in (mean, square))
    most = oracle.descent(settings, update, abs(mean) + r_mean, np.maximum(square - r_square, 0))
    least = oracle.descent(settings, update, abs(mean) - r_mean, square + r_square)
    r = np.maximum(most - abs(step), abs(step) - least) + relative * most
    r = r + 4 * eps * (abs(parameter) + abs(kept - parameter)) + eps * most + 4 * master.eta
    # A product that underflows on the way is still divided by the root.
    r = r + master.eta / (np.sqrt(square) + settings.eps * math.sqrt(1 - settings.beta2**update))
    return Ball(kept - step, np.where(abs(kept) + most + r < master.largest, r, np.inf))
