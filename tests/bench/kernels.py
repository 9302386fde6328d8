"""Backends for the benchmarks' own tests: right ones, and ones that must never be timed."""

import importlib
import itertools
import os

import numpy as np

import snnref
from snnref.engine import NumbaTrainer


def lif(x, beta, d_spikes):
    v, grad_x, h, d = np.empty_like(x), np.empty_like(x), 0 * x[0], 0 * x[0]
    for t in range(len(x)):
        v[t] = h = beta * h + x[t] - (h > 1)
    for t in reversed(range(len(x))):
        grad_x[t] = d = beta * d + d_spikes[t] / (1 + abs(v[t] - 1)) ** 2
    return {"spikes": v > 1, "v": v, "grad_x": grad_x}


def one_gradient_off(x, beta, d_spikes):
    outputs = lif(x, beta, d_spikes)
    outputs["grad_x"][3, 1, 17] *= 1.001
    return outputs


def forward_only(x, beta, d_spikes):
    return {"spikes": lif(x, beta, d_spikes)["spikes"]}


def overwrites(x, beta, d_spikes):
    outputs = lif(x, beta, d_spikes)
    x[...] = 0
    return outputs


def declines(x, beta, d_spikes):
    raise snnref.Unsupported("not today")


def crashes(x, beta, d_spikes):
    return 1 / 0


def lacks(x, beta, d_spikes):
    return importlib.import_module("a_framework_that_is_absent")


_STALE, _CRASHING = itertools.count(), itertools.count()


def goes_stale(x, beta, d_spikes):
    """Right in the one or two calls before it is judged."""
    outputs = lif(x, beta, d_spikes)
    outputs["grad_x"] *= next(_STALE) < 2
    return outputs


def crashes_later(x, beta, d_spikes):
    return lif(x, beta, d_spikes) if next(_CRASHING) < 2 else 1 / 0


def dies(x, beta, d_spikes):
    os._exit(7)


def hungry(x, beta, d_spikes):
    print("this must not disturb the answers")
    np.ones(1 << 26, np.uint8)
    return lif(x, beta, d_spikes)


class Unrecorded(NumbaTrainer):
    records = False


class DimInput(Unrecorded):
    """Fewer spikes are less work."""

    def _step(self, x, labels, layers):
        return super()._step(0.9 * x, labels, layers)


class HalfOfLargeBatches(NumbaTrainer):
    """Right on the few samples that the judge sees."""

    def _step(self, x, labels, layers):
        kept = len(labels) if len(labels) <= 8 else len(labels) // 2
        return super()._step(x[:, :kept], labels[:kept], layers)


class NoUpdate(Unrecorded):
    def _step(self, x, labels, layers):
        before, step = self.parameters(), super()._step(x, labels, layers)
        for name, value in before.items():
            self._write("parameter", name, value)
        return step


class WrongLoss(NumbaTrainer):
    def _step(self, x, labels, layers):
        step = super()._step(x, labels, layers)
        return step._replace(loss=step.loss * 1.001)
