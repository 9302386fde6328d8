"""Graphs as C++ statements. The brackets keep every operation in the graph's order."""

from __future__ import annotations

import collections
from typing import Iterable, Mapping

import numpy as np

from snnref.tracing.graph import Node, ordered
from snnref.tracing.printing.identifiers import Scope

_CHOICE, _COMPARISON, _SUM, _PRODUCT, _SIGN, _ATOM = range(6)
_LONGEST = 56  # characters, beyond which a part of an expression gets a name

#: Each operation's text, how tightly it binds, and how tightly each operand must.
_FORMS: dict[str, tuple[str, int, tuple[int, ...]]] = {
    "add": ("{} + {}", _SUM, (_SUM, _PRODUCT)),
    "sub": ("{} - {}", _SUM, (_SUM, _PRODUCT)),
    "mul": ("{} * {}", _PRODUCT, (_PRODUCT, _SIGN)),
    "reciprocal": ("1.0f / {}", _PRODUCT, (_SIGN,)),
    "neg": ("-{}", _SIGN, (_ATOM,)),
    "gt": ("{} > {}", _COMPARISON, (_SUM, _SUM)),
    "ge": ("{} >= {}", _COMPARISON, (_SUM, _SUM)),
    "not": ("{} == 0.0f", _COMPARISON, (_SUM,)),
    "where": ("{} ? {} : {}", _CHOICE, (_COMPARISON, _SUM, _SUM)),
    "round": ("stored<T>({})", _ATOM, (_CHOICE,)),
    "maximum": ("maximum({}, {})", _ATOM, (_CHOICE, _CHOICE)),
    "abs": ("std::fabs({})", _ATOM, (_CHOICE,)),
    **{op: (op + "({})", _ATOM, (_CHOICE,)) for op in ("sigmoid", "side")},
    **{
        op: (f"std::{op}({{}})", _ATOM, (_CHOICE,))
        for op in ["exp", "log", "sqrt", "tanh", "floor"]
    },
}

#: The functions that some operations call.
HELPERS = {
    "round": "// What storing a value and loading it again gives.\n"
    "template <typename T> inline float stored(float a) { return float(T(a)); }",
    "maximum": "inline float maximum(float a, float b) { return a < b ? b : a; }",
    "sigmoid": "inline float sigmoid(float a) { return 1.0f / (1.0f + std::exp(-a)); }",
    "side": "// The derivative of maximum(a, 0).\n"
    "inline float side(float a) { return a > 0.0f ? 1.0f : a < 0.0f ? 0.0f : 0.5f; }",
}


class Statements:
    """Gives a name to each value that has a label, is used twice or is long, and inlines the rest.

    Attributes:
        names: the variable that holds a node. The caller enters the leaves.
        lines: where declarations are added.
    """

    def __init__(self, roots: Iterable[Node], labels: Mapping[Node, str], scope: Scope) -> None:
        roots = list(roots)
        self._uses = collections.Counter([*roots, *(x for n in ordered(roots) for x in n.args)])
        self._labels, self._scope, self._unnamed = labels, scope, 0
        self.names: dict[Node, str] = {}
        self.lines: list[str] = []

    def text(self, current: Node, binding: int = _CHOICE, condition: bool = False) -> str:
        """An expression that is a float, unless it is wanted as a ``condition``."""
        if current in self.names:
            return self.names[current]
        if current.op == "constant":
            literal = f"{np.float32(current.detail)!s}f"
            return f"({literal})" if current.detail < 0 and binding == _ATOM else literal
        text, own = self._operation(current)
        if current in self._labels or self._uses[current] > 1 or (len(text) > _LONGEST and binding):
            return self._declare(current, text)
        if own == _COMPARISON and not condition:
            return f"float({text})"
        return text if own >= binding else f"({text})"

    def name(self, current: Node) -> str:
        return self.names.get(current) or self._declare(current, self._operation(current)[0])

    def _operation(self, current: Node) -> tuple[str, int]:
        form, own, bindings = _FORMS[current.op]
        operands = [
            self.text(arg, binding, condition=current.op == "where" and k == 0)
            for k, (arg, binding) in enumerate(zip(current.args, bindings))
        ]
        return form.format(*operands), own

    def _declare(self, current: Node, text: str) -> str:
        self._unnamed += current not in self._labels
        name = self._labels.get(current) or self._scope.fresh(f"t{self._unnamed}")
        self.names[current] = name
        self.lines.append(f"const float {name} = {text};")
        return name
