"""Checking a backend: choose the cases, run them, and explain the first failure."""

from __future__ import annotations

import contextlib
import functools
import os
import tempfile
from pathlib import Path
from typing import Any, Callable, Iterable, Iterator, Mapping

from snnref.cases.case import Array, Case, Setup
from snnref.cases.drawn import draw_cases
from snnref.cases.hard import hard_case, planned
from snnref.cases.real import load_stimuli, real_case
from snnref.cases.shrink import ATTEMPTS, shrink
from snnref.conformance.evidence import Evidence
from snnref.conformance.experiments import Experiments
from snnref.conformance.explaining import explain_failure
from snnref.conformance.result import CheckFailed, Failure, Result
from snnref.conformance.subject import Subject
from snnref.conformance.trial import Trial, run_case
from snnref.files.saved import fingerprint, read_case, save_case
from snnref.judge import Violation
from snnref.judge.verdict import PASS
from snnref.models import Described
from snnref.spec import Numerics, Unavailable, Unsupported, UsageError
from snnref.spec.signature import Range

EXAMPLES = 20
FAILURES = "snnref-failures"


def check(
    backend: str | Callable[..., Any],
    neuron: Described | None = None,
    numerics: str | Numerics | None = None,
    *,
    examples: int = EXAMPLES,
    seed: int = 0,
    scalars: bool | Iterable[str] = False,
    steps: int | None = None,
    batch: int | None = None,
    neurons: int | None = None,
    multiple_of: Mapping[str, int] | None = None,
    layout: str | None = None,
    ranges: Mapping[str, Range] | None = None,
    require: Iterable[str] | None = None,
    strict: bool | None = None,
    data: str | os.PathLike[str] | None = None,
    replay: str | os.PathLike[str] | None = None,
    save_to: str | os.PathLike[str] = FAILURES,
    **settings: Any,
) -> Result:
    """Check that a backend computes a neuron, and raise unless it passes.

    Args:
        backend: a function whose arguments are named as the inputs are and which returns a dict
            of outputs; or a backend's name, ``"module:function"`` or ``"file.py:function"``.
        neuron: a :class:`Neuron`, a model or a preset's name. The default is the backend's
            own, or else the simplest of the paper's neurons that fits its arguments.
        numerics: a :class:`Numerics` or its name. The default is ``"fp32"``, or ``"int"`` for
            an integer model.
        examples: how many cases Hypothesis draws, on top of the fixed hard ones.
        seed: seeds those draws.
        scalars: the parameters to pass as one value for the whole layer, or ``True`` for all.
            Annotating an argument as ``float`` does the same.
        steps, batch, neurons: a size, for a kernel that takes only one.
        multiple_of: what a size must be a multiple of, as in ``{"neurons": 8}``.
        layout: the order of the kernel's axes, such as ``"BTN"``. The default is ``"TBN"``.
        ranges: the lowest and highest value of an input, in place of the default.
        require: outputs, ``"ties"`` or ``"rounding"``. It is a fail unless they were judged.
        strict: also send transposed, offset and zero-stride inputs, and fail a kernel that
            changes an input or an earlier output. It is the default for torch and JAX.
        data: a folder of MNIST or N-MNIST files that drives a 1,000-neuron layer as well.
        replay: a saved case to run instead of all the others.
        save_to: the folder in which a failing case is saved.
        **settings: conventions of the neuron to change (``tie="ge"``), and parameters to pin
            (``beta=0.9``, or ``gain=lambda beta: 1 - beta``).

    Raises:
        CheckFailed: an ``AssertionError``, if the verdict is fail or inconclusive.
        UsageError: if the arguments make no sense, or the backend is unavailable.
    """
    __tracebackhide__ = True
    folder = Path(save_to).absolute()  # a kernel may change the directory
    subject = Subject(backend)
    accepts: dict[str, Any] = {"steps": steps, "batch": batch, "neurons": neurons, "layout": layout}
    accepts.update(multiple_of=multiple_of, ranges=ranges, require=require, strict=strict)
    if replay is not None:
        result = replay_case(subject, Path(replay), neuron, numerics, settings, accepts)
    else:
        neuron = subject.default_neurons()[0] if neuron is None else neuron
        numerics = subject.default_numerics(neuron)[0] if numerics is None else numerics
        setup = subject.setup(neuron, numerics, settings, scalars, **accepts)
        check_draws(examples, seed)
        stimuli = {} if data is None else load_stimuli(data, seed)
        result = run_cases(subject, setup, all_cases(setup, examples, seed, stimuli))
        explain(subject, setup, result, folder)
    if result.verdict != PASS:
        raise CheckFailed(result)
    return result


def check_draws(examples: int, seed: int) -> None:
    for name, value in (("examples", examples), ("seed", seed)):
        if not isinstance(value, int) or value < 0:
            raise UsageError(f"{name} is a whole number, 0 or more, not {value!r}")


def all_cases(
    setup: Setup,
    examples: int = EXAMPLES,
    seed: int = 0,
    stimuli: Mapping[str, Array] | None = None,
) -> Iterator[Case]:
    plan = planned(setup)
    for name in plan:
        yield hard_case(setup, name, plan)
    yield from draw_cases(setup, examples, seed)
    for name, stimulus in (stimuli or {}).items():
        yield real_case(setup, name, stimulus, seed)


def run_cases(subject: Subject, setup: Setup, cases: Iterable[Case]) -> Result:
    """Judge cases until one fails."""
    evidence = no_evidence(subject, setup)
    before = None
    for case in cases:
        gather(evidence, subject, case)
        if evidence.result.failure:
            evidence.result.failure.before = before
            break
        before = case
    return evidence.conclude()


def no_evidence(subject: Subject, setup: Setup) -> Evidence:
    return Evidence(setup, subject.name, subject.place.where(setup.neuron))


def gather(evidence: Evidence, subject: Subject, case: Case) -> Trial | str:
    """Run a case and count it. Returns its trial, or the backend's reason for declining it."""
    try:
        trial = run_case(subject, evidence.setup, case)
    except Unsupported as reason:
        evidence.decline(str(reason) or "unsupported", case)
        return str(reason) or "unsupported"
    evidence.add(trial)
    return trial


def replay_case(
    subject: Subject,
    path: Path,
    neuron: Described | None,
    numerics: str | Numerics | None,
    settings: Mapping[str, Any],
    accepts: Mapping[str, Any],
) -> Result:
    """Run one saved case. It passes if it no longer fails, however little else it shows."""
    saved = read_case(path)
    case, given = saved.case, {k: v for k, v in accepts.items() if v is not None}
    unnamed = {k for k in case.inputs if saved.model.signature.axes(k) in ("N", "NN")}
    pins: dict[str, Any] = {
        name: case.inputs[name] for name in unnamed.difference(subject.arguments)
    }
    if neuron is None:
        pins.update(saved.ties)
    settings, accepts = {**pins, **settings}, {**saved.accepts, **given, "require": ()}
    setup = subject.setup(neuron or saved.neuron, numerics or saved.numerics, settings, **accepts)
    evidence = no_evidence(subject, setup)
    earlier = _before(path).exists()
    if earlier:
        gather(no_evidence(subject, setup), subject, read_case(_before(path)).case)
    gather(evidence, subject, case)
    result = evidence.result
    result.notes = [f"only the case in {path} was run{', after the one before it' * earlier}"]
    return result


def explain(subject: Subject, setup: Setup, result: Result, folder: Path) -> None:
    """Shrink, diagnose and save the result's failure, if it has one."""
    failure = result.failure
    if failure is None:
        return
    reduce(subject, setup, failure)
    with contextlib.suppress(Unavailable):  # the fail stands, even if its cause cannot be sought
        explain_failure(subject, setup, failure)
    for place in (folder, Path(tempfile.gettempdir()) / f"{FAILURES}-{os.getpid()}"):
        try:
            failure.saved = _save(setup, failure, place)
            break
        except UsageError as error:  # the verdict matters more than where its case is kept
            result.notes.append(str(error))


def reduce(subject: Subject, setup: Setup, failure: Failure) -> None:
    """Find the smallest case that fails in the same way, if the failure can be repeated."""
    failed: dict[int, Trial] = {id(failure.found.case): failure.found}
    attempt = functools.partial(_attempt, subject, setup, failed)
    attempts = ATTEMPTS if failure.found.retries is None else failure.found.retries
    failure.repeats = not Experiments(subject, setup, failure.found).is_unrepeatable()
    attempts *= failure.repeats
    smallest = shrink(setup, failure.found.case, failure.violation, attempt, attempts)
    failure.shrunk = failed[id(smallest)]


def _attempt(
    subject: Subject, setup: Setup, failed: dict[int, Trial], case: Case
) -> Violation | None:
    try:
        trial = run_case(subject, setup, case)
    except (Unsupported, UsageError):
        return None
    if trial.violation is None or trial.case is not case:
        return None
    failed[id(case)] = trial
    return trial.violation


def _save(setup: Setup, failure: Failure, folder: Path) -> Path:
    trial = failure.shrunk
    name = f"{trial.case.name}-{fingerprint(setup.neuron, setup.numerics, trial.case)}.npz"
    save_case(folder / name, setup, trial.case, trial.outputs)
    if failure.before:
        save_case(_before(folder / name), setup, failure.before, {})
    return folder / name


def _before(path: Path) -> Path:
    """Where the case that ran before a saved one is kept. A replay runs it first."""
    return path.with_name(f"{path.stem}-before.npz")
