"""Forward replay: predict each step from the backend's own previous step."""

from __future__ import annotations

from typing import NamedTuple, Protocol

import numpy as np

from snnref.judge.arithmetic import Array, Ball, Terms, choose, concatenate
from snnref.judge.block import Block, Where
from snnref.judge.exact import is_power_of_two


class Observer(Protocol):
    """Receives each prediction. ``at`` indexes the output that is predicted."""

    def value(self, name: str, at: tuple[slice, ...], allowed: Ball) -> None: ...

    def spikes(self, at: Where, fewest: Array, most: Array, ties: Array) -> None: ...


class Window(NamedTuple):
    """What the backward pass needs of some consecutive steps."""

    steps: slice
    z: Array
    h: Ball
    u: Ball | None  #: the potential that a reset after the input overwrites
    i: Ball | None
    last_z: Array
    last_i: Ball
    leaking: Terms  #: what beta multiplies


class State(NamedTuple):
    """``v`` is h, except under an immediate reset to a value, where it is the value after it."""

    v: Ball
    i: Ball
    z: Array


def start(block: Block) -> State:
    v, i, z = (block.constant(name) or block.zero for name in ("v0", "i0", "spikes0"))
    return State(_from_reported(block, v, z.c), i, z.c)


def replay_forward(block: Block, observer: Observer) -> list[Window] | None:
    """Returns the windows, or ``None`` if a proof of exactness ran out before the last step."""
    layer, arithmetic = block.layer, block.arithmetic
    keeps_reset = layer.post and layer.before_decay and block.neuron.reset == "set"
    carry, windows = start(block), []
    for steps in block.windows:
        at, z = block.at(steps), block.output("spikes", steps)
        v_seen, i_seen = block.recorded("v", steps), block.recorded("i", steps)
        state_seen = None if v_seen is None else _from_reported(block, v_seen, z)
        last = carry
        if len(z) > 1:
            assert state_seen is not None
            last = State(
                concatenate(carry.v, state_seen[:-1]),
                carry.i if i_seen is None else concatenate(carry.i, i_seen[:-1]),
                np.concatenate([carry.z, z[:-1]]),
            )

        current = block.sequence("x", steps) + block.feedback(Ball(last.z), backward=False)
        current += block.decay([last.i], block.alpha)
        leaking = [last.v]
        if layer.before_decay and not keeps_reset:
            leaking = _reset(block, leaking, last.z)
        drive = block.decay(leaking, block.beta) + block.amplify(current)
        drive += [block.bias] if block.bias else []
        potential = drive if layer.before_decay else _reset(block, drive, last.z)

        i = None
        if block.neuron.current or "i" in layer.outputs or "grad_gain" in layer.outputs:
            i = arithmetic.sum(current)
            observer.value("i", at, i)
            i = i_seen or i
        h = v = arithmetic.sum(potential)
        if layer.post:
            v = arithmetic.sum(_reset(block, potential, z))
        observer.value("v", at, v)

        compared = h
        if v_seen is not None and state_seen is not None:
            # Rounding is monotone, so a recorded potential needs no radius beside the threshold.
            compared = Ball(v_seen.c)
            h = (
                choose(z > 0, h, v_seen)
                if layer.post and block.neuron.reset == "set"
                else state_seen
            )
            compared = choose(z > 0, h, compared) if layer.post else compared
        observer.spikes(at, *_counts(block, compared, stored=v_seen is not None))

        state = (v_seen or v) if keeps_reset else h
        carry = State(state[-1:], i[-1:] if i else carry.i, z[-1:])
        if layer.backward:
            u = arithmetic.sum(drive) if layer.sets_input else None
            windows.append(Window(steps, z, h, u, i, last.z, last.i, leaking))
        if arithmetic.exact and not (h.radius == 0).any():
            return None
    return windows


def _from_reported(block: Block, v: Ball, z: Array) -> Ball:
    if block.layer.post and block.neuron.reset == "subtract":
        return block.arithmetic.sum([v, *block.per_spike([block.threshold], z)], stored=False)
    return v


def _reset(block: Block, terms: Terms, z: Array) -> Terms:
    if block.neuron.reset == "subtract":
        return terms + block.per_spike([-block.threshold], z)
    if block.neuron.reset == "set":
        level = [block.v_reset.masked(np.minimum(z, 1))] if block.v_reset else []
        return block.unless_fired(terms, z) + level
    return terms


def _counts(block: Block, h: Ball, stored: bool) -> tuple[Array, Array, Array]:
    """The fewest and the most spikes that h allows (NaN if unknown), and the ties decided."""
    arithmetic, threshold = block.arithmetic, block.threshold
    slack = h.radius if threshold.r is None else h.radius + threshold.r
    decided = (slack == 0) & (
        arithmetic.exact or (stored and arithmetic.numerics.compare == "stored")
    )
    if arithmetic.exact:
        slack = np.where(decided, 0, np.inf)
    elif arithmetic.flush:  # h − threshold may itself be flushed
        near = (abs(h.c - threshold.c) < arithmetic.tiny) & (h.c != threshold.c)
        slack = slack + arithmetic.tiny * near

    if block.neuron.count == "one":
        fewest, most = (h.c - slack > threshold.c) * 1.0, (h.c + slack >= threshold.c) * 1.0
    else:
        decided = decided & is_power_of_two(threshold.c)
        # Dividing by the threshold, or by its reciprocal, rounds.
        slack = slack + ~decided * abs(h.c) * (3 * arithmetic.eps + threshold.radius / threshold.c)
        fewest = np.maximum(np.ceil((h.c - slack) / threshold.c) - 1, 0)
        most = np.maximum(np.floor((h.c + slack) / threshold.c), 0)
        most = np.where(most < arithmetic.largest, most, np.nan)
    ties = decided & (fewest < most)
    if ties.any():
        fewest = np.where(ties, most, fewest) if block.neuron.tie == "ge" else fewest
        most = np.where(ties, fewest, most)
    unknown = 0 * (slack + h.c + most)
    return fewest + unknown, most + unknown, ties
