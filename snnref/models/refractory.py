"""Neurons that rest for some steps after a spike. Each counts them in its own way."""

from __future__ import annotations

from typing import Any

from snnref.models.parts import NORSE, blend, fire
from snnref.ops import exp, maximum, where
from snnref.tracing.trace import model


@model(
    name="norse.LIFRefracCell",
    ranges={**NORSE, "rho_reset": (0, 5), "rho": (0, 5)},
    counts=["rho", "rho_reset"],
)
def norse_refractory(
    x: Any, v: Any, i: Any, rho: Any, tau_syn_inv: Any = 200, tau_mem_inv: Any = 100,
    v_leak: Any = 0, v_th: Any = 1, v_reset: Any = 0, rho_reset: Any = 5, dt: Any = 0.001,
    *, tie: str = "gt", surrogate: Any = "fast_sigmoid", slope: float = 1,
) -> dict[str, Any]:  # fmt: skip
    """v is held while the current flows on. The test of the timer has a surrogate too."""
    i = i + x
    h = v + dt * tau_mem_inv * (v_leak - v + i)
    crossed, resting = fire(h - v_th, tie, surrogate, slope), fire(rho, "gt", surrogate, slope)
    z = (1 - resting) * crossed
    left = rho - resting  # it is mostly 0, so the derivative there must be torch's: none
    return {
        "spikes": z,
        "v": blend(resting, v, blend(crossed, v_reset, h)),
        "i": i - dt * tau_syn_inv * i,
        "rho": blend(z, rho_reset, where(left > 0, left, 0)),
    }


@model(
    name="bindsnet.LIFNodes",
    ranges={
        "thresh": (-56, -48),
        "rest": (-70, -60),
        "reset": (-70, -60),
        "refrac": (0, 5),
        "tc_decay": (2, 128),
        "lbound": (-80, -70),
        "v": (-70, -56),
        "refrac_count": (-2, 5),
    },
    whole=["refrac_count", "refrac"],
)
def bindsnet_lif(
    x: Any, v: Any, refrac_count: Any, thresh: Any = -52, rest: Any = -65, reset: Any = -65,
    refrac: Any = 5, tc_decay: Any = 100, lbound: Any = -80,
    *, floored: bool = False, tie: str = "ge", surrogate: Any = "fast_sigmoid", slope: float = 1,
) -> dict[str, Any]:  # fmt: skip
    """With dt = 1. v leaks while the input is ignored, and the count falls on below zero."""
    h = (v - rest) * exp(-1 / tc_decay) + rest + where(refrac_count > 0, 0, x)
    z = fire(h - thresh, tie, surrogate, slope)
    v = where(z, reset, h)
    return {
        "spikes": z,
        "v": maximum(v, lbound) if floored else v,
        "refrac_count": where(z, refrac, refrac_count - 1),
    }


@model(
    name="brian2.LIF",
    ranges={
        "tau": (1, 32),
        "v_rest": (-0.5, 0.25),
        "v_th": (0.5, 2),
        "v_reset": (-0.5, 0.75),  # it may lie above v_th, so that only the timer stops a spike
        "refractory": (0, 5),
        "timer": (0, 4),
    },
    whole=["timer", "refractory"],
)
def brian_lif(
    x: Any, v: Any, timer: Any, tau: Any, refractory: Any,
    v_rest: Any = 0, v_th: Any = 1, v_reset: Any = 0,
    *, tie: str = "gt", surrogate: Any = "fast_sigmoid", slope: float = 1,
) -> dict[str, Any]:  # fmt: skip
    """Euler steps of ``dv/dt = (v_rest - v + x) / tau : 1 (unless refractory)``, in units of dt.

    The step of the spike is the first of the ``refractory`` steps. ``timer`` counts the rest.
    """
    resting = timer > 0
    h = where(resting, v, v + (v_rest - v + x) / tau)
    z = where(resting, 0, fire(h - v_th, tie, surrogate, slope))
    timer = maximum(where(z, refractory, timer) - 1, 0)
    return {"spikes": z, "v": where(z, v_reset, h), "timer": timer}


PRESETS = {neuron.name: neuron for neuron in (norse_refractory, bindsnet_lif, brian_lif)}
