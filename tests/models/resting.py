"""A user's model with a matrix, whole numbers and a second input, and kernels for it."""

import numpy as np

import snnref
from snnref.ops import maximum, spike, where


@snnref.model(
    ranges={"beta": (0, 1), "weights": (-1, 1), "rest": (0, 3), "timer": (0, 3)},
    whole=["timer", "rest"],
    inputs=["noise"],
)
def resting(x, noise, v, timer, spikes, beta, weights, rest):
    h = where(timer > 0, 0, beta * v + x + noise + weights @ spikes)
    z = spike(h - 1)
    return {"spikes": z, "v": where(z, 0, h), "timer": where(z, rest, maximum(timer - 1, 0))}


@np.errstate(all="ignore")
def kernel(x, noise, beta, weights, rest, v0, timer0, spikes0, d_spikes):
    h, v, timer, spikes, grad_x = (np.empty_like(x) for _ in range(5))
    last_v, last_timer, z = v0, timer0, spikes0
    awake = np.empty(x.shape, bool)
    for t in range(len(x)):
        awake[t] = last_timer <= 0
        h[t] = np.where(awake[t], beta * last_v + x[t] + noise[t] + z @ weights.T, 0)
        spikes[t] = z = (h[t] > 1).astype(x.dtype)
        v[t] = last_v = np.where(z, 0, h[t])
        timer[t] = last_timer = np.where(z, rest, np.maximum(last_timer - 1, 0))
    later = np.zeros_like(v0)
    for t in reversed(range(len(x))):
        de = (d_spikes[t] + later @ weights) / (1 + abs(h[t] - 1)) ** 2
        grad_x[t] = later = np.where(awake[t], de + np.where(spikes[t], 0, beta * later), 0)
    before = np.concatenate([spikes0[None], spikes[:-1]])
    grad_weights = np.einsum("tbi,tbj->ij", grad_x, before)
    found = {"spikes": spikes, "v": v, "timer": timer, "grad_weights": grad_weights}
    return {**found, "grad_x": grad_x, "grad_noise": grad_x.copy()}


def transposed(x, noise, beta, weights, rest, v0, timer0, spikes0, d_spikes):
    return kernel(x, noise, beta, weights.T, rest, v0, timer0, spikes0, d_spikes)


def deaf(x, noise, beta, weights, rest, v0, timer0, spikes0, d_spikes):
    return kernel(x, 0 * noise, beta, weights, rest, v0, timer0, spikes0, d_spikes)


def oversleeps(x, noise, beta, weights, rest, v0, timer0, spikes0, d_spikes):
    return kernel(x, noise, beta, weights, rest + 1, v0, timer0, spikes0, d_spikes)
