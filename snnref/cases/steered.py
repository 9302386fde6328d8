"""Cases whose trajectory is chosen first, and whose inputs are then solved for.

Random dyadic inputs stop being exact within a few steps, because each decay adds bits. A steered
potential stays on a coarse grid for ever. Nothing here is trusted: the judge certifies each value
itself, so a pin that spoils the grid costs exactness, never a false alarm.
"""

from __future__ import annotations

import dataclasses

import numpy as np

from snnref.cases.draft import Draft
from snnref.cases.regimes import from_rest
from snnref.judge.exact import is_power_of_two
from snnref.judge.probe import band
from snnref.oracle import simulate
from snnref.oracle.layer import Adjoint, State
from snnref.spec import vocabulary as names


def exact(draft: Draft) -> None:
    """Every operation is exact in every format, and a quarter of the steps are ties."""
    neuron, size = draft.neuron, draft.shape[2]
    decays = [0.5, 0.75] if neuron.leak == "euler" else [0.25, 0.5, 0.75]
    draft.parameters(
        beta=draft.pick(decays, size),
        alpha=draft.pick(decays, size),
        threshold=draft.pick([0.5, 1, 2] if neuron.count == "multi" else [0.5, 1, 1.5, 2], size),
        gain=draft.pick([0.5, 1, 1, 2], size),
        bias=draft.pick([0, 0.25, -0.25], size),
        v_reset=draft.pick([0, -0.5, 0.25], size),
        recurrent=_sparse_weights(draft),
    )
    # fast_sigmoid is exact where 1 + slope·|e| is a power of two.
    smooth = neuron.surrogate == "fast_sigmoid" and neuron.slope in (0.5, 1, 2, 4)
    grid = np.array([0, 0, 1, -1, 1, -1, 3, -3]) / neuron.slope if smooth else _GRID
    draft.state(draft["threshold"] + draft.pick(grid[2:], draft.shape[1:]), draft.pick(_GRID)[0])
    draft.parameters()
    states = _steer_forward(draft, draft["threshold"] + draft.pick(grid))
    _steer_backward(draft, states)


_GRID = np.array([0, 0, 0.5, -0.5, 1, -1, 0.25, -1.5])


def first_ties(draft: Draft) -> None:
    """From rest, the first potential is the threshold or its neighbour, whatever the decay."""
    draft.parameters(gain=1, bias=0, threshold=draft.pick([1, 0.5, 2, 0.7], draft.shape[2]))
    from_rest(draft)
    threshold, form = draft["threshold"], draft.setup.numerics.format
    last_place = np.ldexp(1.0, np.frexp(threshold)[1] - form.precision)
    offsets = np.resize([0, 1, -1, 0, 2], draft.shape[1:]) * last_place
    draft.wanted["x"][0] = _solve(draft, threshold + offsets - draft["bias"])


def near_threshold(draft: Draft) -> None:
    """The last potential is just far enough from the threshold that its spike is decided.

    This is how a backend that returns only spikes is held to nearly the full precision.
    """
    from_rest(draft)
    neuron, setup = dataclasses.replace(draft.neuron, report="pre"), draft.setup
    side = 1.2 * draft.pick([-1, 1], draft.shape[1:])
    for _ in range(2):
        inputs = setup.complete(draft.wanted, draft.shape)
        inputs = {k: v for k, v in inputs.items() if k not in names.COTANGENTS}
        trace = {**inputs, "spikes": simulate(neuron, **inputs)["spikes"]}
        centre, radius = band(neuron, trace, setup.numerics)
        gap = np.nan_to_num(draft["threshold"] + side * radius[-1] - centre[-1], posinf=0, neginf=0)
        draft.wanted["x"][-1] = inputs["x"][-1].astype(np.float64) + _solve(draft, gap)


def _solve(draft: Draft, change: np.ndarray) -> np.ndarray:
    """The change of x that moves the potential by this much."""
    return change / np.where(draft["gain"] == 0, 1, draft["gain"])


def _sparse_weights(draft: Draft) -> np.ndarray:
    size = draft.shape[2]
    if draft.neuron.recurrence != "full":
        return draft.pick([0.5, -0.5, 0.25, -1], size)
    return draft.pick([0.5, -0.5, 1, -1], (size, size)) * (
        draft.rng.random((size, size)) < 4 / size
    )


def _steer_forward(draft: Draft, targets: np.ndarray) -> list[State]:
    layer, neuron = draft.layer, draft.neuron
    overwritten = neuron.reset == "set" and neuron.reset_at == "after_input"
    states, x = [layer.start()], np.zeros(draft.shape)
    for t, target in enumerate(targets):
        idle = layer.step(states[-1], x[t])
        x[t] = draft.setup.store(_solve(draft, target - (idle.u if overwritten else idle.h)))
        states.append(layer.step(states[-1], x[t]))
    draft.wanted["x"] = x
    return states


def _steer_backward(draft: Draft, states: list[State]) -> None:
    """Solve one cotangent so that grad_x is 0 or ±1, and sparse enough for exact sums."""
    given = [name for name in ("d_v", "d_spikes") if draft.setup.varies(name)]
    if not given:
        return
    steps, batch, _ = draft.shape
    busy = min(0.7, 6 / (steps * batch))
    sparse = [draft.pick([-1, 1]) * (draft.rng.random(draft.shape) < busy) for _ in range(4)]
    d = {name: sparse[k] * draft.setup.varies(name) for k, name in enumerate(names.COTANGENTS)}
    knob, layer = d[given[0]], draft.layer

    def step(t: int, later: Adjoint, setting: np.ndarray | float) -> tuple[np.ndarray, Adjoint]:
        knob[t] = setting
        injected = layer.inject(later, *(d[name][t] for name in names.COTANGENTS))
        return layer.step_adjoint(states[t], states[t + 1], injected)

    later = Adjoint(*np.zeros((4, *draft.shape[1:])))
    for t in reversed(range(steps)):
        fallback = knob[t].copy()
        idle = step(t, later, 0)[0]
        lever = step(t, later, 1)[0] - idle
        usable = is_power_of_two(lever) & (abs(lever) >= 1 / 64)
        setting = np.where(usable, (sparse[3][t] - idle) / np.where(usable, lever, 1), fallback)
        later = step(t, later, draft.setup.store(setting))[1]
    draft.wanted.update(d)
