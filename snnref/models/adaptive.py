"""Neurons that tire: each spike raises the threshold, or a current that opposes the input."""

from __future__ import annotations

import math
from typing import Any

from snnref.models.parts import NORSE, blend, choose, fire
from snnref.ops import detach, exp, where
from snnref.tracing.trace import model


@model(name="norse.LSNNCell", ranges={**NORSE, "tau_adapt_inv": (0, 128), "beta": (0, 2)})
def lsnn(
    x: Any, v: Any, i: Any, b: Any, tau_syn_inv: Any = 200, tau_mem_inv: Any = 100,
    tau_adapt_inv: Any = 1 / 800, v_leak: Any = 0, v_th: Any = 1, v_reset: Any = 0,
    beta: Any = 1.8, dt: Any = 0.001,
    *, tie: str = "gt", surrogate: Any = "fast_sigmoid", slope: float = 1,
) -> dict[str, Any]:  # fmt: skip
    """Bellec et al., 2018. b is the threshold itself, and x reaches v one step later."""
    h = v + dt * tau_mem_inv * (v_leak - v + i)
    b = b + dt * tau_adapt_inv * (v_th - b)
    z = fire(h - b, tie, surrogate, slope)
    i = i - dt * tau_syn_inv * i + x
    return {"spikes": z, "v": blend(z, v_reset, h), "i": i, "b": b + z * beta}


@model(
    name="sinabs.ALIF",
    ranges={
        "tau_mem": (1, 32),
        "tau_adapt": (1, 32),
        "adapt_scale": (0, 2),
        "spike_threshold": (0.5, 2),
        "b": (0, 1),
    },
)
def alif(
    x: Any, v: Any, b: Any, tau_mem: Any, tau_adapt: Any,
    adapt_scale: Any = 1.8, spike_threshold: Any = 1,
    *, norm_input: bool = True, reset: str = "subtract",
    tie: str = "ge", surrogate: Any = "exponential", slope: float = 2,
) -> dict[str, Any]:  # fmt: skip
    """The threshold gets a gradient through the reset, and none through the spike."""
    alpha_mem, alpha_adapt = exp(-1 / tau_mem), exp(-1 / tau_adapt)
    h = alpha_mem * v + ((1 - alpha_mem) * x if norm_input else x)
    threshold = spike_threshold + adapt_scale * b
    z = fire(h - detach(threshold), tie, surrogate, slope, threshold)
    v = choose("reset", reset, subtract=h - z * threshold, set=where(z, 0, h))
    return {"spikes": z, "v": v, "b": alpha_adapt * b + (1 - alpha_adapt) * z}


#: sparch clamps the first four to these.
_SPARCH = {
    "alpha": (math.exp(-1 / 5), math.exp(-1 / 25)),
    "beta": (math.exp(-1 / 30), math.exp(-1 / 120)),
    "a": (-1, 1),
    "b": (0, 2),
    "threshold": (0.5, 2),
}


@model(name="sparch.adLIF", ranges=_SPARCH)
def adlif(
    x: Any, v: Any, w: Any, spikes: Any, alpha: Any, beta: Any, a: Any, b: Any, threshold: Any = 1,
    *, tie: str = "gt", surrogate: Any = "boxcar", slope: float = 1,
) -> dict[str, Any]:  # fmt: skip
    """Bittar and Garner, 2022. v is reported before its reset, which subtracts 1."""
    w = beta * w + a * v + b * spikes
    v = alpha * (v - spikes) + (1 - alpha) * (x - w)
    return {"spikes": fire(v - threshold, tie, surrogate, slope), "v": v, "w": w}


@model(name="sparch.RadLIF", ranges={**_SPARCH, "V": (-1, 1)})
def recurrent_adlif(
    x: Any, v: Any, w: Any, spikes: Any, alpha: Any, beta: Any, a: Any, b: Any, V: Any,
    threshold: Any = 1, *, tie: str = "gt", surrogate: Any = "boxcar", slope: float = 1,
) -> dict[str, Any]:  # fmt: skip
    """V has a row for each source. sparch clears its diagonal before the first step."""
    conventions = {"tie": tie, "surrogate": surrogate, "slope": slope}
    return adlif(x + spikes @ V, v, w, spikes, alpha, beta, a, b, threshold, **conventions)


PRESETS = {neuron.name: neuron for neuron in (lsnn, alif, adlif, recurrent_adlif)}
