"""A node, written much as its author wrote it, for messages."""

from __future__ import annotations

import functools

from snnref.tracing.graph import Node

_SIGNS = {"mul": "*", "shr": ">>", "shl": "<<", "div": "//", "mod": "%"}
_SIGNS.update({"and": "&", "or": "|", "xor": "^", "dot": "@", "add": "+"})
_LONGEST = 56


@functools.lru_cache(maxsize=4096)
def spelt(node: Node) -> str:
    """As deep as a short line allows. What lies deeper is ``...``."""
    texts = (_text(node, depth) for depth in range(5, 0, -1))
    return next((text for text in texts if len(text) <= _LONGEST), _text(node, 1))


def _equal_to_zero(node: Node) -> Node | None:
    """``a - b``, if the node is ``a == b``, which is recorded as ``(a >= b) & (b >= a)``."""
    if node.op != "mul" or any((arg.op, arg.detail) != ("above", "ge") for arg in node.args):
        return None
    one, other = (arg.args[0] for arg in node.args)
    swapped = one.op == other.op == "add" and {-arg for arg in one.args} == set(other.args)
    return one if swapped or -one is other else None


def _text(node: Node, depth: int) -> str:
    op, args = node.op, node.args
    if not args:
        return (
            node.detail
            if op == "leaf"
            else str(int(node.detail) if node.detail % 1 == 0 else node.detail)
        )
    if not depth:
        return "..."

    def operand(arg: Node) -> str:
        text = _text(arg, depth - 1)
        loose = arg.op in (*_SIGNS, "above") or (
            arg.op == "not" and _equal_to_zero(arg.args[0]) is not None
        )
        return f"({text})" if loose and text != "..." else text

    equal = _equal_to_zero(args[0] if op == "not" else node)
    if equal is not None:
        return f"{_text(equal, depth)} {'!=' if op == 'not' else '=='} 0"
    if op == "neg" and args[0].op == "maximum":
        return f"minimum({', '.join(_text(-arg, depth - 1) for arg in args[0].args)})"
    if op in ("neg", "invert", "not"):
        return ("-" if op == "neg" else "~") + operand(args[0])
    if op == "reciprocal":
        return f"1 / {operand(args[0])}"
    if op == "mul" and args[1].op == "reciprocal":
        return f"{operand(args[0])} / {operand(args[1].args[0])}"
    if op == "add":
        left = _text(args[0], depth) if args[0].op == "add" else operand(args[0])
        right = _text(args[1], depth) if args[1].op == "neg" else operand(args[1])
        return f"{left} - {right[1:]}" if right.startswith("-") else f"{left} + {right}"
    if op in _SIGNS:
        return f" {_SIGNS[op]} ".join(map(operand, args[::-1] if node.detail else args))
    if op == "above":
        return f"{_text(args[0], depth)} {'>=' if node.detail == 'ge' else '>'} 0"
    if op in ("spike", "count"):
        return f"spike({_text(args[0], depth - 1)})"
    parts = [_text(arg, depth - 1) for arg in args]
    return f"{op}({', '.join([*parts, *([str(node.detail)] if node.detail else [])])})"
