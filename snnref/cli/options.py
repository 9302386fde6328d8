"""Options and endings that several subcommands share."""

from __future__ import annotations

import argparse
import functools
import os
from pathlib import Path
from typing import Any, Sequence

from snnref._accept_flags import ACCEPT_FLAGS
from snnref.conformance.result import Result
from snnref.conformance.run import EXAMPLES
from snnref.report import record, table
from snnref.spec import UsageError
from snnref.spec.settings import parse_accepts

STATUS = {"pass": 0, "fail": 1, "inconclusive": 3}


def add_declaration(parser: argparse.ArgumentParser, many: bool = False) -> None:
    action, more = ("append", "; may be repeated") if many else ("store", "")
    parser.add_argument(
        "--neuron", action=action, metavar="NAME", help=f"a preset, or file.py:model{more}"
    )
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
    group = parser.add_argument_group("what the kernel accepts; cases are made to fit")
    for flags, how in ACCEPT_FLAGS.items():
        group.add_argument(*(f"--{flag}" for flag in flags), **how)


def accepts(options: argparse.Namespace) -> dict[str, Any]:
    return parse_accepts(functools.partial(getattr, options))


def add_reports(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("--json", type=Path, metavar="FILE", help="write the results as JSON")
    parser.add_argument("--html", type=Path, metavar="FILE", help="write a self-contained page")
    parser.add_argument("-v", "--verbose", action="store_true", help="add what a pass leaves open")


def names(text: str) -> tuple[str, ...]:
    return tuple(name.strip() for name in text.split(",") if name.strip())


def check_reports(options: argparse.Namespace, *inputs: Path | None) -> None:
    """Refuse a report that could not be written or would replace an input, and remove older ones.

    An older report would otherwise speak for a run that ends before it has a verdict.
    """
    reports = [path for name in ("json", "html", "plot") if (path := getattr(options, name, None))]
    taken = {Path(os.path.realpath(path)) for path in inputs if path}
    for path in reports:
        check_writable(path)
        real = Path(os.path.realpath(path))
        if real in taken or path.exists() and any(t.exists() and path.samefile(t) for t in taken):
            raise UsageError(f"{path} is named twice; a report would overwrite it")
        if real.is_file() and not _may_be_a_report(real):
            raise UsageError(f"{path} is an input or source code; a report would overwrite it")
        taken.add(real)
    for path in (path for path in reports if path.is_file()):
        Path(os.path.realpath(path)).unlink()


def check_writable(path: Path) -> None:
    parent = next(folder for folder in path.absolute().parents if folder.exists())
    if (
        path.is_dir()
        or not parent.is_dir()
        or not os.access(path if path.exists() else parent, os.W_OK)
    ):
        raise UsageError(f"cannot write {path}")


def _may_be_a_report(path: Path) -> bool:
    if path.suffix.lower() in (".json", ".html", ".htm", ".png", ".svg", ".pdf"):
        return True
    with path.open("rb") as stream:
        start = stream.read(15).lower()
    return not start or (start.startswith((b"{", b"<!doctype html")) and path.suffix != ".py")


def finish(options: argparse.Namespace, results: Sequence[Result]) -> int:
    print(table.summary(results, getattr(options, "verbose", False)))
    if options.json:
        record.write_report(options.json, results)
    if options.html:
        from snnref.report.page import write_page  # matplotlib takes a while to load

        write_page(options.html, results)
    return STATUS[record.overall(results)]
