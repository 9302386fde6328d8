"""Expressions as graphs. Equal expressions are one object, so ``is`` compares them."""

from __future__ import annotations

import weakref
from typing import Any, Callable, Iterable, Mapping

from snnref.spec.signature import exact_number

#: The operations that only an integer model has, and how many operands each takes.
INTEGER = {
    **dict.fromkeys(("shr", "shl", "div", "mod", "and", "or", "xor"), 2),  # as Python's
    "invert": 1,
    "saturate": 1,  # to as many signed bits as its detail says
    "wrap": 1,
    "accumulate": 2,  # a start, and a term that is added for each source in turn, saturating
}
#: Each operation, and how many operands it has.
ARITY = {
    "leaf": 0,  # a named value
    "constant": 0,
    "add": 2,
    "neg": 1,
    "mul": 2,
    "reciprocal": 1,
    "exp": 1,
    "log": 1,
    "sqrt": 1,
    "tanh": 1,
    "sigmoid": 1,
    "abs": 1,
    "floor": 1,
    "maximum": 2,
    "above": 1,  # [a > 0], or [a ≥ 0] if its detail is "ge"
    "not": 1,
    "where": 3,
    "side": 1,  # 1 above zero, 0 below, and anything between at zero
    "spike": 2,  # of a margin, with the surrogate's value; its detail is the tie rule
    "count": 4,  # the same, with the potential that each further spike takes, and the most spikes
    "dot": 2,  # of a matrix and a vector; the detail says whether the matrix is transposed
    "outer": 2,  # a matrix's gradient
    "detach": 1,
    "through": 2,  # the first operand's value, with the second's gradient
    "stored": 1,  # a value that is worked out before it is used: nothing distributes over it
    "derived": 2,  # a constant that a kernel works out, and the error of that in roundings
    **INTEGER,
}
FUNCTIONS = ("reciprocal", "exp", "log", "sqrt", "tanh", "sigmoid", "abs", "floor", "maximum")


class Node:
    """An operation on other nodes. Make one with :func:`node`.

    Attributes:
        detail: a leaf's name, a constant's value, or an operation's setting.
        leaves: the names that it depends on.
    """

    __slots__ = ("op", "args", "detail", "leaves", "__weakref__")

    def __init__(self, op: str, args: tuple[Node, ...], detail: Any) -> None:
        self.op, self.args, self.detail = op, args, detail
        own = [detail] if op == "leaf" else []
        self.leaves: frozenset[str] = frozenset(own).union(*(arg.leaves for arg in args))

    def __add__(self, other: Node) -> Node:
        return node("add", self, other)

    def __neg__(self) -> Node:
        return node("neg", self)

    def __sub__(self, other: Node) -> Node:
        return self + -other

    def __mul__(self, other: Node) -> Node:
        return node("mul", self, other)

    def __reduce__(self) -> tuple[Any, ...]:
        return _interned, (self.op, self.args, self.detail)

    def __repr__(self) -> str:
        if not self.args:
            return str(self.detail)
        return f"{self.op}({', '.join(map(repr, self.args))})"


_known: weakref.WeakValueDictionary[Any, Node] = weakref.WeakValueDictionary()


def _interned(op: str, args: tuple[Node, ...], detail: Any) -> Node:
    found = _known.get((op, args, detail))
    if found is None:
        found = _known[op, args, detail] = Node(op, args, detail)
    return found


def leaf(name: str) -> Node:
    return _interned("leaf", (), name)


def constant(value: float) -> Node:
    """A float, unless only an integer can hold it."""
    number = exact_number(value)
    return _interned("constant", (), float(number) + 0.0 if float(number) == number else number)


ZERO, ONE = constant(0), constant(1)


def node(op: str, *args: Node, detail: Any = None) -> Node:
    """The operation, less what is exact in any arithmetic: adding 0, or multiplying by 0 or 1."""
    return _folded(op, args) or _interned(op, args, detail)


def _folded(op: str, args: tuple[Node, ...]) -> Node | None:
    first = args[0]
    if op == "add" and ZERO in args:
        return args[1] if first is ZERO else first
    if op in ("mul", "dot", "outer") and ZERO in args:
        return ZERO
    if op == "mul" and ONE in args:
        return args[1] if first is ONE else first
    if op == "neg" and first.op == "neg":
        return first.args[0]
    if op == "neg" and first.op == "constant":
        return constant(-first.detail)
    if op == "where" and first.op == "constant":
        return args[1] if first.detail else args[2]
    if op == "where" and args[1] is ZERO and args[2] is ZERO:
        return ZERO
    if op == "reciprocal" and first is ONE:
        return ONE
    if op in ("stored", "detach") and first.op in ("constant", op):
        return first
    if op == "derived" and first in (ZERO, ONE):
        return first
    return None


def total(nodes: Iterable[Node]) -> Node:
    return sum(nodes, ZERO)


def ordered(roots: Iterable[Node]) -> list[Node]:
    """Every node under the roots, each after its operands."""
    found: dict[Node, None] = {}

    def visit(current: Node) -> None:
        if current not in found:
            for arg in current.args:
                visit(arg)
            found[current] = None

    for root in roots:
        visit(root)
    return list(found)


class Rewriter:
    """Rebuilds graphs, with ``change(node, self)`` in place of each node for which that gives one.

    A change sees the node as it was, and calls the rewriter for the operands that it keeps.
    """

    def __init__(self, change: Callable[[Node, Rewriter], Node | None]) -> None:
        self.change = change
        self.done: dict[Node, Node] = {}

    def __call__(self, root: Node) -> Node:
        if root not in self.done:
            self.done[root] = self.change(root, self) or self.rebuilt(root)
        return self.done[root]

    def rebuilt(self, root: Node) -> Node:
        """The same operation, on rewritten operands."""
        return node(root.op, *map(self, root.args), detail=root.detail) if root.args else root


def replacing(replacements: Mapping[Node, Node]) -> Rewriter:
    return Rewriter(lambda current, _: replacements.get(current))


def values_only(constants: Mapping[str, float]) -> Rewriter:
    """Drops what only steers gradients, and puts these constants in place of their leaves."""

    def change(current: Node, rewrite: Rewriter) -> Node | None:
        if current.op == "leaf" and current.detail in constants:
            return constant(constants[current.detail])
        return rewrite(current.args[0]) if current.op in ("detach", "through") else None

    return Rewriter(change)


def is_binary(root: Node, binary: frozenset[str]) -> bool:
    """Whether a node is always 0 or 1, given the leaves that are."""
    if root.op == "leaf":
        return root.detail in binary
    if root.op == "constant":
        return root.detail in (0, 1)
    if root.op == "add":  # 1 − z
        one, other = root.args
        return one is ONE and other.op == "neg" and is_binary(other.args[0], binary)
    if root.op in ("mul", "maximum", "where", "stored", "detach", "through", "surrogate"):
        return all(is_binary(arg, binary) for arg in _carriers(root))
    return root.op in ("above", "not", "spike")


def whole_nodes(roots: Iterable[Node], whole: frozenset[str]) -> set[Node]:
    """The nodes that are always whole numbers, given the leaves that are."""
    closed = ("add", "neg", "mul", "abs", "maximum", "where", "stored", "detach", "through")
    found: set[Node] = set()
    for current in ordered(roots):
        if (
            current.op in ("above", "not", "spike", "count")
            or (current.op == "leaf" and current.detail in whole)
            or (current.op == "constant" and current.detail % 1 == 0)
            or (current.op in closed and found.issuperset(_carriers(current)))
        ):
            found.add(current)
    return found


def _carriers(root: Node) -> tuple[Node, ...]:
    """The operands from which a node's value is made."""
    return {"where": root.args[1:], "through": root.args[:1]}.get(root.op, root.args)
