"""The options that say how a trace is read, for ``verify`` and ``identify``."""

from __future__ import annotations

import argparse
import dataclasses

from snnref.files.reading import Reading
from snnref.spec import UsageError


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
    add = parser.add_argument_group("hex and waveforms, for an integer model").add_argument
    add(
        "--bits", metavar="NAME=WORD", help="signs and widths, as in v=s12,i=u8 (default: by range)"
    )
    add("--clock", metavar="SIGNAL", help="each rising edge is a step (default: clk or clock)")
    add(
        "--valid", metavar="SIGNAL", help="only edges at which this is 1 are steps (default: valid)"
    )
    add(
        "--latency",
        metavar="EDGES",
        help="how much later the outputs show: 1 for registers, or as in v=1,spikes=2 (default: 0)",
    )


def _by_name(flag: str, text: str | None) -> dict[str, str]:
    parts = [part.rpartition("=") for part in (text or "").split(",") if part.strip()]
    found = {name.strip(): value.strip() for name, _, value in parts}
    if len(found) < len(parts):
        raise UsageError(f"{flag} gives two values for one name: {text!r}")
    return found


def reading(options: argparse.Namespace) -> Reading:
    latency = _by_name("--latency", options.latency)
    if not all(value.isdecimal() for value in latency.values()):
        raise UsageError(f"--latency counts edges, as in 1 or v=1,spikes=2: {options.latency!r}")
    bits = _by_name("--bits", options.bits)
    if "" in bits:
        raise UsageError(f"--bits takes NAME=WORD, as in v=s12, not {options.bits!r}")
    return dataclasses.replace(
        Reading.parse(options.map, options.columns, options.layout),
        bits=bits,
        clock=options.clock,
        valid=options.valid,
        latency={name: int(value) for name, value in latency.items()},
    )
