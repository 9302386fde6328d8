"""Options and endings that several subcommands share."""

from __future__ import annotations

import argparse
import os
from pathlib import Path
from typing import Sequence

from snnref.conformance.result import Result
from snnref.conformance.run import EXAMPLES
from snnref.report import record, table
from snnref.spec import UsageError

STATUS = {"pass": 0, "fail": 1, "inconclusive": 3}


def add_declaration(parser: argparse.ArgumentParser, many: bool = False) -> None:
    action, more = ("append", "; may be repeated") if many else ("store", "")
    parser.add_argument("--neuron", action=action, metavar="NAME", help=f"a preset{more}")
    parser.add_argument(
        "--numerics",
        action=action,
        metavar="NAME",
        help=f"fp32, fp16, ipu-fp16, fp16,rounding=stochastic and so on{more}",
    )
    parser.add_argument(
        "--set",
        action="append",
        default=[],
        metavar="NAME=VALUE",
        help="change a field of the neuron (tie=ge) or pin a parameter (beta=0.9)",
    )


def add_cases(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument
    add(
        "--examples",
        type=int,
        default=EXAMPLES,
        metavar="N",
        help="cases to draw, beside the fixed ones",
    )
    add("--seed", type=int, default=0, metavar="N", help="seeds the drawn cases")
    add(
        "--scalars",
        type=names,
        default=(),
        metavar="NAMES",
        help="parameters with one value for the layer, as in beta,threshold",
    )
    add("--neurons", type=int, metavar="N", help="the layer's size, if only one is supported")


def add_reports(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("--json", type=Path, metavar="FILE", help="write the results as JSON")
    parser.add_argument("--html", type=Path, metavar="FILE", help="write a self-contained page")


def names(text: str) -> tuple[str, ...]:
    return tuple(name.strip() for name in text.split(",") if name.strip())


def check_reports(options: argparse.Namespace, *inputs: Path | None) -> None:
    """Refuse at once a report that could not be written, or that would overwrite an input."""
    taken = {os.path.realpath(path) for path in inputs if path}
    for path in filter(None, (options.json, getattr(options, "html", None))):
        parent = next(folder for folder in path.absolute().parents if folder.exists())
        if (
            path.is_dir()
            or not parent.is_dir()
            or not os.access(path if path.exists() else parent, os.W_OK)
        ):
            raise UsageError(f"cannot write {path}")
        if os.path.realpath(path) in taken:
            raise UsageError(f"{path} is named twice; a report would overwrite it")
        taken.add(os.path.realpath(path))


def finish(options: argparse.Namespace, results: Sequence[Result]) -> int:
    print(table.summary(results))
    if options.json:
        record.write_report(options.json, results)
    if options.html:
        from snnref.report.page import write_page  # matplotlib takes a while to load

        write_page(options.html, results)
    return STATUS[record.overall(results)]
