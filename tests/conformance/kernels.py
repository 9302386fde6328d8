"""Kernels as a user would write them."""

import numpy as np

#: One small shape, which makes a check quick.
SMALL = {"steps": 6, "batch": 2, "neurons": 5, "examples": 0}


def lif(x, beta, threshold, d_spikes, fires=np.greater):
    v, spikes, grad_x = np.zeros_like(x), np.zeros_like(x), np.zeros_like(x)
    h = z = grad = np.zeros_like(x[0])
    for t in range(len(x)):
        v[t] = h = beta * h + x[t] - threshold * z
        spikes[t] = z = fires(h, threshold).astype(x.dtype)
    for t in reversed(range(len(x))):
        grad_x[t] = grad = beta * grad + d_spikes[t] / (1 + abs(v[t] - threshold)) ** 2
    return {"spikes": spikes, "v": v, "grad_x": grad_x}


def eager(x, beta, threshold, d_spikes):
    return lif(x, beta, threshold, d_spikes, np.greater_equal)


def leaky(x, beta, threshold, d_spikes):
    return lif(x, beta * x.dtype.type(0.5), threshold, d_spikes)


def declines(x, beta):
    import snnref

    raise snnref.Unsupported("not today")


def exits(x, beta):
    import os

    os._exit(0)
