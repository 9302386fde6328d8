"""Trying every convention on a backend's traces: the forward fields first, then the backward."""

from __future__ import annotations

import dataclasses
import itertools
from typing import Any, Iterator, Sequence

from snnref.cases.shrink import cut
from snnref.diagnosis.constants import SlopeFit, Trace, other_parameters
from snnref.judge.trace import is_legal
from snnref.spec import Neuron, Numerics, UsageError
from snnref.spec import vocabulary as names
from snnref.spec.neuron import CHOICES

#: Every convention is tried on a corner of this many values, and the survivors on a larger one.
SCREENED, CONFIRMED = 1500, 100_000
SLOPELESS = ("straight_through", "heaviside")
BACKWARD_FIELDS = ("detach_reset", "surrogate", "slope")


@dataclasses.dataclass(frozen=True)
class Diagnosis:
    """Every convention that explains the traces.

    Attributes:
        fits: the neurons under which nothing is violated.
        constant: a parameter that had to be changed for them to fit, in words.
        backward: ``"fits"``; ``"absent"`` if there are no gradients; or ``"unexplained"`` if
            ``fits`` holds for the forward pass alone.
        partial: whether only a part of a large trace was looked at.
    """

    fits: tuple[Neuron, ...]
    constant: str = ""
    backward: str = "fits"
    partial: bool = False


def diagnose(
    traces: Sequence[Trace], numerics: Numerics, base: Neuron, loosen: bool = True
) -> Diagnosis:
    """``base`` is what was expected; it settles the fields that have no effect.

    Another ``leak`` only widens the bounds, so it is tried only with ``loosen``.
    """
    has_gradients = any(name in names.GRADIENTS for trace in traces for name in trace)
    partial = any(trace["x"].size > CONFIRMED for trace in traces)
    search = _Search([_corner(trace, CONFIRMED) for trace in traces], numerics, base, loosen)
    fits, constant = search.forward(), ""
    if not fits:
        fits, constant, search = search.with_another_constant()
    if not fits or not has_gradients:
        return Diagnosis(tuple(fits), constant, "absent", partial)
    whole = search.backward(fits)
    return Diagnosis(tuple(whole or fits), constant, "fits" if whole else "unexplained", partial)


class _Search:
    def __init__(
        self, traces: list[Trace], numerics: Numerics, base: Neuron, loosen: bool = False
    ) -> None:
        self.loosen = loosen
        self.traces, self.numerics, self.base = traces, numerics, base
        small = [_corner(trace, SCREENED) for trace in traces]
        self.small = small
        self.stages = small + [t for t, s in zip(traces, small) if t["x"].size > s["x"].size]

    def fits(self, neuron: Neuron, backward: bool) -> bool:
        try:
            for position, trace in enumerate(self.stages):
                if not is_legal(neuron, _seen_as(neuron, trace, backward), self.numerics):
                    self.stages.insert(0, self.stages.pop(position))  # it may rule out the next too
                    return False
            return True
        except UsageError:  # this neuron cannot take these inputs
            return False

    def conventions(self, *fields: str, **fixed: Any) -> Iterator[Neuron]:
        given, choices = self.traces[0], dict(CHOICES)
        choices["current"] = (False, True) if "alpha" in given else (False,)
        shaped = "recurrent" in given and ("full" if given["recurrent"].ndim == 2 else "self")
        choices["recurrence"] = ("none", shaped) if shaped else ("none",)
        for values in itertools.product(*(choices[field] for field in fields)):
            neuron = dataclasses.replace(self.base, **dict(zip(fields, values)), **fixed)
            idle = ("reset_at", "report", "detach_reset") if neuron.reset == "none" else ()
            if all(getattr(neuron, field) == getattr(self.base, field) for field in idle):
                yield neuron

    def forward(self) -> list[Neuron]:
        fields = ("current", "recurrence", "reset", "reset_at", "report", "count", "tie")
        for leak in dict.fromkeys([self.base.leak, *(CHOICES["leak"] if self.loosen else ())]):
            found = [n for n in self.conventions(*fields, leak=leak) if self.fits(n, False)]
            if found:
                return found
        return []

    def with_another_constant(self) -> tuple[list[Neuron], str, _Search]:
        """Look for one parameter which, changed, lets some convention fit."""
        trace = self.small[0]
        structure = dict.fromkeys(self.conventions("current", "recurrence"))
        nearest = self.base if self.base in structure else list(structure)[-1]
        shape = {"current": nearest.current, "recurrence": nearest.recurrence}
        for neuron in dict.fromkeys(
            [nearest, *self.conventions("reset", "reset_at", "report", **shape)]
        ):
            try:
                ideas = list(
                    other_parameters(neuron, _seen_as(neuron, trace, False), self.numerics)
                )
            except UsageError:
                continue
            for change in ideas:
                if self._explains(neuron, change.apply(trace)):
                    search = _Search(
                        [change.apply(t) for t in self.traces],
                        self.numerics,
                        self.base,
                        self.loosen,
                    )
                    fits = search.forward()
                    if fits:
                        return fits, change.words, search
        return [], "", self

    def backward(self, forward: list[Neuron]) -> list[Neuron]:
        found: list[Neuron] = []
        known: dict[Neuron, list[tuple[str, float]]] = {}
        for convention, detach in itertools.product(forward, CHOICES["detach_reset"]):
            if convention.reset == "none" and detach != self.base.detach_reset:
                continue
            neuron = dataclasses.replace(convention, detach_reset=detach)
            # Given the same spikes, the tie rule has no say in the gradients.
            twin = dataclasses.replace(neuron, tie="gt")
            if twin not in known:
                known[twin] = list(self._surrogates(neuron))
            found += [dataclasses.replace(neuron, surrogate=s, slope=k) for s, k in known[twin]]
        return found

    def _surrogates(self, neuron: Neuron) -> Iterator[tuple[str, float]]:
        trace = next((t for t in self.small if "grad_x" in t), self.small[0])
        fit = SlopeFit(neuron, _seen_as(neuron, trace, True), self.numerics)
        for kind in CHOICES["surrogate"]:
            for slope in [self.base.slope, *([] if kind in SLOPELESS else fit.slopes(kind))]:
                if self.fits(dataclasses.replace(neuron, surrogate=kind, slope=slope), True):
                    yield kind, slope
                    break

    def _explains(self, neuron: Neuron, trace: Trace) -> bool:
        """Whether the potentials fit, under the loosest leak and either tie rule."""
        loose = dataclasses.replace(
            neuron, leak="exp", count="multi" if trace["spikes"].max() > 1 else "one"
        )
        return _Search([trace], self.numerics, loose).fits(loose, False)


def _seen_as(neuron: Neuron, trace: Trace, backward: bool) -> Trace:
    """The trace without the inputs that this neuron would ignore."""
    kept = {*names.inputs_of(neuron), *names.TRACES, *(names.GRADIENTS if backward else ())}
    return {name: array for name, array in trace.items() if name in kept}


def _corner(trace: Trace, most: int) -> Trace:
    """The first samples, neurons and steps of a trace: at most about ``most`` values of x."""
    steps, batch, size = trace["x"].shape
    if trace["x"].size <= most:
        return trace
    full = "recurrent" in trace and trace["recurrent"].ndim == 2
    neurons = size if full else min(size, max(most // steps, 32))
    samples = min(batch, max(most // (steps * neurons), 1))
    first = min(steps, max(most // (samples * neurons), 25))
    # A sum needs every term, and a gradient needs every later step.
    kept = (*names.INPUTS, *names.TRACES, *(["grad_x"] if first == steps else []))
    corner = {name: array for name, array in trace.items() if name in kept}
    for axis, end in enumerate((first, samples, neurons)):
        corner = cut(corner, axis, slice(end))
    return corner
