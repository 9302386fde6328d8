"""What may explain a graph's trace: another convention, or a way to misread the graph."""

from __future__ import annotations

import dataclasses
import functools
from typing import Any, Callable, Iterator, Mapping, NamedTuple, Optional

import numpy as np

from snnref.spec.conventions import CONTRARY, CONVENTIONS, OF_NODES, edge_delay
from snnref.spec.graph import Graph
from snnref.spec.graph_nodes import PORT, GraphNode

#: Changes that a platform makes together, so that the search can take them in one stride.
TOGETHER = (
    ("reset=subtract", "reset_at=after_input"),
    ("reset=subtract", "reset_at=twice"),
    ("reset=subtract", "compare=previous"),
    ("reset=subtract", "count=multi"),
    ("reset=subtract", "count=multi", "floor=threshold"),
    ("reset=subtract", "count=multi", "floor=threshold", "the input is added unscaled"),
    ("reset=subtract", "count=multi", "decay=exact"),
    ("reset=subtract", "count=multi", "decay=exact", "the input is added unscaled", "dt is 1"),
    ("reset=subtract", "IF leaks by a factor of 0.9"),
    ("decay=exact", "drive=exact"),
)


class Change(NamedTuple):
    """Attributes:
    words: ``reset=subtract`` for a convention, as ``--set`` takes it, and else a clause.
    slot: changes that share one exclude each other.
    misreads: whether it is no convention. A convention may still be ``contrary`` to NIR.
    """

    words: str
    slot: str
    apply: Callable[[Graph], Graph]
    misreads: bool = False
    contrary: bool = False


def setting(name: str, value: Any) -> Change:
    contrary = (name.rpartition(".")[2], value) in CONTRARY
    return Change(
        f"{name}={value}", name, lambda graph: graph.using({name: value}), False, contrary
    )


def conventions(graph: Graph, node: str = "") -> Iterator[Change]:
    """Every other value of a convention: for the whole graph, or for one node."""
    for name, values in (OF_NODES if node else CONVENTIONS).items():
        for value in (value for value in values if value != graph.choice(name, node)):
            yield setting(f"{node}.{name}" if node else name, value)


def changes(graph: Graph, wrong: str) -> list[Change]:
    """The likeliest first, for a trace in which the node ``wrong`` is the first to fail."""
    found = list(conventions(graph))
    if graph.nodes[wrong].is_neuron and len(graph.neurons) > 1:
        found += conventions(graph, wrong)
    before = graph.upstream([wrong])
    near = [name for name in reversed(graph.order) if name in before][:8]
    for words, misread in _OF_NEURONS.items():
        touched = [name for name in graph.neurons if misread(graph.nodes[name], graph.dt)]
        if touched:
            found.append(_on_nodes(words, words, misread, touched))
        if wrong in touched and len(touched) > 1:
            found.append(_on_nodes(f"in node {wrong}, {words}", words, misread, [wrong]))
    for dt in dict.fromkeys((1e-4, 1e-3, 1.0, graph.dt * 10, graph.dt / 10)):
        if not np.isclose(dt, graph.dt, atol=0):
            stepped = functools.partial(dataclasses.replace, dt=dt)
            found.append(Change(f"dt is {dt:g}", "dt", stepped, True))
    for name in near:
        for wire in graph.wires[name]:
            found.append(setting(edge_delay(wire.source, name), wire.lag + 1))
        for words, misread in _OF_ANY.items():
            if misread(graph.nodes[name], graph.dt):
                found.append(_on_nodes(words.format(graph.title(name)), name, misread, [name]))
        found += _rewirings(graph, name)
    return found


def strides(graph: Graph, offered: list[Change]) -> list[tuple[Change, ...]]:
    """What the search adds at once. A platform may also ignore all that the graph declares."""
    own = [
        setting(name, CONVENTIONS[name.rpartition(".")[2]][0])
        for name in graph.conventions
        if not name.endswith(".delay")
    ]
    together = [tuple(each for each in offered if each.words in words) for words in TOGETHER]
    found = [*((change,) for change in offered), *together]
    if not own:
        return found
    plain = graph.using({each.slot: each.words.rpartition("=")[2] for each in own})
    misreadings = [change for change in offered if change.misreads]
    others = [*conventions(plain), *misreadings]
    again = [tuple(each for each in others if each.words in words) for words in TOGETHER]
    for stride in [(), *again, *((change,) for change in misreadings)]:
        slots = {change.slot for change in stride}
        found.append((*(each for each in own if each.slot not in slots), *stride))
    return found


Misreading = Callable[[GraphNode, float], Optional[GraphNode]]


def _on_nodes(words: str, slot: str, misread: Misreading, names: list[str]) -> Change:
    def apply(graph: Graph) -> Graph:
        changed = {name: misread(graph.nodes[name], graph.dt) for name in names}
        nodes = {name: changed.get(name) or node for name, node in graph.nodes.items()}
        return dataclasses.replace(graph, nodes=nodes)

    return Change(words, slot, apply, misreads=True)


def _taken_as(field: str, value: float) -> Misreading:
    return lambda node, _: _with(node, field, value)


def _with(node: GraphNode, field: str, value: Any) -> GraphNode | None:
    """``None`` if the node has no such field, or has that value already."""
    if field not in node.values or np.allclose(node.values[field], value, 1e-6, 0):
        return None
    return node.changed(**{field: value + 0.0 * node.values[field]})


def _steps(values: Mapping[str, Any], dt: float) -> Any:
    """The r at which a step adds its input as it is."""
    return np.asarray(values.get("tau", values.get("tau_mem", 1)), np.float64) / dt


def _unit_gain(node: GraphNode, dt: float) -> GraphNode | None:
    return _with(node, "r", _steps(node.values, dt))


def _one_gain(node: GraphNode, dt: float) -> GraphNode | None:
    if "r" not in node.values:
        return None
    steps = _steps(node.values, dt)
    return _with(node, "r", np.min(node.values["r"] / steps) * steps)


def _leaking(node: GraphNode, dt: float) -> GraphNode | None:
    if node.kind != "IF":
        return None
    return GraphNode(
        "LIF", node.changed(tau=10 * dt, r=node.values["r"] * 10 * dt, v_leak=0).values
    )


def _leaking_current(node: GraphNode, _: float) -> GraphNode | None:
    leaks = "tau_syn" in node.values and np.any(node.values["v_leak"])
    return node.changed(i_leak=node.values["v_leak"]) if leaks else None


def _swapped(node: GraphNode, _: float) -> GraphNode | None:
    half = _with(node, "tau_syn", node.values.get("tau_mem"))
    return half and half.changed(tau_mem=node.values["tau_syn"])


def _transposed(node: GraphNode, _: float) -> GraphNode | None:
    weight = node.values.get("weight", np.zeros(()))
    square = weight.ndim > 1 and weight.shape[-1] == weight.shape[-2]
    return _with(node, "weight", weight.swapaxes(-1, -2)) if square else None


def _other_pool(node: GraphNode, _: float) -> GraphNode | None:
    other = {"SumPool2d": "AvgPool2d", "AvgPool2d": "SumPool2d"}.get(node.kind)
    return GraphNode(other, node.values) if other else None


def _dropped(node: GraphNode, _: float) -> GraphNode | None:
    return None if node.kind in ("Input", "Output", "Flatten", PORT) else GraphNode(PORT)


_OF_NEURONS: dict[str, Misreading] = {
    "v_reset is ignored": _taken_as("v_reset", 0),
    "v_leak is ignored": _taken_as("v_leak", 0),
    "r is ignored": _taken_as("r", 1),
    "w_in is ignored": _taken_as("w_in", 1),
    "the input is added unscaled": _unit_gain,
    "every neuron has the smallest gain": _one_gain,
    "IF leaks by a factor of 0.9": _leaking,
    "v_leak is added to the current too": _leaking_current,
    "tau_syn and tau_mem are swapped": _swapped,
}
_OF_ANY: dict[str, Misreading] = {
    "{} is dropped": _dropped,
    "{} has lost its bias": _taken_as("bias", 0),
    "the weight of {} is transposed": _transposed,
    "{} mixes up sum and average": _other_pool,
}


def _rewirings(graph: Graph, name: str) -> Iterator[Change]:
    loops = [source for source in graph.sources(name) if (name, source) in graph.edges]
    if graph.nodes[name].is_neuron and len(loops) == 1:
        words = f"the input of node {name} goes through its recurrent weights"
        yield Change(words, f"into {name}", functools.partial(_detour, name, loops[0]), True)
    outputs = [each for each, node in graph.nodes.items() if node.kind == "Output"]
    if len(outputs) == 1 and name not in (outputs[0], *graph.sources(outputs[0])):
        words = f"the output is that of {graph.title(name)}"
        yield Change(words, "output", functools.partial(_cut_short, name, outputs[0]), True)


def _detour(name: str, loop: str, graph: Graph) -> Graph:
    edges = tuple((a, loop if b == name and a != loop else b) for a, b in graph.edges)
    return dataclasses.replace(graph, edges=edges)


def _cut_short(name: str, output: str, graph: Graph) -> Graph:
    edges = (*(edge for edge in graph.edges if edge[1] != output), (name, output))
    return dataclasses.replace(graph, edges=edges)
