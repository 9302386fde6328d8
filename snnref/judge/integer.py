"""Arithmetic on whole numbers, which has one right answer. It runs in int64, and never in floats.

Each value carries a bound on its size, so that overflow is looked for only where it can happen.
"""

from __future__ import annotations

from typing import Any, Mapping, NamedTuple

import numpy as np

from snnref.tracing.graph import Node
from snnref.tracing.spelling import spelt

_SPAN = 1 << 63
_LEAST = np.int64(-_SPAN)


class Whole(NamedTuple):
    """Attributes:
    n: the values. ``top`` is at least the size of the largest.
    void: where there is no value, since an operation overflowed or is not defined.
    """

    n: Any
    top: int
    void: Any = None


def given(values: Any) -> Whole:
    n = np.asarray(values, np.int64)
    return Whole(n, max(int(n.max()), -int(n.min())))


def _union(*voids: Any) -> Any:
    found = None
    for void in voids:
        if void is not None:
            found = void if found is None else found | void
    return found


class Integers:
    """The values of a graph's nodes, given those of its leaves. The last axis counts neurons."""

    def __init__(self, leaves: Mapping[str, Whole], neurons: int) -> None:
        self.leaves, self.neurons = leaves, neurons
        self.known: dict[Node, Whole] = {}
        #: Why values are void, and where.
        self.causes: list[tuple[str, Any]] = []

    def changed(self, leaves: Mapping[str, Whole]) -> Integers:
        """With other values for some leaves. What does not depend on those is kept."""
        found = Integers({**self.leaves, **leaves}, self.neurons)
        found.known = {
            node: value
            for node, value in self.known.items()
            if value.void is None and node.leaves.isdisjoint(leaves)
        }
        return found

    def value(self, node: Node) -> Whole:
        found = self.known.get(node)
        if found is None:
            if node.op in ("where", "through", "dot", "accumulate"):
                found = getattr(self, f"_{node.op}")(node, *node.args)
            else:
                operands = [self.value(arg) for arg in node.args]
                found = getattr(self, f"_{node.op}")(node, *operands)
                if any(operand.void is not None for operand in operands):
                    found = found._replace(void=_union(found.void, *(x.void for x in operands)))
            self.known[node] = found
        return found

    def _void(self, node: Node, why: str, where: Any) -> Any:
        if not where.any():
            return None
        self.causes.append((f"{spelt(node)} {why}", where))
        return where

    def _checked(self, node: Node, n: Any, overflowed: Any) -> Whole:
        return given(n)._replace(void=self._void(node, "overflows int64", overflowed))

    def _leaf(self, node: Node) -> Whole:
        return self.leaves[node.detail]

    def _constant(self, node: Node) -> Whole:
        return Whole(np.int64(int(node.detail)), abs(int(node.detail)))

    def _add(self, node: Node, a: Whole, b: Whole) -> Whole:
        n = a.n + b.n
        if a.top + b.top < _SPAN:
            return Whole(n, a.top + b.top)
        return self._checked(node, n, ((a.n ^ n) & (b.n ^ n)) < 0)

    def _neg(self, node: Node, a: Whole) -> Whole:
        return Whole(-a.n, a.top) if a.top < _SPAN else self._checked(node, -a.n, a.n == _LEAST)

    def _abs(self, node: Node, a: Whole) -> Whole:
        return self._neg(node, a)._replace(n=abs(a.n))

    def _mul(self, node: Node, a: Whole, b: Whole) -> Whole:
        n = a.n * b.n
        if a.top * b.top < _SPAN:
            return Whole(n, a.top * b.top)
        plain = (a.n == 0) | (a.n == -1)
        undone = n // np.where(plain, 1, a.n)
        return self._checked(node, n, np.where(plain, (a.n != 0) & (b.n == _LEAST), undone != b.n))

    def _maximum(self, node: Node, a: Whole, b: Whole) -> Whole:
        return Whole(np.maximum(a.n, b.n), max(a.top, b.top))

    def _above(self, node: Node, e: Whole, *_: Whole) -> Whole:
        return Whole((e.n > (-1 if node.detail == "ge" else 0)).astype(np.int64), 1)

    _spike = _above

    def _count(self, node: Node, e: Whole, slope: Whole, unit: Whole, most: Whole) -> Whole:
        void = self._void(node, "counts in units that are not positive", unit.n < 1)
        least = 0 if node.detail == "ge" else 1
        more = np.minimum((e.n - least) // np.maximum(unit.n, 1), most.n - 1)
        return Whole(np.where(e.n >= least, 1 + more, 0), min(most.top, e.top + 1), void)

    def _not(self, node: Node, a: Whole) -> Whole:
        return Whole((a.n == 0).astype(np.int64), 1)

    def _where(self, node: Node, *operands: Node) -> Whole:
        """A branch that is not taken may be void."""
        condition, a, b = map(self.value, operands)
        void = condition.void
        if a.void is not None or b.void is not None:
            sides = (False if side.void is None else side.void for side in (a, b))
            void = _union(void, np.where(condition.n, *sides))
        return Whole(np.where(condition.n, a.n, b.n), max(a.top, b.top), void)

    def _through(self, node: Node, value: Node, like: Node) -> Whole:
        return self.value(value)

    def _places(self, node: Node, places: Whole) -> tuple[Any, Any]:
        void = self._void(node, "shifts by a negative number", places.n < 0)
        return places.n if void is None and places.top < 64 else np.clip(places.n, 0, 63), void

    def _shr(self, node: Node, a: Whole, places: Whole) -> Whole:
        by, void = self._places(node, places)
        return Whole(a.n >> by, (a.top >> int(by.min())) + 1, void)

    def _shl(self, node: Node, a: Whole, places: Whole) -> Whole:
        by, void = self._places(node, places)
        n, top = a.n << by, a.top << min(places.top, 63)
        if top < _SPAN:
            return Whole(n, top, void)
        found = self._checked(node, n, ((n >> by) != a.n) | ((places.n > 63) & (a.n != 0)))
        return found._replace(void=_union(found.void, void))

    def _divided(self, node: Node, a: Whole, b: Whole) -> tuple[Any, Any]:
        """The quotient, which wraps if it overflows, and where there is none."""
        void = self._void(node, "divides by zero", b.n == 0)
        plain = (b.n == 0) | (b.n == -1)
        return np.where(plain, -a.n, a.n // np.where(plain, 1, b.n)), void

    def _div(self, node: Node, a: Whole, b: Whole) -> Whole:
        quotient, void = self._divided(node, a, b)
        found = self._checked(node, quotient, (a.n == _LEAST) & (b.n == -1))
        return found._replace(void=_union(found.void, void))

    def _mod(self, node: Node, a: Whole, b: Whole) -> Whole:
        quotient, void = self._divided(node, a, b)
        return Whole(a.n - quotient * b.n, b.top, void)

    def _and(self, node: Node, a: Whole, b: Whole) -> Whole:
        return given(a.n & b.n)

    def _or(self, node: Node, a: Whole, b: Whole) -> Whole:
        return given(a.n | b.n)

    def _xor(self, node: Node, a: Whole, b: Whole) -> Whole:
        return given(a.n ^ b.n)

    def _invert(self, node: Node, a: Whole) -> Whole:
        return Whole(~a.n, a.top + 1)

    def _saturate(self, node: Node, a: Whole) -> Whole:
        rail = _LEAST >> np.int64(64 - node.detail)
        return Whole(np.minimum(np.maximum(a.n, rail), ~rail), min(a.top, -int(rail)))

    def _wrap(self, node: Node, a: Whole) -> Whole:
        spare = np.int64(64 - node.detail)
        return Whole((a.n << spare) >> spare, min(a.top, 1 << node.detail - 1))

    def _dot(self, node: Node, matrix: Node, vector: Node) -> Whole:
        weights, values = self.value(matrix), self.value(vector)
        if weights.top * values.top * self.neurons < _SPAN and values.void is None:
            n = values.n @ (weights.n if node.detail else weights.n.T)
            return Whole(n, weights.top * values.top * self.neurons)
        return self._in_turn(node, given(0), node)

    def _accumulate(self, node: Node, start: Node, term: Node) -> Whole:
        return self._in_turn(node, self.value(start), term)

    def _in_turn(self, node: Node, total: Whole, term: Node) -> Whole:
        for source in range(self.neurons):
            part = _OneSource(self, source).value(term)
            found = self._add(node, total, part)
            void = _union(total.void, part.void, found.void)
            total = self._saturate(node, found) if node.op == "accumulate" else found
            total = total._replace(void=void)
        return total


class _OneSource(Integers):
    """The same values, if only one source took part in each product with a matrix."""

    def __init__(self, outer: Integers, source: int) -> None:
        super().__init__(outer.leaves, outer.neurons)
        self.outer, self.source, self.causes = outer, source, outer.causes

    def _dot(self, node: Node, matrix: Node, vector: Node) -> Whole:
        weights, values = self.outer.value(matrix), self.outer.value(vector)
        row = weights.n[self.source] if node.detail else weights.n[:, self.source]
        own = values._replace(n=values.n[..., self.source, None])
        found = self._mul(node, own, weights._replace(n=row))
        return found._replace(void=_union(found.void, values.void))

    def _accumulate(self, node: Node, start: Node, term: Node) -> Whole:
        return self.outer.value(node)
