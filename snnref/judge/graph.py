"""Judging a NIR graph: each recorded node, on the nearest records upstream of it."""

from __future__ import annotations

import dataclasses
from typing import Any, Mapping, NamedTuple

import numpy as np

from snnref.judge import graph_nodes as timed
from snnref.judge import network_nodes as network
from snnref.judge.arithmetic import Rounded
from snnref.judge.exact import Exact
from snnref.judge.network_sheet import Sheet
from snnref.judge.verdict import Judgement, Violation
from snnref.oracle.circuit import Lag, Linear, Part, Population, circuit
from snnref.oracle.graph import Records
from snnref.spec import Numerics, UsageError
from snnref.spec.graph import Graph
from snnref.spec.network import network_numerics


class Findings(NamedTuple):
    """Attributes:
    judgement: its outputs are named ``NODE.spikes`` and so on, and the first wrong node is first.
    reached: the nodes that the records depend on. ``silent`` are those of them that never fired.
    cells: the neuron nodes among them, as they were judged.
    """

    judgement: Judgement
    reached: list[str]
    silent: list[str]
    cells: dict[str, timed.Cells]


def judge_graph(graph: Graph, trace: Mapping[str, Any], numerics: str | Numerics) -> Findings:
    """Ask whether each recorded step of each node is a legal rounding of its equations."""
    numerics, parts = network_numerics(numerics, UsageError), circuit(graph)
    records = at_their_sources(graph, graph.split(trace))
    reached = graph.upstream(name for name in records if name not in graph.inputs)
    parts = {name: part for name, part in parts.items() if name in reached}
    bounded, proving = (network.Graph(kind(numerics), Sheet()) for kind in (Rounded, Exact))
    cells, proofs = (_wired(each, graph, parts, records) for each in (bounded, proving))
    for name in cells:
        cells[name].proof = proofs[name]
    try:
        with np.errstate(all="ignore"):
            for name in (name for name in cells if proofs[name].is_hidden):
                proofs[name].inferred(slice(0, proofs[name].shape[0]))
        bounded.replay(backward=False)
    except RecursionError:
        raise UsageError(f"{graph.name} is too deep to judge: record more of its nodes") from None

    found = bounded.sheet.judgement()
    firing = [name for name in cells if graph.nodes[name].fires]
    silent = [name for name in firing if not cells[name].fired]
    judgement = dataclasses.replace(
        found,
        violations=tuple(sorted(found.violations, key=lambda each: _rank(graph, each))),
        doubts=tuple(_doubts(graph, records, found, bool(firing) and firing == silent)),
        advice={name: _advice(graph, cells, name) for name in found.blind_outputs},
    )
    return Findings(judgement, list(parts), silent, cells)


def node_of(output: str) -> str:
    return output.rpartition(".")[0]


def at_their_sources(graph: Graph, records: Records) -> Records:
    """A record of an Output that only repeats a neuron node is a record of that node."""
    found = {name: dict(own) for name, own in records.items()}
    for name in (name for name in records if "y" in records[name]):
        origin = name
        while graph.nodes[origin].passes_on and [w.lag for w in graph.wires[origin]] == [0]:
            origin = graph.wires[origin][0].source
        what = graph.nodes[origin].traces[0]
        if graph.nodes[origin].is_neuron and what not in found.get(origin, {}):
            array = found.pop(name)["y"]
            shape = (*array.shape[:2], *graph.shapes[origin][1])
            found.setdefault(origin, {})[what] = array.reshape(shape)
    return found


def _wired(
    judged: network.Graph, graph: Graph, parts: Mapping[str, Part], records: Records
) -> dict[str, timed.Cells]:
    """Adds every part to the network judge's graph, and returns the neuron nodes."""
    lanes = records[graph.inputs[0]]["x"].shape[:2]
    first: dict[str, network.Node] = {}
    last: dict[str, network.Node] = {}
    for name, part in parts.items():
        own, shape, node = (
            records.get(name, {}),
            (*lanes, *graph.shapes[name][1]),
            graph.nodes[name],
        )
        chain: list[network.Node] = []
        if isinstance(part, Population):
            cyclic = name in graph.upstream(graph.sources(name))
            chain.append(timed.Cells(shape, name, part, own, node.traces[0], cyclic))
        elif node.kind == "Input":
            chain.append(timed.Given(own["x"]))
        else:
            if isinstance(part, Linear):
                unrecorded = network.Part("", {})
                chain.append(network.Synapses(unrecorded, part.map, part.values, judged.storage))
            if isinstance(part, Lag):
                chain.append(timed.Lags(shape, part.steps))
            chain.append(timed.Tap(shape, f"{name}.y", own.get("y")))
        first[name] = judged.add(chain[0])
        last[name] = judged.add(chain[1], chain[0]) if chain[1:] else chain[0]
    for name in parts:
        for wire in graph.wires[name]:
            edge = timed.Edge((*lanes, *graph.shapes[name][0]), wire)
            first[name].listen_to(judged.add(edge, last[wire.source]))
    return {name: node for name, node in first.items() if isinstance(node, timed.Cells)}


def _rank(graph: Graph, violation: Violation) -> tuple[int, ...]:
    """Upstream first, and on a cycle the earliest step: a wrong record misleads its targets."""
    name, order = node_of(violation.output), list(graph.wires)
    cycle = [each for each in graph.upstream([name]) if name in graph.upstream([each])]
    return min(map(graph.order.index, cycle)), violation.index[0], order.index(name)


def _doubts(graph: Graph, records: Records, found: Judgement, silent: bool) -> list[str]:
    outputs = [array for own in records.values() for what, array in own.items() if what != "x"]
    if not found.outputs:
        return ["the trace records no node, so nothing was judged"]
    if silent:
        return ["no node is known to have fired, so the trace shows nothing of firing or the reset"]
    if not any(array.any() for array in outputs):
        return ["every record is all zeros, which shows nothing sharply"]
    if not any(coverage.sharp for coverage in found.outputs.values()):
        return ["no recorded value was judged sharply"]
    if len(outputs[0]) == 1:
        return ["one step shows nothing of the decay; the axes were read as [steps, batch, ...]"]
    return []


def _advice(graph: Graph, cells: Mapping[str, timed.Cells], output: str) -> str:
    name = node_of(output)
    hidden = [k for k in cells if k in graph.upstream([name]) and cells[k].is_hidden]
    absent = [f"{k}.{cells[k].puts_out}" for k in hidden]
    if name in cells and not absent:
        absent = [f"{name}.{k}" for k in graph.nodes[name].traces if k not in cells[name].records]
    if absent:
        return f"record {' and '.join(absent)} too, or judge fewer steps"
    return "its values overflow, are too small, or cancel too much, for this format"
