"""The one table of derivative rules, and the adjoint of a graph."""

from __future__ import annotations

import collections
from typing import Callable, Mapping, Optional, Tuple

from snnref.tracing.graph import ONE, ZERO, Node, constant, node, ordered, total

Shares = Tuple[Optional[Node], ...]


def _dot(y: Node, d: Node, matrix: Node, vector: Node) -> Shares:
    rows, columns = (vector, d) if y.detail else (d, vector)
    return node("outer", rows, columns), node("dot", matrix, d, detail=not y.detail)


#: For y = op(operands), with the gradient d at y: the gradient at each operand.
RULES: dict[str, Callable[..., Shares]] = {
    "add": lambda y, d, a, b: (d, d),
    "neg": lambda y, d, a: (-d,),
    "mul": lambda y, d, a, b: (d * b, d * a),
    "reciprocal": lambda y, d, a: (-(d * y * y),),
    "exp": lambda y, d, a: (d * y,),
    "log": lambda y, d, a: (d * node("reciprocal", a),),
    "sqrt": lambda y, d, a: (d * node("reciprocal", y) * constant(0.5),),
    "tanh": lambda y, d, a: (d * (ONE - y * y),),
    "sigmoid": lambda y, d, a: (d * y * (ONE - y),),
    "abs": lambda y, d, a: (d * (node("side", a) - node("side", -a)),),
    "floor": lambda y, d, a: (),
    "maximum": lambda y, d, a, b: (d * node("side", a - b), d * node("side", b - a)),
    "above": lambda y, d, a: (),
    "not": lambda y, d, a: (),
    "side": lambda y, d, a: (),
    "where": lambda y, d, c, a, b: (None, node("where", c, d, ZERO), node("where", c, ZERO, d)),
    "spike": lambda y, d, e, slope: (d * slope,),
    "count": lambda y, d, e, slope, unit, most: (d * slope,),
    "dot": _dot,
    "detach": lambda y, d, a: (),
    "through": lambda y, d, value, like: (None, d),
    "stored": lambda y, d, a: (d,),
    "derived": lambda y, d, a, error: (d,),
}


def adjoint(seeds: list[tuple[Node, Node]]) -> Mapping[str, Node]:
    """The gradient at each leaf, given the gradient that reaches each of some nodes."""
    arriving: dict[Node, list[Node]] = collections.defaultdict(list)
    for output, gradient in seeds:
        arriving[output].append(gradient)
    gradients: dict[str, Node] = collections.defaultdict(lambda: ZERO)
    for current in reversed(ordered(output for output, _ in seeds)):
        gradient = total(arriving[current])
        if current.op == "leaf":
            gradients[current.detail] = gradient
        elif current.args and gradient is not ZERO:
            shares = RULES[current.op](current, gradient, *current.args)
            for operand, share in zip(current.args, shares):
                arriving[operand] += [share] if share else []
    return gradients
