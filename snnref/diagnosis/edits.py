"""Changing one place in a step's graph."""

from __future__ import annotations

import dataclasses
import itertools
from typing import Callable, Iterator, Mapping, NamedTuple, Sequence

from snnref.tracing import graph
from snnref.tracing.graph import Node
from snnref.tracing.model import Model
from snnref.tracing.spelling import spelt


def with_step(model: Model, step: Mapping[str, Node]) -> Model:
    return dataclasses.replace(model, step=step, function=None, origin=None, choices={})


def edited(model: Model, replacements: Mapping[Node, Node]) -> Model:
    rewrite = graph.replacing(replacements)
    return with_step(model, {name: rewrite(output) for name, output in model.step.items()})


class Site(NamedTuple):
    """Some uses of a value: by these operations, or as these outputs."""

    value: Node
    users: tuple[Node | str, ...]
    everywhere: bool

    def filled(self, step: Mapping[str, Node], other: Node) -> dict[str, Node]:
        """The step with ``other`` in those places."""

        def change(current: Node, rewrite: graph.Rewriter) -> Node | None:
            if current not in self.users:
                return None
            operands = (other if arg is self.value else rewrite(arg) for arg in current.args)
            return graph.node(current.op, *operands, detail=current.detail)

        rewrite = graph.Rewriter(change)
        return {k: other if k in self.users else rewrite(output) for k, output in step.items()}


def valued(node: Node) -> Sequence[Node]:
    """The operands that give a node its value: not a surrogate, and not an error's size."""
    if node.op in ("spike", "count"):
        return node.args[:1] + node.args[2:3]
    return {"derived": node.args[:1], "dot": node.args[1:]}.get(node.op, node.args)


def uses(
    step: Mapping[str, Node], operands: Callable[[Node], Sequence[Node]]
) -> dict[Node, list[Node | str]]:
    """What uses each node that ``operands`` leads to. A node comes after its operands."""
    found: dict[Node, list[Node | str]] = {}

    def visit(current: Node, user: Node | str) -> None:
        if current not in found:
            for operand in dict.fromkeys(operands(current)):
                visit(operand, current)
            found[current] = []
        found[current].append(user)

    for name, output in step.items():
        visit(output, name)
    return found


def sites(used: Mapping[Node, Sequence[Node | str]]) -> Iterator[Site]:
    """Every use of a value at once, each alone, and each two of a few."""
    for value, users in used.items():
        yield Site(value, tuple(users), True)
        for count in (1, 2) if len(users) <= 5 else (1,):
            for some in itertools.combinations(users, count) if count < len(users) else ():
                yield Site(value, some, False)


class Spelling:
    """Nodes in the names of a model. A prime marks a state of the step before.

    What is compared with the threshold is h, unless it has a name of its own.
    """

    def __init__(self, model: Model, step: Mapping[str, Node]) -> None:
        self.plain = graph.values_only({})
        self.outputs = {self.plain(output): name for name, output in step.items() if output.args}
        margin = self.plain(with_step(model, step).firing.args[0])
        taken = (*model.step, *model.signature.inputs)
        if margin.op == "add" and margin.args[0].args and "h" not in taken:
            self.outputs.setdefault(margin.args[0], "h")
        self.states = model.carried
        self.named = graph.Rewriter(self._named)

    def _named(self, current: Node, rewrite: graph.Rewriter) -> Node | None:
        if current in self.outputs:
            return graph.leaf(self.outputs[current])
        if current.op == "leaf" and current.detail in self.states:
            return graph.leaf(f"{current.detail}'")
        return rewrite(current.args[0]) if current.op in ("stored", "derived") else None

    def __call__(self, node: Node | str) -> str:
        if isinstance(node, str):
            return f"the output {node}"
        text = spelt(self.named(self.plain(node)))
        return f"`{text}`" if " " in text else text

    def opened(self, node: Node | str) -> str:
        """As the operation that it is, even if it has a name."""
        if isinstance(node, str) or not self.plain(node).args:
            return self(node)
        return f"`{spelt(self.named.rebuilt(self.plain(node)))}`"

    def user(self, user: Node | str, used: Mapping[Node, Sequence[Node | str]]) -> str:
        """The operation that uses a value, looking past a sign and what changes no value."""
        while isinstance(user, Node) and user.op in ("neg", "through", "stored", "derived"):
            user = used[user][0]
        return self.opened(user)
