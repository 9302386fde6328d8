"""Running a sparse backend on the cases and the properties."""

from __future__ import annotations

import contextlib
import copy
import dataclasses
import inspect
import os
import tempfile
from pathlib import Path
from typing import Any, Callable, Iterable, Iterator

import numpy as np

from snnref.cases.sparse import HARD, SparseCase, named_case
from snnref.cases.sparse_properties import (
    ADJUSTED,
    PROPERTIES,
    differences,
    expected_of,
    property_case,
)
from snnref.cases.sparse_shrink import blamed, simplifications
from snnref.conformance.run import FAILURES
from snnref.files.saved_sparse import Saved, load_sparse_case, save_sparse_case
from snnref.judge import Judgement, Violation
from snnref.judge.network import judge_sparse
from snnref.judge.verdict import Coverage
from snnref.spec import Neuron, Numerics, Unsupported, UsageError, presets
from snnref.spec.errors import unknown
from snnref.spec.network import network_neuron, network_numerics, whole
from snnref.spec.sparse import input_lists
from snnref.spec.training import Arrays
from snnref.trainer import registry

ARGUMENTS = (*SparseCase._fields, "numerics")
NAMES = (*HARD, *PROPERTIES)


class SparseCheckFailed(AssertionError):
    """The verdict was fail or inconclusive.

    Attributes:
        judgement: that of the case as it was first run.
        saved: the file that holds the shrunk case, if one failed.
    """

    def __init__(self, message: str, judgement: Judgement, saved: Path | None = None) -> None:
        super().__init__(message)
        self.judgement, self.saved = judgement, saved

    def __reduce__(self) -> tuple[Any, ...]:
        return type(self), (str(self), self.judgement, self.saved)


@dataclasses.dataclass(frozen=True)
class SparseTrial:
    """What a backend was asked, what it returned, and the judgement on that."""

    asked: Saved
    traces: Any
    judgement: Judgement


def run_trainer(
    factory: Callable[..., Any], case: SparseCase, numerics: Numerics, **placement: Any
) -> tuple[list[Arrays], Numerics]:
    """A trainer's traces and numerics. A busier batch goes first, and leaves its state behind."""
    arguments = (case.network, case.parameters, None, numerics, case.sparsity)
    with contextlib.closing(factory(*arguments, checks=True, **placement)) as trainer:
        trainer.updates = case.updates
        trainer.trace(case.x | np.roll(~case.x, 1), -case.d_spikes)
        return trainer.trace(case.x, case.d_spikes), trainer.numerics


class SparseSubject:
    """A backend under test: a trainer's name, or a function of some of :data:`ARGUMENTS`."""

    def __init__(self, backend: str | Callable[..., Any]) -> None:
        self._named = isinstance(backend, str)
        self._call = registry.load(backend) if isinstance(backend, str) else backend
        self.name = backend if isinstance(backend, str) else getattr(backend, "__name__", "backend")
        if not callable(self._call):
            raise UsageError(f"a sparse backend is a name or a function, not {backend!r}")
        self._takes: set[str] = set()
        for parameter in () if self._named else inspect.signature(self._call).parameters.values():
            if parameter.kind is parameter.VAR_KEYWORD:
                self._takes.update(ARGUMENTS)
            elif parameter.name in ARGUMENTS:
                self._takes.add(parameter.name)
            elif parameter.default is parameter.empty:
                raise unknown(f"argument of {self.name}", parameter.name, ARGUMENTS)

    def fitted(self, case: SparseCase) -> SparseCase:
        """Without the inputs that the backend does not name."""
        if self._named:
            return case
        d_spikes: Any = case.d_spikes if "d_spikes" in self._takes else None
        return case._replace(d_spikes=d_spikes, updates=case.updates * ("updates" in self._takes))

    def run(self, case: SparseCase, numerics: Numerics) -> tuple[Any, Numerics]:
        if self._named:
            return run_trainer(self._call, case, numerics)
        lists = input_lists(case.network, case.sparsity, case.x, case.updates)
        given = {**copy.deepcopy(case)._asdict(), "x": lists, "numerics": numerics}
        return self._call(**{name: given[name] for name in self._takes}), numerics

    def trial(self, asked: Saved) -> SparseTrial:
        case = self.fitted(asked.case)
        try:
            traces, numerics = self.run(case, asked.numerics)
        except (Unsupported, UsageError):
            raise
        except Exception as error:
            detail = f"the backend raised {type(error).__name__}: {error}"
            return SparseTrial(asked, None, Judgement((Violation("contract", detail=detail),)))
        found = judge_sparse(*case[:5], traces, numerics, updates=case.updates)
        if asked.equals and not found.violations:
            pairs = zip(expected_of(asked.equals, asked.case), traces)
            expected = [{k: v for k, v in e.items() if k in trace} for e, trace in pairs]
            unequal = tuple(differences(traces, expected, "the dense network"))
            found = dataclasses.replace(found, violations=unequal)
        return SparseTrial(asked, traces, found)

    def judge(self, name: str, neuron: Neuron, numerics: Numerics, seed: int = 0) -> Judgement:
        """One case or property."""
        return merged(self.trial(one).judgement for one in _cases(name, neuron, numerics, seed))


def _cases(name: str, neuron: Neuron, numerics: Numerics, seed: int) -> Iterator[Saved]:
    """A property is tried without and with the delay."""
    if name not in PROPERTIES:
        yield Saved(name, named_case(name, neuron, numerics, seed), numerics)
        return
    for delay in (False, True):
        yield Saved(name, property_case(name, neuron, numerics, seed, delay)[0], numerics, name)


def merged(judgements: Iterable[Judgement]) -> Judgement:
    """Up to the first that fails, with each kind of output's coverage summed over the layers."""
    outputs: dict[str, Coverage] = {}
    for judgement in judgements:
        for name, coverage in judgement.outputs.items():
            outputs.setdefault(name.split()[-1], Coverage()).merge(coverage)
        if judgement.violations:
            return Judgement(judgement.violations, outputs)
    return Judgement((), outputs)


def check_sparse(
    backend: str | Callable[..., Any],
    neuron: str | Neuron | None = None,
    numerics: str | Numerics | None = None,
    *,
    examples: int = 10,
    seed: int = 0,
    cases: Iterable[str] | None = None,
    replay: str | os.PathLike[str] | None = None,
    save_to: str | os.PathLike[str] = FAILURES,
) -> Judgement:
    """Judge a sparse backend on the hard cases, the properties and ``examples`` drawn cases.

    Args:
        backend: a trainer's name, or a function with the arguments and result of
            :func:`simulate_sparse`. It gets ``x`` as ``SpikeLists``, may also name ``numerics``,
            and may raise ``Unsupported``. One that does not name ``d_spikes`` runs forward only.
        neuron, numerics: the defaults are ``"paper.lif"`` and ``"fp32"``.
        cases: the names of the only cases to run.
        replay: a saved case to run instead, with the neuron and numerics that it records. It
            raises only if it still fails, however little else it shows.
        save_to: the folder in which a failing case is saved, once it is shrunk.

    Raises:
        SparseCheckFailed: an ``AssertionError`` that names the case and the first wrong element.
    """
    __tracebackhide__ = True
    subject = SparseSubject(backend)
    if replay is not None:
        return _replay(subject, Path(replay), neuron, numerics)
    neuron = network_neuron("paper.lif" if neuron is None else neuron)
    numerics = network_numerics("fp32" if numerics is None else numerics, UsageError)
    whole("seed", seed, 0)
    drawn = [f"drawn {k}" for k in range(whole("examples", examples, 0))]
    judgements, declined = [], []
    for name in [*NAMES, *drawn] if cases is None else cases:
        try:
            for asked in _cases(name, neuron, numerics, seed):
                trial = subject.trial(asked)
                if trial.judgement.violations:
                    raise _failure(subject, trial, seed, Path(save_to))
                judgements.append(trial.judgement)
        except Unsupported as reason:
            declined.append(str(reason))
    result = merged(judgements)
    if not result:
        reasons = "; ".join(dict.fromkeys(declined))
        why = str(result) if judgements else f"no case was judged: {reasons or 'none was named'}"
        raise SparseCheckFailed(f"{subject.name} in {numerics.name}: {why}", result)
    return result


def _replay(subject: SparseSubject, path: Path, neuron: Any, numerics: Any) -> Judgement:
    __tracebackhide__ = True
    asked = load_sparse_case(path)
    if numerics is not None and Numerics.named(numerics) != asked.numerics:
        raise UsageError(f"{path} is a case in {asked.numerics.name}: leave the numerics out")
    if neuron is not None:
        saved = asked.case.network.layers[1].neuron  # type: ignore[union-attr]
        changed = set(presets.differences(network_neuron(neuron), saved))
        if changed.difference(ADJUSTED if asked.name in PROPERTIES else ()):
            raise UsageError(f"{path} is a case of {presets.describe(saved)}: leave the neuron out")
    try:
        trial = subject.trial(asked)
    except Unsupported as reason:
        why = f"{subject.name} in {asked.numerics.name}: no case was judged: {reason}"
        raise SparseCheckFailed(why, Judgement(())) from None
    if trial.judgement.violations:
        raise SparseCheckFailed(_headline(subject, trial), trial.judgement, path)
    return trial.judgement


def _headline(subject: SparseSubject, trial: SparseTrial) -> str:
    what = f"the sparse case {trial.asked.name!r} in {trial.asked.numerics.name}"
    return f"{subject.name} fails {what}: {trial.judgement.violations[0]}"


def _size(case: SparseCase) -> str:
    steps, batch = case.x.shape[:2]
    return f"a {'-'.join(map(str, case.sizes))} network with steps x batch = {steps} x {batch}"


def _failure(
    subject: SparseSubject, found: SparseTrial, seed: int, folder: Path
) -> SparseCheckFailed:
    """Shrink and save a case that failed."""
    lines = [_headline(subject, found), f"To repeat it: cases=[{found.asked.name!r}], seed={seed}"]
    shrunk, path = _shrunk(subject, found), None
    if shrunk is not found:
        sizes = f"from {_size(found.asked.case)} to {_size(shrunk.asked.case)}"
        lines.append(f"Shrunk {sizes}: {shrunk.judgement.violations[0]}")
    for place in (folder, Path(tempfile.gettempdir()) / f"{FAILURES}-{os.getpid()}"):
        try:
            path = save_sparse_case(place, shrunk.asked, shrunk.traces)
        except UsageError as error:  # the verdict matters more than where its case is kept
            lines.append(str(error))
        else:
            lines.append(f"Saved: run it again with check_sparse(..., replay={str(path)!r})")
            break
    return SparseCheckFailed("\n".join(lines), found.judgement, path)


def _kind(violation: Violation) -> tuple[str, bool]:
    """The output, of whichever layer; or else what the backend raised, up to its own words."""
    return blamed(violation)[1] or violation.detail.split(":")[0], violation.rule == "contract"


def _shrunk(subject: SparseSubject, found: SparseTrial) -> SparseTrial:
    """The smallest case that fails in the same output, of whichever layer.

    A smaller case no longer meets a property's condition, so it must fail without the property.
    """
    left, improved, tried = 120, found.judgement.violations[0].rule != "bias", set()
    while improved and left:
        improved = False
        first = found.judgement.violations[0]
        for label, case in simplifications(found.asked.case, first):
            if label in tried or not left:
                continue
            tried.add(label)
            left -= 1
            try:
                trial = subject.trial(found.asked._replace(case=case, equals=""))
            except (Unsupported, UsageError):
                continue
            if trial.judgement.violations and _kind(trial.judgement.violations[0]) == _kind(first):
                found, improved = trial, True
                break
    return found
