"""Shifts and divisions that round another way, or go too far."""

from __future__ import annotations

from typing import Callable, Iterator, NamedTuple

from snnref.diagnosis.edits import with_step
from snnref.diagnosis.integer.step import Edit, Step, quoted, unsigned
from snnref.tracing import graph
from snnref.tracing.graph import ONE, ZERO, Node, constant, node
from snnref.tracing.model import Model


class _Scaling(NamedTuple):
    """``whole`` is ``value`` shifted or divided by ``by``, and rounded in this way."""

    whole: Node
    op: str
    value: Node
    by: Node
    rounds: str

    def floor(self, value: Node) -> Node:
        return node(self.op, value, self.by)

    @property
    def unit(self) -> Node:
        return node("shl", ONE, self.by) if self.op == "shr" else self.by

    def nearest(self, value: Node) -> Node:
        return self.floor(value + node("shr", self.unit, ONE))


def _symmetric(value: Node, rounded: Callable[[Node], Node]) -> Node:
    return node("where", node("above", -value, detail="gt"), -rounded(-value), rounded(value))


def _to_even(s: _Scaling) -> Node:
    rest = node("mod", s.value, s.unit)
    half = node("not", rest + rest - s.unit)
    return s.nearest(s.value) - half * node("and", s.nearest(s.value), ONE)


_DOWN, _TO_ZERO = "down, as a floor does", "towards zero"
_WAYS: dict[str, Callable[[_Scaling], Node]] = {
    _DOWN: lambda s: s.floor(s.value),
    _TO_ZERO: lambda s: _symmetric(s.value, s.floor),
    "to nearest, with halves up": lambda s: s.nearest(s.value),
    "to nearest, with halves away from zero": lambda s: _symmetric(s.value, s.nearest),
    "to nearest, with halves to even": _to_even,
    "up": lambda s: -s.floor(-s.value),
    "away from zero": lambda s: _symmetric(s.value, lambda a: -s.floor(-a)),
}


def _scalings(step: Step) -> list[_Scaling]:
    """The usual ways of writing a rounding towards zero count as one."""
    found = {}
    for each in step.nodes:
        if each.op in ("shr", "div"):
            found[each] = _Scaling(each, each.op, each.args[0], each.args[1], _DOWN)
        elif each.op in ("where", "mul"):
            sides = [side.args[0] if side.op == "neg" else side for side in each.args[-2:]]
            parts = [found[side] for side in sides if side in found]
            values = {p.value.args[0] if p.value.op in ("neg", "abs") else p.value for p in parts}
            signed = len(parts) == 2 and each.op == "where" and each.args[1] is not each.args[2]
            kinds = {p.value.op for p in parts}
            if len(values) == 1 and ("abs" in kinds or (signed and "neg" in kinds)):
                found = {k: v for k, v in found.items() if v not in parts}
                found[each] = parts[0]._replace(whole=each, value=values.pop(), rounds=_TO_ZERO)
    return list(found.values())


def roundings(step: Step) -> Iterator[Edit]:
    """Each one alone, and then all at once."""
    scalings = _scalings(step)
    for group in [*([each] for each in scalings), *([scalings] if len(scalings) > 1 else [])]:
        what = " and ".join(quoted(each.floor(each.value)) for each in group[:3])
        was = {each.rounds for each in group}
        for way in (way for way in _WAYS if was != {way}):
            instead = f", not {min(was)}" if len(was) == 1 else ""
            yield f"it rounds {what} {way}{instead}", _rounded(step, group, way)


def _rounded(step: Step, group: list[_Scaling], way: str) -> Model:
    own = {each.whole: each for each in group}

    def change(current: Node, rewrite: graph.Rewriter) -> Node | None:
        each = own.get(current)
        return each and _WAYS[way](each._replace(value=rewrite(each.value), by=rewrite(each.by)))

    rewrite = graph.Rewriter(change)
    return with_step(step.model, {k: rewrite(output) for k, output in step.model.step.items()})


def shifts(step: Step) -> Iterator[Edit]:
    for each in _scalings(step):
        what, whole = quoted(each.floor(each.value)), each.whole
        for bits in dict.fromkeys(n + more for more in (0, 1, 2) for n in (*step.widths, 16, 32)):
            words = f"{what} is a logical shift, which drops the sign ({bits} bits)"
            shifted = each.floor(unsigned(each.value, bits))
            for found in (shifted, node("wrap", shifted, detail=min(bits, 64))):
                yield words, step.replaced(whole, found)
            # The sum that it goes into is no wider.
            yield (
                words,
                Step(step.replaced(whole, shifted), {}).narrowed(("add",), "wrap", min(bits, 64)),
            )
        positive = node("above", each.value, detail="gt")
        least = node("where", positive, node("maximum", whole, ONE), whole)
        yield f"{what} is at least 1 for a positive value", step.replaced(whole, least)
        for more, words in ((1, "more"), (-1, "less")) if each.op == "shr" else ():
            moved = each._replace(by=node("maximum", each.by + constant(more), ZERO))
            found = _WAYS[each.rounds](moved)
            yield f"{what} shifts by one bit {words}", step.replaced(whole, found)
    for shift in (n for n in step.nodes if n.op == "shl"):
        for more, words in ((1, "more"), (-1, "less")):
            found = node(
                "shl", shift.args[0], node("maximum", shift.args[1] + constant(more), ZERO)
            )
            yield f"{quoted(shift)} shifts by one bit {words}", step.replaced(shift, found)
        yield f"it leaves out the shift in {quoted(shift)}", step.replaced(shift, shift.args[0])
