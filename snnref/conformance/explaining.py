"""Explaining a failed case: the search for a cause, and the experiments that say when it shows."""

from __future__ import annotations

import dataclasses
import functools
import math
from typing import Iterable, Iterator

import numpy as np

from snnref.cases.case import Setup
from snnref.cases.hard import hard_case, planned
from snnref.cases.shrink import cut
from snnref.conformance.experiments import Experiments
from snnref.conformance.identify import LIMIT, effort, inquiry_of, probe, traces_of
from snnref.conformance.result import Failure
from snnref.conformance.subject import Subject
from snnref.diagnosis import place, report
from snnref.diagnosis.candidate import Candidate, Trace
from snnref.diagnosis.inquiry import Effort, Inquiry
from snnref.diagnosis.search import (
    FIRST_RESORTS,
    LAST_RESORTS,
    WITH_SUMS,
    Finding,
    diagnose,
    search,
)
from snnref.diagnosis.words import axes_of
from snnref.judge import Violation
from snnref.spec import Unavailable
from snnref.tracing.model import Model

#: Of a larger trace, the samples and neurons around the first violation are looked at.
LARGEST = 1 << 20
#: Hard cases of up to this many values of x must confirm a cause that widens a bound.
_CONFIRMING = 3000
#: Coarser rounding must fit these too. They stay inside any format, and make a small slip large.
_LIVELY = ("starting-state", "overshoot", "late-loss")
#: A sum that is within this many times its bound is off by no more than a few roundings.
_SLIGHT = 8
UNREPEATABLE = (
    "two runs of this case differ: it keeps state between calls, reads memory that it never "
    "wrote, has a race, or rounds at random"
)
_STRIDES = {
    "transposed": "it ignores strides: it fails only when an input is not in C order",
    "offset": "it ignores an input's offset or alignment: it fails only on a view into an array",
    "broadcast": "it ignores strides: it fails only when an input is broadcast, with a stride of 0",
}


@dataclasses.dataclass(frozen=True)
class Explanation:
    """``cause`` is what fits every trace. A ``historic`` failure depends on earlier calls."""

    lines: tuple[str, ...] = ()
    cause: Candidate | None = None
    historic: bool = False


_STALE = Explanation(
    ("it keeps state between calls: at a new size, only its first call is right",), historic=True
)


def explain_failure(
    subject: Subject | None, setup: Setup, failure: Failure, layout: str | None = None
) -> None:
    """Give the failure its diagnosis. Without a subject there is only the one trace."""
    try:
        found = explanation(subject, setup, failure, layout)
    except Unavailable:
        raise
    except Exception as error:  # the verdict matters more than its cause
        found = Explanation((f"the search for a cause broke off: {type(error).__name__}: {error}",))
    failure.diagnosis, failure.advice = found.lines, found.cause.advice if found.cause else {}
    failure.before = failure.before if found.historic else None


def explanation(
    subject: Subject | None, setup: Setup, failure: Failure, layout: str | None = None
) -> Explanation:
    size = math.prod(failure.found.case.shape)
    with effort(LIMIT + 4 * min(size, LARGEST)) as work, np.errstate(all="ignore"):
        return _explanation(subject, setup, failure, work, layout or setup.accepts.layout)


def _explanation(
    subject: Subject | None, setup: Setup, failure: Failure, work: Effort, layout: str
) -> Explanation:
    violation, case = failure.violation, failure.shrunk.case
    if not failure.repeats:
        return Explanation((UNREPEATABLE,), historic=True)
    if case.memory != "contiguous" and violation.rule != "contract":
        return Explanation((_STRIDES[case.memory],) if violation.rule != "bias" else ())
    if case.again and violation.rule not in ("contract", "bias"):
        return Explanation(("it keeps state between calls: it fails only after another call",))
    if violation.rule == "bias":
        way = violation.detail.partition("biased ")[2].partition(":")[0]
        return Explanation((f"it rounds {way}, as truncation does: round without a bias",))
    runs = Experiments(subject, setup, failure.found, work.tick) if subject else None
    if violation.rule == "contract":
        return _of_a_breach(runs) if runs and not case.again else Explanation()

    probes = probe(subject, setup) if subject else []
    trace, partial = _near(failure.found.trace, violation, setup)
    ask = functools.partial(_inquiry, subject, setup, work, layout, failure)
    inquiry = ask([*probes, trace])
    ordinary = bool(probes) and inquiry.failing[:1] == [len(probes)]
    if runs and ordinary:
        # The plainest causes need no experiment.
        limit, work.limit = work.limit, work.spent + work.limit / 4
        finding, work.limit = diagnose(inquiry, FIRST_RESORTS), limit
        if finding.cause and not finding.local:
            return _stated(inquiry, finding, setup)
        if runs.is_stale():
            return _STALE
        runs.simplify()
        if runs.witness is not failure.found:
            inquiry = ask([*probes, runs.witness.trace, trace])
    if not inquiry.failing:
        return Explanation()
    finding = diagnose(inquiry)
    if finding.cause and not finding.local:
        return _stated(inquiry, finding, setup)

    work.limit = math.inf
    if runs and not ordinary:
        if runs.is_stale():
            return _STALE
        other = runs.layout() if not inquiry.backward else ""
        if other:
            return _in_layout(other)
        runs.simplify()
    region = "" if partial else place.region(inquiry)
    settled = region.startswith("from") or "step" in region
    sizes, sharp = runs.sizes_needed() if runs and not settled else ("", False)
    if not (finding.cause or sharp or region):
        slight = inquiry.seen.judgement.outputs[inquiry.focus].worst < _SLIGHT
        sources = WITH_SUMS if sizes or slight or (probes and not ordinary) else LAST_RESORTS
        lively = functools.partial(_traces_named, subject, setup, _LIVELY)
        coarse = search(dataclasses.replace(inquiry, further=lively), sources)
        if coarse.cause:
            return _stated(inquiry, coarse, setup)
    values = place.circumstance(inquiry)
    if runs and not values:
        values = runs.values_needed()
        if values and "neuron" in region and set(runs.triggers) & set(setup.names.parameters):
            region = ""  # it shows only which neurons had those values
    where = ", ".join(filter(None, (region, sizes if sharp or not region else "", values)))
    lines = [report.partial_cause(inquiry, finding, place.symptom(inquiry), where)]
    if ordinary:
        lines.append(f"on small, ordinary inputs it fits {setup.neuron_name}")
    elif inquiry.backward and "grad_x" in inquiry.witness and not _fails_in(inquiry, "grad_x"):
        lines.append(f"the forward pass and grad_x fit, so look at the terms of {inquiry.focus}")
    elif not where:
        lines.append(report.OTHER_STEP if isinstance(setup.neuron, Model) else report.AS_A_MODEL)
    lines += ["only a part of this large trace was tried"] if partial else []
    return Explanation(tuple(lines))


def _fails_in(inquiry: Inquiry, name: str) -> bool:
    return any(found.output == name for seen in inquiry.readings for found in seen.violations)


def _inquiry(
    subject: Subject | None,
    setup: Setup,
    work: Effort,
    layout: str,
    failure: Failure,
    traces: list[Trace],
) -> Inquiry:
    def further() -> Iterator[Trace]:
        yield from failure.others()
        plan = planned(setup) if subject else {}
        small = [name for name, (shape, _) in plan.items() if math.prod(shape) <= _CONFIRMING]
        extreme = [name for name in small if {"tiny", "huge"} & set(plan[name][1].values())]
        extreme += [name for name in plan if name.startswith("corners-")]
        yield from _traces_named(subject, setup, dict.fromkeys([*small[:10], *extreme[:16]]))

    return inquiry_of(setup, traces, work, live=bool(subject), further=further, layout=layout)


def _traces_named(subject: Subject | None, setup: Setup, names: Iterable[str]) -> Iterator[Trace]:
    plan = planned(setup) if subject else {}
    for name in (name for name in names if name in plan):
        assert subject
        case = dataclasses.replace(hard_case(setup, name, plan), chunks=())
        yield from traces_of(subject, setup, [case])


def _stated(inquiry: Inquiry, finding: Finding, setup: Setup) -> Explanation:
    assert finding.cause is not None
    lines = [report.headline(inquiry, finding, setup.base)]
    if finding.gradients == "unexplained":
        lines.append("no known convention explains the gradients")
    if finding.cause.neuron and not finding.cause.advice:
        lines.append(report.IN_THE_STEP if isinstance(setup.neuron, Model) else report.AS_A_MODEL)
    return Explanation(tuple(lines), finding.cause)


def _in_layout(layout: str) -> Explanation:
    words = f"{axes_of(layout)}: fix that, or if it is meant, declare layout={layout}"
    return Explanation((words,), Candidate(words, advice={"layout": layout}))


def _of_a_breach(runs: Experiments) -> Explanation:
    """An exception or a wrong shape says what it is. What is left to say is when it happens."""
    layout = runs.layout()
    if layout:
        return _in_layout(layout)
    runs.simplify()
    sizes, sharp = runs.sizes_needed()
    return Explanation((f"this happens only {sizes}",) if sharp else ())


def _near(trace: Trace, violation: Violation, setup: Setup) -> tuple[Trace, bool]:
    """The trace, or a part of it from the failing sample and neuron on, and whether it is that."""
    steps, _, size = trace["x"].shape
    names, at = setup.names, violation.place
    if trace["x"].size <= LARGEST or names.axes(violation.output) in ("N", "NN"):
        return trace, False
    trace = {
        k: v
        for k, v in trace.items()
        if k not in names.gradients or v.ndim == 3 or k == violation.output
    }
    neurons = size if names.matrices else min(max(LARGEST // steps, 1), size)
    for axis, name, count in (
        (1, "sample", max(LARGEST // (steps * neurons), 1)),
        (2, "neuron", neurons),
    ):
        first = max(min(at.get(name, 0), trace["x"].shape[axis] - count), 0)
        trace = cut(trace, axis, slice(first, first + count), names.matrices)
    return trace, True
