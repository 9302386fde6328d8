"""The traces that are to be explained, and the one test of whether a candidate does that."""

from __future__ import annotations

import dataclasses
import functools
from typing import Any, Callable, Collection, Iterable, Sequence

import numpy as np

from snnref.diagnosis.candidate import NOTHING, Candidate, Trace
from snnref.judge.probe import Reading, reading
from snnref.models import model_of
from snnref.spec import Numerics, UsageError
from snnref.tracing.model import Model

#: How well a candidate fits: not at all, the wrong values only, or every value of every trace.
NO, LOCALLY, WHOLLY = 0, 1, 2


class Exhausted(Exception):
    """The search has done as much work as it may."""


class Effort:
    """Work is counted, not timed, so that a diagnosis is the same on every machine.

    A unit is one operation on a small array.
    """

    def __init__(self, limit: float = np.inf, tick: Callable[[], Any] = lambda: None) -> None:
        self.limit, self.tick, self.spent = limit, tick, 0.0

    def spend(self, operations: int, size: int) -> None:
        self.spent += operations * (1 + size / 2000)
        self.tick()
        if self.spent > self.limit:
            raise Exhausted


@dataclasses.dataclass
class Inquiry:
    """A neuron, and a backend's traces of it. The first that fails is the ``witness``.

    While a forward pass fails, the gradients are left out.

    Attributes:
        graph_of: gives the model of this neuron or of another, with any ties.
        passed: the inputs that the backend was handed. The others can be pinned.
        unknown: the parameters whose values in the traces are only guesses.
        unsaid: those for which nobody expects any value, not even their default.
        further: more traces, which cost runs. A candidate that is loose must fit them too.
        live: whether the traces are of a function that was called, and not from a file.
        layout: the order of axes from which the traces were put into ours.
    """

    neuron: Any
    numerics: Numerics
    traces: Sequence[Trace]
    graph_of: Callable[[Any], Model] = model_of
    passed: Collection[str] = ()
    unknown: Collection[str] = ()
    unsaid: Collection[str] = ()
    further: Callable[[], Iterable[Trace]] = tuple
    live: bool = False
    layout: str = "TBN"
    effort: Effort = dataclasses.field(default_factory=Effort)

    def __post_init__(self) -> None:
        self.model = self.graph_of(self.neuron)
        self.names = self.model.signature
        self.backward = True
        #: What sources share, such as the small corners of the witness that they screen on.
        self.shared: dict[Any, Any] = {}
        limit, self.effort.limit = self.effort.limit, np.inf
        self.readings = [self.look(NOTHING, trace) for trace in self.traces]
        self.effort.limit = limit
        forward = [
            k
            for k, found in enumerate(self.readings)
            if any(found.wrong[name].any() for name in self.names.traces if name in found.wrong)
        ]
        self.backward = not forward
        #: The positions of the traces that fail.
        self.failing = forward or [k for k, found in enumerate(self.readings) if found.violations]

    @property
    def witness(self) -> Trace:
        return self.traces[self.failing[0]]

    @property
    def seen(self) -> Reading:
        """What the judge made of the witness."""
        return self.readings[self.failing[0]]

    @functools.cached_property
    def focus(self) -> str:
        """The output that goes wrong first."""
        return self.seen.violations[0].output

    def model_for(self, candidate: Candidate) -> Model:
        if candidate.neuron is None:
            return self.model
        edited = isinstance(candidate.neuron, Model) and candidate.neuron.function is None
        return candidate.neuron if edited else self.graph_of(candidate.neuron)

    def value(self, trace: Trace, name: str) -> np.ndarray:
        """An input in the widest type, whether or not the trace holds it."""
        widest = np.int64 if self.numerics.integer else np.float64
        return np.asarray(trace.get(name, self.names.neutral(name))).astype(widest)

    def shown_to(self, model: Model, trace: Trace) -> Trace:
        """The trace without the names that this model has no use for."""
        names = model.signature
        kept = {*names.inputs, *names.traces, *names.optional}
        kept.update(names.gradients if self.backward else ())
        return {name: array for name, array in trace.items() if name in kept}

    def look(self, candidate: Candidate, trace: Trace) -> Reading:
        """Ask the judge. A subclass may have another one for what it explains."""
        model = self.model_for(candidate)
        shown = self.shown_to(model, candidate.read(trace))
        stepwise = any(name not in shown for name in model.carried) or self.backward
        self.effort.spend(1500 * (1 + self.backward), shown["x"].size // 4)
        self.effort.spend(60 * len(shown["x"]) * stepwise, 0)
        return reading(model, shown, candidate.numerics or self.numerics)

    def under(self, candidate: Candidate) -> Inquiry:
        """What is left to explain if the candidate is true."""
        edited = self.model_for(candidate) is candidate.neuron
        return dataclasses.replace(
            self,
            neuron=candidate.neuron or self.neuron,
            numerics=candidate.numerics or self.numerics,
            traces=[candidate.read(trace) for trace in self.traces],
            graph_of=model_of if edited else self.graph_of,
            unknown=set(self.unknown).difference(candidate.values),
            further=lambda: map(candidate.read, self.further()),
        )

    def fit(self, candidate: Candidate, locally: bool = True) -> int:
        """Whether the candidate explains the traces sharply.

        It must allow the values that were wrong by predicting them better, and not by knowing
        less about them. It fits ``WHOLLY`` if it also allows every other value of every trace.
        """
        try:
            with np.errstate(all="ignore"):
                return self._fit(candidate, locally and candidate.local and not candidate.loose)
        except UsageError:  # that neuron cannot take these inputs
            return NO

    def _fit(self, candidate: Candidate, locally: bool) -> int:
        whole, tally = True, _Tally()
        for k in self.failing:
            before, after = self.readings[k], self.look(candidate, self.traces[k])
            whole = whole and not after.violations
            if not after.wrong or not (whole or locally):
                return NO
            tally.add(self.traces[k], before, after, self.focus)
            if k == self.failing[0]:  # the others may be at ties or edges, where any bound is wide
                sharp = candidate.loose or tally.explained >= 0.9 * tally.wrong
                if not sharp or _is_blinder(before, after, candidate.loose):
                    return NO
            if tally.allowed < 0.9 * tally.wrong:
                return NO
        others = (trace for k, trace in enumerate(self.traces) if k not in self.failing)
        whole = whole and not any(self.look(candidate, trace).violations for trace in others)
        if whole and candidate.loose:
            whole = not any(self.look(candidate, trace).violations for trace in self.further())
        bits = self.names.is_whole(self.focus)
        evidence = sum(np.sum(w) for k in self.failing for w in self.readings[k].wrong.values())
        if whole and evidence > candidate.unknowns * (3 if bits else 1):
            return WHOLLY
        # Half of all ideas get a wrong spike right, so only a rule for ties can be told from them.
        enough = tally.ties if bits else len(tally.striking) >= 3 + 2 * candidate.unknowns
        return LOCALLY if locally and enough else NO


def _is_blinder(before: Reading, after: Reading, loose: bool) -> bool:
    """Whether the bounds now leave open much that they decided."""
    was, now = before.judgement.outputs, after.judgement.outputs
    if loose:  # it is meant to, but it may not be the only thing that hidden states are held to
        return len(now) == 1 and not now["spikes"].mostly_seen and was["spikes"].mostly_seen
    if now["spikes"].unchecked > was["spikes"].unchecked + 0.25:
        return True
    return any(now[k].overflowed > was[k].overflowed + now[k].elements / 4 for k in now if k in was)


@dataclasses.dataclass
class _Tally:
    """What a candidate makes of the values that were wrong.

    Attributes:
        explained: those of the ``allowed`` whose bound is no wider, or is far below the error.
        striking: the distinct ones among them that it predicts far too well for chance.
        ties: whether only a proof of exactness had decided them.
    """

    wrong: int = 0
    allowed: int = 0
    explained: int = 0
    striking: set[float] = dataclasses.field(default_factory=set)
    ties: bool = True

    def add(self, trace: Trace, before: Reading, after: Reading, name: str) -> None:
        wrong = before.wrong.get(name, np.zeros(0, bool))
        if not wrong.any():
            return
        if name in after.wrong and after.wrong[name].shape != wrong.shape:  # it has moved
            self.wrong += bool(after.violations) or not after.judgement.outputs[name].conclusive
            return
        self.wrong += int(wrong.sum())
        if name not in after.wrong:
            return
        value = np.atleast_1d(trace[name])[wrong].astype(np.float64)
        error = np.nan_to_num(abs(value - before.centre[name][wrong]), nan=0, posinf=0)
        was, radius = before.radius[name][wrong], after.radius[name][wrong]
        allowed = ~after.wrong[name][wrong]
        self.allowed += int(allowed.sum())
        allowed &= np.isfinite(value)
        self.explained += int((allowed & ((radius <= 1.5 * was) | (2 * radius < error))).sum())
        striking = allowed & (8 * radius < error) & (value != 0)
        self.striking.update(value[striking][:100].tolist())
        self.ties &= name not in before.unbounded
