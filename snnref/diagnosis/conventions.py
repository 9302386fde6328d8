"""Other conventions: a model's own choices, the rule for ties, and the surrogate."""

from __future__ import annotations

import contextlib
import dataclasses
import itertools
from typing import Any, Iterator, Mapping

import numpy as np

from snnref.diagnosis import fitting
from snnref.diagnosis.candidate import NOTHING, Candidate
from snnref.diagnosis.edits import edited
from snnref.diagnosis.estimate import Estimate, screened
from snnref.diagnosis.inquiry import Inquiry
from snnref.models import preset
from snnref.spec import Neuron, UsageError
from snnref.spec.neuron import CHOICES
from snnref.tracing import graph
from snnref.tracing.graph import ONE, Node, leaf
from snnref.tracing.model import Model
from snnref.tracing.surrogates import SURROGATES
from snnref.tracing.values import Value, as_node

#: The conventions that only the gradients show.
BACKWARD = ("detach_reset", "surrogate", "slope")
SLOPELESS = ("straight_through", "heaviside")
#: The most conventions of a model that are changed at once.
_AT_ONCE = 4


def choices_of(neuron: Neuron | Model) -> Mapping[str, Any]:
    return vars(neuron) if isinstance(neuron, Neuron) else neuron.choices


def other_values(inquiry: Inquiry, field: str) -> list[Any]:
    """What else a convention can be. Another ``leak`` only widens the bounds, so it is left out."""
    neuron, trace = inquiry.neuron, inquiry.traces[0]
    value = choices_of(neuron)[field]
    values: list[Any] = []
    if field in ("leak", "surrogate", "slope"):
        return values
    if isinstance(neuron, Neuron):
        shape = {2: "full"}.get(trace["recurrent"].ndim, "self") if "recurrent" in trace else "none"
        own = {"current": (False, "alpha" in trace), "recurrence": ("none", shape)}
        values += own.get(field, CHOICES[field])
    elif isinstance(value, bool):
        values += [not value]
    elif isinstance(value, int):
        values += [value - 1, value + 1]
    elif isinstance(value, str):  # a step names the values that it compares a choice with
        texts = getattr(getattr(neuron.function, "__code__", None), "co_consts", ())
        texts = [x for text in texts for x in (text if isinstance(text, tuple) else [text])]
        values += [*CHOICES.get(field, ()), *(x for x in texts if str(x).isidentifier())]
        values = [x for x in values if isinstance(x, str)]
    return [other for other in dict.fromkeys(values) if other != value]


def changed(inquiry: Inquiry, fields: Mapping[str, Any]) -> Candidate:
    """The words are left to the report, which names the whole neuron."""
    return Candidate("", preset(inquiry.neuron, **fields), advice=fields)


def variants(inquiry: Inquiry, skipped: tuple[str, ...] = ()) -> Iterator[Candidate]:
    """Each distinct neuron that differs in the failing pass and no earlier, the nearest first."""
    own = isinstance(inquiry.neuron, Neuron)
    options = {
        field: other_values(inquiry, field)
        for field in sorted(choices_of(inquiry.neuron), key=lambda field: field != "tie")
        if field not in skipped and (not own or (field in BACKWARD) == inquiry.backward)
    }
    plain = graph.values_only({})

    def key(model: Model) -> Any:
        return model if inquiry.backward else tuple(map(plain, model.step.values()))

    known = {key(inquiry.model)}
    for count in range(1, (len(options) if own else _AT_ONCE) + 1):
        for fields in itertools.combinations(options, count):
            for values in itertools.product(*(options[field] for field in fields)):
                inquiry.effort.spend(500, 0)
                try:
                    candidate = changed(inquiry, dict(zip(fields, values)))
                    identity = key(inquiry.model_for(candidate))
                except UsageError:
                    options = {**options, fields[0]: _without(options, fields, values)}
                    continue
                if identity not in known:
                    known.add(identity)
                    yield candidate


def _without(options: Mapping[str, list[Any]], fields: Any, values: Any) -> list[Any]:
    """The first field's values, less one that was refused by itself."""
    return [value for value in options[fields[0]] if len(fields) > 1 or value != values[0]]


def conventions(inquiry: Inquiry) -> Iterator[Candidate]:
    tied = "tie" in choices_of(inquiry.neuron)
    if not tied and inquiry.focus == "spikes":
        yield _other_tie(inquiry)
    others = []
    for candidate in variants(inquiry):
        others.append(candidate)
        simple = len(candidate.advice) == 1
        yield from screened(inquiry, [dataclasses.replace(candidate, local=simple)])
    if (
        tied and inquiry.focus == "spikes"
    ):  # the convention may rule a reset too, where this does not
        yield _other_tie(inquiry)
    if inquiry.backward and _may_be_the_surrogate(inquiry):
        yield from _surrogates(inquiry, NOTHING)
        for candidate in others:
            if all("detach" in field for field in candidate.advice):
                yield from _surrogates(inquiry, candidate)


def _may_be_the_surrogate(inquiry: Inquiry) -> bool:
    wrong = inquiry.seen.wrong
    if inquiry.failing[0]:  # it would have shown on the first trace too
        return False
    return "grad_x" not in wrong or bool(wrong["grad_x"].any()) or len(wrong["grad_x"]) < 3


def _other_tie(inquiry: Inquiry) -> Candidate:
    firing = inquiry.model.firing
    tie = "gt" if firing.detail == "ge" else "ge"
    model = edited(inquiry.model, {firing: graph.node(firing.op, *firing.args, detail=tie)})
    words = "it fires at a tie" if tie == "ge" else "it is silent at a tie"
    return Candidate(f"{words}, as with tie={tie}", model)


def _with_surrogate(model: Model, slope: Node) -> Model:
    firing = model.firing
    margin, _, *counting = firing.args
    other = graph.node(firing.op, margin, slope, *counting, detail=firing.detail)
    return edited(model, {firing: other})


def threshold_of(model: Model) -> Node:
    margin = model.firing.args[0]
    subtracts = margin.op == "add" and margin.args[1].op == "neg"
    return margin.args[1].args[0] if subtracts else ONE


def _surrogates(inquiry: Inquiry, base: Candidate) -> Iterator[Candidate]:
    """Every named surrogate, each at the slope that suits it best."""
    estimate, model = Estimate.of(inquiry, 100), inquiry.model_for(base)
    e, threshold = estimate.values([model.firing.args[0], threshold_of(model)])
    open_model = _with_surrogate(model, leaf("the surrogate"))

    def residuals(slopes: Mapping[str, np.ndarray]) -> np.ndarray:
        inquiry.effort.spend(30 * len(slopes), e.size)
        each = [
            SURROGATES[kind](e, k[:, None, None, None], threshold) + np.zeros((len(k), *e.shape))
            for kind, k in slopes.items()
        ]
        found = estimate.residuals(open_model, {**estimate.trace, "the surrogate": np.vstack(each)})
        return np.broadcast_to(found, (sum(map(len, each)), found.shape[1]))

    best, offsets = dict.fromkeys(SURROGATES, 2.0), np.linspace(-6, 6, 17)
    for kept in (30, 12, 6, *[4] * 9):
        grids = {kind: slope * np.exp(offsets) for kind, slope in best.items()}
        errors = np.sqrt(abs(residuals(grids))).mean(1).reshape(len(grids), -1)
        least = dict(zip(grids, errors.min(1)))
        best = {kind: grids[kind][row.argmin()] for kind, row in zip(grids, errors)}
        best = {k: best[k] for k in best if least[k] <= sorted(least.values())[:kept][-1] * 1.01}
        offsets = np.linspace(-1, 1, 9) * (offsets[1] - offsets[0])

    declared = choices_of(inquiry.neuron)

    def changes(kind: str) -> tuple[bool, bool]:
        """Two kinds can be one function at different slopes, and then the declared slope tells."""
        return kind != declared.get("surrogate"), abs(
            best[kind] / (declared.get("slope") or 1) - 1
        ) > 0.01

    for kind in sorted(best, key=changes):
        slopes = np.array([declared.get("slope", 1.0), *fitting.roundings(best[kind]), best[kind]])
        found = residuals({kind: slopes})
        misfits, promising = estimate.losses(found)[1], estimate.promising(found)
        good = [k for k, m, p in zip(slopes, misfits, promising) if p and m <= misfits[-1] + 0.1]
        for slope in list(dict.fromkeys(map(float, good)))[: 1 if kind in SLOPELESS else 3]:
            with contextlib.suppress(UsageError):
                yield _named_surrogate(inquiry, base, kind, slope)


def _named_surrogate(inquiry: Inquiry, base: Candidate, kind: str, slope: float) -> Candidate:
    declared, fields = choices_of(inquiry.neuron), {"surrogate": kind, "slope": slope}
    if fields.keys() <= declared.keys():
        fields = {field: value for field, value in fields.items() if value != declared[field]}
        found = changed(inquiry, {**base.advice, **fields})
        return dataclasses.replace(found, unknowns=int("slope" in fields), local=False)
    model = inquiry.model_for(base)
    e = Value(graph.node("stored", model.firing.args[0]))
    function = as_node(SURROGATES[kind](e, slope, Value(threshold_of(model))))
    words = f"its surrogate is {kind}" + ("" if kind in SLOPELESS else f" with slope {slope:g}")
    return base.then(Candidate(words, _with_surrogate(model, function), unknowns=1, local=False))
