"""Running the judge over faults and legal variants, for the tests and for bench/judge.py."""

import numpy as np

import snnref
from snnref.cases.drawn import LARGEST, draw_cases
from snnref.conformance.run import all_cases, run_cases
from snnref.conformance.subject import Subject
from snnref.models import model_of
from snnref.spec.neuron import CHOICES
from snnref.spec.presets import PAPER
from tests.judge import faults, kernel


def faulty(name, storage):
    """The subject and setup of a seeded fault."""
    fault, subject = faults.FAULTS[name], Subject(faults.planted(name))
    numerics = kernel.LEGAL[fault.style].numerics(storage)
    return subject, subject.setup(fault.preset(), numerics, scalars=fault.scalars)


def at_default_settings(subject, setup):
    return run_cases(subject, setup, all_cases(setup))


def random_neuron(rng):
    fields = {name: values[rng.integers(len(values))] for name, values in CHOICES.items()}
    return snnref.Neuron(**fields, slope=float(rng.choice([1, 2, 4, 0.3, 25])))


def legal_runs(style, storage, rounds, examples, seed=0, largest=LARGEST, full_every=1):
    """Subjects, setups and drawn cases: the paper's neurons and random conventions in turn.

    One round in `full_every` returns every gradient and runs in chunks too. The others are quicker.
    """
    rng = np.random.default_rng([seed, list(kernel.LEGAL).index(style), int(storage[2:])])
    for turn in range(rounds):
        neuron = PAPER[rng.integers(len(PAPER))] if turn % 3 == 2 else random_neuron(rng)
        keep = steps = None
        if turn % full_every:
            keep = [*model_of(neuron).signature.traces, *["grad_x"] * (turn % 2)]
            steps = int(rng.integers(2, largest[0] + 1))
        subject = Subject(kernel.backend(kernel.LEGAL[style], keep))
        numerics = kernel.LEGAL[style].numerics(storage)
        setup = subject.setup(neuron, numerics, scalars=bool(rng.random() < 0.3), steps=steps)
        yield subject, setup, draw_cases(setup, examples, int(rng.integers(2**31)), largest)
