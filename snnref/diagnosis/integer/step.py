"""What the edits need to know about a step."""

from __future__ import annotations

from typing import Iterator, Mapping, Tuple

from snnref.diagnosis.edits import edited, with_step
from snnref.tracing import graph
from snnref.tracing.graph import ZERO, Node, constant, leaf, node
from snnref.tracing.model import Model
from snnref.tracing.spelling import spelt

#: What the backend does, as a clause, and the model that does that.
Edit = Tuple[str, Model]


def quoted(value: Node) -> str:
    return f"`{spelt(value)}`" if value.args else spelt(value)


def summands(value: Node) -> list[Node]:
    if value.op == "add":
        return [part for arg in value.args for part in summands(arg)]
    return [value]


def unsigned(value: Node, bits: int) -> Node:
    return node("and", value, constant((1 << min(bits, 63)) - 1))


class Step:
    """Attributes:
    potential: what the spike compares with ``level``.
    counters: the states that only count, unless there is a spike.
    widths: the numbers of bits that the step or its ranges mention.
    seen: for an output, the first wrong value that the backend gave.
    """

    def __init__(self, model: Model, seen: Mapping[str, int]) -> None:
        self.model, self.names, self.seen = model, model.signature, seen
        self.nodes = graph.ordered(model.step.values())
        self.spikes, margin = model.step["spikes"], model.firing.args[0]
        subtracts = margin.op == "add" and margin.args[1].op in ("neg", "constant")
        self.potential, self.level = (
            (margin.args[0], -margin.args[1]) if subtracts else (margin, ZERO)
        )
        self.states = [name for name in self.names.states if name != "spikes"]
        self.counters = {k for k in self.states if self.silent(k).leaves <= {k}}
        own = [n.detail for n in self.nodes if n.op in ("saturate", "wrap", "accumulate")]
        own += filter(None, map(self.width_of, self.states))
        self.widths = list(dict.fromkeys(own))

    def silent(self, state: str) -> Node:
        """A state after a step in which there is no spike."""
        return graph.replacing({self.spikes: ZERO})(self.model.step[state])

    def range_of(self, name: str) -> tuple[int, int] | None:
        ends = self.names.ranges.get(f"{name}0" if name in self.states else name)
        return ends and (int(ends[0]), int(ends[1]))

    def width_of(self, name: str) -> int | None:
        ends = self.range_of(name)
        return ends and min(max(ends[1], ~ends[0], 1).bit_length() + (ends[0] < 0), 64)

    def sums(self) -> Iterator[tuple[Node, list[Node]]]:
        """Each sum that is not merely the start of a longer one, with its terms."""
        inner = {arg for n in self.nodes if n.op == "add" for arg in n.args}
        inner -= {*self.model.step.values(), self.potential}
        for each in self.nodes:
            if each.op == "add" and each not in inner and each is not self.model.firing.args[0]:
                yield each, summands(each)

    def replaced(self, old: Node, new: Node) -> Model:
        return edited(self.model, {old: new})

    def with_outputs(self, outputs: Mapping[str, Node]) -> Model:
        return with_step(self.model, {**self.model.step, **outputs})

    def narrowed(self, kinds: tuple[str, ...], op: str, bits: int) -> Model:
        """With every operation of these kinds wrapped or saturated."""

        def change(current: Node, rewrite: graph.Rewriter) -> Node | None:
            return node(op, rewrite.rebuilt(current), detail=bits) if current.op in kinds else None

        rewrite = graph.Rewriter(change)
        return self.with_outputs({k: rewrite(output) for k, output in self.model.step.items()})

    def in_registers(self, other: Model) -> Model:
        """A fault may take a state out of its range, and its register then keeps the low bits."""
        outputs = dict(other.step)
        for name in self.states:
            ends, bits = self.range_of(name), self.width_of(name)
            if ends and bits:
                held = outputs[name]
                outputs[name] = (
                    node("wrap", held, detail=bits) if ends[0] < 0 else unsigned(held, bits)
                )
        return with_step(other, outputs)

    def comparing(self, value: Node) -> Model:
        """The spike looks at this in place of the potential."""
        firing = self.model.firing
        other = node(firing.op, value - self.level, *firing.args[1:], detail=firing.detail)
        return self.replaced(firing, other)

    def leaves(self) -> list[Node]:
        inputs = (*self.names.drives, *self.names.parameters, *self.states)
        return [leaf(k) for k in inputs if k not in self.names.matrices and leaf(k) in self.nodes]
