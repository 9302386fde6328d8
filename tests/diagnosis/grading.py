"""Grading the diagnosis of a faulty kernel, for the tests and for bench/diagnosis.py."""

import dataclasses
import functools
import itertools
import re
import time
from typing import Callable, NamedTuple

from snnref.cases.drawn import draw_cases
from snnref.cases.hard import hard_case
from snnref.conformance import explaining, run
from snnref.conformance.identify import inquiry_of, traces_of
from snnref.conformance.subject import Subject
from snnref.diagnosis.inquiry import Effort
from snnref.spec import Numerics
from snnref.spec.backend import AXES
from tests.diagnosis.labels import DECLARABLE, LABELS
from tests.judge import faults as seeded
from tests.judge import kernel as styles
from tests.models import faults as of_models
from tests.outside import faults as outside

#: How a first line starts if it says where or when the fault shows, and claims no cause.
NO_CLAIM = r"\w+ is wrong only|where \w+ is wrong|.*no known|this happens only|the backend|\w+: "


class Fault(NamedTuple):
    name: str
    make: Callable
    neuron: object
    numerics: Numerics
    options: dict = {}

    def start(self, **advice):
        """A fresh kernel and its setup, with any advice followed."""
        subject, settings = Subject(self.make()), {**self.options, **advice}
        numerics = settings.pop("numerics", self.numerics)
        more = {k: settings.pop(k) for k in ("scalars", "strict", "layout", *AXES) if k in settings}
        return subject, subject.setup(self.neuron, numerics, settings, **more)


def every_fault(storage="fp32"):
    """By group and title. An outside fault that needs another format gets its first."""
    found = {"judge": {}, "models": {}, "outside": {}}
    for name, fault in seeded.FAULTS.items():
        numerics, make = (
            styles.LEGAL[fault.style].numerics(storage),
            functools.partial(seeded.planted, name),
        )
        found["judge"][name] = Fault(
            name, make, fault.preset(), numerics, {"scalars": fault.scalars}
        )
    for model, own in of_models.FAULTS.items():
        for name in own:
            make = functools.partial(of_models.faulty, model, name)
            found["models"][f"{model} {name}"] = Fault(name, make, model, Numerics(storage))
    for name, entry in outside.FAULTS.items():
        form = storage if storage in entry.formats else entry.formats[0]
        numerics = Numerics.named(form + entry.declares.format(form))
        found["outside"][name] = Fault(name, entry.make, entry.neuron, numerics, entry.options)
    return found


@dataclasses.dataclass
class Grade:
    """``kind`` is named, place (true, but not the cause), misled, or passed (never caught)."""

    kind: str
    line: str = ""
    seconds: float = 0.0
    advice: dict = dataclasses.field(default_factory=dict)


def grade(fault, cases=run.all_cases):
    subject, setup = fault.start()
    failure = run.run_cases(subject, setup, cases(setup)).failure
    if failure is None:
        return Grade("passed")
    start = time.process_time()
    run.reduce(subject, setup, failure)
    found = explaining.explanation(subject, setup, failure)
    seconds = time.process_time() - start
    line = found.lines[0] if found.lines else str(failure.violation)
    advice = dict(found.cause.advice) if found.cause else {}

    if re.search(LABELS.get(fault.name, "$^"), f"{line} {failure.violation.detail}"):
        kind = "named"
    elif found.cause and not found.cause.loose:
        kind = "named" if predicts(found.cause, subject, setup, failure) else "misled"
    elif found.cause:
        kind = "named" if fault.name in DECLARABLE else "misled"
    else:
        kind = "place" if re.match(NO_CLAIM, line) or not found.lines else "misled"
    if advice and fault.name not in DECLARABLE and passes_with(fault, advice):
        kind = "misled"
    return Grade(kind, line, seconds, advice)


def predicts(cause, subject, setup, failure):
    """Whether a cause holds on cases that the search never saw."""
    unseen = [hard_case(setup, name) for name in ("starting-state", "overshoot", "late-loss")]
    unseen = [case for case in unseen if case.name != failure.found.case.name]
    drawn = (case for case in draw_cases(setup, 4, 1) if case.inputs["x"].size < 3000)
    whole = (dataclasses.replace(case, chunks=()) for case in itertools.chain(unseen, drawn))
    inquiry = inquiry_of(setup, [failure.found.trace], Effort())
    return not any(inquiry.look(cause, t).violations for t in traces_of(subject, setup, whole))


def passes_with(fault, advice):
    subject, setup = fault.start(**advice)
    return run.run_cases(subject, setup, run.all_cases(setup)).verdict == "pass"
