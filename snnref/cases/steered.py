"""Cases with an aim: their trajectory is chosen first, and their inputs are then solved for.

Random dyadic inputs stop being exact within a few steps, because each decay adds bits. A steered
potential stays on a coarse grid for ever. Nothing here is trusted: the judge certifies each value
itself, so a pin that spoils the grid costs exactness, never a false alarm.
"""

from __future__ import annotations

from typing import Any, Callable, Mapping

import numpy as np

from snnref.cases import space
from snnref.cases.case import Array
from snnref.cases.draft import Draft
from snnref.judge import probe
from snnref.judge.exact import is_power_of_two
from snnref.oracle.model import Cells, Values
from snnref.tracing import graph
from snnref.tracing.eager import Function

_MARGINS = np.array([1, 3, 0.5, 1.5, 0.25, 0.75, 2, 6])


class _Steering:
    """Solves for the x that puts the margin of the spike where it is wanted."""

    def __init__(self, draft: Draft) -> None:
        self.draft, self.cells = draft, draft.cells()
        self.states = [self.cells.start()]
        self.x: list[Array] = []
        self.others = dict.fromkeys(draft.names.drives[1:], 0.0)
        draft.wanted.update(self.others)
        #: The steps that an input takes to reach the margin.
        self.lag = next((lag for lag in range(3) if self.line(lag)[1].any()), 0)

    def line(self, lag: int) -> tuple[Array, Array]:
        """The margin for an input of 0, and what an input of 1 adds to it."""
        idle, pushed = (self.draft.margins(self.cells, self.states[-1], x, lag) for x in (0.0, 1.0))
        return idle, np.nan_to_num(pushed - idle)

    def solve(self, target: Any, otherwise: Any = 0.0) -> Array:
        idle, lever = self.line(self.lag)
        return np.where(lever != 0, (target - idle) / np.where(lever != 0, lever, 1), otherwise)

    def advance(self, x: Array) -> None:
        stored = self.draft.setup.store(self.draft.values["x"].clip(x)).astype(np.float64)
        self.x.append(stored)
        self.states.append(self.cells.step(self.states[-1], {**self.others, "x": stored}))

    def finish(self) -> None:
        self.draft.wanted["x"] = np.stack(self.x)


def _dyadic_parameters(draft: Draft, varied: bool = True) -> None:
    size = draft.shape[2]
    # One inexact value spoils the whole layer if it is shared, or reaches every other neuron.
    varied = varied and not draft.names.matrices and size > 2
    for name in draft.free:
        shape = draft.shape_of(name)
        values = draft.values[name].dyadic(shape, draft.rng, varied and bool(shape))
        if name in draft.names.matrices:
            values = draft.values[name].clip(2 * values * (draft.rng.random(shape) < 4 / size))
        draft.wanted[name] = values


def exact(draft: Draft) -> None:
    """Every operation is exact in every format, and a quarter of the steps are ties."""
    _dyadic_parameters(draft)
    margins, lanes = _exact_margins(draft), draft.shape[1:]
    if draft.row.get(space.START) == "running":
        before = _Steering(draft)
        before.advance(before.solve(draft.rng.choice(margins[margins != 0], lanes)))
        draft.run_in({**{k: np.zeros(1) for k in before.others}, "x": np.stack(before.x)})
    steering = _Steering(draft)
    for target in draft.rng.choice(margins, draft.shape):
        steering.advance(steering.solve(target, otherwise=target))
    steering.finish()
    if draft.cotangents:
        _steer_backward(draft, steering)


def _exact_margins(draft: Draft) -> Array:
    """Where the surrogate is a power of two or zero, if it is so anywhere."""
    e, slope = draft.setup.model.firing.args[:2]
    function = Function({"": graph.replacing({e: graph.leaf("the margin")})(slope)})
    given = {name: np.ravel(value)[0] for name, value in draft.cells().parameters.items()}
    chosen = _MARGINS[:0]
    if {leaf.detail for leaf in function.leaves} <= {*given, "the margin"}:
        values = function({**given, "the margin": _MARGINS})[""] + 0 * _MARGINS
        chosen = _MARGINS[is_power_of_two(values) | (values == 0)]
    sizes = np.resize([1, 0.5, 0.25] if len(chosen) in (0, len(_MARGINS)) else chosen[:3], 3)
    return np.array([0, 0, *sizes, *-sizes])


def _steer_backward(draft: Draft, steering: _Steering) -> None:
    """Solve one cotangent so that grad_x is 0 or ±1, and sparse enough for exact sums."""
    steps, batch, _ = draft.shape
    cells: Cells = steering.cells

    def sparse() -> Array:
        busy = draft.rng.random(draft.shape) < min(0.7, 6 / (steps * batch))
        return draft.rng.choice([-1.0, 1.0], draft.shape) * busy

    d, targets = {name: sparse() for name in draft.cotangents}, sparse()
    later: Values = {}

    def step(t: int, changes: Mapping[str, Any]) -> Values:
        drives = {**steering.others, "x": steering.x[t]}
        now = {**{name: values[t] for name, values in d.items()}, **changes}
        return cells.step_adjoint(steering.states[t], drives, later, now)

    def lever(t: int, name: str) -> tuple[Array, Array]:
        idle = step(t, {name: 0.0}).get("x", cells.zero)
        return idle, step(t, {name: 1.0}).get("x", cells.zero) - idle

    states = [name for name in draft.cotangents if name != "d_spikes"]
    knob = next((name for name in states if lever(0, name)[1].any()), draft.cotangents[0])
    for t in reversed(range(steps)):
        idle, gain = lever(t, knob)
        usable = is_power_of_two(gain) & (abs(gain) >= 1 / 64)
        setting = np.where(usable, (targets[t] - idle) / np.where(usable, gain, 1), d[knob][t])
        d[knob][t] = draft.setup.store(draft.values[knob].clip(setting), knob)
        later = step(t, {})
    draft.wanted.update(d)


def ties(draft: Draft) -> None:
    """After some silence, the margin is zero or a last place from it, whatever the decay."""
    _dyadic_parameters(draft)
    for name in draft.free:
        shape, own = draft.shape_of(name), draft.values[name]
        choice = draft.rng.random(shape) * bool(shape)
        plain = own.clip(draft.names.defaults.get(name, draft.wanted[name]))
        values = np.where(choice < 0.7, plain, draft.wanted[name])
        if name not in draft.names.matrices:
            values = np.where(choice > 0.85, own.draw("ordinary", shape, draft.rng), values)
        draft.wanted[name] = values
    draft.calibrate()
    draft.fill_sequences()
    ordinary, steering = np.broadcast_to(draft.wanted["x"], draft.shape), _Steering(draft)
    steps, lanes = draft.shape[0], draft.shape[1:]
    onset = draft.rng.integers(min(steps, 80), size=lanes) * (draft.rng.random(lanes) < 0.5)
    offsets = np.resize([0, 1, -1, 0, 2], lanes)
    for t in range(min(steps, onset.max() + 1 + steering.lag)):
        tie = steering.solve(0.0) if (onset == t).any() else np.zeros(lanes)
        last_place = np.ldexp(1.0, np.frexp(tie)[1] - draft.setup.numerics.format.precision)
        after = np.where(t > onset + steering.lag, ordinary[t], 0)
        steering.advance(np.where(onset == t, tie + offsets * last_place, after))
    draft.wanted["x"] = np.concatenate([np.stack(steering.x), ordinary[len(steering.x) :]])


def near_threshold(draft: Draft) -> None:
    """The last margin is just far enough from zero that its spike is decided.

    This is how a backend that returns only spikes is held to nearly the full precision.
    """
    draft.fill()
    ordinary, steering = np.broadcast_to(draft.wanted["x"], draft.shape), _Steering(draft)
    at, lever = max(draft.shape[0] - 1 - steering.lag, 0), np.zeros(draft.shape[1:])
    for t, x in enumerate(ordinary):
        if t == at:
            x, lever = steering.solve(0.0, otherwise=x), steering.line(steering.lag)[1]
        steering.advance(0 * x if t > at else x)
    steering.finish()
    inputs = draft.setup.complete(draft.wanted, draft.shape)
    trace = {**inputs, "spikes": np.stack([state["spikes"] for state in steering.states[1:]])}
    centre, radius = probe.margin(draft.setup.model, trace, draft.setup.numerics)
    gap = 1.2 * draft.rng.choice([-1, 1], lever.shape) * radius[-1] - centre[-1]
    draft.wanted["x"][at] += np.nan_to_num(gap / lever, posinf=0, neginf=0)


def long_sums(draft: Draft) -> None:
    """Equal terms of one sign, whose errors add up in an accumulator that is too narrow.

    Every neuron fires from the first step on, and strong weights make a product with a matrix
    the largest term in both directions.
    """
    draft.fill()
    size = draft.shape[2]
    x = _Steering(draft).solve(draft.rng.uniform(0.05, 0.3, size))
    draft.wanted["x"] = x
    for name in set(draft.free).intersection(draft.names.matrices):
        weights = np.outer(*draft.rng.uniform(0.9, 1.1, (2, size))) * 6 * np.median(x) / size
        draft.wanted[name] = draft.values[name].clip(weights)
    for name in draft.cotangents:
        draft.wanted[name] = draft.rng.uniform(0.1, 0.2, size) if size < 100 else 0.15


def _unbiased(draft: Draft, rough: bool) -> None:
    """Few operations a step, so that a rounding's bias is a large share of the bound."""
    _dyadic_parameters(draft, varied=False)
    for name in draft.free:
        own = draft.values[name]
        if name in draft.names.defaults:
            draft.wanted[name] = own.clip(draft.names.defaults[name])
        elif rough and own.low >= 0 and own.high <= 1 and not own.whole:
            draft.wanted[name] = own.clip(draft.rng.uniform(0.5, 0.9, draft.shape_of(name)))
    draft.calibrate()
    draft.fill_sequences()
    draft.wanted["x"] = draft.wanted["x"] - draft.unit
    # One cotangent at a state spares the backward pass the surrogate and its wide bound.
    for name in set(draft.cotangents).difference(draft.cotangents[:2][-1:]) if rough else ():
        draft.wanted[name] = 0.0
    draft.bias_test = True


#: The aims that are crossed with every class of size.
AIMS: dict[str, Callable[[Draft], None]] = {
    "exact": exact,
    "ties": ties,
    "near-threshold": near_threshold,
    "long-sums": long_sums,
}
BUILDERS: dict[str, Callable[[Draft], None]] = {
    **AIMS,
    "products' bias": lambda draft: _unbiased(draft, rough=True),
    "sums' bias": lambda draft: _unbiased(draft, rough=False),
}
