"""Probing a backend to learn which convention it follows."""

from __future__ import annotations

import contextlib
import dataclasses
from typing import Any, Mapping

from snnref.cases import sizes, space
from snnref.cases.case import Setup
from snnref.cases.hard import build
from snnref.cases.shrink import cut
from snnref.conformance.subject import Breach, Subject, split_settings
from snnref.conformance.trial import Trial
from snnref.diagnosis.constants import Trace
from snnref.diagnosis.models import explain_model
from snnref.diagnosis.search import CONFIRMED, Diagnosis, diagnose
from snnref.diagnosis.words import sentences
from snnref.judge.trace import is_legal, misshapen, split_trace
from snnref.models import model_of
from snnref.spec import Neuron, Numerics, Unsupported, UsageError, preset
from snnref.tracing.ties import arguments_of

#: These start from rest, because what a starting state means depends on the convention.
_PROBES: tuple[tuple[sizes.Shape, space.Row], ...] = (
    ((10, 2, 12), {}),
    ((8, 2, 7), {space.DRIVE: "bursts"}),
    ((2, 2, 22), {space.AIM: "ties"}),
)


def probe(subject: Subject, setup: Setup) -> list[Trace]:
    """Traces that tell conventions apart. A probe that the backend cannot run is left out."""
    traces = []
    for shape, row in _PROBES:
        case = build(setup, "probe", sizes.fitted(setup, shape), row, 0)
        with contextlib.suppress(Breach, Unsupported):
            trace = {**case.inputs, **subject.call(setup, case)}
            if not misshapen(setup.model, *split_trace(setup.model, trace)):
                traces.append(_untied(setup, trace))
    return traces


def _untied(setup: Setup, trace: Trace) -> Trace:
    """Without the gradients that a tie changes, which no plain convention explains."""
    sources = {k for pin in setup.pins.values() if callable(pin) for k in arguments_of(pin)}
    stale = {f"grad_{name}" for name in sources if isinstance(setup.neuron, Neuron)}
    return {name: array for name, array in trace.items() if name not in stale}


def explain_failure(
    subject: Subject | None, setup: Setup, failed: Trial, shrunk: Trial
) -> tuple[str, ...]:
    """What would explain a failed trial, together with the backend's answers to the probes."""
    if failed.violation is None or failed.violation.rule in ("contract", "bias"):
        return ()
    if shrunk.case.memory != "contiguous":
        return ("it needs inputs that are not contiguous, so the kernel mishandles strides",)
    if shrunk.case.again:
        return ("it needs an earlier call, so the kernel keeps state between calls",)
    probes = probe(subject, setup) if subject else []
    near = _untied(setup, _near(failed, setup))
    if not isinstance(setup.neuron, Neuron) or setup.names is not model_of(setup.neuron).signature:
        return explain_model(setup.model, setup.numerics, [near, *probes])
    if is_legal(setup.neuron, near, setup.numerics) and near.keys() < failed.trace.keys():
        return ()  # only a sum is wrong
    diagnosis = diagnose([*probes, near], setup.numerics, setup.neuron, loosen=False)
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
            "arithmetic than was declared, or steps that are reordered in time or run twice"
        )
    if probes:
        ordinary = diagnose(probes, setup.numerics, setup.neuron, loosen=False)
        if ordinary.fits and ordinary.backward != "unexplained":
            lines.append(
                f"on small, ordinary inputs it {sentences(ordinary, setup.neuron, setup.base)[0]}"
            )
    return tuple(lines)


def _near(failed: Trial, setup: Setup) -> Trace:
    """A large trace from the failing sample and neuron on, since only its start is looked at."""
    trace = failed.trace
    if trace["x"].size <= CONFIRMED or failed.violation is None:
        return trace
    trace = {k: v for k, v in trace.items() if k not in setup.names.gradients or k == "grad_x"}
    place = failed.violation.place
    trace = cut(trace, 1, slice(place.get("sample", 0), None), setup.names.matrices)
    return trace if setup.names.matrices else cut(trace, 2, slice(place.get("neuron", 0), None))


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
