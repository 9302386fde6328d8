"""``--graph`` and ``--dt``, for ``verify`` and ``identify``."""

from __future__ import annotations

import argparse
from pathlib import Path
from typing import Sequence

from snnref.adapters.nir_graphs import from_nir
from snnref.cli import options as shared
from snnref.cli import traces
from snnref.conformance.offline.graph import read_graph_trace, too_few_digits, verify_graph
from snnref.diagnosis.graph import diagnose_graph
from snnref.judge.graph import judge_graph
from snnref.report.record import write_json
from snnref.spec import Numerics, UsageError
from snnref.spec.graph import Graph
from snnref.spec.settings import parse_settings


def add_graph(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument_group(
        "a whole network; --set then names its conventions"
    ).add_argument
    add("--graph", type=Path, metavar="FILE", help="the NIR graph that the trace is of")
    add("--dt", type=float, metavar="STEP", help="the graph's time step, such as 1e-4")


def is_wanted(options: argparse.Namespace) -> bool:
    if options.dt is not None and not options.graph:
        raise UsageError("--dt is the time step of a --graph")
    return bool(options.graph)


def _declared(options: argparse.Namespace, paths: Sequence[Path]) -> tuple[Graph, Numerics]:
    shared.check_reports(options, *paths, options.graph)
    if options.neuron:
        raise UsageError("a graph has its own neurons: give --graph or --neuron, not both")
    graph = from_nir(options.graph, options.dt).using(parse_settings(options.set))
    if not options.numerics:
        raise UsageError(f"{paths[0]} does not say what it holds: give --numerics")
    return graph, Numerics.named(options.numerics)


def verify(options: argparse.Namespace, paths: Sequence[Path]) -> int:
    graph, numerics = _declared(options, paths)
    return shared.finish(options, [verify_graph(graph, paths, numerics, traces.reading(options))])


def identify(options: argparse.Namespace, paths: Sequence[Path]) -> int:
    graph, numerics = _declared(options, paths)
    file, trace = read_graph_trace(graph, paths, numerics, traces.reading(options))
    found = diagnose_graph(graph, trace, numerics)
    lines = found.sentences(graph)
    if not found.fits and not found.doubt:
        judgement = judge_graph(graph, trace, numerics).judgement
        doubt = too_few_digits(graph, file, judgement, numerics)
        if doubt:
            raise UsageError(doubt)
        lines.append(f"the first wrong node: {judgement.violations[0]}")
    print("\n".join([*lines, *file.contents.notes]))
    if options.json:
        write_json(options.json, {"graph": graph.name, **found.as_json(graph), "diagnosis": lines})
    return 0 if found.fits else 3 if found.doubt else 1
