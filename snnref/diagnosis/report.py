"""A finding in sentences. The first is the one to act on."""

from __future__ import annotations

from typing import Any, Mapping

from snnref.diagnosis.candidate import Candidate
from snnref.diagnosis.conventions import choices_of
from snnref.diagnosis.inquiry import Inquiry
from snnref.diagnosis.place import AT_A_TIE
from snnref.diagnosis.search import Finding
from snnref.diagnosis.words import listed, number
from snnref.models import preset
from snnref.spec import Neuron
from snnref.spec.presets import PRESETS, describe, differences

AS_A_MODEL = (
    "if it is meant to be another neuron, write its step as a function, decorate that with "
    "@snnref.model, and check against it"
)
OTHER_STEP = "compare the kernel with the model's step term by term, at the value above"
IN_THE_STEP = "fix that, or if it is meant, check against a model whose step does the same"


def fields_of(inquiry: Inquiry, cause: Candidate) -> dict[str, Any]:
    """The conventions that a cause changes."""
    return {k: v for k, v in cause.advice.items() if k in choices_of(inquiry.neuron)}


def neuron_name(inquiry: Inquiry, cause: Candidate, base: str | None) -> str:
    neuron = preset(inquiry.neuron, **fields_of(inquiry, cause))
    if not isinstance(neuron, Neuron):
        return str(neuron.name)
    nearest = min(PRESETS, key=lambda name: len(differences(inquiry.neuron, PRESETS[name])))
    return describe(neuron, base if base in PRESETS else nearest)


def keywords(advice: Mapping[str, Any]) -> str:
    return listed(f"{k}={number(v) if isinstance(v, float) else v}" for k, v in advice.items())


def partial_cause(inquiry: Inquiry, finding: Finding, symptom: str, where: str) -> str:
    """What can be said when nothing fits everywhere. ``where`` is as "from neuron 256 on"."""
    focus, cause = inquiry.focus, finding.cause
    if cause is not None:
        fields = fields_of(inquiry, cause)
        acts = [f"it acts as with {keywords(fields)}"] if fields else []
        words = listed(filter(None, [*acts, cause.words]))
        if "tie" in fields and where == AT_A_TIE and focus == "spikes":
            wrong = (inquiry.readings[k].wrong[focus].any((1, 2)) for k in inquiry.failing)
            first = min(int(steps.argmax()) for steps in wrong if steps.any())
            where = f"at some ties, the earliest at step {first:,}"
        return f"{words}, but only {where or f'for some values of {focus}'}"
    if symptom and not where:
        return f"where {focus} is wrong, it {symptom}"
    if where:
        return f"{focus} is wrong only {where}" + (f"; there it {symptom}" if symptom else "")
    right = "the forward pass is right, but " if inquiry.backward else ""
    limit = " within the limit of work" if finding.stopped else ""
    return f"{right}no known convention, constant or single change explains {focus}{limit}"


def headline(inquiry: Inquiry, finding: Finding, base: str | None) -> str:
    """A cause that fits everywhere, and what to do about it."""
    cause = finding.cause
    assert cause is not None
    fields = fields_of(inquiry, cause)
    fits = "the forward pass fits" if finding.gradients == "unexplained" else "fits"
    named = f"{fits} {neuron_name(inquiry, cause, base)}" if fields else ""
    declared = choices_of(inquiry.neuron)
    if "slope" in fields and "surrogate" not in fields:
        named += f" (slope is {fields['slope']:g}, not {declared['slope']:g})"
    line = ", if ".join(filter(None, (named, cause.words)))
    if cause.advice:
        line += f": fix that, or if it is meant, declare {keywords(cause.advice)}"
    return f"{line}{'; ' if cause.advice else ': '}{cause.remedy}" if cause.remedy else line
