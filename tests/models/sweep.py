"""A kernel on the cases of `snnref.check`, without the shrinking and the diagnosis."""

import functools
import math

from snnref.cases.hard import hard_case, planned
from snnref.conformance.run import run_cases
from snnref.conformance.subject import Subject
from tests.models.backends import by_hand

FORMATS = ("fp32", "fp16")


@functools.lru_cache(maxsize=None)
def _case(name, numerics, case):
    """A faulty kernel takes what the sound one does, so they share their cases."""
    return hard_case(Subject(by_hand(name)).setup(name, numerics), case)


def until_it_fails(kernel, name, numerics):
    subject = Subject(kernel)
    setup = subject.setup(name, numerics)
    return run_cases(subject, setup, (_case(name, numerics, case) for case in planned(setup)))


def on_first_cases(kernel, neuron, numerics, count, pins=None, **accepts):
    """The first cases are the plain ones: ordinary values, a start, ties and overflow."""
    subject = Subject(kernel)
    setup = subject.setup(neuron, numerics, pins, **accepts)
    plan = planned(setup)
    small = [
        case for case, (shape, _) in plan.items() if math.prod(shape) <= 2400 and shape[0] < 20
    ]
    return run_cases(subject, setup, (hard_case(setup, case, plan) for case in small[:count]))
