"""``snnref verify``"""

from __future__ import annotations

import argparse
from pathlib import Path

from snnref.cli import options as shared
from snnref.conformance.offline import MANIFEST, verify_folder, verify_trace
from snnref.spec.settings import parse_settings


def configure(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "path",
        type=Path,
        metavar="TRACE|DIR",
        help="an npz or CSV trace, or a folder from `snnref gen`",
    )
    shared.add_declaration(parser)
    shared.add_reports(parser)


def run(options: argparse.Namespace) -> int:
    path = options.path.parent if options.path.name == MANIFEST else options.path
    shared.check_reports(options, path, path / MANIFEST)
    verify = verify_folder if path.is_dir() else verify_trace
    result = verify(path, options.neuron, options.numerics, parse_settings(options.set))
    return shared.finish(options, [result])
