"""Judging the trace of a NIR graph, from files."""

from __future__ import annotations

import dataclasses
import functools
import math
from pathlib import Path
from typing import Any, Mapping, Sequence

import numpy as np

from snnref.cases.case import Array, Case
from snnref.conformance.offline.trace import WHERE
from snnref.conformance.result import Failure, NodeResult, Result
from snnref.conformance.trial import Trial
from snnref.diagnosis.graph import QUICK, diagnose_graph
from snnref.files.nir_data import is_nir_data, read_nir_data
from snnref.files.reading import Request
from snnref.files.traces import Reading, TraceFile
from snnref.judge.graph import Findings, judge_graph, node_of
from snnref.judge.verdict import FAIL, INCONCLUSIVE, PASS, Judgement, Violation
from snnref.models.nir import node_model
from snnref.spec import Numerics, UsageError
from snnref.spec.graph import Graph
from snnref.spec.signature import Signature


@dataclasses.dataclass(frozen=True, eq=False)
class _Names(Signature):
    """A graph's arrays, for the readers of files. Each is a sequence, of its own node's size."""

    sizes: Mapping[str, int] = dataclasses.field(default_factory=dict)

    @classmethod
    def of(cls, graph: Graph) -> _Names:
        drives = tuple(label for label, (_, what) in graph.arrays.items() if what == "x")
        traces = tuple(label for label in graph.arrays if label not in drives)
        whole = tuple(label for label in traces if graph.arrays[label][1] == "spikes")
        sizes = {k: math.prod(graph.shapes[name][1]) for k, (name, _) in graph.arrays.items()}
        return cls(drives, (), (), traces, whole=whole, sizes=sizes)

    def _has_gradient(self, name: str) -> bool:
        return False

    def shape_of(self, name: str, shape: tuple[int, ...]) -> tuple[int, ...]:
        return (*shape[:2], self.sizes[name])


@dataclasses.dataclass
class GraphResult(Result):
    """``neuron`` is the model of the first wrong neuron node, or else of the first of all."""

    @property
    def hidden(self) -> list[str]:
        return [
            f"{node.name}.{each}" for node in self.nodes if node.reached for each in node.hidden
        ]

    @property
    def missing(self) -> list[str]:
        return [f"{node.name}.{each}" for node in self.nodes for each in node.hidden]

    @property
    def grade(self) -> str:
        if not self.hidden:
            return "full"
        return "spikes only" if all(k.endswith(".spikes") for k in self.outputs) else "hidden state"

    @property
    def title(self) -> str:
        wrong = [n for n in self.nodes if self.failure and n.name == node_of(self.blamed.output)]
        return "".join(f"node {node.name} ({node.kind}) of " for node in wrong) + super().title

    @property
    def blamed(self) -> Violation:
        assert self.failure
        return self.failure.violation

    def details(self) -> list[str]:
        if not self.failure:
            return super().details()
        return [str(self.blamed), *self.failure.diagnosis, *self.notes]


def read_graph_trace(
    graph: Graph, paths: Sequence[Path], numerics: Numerics, reading: Reading
) -> tuple[TraceFile, dict[str, Array]]:
    names, gridded = _Names.of(graph), len(paths) == 1 and is_nir_data(paths[0])
    if gridded:
        contents = read_nir_data(paths[0], Request(names, reading), graph.dt)
        file = TraceFile(paths[0], contents.arrays, {}, names, contents=contents)
    else:
        file = TraceFile.read(paths, names, reading)
    try:
        trace = file.arrays if gridded else file.normalised(numerics)
        records = graph.split(trace)
    except UsageError as error:
        named = str(file.path) in str(error)
        raise UsageError(str(error) if named else f"{file.path}: {error}") from None
    return file, {k: records[graph.arrays[k][0]][graph.arrays[k][1]] for k in trace}


def too_few_digits(graph: Graph, file: TraceFile, found: Judgement, numerics: Numerics) -> str:
    """A doubt, if every violation is within the digits that were printed."""
    labels = {".".join(graph.arrays[label]): label for label in file.arrays}
    for each in found.violations:
        label = labels.get(each.output, "")
        if not max(each.low - each.value, each.value - each.high) <= 1.5 * (
            file.resolution(label, numerics)
        ):
            return ""
    return file.too_few_digits(label, numerics) if found.violations else ""


def verify_graph(
    graph: Graph, paths: Sequence[Path], numerics: Numerics, reading: Reading
) -> GraphResult:
    file, trace = read_graph_trace(graph, paths, numerics, reading)
    findings = judge_graph(graph, trace, numerics)
    found, doubt = findings.judgement, too_few_digits(graph, file, findings.judgement, numerics)
    if doubt:
        found = dataclasses.replace(found, violations=(), doubts=(doubt,))
    steps, batch = next(iter(trace.values())).shape[:2]
    result = GraphResult(
        str(file.path),
        WHERE,
        next((cells.part.model for cells in findings.cells.values()), node_model("I")),
        numerics,
        repr(graph),
        cases=1,
        outputs=found.outputs,
        doubts=[] if found.violations else found.reasons,
        nodes=[_node(graph, findings, found, name, bool(doubt)) for name in graph.order],
    )
    read = f"read {', '.join(trace)} as steps x batch = {steps:,} x {batch:,}; dt is {graph.dt:g}"
    result.notes = [read, *file.contents.notes, *_notes(graph, findings, result)]
    if found.violations:
        result.failure = _failure(graph, findings, trace, result)
        coarse = (label for label in trace if file.resolution(label, numerics))
        result.notes += [file.too_few_digits(label, numerics) for label in coarse]
        result.failure.diagnosis = tuple(_diagnosis(graph, trace, numerics))
    return result


def _node(graph: Graph, findings: Findings, found: Judgement, name: str, vague: bool) -> NodeResult:
    node = graph.nodes[name]
    own = {k.rpartition(".")[2]: v for k, v in found.verdicts.items() if node_of(k) == name}
    verdict = next((each for each in (FAIL, INCONCLUSIVE, PASS) if each in own.values()), "")
    return NodeResult(
        name,
        node.kind,
        graph.shapes[name][1],
        tuple(graph.sources(name)),
        tuple(own),
        tuple(each for each in node.traces if node.is_neuron and each not in own),
        name in findings.reached
        or (node.passes_on and set(graph.sources(name)) <= set(findings.reached)),
        INCONCLUSIVE if verdict == PASS and (found.doubts or vague) else verdict,
    )


def _notes(graph: Graph, findings: Findings, result: GraphResult) -> list[str]:
    lists = {
        "other wrong nodes": list(
            dict.fromkeys(node_of(each.output) for each in findings.judgement.violations)
        )[1:],
        "a step late, as they close a cycle": [f"{a} -> {b}" for a, b in graph.closing],
        "weaker grade, as bounds grow from step to step without": result.hidden,
        "unchecked, as nothing was recorded at or after them": [
            name for name in graph.neurons if name not in findings.reached
        ],
        "never fired, so their reset is unchecked": findings.silent,
    }
    notes = [f"{words}: {', '.join(names)}" for words, names in lists.items() if names]
    if not findings.judgement.violations and not any(c.ties for c in result.outputs.values()):
        notes.append("no exact tie was reached, so > and >= were not told apart")
    return notes


def _failure(
    graph: Graph, findings: Findings, trace: Mapping[str, Array], result: GraphResult
) -> Failure:
    """The case as it was found is the wrong node's own, so that it can be drawn."""
    violation = findings.judgement.violations[0]
    name, _, what = violation.output.rpartition(".")
    shape = (*next(iter(trace.values())).shape[:2], math.prod(graph.shapes[name][1]))
    case = Case(name, {"x": np.broadcast_to(0.0, shape)})
    whole = Trial(case, {}, findings.judgement)
    if name not in findings.cells:
        return Failure(Trial(case, {}, Judgement((Violation("contract"),))), whole)
    cells, own = findings.cells[name], dataclasses.replace(violation, output=what, detail="")
    result.neuron = cells.part.model
    outputs: dict[str, Any] = {"spikes": case.inputs["x"], **cells.records}
    band = functools.partial(cells.band, violation.index[1], violation.index[2])
    return Failure(Trial(case, outputs, Judgement((own,))), whole, band=band)


def _diagnosis(graph: Graph, trace: Mapping[str, Array], numerics: Numerics) -> list[str]:
    found = diagnose_graph(graph, trace, numerics, QUICK, undecided=False)
    if found.fits or found.doubt:
        return found.sentences(graph)
    swapped = {label: array.swapaxes(0, 1) for label, array in trace.items()}
    if len(next(iter(swapped.values()))) > 1 and judge_graph(graph, swapped, numerics).judgement:
        return ["it fits with steps and samples exchanged: give the order of axes with --layout"]
    return ["a short search found no explanation; `snnref identify` searches for longer"]
