"""Neurons whose potential runs away above a critical value: quadratic and exponential."""

from __future__ import annotations

from typing import Any

from snnref.models.parts import NORSE, blend, fire, jelly_reset
from snnref.ops import exp
from snnref.tracing.trace import model

_JELLY = {"tau": (2, 16), "v_threshold": (1, 2), "v_reset": (-0.5, 0), "v_rest": (0, 0.25)}
_QUADRATIC = {**_JELLY, "v_c": (0.5, 1), "a0": (0.25, 2)}


@model(name="spikingjelly.QIFNode", ranges=_QUADRATIC)
def quadratic(
    x: Any, v: Any, tau: Any = 2, v_c: Any = 0.8, a0: Any = 1,
    v_threshold: Any = 1, v_rest: Any = 0, v_reset: Any = -0.1,
    *, reset: str = "set", detach_reset: bool = False,
    tie: str = "ge", surrogate: Any = "sigmoid", slope: float = 4,
) -> dict[str, Any]:  # fmt: skip
    h = v + (x + a0 * (v - v_rest) * (v - v_c)) / tau
    z = fire(h - v_threshold, tie, surrogate, slope)
    return {"spikes": z, "v": jelly_reset(h, z, v_threshold, v_reset, reset, detach_reset)}


@model(name="spikingjelly.EIFNode", ranges={**_JELLY, "delta_T": (0.5, 2), "theta_rh": (0.5, 1)})
def exponential(
    x: Any, v: Any, tau: Any = 2, delta_T: Any = 1, theta_rh: Any = 0.8,
    v_threshold: Any = 1, v_rest: Any = 0, v_reset: Any = -0.1,
    *, reset: str = "set", detach_reset: bool = False,
    tie: str = "ge", surrogate: Any = "sigmoid", slope: float = 4,
) -> dict[str, Any]:  # fmt: skip
    h = v + (x + v_rest - v + delta_T * exp((v - theta_rh) / delta_T)) / tau
    z = fire(h - v_threshold, tie, surrogate, slope)
    return {"spikes": z, "v": jelly_reset(h, z, v_threshold, v_reset, reset, detach_reset)}


@model(
    name="spikingjelly.IzhikevichNode",
    ranges={**_QUADRATIC, "v_rest": (-0.5, 0.25), "tau_w": (2, 16), "a": (0, 1), "b": (0, 1)},
)
def izhikevich(
    x: Any, v: Any, w: Any, tau: Any = 2, v_c: Any = 0.8, a0: Any = 1,
    v_threshold: Any = 1, v_reset: Any = 0, v_rest: Any = -0.1,
    tau_w: Any = 2, a: Any = 0, b: Any = 0,
    *, reset: str = "set", detach_reset: bool = False,
    tie: str = "ge", surrogate: Any = "sigmoid", slope: float = 4,
) -> dict[str, Any]:  # fmt: skip
    """w follows the potential before its reset, and its jump is never detached."""
    h = v + (x + a0 * (v - v_rest) * (v - v_c) - w) / tau
    z = fire(h - v_threshold, tie, surrogate, slope)
    w = w + (a * (h - v_rest) - w) / tau_w + b * z
    return {"spikes": z, "v": jelly_reset(h, z, v_threshold, v_reset, reset, detach_reset), "w": w}


@model(
    name="norse.LIFAdExCell",
    ranges={
        **NORSE,
        "adaptation_current": (0, 4),
        "adaptation_spike": (0, 1),
        "delta_T": (0.25, 2),
        "tau_ada_inv": (1, 64),
    },
)
def adex(
    x: Any, v: Any, i: Any, a: Any, adaptation_current: Any = 4, adaptation_spike: Any = 0.02,
    delta_T: Any = 0.5, tau_ada_inv: Any = 2, tau_syn_inv: Any = 200, tau_mem_inv: Any = 100,
    v_leak: Any = 0, v_th: Any = 1, v_reset: Any = 0, dt: Any = 0.001,
    *, tie: str = "gt", surrogate: Any = "fast_sigmoid", slope: float = 1,
) -> dict[str, Any]:  # fmt: skip
    """Brette and Gerstner, 2005. i is reported after its decay, and a follows the last v."""
    i = i + x
    h = v + dt * tau_mem_inv * (v_leak - v + delta_T * exp((v - v_th) / delta_T) + i - a)
    a = a + dt * tau_ada_inv * (adaptation_current * (v - v_leak) - a)
    z = fire(h - v_th, tie, surrogate, slope)
    return {
        "spikes": z,
        "v": blend(z, v_reset, h),
        "i": i - dt * tau_syn_inv * i,
        "a": a + z * adaptation_spike,
    }


PRESETS = {neuron.name: neuron for neuron in (quadratic, exponential, izhikevich, adex)}
