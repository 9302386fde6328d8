"""NIR's six neuron nodes as one step, under the conventions that a graph leaves open."""

from __future__ import annotations

import functools
from typing import Any

from snnref.ops import exp, maximum, spike, where
from snnref.tracing.model import Model
from snnref.tracing.trace import model, with_choices


@model(name="nir")
def _node(
    x: Any, spikes: Any, v: Any, i: Any = 0,
    dt: Any = 1, r: Any = 1, tau: Any = 1, v_leak: Any = 0, v_threshold: Any = 1, v_reset: Any = 0,
    tau_syn: Any = 1, w_in: Any = 1, i_leak: Any = 0,
    *, kind: str = "CubaLIF", reset: str = "set", reset_at: str = "before_decay",
    report: str = "post", tie: str = "gt", compare: str = "new", count: str = "one",
    decay: str = "euler", drive: str = "euler", order: str = "current_first", floor: str = "off",
) -> dict[str, Any]:  # fmt: skip
    """``tau`` is a current-based node's ``tau_mem``. NIR has no ``i_leak``; an importer may."""

    def leaky(state: Any, tau: Any, rest: Any, gain: Any, given: Any) -> Any:
        share, kept = dt / tau, exp(-(dt / tau))
        driven = (share if drive == "euler" else 1 - kept) * gain * given
        if decay == "euler":
            return state + share * (rest - state) + driven
        return kept * state + (1 - kept) * rest + driven

    def fire(h: Any) -> Any:
        return spike(h - v_threshold, tie, every=v_threshold if count == "multi" else None)

    def after(z: Any, h: Any) -> Any:
        if reset == "set":
            return where(z, v_reset, h)
        return h - z * v_threshold if reset == "subtract" else h

    def floored(h: Any) -> Any:
        return maximum(h, -v_threshold) if floor == "threshold" else h

    current = {"i": leaky(i, tau_syn, i_leak, w_in, x)} if kind.startswith("Cuba") else {}
    given = x if not current else current["i"] if order == "current_first" else i

    def integrated(start: Any) -> Any:
        return leaky(start, tau, v_leak, r, given) if "L" in kind else start + dt * r * given

    if not kind.endswith("F"):  # a model must have a spike, so this has one that never comes
        return {"spikes": spike(0 * x - 1), **current, "v": integrated(v)}
    if compare == "previous":
        z = fire(v)
        v = after(z, integrated(v)) if reset_at == "after_input" else integrated(after(z, v))
    elif reset_at == "after_input":
        v = after(spikes, integrated(v))
        z = fire(v)
    elif report == "pre":
        v = integrated(after(spikes, v))
        z = fire(v)
    else:
        h = integrated(v)
        z = fire(after(v > v_threshold, h) if reset_at == "twice" else h)
        v = after(z, h)
    return {"spikes": z, **current, "v": floored(v)}


#: The conventions that change the step. The others change its parameters or its inputs.
IN_THE_STEP = tuple(name for name in _node.choices if name != "kind")


@functools.lru_cache(maxsize=1024)
def node_model(kind: str, *choices: str) -> Model:
    """The model of a NIR type. ``choices`` are the values of :data:`IN_THE_STEP`."""
    changes = {k: v for k, v in zip(IN_THE_STEP, choices) if v != _node.choices[k]}
    return with_choices(_node, {"kind": kind, **changes})
