"""Where a test for biased rounding is sound, and the test itself."""

from __future__ import annotations

import math

import numpy as np

from snnref.judge.ball import Array
from snnref.judge.block import Block, Recording
from snnref.judge.evaluation import Constants, Evaluation
from snnref.judge.exact import is_power_of_two
from snnref.judge.plan import Plan
from snnref.tracing.graph import Node

#: The chance that the test accuses an unbiased backend.
_FALSE_ALARM = 1e-9
#: Rounding to nearest is unbiased only nearly, so a mean below this share is never blamed.
_SMALLEST_BIAS = 0.025
_NEVER = math.inf


def unbiased_outputs(recording: Recording) -> set[str]:
    """The outputs in which no legal rounding of a constant errs the same way at every step."""
    plan, names = recording.plan(), recording.names
    states = plan.forward.states
    if recording.numerics.time == "any" or len(plan.forward.anchors) < len(states):
        return set()  # the errors of hidden states are not independent from step to step
    graphs = dict(plan.forward.outputs)
    if "grad_x" in recording.outputs and not recording.numerics.recompute:
        adjoint = plan.backward
        if len(adjoint.recurrence.anchors) == len(adjoint.recurrence.states):
            graphs.update(adjoint.recurrence.outputs)
            # A narrow accumulator stalls on a long sum, and a matrix's elements share their terms.
            if recording.shape[0] * recording.shape[1] * recording.wide.eps_sum < 1 / 64:
                graphs.update({k: v for k, v in adjoint.sums.items() if names.axes(k) == "N"})
    degrees = _Degrees(recording, plan)
    found = {name for name, graph in graphs.items() if name != "spikes" and degrees.of(graph) <= 1}
    return found if "grad_x" in found else found.difference(names.gradients)


class _Degrees:
    """How many constants that are not powers of two are multiplied together in a term.

    A kernel may round such a product once for all steps. A constant that is itself rounded, and
    a function other than a division, count as infinitely many.
    """

    def __init__(self, recording: Recording, plan: Plan) -> None:
        exact = Recording(recording.model, recording.numerics, recording.inputs, {}, exact=True)
        block = Block(exact, slice(0, 1), slice(0, recording.shape[2]))
        self.constants = Constants(block.parameters, exact.matrix, (), ())
        self.values = Evaluation(exact.wide, self.constants, block.constant, (1, *block.lanes))
        self.plan, self.arithmetic = plan, recording.wide
        self.known: dict[Node, float] = {}

    def of(self, node: Node) -> float:
        if node not in self.known:
            self.known[node] = self._degree(node)
        return self.known[node]

    def _degree(self, node: Node) -> float:
        if node.leaves <= self.constants.names:
            value = self.values.value(node)
            # Multiplying by nearly one moves a value by a near-constant number of last places.
            gap = abs(1 - abs(value.c))
            if value.radius.any() or ((gap > 0) & (gap < 16 * self.arithmetic.eps)).any():
                return _NEVER
            return 1 - bool(np.all(is_power_of_two(value.c) | (value.c == 0)))
        if node.op == "leaf":
            taped = self.plan.tape.get(node.detail.replace("later ", ""))
            return _NEVER if taped and self.of(taped) > 1 else 0
        if node.op in ("exp", "log", "sqrt", "tanh", "sigmoid"):
            return _NEVER
        operands = [self.of(operand) for operand in node.args]
        return sum(operands) if node.op == "mul" else max(operands)


class Residuals:
    """An output's errors, each as a share of its bound, so that each lies in [−1, 1]."""

    def __init__(self) -> None:
        self.count, self.squares, self.upward, self.outward = 0, 0.0, 0.0, 0.0

    def add(self, shares: Array, centres: Array) -> None:
        self.count += shares.size
        self.squares += float(shares @ shares)
        self.upward += float(shares.sum())
        self.outward += float(shares @ np.sign(centres))

    @property
    def limit(self) -> float:
        """The largest mean that chance explains, by the empirical Bernstein inequality."""
        count, confidence = max(self.count, 1), math.log(8 / _FALSE_ALARM)
        spread = math.sqrt(2 * self.squares / count * confidence / count)
        return max(spread + 14 / 3 * confidence / count, _SMALLEST_BIAS)

    def bias(self) -> tuple[str, float] | None:
        """The direction in which the errors lean, and their mean, if chance does not explain it."""
        leanings = {
            "away from zero" if self.outward > 0 else "towards zero": self.outward,
            "upwards" if self.upward > 0 else "downwards": self.upward,
        }
        direction = max(leanings, key=lambda name: abs(leanings[name]))
        mean = leanings[direction] / max(self.count, 1)
        return (direction, mean) if abs(mean) > self.limit else None
