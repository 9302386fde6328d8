"""Steering a neuron into its corners: rails, ties, and values on either side of a shift.

The corners are read off the graph. Each lane takes one, and bisects its inputs to land on it, or
one away from it. If it cannot get there in one step it gets as near as it can, and goes on.
"""

from __future__ import annotations

import functools
from typing import Iterator, Mapping

import numpy as np

from snnref.cases import space
from snnref.cases.case import Array
from snnref.cases.integer.draft import IntegerDraft
from snnref.cases.integer.values import Span
from snnref.judge.integer import Integers, given
from snnref.tracing import graph
from snnref.tracing.graph import ONE, Node, constant, leaf, node
from snnref.tracing.model import Model

#: The steps of a case that are steered. The rest keep their drawn inputs.
_STEERED = 64


def _corners_of(each: Node) -> Iterator[Node]:
    """Values that are zero where an operation changes its behaviour."""
    op, args = each.op, each.args
    if op in ("saturate", "wrap", "accumulate") and each.detail < 64:
        edge, value = 1 << each.detail - 1, each if op == "accumulate" else args[0]
        yield from (value - constant(end) for end in (edge - 1, edge, -edge, -edge - 1))
    elif op in ("shr", "div", "mod"):
        unit = node("shl", ONE, args[1]) if op == "shr" else args[1]
        half = node("shr", unit, ONE)
        yield from (args[0], args[0] - unit, args[0] + unit, args[0] - half, args[0] + half)
    elif op == "and":
        yield from (*args, args[0] - args[1])
    elif op == "maximum":
        yield args[0] - args[1]
    elif op in ("above", "abs", "spike", "count"):
        yield args[0]
    if op == "count":
        most = int(args[3].detail)
        for spikes in (1, 2, most - 1, most) if most < 1 << 16 else (1, 2):
            yield args[0] - constant(spikes) * args[2]


@functools.lru_cache(maxsize=128)
def corners(model: Model) -> tuple[Node, ...]:
    """The spike's margin comes first. A corner that x reaches later is also looked ahead to."""
    names = model.signature
    found = [model.firing.args[0]]
    found += [c for each in graph.ordered(model.step.values()) for c in _corners_of(each)]
    found = [c for c in found if not c.leaves <= set(names.parameters)] or found[:1]
    later = graph.replacing({leaf(name): model.step[name] for name in model.carried})
    ahead = []
    for corner in found:
        for _ in range(2):
            corner = corner if "x" in corner.leaves else later(corner)
        ahead.append(corner)
    return tuple(dict.fromkeys([*ahead, *found]))


class _Lanes:
    """Each lane's corner, and by how much it should miss it."""

    def __init__(self, draft: IntegerDraft, only_ties: bool) -> None:
        self.rng, self.shape = draft.rng, draft.shape[1:]
        self.corners = corners(draft.setup.model)[: 1 if only_ties else None]
        self.goal = self.rng.integers(len(self.corners), size=self.shape)
        self.offset = self.rng.integers(-1, 2, self.shape)
        self.used = np.unique(self.goal)

    def distance(self, values: Integers) -> Array:
        found = np.zeros(self.shape, np.int64)
        for k in self.used:
            np.copyto(found, values.value(self.corners[k]).n, where=self.goal == k)
        return found - self.offset

    def move_on(self, values: Integers, patience: int) -> None:
        """After a corner comes another, or a tie, which shows an error in a hidden state."""
        done = (self.distance(values) == 0) | (self.rng.random(self.shape) < 1 / patience)
        fresh = self.rng.integers(len(self.corners), size=self.shape)
        self.goal = np.where(done, fresh * (self.rng.random(self.shape) < 0.6), self.goal)
        self.offset = np.where(done, self.rng.integers(-1, 2, self.shape), self.offset)
        self.used = np.unique(self.goal)

    def turned(self, values: Integers, name: str, span: Span) -> Integers:
        """With the value of one leaf that brings each lane nearest to its corner."""
        best = np.broadcast_to(values.leaves[name].n, self.shape)
        gap = self.distance(values)
        near, far, side = best, best, np.sign(gap)

        def trial(setting: Array) -> Array:
            """Whether the corner lies between this setting and the first one."""
            nonlocal best, gap
            found = self.distance(values.changed({name: given(setting)}))
            closer = abs(found) < abs(gap)
            best, gap = np.where(closer, setting, best), np.where(closer, found, gap)
            return np.sign(found) != side

        for end in (span.low, span.high):
            far = np.where(trial(np.full(self.shape, end, np.int64)), end, far)
        while True:
            middle = (near >> 1) + (far >> 1) + (near & far & 1)
            if ((middle == near) | (middle == far) | (gap == 0)).all():
                return values.changed({name: given(best)})
            crossed = trial(middle)
            near, far = np.where(crossed, near, middle), np.where(crossed, middle, far)


def steer(draft: IntegerDraft, only_ties: bool = False) -> None:
    """The first step may also turn the start, and the parameters of a lone sample."""
    draft.fill("mixed")
    names, lanes = draft.names, _Lanes(draft, only_ties)
    products = (n for n in graph.ordered(draft.setup.model.step.values()) if n.op == "dot")
    shared = {name for n in products for name in n.leaves}  # these reach other neurons too
    drives = {name: name for name in names.drives if name not in shared}
    knobs = dict(drives)
    if draft.row.get(space.START) == "running":
        knobs.update({name[:-1]: name for name in draft.placed if name[:-1] not in shared})
    if draft.shape[1] == 1 and not any(map(callable, draft.setup.pins.values())):
        knobs.update({k: k for k in draft.free if k not in (*shared, *draft.setup.scalars)})
    values = draft.first_step()
    for t in range(min(draft.shape[0], _STEERED)):
        values = values.changed({name: given(draft.wanted[name][t]) for name in names.drives})
        for name in _in_order(draft, drives if t else knobs):
            own = knobs[name]
            values = lanes.turned(values, name, draft.spans[own])
            found = values.leaves[name].n
            if name in drives:
                draft.wanted[own][t] = found
            else:
                draft.wanted[own] = found.reshape(names.shape_of(own, draft.shape))
        if not drives:
            break
        lanes.move_on(values, max(draft.shape[0], 8))
        values = draft.advanced(values)
    draft.settle()


def _in_order(draft: IntegerDraft, knobs: Mapping[str, str]) -> list[str]:
    """Parameters come last, or they would all end up at an end of their range."""
    shuffled = [list(knobs)[k] for k in draft.rng.permutation(len(knobs))]
    return sorted(shuffled, key=lambda name: name in draft.free)
