"""The one search: each source of candidates in turn, until one fits."""

from __future__ import annotations

import dataclasses
from typing import Callable, Iterable, Mapping

import numpy as np

from snnref.diagnosis import (
    constants,
    conventions,
    gradients,
    integer,
    limits,
    numerics,
    signals,
    terms,
)
from snnref.diagnosis.candidate import NOTHING, Candidate
from snnref.diagnosis.inquiry import LOCALLY, WHOLLY, Exhausted, Inquiry

Source = Callable[[Inquiry], Iterable[Candidate]]

#: In order of how often people do it. A source yields its likeliest candidates first, and nothing
#: for an inquiry that it does not apply to.
SOURCES: dict[str, Source] = {
    "layouts": signals.layouts,
    "integers": integer.causes,
    "shifts": signals.shifts,
    "multiples": gradients.multiples,
    "conventions": conventions.conventions,
    "subnormals and overflow": numerics.ends_of_the_format,
    "rounded inputs": numerics.rounded_inputs,
    "inputs": constants.misread_inputs,
    "constants": constants.one_constant,
    "several constants": constants.several_constants,
    "clamped inputs": limits.clamped_inputs,
    "clamps": terms.clamps,
    "lost inputs": limits.lost_inputs,
    "terms": terms.plain_terms,
    "scaled terms": terms.scaled_terms,
    "extra terms": terms.extra_terms,
    "paths of gradients": gradients.paths,
}
#: What only a special case shows, and is common enough to try before any experiment.
FIRST_RESORTS = {
    name: SOURCES[name] for name in ("integers", "conventions", "subnormals and overflow")
}
#: What is said only if nothing sharper can be.
LAST_RESORTS: dict[str, Source] = {"rounding": numerics.coarser_rounding}
#: The same, for a failure that shows on short sums too, or needs length and no size in particular.
WITH_SUMS: dict[str, Source] = {**LAST_RESORTS, "sums": numerics.narrow_sums}


@dataclasses.dataclass(frozen=True)
class Finding:
    """What a search found.

    Attributes:
        cause: what explains the failure, if anything does. It is ``NOTHING`` if nothing failed.
        local: whether it explains only the values that were wrong.
        gradients: ``"fit"``, ``"absent"``, or ``"unexplained"`` if it holds for the forward pass.
        stopped: whether the limit of work was reached.
    """

    cause: Candidate | None
    local: bool = False
    gradients: str = "fit"
    stopped: bool = False


def search(inquiry: Inquiry, sources: Mapping[str, Source] = SOURCES) -> Finding:
    """The first candidate that fits wholly, or else the first that fits the wrong values."""
    if not inquiry.failing:
        return Finding(NOTHING)
    local, stopped = None, False
    for source in sources.values():
        try:
            with np.errstate(all="ignore"):
                for candidate in source(inquiry):
                    fit = inquiry.fit(candidate, locally=local is None)
                    if fit == WHOLLY:
                        return Finding(candidate)
                    local = candidate if fit == LOCALLY else local
        except Exhausted:  # of work, which stops the next source too, or of memory, which may not
            stopped = True
    return Finding(local, local is not None, stopped=stopped)


def diagnose(inquiry: Inquiry, sources: Mapping[str, Source] = SOURCES) -> Finding:
    """Explain the forward pass, and then, if its cause can be declared, the gradients."""
    first = search(inquiry, sources)
    if not any(name in trace for trace in inquiry.traces for name in inquiry.names.gradients):
        return dataclasses.replace(first, gradients="absent")
    if inquiry.backward or first.cause is None or first.local:
        return first
    if not first.cause.advice or "layout" in first.cause.advice:
        return dataclasses.replace(first, gradients="absent")
    try:
        second = search(inquiry.under(first.cause), sources)
    except Exhausted:
        second = Finding(None, stopped=True)
    if second.cause is None or second.local:
        return dataclasses.replace(first, gradients="unexplained", stopped=second.stopped)
    return Finding(first.cause.then(second.cause))
