"""Turning a model into the two recurrences that are replayed: its step, and its adjoint.

A plan is graphs only. In them a state's name is its value one step before, in the order of the
replay, and :func:`now` names what the backend recorded at this step.
"""

from __future__ import annotations

import collections
import dataclasses
import functools
from typing import Iterable, Mapping, NamedTuple

from snnref.tracing import graph
from snnref.tracing.graph import ZERO, Node, Rewriter, leaf, node
from snnref.tracing.model import Model, total_at


def now(name: str) -> str:
    return f"now {name}"


def bare(name: str) -> str:
    """A recorded value without its radius."""
    return f"bare {name}"


def later(name: str) -> str:
    """A value on the tape, at the step after this one."""
    return f"later {name}"


class Anchor(NamedTuple):
    """How a state follows from what the backend recorded.

    Attributes:
        divisors: the constants that this divides by. It is sharp only if they are not small.
        unless: the conditions under which it says nothing.
        partial: whether there can be steps at which it says nothing.
    """

    value: Node
    divisors: tuple[Node, ...] = ()
    unless: tuple[Node, ...] = ()
    partial: bool = False


@dataclasses.dataclass
class Recurrence:
    """Attributes:
    states: how each state is predicted from the step before. ``anchors`` is in order of use.
    outputs: the predictions for what the backend returns at each step.
    """

    states: dict[str, Node]
    anchors: dict[str, Anchor]
    outputs: dict[str, Node]


class Plan:
    """Attributes:
    ties: the spikes as the other tie rule would give them.
    margin: what the firing spike compares with zero.
    tape: the forward values that the backward recurrence reads.
    sums: each step's share of a parameter's gradient. ``starts`` has the starting state's.
    """

    def __init__(
        self,
        model: Model,
        constants: Mapping[str, float],
        recorded: frozenset[str],
        anchored: bool,
    ) -> None:
        self.model, self.names = model, model.signature
        self.plain = graph.values_only(constants)
        self.step = {name: self.plain(output) for name, output in model.step.items()}
        self.steady = frozenset(self.names.parameters)
        self.recorded = recorded.intersection(model.step)
        self.anchored = anchored and "grad_x" in recorded
        self.lowered = Rewriter(_lower)
        self.on_tape = self._with_records()
        self.forward = self._forward(anchored)
        self.tape: dict[str, Node] = {}
        self._kinds: dict[bool, tuple[set[Node], set[Node]]] = {}

    # The forward recurrence

    def _forward(self, anchored: bool) -> Recurrence:
        given = graph.replacing({self.step["spikes"]: leaf(now("spikes"))})
        predicted = {name: self.lowered(given(output)) for name, output in self.step.items()}
        states = {name: predicted[name] for name in self.model.carried}
        trusted = [name for name in states if name in self.recorded]
        anchors = {k: Anchor(leaf(now(k))) for k in trusted if anchored or self.names.is_whole(k)}
        decision = self.lowered(self.on_tape.rebuilt(self.step["spikes"]))
        decide = Rewriter(functools.partial(self._without_radius, frozenset(anchors)))
        self.margin = self.lowered(given(self.plain(self.model.firing.args[0])))
        return Recurrence(states, anchors, {**predicted, "spikes": decide(decision)})

    def _with_records(self) -> Rewriter:
        """Puts what the backend recorded in place of the nodes that it stands for."""
        spikes = self.step["spikes"]
        records = {self.step[k]: leaf(now(k)) for k in sorted(self.recorded) if self.step[k].args}
        silent, reset = graph.replacing({spikes: ZERO}), {}
        for name in sorted(self.recorded - {"spikes"}):
            before = silent(self.step[name])
            if before.args and before not in records:  # as v is h wherever no spike resets it
                reset[before] = leaf(now(name))

        def change(current: Node, rewrite: Rewriter) -> Node | None:
            if current in reset:
                fired = graph.replacing({spikes: records[spikes]})(current)
                return node("either", records[spikes], fired, reset[current], detail=True)
            return records.get(current)

        return Rewriter(change)

    def _without_radius(self, anchors: frozenset[str], margin: Node, _: Rewriter) -> Node | None:
        """Rounding is monotone, so a recorded value needs no radius beside a constant."""
        if margin.op != "margin":
            return None
        parts = [part for part, _ in _summands(margin.args[0])]
        moving = [part for part in parts if not part.leaves <= self.steady]
        if len(moving) != 1 or len(parts) > 2 or any(p.args for p in parts if p not in moving):
            return None
        (value,) = moving
        record = value.args[2] if value.op == "either" else value
        records = {*anchors, *map(now, self.recorded)}
        if record.op != "leaf" or record.detail not in records or self._is_whole(record.detail):
            return None
        exact = leaf(bare(record.detail))
        if value.op == "either":
            exact = node("either", *value.args[:2], exact, detail=False)
        return node("margin", graph.replacing({value: exact})(margin.args[0]), detail=True)

    def _is_whole(self, name: str) -> bool:
        return self.names.is_whole(name.split()[-1])

    @functools.cached_property
    def ties(self) -> Node:
        def flip(current: Node, rewrite: Rewriter) -> Node | None:
            if current.op not in ("above", "count") or all(map(self._is_whole, current.leaves)):
                return None
            other = "gt" if current.detail == "ge" else "ge"
            return node(current.op, *map(rewrite, current.args), detail=other)

        return Rewriter(flip)(self.forward.outputs["spikes"])

    # The backward recurrence

    @functools.cached_property
    def backward(self) -> Backward:
        return Backward(self)

    def kinds(self, backward: bool) -> tuple[set[Node], set[Node]]:
        """The nodes that are whole numbers, and those of them that are 0 or 1."""
        if backward not in self._kinds:
            self._kinds[backward] = self._classified(backward)
        return self._kinds[backward]

    def _classified(self, backward: bool) -> tuple[set[Node], set[Node]]:
        roots = [*self.forward.outputs.values(), self.ties, self.margin]
        roots += [*self.backward.roots(), *self.tape.values()] if backward else []
        own = {"spikes", *self.names.whole}
        leaves = frozenset({*own, *map(now, own)})
        bits = frozenset({"spikes", now("spikes")} if self.names.binary else ())
        whole = graph.whole_nodes(roots, leaves)
        binary = {n for n in whole if graph.is_binary(n, bits)}
        for kind in (whole, binary):
            taped = [name for name, value in self.tape.items() if value in kind]
            kind.update(leaf(each) for name in taped for each in (name, later(name)))
        return whole, binary


@functools.lru_cache(maxsize=512)
def plan_for(
    model: Model, constants: tuple[tuple[str, float], ...], recorded: frozenset[str], anchored: bool
) -> Plan:
    return Plan(model, dict(constants), recorded, anchored)


def _lower(current: Node, rewrite: Rewriter) -> Node | None:
    """Every decision goes through a margin, and a spike loses its surrogate."""
    if current.op in ("above", "side", "spike", "count") and current.args[0].op != "margin":
        op = "above" if current.op == "spike" else current.op
        margin = node("margin", rewrite(current.args[0]), detail=False)
        return node(op, margin, *map(rewrite, current.args[2:]), detail=current.detail)
    return None


def _summands(root: Node, sign: int = 1) -> list[tuple[Node, int]]:
    if root.op == "add":
        return [part for arg in root.args for part in _summands(arg, sign)]
    return _summands(root.args[0], -sign) if root.op == "neg" else [(root, sign)]


class Backward:
    """The adjoint as a recurrence. No backend exposes its adjoints, so the states are our choice.

    They are the gradients that follow from the recorded ``grad_x``, and then as many others as it
    takes to cut every path from one step to the step before.
    """

    def __init__(self, plan: Plan) -> None:
        self.plan, model = plan, plan.model
        gradients = {name: plan.plain(gradient) for name, gradient in model.adjoint.items()}
        idle = [k for k in model.differentiable if k not in model.carried or gradients[k] is ZERO]
        direct = {leaf(total_at(k)): plan.plain(self._cotangent(k)) for k in idle}
        self.gradients = {k: graph.replacing(direct)(g) for k, g in gradients.items()}
        self.totals = {total_at(k): k for k in model.differentiable if k not in idle}
        self.linear = frozenset({*self.totals, *plan.names.cotangents})
        nodes = graph.ordered(self.gradients.values())
        self.uses = collections.Counter(
            [*self.gradients.values(), *(a for n in nodes for a in n.args)]
        )
        self.surrogates = {
            plan.plain(n.args[1])
            for n in graph.ordered(model.step.values())
            if n.op in ("spike", "count")
        }
        self.chain = self._chain()
        self.cuts: dict[Node, str] = {}
        self.sent = {k: self._settled(self.gradients[k], True) for k in self.totals.values()}
        self.predicted = Rewriter(self._predict)

        states = {name: self.predicted(cut) for cut, name in self.cuts.items()}
        outputs = {
            f"grad_{k}": self.predicted(self.gradients[k]) for k in self._own(plan.names.drives)
        }
        self.recurrence = Recurrence(states, self._anchors() if plan.anchored else {}, outputs)
        self.sums = {
            f"grad_{k}": self._settled(self.gradients[k], False)
            for k in self._own(plan.names.parameters)
        }
        self.starts = {f"grad_{name}": ZERO for name in self._own(plan.names.starts)}
        for state, gradient in self.sent.items():
            self.starts[f"grad_{model.start_of(state)}"] += gradient

    def roots(self) -> list[Node]:
        parts = (self.recurrence.states, self.recurrence.outputs, self.sums, self.starts)
        anchors = [n for a in self.recurrence.anchors.values() for n in (a.value, *a.unless)]
        return [*anchors, *(root for part in parts for root in part.values())]

    def _own(self, names: Iterable[str]) -> list[str]:
        return [name for name in names if name in self.plan.names.differentiable]

    def _cotangent(self, name: str) -> Node:
        return ZERO if name in self.plan.model.hidden else leaf(f"d_{name}")

    def _is_linear(self, current: Node) -> bool:
        """Whether it is a gradient, and not a value of the forward pass."""
        return not current.leaves.isdisjoint(self.linear)

    def _chain(self) -> list[Node]:
        """``grad_x``, and each gradient under it that can be solved for in turn."""
        chain = [self.gradients["x"]] if self._is_linear(self.gradients["x"]) else []
        while chain and chain[-1].op in ("add", "neg", "mul", "where"):
            operands = [arg for arg in chain[-1].args if self._is_linear(arg)]
            unknown = [arg for arg in operands if not self._is_known(arg, chain)]
            if len(unknown) != 1 or (len(operands) > 1 and chain[-1].op != "add"):
                break
            chain.append(unknown[0])
        return chain

    def _is_known(self, current: Node, chain: list[Node]) -> bool:
        """Whether all that the next step sends to it follows from the chain."""
        sources = (self.totals[name] for name in current.leaves if name in self.totals)
        return all(self._is_covered(self.gradients[source], chain) for source in sources)

    def _is_covered(self, current: Node, chain: list[Node]) -> bool:
        if current in chain or current.leaves.isdisjoint(self.totals):
            return True
        return bool(current.args) and all(self._is_covered(arg, chain) for arg in current.args)

    def _settled(self, current: Node, sent: bool, shared: bool = False) -> Node:
        """In terms of the states: the next step's if it is ``sent`` back, or else this step's.

        A multiple of a gradient is no state of its own: their errors must cancel in λ − m·λ.
        """
        if not self._is_linear(current):
            return self._taped(current, sent)
        if current.op == "leaf" and current.detail not in self.totals and not sent:
            return current
        shared = shared or current.op == "leaf" or self.uses[current] > 1
        multiple = current.op in ("mul", "neg")
        own = shared and not multiple and not self._is_covered(current, self.chain)
        cut = current in self.chain or own
        if sent and (cut or current.op == "leaf"):
            self.cuts.setdefault(current, f"adjoint {len(self.cuts)}")
        if current in self.cuts:
            name = self.cuts[current]
            return leaf(name if sent else now(name)) + self._cancelled(current, sent)
        if cut and not multiple:  # a kernel may apply a multiple's factors in another order
            return node("stored", self.predicted(current))
        operands = (self._settled(arg, sent, shared and multiple) for arg in current.args)
        return node(current.op, *operands, detail=current.detail)

    def _cancelled(self, current: Node, sent: bool) -> Node:
        """A kernel that selects by u − z·u may work u out twice, and send a gradient down each."""
        ends = current in self.chain[-1:] and current.op == "where"
        if current not in self.chain[:-1] and not ends:
            return ZERO
        below = current.args[2] if ends else self.chain[self.chain.index(current) + 1]
        if current.op == "where" and current.args[2] is below:
            removed = node(
                "where", self._taped(current.args[0], sent), self._settled(below, sent), ZERO
            )
            return node("cancels", removed)
        pair = self._cancelled(below, sent)
        if current.op == "mul" and pair is not ZERO:
            return pair * self._taped(self._other(current, below), sent)
        return pair

    @staticmethod
    def _other(current: Node, operand: Node) -> Node:
        return current.args[current.args[0] is operand]

    def _predict(self, current: Node, _: Rewriter) -> Node | None:
        """In terms of this step's cotangents, and of what the next step sends back."""
        if current.op == "leaf" and current.detail in self.totals:
            name = self.totals[current.detail]
            return self.plan.plain(self._cotangent(name)) + self.sent[name]
        return None if self._is_linear(current) else self._taped(current, False)

    def _anchors(self) -> dict[str, Anchor]:
        found, anchor = {}, Anchor(leaf(now("grad_x")))
        last = max((k for k, cut in enumerate(self.chain) if cut in self.cuts), default=-1)
        for position, current in enumerate(self.chain[: last + 1]):
            if position:
                anchor = self._solved(self.chain[position - 1], current, anchor)
            if current in self.cuts:
                found[self.cuts[current]] = anchor
        return found

    def _solved(self, above: Node, operand: Node, known: Anchor) -> Anchor:
        """The anchor of an operand, from that of the operation above it."""
        if above.op == "neg":
            return known._replace(value=-known.value)
        if above.op == "where":
            condition = self._taped(above.args[0], False)
            masked = condition if above.args[2] is operand else node("not", condition)
            return known._replace(unless=(*known.unless, masked), partial=True)
        other = self.predicted(self._other(above, operand))
        if above.op == "add":
            return known._replace(value=node("stored", known.value - other))
        value = node("stored", known.value * node("reciprocal", other))
        if other.leaves <= self.plan.steady:
            return known._replace(value=value, divisors=(*known.divisors, other))
        return known._replace(value=value, partial=True)

    def _taped(self, value: Node, sent: bool) -> Node:
        """A forward value. A kernel may multiply out its outermost sum, but none further in."""
        plan = self.plan

        def read(current: Node, distribute: bool, surrogate: bool) -> Node:
            if current.leaves <= plan.steady:
                return plan.lowered(current)
            recorded = plan.on_tape(current)
            whole = recorded.op in ("leaf", "either")
            square = len(set(current.args)) < len(current.args)
            if not whole and current.op in ("mul", "neg") and not (surrogate and square):
                return node(current.op, *(read(x, distribute, surrogate) for x in current.args))
            if not whole and current.op == "add" and distribute and not surrogate:
                return graph.total(read(x, False, False) for x in current.args)
            recorded = plan.lowered(recorded)
            recorded = node("surrogate", recorded) if surrogate and not whole else recorded
            names = {known: name for name, known in plan.tape.items()}
            name = names.get(recorded, f"tape {len(names)}")
            plan.tape[name] = recorded
            return leaf(later(name) if sent else name)

        return read(value, True, value in self.surrogates)
