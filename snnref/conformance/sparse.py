"""Running a sparse backend on the cases and the properties."""

from __future__ import annotations

import contextlib
import copy
import dataclasses
import inspect
from typing import Any, Callable, Iterable

import numpy as np

from snnref.cases.sparse import HARD, SparseCase, named_case
from snnref.cases.sparse_properties import PROPERTIES, differences, property_case
from snnref.judge import Judgement, Violation
from snnref.judge.network import judge_sparse
from snnref.judge.verdict import Coverage
from snnref.spec import Neuron, Numerics, Unsupported, UsageError, preset
from snnref.spec.network import whole
from snnref.spec.sparse import input_lists
from snnref.spec.training import Arrays
from snnref.spec.vocabulary import unknown
from snnref.trainer import registry

ARGUMENTS = (*SparseCase._fields, "numerics")
NAMES = (*HARD, *PROPERTIES)


class SparseCheckFailed(AssertionError):
    """The verdict was fail or inconclusive. ``judgement`` has the details."""

    def __init__(self, message: str, judgement: Judgement) -> None:
        super().__init__(message)
        self.judgement = judgement

    def __reduce__(self) -> tuple[Any, ...]:
        return type(self), (str(self), self.judgement)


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

    def judge(self, name: str, neuron: Neuron, numerics: Numerics, seed: int = 0) -> Judgement:
        """One case or property. A property is tried without and with the delay."""
        if name not in PROPERTIES:
            return self._judge(named_case(name, neuron, numerics, seed), [], numerics)
        pairs = (property_case(name, neuron, numerics, seed, delay) for delay in (False, True))
        return merged(self._judge(case, expected, numerics) for case, expected in pairs)

    def _judge(self, case: SparseCase, expected: list[Arrays], numerics: Numerics) -> Judgement:
        case = self.fitted(case)
        try:
            traces, numerics = self.run(case, numerics)
        except (Unsupported, UsageError):
            raise
        except Exception as error:
            detail = f"the backend raised {type(error).__name__}: {error}"
            return Judgement((Violation("contract", detail=detail),))
        found = judge_sparse(*case[:5], traces, numerics, updates=case.updates)
        if found.violations:
            return found
        expected = [{k: v for k, v in e.items() if k in t} for e, t in zip(expected, traces)]
        unequal = tuple(differences(traces, expected, "the dense network"))
        return dataclasses.replace(found, violations=unequal)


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
    neuron: str | Neuron = "paper.lif",
    numerics: str | Numerics = "fp32",
    *,
    examples: int = 10,
    seed: int = 0,
    cases: Iterable[str] | None = None,
) -> Judgement:
    """Judge a sparse backend on the hard cases, the properties and ``examples`` drawn cases.

    Args:
        backend: a trainer's name, or a function with the arguments and result of
            :func:`simulate_sparse`. It gets ``x`` as ``SpikeLists``, may also name ``numerics``,
            and may raise ``Unsupported``. One that does not name ``d_spikes`` runs forward only.
        cases: the names of the only cases to run.

    Raises:
        SparseCheckFailed: an ``AssertionError`` that names the case and the first wrong element.
    """
    __tracebackhide__ = True
    subject, neuron, numerics = SparseSubject(backend), preset(neuron), Numerics.named(numerics)
    whole("seed", seed, 0)
    drawn = [f"drawn {k}" for k in range(whole("examples", examples, 0))]
    judgements, declined = [], {}
    for name in [*NAMES, *drawn] if cases is None else cases:
        try:
            judgements.append(subject.judge(name, neuron, numerics, seed))
        except Unsupported as reason:
            declined[name] = str(reason)
            continue
        if judgements[-1].violations:
            raise SparseCheckFailed(
                f"{subject.name} fails the sparse case {name!r} in {numerics.name}: "
                f"{judgements[-1].violations[0]}\nTo repeat it: cases=[{name!r}], seed={seed}",
                judgements[-1],
            )
    result = merged(judgements)
    if not result:
        reasons = "; ".join(dict.fromkeys(declined.values()))
        why = str(result) if judgements else f"no case was judged: {reasons or 'none was named'}"
        raise SparseCheckFailed(f"{subject.name} in {numerics.name}: {why}", result)
    return result
