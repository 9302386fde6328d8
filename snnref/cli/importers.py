"""``snnref importers``"""

from __future__ import annotations

import argparse
import collections
import functools
import sys
from pathlib import Path
from typing import Any, Mapping

from snnref.adapters import nir_importers
from snnref.adapters.nir_graphs import from_nir, nir_package
from snnref.adapters.nir_importers import IMPORTERS, Importer
from snnref.cases.graphs import GRAPH_CASES, GraphCase
from snnref.cli import options as shared
from snnref.conformance import registry
from snnref.conformance.importers import CONVENTION, EQUAL, WRONG, Outcome, try_importer
from snnref.report.record import write_json
from snnref.report.table import aligned
from snnref.spec import Numerics, Unavailable, UsageError
from snnref.spec.errors import unknown


def configure(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument
    add(
        "importers",
        nargs="*",
        metavar="IMPORTER",
        help=f"{', '.join(IMPORTERS)}, or file.py:function (default: all that are installed)",
    )
    add(
        "--only", action="append", metavar="NAME", help="one of the suite's graphs; may be repeated"
    )
    add(
        "--graph",
        action="append",
        type=Path,
        metavar="FILE",
        help="a graph of your own in place of the suite's; may be repeated",
    )
    add("--dt", type=float, metavar="STEP", help="the time step of a --graph")
    add("--numerics", default="fp32", metavar="NAME", help="the importer's arithmetic (fp32)")
    add("--markdown", action="store_true", help="print one table, with a column for each importer")
    add("--json", type=Path, metavar="FILE", help="write the results as JSON")


def run(options: argparse.Namespace) -> int:
    sources = map(registry.source_file, options.importers)
    shared.check_reports(options, *sources, *(options.graph or ()))
    numerics, cases, results = Numerics.named(options.numerics), _cases(options), {}
    for title, importer in _importers(options.importers).items():
        results[title] = {case.name: try_importer(importer, case, numerics) for case in cases}
        if not options.markdown:
            print(_listing(title, results[title]), flush=True)
    if options.markdown:
        print(markdown(results))
    if options.json:
        listed = {k: {name: each._asdict() for name, each in v.items()} for k, v in results.items()}
        write_json(options.json, {"importers": listed})
    verdicts = [{each.verdict for each in outcomes.values()} for outcomes in results.values()]
    if any(WRONG in each for each in verdicts):
        return 1
    judged = all(each & {EQUAL, CONVENTION} and "inconclusive" not in each for each in verdicts)
    return 0 if judged else 3


def _cases(options: argparse.Namespace) -> list[GraphCase]:
    nir, known = nir_package(), {case.name: case for case in GRAPH_CASES}
    if options.dt is not None and not options.graph:
        raise UsageError("--dt is the time step of a --graph")
    for name in (name for name in options.only or () if name not in known):
        raise unknown("graph", name, map(repr, known))
    cases = [known[name] for name in options.only or (() if options.graph else known)]
    for path in options.graph or ():
        build = functools.partial(nir.read, path, type_check=False)
        cases.append(GraphCase(str(path), build, from_nir(path, options.dt).dt))
    return cases


def _importers(names: list[str]) -> dict[str, Importer]:
    found: dict[str, Any] = {}
    for name in names or IMPORTERS:
        if ":" in name or name.endswith(".py"):
            found[name] = registry.load(name)
            continue
        if name.lower() not in IMPORTERS:
            raise unknown("importer", name, [*IMPORTERS, "file.py:function"])
        try:
            found[f"{name} {nir_importers.version(name.lower())}"] = IMPORTERS[name.lower()][0]
        except Unavailable as error:
            if names:
                raise
            print(f"snnref: left out, as {error}", file=sys.stderr)
    if not found:
        raise Unavailable(f"no importer is installed: install one of {', '.join(IMPORTERS)}")
    return found


def _cause(outcome: Outcome) -> str:
    return outcome.cause + " (it logs a warning)" * (outcome.warned and outcome.verdict == WRONG)


def _listing(title: str, outcomes: Mapping[str, Outcome]) -> str:
    counts = collections.Counter(each.verdict for each in outcomes.values())
    rows = [("", name, each.verdict, _cause(each)) for name, each in outcomes.items()]
    return f"{title}: {', '.join(f'{n} {k}' for k, n in counts.items())}\n{aligned(rows)}\n"


def markdown(results: Mapping[str, Mapping[str, Outcome]]) -> str:
    """A wrong result is bold, and a convention is in italics."""

    def cell(outcome: Outcome) -> str:
        mark = {WRONG: "**", CONVENTION: "*"}.get(outcome.verdict)
        return f"{mark}{_cause(outcome)}{mark}" if mark else outcome.verdict

    names = next(iter(results.values()))
    rows = [[name, *(cell(outcomes[name]) for outcomes in results.values())] for name in names]
    table = [["Graph", *results], ["---"] * (1 + len(results)), *rows]
    return "\n".join("| " + " | ".join(c.replace("|", "\\|") for c in row) + " |" for row in table)
