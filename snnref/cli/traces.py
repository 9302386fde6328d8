"""The options that say how a trace is read, for ``verify`` and ``identify``."""

from __future__ import annotations

import argparse

from snnref.files.reading import Reading


def add_reading(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument_group("how to read the trace").add_argument
    add(
        "--map",
        action="append",
        default=[],
        metavar="THEIRS=OURS",
        help="what a name in the file stands for, as in mem=v; THEIRS=_ leaves it out",
    )
    add(
        "--columns",
        metavar="NAMES",
        help="the columns of a table with no header, as in x,v,spikes; v:8 is eight, _ is skipped",
    )
    add("--layout", metavar="ORDER", help="the order of the axes, as in BTN or NT (default: TBN)")


def reading(options: argparse.Namespace) -> Reading:
    return Reading.parse(options.map, options.columns, options.layout)
