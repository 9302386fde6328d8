"""Linear neurons whose parameters or resets are not those of a ``Neuron``."""

from __future__ import annotations

from typing import Any

from snnref.models.parts import choose, fire, jelly_reset
from snnref.ops import detach, log, maximum, sigmoid, where
from snnref.tracing.trace import model


@model(
    name="spikingjelly.ParametricLIFNode",
    ranges={"w": (-4, 4), "v_threshold": (0.5, 2), "v_reset": (-0.5, 0.25)},
)
def parametric_lif(
    x: Any, v: Any, w: Any = 0, v_threshold: Any = 1, v_reset: Any = 0,
    *, decay_input: bool = True, reset: str = "set", detach_reset: bool = False,
    tie: str = "ge", surrogate: Any = "sigmoid", slope: float = 4,
) -> dict[str, Any]:  # fmt: skip
    """Fang et al., 2021: 1/tau is the sigmoid of w."""
    above_rest = v - v_reset if reset == "set" else v
    h = v + (x - above_rest) * sigmoid(w) if decay_input else v - above_rest * sigmoid(w) + x
    z = fire(h - v_threshold, tie, surrogate, slope)
    return {"spikes": z, "v": jelly_reset(h, z, v_threshold, v_reset, reset, detach_reset)}


@model(
    name="snntorch.Lapicque",
    ranges={"R": (1, 8), "C": (1, 8), "time_step": (0.25, 1), "threshold": (0.5, 2)},
)
def lapicque(
    x: Any, v: Any, R: Any, C: Any, time_step: Any = 1, threshold: Any = 1,
    *, reset: str = "subtract", tie: str = "gt", surrogate: Any = "atan", slope: float = 2,
) -> dict[str, Any]:  # fmt: skip
    """An RC circuit. v is reported before its reset, which the next step takes from it."""
    fired = v >= threshold if tie == "ge" else v > threshold
    h = x * R / (R * C) * time_step + (1 - time_step / (R * C)) * v
    v = choose("reset", reset, subtract=h - fired * threshold, set=where(fired, 0, h), none=h)
    return {"spikes": fire(v - threshold, tie, surrogate, slope), "v": v}


@model(
    name="snntorch.Alpha",
    ranges={"alpha": (0.75, 0.98), "beta": (0.125, 0.7), "threshold": (0.5, 2)},
)
def alpha_synapse(
    x: Any, syn_exc: Any, syn_inh: Any, v: Any, alpha: Any, beta: Any, threshold: Any = 1,
    *, reset: str = "set", tie: str = "gt", surrogate: Any = "atan", slope: float = 2,
) -> dict[str, Any]:  # fmt: skip
    """v is a difference of two exponentials. The last v only says whether to reset."""
    fired = v >= threshold if tie == "ge" else v > threshold
    exc, inh = alpha * syn_exc + x, beta * syn_inh - x
    h = (log(alpha) / (log(beta) - log(alpha)) + 1) * (exc + inh)
    syn_exc, syn_inh, v = choose(
        "reset",
        reset,
        set=(where(fired, 0, exc), where(fired, 0, inh), where(fired, 0, h)),
        subtract=(exc - fired * threshold, where(fired, 0, inh), h + fired * syn_inh),
        none=(exc, inh, h),
    )
    z = fire(v - threshold, tie, surrogate, slope)
    return {"spikes": z, "syn_exc": syn_exc, "syn_inh": syn_inh, "v": v}


@model(name="sinabs.IAF", ranges={"spike_threshold": (0.5, 2), "min_v_mem": (-2, 0)})
def floored_iaf(
    x: Any, v: Any, spike_threshold: Any = 1, min_v_mem: Any = -1,
    *, floored: bool = True, count: str = "multi", most: int | None = None,
    reset: str = "subtract", tie: str = "ge", surrogate: Any = "exponential", slope: float = 2,
) -> dict[str, Any]:  # fmt: skip
    """No leak, and a floor under v. The spike passes no gradient to the threshold."""
    h, fixed = v + x, detach(spike_threshold)
    every = choose("count", count, multi=fixed, one=None)
    z = fire(h - fixed, tie, surrogate, slope, fixed, every=every, most=most)
    v = choose("reset", reset, subtract=h - z * spike_threshold, set=where(z, 0, h))
    return {"spikes": z, "v": maximum(v - min_v_mem, 0) + min_v_mem if floored else v}


PRESETS = {neuron.name: neuron for neuron in (parametric_lif, lapicque, alpha_synapse, floored_iaf)}
