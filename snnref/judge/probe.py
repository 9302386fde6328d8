"""Reading the judge's predictions instead of its verdict, for plots, probes and diagnoses."""

from __future__ import annotations

import dataclasses
from typing import Any, Mapping

import numpy as np

from snnref.judge.ball import Array, Ball
from snnref.judge.block import Recording, Where
from snnref.judge.compare import Scorer
from snnref.judge.integer_replay import expected
from snnref.judge.replay import Run, replay
from snnref.judge.trace import judge, split_trace
from snnref.judge.verdict import Judgement, Violation
from snnref.models import Described, model_of, under
from snnref.spec import Numerics


class _Band:
    def __init__(self, name: str, shape: tuple[int, ...]) -> None:
        self.name, self.centre, self.radius = name, np.empty(shape), np.empty(shape)

    def value(self, name: str, at: tuple[slice, ...], allowed: Ball) -> None:
        if name == self.name:
            self.centre[at], self.radius[at] = allowed.c, allowed.radius

    def spikes(self, at: Where, allowed: Ball, ties: Array | None) -> None:
        """Spikes have no band."""


def _recording(
    neuron: Described, trace: Mapping[str, Any], numerics: Numerics, *more: str
) -> Recording:
    model = model_of(neuron)
    inputs, outputs = split_trace(model, trace)
    kept = {name: array for name, array in outputs.items() if name in (*model.step, *more)}
    return Recording(model, numerics, inputs, kept)


def forward_band(recording: Recording, name: str | None) -> tuple[Array, Array]:
    """The band of an output, or for ``None`` that of the margin."""
    plan, found = recording.plan(), _Band("", recording.shape)
    for block in recording.blocks(stepwise=True):
        for steps, values in Run.forward(block, plan, taped=False):
            if name is None:
                allowed = values.arithmetic.margin(values.terms(plan.margin))
            else:
                allowed = values.value(plan.forward.outputs[name], stored=True)
            found.value("", block.at(steps), allowed)
    return found.centre, found.radius


def band(
    neuron: Described, trace: Mapping[str, Any], numerics: Numerics, name: str = "v"
) -> tuple[Array, Array]:
    """The centre and radius allowed for a state (recorded or not), or for ``grad_x``."""
    if numerics.integer:
        model = model_of(under(neuron, numerics))
        centre = expected(model, *split_trace(model, trace), name)
        return centre, np.zeros(centre.shape)
    with np.errstate(all="ignore"):
        recording = _recording(neuron, trace, numerics, name)
        if name in recording.model.step:
            return forward_band(recording, name)
        found = _Band(name, recording.shape)
        replay(recording, found)
    return found.centre, found.radius


def margin(neuron: Described, trace: Mapping[str, Any], numerics: Numerics) -> tuple[Array, Array]:
    """The centre and radius of what the spike compares with zero, such as h − threshold."""
    with np.errstate(all="ignore"):
        return forward_band(_recording(neuron, trace, numerics), None)


@dataclasses.dataclass(frozen=True)
class Reading:
    """A verdict with what lies behind it: for each output, which values are wrong, and its band."""

    judgement: Judgement
    wrong: dict[str, Array]
    centre: dict[str, Array]
    radius: dict[str, Array]
    #: The outputs that break a bound, and not only a proof of exactness.
    unbounded: frozenset[str] = frozenset()

    @property
    def violations(self) -> tuple[Violation, ...]:
        return self.judgement.violations


class _Keeper(Scorer):
    def __init__(self, outputs: Mapping[str, Array], *settings: Any) -> None:
        super().__init__(outputs, *settings)
        self.wrong = {name: np.zeros(array.shape, bool) for name, array in outputs.items()}
        self.unbounded: set[str] = set()
        self.centre = {name: np.zeros(array.shape) for name, array in outputs.items()}
        self.radius = {name: np.full(array.shape, np.inf) for name, array in outputs.items()}

    def _keep(self, name: str, at: tuple[slice, ...], allowed: Ball) -> None:
        if name in self.outputs:
            known = allowed.spread == 0 if self.exact else True
            np.copyto(self.centre[name][at], allowed.c, where=known)
            np.copyto(self.radius[name][at], allowed.spread, where=known)

    def value(self, name: str, at: tuple[slice, ...], allowed: Ball) -> None:
        self._keep(name, at, allowed)
        super().value(name, at, allowed)

    def spikes(self, at: tuple[slice, ...], allowed: Ball, ties: Array | None) -> None:
        self._keep("spikes", at, allowed)
        super().spikes(at, allowed, ties)

    def _blame(self, name: str, at: tuple[slice, ...], bad: Array, *values: Any) -> None:
        self.wrong[name][at] |= bad
        self.unbounded.update([name] if not self.exact and bad.any() else [])
        super()._blame(name, at, bad, *values)


def reading(neuron: Described, trace: Mapping[str, Any], numerics: Numerics) -> Reading:
    """The bands are missing if an output has the wrong shape."""
    keepers: list[_Keeper] = []

    def keeper(*arguments: Any) -> Scorer:
        keepers.append(_Keeper(*arguments))
        return keepers[-1]

    model = model_of(under(neuron, numerics))
    judgement = judge(model, trace, numerics, make_scorer=keeper)
    if numerics.integer and judgement.outputs:
        inputs, outputs = split_trace(model, trace)
        due = {name: expected(model, inputs, outputs, name) for name in outputs}
        wrong = {name: outputs[name] != due[name] for name in outputs}
        exact = {name: np.zeros(due[name].shape) for name in due}
        return Reading(judgement, wrong, due, exact, frozenset(due))
    if not keepers:
        return Reading(judgement, {}, {}, {})
    kept = keepers[-1]
    return Reading(judgement, kept.wrong, kept.centre, kept.radius, frozenset(kept.unbounded))
