"""A graph in fp64, one step after another."""

from __future__ import annotations

import math
from typing import Any, Collection, Dict, Mapping

import numpy as np

from snnref.oracle.circuit import Lag, Linear, Population, circuit
from snnref.oracle.model import Cells
from snnref.spec.errors import UsageError
from snnref.spec.graph import Graph

Array = np.ndarray
#: A trace by node, as :meth:`Graph.split` gives it.
Records = Dict[str, Dict[str, Array]]


def simulate_graph(graph: Graph, inputs: Mapping[str, Any]) -> dict[str, Array]:
    """Every neuron node's traces, and what each Output receives."""
    given = graph.split(inputs)
    for name in (name for name in given if name not in graph.inputs):
        raise UsageError(f"{graph.title(name)} is no Input, so simulate takes nothing for it")
    wanted = [k for k in graph.order if graph.nodes[k].is_neuron or graph.nodes[k].kind == "Output"]
    found = run_graph(graph, given, wanted)
    return {f"{name}.{each}": array for name in wanted for each, array in found[name].items()}


def run_graph(graph: Graph, given: Records, wanted: Collection[str]) -> Records:
    """The traces of the ``wanted`` nodes. Whatever is ``given`` is passed on in place of theirs."""
    steps, batch = given[graph.inputs[0]]["x"].shape[:2]
    run = _Run(graph, batch, graph.upstream(wanted))
    found = {
        name: {k: np.empty((steps, *run.gives[name])) for k in graph.nodes[name].traces}
        for name in wanted
    }
    with np.errstate(all="ignore"):
        for t in range(steps):
            for name in run.early:
                run.fire(name, t, given.get(name, {}).get("spikes"))
            for name in run.parts:
                values = run.step(name, t)
                for each, array in found.get(name, {}).items():
                    array[t] = values[each].reshape(run.gives[name])
                run.keep(name, t, values, {k: a[t] for k, a in given.get(name, {}).items()})
    return found


class _Run:
    """``said[name][t]`` is what a node put out, for as long as another can still hear it."""

    def __init__(self, graph: Graph, batch: int, needed: Collection[str]) -> None:
        self.graph = graph
        self.parts = {name: part for name, part in circuit(graph).items() if name in needed}
        self.takes = {name: (batch, *graph.shapes[name][0]) for name in self.parts}
        self.gives = {name: (batch, *graph.shapes[name][1]) for name in self.parts}
        self.cells = {
            name: Cells(part.model, part.inputs, (batch, math.prod(self.gives[name][1:])))
            for name, part in self.parts.items()
            if isinstance(part, Population)
        }
        self.states = {name: cells.start() for name, cells in self.cells.items()}
        self.memory = 1 + max((w.lag for wires in graph.wires.values() for w in wires), default=0)
        self.said: dict[str, dict[int, Array]] = {name: {} for name in self.parts}
        self.queued: dict[str, dict[int, Array]] = {name: {} for name in self.parts}
        self.early = [name for name in self.parts if graph.fires_first(name)]
        self.rest = {name: np.zeros(shape) for name, shape in self.gives.items()}
        for name in (
            k for k, part in self.parts.items() if not isinstance(part, (Population, Lag))
        ):
            x = np.zeros(self.takes[name])
            for wire in (wire for wire in graph.wires[name] if not wire.lag):
                x = x + self.rest[wire.source].reshape(x.shape)
            self.rest[name] = self._stateless(name, x)

    def fire(self, name: str, t: int, given: Array | None) -> None:
        """The spikes of a node that does not wait for its input."""
        own = self.cells[name].step(self.states[name], {"x": 0.0})["spikes"]
        self.said[name][t] = own if given is None else given[t]

    def step(self, name: str, t: int) -> dict[str, Array]:
        part, x = self.parts[name], np.zeros(self.takes[name])
        for source, lag, rest in self.graph.wires[name]:
            if t >= lag or rest:
                heard = self.said[source][t - lag] if t >= lag else self.rest[source]
                x = x + heard.reshape(x.shape)
        if isinstance(part, Population):
            return self.cells[name].step(self.states[name], {"x": x.reshape(len(x), -1)})
        if isinstance(part, Lag):
            queue = self.queued[name]
            for lag in np.unique(part.steps).tolist():
                queue[t + lag] = np.where(part.steps == lag, x, queue.get(t + lag, 0))
            return {"y": queue.pop(t, np.zeros(x.shape))}
        return {self.graph.nodes[name].traces[0]: self._stateless(name, x)}

    def _stateless(self, name: str, x: Array) -> Array:
        part = self.parts[name]
        if isinstance(part, Linear):
            return part.map.apply(x[None], part.values["weight"])[0] + part.values.get("bias", 0)
        return x.reshape(self.gives[name])

    def keep(self, name: str, t: int, values: dict[str, Array], given: dict[str, Array]) -> None:
        for each, array in given.items():
            values[each] = array.astype(np.float64).reshape(values[each].shape)
        self.states[name] = values
        self.said[name][t] = values[self.graph.nodes[name].traces[0]]
        self.said[name].pop(t - self.memory, None)
