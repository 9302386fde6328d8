"""Probing a backend, and putting it or a trace to the diagnosis with nothing expected."""

from __future__ import annotations

import contextlib
import dataclasses
import functools
from typing import Any, Iterable, Iterator, Mapping, Sequence

from tqdm import tqdm

from snnref.cases import sizes, space
from snnref.cases.case import Case, Setup, with_ties
from snnref.cases.hard import build
from snnref.conformance.subject import Breach, Subject, configured, split_settings
from snnref.diagnosis.candidate import Trace
from snnref.diagnosis.identity import Identity, identify
from snnref.diagnosis.inquiry import Effort, Inquiry
from snnref.judge.trace import misshapen, split_trace
from snnref.models import model_of
from snnref.spec import Neuron, Numerics, Unsupported, UsageError, preset
from snnref.tracing.model import Model

#: These start from rest, because what a starting state means depends on the convention.
_PROBES: tuple[tuple[sizes.Shape, space.Row], ...] = (
    ((10, 2, 12), {}),
    ((8, 2, 7), {space.DRIVE: "bursts"}),
    ((2, 2, 22), {space.AIM: "ties"}),
)
#: The work that a search may do, in operations on small arrays: a few seconds.
LIMIT = 800_000
#: A diagnosis that takes longer than this many seconds shows its progress on a terminal.
_PATIENCE = 2.0


@contextlib.contextmanager
def effort(limit: float = LIMIT) -> Iterator[Effort]:
    form = "seeking the cause: {percentage:3.0f}% of the limit |{bar}| {elapsed}"
    with tqdm(total=limit, leave=False, disable=None, delay=_PATIENCE, bar_format=form) as bar:
        work: Effort = Effort(limit, lambda: bar.update(min(work.spent, limit) - bar.n))
        yield work


def probe(subject: Subject, setup: Setup) -> list[Trace]:
    """Traces that tell conventions apart."""
    cases = (build(setup, "probe", sizes.fitted(setup, shape), row, 0) for shape, row in _PROBES)
    return list(traces_of(subject, setup, cases))


def traces_of(subject: Subject, setup: Setup, cases: Iterable[Case]) -> Iterator[Trace]:
    """A case that the backend cannot run is left out."""
    for case in cases:
        with contextlib.suppress(Breach, Unsupported):
            trace = _judged(setup, {**case.inputs, **subject.call(setup, case)})
            if not misshapen(setup.model, *split_trace(setup.model, trace)):
                yield trace


def _judged(setup: Setup, trace: Trace) -> Trace:
    unjudged = {f"grad_{name}" for name in setup.untraced}
    return {name: array for name, array in trace.items() if name not in unjudged}


def _model_of(setup: Setup, neuron: Any) -> Model:
    if neuron is setup.neuron:
        return setup.model
    return with_ties(model_of(neuron), setup.pins_as_given, set(setup.named))[0]


def inquiry_of(setup: Setup, traces: Sequence[Trace], work: Effort, **more: Any) -> Inquiry:
    return Inquiry(
        setup.neuron,
        setup.numerics,
        [_judged(setup, trace) for trace in traces],
        functools.partial(_model_of, setup),
        passed=setup.named.difference(setup.pins),
        effort=work,
        **more,
    )


def identify_backend(
    subject: Subject, neuron: Any, numerics: Numerics, settings: Mapping[str, Any]
) -> Identity:
    """Feed a backend everything that it names; without a neuron, both shapes of ``recurrent``."""
    known = (
        neuron or subject.traits.neuron or ("paper.lif" if "neuron" in subject.arguments else None)
    )
    if known:
        record, pins = configured(known, settings)
        guesses = [record]
    else:
        fields, pins = split_settings(settings)
        takes = subject.arguments.union(pins)
        plain = Neuron(current="alpha" in takes, reset="set" if "v_reset" in takes else "subtract")
        shapes = ("self", "full") if "recurrent" in takes else ("none",)
        guesses = [
            preset(dataclasses.replace(plain, recurrence=shape), **fields) for shape in shapes
        ]

    found = []
    refusal = UsageError(f"{subject.name} ran none of the probes; `snnref check` shows why")
    for guess in guesses:
        unknown = _guessed(guess, {*subject.arguments, *subject.traits.pins, *pins})
        try:
            setup = subject.setup(guess, numerics, {**unknown, **pins})
            traces = probe(subject, setup)
        except UsageError as error:
            refusal, traces = error, []
        if traces:
            with effort() as work:
                inquiry = inquiry_of(setup, traces, work, live=True, unknown=unknown)
                found.append(identify(inquiry, known if isinstance(known, str) else None))
    if not found:
        raise refusal
    return max(found, key=lambda each: (each.explained, bool(each.fits), not each.constant))


def identify_trace(neuron: Any, numerics: Numerics, trace: Trace, base: str | None) -> Identity:
    """The parameters that the trace lacks are fitted to it."""
    names = model_of(neuron).signature
    unknown = _guessed(neuron, set(trace))
    inputs, outputs = split_trace(neuron, {**unknown, **trace})
    for violation in misshapen(neuron, inputs, outputs):
        raise UsageError(str(violation))
    spare = {name: trace[name] for name in names.spare if name in trace and not names.spare[name]}
    with effort(6 * LIMIT + 200 * inputs["x"].size) as work:
        traces = [{**spare, **inputs, **outputs}]
        unsaid = [name for name in names.parameters if name not in trace]
        inquiry = Inquiry(neuron, numerics, traces, unknown=unknown, effort=work, unsaid=unsaid)
        return identify(inquiry, base)


def _guessed(neuron: Any, given: set[str]) -> dict[str, float]:
    """A first value for each parameter that is required and that nobody gave."""
    names = model_of(neuron).signature
    missing = [k for k in names.parameters if k not in (*given, *names.defaults, *names.matrices)]
    ends = {name: names.usual.get(name) or names.ranges.get(name, (0, 1)) for name in missing}
    guesses = {name: low + 0.618 * (high - low) for name, (low, high) in ends.items()}
    return {name: round(k) if names.is_whole(name) else k for name, k in guesses.items()}
