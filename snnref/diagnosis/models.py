"""What would explain a failure on a model: the other tie rule, or one switch of its own."""

from __future__ import annotations

import dataclasses
from typing import Iterator, Sequence

from snnref.diagnosis.constants import Trace
from snnref.judge.trace import is_legal
from snnref.spec import Numerics, UsageError
from snnref.tracing import graph
from snnref.tracing.model import Model
from snnref.tracing.trace import with_choices


def explain_model(model: Model, numerics: Numerics, traces: Sequence[Trace]) -> tuple[str, ...]:
    """The first trace is the one that failed."""
    if is_legal(model, traces[0], numerics):
        return ()
    fits = [words for words, other in _variants(model) if _fits(other, traces, numerics)]
    if fits:
        return tuple(f"fits {model.name} {words}" for words in fits)
    names = model.signature
    forward = [{k: v for k, v in trace.items() if k not in names.gradients} for trace in traces]
    if _fits(model, forward, numerics):
        return ("the forward pass fits: compare the surrogate, and which spikes are detached",)
    return ()


def _fits(model: Model, traces: Sequence[Trace], numerics: Numerics) -> bool:
    try:
        return all(is_legal(model, trace, numerics) for trace in traces)
    except UsageError:  # it has other inputs
        return False


def _variants(model: Model) -> Iterator[tuple[str, Model]]:
    firing = model.firing
    tie = "gt" if firing.detail == "ge" else "ge"
    flip = graph.replacing({firing: graph.node(firing.op, *firing.args, detail=tie)})
    step = {name: flip(output) for name, output in model.step.items()}
    yield f"with tie={tie}", dataclasses.replace(model, step=step)
    for name, value in model.choices.items():
        if isinstance(value, bool):
            yield f"with {name}={not value}", with_choices(model, {name: not value})
