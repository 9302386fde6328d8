"""Registers that are too narrow or too wide, that wrap or saturate, or that lose their sign."""

from __future__ import annotations

from typing import Iterator, NamedTuple

from snnref.diagnosis.integer.step import Edit, Step, quoted, unsigned
from snnref.tracing.graph import ZERO, Node, constant, node


class _Limit(NamedTuple):
    """``whole`` is ``value``, held between two rails by wrapping or by saturating."""

    whole: Node
    value: Node
    low: int
    high: int
    wraps: bool

    @property
    def bits(self) -> int:
        return (self.high - self.low).bit_length()

    def held(self, low: int, high: int, wraps: bool) -> Node:
        if wraps:
            return node("mod", self.value - constant(low), constant(high - low + 1)) + constant(low)
        return -node("maximum", -node("maximum", self.value, constant(low)), constant(-high))

    def rails(self, bits: int) -> tuple[int, int]:
        return (-(1 << bits - 1), (1 << bits - 1) - 1) if self.low < 0 else (0, (1 << bits) - 1)


def _bound(each: Node) -> tuple[Node, int, bool] | None:
    """A maximum or minimum with a constant: the value, the constant, and whether it is the top."""
    top = each.op == "neg"
    inner = each.args[0] if top else each
    if inner.op != "maximum" or sum(arg.op == "constant" for arg in inner.args) != 1:
        return None
    value, limit = sorted(inner.args, key=lambda arg: arg.op == "constant")
    return (-value, -int(limit.detail), True) if top else (value, int(limit.detail), False)


def _offset(each: Node) -> _Limit | None:
    """``wrap(a - k, bits) + k``, which wraps between other rails."""
    if each.op != "add" or [arg.op for arg in each.args] != ["wrap", "constant"]:
        return None
    (inner, k), edge = each.args, 1 << each.args[0].detail - 1
    if inner.args[0].op != "add" or inner.args[0].args[1] is not -k or inner.detail > 62:
        return None
    return _Limit(each, inner.args[0].args[0], int(k.detail) - edge, int(k.detail) + edge - 1, True)


def _limits(step: Step) -> Iterator[_Limit]:
    moved = list(filter(None, map(_offset, step.nodes)))
    yield from moved
    for each in (n for n in step.nodes if n not in [limit.whole.args[0] for limit in moved]):
        outer = _bound(each)
        inner = outer and _bound(outer[0])
        if each.op in ("saturate", "wrap") and each.detail < 63:
            edge = 1 << each.detail - 1
            yield _Limit(each, each.args[0], -edge, edge - 1, each.op == "wrap")
        elif each.op in ("and", "mod") and each.args[1].op == "constant":
            size = int(each.args[1].detail) + (each.op == "and")
            if 1 < size < 1 << 62 and not size & size - 1:
                yield _Limit(each, each.args[0], 0, size - 1, True)
        elif outer and inner and outer[2] != inner[2] and 0 < abs(outer[1] - inner[1]) < 1 << 62:
            low, high = sorted((outer[1], inner[1]))
            yield _Limit(each, inner[0], low, high, False)


def _verb(wraps: bool) -> str:
    return "wraps" if wraps else "saturates"


def rails(step: Step) -> Iterator[Edit]:
    """At the declared width."""
    for limit in _limits(step):
        whole, value, low, high, wraps = limit
        what, verb = quoted(value), _verb(wraps)
        should = f"where it should {verb[:-1]}"
        other = limit.held(*limit.rails(limit.bits), not wraps)
        yield (
            f"{what} {_verb(not wraps)} at {limit.bits} bits, {should}",
            step.replaced(whole, other),
        )
        words = f"{what} does not {verb[:-1]} at {limit.bits} bits: its width is larger"
        yield words, step.replaced(whole, value)
        for lower, upper in ((low, high), (-high, high), (1 - high, high - 1)) if low < 0 else ():
            words = f"{what} {_verb(not wraps)} between {lower} and {upper}, {should}"
            yield words, step.replaced(whole, limit.held(lower, upper, not wraps))
        for end, beyond in (("top", value - constant(high)), ("bottom", constant(low) - value)):
            past = node("above", beyond, detail="gt")
            words = f"{what} {_verb(not wraps)} at the {end} of {limit.bits} bits, {should}"
            yield words, step.replaced(whole, node("where", past, other, whole))
            words = f"{what} does not {verb[:-1]} at the {end}"
            yield words, step.replaced(whole, node("where", past, value, whole))
        moves = ((1, 1), (-1, -1)) if wraps else ((1, 0), (-1, 0), (0, -1), (0, 1), (-low, 0))
        for lower, upper in ((low + down, high + up) for down, up in moves):
            words = f"{what} {verb} between {lower} and {upper}, not {low} and {high}"
            yield words, step.replaced(whole, limit.held(lower, upper, wraps))
    for each in (n for n in step.nodes if n.op == "accumulate"):
        for op, words in (("saturate", "saturates once, after the whole sum"), ("wrap", "wraps")):
            once = node(op, each.args[0] + each.args[1], detail=each.detail)
            words = f"the sum of {quoted(each.args[1])} {words}, where it should saturate in turn"
            yield words, step.replaced(each, once)


def widths(step: Step) -> Iterator[Edit]:
    for limit in _limits(step):
        for bits in sorted(range(2, 49), key=lambda n: abs(n - limit.bits)):
            for wraps in (limit.wraps, not limit.wraps) if bits != limit.bits else ():
                words = f"{quoted(limit.value)} {_verb(wraps)} at a width of {bits} bits, "
                words += (
                    "not "
                    if wraps == limit.wraps
                    else f"where it should {_verb(limit.wraps)[:-1]} at "
                )
                found = limit.held(*limit.rails(bits), wraps)
                yield f"{words}{limit.bits}", step.replaced(limit.whole, found)


def signs(step: Step) -> Iterator[Edit]:
    """An input that is extended with the wrong sign, or cut short; a comparison without one."""
    for bits in dict.fromkeys((*step.widths, 32)):
        words = f"it compares with the threshold as unsigned ({bits} bits), so negative values fire"
        yield words, step.comparing(unsigned(step.potential, bits))
    for each in step.leaves():
        name, ends, bits = each.detail, step.range_of(each.detail), step.width_of(each.detail)
        if not ends or not bits:
            continue
        if ends[0] < 0:
            words = f"it reads {name} as unsigned: its sign is not extended from {bits} bits"
            yield words, step.replaced(each, unsigned(each, bits))
            yield (
                f"it takes a negative {name} as 0",
                step.replaced(each, node("maximum", each, ZERO)),
            )
        else:
            words = f"it reads {name} as signed: its top bit of {bits} is taken for a sign"
            yield words, step.replaced(each, node("wrap", each, detail=bits))
        for fewer in range(bits - 1, max(bits - 9, 0), -1):
            cut = node("wrap", each, detail=fewer) if ends[0] < 0 else unsigned(each, fewer)
            yield f"{name} has a width of {fewer} bits, not {bits}", step.replaced(each, cut)


def overflows(step: Step) -> Iterator[Edit]:
    """A value on the way, for which the model has no limit at all."""
    sizes = dict.fromkeys((*step.widths, 32, 16, 8, *(n + k for k in (1, -1) for n in step.widths)))
    values = [n for n in step.nodes if n.op in ("add", "mul", "shl", "dot") and n.leaves]
    for bits in (bits for bits in sizes if 1 < bits < 64):
        for op in ("wrap", "saturate"):
            for value in values:
                words = f"{quoted(value)} {_verb(op == 'wrap')} at a width of {bits} bits"
                yield f"{words}, and needs more", step.replaced(value, node(op, value, detail=bits))
            words = f"every product {_verb(op == 'wrap')} at a width of {bits} bits, and needs more"
            yield words, step.narrowed(("mul", "dot"), op, bits)
            for name in step.states:
                stored = node(op, step.model.step[name], detail=bits)
                words = f"{name} {_verb(op == 'wrap')} at a width of {bits} bits when it is stored"
                yield words, step.with_outputs({name: stored})
