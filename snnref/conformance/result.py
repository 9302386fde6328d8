"""The outcome of checking one backend on one neuron under one numerics."""

from __future__ import annotations

import dataclasses
import shlex
from pathlib import Path
from typing import Any, Callable, Iterable, Mapping, NamedTuple

import numpy as np

from snnref.cases.case import Case
from snnref.conformance.trial import Trial
from snnref.judge import Violation
from snnref.judge.verdict import FAIL, INCONCLUSIVE, PASS, Coverage
from snnref.models import model_of
from snnref.spec import Neuron, Numerics
from snnref.tracing.model import Model

#: How the notes start that only repeat what a kernel does not return, and does not take.
BY_SIGNATURE = NOT_RETURNED, NOT_VARIED = "unchecked, as not returned", "never varied"


@dataclasses.dataclass
class Failure:
    """The first case that failed.

    Attributes:
        found: the case as it was first run. ``shrunk`` is the smallest that fails in the same way.
        saved: the file that holds the shrunk case and what the backend returned for it.
        diagnosis: the cause, or what is known of it. The first line is the one to act on.
        advice: the keywords of ``check`` that declare what the backend does, if some do.
        repeats: whether a second run of the case fails as the first did.
        before: the case that ran before it, if the failure depends on earlier calls.
        others: gives the traces of other cases, if they are in files. A cause must fit them too.
        band: the wrong neuron's bounds on a state, if they do not follow from ``found`` alone.
    """

    found: Trial
    shrunk: Trial
    saved: Path | None = None
    diagnosis: tuple[str, ...] = ()
    advice: Mapping[str, Any] = dataclasses.field(default_factory=dict)
    repeats: bool = True
    before: Case | None = None
    others: Callable[[], Iterable[dict[str, np.ndarray]]] = tuple
    band: Callable[[str], tuple[np.ndarray, np.ndarray]] | None = None

    @property
    def violation(self) -> Violation:
        assert self.shrunk.violation is not None
        return self.shrunk.violation


class NodeResult(NamedTuple):
    """One node of a graph.

    Attributes:
        judged: what the trace records of it. ``hidden`` is the rest of a neuron's spikes and state.
        reached: whether any record depends on it.
        verdict: empty if nothing of it was recorded.
    """

    name: str
    kind: str
    shape: tuple[int, ...]
    sources: tuple[str, ...]
    judged: tuple[str, ...]
    hidden: tuple[str, ...]
    reached: bool
    verdict: str


@dataclasses.dataclass
class Result:
    """A verdict, and how much it rests on.

    Attributes:
        where: where the backend ran.
        cases: how many cases were judged. ``declined`` counts the others, by the backend's reason.
        outputs: the coverage of each output, over all cases.
        doubts: why the verdict is inconclusive, if it is.
        notes: what a pass leaves open.
        model: the graph that was judged, with any tied parameters.
        unmet: what was required and was not judged, which is a fail.
        covered: one line on which cases the verdict rests on, and which it does not.
        nodes: if the trace is of a NIR graph, its nodes from the input on.
    """

    backend: str
    where: str
    neuron: Neuron | Model
    numerics: Numerics
    neuron_name: str
    cases: int = 0
    declined: dict[str, int] = dataclasses.field(default_factory=dict)
    outputs: dict[str, Coverage] = dataclasses.field(default_factory=dict)
    doubts: list[str] = dataclasses.field(default_factory=list)
    notes: list[str] = dataclasses.field(default_factory=list)
    failure: Failure | None = None
    model: Model | None = None
    unmet: list[str] = dataclasses.field(default_factory=list)
    covered: str = ""
    nodes: list[NodeResult] = dataclasses.field(default_factory=list)

    @property
    def graph(self) -> Model:
        return self.model or model_of(self.neuron)

    @property
    def hidden(self) -> list[str]:
        """The states that were never returned."""
        return [
            name for name in self.graph.signature.states if name not in (*self.outputs, "spikes")
        ]

    @property
    def verdict(self) -> str:
        """``"pass"``, ``"fail"`` or ``"inconclusive"``."""
        if self.failure or self.unmet:
            return FAIL
        return INCONCLUSIVE if self.doubts or not self.cases else PASS

    @property
    def grade(self) -> str:
        """``"full"`` if each step was replayed from recorded states, else the weaker grade."""
        if not self.hidden:
            return "full"
        if isinstance(self.neuron, Neuron):
            return "spikes only" if "v" in self.hidden else "no current"
        some = any(name in self.outputs for name in self.graph.signature.traces[1:])
        return "hidden state" if some else "spikes only"

    @property
    def worst(self) -> float:
        """The largest error, as a share of its bound."""
        return max((coverage.worst for coverage in self.outputs.values()), default=0.0)

    @property
    def unchecked(self) -> float:
        """The share of returned values that were blind or may have overflowed."""
        total = Coverage()
        for coverage in self.outputs.values():
            total.merge(coverage)
        return total.unchecked if total.elements else 1.0

    @property
    def missing(self) -> list[str]:
        """The outputs that were never returned, and so are unchecked."""
        return [name for name in self.graph.signature.outputs if name not in self.outputs]

    @property
    def title(self) -> str:
        return f"{self.backend} as {self.neuron_name} in {self.numerics.called}"

    def details(self) -> list[str]:
        """Lines that explain the verdict."""
        if not self.failure:
            declined = [f"declined {count} cases: {why}" for why, count in self.declined.items()]
            return [
                *self.unmet,
                *self.doubts,
                *declined,
                *filter(None, [self.covered]),
                *self.notes,
            ]
        failure, case = self.failure, self.failure.shrunk.case
        size = " x ".join(map(str, case.shape))
        lines = [str(failure.violation), f"case {case.name!r}, steps x batch x neurons = {size}"]
        if case.shape != failure.found.case.shape:
            lines[-1] += f", shrunk from {' x '.join(map(str, failure.found.case.shape))}"
        elif failure.shrunk is not failure.found:
            lines[-1] += ", simplified"
        if case.chunks:
            lines[-1] += f", in calls of {', '.join(map(str, case.chunks))} steps"
        if case.memory != "contiguous":
            lines[-1] += f", with {case.memory} inputs"
        if case.again:
            lines[-1] += ", after a call with other inputs"
        if case.inputs["x"].size <= 12:
            lines += [f"  {name} = {_short(array)}" for name, array in failure.shrunk.trace.items()]
        lines += failure.diagnosis
        if failure.saved:
            path = shlex.quote(str(failure.saved))
            lines.append(f"saved as {path}; run it again with --replay, or check(..., replay=...)")
            lines += ["the case before it is saved beside it, and is run first"] * bool(
                failure.before
            )
        return lines + self.notes

    def __str__(self) -> str:
        return "\n  ".join([f"{self.verdict}: {self.title}", *self.details()])


def _short(array: np.ndarray) -> str:
    if array.dtype.kind in "iu":
        return str(array.flat[:144].tolist())
    return "[" + ", ".join(f"{value:.9g}" for value in array.astype(np.float64).flat[:144]) + "]"


class CheckFailed(AssertionError):
    """The verdict was fail or inconclusive. ``result`` has the details."""

    def __init__(self, result: Result) -> None:
        super().__init__(result)
        self.result = result
