"""Backward replay: predict each step's gradient from the backend's own next one.

No adjoint needs exposing. ``grad_x`` is the gradient at the current, c; the gradient at the
potential follows from c = gain·μ + d_i + alpha·c⁺, where ⁺ marks the next step.
"""

from __future__ import annotations

from typing import Mapping, NamedTuple

import numpy as np

from snnref.judge import surrogates
from snnref.judge.arithmetic import Array, Ball, Terms, Total, choose, concatenate
from snnref.judge.block import Block
from snnref.judge.forward import Observer, Window, start


class Later(NamedTuple):
    """The next step's gradients: at its current, its potential h, and its potential u.

    Where a reset overwrites u, ``c`` and ``mu`` end in a pair of terms that cancel: a kernel that
    computes u − z·u sends a gradient down each branch.
    """

    c: Terms
    lam: Ball
    mu: Terms
    u: Ball | None


class Incoming(NamedTuple):
    """The gradient that later steps send to a step's i, h, z, and its potential after the reset."""

    i: Terms
    h: Terms
    z: Terms
    r: Terms


def replay_backward(
    block: Block, windows: list[Window], observer: Observer, totals: Mapping[str, Total]
) -> bool:
    """Returns ``False`` if a proof of exactness ran out before the first step."""
    layer, arithmetic = block.layer, block.arithmetic
    sums = _Sums(block, totals)
    carry = Later([block.zero], block.zero, [block.zero], block.zero)
    for window in reversed(windows):
        steps = window.steps
        c_seen, d_i = block.recorded("grad_x", steps), block.sequence("d_i", steps)
        later, mu_seen = carry, None
        if c_seen is not None:
            later = later._replace(c=[_shift(c_seen, carry.c[0]), *carry.c[1:]])
            mu_seen = _recover(block, c_seen, d_i + block.decay(later.c, block.alpha))
            if len(window.z) > 1:
                following = _shift(mu_seen, carry.lam)
                later = Later(later.c, following, [following], None)

        d = _incoming(block, later)
        d_v = block.sequence("d_v", steps)
        d_h, d_r = (d.h, d.r + d_v) if layer.post else (d.h + d_v, d.r)
        d_z = block.sequence("d_spikes", steps) + d.z + _to_spike(block, d_r, window.h)
        slope = surrogates.enclose(block.neuron, arithmetic, window.h, block.threshold)
        through_spike = d_z if slope is None else arithmetic.scale(d_z or [block.zero], slope)
        potential = d_h + _to_potential(block, d_r, window.z) + through_spike
        drive = potential if layer.before_decay else _to_potential(block, potential, window.last_z)
        c = arithmetic.sum(block.amplify(drive) + d_i + d.i)
        observer.value("grad_x", block.at(steps), c)

        lam = mu_seen or arithmetic.sum(potential)
        if mu_seen and layer.sets_input and block.neuron.detach_reset != "invisible":
            lam = choose(window.last_z > 0, arithmetic.sum(potential), mu_seen)
        mu = [lam] if layer.before_decay else _to_potential(block, [lam], window.last_z)
        current = [c_seen or c, *block.amplify(mu[1:])]
        sums.step(window, through_spike, d_r, lam, mu, current)
        carry = Later([term[:1] for term in current], lam[:1], [term[:1] for term in mu], window.u)
        if arithmetic.exact and not (lam.radius == 0).any():
            return False
    _start(block, carry, observer, sums)
    return True


def _shift(values: Ball, after: Ball) -> Ball:
    return concatenate(values[1:], after) if len(values.c) > 1 else after


def _recover(block: Block, c: Ball, others: Terms) -> Ball:
    """μ, given c = gain·μ + Σ others."""
    scaled = block.arithmetic.sum([c, *(-term for term in others)], stored=False)
    if block.gain is None:
        return scaled
    gain = block.gain
    rounded = scaled.radius + block.arithmetic.recorded(scaled.c).radius
    mu = scaled.c / gain.c
    return Ball(mu, (rounded + abs(mu) * gain.radius) / np.maximum(abs(gain.c) - gain.radius, 0))


def _incoming(block: Block, later: Later) -> Incoming:
    decayed = block.decay(later.mu, block.beta)
    d_i = block.decay(later.c, block.alpha)
    d_z = [term for c in later.c for term in block.feedback(c, backward=True)]
    if block.layer.before_decay:
        return Incoming(d_i, [], d_z, decayed)
    return Incoming(d_i, decayed, d_z + _to_spike(block, [later.lam], later.u), [])


def _to_potential(block: Block, d: Terms, z: Array) -> Terms:
    """From the result of a reset to the potential that entered it."""
    if block.neuron.reset == "set" and block.neuron.detach_reset != "invisible":
        return block.unless_fired(d, z)
    return d


def _to_spike(block: Block, d: Terms, potential: Ball | None) -> Terms:
    """From the result of a reset to the spike that caused it."""
    scale = block.arithmetic.scale
    if block.neuron.detach_reset or block.neuron.reset == "none":
        return []
    if block.neuron.reset == "subtract":
        # A kernel may blend, (1 − z)·h + z·(h − threshold), and then h·d cancels only on paper.
        blended = scale(d, Ball(potential.c)) if potential and block.layer.before_decay else []
        cancelling = [Ball(sign * term.c) for term in blended for sign in (1, -1)]
        return scale(d, -block.threshold) + cancelling
    assert potential is not None
    return scale(d, -potential) + (scale(d, block.v_reset) if block.v_reset else [])


def _start(block: Block, later: Later, observer: Observer, sums: _Sums) -> None:
    state, d = start(block), _incoming(block, later)
    if not block.layer.post:
        d_v, through_reset = d.h + _to_potential(block, d.r, state.z), d.r
    else:  # h is rebuilt by undoing a subtraction, which a kernel may then redo
        undone = [*(-term for term in d.h + d.r), *d.r]
        d_v, through_reset = d.h + d.r, undone if block.neuron.reset == "subtract" else []
    sums.reset(through_reset, state.z)
    d_z = d.z + _to_spike(block, through_reset, state.v)
    for name, terms in (("grad_v0", d_v), ("grad_i0", d.i), ("grad_spikes0", d_z)):
        # A term that the equations lack may be 0·c in a kernel, which is NaN after an overflow.
        sums.state(name, terms or [later.c[0].masked(block.zero.c)], observer)


class _Sums:
    """Adds a block's share to each gradient that the backend returned as a sum."""

    def __init__(self, block: Block, totals: Mapping[str, Total]) -> None:
        self.block, self.totals = block, totals

    def step(
        self, window: Window, through_spike: Terms, d_r: Terms, lam: Ball, mu: Terms, c: Terms
    ) -> None:
        block, wanted = self.block, self.totals
        scale = block.arithmetic.scale
        if "grad_beta" in wanted:
            self._add("grad_beta", [term for part in window.leaking for term in scale(mu, part)])
        if "grad_gain" in wanted and window.i is not None:
            self._add("grad_gain", scale(mu, window.i))
        if "grad_alpha" in wanted:
            self._add("grad_alpha", scale(c, window.last_i))
        if "grad_recurrent" in wanted and block.layer.full:
            binary = block.neuron.count == "one"
            for term in c:
                wanted["grad_recurrent"].add_outer(block.arithmetic, term, window.last_z, binary)
        elif "grad_recurrent" in wanted:
            self._add("grad_recurrent", block.per_spike(c, window.last_z))
        self._add("grad_bias", mu)
        self.reset(d_r, window.z, through_spike)
        if not block.layer.before_decay:
            self.reset([lam], window.last_z)

    def reset(self, d: Terms, z: Array, through_spike: Terms | None = None) -> None:
        """The gradients at the threshold and at ``v_reset``, from a reset and from the spike."""
        neuron = self.block.neuron
        kind = "none" if neuron.detach_reset == "invisible" else neuron.reset
        if "grad_threshold" in self.totals:
            subtracted = self.block.per_spike(d, z) if kind == "subtract" else []
            self._add("grad_threshold", [-term for term in (through_spike or []) + subtracted])
        if "grad_v_reset" in self.totals and kind == "set":
            self._add("grad_v_reset", [term.masked(np.minimum(z, 1)) for term in d])

    def state(self, name: str, terms: Terms, observer: Observer) -> None:
        """A starting state's gradient, which is a sum only if that state was a scalar."""
        block = self.block
        if name in self.totals:
            self._add(name, terms)
        elif name in block.layer.outputs:
            observer.value(name, (block.samples, block.neurons), block.arithmetic.sum(terms)[0])

    def _add(self, name: str, terms: Terms) -> None:
        if name in self.totals:
            self.totals[name].add(self.block.arithmetic, terms, self.block.neurons)
