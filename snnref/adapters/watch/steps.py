"""Linear neurons in a framework's own states and parameters, so that all of those are judged."""

from __future__ import annotations

import dataclasses
import functools
from typing import Any

from snnref.models import model_of, preset
from snnref.models.parts import blend, choose, fire
from snnref.ops import detach, exp, maximum, where
from snnref.spec import Neuron
from snnref.tracing.graph import leaf, replacing
from snnref.tracing.model import Model
from snnref.tracing.trace import checked, model
from snnref.tracing.values import Value


@model(name="norse.LIF")
def norse_lif(
    x: Any, v: Any, i: Any, tau_syn_inv: Any, tau_mem_inv: Any, v_leak: Any, v_th: Any,
    v_reset: Any, dt: Any,
    *, detach_reset: bool = False, tie: str = "gt", surrogate: Any = "fast_sigmoid",
    slope: float = 1,
) -> dict[str, Any]:  # fmt: skip
    """i is reported after its decay."""
    i = i + x
    h = v + dt * tau_mem_inv * (v_leak - v + i)
    z = fire(h - v_th, tie, surrogate, slope)
    v = blend(detach(z) if detach_reset else z, v_reset, h)
    return {"spikes": z, "v": v, "i": i - dt * tau_syn_inv * i}


@model(name="norse.LIFRecurrent")
def norse_recurrent(
    x: Any, v: Any, i: Any, spikes: Any, R: Any, tau_syn_inv: Any, tau_mem_inv: Any, v_leak: Any,
    v_th: Any, v_reset: Any, dt: Any,
    *, tie: str = "gt", surrogate: Any = "fast_sigmoid", slope: float = 1,
) -> dict[str, Any]:  # fmt: skip
    constants = tau_syn_inv, tau_mem_inv, v_leak, v_th, v_reset, dt
    conventions = {"tie": tie, "surrogate": surrogate, "slope": slope}
    return norse_lif(x + R @ spikes, v, i, *constants, detach_reset=True, **conventions)


@model(name="norse.LIFBox")
def norse_box(
    x: Any, v: Any, tau_mem_inv: Any, v_leak: Any, v_th: Any, v_reset: Any, dt: Any,
    *, reset: str = "set", tie: str = "gt", surrogate: Any = "fast_sigmoid", slope: float = 1,
) -> dict[str, Any]:  # fmt: skip
    h = v + dt * tau_mem_inv * (x + v_leak - v)
    z = fire(h - v_th, tie, surrogate, slope)
    return {"spikes": z, "v": blend(z, choose("reset", reset, set=v_reset, subtract=h - v_th), h)}


def _decay(constant: Any, decays: str) -> Any:
    return choose("decays", decays, tau=exp(-1 / constant), alpha=constant)


@model(name="sinabs.LIF")
def sinabs_lif(
    x: Any, v: Any, mem: Any, spike_threshold: Any, min_v_mem: Any = 0,
    *, decays: str = "tau", norm_input: bool = True, floored: bool = False, count: str = "multi",
    most: int | None = None, reset: str = "subtract",
    tie: str = "ge", surrogate: Any = "exponential", slope: float = 2,
) -> dict[str, Any]:  # fmt: skip
    """``mem`` is the time constant, or with ``decays="alpha"`` the decay itself."""
    alpha, fixed = _decay(mem, decays), detach(spike_threshold)
    h = alpha * v + ((1 - alpha) * x if norm_input else x)
    every = choose("count", count, multi=fixed, one=None)
    z = fire(h - fixed, tie, surrogate, slope, fixed, every=every, most=most)
    v = choose("reset", reset, subtract=h - z * spike_threshold, set=where(z, 0, h))
    return {"spikes": z, "v": maximum(v - min_v_mem, 0) + min_v_mem if floored else v}


@model(name="sinabs.LIF with tau_syn")
def sinabs_synaptic(
    x: Any, v: Any, i: Any, syn: Any, mem: Any, spike_threshold: Any, min_v_mem: Any = 0,
    *, decays: str = "tau", leaky: bool = True, norm_input: bool = True, floored: bool = False,
    count: str = "multi", most: int | None = None, reset: str = "subtract",
    tie: str = "ge", surrogate: Any = "exponential", slope: float = 2,
) -> dict[str, Any]:  # fmt: skip
    """The current decays after it takes its input. Unless ``leaky``, ``mem`` is a decay of 1."""
    i = _decay(syn, decays) * (i + x)
    conventions = {"norm_input": norm_input, "floored": floored, "count": count, "most": most}
    conventions.update(reset=reset, tie=tie, surrogate=surrogate, slope=slope)
    own = decays if leaky else "alpha"
    return {**sinabs_lif(i, v, mem, spike_threshold, min_v_mem, decays=own, **conventions), "i": i}


@functools.lru_cache(maxsize=64)
def with_feedback_bias(neuron: Neuron) -> Model:
    """The neuron with the bias of an ``nn.Linear`` feedback, which joins the input."""
    base = model_of(neuron)
    rewrite = replacing({leaf("x"): (Value(leaf("x")) + Value(leaf("feedback_bias"))).node})
    parameters = (*base.signature.parameters, "feedback_bias")
    names = dataclasses.replace(base.signature, parameters=parameters)
    step = {name: rewrite(graph) for name, graph in base.step.items()}
    return checked(dataclasses.replace(base, signature=names, step=step, origin=None))


@functools.lru_cache(maxsize=256)
def variant(base: Any, **conventions: Any) -> Any:
    """A preset or model under a layer's conventions. Its name shows only those that differ."""
    neuron = preset(base)
    own = vars(neuron) if isinstance(neuron, Neuron) else neuron.choices
    return preset(neuron, **{k: value for k, value in conventions.items() if own[k] != value})
