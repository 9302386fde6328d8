"""What each operation means on whole numbers. This is the oracle's arithmetic.

It works on Python's integers, which have no limit, and looks afterwards whether int64 holds the
result. The judge has its own, in int64.
"""

from __future__ import annotations

import functools
from typing import Any, Callable, Mapping, NamedTuple

import numpy as np

from snnref.spec.errors import UsageError
from snnref.tracing.graph import Node
from snnref.tracing.spelling import spelt

Array = np.ndarray


def unlimited(values: Any) -> Array:
    """An array of Python integers. It has an axis, so that NumPy keeps it an array."""
    return np.atleast_1d(np.asarray(values, np.int64)).astype(object)


def _saturate(bits: int, a: Array) -> Array:
    return np.minimum(np.maximum(a, -(2 ** (bits - 1))), 2 ** (bits - 1) - 1)


def _above(tie: str, a: Array, *_: Array) -> Array:
    return unlimited(a >= 0 if tie == "ge" else a > 0)


def _count(tie: str, e: Array, slope: Array, unit: Array, most: Array) -> Array:
    unit = np.maximum(unit, 1)
    return np.minimum(np.maximum(e // unit + _above(tie, e % unit), 0), most)


def _places(n: Array) -> Array:
    """A longer shift leaves the same of an int64, or overflows as well."""
    return np.minimum(np.maximum(n, 0), 64)


#: Each takes the node's detail, and then its operands.
MEANINGS: dict[str, Callable[..., Any]] = {
    "add": lambda _, a, b: a + b,
    "neg": lambda _, a: -a,
    "mul": lambda _, a, b: a * b,
    "abs": lambda _, a: abs(a),
    "floor": lambda _, a: a,
    "maximum": lambda _, a, b: np.maximum(a, b),
    "above": _above,
    "not": lambda _, a: unlimited(a == 0),
    "where": lambda _, condition, a, b: np.where(condition != 0, a, b),
    "spike": _above,
    "count": _count,
    "dot": lambda transposed, matrix, vector: vector.dot(matrix if transposed else matrix.T),
    "detach": lambda _, a: a,
    "through": lambda _, value, like: value,
    "shr": lambda _, a, n: a >> _places(n),
    "shl": lambda _, a, n: a << _places(n),
    "div": lambda _, a, b: a // np.where(b == 0, 1, b),
    "mod": lambda _, a, b: a % np.where(b == 0, 1, b),
    "and": lambda _, a, b: a & b,
    "or": lambda _, a, b: a | b,
    "xor": lambda _, a, b: a ^ b,
    "invert": lambda _, a: -a - 1,
    "saturate": _saturate,
    "wrap": lambda bits, a: (a + 2 ** (bits - 1)) % 2**bits - 2 ** (bits - 1),
}
#: Where an operation has no value, from its operands, and why.
_UNDEFINED: dict[str, tuple[Callable[..., Any], str]] = {
    "shr": (lambda a, n: n < 0, "shifts by a negative number"),
    "shl": (lambda a, n: n < 0, "shifts by a negative number"),
    "div": (lambda a, b: b == 0, "divides by zero"),
    "mod": (lambda a, b: b == 0, "divides by zero"),
    "count": (lambda e, slope, unit, most: unit < 1, "counts in units that are not positive"),
}
_GROWING = ("add", "neg", "mul", "abs", "dot", "shl", "div")


class _Value(NamedTuple):
    """``faults`` says where there is no value, and why. A branch that is not taken may have one."""

    numbers: Array
    faults: Mapping[str, Array]


class _Step:
    """With ``outer``, the same step as seen by one ``source`` of its products."""

    def __init__(
        self, given: Mapping[str, Any], outer: _Step | None = None, source: int = 0
    ) -> None:
        self.given, self.outer, self.source = given, outer, source
        self.known: dict[Node, _Value] = {}

    def value(self, node: Node) -> _Value:
        if node not in self.known:
            self.known[node] = self._computed(node)
        return self.known[node]

    def _computed(self, node: Node) -> _Value:
        if self.outer and (not node.args or node.op == "accumulate"):
            return self.outer.value(node)
        if not node.args:
            found = self.given[node.detail] if node.op == "leaf" else int(node.detail)
            return _Value(unlimited(found), {})
        if node.op == "accumulate":
            return self._accumulated(node)
        operands = [
            (self.outer if self.outer and node.op == "dot" else self).value(x) for x in node.args
        ]
        numbers = [operand.numbers for operand in operands]
        needed: list[Any] = [True] * len(operands)
        if node.op == "where":
            needed[1:] = numbers[0] != 0, numbers[0] == 0
        faults = _merged(
            *({why: at & n for why, at in x.faults.items()} for x, n in zip(operands, needed))
        )
        if self.outer and node.op == "dot":
            matrix, vector = numbers
            row = matrix[self.source] if node.detail else matrix[:, self.source]
            found = vector[..., [self.source]] * row
        else:
            found = MEANINGS[node.op](node.detail, *numbers)
        if node.op in _UNDEFINED:
            test, why = _UNDEFINED[node.op]
            faults = _merged(faults, {f"{spelt(node)} {why}": test(*numbers)})
        if node.op in _GROWING and not -(2**63) <= found.min() <= found.max() < 2**63:
            beyond = (found < -(2**63)) | (found >= 2**63)
            faults = _merged(faults, {f"{spelt(node)} overflows int64": beyond})
            found = np.where(beyond, 0, found)
        return _Value(found, faults)

    def _accumulated(self, node: Node) -> _Value:
        total, faults = self.value(node.args[0])
        for source in range(np.shape(self.given["x"])[-1]):
            term = _Step(self.given, self, source).value(node.args[1])
            total = _saturate(node.detail, total + term.numbers)
            faults = _merged(faults, term.faults)
        return _Value(total, faults)


def _merged(*faults: Mapping[str, Array]) -> dict[str, Array]:
    found: dict[str, Array] = {}
    for why, at in (item for each in faults for item in each.items() if item[1].any()):
        found[why] = found.get(why, False) | at
    return found


def _evaluate(outputs: Mapping[str, Node], given: Mapping[str, Any]) -> dict[str, Array]:
    step, found = _Step(given), {}
    for name, output in outputs.items():
        numbers, faults = step.value(output)
        if faults:
            raise UsageError(f"{name} has no value on these inputs: {next(iter(faults))}")
        found[name] = numbers.astype(np.int64)
    return found


def function(outputs: Mapping[str, Node]) -> Callable[[Mapping[str, Any]], dict[str, Array]]:
    """Named nodes, as a function from the values of their leaves to their own, in int64."""
    return functools.partial(_evaluate, outputs)
