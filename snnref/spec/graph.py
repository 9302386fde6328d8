"""A NIR graph with a time step and conventions: all that is needed to run it. No arithmetic."""

from __future__ import annotations

import dataclasses
import functools
import math
import numbers
from typing import Any, Iterable, Mapping, NamedTuple, Sequence, Tuple

import numpy as np

from snnref.spec import conventions
from snnref.spec.errors import UsageError, unknown
from snnref.spec.graph_nodes import GraphNode, Shape, squeezed
from snnref.spec.network import MOST_ELEMENTS
from snnref.spec.signature import real_array

Edge = Tuple[str, str]
MOST_NODES = 1000


class Wire(NamedTuple):
    """An edge, seen from its target.

    Attributes:
        lag: how many steps late it is.
        rest: whether it starts with what its source puts out at rest, and not with zero.
    """

    source: str
    lag: int = 0
    rest: bool = False


@dataclasses.dataclass(frozen=True, eq=False)
class Graph:
    """A network that :func:`snnref.from_nir` read. ``simulate`` and ``judge_trace`` take it.

    Attributes:
        nodes: by name. Those of a nested graph are named ``outer.inner``.
        edges: a node's input is the sum of what its sources put out.
        dt: the time step, in the unit of the time constants.
        conventions: by names such as ``reset``, ``NODE.reset`` and ``SOURCE:TARGET.delay``.
    """

    nodes: Mapping[str, GraphNode]
    edges: tuple[Edge, ...]
    dt: float
    conventions: Mapping[str, Any] = dataclasses.field(default_factory=dict)
    name: str = "graph"

    def __post_init__(self) -> None:
        if not isinstance(self.dt, numbers.Real) or not 0 < self.dt < math.inf:
            raise UsageError(f"dt is a positive number, such as 1e-4, not {self.dt!r}")
        if len(self.nodes) > MOST_NODES:
            raise UsageError(f"it has {len(self.nodes):,} nodes, and the limit is {MOST_NODES:,}")
        for edge in self.edges:
            for end in (end for end in edge if end not in self.nodes):
                raise unknown(f"node in the edge {edge[0]} -> {edge[1]}:", end, self.nodes)
            if self.edges.count(edge) > 1:
                raise UsageError(f"it has the edge {edge[0]} -> {edge[1]} twice")
            if self.nodes[edge[1]].kind == "Input":
                raise UsageError(f"the edge {edge[0]} -> {edge[1]} leads into an Input")
        if not self.inputs:
            raise UsageError("it has no Input node")
        for name in sorted(set(self.nodes).difference(self.order)):
            raise UsageError(f"no path leads from an Input to {self.title(name)}")
        settled = {
            name: conventions.checked(name, value, self.neurons, list(self.edges))
            for name, value in self.conventions.items()
        }
        object.__setattr__(self, "conventions", settled)
        self.shapes  # noqa: B018

    def __repr__(self) -> str:
        chosen = ", ".join(f"{name}={value}" for name, value in self.conventions.items())
        return f"{self.name} with {chosen}" if chosen else self.name

    def using(self, changes: Mapping[str, Any]) -> Graph:
        """The same graph, with these conventions changed."""
        kept = {k: v for k, v in self.conventions.items() if k.rpartition(".")[2] not in changes}
        return dataclasses.replace(self, conventions={**kept, **changes})

    def choice(self, convention: str, node: str = "") -> str:
        shared = self.conventions.get(convention, conventions.CONVENTIONS[convention][0])
        return self.conventions.get(f"{node}.{convention}", shared)

    def title(self, name: str) -> str:
        return f"node {name} ({self.nodes[name].kind})"

    @property
    def inputs(self) -> list[str]:
        return sorted(name for name, node in self.nodes.items() if node.kind == "Input")

    @property
    def neurons(self) -> list[str]:
        return [name for name in self.order if self.nodes[name].is_neuron]

    def sources(self, name: str) -> list[str]:
        return sorted(source for source, target in self.edges if target == name)

    @functools.cached_property
    def order(self) -> list[str]:
        """The nodes from the inputs on, each after all its sources but those on its own cycle."""
        return _depth_first(self.inputs, self.edges)

    @functools.cached_property
    def wires(self) -> dict[str, list[Wire]]:
        """What feeds each node, in an order in which one step can be computed."""
        lags = {edge: self._chosen_lag(*edge) for edge in self.edges}
        waits = [edge for edge in self.edges if not lags[edge] and not self.fires_first(edge[0])]
        order = _depth_first(self.order, waits)
        place, rest = {name: k for k, name in enumerate(order)}, self.choice("feedback") == "rest"

        def wire(source: str, target: str) -> Wire:
            closes = (source, target) in waits and place[source] >= place[target]
            return Wire(source, 1, rest) if closes else Wire(source, lags[source, target])

        return {name: [wire(source, name) for source in self.sources(name)] for name in order}

    @property
    def closing(self) -> list[Edge]:
        """The edges that are a step late because they close a cycle."""
        late = [(wire.source, name) for name in self.wires for wire in self.wires[name] if wire.lag]
        return [edge for edge in late if not self._chosen_lag(*edge)]

    def fires_first(self, name: str) -> bool:
        """Whether a node's spikes follow from the step before, so that no cycle waits for them."""
        return self.nodes[name].fires and self.choice("compare", name) == "previous"

    def _chosen_lag(self, source: str, target: str) -> int:
        node, delay = self.nodes[source], self.choice("delay")
        late = delay != "cycles" if node.kind == "Input" else delay == "spikes" and node.fires
        return self.conventions.get(conventions.edge_delay(source, target), int(late))

    @functools.cached_property
    def shapes(self) -> dict[str, tuple[Shape, Shape]]:
        """What each node takes and gives, for one sample at one step."""
        found: dict[str, tuple[Shape, Shape]] = {}
        for name in self.order:
            offered = next((found[each][1] for each in self.sources(name) if each in found), ())
            try:
                self.nodes[name].check()
                found[name] = self.nodes[name].shapes(offered)
                if math.prod(found[name][1]) > MOST_ELEMENTS:
                    raise UsageError(f"it puts out over {MOST_ELEMENTS:,} values at each step")
            except UsageError as error:
                raise UsageError(f"{self.title(name)}: {error}") from None
        for source, target in self.edges:
            gives, takes = found[source][1], found[target][0]
            if squeezed(gives) != squeezed(takes):
                raise UsageError(
                    f"{self.title(target)} takes {list(takes)}, "
                    f"but {self.title(source)} gives it {list(gives)}"
                )
        return found

    def upstream(self, names: Iterable[str]) -> set[str]:
        """These nodes, and all from which a path leads to one."""
        return set(_depth_first(list(names), [(b, a) for a, b in self.edges]))

    @functools.cached_property
    def arrays(self) -> dict[str, tuple[str, str]]:
        """The names that a trace may hold, each with its node and what it is of that node."""
        found = {f"{k}.{each}": (k, each) for k in self.order for each in self.nodes[k].traces}
        for name in (name for name in self.order if not self.nodes[name].is_neuron):
            found[f"{name}.spikes"] = (name, self.nodes[name].traces[0])
        return {"x": (self.inputs[0], "x"), **found} if len(self.inputs) == 1 else found

    def split(self, trace: Mapping[str, Any]) -> dict[str, dict[str, np.ndarray]]:
        """A trace by node, checked. Each array is [steps, batch, *the node's shape]."""
        found: dict[str, dict[str, np.ndarray]] = {}
        lanes: dict[str, Shape] = {}
        for label, value in trace.items():
            if label not in self.arrays:
                raise unknown("array", label, self.arrays)
            name, what = self.arrays[label]
            array = self._shaped(label, real_array(label, value), self.shapes[name][1])
            if what == "x" and not np.isfinite(array).all():
                raise UsageError(f"the input {label} holds NaN or infinity")
            if not np.array_equal(found.setdefault(name, {}).setdefault(what, array), array, True):
                raise UsageError(f"{label} is given twice, under two names, with other values")
            lanes[label] = array.shape[:2]
        for name in (name for name in self.inputs if name not in found):
            raise UsageError(f"there is no input {'x' if 'x' in self.arrays else name + '.x'}")
        steps, batch = found[self.inputs[0]]["x"].shape[:2]
        for label in (label for label in lanes if lanes[label] != (steps, batch)):
            raise UsageError(
                f"{label} has {lanes[label][0]} steps of {lanes[label][1]} samples, "
                f"but the input has {steps} of {batch}"
            )
        return found

    @staticmethod
    def _shaped(label: str, array: np.ndarray, shape: Shape) -> np.ndarray:
        """A sample may be flat, and a single sample needs no axis."""
        forms = (squeezed(shape), squeezed((math.prod(shape),)))
        for axes in (2, 1):
            if array.size and array.ndim >= axes and squeezed(array.shape[axes:]) in forms:
                return array.reshape(len(array), -1, *shape)
        wanted = ", ".join(["steps", "batch", *map(str, shape)])
        raise UsageError(f"{label} has shape {list(array.shape)}, not [{wanted}]")


def _depth_first(roots: Sequence[str], edges: Iterable[Edge]) -> list[str]:
    """Reverse postorder, in which only an edge that closes a cycle leads backwards."""
    targets: dict[str, list[str]] = {}
    for source, target in sorted(edges):
        targets.setdefault(source, []).append(target)
    path: list[str] = []
    seen, finished, waiting = set(), [], [iter(roots)]
    while waiting:
        name = next((each for each in waiting[-1] if each not in seen), None)
        if name is None:
            waiting.pop()
            finished += [path.pop()] if path else []
        else:
            seen.add(name)
            path.append(name)
            waiting.append(iter(targets.get(name, ())))
    return finished[::-1]
