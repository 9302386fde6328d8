"""What each operation means, in fp64. This is the oracle's arithmetic; the judge has its own."""

from __future__ import annotations

from typing import Any, Callable, Mapping

import numpy as np

from snnref.tracing.graph import Node, ordered

Array = np.ndarray


def _above(tie: str, a: Array) -> Array:
    return (a >= 0 if tie == "ge" else a > 0) * 1.0


def _count(tie: str, e: Array, slope: Array, unit: Array, most: Array) -> Array:
    nearest = np.rint(e / unit)
    return np.clip(nearest + _above(tie, e - nearest * unit), 0, most)


def _sigmoid(_: Any, a: Array) -> Array:
    tail = np.exp(-abs(a))  # this side cannot overflow
    return np.where(a < 0, tail, 1) / (1 + tail)


#: Each takes the node's detail, and then its operands.
MEANINGS: dict[str, Callable[..., Any]] = {
    "add": lambda _, a, b: a + b,
    "neg": lambda _, a: -a,
    "mul": lambda _, a, b: a * b,
    "reciprocal": lambda _, a: 1 / a,
    "exp": lambda _, a: np.exp(a),
    "log": lambda _, a: np.log(a),
    "sqrt": lambda _, a: np.sqrt(a),
    "tanh": lambda _, a: np.tanh(a),
    "sigmoid": _sigmoid,
    "abs": lambda _, a: abs(a),
    "floor": lambda _, a: np.floor(a),
    "maximum": lambda _, a, b: np.maximum(a, b),
    "above": _above,
    "not": lambda _, a: (a == 0) * 1.0,
    "where": lambda _, condition, a, b: np.where(condition, a, b),
    "side": lambda _, a: (1 + np.sign(a)) / 2,
    "spike": lambda tie, e, slope: _above(tie, e),
    "count": _count,
    "dot": lambda transposed, matrix, vector: vector @ (matrix if transposed else matrix.T),
    "outer": lambda _, rows, columns: rows.T @ columns,
    "detach": lambda _, a: a,
    "through": lambda _, value, like: value,
    "stored": lambda _, a: a,
    "derived": lambda _, a, error: a,
}


class Function:
    """Named nodes, as a function from the values of their leaves to their own."""

    def __init__(self, outputs: Mapping[str, Node]) -> None:
        self.outputs = outputs
        nodes = ordered(outputs.values())
        self.constants = {n: np.float64(n.detail) for n in nodes if n.op == "constant"}
        self.leaves = [n for n in nodes if n.op == "leaf"]
        self.operations = [(n, MEANINGS[n.op]) for n in nodes if n.args]

    def __call__(self, given: Mapping[str, Any]) -> dict[str, Array]:
        values: dict[Node, Any] = {n: given[n.detail] for n in self.leaves}
        values.update(self.constants)
        for current, meaning in self.operations:
            values[current] = meaning(current.detail, *[values[arg] for arg in current.args])
        return {name: values[output] for name, output in self.outputs.items()}
