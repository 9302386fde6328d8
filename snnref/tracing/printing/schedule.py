"""A model's two passes as stages of elementwise arithmetic, with matrix products between them.

A stage reads places, which are the leaves of its graphs, and then writes places. A place is a
role and a name:

    parameter beta    a value for each neuron
    input x           a drive or a cotangent, at this step
    last v, now v     a state one step before, and a trace at this step
    kept feedback1    a product of the forward pass, which the backward pass reads
    vector feedback1  what a matrix multiplies, and ``product feedback1`` is the result
    later v           the gradient that the next step sent back; it is written for the step before
    output grad_x     a drive's gradient, at this step
    sum beta          a parameter's gradient so far, in each lane

All arithmetic is fp32. Beside the graph's plain operations there are ``sub``, ``gt``, ``ge`` and
``round``, which rounds to the storage format: a step goes on from what the step before stored.
"""

from __future__ import annotations

import dataclasses
from typing import Any, Collection, Iterable, Mapping, NamedTuple

from snnref.spec.errors import Unsupported
from snnref.spec.numerics import FORMATS
from snnref.tracing import graph
from snnref.tracing.graph import ZERO, Node, Rewriter, constant, leaf, node
from snnref.tracing.model import Model, total_at

_ELEMENTWISE = ("add", "neg", "mul", "above", "not", "where", "side", *graph.FUNCTIONS)


def role_and_name(place: str) -> tuple[str, str]:
    role, _, name = place.partition(" ")
    return role, name


class Product(NamedTuple):
    """``product NAME`` = matrix · ``vector NAME``."""

    name: str
    matrix: str
    transposed: bool


class Outer(NamedTuple):
    """A matrix's gradient gains ``vector ROWS`` times ``vector COLUMNS``, for every sample."""

    matrix: str
    rows: str
    columns: str


@dataclasses.dataclass
class Stage:
    """``products`` and ``outers`` follow the writes. ``labels`` has names for some values."""

    writes: dict[str, Node] = dataclasses.field(default_factory=dict)
    products: list[Product] = dataclasses.field(default_factory=list)
    outers: list[Outer] = dataclasses.field(default_factory=list)
    labels: dict[Node, str] = dataclasses.field(default_factory=dict)

    @property
    def reads(self) -> list[str]:
        return [n.detail for n in graph.ordered(self.writes.values()) if n.op == "leaf"]

    @property
    def places(self) -> list[str]:
        return list(dict.fromkeys([*self.reads, *self.writes]))


class Schedule:
    """The stages of one step, ``forward`` and ``backward``.

    Args:
        constants: the parameters and cotangents whose values are compiled in.
        gradients: the inputs to differentiate. With none there is no backward pass.

    Attributes:
        carried: the states through which a gradient goes back in time.
        taped: the traces and products, as the forward pass writes them, that the backward reads.
    """

    def __init__(
        self, model: Model, constants: Mapping[str, float], gradients: Collection[str]
    ) -> None:
        if model.signature.integer:
            raise Unsupported(f"{model.name} is an integer model, and generated kernels are not")
        self.model, self.names, self._constants = model, model.signature, constants
        plain, lower = graph.values_only(constants), Rewriter(self._lower)
        self._step = {name: lower(plain(value)) for name, value in model.step.items()}
        self._traces = {value: name for name, value in reversed(self._step.items()) if value.args}
        # Where a trace is reported after its reset, the value before it is what gets stored.
        silent = graph.replacing({self._step["spikes"]: ZERO})
        compared = graph.ordered([self._step["spikes"]])
        rounded = {*self._traces, *({*map(silent, self._traces)} & {*compared})}
        self._rounded = {n for n in rounded if n.args and not graph.is_binary(n, frozenset())}
        self._dots: dict[Node, str] = {}
        self.forward = self._stages({f"now {k}": v for k, v in self._step.items()}, {}, {})

        self.carried: list[str] = []
        self.backward: list[Stage] = []
        if gradients:
            adjoint = {name: lower(plain(value)) for name, value in model.adjoint.items()}
            self.backward = self._backward(adjoint, gradients)
        read = [role_and_name(place) for stage in self.backward for place in stage.reads]
        taped = [f"{'now' if role == 'last' else role} {name}" for role, name in read]
        self.taped = [p for p in dict.fromkeys(taped) if p.startswith(("now ", "kept "))]
        for role, name in map(role_and_name, self.taped):
            if role == "kept":
                self.forward[-1].writes[f"kept {name}"] = leaf(f"product {name}")

    def _lower(self, current: Node, rewrite: Rewriter) -> Node | None:
        """Leaves become places, and what only the judge reads goes."""
        op, args, names = current.op, current.args, self.names
        if op == "leaf" and current.detail in self.model.carried:
            return leaf(f"last {current.detail}")
        if op == "leaf" and current.detail in (*names.drives, *names.parameters):
            role = "input" if current.detail in names.drives else "parameter"
            return leaf(f"{role} {current.detail}")
        if op == "constant" and abs(current.detail) > FORMATS["fp32"].largest:
            raise Unsupported(f"a generated kernel works in fp32, too narrow for {current.detail}")
        if op in ("stored", "derived"):
            return rewrite(args[0])
        if op == "spike":
            return node("above", rewrite(args[0]), detail=current.detail)
        if op == "count":
            e, unit, most = map(rewrite, (args[0], *args[2:]))
            nearest = node("floor", e * node("reciprocal", unit) + constant(0.5))
            count = nearest + node("above", e - nearest * unit, detail=current.detail)
            capped = node("where", node("above", count - most, detail="gt"), most, count)
            return node("maximum", capped, ZERO)
        if args and op not in (*_ELEMENTWISE, "dot", "outer"):
            raise Unsupported(f"a generated kernel has no floating-point form of {op}")
        return None

    def _backward(self, adjoint: Mapping[str, Node], wanted: Collection[str]) -> list[Stage]:
        model, names = self.model, self.names
        while True:
            totals = {name: self._total(name) for name in model.differentiable}
            seeded = graph.replacing({leaf(total_at(k)): total for k, total in totals.items()})
            gradients = {name: seeded(value) for name, value in adjoint.items()}
            carried = [k for k in model.carried if gradients.get(k, ZERO) is not ZERO]
            if carried == self.carried:
                break
            self.carried = carried
        writes = {f"output grad_{k}": gradients[k] for k in names.drives if k in wanted}
        last = {f"later {name}": gradients[name] for name in carried}
        outers: list[Any] = []
        for name in (name for name in names.parameters if name in wanted):
            if name not in names.matrices:
                writes[f"sum {name}"] = leaf(f"sum {name}") + gradients[name]
            for part in _summands(gradients[name]) if name in names.matrices else ():
                outers.append(Outer(name, f"rows{len(outers) + 1}", f"columns{len(outers) + 1}"))
                last.update((f"vector {k}", v) for k, v in zip(outers[-1][1:], part.args))
        stages = self._stages(writes, last, {v: f"total_{k}" for k, v in totals.items()})
        stages[-1].outers = outers
        return stages

    def _total(self, name: str) -> Node:
        later = leaf(f"later {name}") if name in self.carried else ZERO
        if name in self.model.hidden:
            return later
        value = self._constants.get(f"d_{name}")
        return later + (leaf(f"input d_{name}") if value is None else constant(value))

    def _stages(
        self, early: Mapping[str, Node], late: Mapping[str, Node], labels: Mapping[Node, str]
    ) -> list[Stage]:
        """Each of ``early`` is written as soon as it can be, and ``late`` in the last stage."""
        forward = "now spikes" in early
        known = {dot: leaf(f"kept {name}") for dot, name in self._dots.items()}
        if not forward:
            known.update((value, leaf(f"now {name}")) for value, name in self._traces.items())
        depths: dict[Node, int] = {}

        def depth(current: Node) -> int:
            if current in known or not current.args:
                return 0
            if current not in depths:
                depths[current] = max(map(depth, current.args)) + (current.op == "dot")
            return depths[current]

        stages = [
            Stage() for _ in range(max(map(depth, [ZERO, *early.values(), *late.values()])) + 1)
        ]
        for dot in (n for n in depths if n.op == "dot"):
            name = self._dots[dot] = f"feedback{len(self._dots) + 1}"
            stage = stages[depth(dot) - 1]
            stage.writes[f"vector {name}"] = dot.args[1]
            stage.products.append(Product(name, role_and_name(dot.args[0].detail)[1], dot.detail))
        for place, value in early.items():
            stages[depth(value)].writes[place] = value
        stages[-1].writes.update(late)
        for stage in stages:
            read, tidy = self._reader(known), Rewriter(_tidy)
            traces = [value for value in stage.writes.values() if forward and value in self._traces]
            stage.writes = {place: tidy(read(value)) for place, value in stage.writes.items()}
            named = {**labels, **{value: self._traces[value] for value in traces}}
            stage.labels = {tidy(read(value)): label for value, label in named.items()}
            # Stochastic rounding gives another value each time, so later stages read these.
            known.update((value, leaf(f"now {self._traces[value]}")) for value in traces)
        return stages

    def _reader(self, known: Mapping[Node, Node]) -> Rewriter:
        def change(current: Node, rewrite: Rewriter) -> Node | None:
            if current in known:
                return known[current]
            own = self._dots.get(current)
            value = leaf(f"product {own}") if own else rewrite.rebuilt(current)
            return node("round", value) if current in self._rounded else value

        return Rewriter(change)


def _summands(root: Node) -> list[Node]:
    if root.op == "add":
        return [part for arg in root.args for part in _summands(arg)]
    return [] if root is ZERO else [root]


def _tidy(current: Node, rewrite: Rewriter) -> Node | None:
    """Differences and comparisons, as a person would write them. No value changes."""
    if current.op not in ("add", "above"):
        return None
    a, *others = map(rewrite, current.args)
    if current.op == "above":
        sides = {"sub": a.args, "add": (*a.args[:1], *(-arg for arg in a.args[1:]))}
        return node(current.detail, *sides.get(a.op, (a, ZERO)))
    (b,) = others
    a, b = (b, a) if a.op == "neg" and b.op != "neg" else (a, b)
    negative = b.op == "neg" or (b.op == "constant" and b.detail < 0)
    return node("sub", a, -b) if negative else a + b


def is_steady(current: Node) -> bool:
    """Whether it is the same at every step and for every sample."""
    return all(place.startswith("parameter ") for place in current.leaves)


def steady_parts(roots: Iterable[Node]) -> list[Node]:
    """The largest expressions of parameters alone, which are worth working out once."""
    roots = list(roots)
    used = [*roots, *(x for n in graph.ordered(roots) if not is_steady(n) for x in n.args)]
    return [n for n in dict.fromkeys(used) if n.args and n.leaves and is_steady(n)]
