"""Parameters that a kernel works out from others, such as a gain of 1 − beta."""

from __future__ import annotations

import dataclasses
import inspect
from typing import Any, Callable

from snnref.tracing.eager import Function
from snnref.tracing.graph import Node, constant, leaf, node, replacing
from snnref.tracing.model import Model
from snnref.tracing.trace import checked, run
from snnref.tracing.values import Value, as_node


def arguments_of(function: Callable[..., Any]) -> list[str]:
    """Those that have a default are the function's own affair."""
    parameters = inspect.signature(function).parameters.values()
    return [p.name for p in parameters if p.default is p.empty or p.kind is p.KEYWORD_ONLY]


def expression_of(function: Callable[..., Any]) -> Node:
    """Raises ``UsageError`` if the function cannot be traced."""
    return as_node(run(function, {name: Value(leaf(name)) for name in arguments_of(function)}))


class Formula:
    """An expression as a function of its leaves, which needs no code to be stored or sent."""

    __name__ = "expression"

    def __init__(self, expression: Node, arguments: list[str]) -> None:
        self.expression, self.arguments = expression, arguments
        plain = inspect.Parameter.POSITIONAL_OR_KEYWORD
        self.__signature__ = inspect.Signature([inspect.Parameter(k, plain) for k in arguments])

    def __call__(self, *positional: Any, **named: Any) -> Any:
        given = self.__signature__.bind(*positional, **named).arguments
        if any(isinstance(value, Value) for value in given.values()):
            return Value(
                replacing({leaf(k): as_node(v) for k, v in given.items()})(self.expression)
            )
        return Function({"value": self.expression})(given)["value"]

    def __eq__(self, other: object) -> bool:
        return isinstance(other, Formula) and self.expression is other.expression

    def __hash__(self) -> int:
        return hash(self.expression)

    def __repr__(self) -> str:
        return repr(self.expression)


def formula_of(function: Callable[..., Any]) -> Formula:
    return Formula(expression_of(function), arguments_of(function))


def tied(base: Model, name: str, expression: Node, replace: bool) -> Model:
    """The model in which the gradient at parameter ``name`` flows on into the expression.

    With ``replace``, the expression's own parameters take the place of ``name``. Otherwise
    ``name`` stays an input, whose value the case holds.
    """
    names = base.signature
    spare = {leaf(k): constant(names.neutral(k)) for k in names.spare}
    expression = replacing(spare)(expression)
    new = tuple(sorted(expression.leaves.difference(names.parameters)))
    if replace:
        kept = tuple(k for k in names.parameters if k != name)
        names = dataclasses.replace(names, parameters=(*kept, *new))
    else:
        expression = node("through", leaf(name), expression)
    rewrite = replacing({leaf(name): expression})
    step = {output: rewrite(graph) for output, graph in base.step.items()}
    return checked(dataclasses.replace(base, signature=names, step=step, function=None))
