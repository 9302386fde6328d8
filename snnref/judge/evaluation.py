"""The values that a legal backend could compute for each node of a graph."""

from __future__ import annotations

from typing import Any, Callable, Collection

import numpy as np

from snnref.judge import intervals
from snnref.judge.arithmetic import Rounded
from snnref.judge.ball import (
    Array,
    Ball,
    Bit,
    Terms,
    between,
    choose,
    perhaps_any,
    unrounded_product,
)
from snnref.judge.exact import is_power_of_two
from snnref.judge.intervals import Interval
from snnref.judge.sums import Matrix
from snnref.tracing.graph import FUNCTIONS, Node

#: A surrogate's other forms get this many more roundings, on its argument and on its result.
_SURROGATE_SLACK = 2


class Constants:
    """What stays the same from step to step, so that it is worked out once.

    Attributes:
        values: the parameters.
        matrices: by name, and by whether they are transposed.
        whole: the nodes that are whole numbers; ``binary`` are those that are 0 or 1.
    """

    def __init__(
        self,
        values: dict[str, Ball],
        matrices: Callable[[str, bool], Matrix],
        whole: Collection[Node],
        binary: Collection[Node],
    ) -> None:
        self.values, self.matrices, self.whole, self.binary = values, matrices, whole, binary
        self.names = frozenset(values)
        self.known: dict[Node, Terms] = {}


class Evaluation:
    """One graph's values over some steps. ``read`` gives a leaf's value, or its terms."""

    def __init__(
        self,
        arithmetic: Rounded,
        constants: Constants,
        read: Callable[[str], Ball | Terms],
        shape: tuple[int, ...],
    ) -> None:
        self.arithmetic, self.constants, self.read, self.shape = arithmetic, constants, read, shape
        self.known: dict[Node, Terms] = {}
        self.intervals: dict[Node, Interval] = {}

    def terms(self, node: Node) -> Terms:
        """The node as a flat sum, with every product multiplied out."""
        steady = node.leaves <= self.constants.names
        known = self.constants.known if steady else self.known
        if node not in known:
            rule = self._function if node.op in FUNCTIONS else getattr(self, f"_{node.op}")
            known[node] = rule(node, *node.args)
            for term in known[node] if steady else ():
                term.steady = True
        return known[node]

    def value(self, node: Node, stored: bool = False) -> Ball:
        """The node as one value. If it is ``stored``, even a single term may be rounded."""
        terms = self.terms(node)
        if node not in self.constants.whole:
            return self.arithmetic.sum(terms, stored)
        found = terms[0] if len(terms) == 1 and terms[0].top == 1 else self.arithmetic.whole(terms)
        return Bit(found.c, found.r) if node in self.constants.binary else found

    def _leaf(self, node: Node) -> Terms:
        found = self.constants.values.get(node.detail) or self.read(node.detail)
        return found if isinstance(found, list) else [found]

    def _constant(self, node: Node) -> Terms:
        value = np.float64(node.detail)
        return [Bit(value) if abs(value) in (0, 1) else self.arithmetic.given(np.array(value))]

    def _add(self, node: Node, a: Node, b: Node) -> Terms:
        return self.terms(a) + self.terms(b)

    def _neg(self, node: Node, a: Node) -> Terms:
        return [-term for term in self.terms(a)]

    def _mul(self, node: Node, a: Node, b: Node) -> Terms:
        if node in self.constants.whole:
            return [unrounded_product(x, y) for x in self.terms(a) for y in self.terms(b)]
        return self.arithmetic.multiply(self.terms(a), self.terms(b))

    def _stored(self, node: Node, a: Node) -> Terms:
        return [self._atom(node, self.value(a), [])]

    def _derived(self, node: Node, a: Node, roundings: Node) -> Terms:
        return [self.arithmetic.derived(self.value(a), self.value(roundings).c, node.detail)]

    def _function(self, node: Node, *operands: Node) -> Terms:
        values = [self.value(operand) for operand in operands]
        for value in values if node.leaves <= self.constants.names else ():
            value.steady = True
        return [self._atom(node, self.arithmetic.function(node.op, values), values)]

    @staticmethod
    def _atom(node: Node, value: Ball, sources: Terms) -> Ball:
        """A value that is worked out once, so that all its uses have the same error."""
        return value.named(node) if any(source.slopes for source in sources) else value

    def _dot(self, node: Node, matrix: Node, vector: Node) -> Terms:
        weights = self.constants.matrices(matrix.detail, node.detail)
        parts = (term.spread_to(self.shape) for term in self.terms(vector))
        return [t for x in parts for t in self.arithmetic.dot(x, weights, isinstance(x, Bit))]

    def _where(self, node: Node, condition: Node, a: Node, b: Node) -> Terms:
        """A kernel may select, or blend: b + condition·(a − b), in which b cancels."""
        holds = self._truth(condition)
        yes, no = (self.arithmetic.factored(self._nonzero(side)) for side in (a, b))
        taken = Bit(holds.c if holds.r is None else holds.c - holds.r)
        terms = [unrounded_product(term, taken) for term in yes]
        terms += [unrounded_product(term, Bit(1 - taken.c)) for term in no]
        if no and node not in self.constants.whole:
            terms += self._cancelling(no, holds.size)
        if holds.r is not None and holds.r.any():  # undecided, so anything from b to a
            gap = self.arithmetic.sum(yes + [-term for term in no])
            c, r = (
                np.where(holds.r == 0, 0.0, x * holds.r) for x in (gap.c, gap.size + gap.spread)
            )
            terms.append(Ball(c, r))
        return terms

    def _nonzero(self, node: Node) -> Terms:
        return [] if node.op == "constant" and not node.detail else self.terms(node)

    def _truth(self, node: Node) -> Ball:
        value = self.value(node)
        if isinstance(value, Bit):
            return value
        low, high = intervals.IMAGES["not"](None, self.arithmetic.interval(value))
        return _bit(1 - high, 1 - low + 0 * value.size)

    def _not(self, node: Node, a: Node) -> Terms:
        holds = self._truth(a)
        return [Bit(1 - holds.c, holds.r)]

    def _margin(self, node: Node, a: Node) -> Terms:
        whole = a in self.constants.whole
        return [self.value(a) if whole else self.arithmetic.margin(self.terms(a))]

    def _sign(self, margin: Node) -> tuple[Ball, Array, Any]:
        """A margin, its slack, and where it is known exactly, so that a tie is decided."""
        value, arithmetic = self.terms(margin)[0], self.arithmetic
        slack = value.radius
        if arithmetic.exact:
            return value, np.where(slack == 0, 0, np.inf), slack == 0
        # A recorded value may stand for a wider one on either side of it.
        promised = not margin.detail or arithmetic.numerics.compare == "stored"
        return value, slack, (slack == 0) & promised

    def _above(self, node: Node, margin: Node) -> Terms:
        e, slack, known = self._sign(margin)
        surely, perhaps = e.c - slack > 0, e.c + slack >= 0
        if node.detail == "ge":
            surely = surely | (known & perhaps)
        else:
            perhaps = surely | (~known & perhaps)
        return [_bit(1.0 * surely, perhaps + 0 * (e.c + slack))]

    def _side(self, node: Node, margin: Node) -> Terms:
        e, slack, _ = self._sign(margin)
        return [_bit(1.0 * (e.c - slack > 0), (e.c + slack >= 0) + 0 * (e.c + slack))]

    def _count(self, node: Node, margin: Node, unit: Node, most: Node) -> Terms:
        (e, slack, known), step = self._sign(margin), self.value(unit)
        known = known & is_power_of_two(step.c) & (step.radius == 0)
        # Dividing by the unit, or multiplying by its reciprocal, rounds.
        division = 3 * self.arithmetic.eps + step.radius / step.c
        slack = slack + np.where(
            known, 0, np.inf if self.arithmetic.exact else (abs(e.c) + step.c) * division
        )
        fewest, highest = np.ceil((e.c - slack) / step.c), np.floor((e.c + slack) / step.c) + 1
        if node.detail == "ge":
            fewest = np.where(known, highest, fewest)
        else:
            highest = np.where(known, fewest, highest)
        unknown = np.where(
            (abs(highest) < self.arithmetic.numerics.format.largest) | (most.detail < 2**8),
            0 * (e.c + slack),
            np.nan,
        )
        return [
            between(np.clip(fewest, 0, most.detail), np.clip(highest, 0, most.detail) + unknown)
        ]

    def _either(self, node: Node, spikes: Node, fired: Node, silent: Node) -> Terms:
        """A value that the trace records only where there is no spike."""
        predicted = self.value(fired, stored=True)
        if node.detail:  # a backward pass may rebuild it by undoing the reset
            predicted = predicted.widened(2 * self.arithmetic.eps * predicted.size)
        return [choose(self.value(spikes).c != 0, predicted, self.value(silent))]

    def _cancels(self, node: Node, a: Node) -> Terms:
        return self._cancelling(self.terms(a), 1.0)

    def _cancelling(self, terms: Terms, where: Any) -> Terms:
        """A pair of terms that add up to zero, but whose size a sum must allow for."""
        total = self.arithmetic.sum(terms, stored=False)
        term = Ball((total.c if self.arithmetic.exact else total.size) * where)
        return [term, -term]

    def _surrogate(self, node: Node, expression: Node) -> Terms:
        """Rounded as it is written. Multiplying it out would only add cancellation."""
        if self.arithmetic.exact:
            value = self.value(expression)
            known = sum(0 * self.terms(x)[0].size for x in _atoms(expression))
            return [type(value)(np.nan_to_num(value.c), np.fmin(value.spread, 1) + known)]
        low, high = self._interval(expression)
        if expression in self.constants.binary:
            return [_bit(low, high)]
        value = between(low, high)
        return [value.widened(_SURROGATE_SLACK * self.arithmetic.eps * value.size)]

    def _interval(self, node: Node) -> Interval:
        if node not in self.intervals:
            if node.op in intervals.IMAGES and not node.leaves <= self.constants.names:
                operands = [self._interval(_inside(operand)) for operand in node.args]
                found = self.arithmetic.operation(node.op, node.detail, operands)
            else:
                slack = _SURROGATE_SLACK if node.op == "stored" else 0
                found = self.arithmetic.interval(self.value(node), slack)
            self.intervals[node] = found
        return self.intervals[node]


def _inside(node: Node) -> Node:
    return node.args[0] if node.op == "margin" else node


def _atoms(node: Node) -> set[Node]:
    """The values that a surrogate is a function of."""
    if node.op not in (*intervals.IMAGES, "margin"):
        return {node}
    return set().union(*map(_atoms, node.args))


def _bit(low: Array, high: Array) -> Bit:
    return Bit((high + low) / 2, (high - low) / 2) if perhaps_any(low != high) else Bit(low)
