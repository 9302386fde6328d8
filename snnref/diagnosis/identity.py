"""Which neuron a trace follows, when nothing in particular was expected of it."""

from __future__ import annotations

import contextlib
import dataclasses
import math
from typing import Any, Iterator, Mapping

from snnref.diagnosis import conventions, report
from snnref.diagnosis.candidate import NOTHING, Candidate
from snnref.diagnosis.inquiry import Exhausted, Inquiry
from snnref.diagnosis.search import diagnose
from snnref.diagnosis.words import listed
from snnref.spec import Neuron, UsageError
from snnref.spec.presets import PAPER, PRESETS, differences


@dataclasses.dataclass(frozen=True)
class Identity:
    """Attributes:
    answer: the sentences to show. ``details`` are for those who ask.
    fits: the neuron that fits, and those that differ from it in one convention and fit too.
    constant: what else had to be changed for them to fit, in words; ``values`` has the numbers.
    backward: ``"fits"``, ``"absent"``, or ``"unexplained"`` if only the forward pass fits.
    """

    answer: tuple[str, ...]
    details: tuple[str, ...] = ()
    fits: tuple[Any, ...] = ()
    constant: str = ""
    values: Mapping[str, float] = dataclasses.field(default_factory=dict)
    backward: str = "absent"

    @property
    def explained(self) -> bool:
        return bool(self.fits) and self.backward != "unexplained"


def identify(inquiry: Inquiry, base: str | None) -> Identity:
    finding = diagnose(inquiry)
    start = f"it started from {report.neuron_name(inquiry, NOTHING, base)}"
    details = [f"{start} in {inquiry.numerics.name}"]
    if inquiry.failing:
        details[0] += f", under which {inquiry.seen.violations[0]}"
    cause, gradients = finding.cause, finding.gradients
    if cause is None or finding.local:
        if not inquiry.backward:
            stopped = " within the limit of work" if finding.stopped else ""
            nothing = f"no known convention or constant explains the forward pass{stopped}"
            partly = [report.partial_cause(inquiry, finding, "", "")] if cause else []
            return Identity((nothing, *partly, report.AS_A_MODEL), tuple(details))
        cause, gradients = NOTHING, "unexplained"

    inquiry.effort.limit = math.inf
    settled = _settled(inquiry, cause, with_gradients=gradients == "fit")
    for found in settled.readings:
        blind = [k for k, seen in found.judgement.outputs.items() if not seen.mostly_seen]
        if len(settled.readings) == 1 and (
            blind or not any(t["spikes"].any() for t in settled.traces)
        ):
            details += found.judgement.reasons
            if blind:
                nothing = f"nothing can be said to fit: the bounds are too wide to judge {blind[0]}"
                return Identity((nothing,), tuple(details))
    others = dict(_untold(settled, gradients == "fit"))
    fields = report.fields_of(inquiry, cause)
    neuron = conventions.changed(inquiry, fields).neuron
    if isinstance(neuron, Neuron) and not base:
        base = min(PAPER, key=lambda name: len(differences(neuron, PRESETS[name])))
    line = "the forward pass fits" if gradients == "unexplained" else "fits"
    line += f" {report.neuron_name(inquiry, cause, base)}"
    line += f", if {cause.words}" if cause.words else ""
    own = conventions.choices_of(neuron)
    untold = [f"{k} ({' or '.join(map(str, (own[k], *others[k])))})" for k in others]
    untold += sorted(settled.unknown)
    answer = [line + (f"; the trace cannot tell {', '.join(untold)}" if untold else "")]
    if gradients == "unexplained":
        answer.append("no known convention explains the gradients")
    elif gradients == "absent" and isinstance(neuron, Neuron):
        answer.append(f"without gradients, it cannot tell {', '.join(conventions.BACKWARD)}")
    fits = [neuron]
    fits += [
        conventions.changed(inquiry, {**fields, k: v}).neuron for k in others for v in others[k]
    ]
    details += [*_presets(fits, gradients), *_integration(cause.values)]
    backward = "fits" if gradients == "fit" else gradients
    return Identity(tuple(answer), tuple(details), tuple(fits), cause.words, cause.values, backward)


def _settled(inquiry: Inquiry, cause: Candidate, with_gradients: bool) -> Inquiry:
    dropped = () if with_gradients else inquiry.names.gradients
    forward = Candidate("", change=lambda t: {k: v for k, v in t.items() if k not in dropped})
    return inquiry.under(cause.then(forward))


def _untold(settled: Inquiry, with_gradients: bool) -> Iterator[tuple[str, list[Any]]]:
    """Each convention that has other values which fit too."""
    for field in conventions.choices_of(settled.neuron):
        if "detach" in field and not with_gradients:
            continue
        values = []
        for value in conventions.other_values(settled, field):
            with contextlib.suppress(UsageError, Exhausted):
                other = conventions.changed(settled, {field: value})
                differs = settled.model_for(other) != settled.model
                if differs and not any(settled.look(other, t).violations for t in settled.traces):
                    values.append(value)
        if values:
            yield field, values


def _presets(fits: list[Any], gradients: str) -> list[str]:
    if not isinstance(fits[0], Neuron) or gradients == "unexplained":
        return []
    ignored = {"leak", *(conventions.BACKWARD if gradients == "absent" else ())}
    ignored.update(["slope"] if fits[0].surrogate in conventions.SLOPELESS else [])
    ignored.update(field for fit in fits for field in differences(fit, fits[0]) if field == "tie")
    known = [k for k, p in PRESETS.items() if any(ignored >= {*differences(p, f)} for f in fits)]
    return [f"presets with these conventions: {listed(known)}"] if known else []


def _integration(values: Mapping[str, float]) -> list[str]:
    """How a decay and a gain would follow from one time constant."""
    beta, gain = values.get("beta", 0.0), values.get("gain", 0.0)
    if not 0 < beta < 1:
        return []
    line = f"beta is 1 - dt/tau for tau = {1 / (1 - beta):.6g} dt (Euler's step), "
    line += f"or exp(-dt/tau) for tau = {-1 / math.log(beta):.6g} dt (exact decay)"
    if math.isclose(gain, 1 - beta, rel_tol=1e-5):
        line += "; gain is 1 - beta"
    elif math.isclose(gain, -math.log(beta), rel_tol=1e-5):
        line += "; gain is dt/tau, as in Euler's step, although the decay is exact"
    return [line]
