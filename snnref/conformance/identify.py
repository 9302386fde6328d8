"""Probing a backend to learn which convention it follows."""

from __future__ import annotations

import contextlib
import dataclasses
from typing import Any, Mapping

from snnref.cases import regimes, steered
from snnref.cases.case import Setup
from snnref.cases.hard import build
from snnref.cases.shrink import cut
from snnref.conformance.subject import Breach, Subject, split_settings
from snnref.conformance.trial import Trial
from snnref.diagnosis.constants import Trace
from snnref.diagnosis.search import CONFIRMED, Diagnosis, diagnose
from snnref.diagnosis.words import sentences
from snnref.judge.trace import misshapen, split_trace
from snnref.spec import Neuron, Numerics, Unsupported, UsageError, preset
from snnref.spec.vocabulary import GRADIENTS

#: These start from rest, because what a starting state means depends on the convention.
_PROBES = (
    ((10, 2, 12), regimes.from_rest),
    ((8, 2, 7), regimes.overshoot),
    ((2, 2, 11), steered.first_ties),
)


def probe(subject: Subject, setup: Setup) -> list[Trace]:
    """Traces that tell conventions apart. A probe that the backend cannot run is left out."""
    traces = []
    for shape, regime in _PROBES:
        case = build(setup, "probe", shape, regime, 0)
        with contextlib.suppress(Breach, Unsupported):
            trace = {**case.inputs, **subject.call(setup, case)}
            if not misshapen(setup.neuron, *split_trace(setup.neuron, trace)):
                traces.append(trace)
    return traces


def explain_failure(subject: Subject | None, setup: Setup, failed: Trial) -> tuple[str, ...]:
    """What would explain a failed trial, together with the backend's answers to the probes."""
    if failed.violation is None or failed.violation.rule in ("contract", "bias"):
        return ()
    probes = probe(subject, setup) if subject else []
    diagnosis = diagnose([*probes, _near(failed, setup.neuron)], setup.numerics, setup.neuron)
    if (
        setup.neuron in diagnosis.fits
        and diagnosis.backward != "unexplained"
        and not diagnosis.constant
    ):
        return ("the convention fits most of this large trace, so the fault is a local one",)
    lines = sentences(diagnosis, setup.neuron, setup.base)
    if diagnosis.fits and diagnosis.backward != "unexplained":
        return tuple(lines)
    worst = failed.judgement.outputs[failed.violation.output].worst
    if 1 < worst < 100:
        lines.append(
            f"the error is at most {worst:.2g} times its bound, which points at rounding: narrower "
            "arithmetic than was declared, or steps that are reordered in time"
        )
    if probes:
        ordinary = diagnose(probes, setup.numerics, setup.neuron)
        if ordinary.fits and ordinary.backward != "unexplained":
            lines.append(
                f"on small, ordinary inputs it {sentences(ordinary, setup.neuron, setup.base)[0]}"
            )
    return tuple(lines)


def _near(failed: Trial, neuron: Neuron) -> Trace:
    """A large trace from the failing sample and neuron on, since only its start is looked at."""
    trace = failed.trace
    if trace["x"].size <= CONFIRMED or failed.violation is None:
        return trace
    trace = {k: v for k, v in trace.items() if k not in GRADIENTS or k == "grad_x"}
    place = failed.violation.place
    trace = cut(trace, 1, slice(place.get("sample", 0), None))
    return (
        trace if neuron.recurrence == "full" else cut(trace, 2, slice(place.get("neuron", 0), None))
    )


def identify_backend(
    subject: Subject, neuron: str | Neuron | None, numerics: Numerics, settings: Mapping[str, Any]
) -> Diagnosis:
    """Feed a backend everything that it names; without a neuron, both shapes of ``recurrent``."""
    fields, pins = split_settings(settings)
    known = (
        neuron or subject.traits.neuron or ("paper.lif" if "neuron" in subject.arguments else None)
    )
    if known:
        guesses = [preset(known, **fields)]
    else:
        takes = subject.arguments.union(pins)
        plain = Neuron(current="alpha" in takes, reset="set" if "v_reset" in takes else "subtract")
        shapes = ("self", "full") if "recurrent" in takes else ("none",)
        guesses = [
            preset(dataclasses.replace(plain, recurrence=shape), **fields) for shape in shapes
        ]

    found = []
    refusal = UsageError(f"{subject.name} ran none of the probes; `snnref check` shows why")
    for guess in guesses:
        try:
            setup = subject.setup(guess, numerics, pins)
            traces = probe(subject, setup)
        except UsageError as error:
            refusal, traces = error, []
        if traces:
            found.append(diagnose(traces, setup.numerics, guess if known else Neuron()))
    if not found:
        raise refusal
    best = max(found, key=lambda d: (bool(d.fits), d.backward != "unexplained", not d.constant))
    alike = [d for d in found if (d.backward, d.constant) == (best.backward, best.constant)]
    return dataclasses.replace(
        best, fits=tuple(dict.fromkeys(fit for d in alike for fit in d.fits))
    )
