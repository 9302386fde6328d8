"""A graph with its conventions applied: linear maps, delays and models, in fp64.

Arrays are [T, B, ...]. The oracle runs these parts, and the judge puts bounds around them.
"""

from __future__ import annotations

import math
from typing import Any, NamedTuple, Union

import numpy as np

from snnref.models.nir import IN_THE_STEP, node_model
from snnref.oracle.network_parts import DiagonalMap, MatrixMap, WindowMap
from snnref.spec.conventions import MOST_DELAY
from snnref.spec.errors import UsageError
from snnref.spec.graph import Graph
from snnref.spec.graph_nodes import GraphNode
from snnref.tracing.model import Model

Array = np.ndarray


class Linear(NamedTuple):
    """``values`` holds the ``weight``, and the ``bias`` unless it is all zeros."""

    map: Any
    values: dict[str, Array]


class Lag(NamedTuple):
    """Each element is so many ``steps`` late."""

    steps: Array


class Population(NamedTuple):
    """``inputs`` holds the model's parameters and starting state, flat."""

    model: Model
    inputs: dict[str, Array]


#: ``None`` passes its input on.
Part = Union[Linear, Lag, Population, None]


def circuit(graph: Graph) -> dict[str, Part]:
    """Each node's part, in the order of one step."""
    nodes, parts = dict(graph.nodes), {}
    for name in graph.neurons:
        if graph.choice("weights", name) != "float":
            _quantise(graph, nodes, name)
        if graph.choice("bias_at", name) == "membrane" and "tau_syn" in nodes[name].values:
            _move_bias(graph, nodes, name)
    for name in graph.wires:
        try:
            parts[name] = _part(graph, name, nodes[name])
        except UsageError as error:
            raise UsageError(f"{graph.title(name)}: {error}") from None
    return parts


def _synapses_of(graph: Graph, name: str) -> list[str]:
    return [source for source in graph.sources(name) if "weight" in graph.nodes[source].values]


def _quantise(graph: Graph, nodes: dict[str, GraphNode], name: str) -> None:
    """One scale takes the largest weight into a node to 127."""
    weights = {k: _wide(graph.nodes[k].values["weight"]) for k in _synapses_of(graph, name)}
    largest = max((abs(weight).max() for weight in weights.values()), default=0)
    whole = np.rint if graph.choice("weights", name) == "int8_nearest" else np.trunc
    for source, weight in weights.items() if largest else ():
        nodes[source] = nodes[source].changed(weight=whole(weight / largest * 127) * largest / 127)


def _move_bias(graph: Graph, nodes: dict[str, GraphNode], name: str) -> None:
    """The membrane gets the current at which the synapse would have settled."""
    for source in _synapses_of(graph, name):
        if "bias" in nodes[source].values:
            if sum(edge[0] == source for edge in graph.edges) > 1:
                raise UsageError(f"bias_at=membrane needs {graph.title(source)} to feed one node")
            own = nodes[name].values
            bias = np.broadcast_to(_bias(nodes[source]), graph.shapes[source][1])
            settled = _wide(own["r"]) * own["w_in"] * bias.reshape(graph.shapes[name][0])
            nodes[name] = nodes[name].changed(v_leak=own["v_leak"] + settled)
            nodes[source] = nodes[source].changed(bias=0)


def _wide(value: Any) -> Array:
    return np.asarray(value, np.float64)


def _bias(node: GraphNode) -> Array:
    """Shaped to be added to one sample."""
    bias, weight = _wide(node.values.get("bias", 0)), np.shape(node.values["weight"])
    if node.kind.startswith("Conv"):
        return bias.reshape(-1, *[1] * (len(weight) - 2))
    return bias.reshape(weight[:-1] if bias.size == math.prod(weight[:-1]) else -1)


def _part(graph: Graph, name: str, node: GraphNode) -> Part:
    takes, values = graph.shapes[name][0], node.values
    if node.is_neuron:
        return _population(graph, name, node)
    if node.kind == "Delay":
        return Lag(np.broadcast_to(_whole_steps(values["delay"], graph.dt), takes))
    if node.kind == "Scale":
        return Linear(DiagonalMap(), {"weight": _wide(values["scale"])})
    if "kernel_size" in values:
        window = node.window(takes)
        each = 1 / math.prod(window.size) if node.kind == "AvgPool2d" else 1.0
        return Linear(WindowMap(window), {"weight": np.full((takes[0], 1, *window.size), each)})
    if "weight" in values:
        linear = WindowMap(node.window(takes)) if "stride" in values else MatrixMap()
        bias = {"bias": _bias(node)} if _bias(node).any() else {}
        return Linear(linear, {"weight": _wide(values["weight"]), **bias})
    return None


def _whole_steps(delay: Any, dt: float) -> Array:
    steps = _wide(delay) / dt
    # A file may hold the delay in fp32.
    wrong = (steps < 0) | (steps > MOST_DELAY) | (abs(steps - np.rint(steps)) > 2.0**-22 * steps)
    if wrong.any():
        raise UsageError(
            f"a delay of {_wide(delay)[wrong][0]:.7g} is {steps[wrong][0]:.7g} steps of {dt:g}; "
            f"it must be a whole number of them, from 0 to {MOST_DELAY:,}"
        )
    return np.rint(steps).astype(np.int64)


def _population(graph: Graph, name: str, node: GraphNode) -> Population:
    shape, start = graph.shapes[name][0], graph.choice("start", name)
    inputs = {
        "tau" if field == "tau_mem" else field: np.broadcast_to(_wide(value), shape).ravel()
        for field, value in node.values.items()
    }
    if start in graph.nodes[name].values:
        inputs["v0"] = np.broadcast_to(_wide(graph.nodes[name].values[start]), shape).ravel()
    if start == "v_leak" and "i_leak" in inputs:
        inputs["i0"] = inputs["i_leak"]
    units = graph.choice("units", name)
    if units == "input" or (units == "threshold" and node.fires):
        gain = inputs["r"] * graph.dt / inputs.get("tau", 1)
        unit = gain if units == "input" else inputs["v_threshold"]
        if not np.all(unit > 0):
            raise UsageError(f"units={units} needs that unit to be positive")
        for field in {"r", "v_leak", "v_threshold", "v_reset", "v0"}.intersection(inputs):
            inputs[field] = inputs[field] / unit
    model = node_model(node.kind, *(graph.choice(each, name) for each in IN_THE_STEP))
    if not model.signature.binary and not np.all(inputs["v_threshold"] > 0):
        raise UsageError("count=multi needs a positive threshold")
    return Population(model, {**inputs, "dt": np.array(float(graph.dt))})
