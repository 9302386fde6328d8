"""From a backend's record to the graph that judges it, for dense layers and for spike lists.

Each function returns the node that puts out the network's spikes. If the record is malformed, it
says so on the graph's sheet and returns ``None``.
"""

from __future__ import annotations

import math
from typing import Any, Mapping, Sequence

import numpy as np

from snnref.judge import network_bounds as bounds
from snnref.judge import network_nodes as nodes
from snnref.judge.network_nodes import Graph, Node, Part
from snnref.judge.network_sheet import Sheet
from snnref.oracle.network import by_layer
from snnref.oracle.network_parts import DenseMap, DiagonalMap, linear_map
from snnref.oracle.sparse import layer_values
from snnref.spec.network import Dense, MaxPool, Network, Shape, Spiking
from snnref.spec.sparse import SparseLayer, Sparsity, sparse_layers
from snnref.spec.sparse_lists import LIST_FIELDS, SpikeLists
from snnref.spec.training import Arrays


def wire_dense(
    graph: Graph, network: Network, parameters: Arrays, x: np.ndarray, records: Sequence[Arrays]
) -> Node | None:
    """Every layer has recorded both its sides."""
    sheet, values = graph.sheet, by_layer(network, parameters)
    if len(records) != len(network.layers):
        sheet.breach("layers", f"there are {len(records)} records for {len(network.layers)} layers")
        return None
    parts = [Part(f"{index}.", arrays) for index, arrays in enumerate(records)]
    for index, (part, own) in enumerate(zip(parts, values)):
        shapes = {**_dense_shapes(network, index, x.shape[1]), **_gradient_shapes(own)}
        sheet.require(part.prefix, part.arrays, shapes)
    if sheet.violations:
        return None

    master = bounds.master_arithmetic(graph.storage.numerics)
    last = graph.add(nodes.Input(x))
    for index, (layer, part, own) in enumerate(zip(network.layers, parts, values)):
        before, after = network.shapes[index : index + 2]
        if isinstance(layer, Spiking):
            held = index == network.static_layers
            if held:
                last = graph.add(nodes.Hold(), last)
            last = graph.add(nodes.Neurons(part, layer, own, before, wider=held), last)
            continue
        last = graph.add(nodes.Recorded(part, "x", "grad_x" if index else None, before), last)
        if isinstance(layer, MaxPool):
            last = graph.add(nodes.Pool(layer), last)
        else:
            last = graph.add(nodes.Synapses(part, linear_map(layer, before), own, master), last)
        last = graph.add(nodes.Recorded(part, "y", "d_y", after), last)
    return last


def wire_sparse(
    graph: Graph,
    network: Network,
    parameters: Mapping[str, Any],
    x: SpikeLists,
    traces: Any,
    sparsity: Sparsity,
    updates: int,
    backward: bool,
) -> Node | None:
    """Only the neurons are recorded, and their lists feed the next layer and any recurrence."""
    layers, values = sparse_layers(network, sparsity), layer_values(network, parameters)
    if not isinstance(traces, (list, tuple)) or len(traces) != len(layers):
        detail = f"the result must be a list of {len(layers)} dicts, one for each layer"
        graph.sheet.breach("", detail)
        return None
    parts = []
    for index, (layer, own, trace) in enumerate(zip(layers, values, traces)):
        shapes = _sparse_shapes(layer, x.shape[:2], own, backward)
        parts.append(_sparse_part(graph.sheet, f"layer {index} ", trace, shapes))
    if graph.sheet.violations:
        return None

    last = graph.add(nodes.Input(x.spikes()))
    for layer, own, part in zip(layers, values, parts):
        if sparsity.delay:
            last = graph.add(nodes.Delay(), last)
        feedback, recurrent = nodes.Delay(), own.pop("recurrent", None)
        sources = []
        if recurrent is not None:
            linear = DiagonalMap() if recurrent.ndim == 1 else _matrix(layer.size, layer.size)
            loop = nodes.Synapses(
                part, linear, {"recurrent": recurrent}, graph.storage, "recurrent"
            )
            sources.append(graph.add(loop, graph.add(feedback)))
        synapses = nodes.Synapses(part, _matrix(layer.size, layer.inputs), own, graph.storage)
        sources.append(graph.add(synapses, last))
        neurons = graph.add(nodes.Neurons(part, layer.spiking, {}, wider=True), *sources)
        level = sparsity.level(updates) if layer.hidden else -math.inf
        lists = SpikeLists.of(part.arrays, layer.size)
        last = graph.add(nodes.Lists(part, lists, level, sparsity.survivors), neurons)
        if recurrent is not None:
            feedback.listen_to(last)
    return last


def _matrix(outputs: int, inputs: int) -> DenseMap:
    return DenseMap(Dense(outputs), (inputs,))


def _gradient_shapes(values: Arrays) -> dict[str, Shape]:
    return {f"grad_{kind}": value.shape for kind, value in values.items()}


def _neuron_shapes(layer: Spiking, shape: Shape, backward: bool) -> dict[str, Shape]:
    names = ["x", *layer.traces]
    if backward:
        names += ["d_spikes", "grad_x"]
    return dict.fromkeys(names, shape)


def _dense_shapes(network: Network, index: int, batch: int) -> dict[str, Shape]:
    layer, steps = network.layers[index], 1 if index < network.static_layers else network.steps
    before, after = ((steps, batch, *shape) for shape in network.shapes[index : index + 2])
    if isinstance(layer, Spiking):
        return _neuron_shapes(layer, (steps, batch, math.prod(before[2:])), True)
    return {"x": before, "y": after, "d_y": after, **({"grad_x": before} if index else {})}


def _sparse_shapes(
    layer: SparseLayer, lanes: Shape, values: Arrays, backward: bool
) -> dict[str, Shape]:
    return {
        **_neuron_shapes(layer.spiking, (*lanes, layer.size), backward),
        **{name: (*lanes, n) for name, n in zip(LIST_FIELDS, (layer.capacity, 2, 2))},
        **(_gradient_shapes(values) if backward else {}),
    }


def _sparse_part(sheet: Sheet, prefix: str, trace: Any, shapes: Mapping[str, Shape]) -> Part:
    """One layer's trace as arrays. Whatever keeps it from being judged goes on the sheet."""
    if not isinstance(trace, Mapping):
        sheet.breach(f"{prefix}trace", f"is {type(trace).__name__}, not a dict")
        return Part(prefix, {})
    known = len(sheet.violations)
    for name in trace:
        if name not in shapes:
            sheet.breach(f"{prefix}{name}", "is no output of this layer")
    arrays = {name: np.asarray(trace[name]) for name in shapes if name in trace}
    sheet.require(prefix, arrays, shapes)
    if len(sheet.violations) == known:
        flaw = SpikeLists.of(arrays, shapes["x"][-1]).flaw()
        if flaw:
            sheet.breach(prefix + flaw[0], flaw[1], "list")
    return Part(prefix, arrays)
