"""``snnref verify``"""

from __future__ import annotations

import argparse
from pathlib import Path

from snnref.cli import graphs, traces
from snnref.cli import options as shared
from snnref.conformance.offline import MANIFEST, verify_folder, verify_trace
from snnref.spec.settings import parse_settings


def configure(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "paths",
        nargs="+",
        type=Path,
        metavar="TRACE|DIR",
        help="a trace, in one file, several or a folder of them; or a folder from `snnref gen`, "
        "which the file with the results of its vectors may follow",
    )
    shared.add_declaration(parser)
    traces.add_reading(parser)
    graphs.add_graph(parser)
    shared.add_reports(parser)


def run(options: argparse.Namespace) -> int:
    paths = [path.parent if path.name == MANIFEST else path for path in options.paths]
    if graphs.is_wanted(options):
        return graphs.verify(options, paths)
    shared.check_reports(options, *paths, paths[0] / MANIFEST)
    how = options.neuron, options.numerics, parse_settings(options.set), traces.reading(options)
    if len(paths) <= 2 and (paths[0] / MANIFEST).exists():
        return shared.finish(options, [verify_folder(paths[0], *how, *paths[1:])])
    return shared.finish(options, [verify_trace(paths, *how)])
