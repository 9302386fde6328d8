"""How a built program runs. Its source has no say, so this comes through the environment."""

from __future__ import annotations

import argparse
import os
import shlex
from typing import NoReturn

from ipu_emulator.checks import OPTIONAL, allowed
from ipu_emulator.errors import GraphError
from ipu_emulator.graph.target import FloatingPoint

VARIABLE = "IPU_EMULATOR_FLAGS"


class BadSettings(Exception):
    """The variable holds something that is not a flag of ``ipu-emulator run``."""


class _Parser(argparse.ArgumentParser):
    def error(self, message: str) -> NoReturn:
        raise BadSettings(message)


def add_flags(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument
    add(
        "--allow",
        action="append",
        default=[],
        metavar="CHECK[,CHECK]",
        help=f"turn single checks off: {', '.join(OPTIONAL)}",
    )
    add("--no-checks", action="store_true", help="do not check loads and stores")
    add("--zero", action="store_true", help="variables start as zeros, and not as 0xFF bytes")
    add("--floating-point", metavar="NAME", help="by default ipu for a device, else ieee")
    add("--seed", type=int, help="of stochastic rounding")
    add("--timeout", type=float, default=10.0, metavar="SECONDS", help="for one vertex")
    add("--profile", metavar="FILE", help="save the profile of one run of each program, as JSON")
    add("--save-graph", metavar="FILE", help="save the graph, for ipu_emulator.deserialize")


def parse(words: list[str]) -> argparse.Namespace:
    parser = _Parser(add_help=False, allow_abbrev=False)
    add_flags(parser)
    flags = parser.parse_args(words)
    try:
        flags.allow = allowed(name for names in flags.allow for name in names.split(","))
        FloatingPoint.named(flags.floating_point or "ipu")
    except GraphError as error:
        raise BadSettings(str(error)) from None
    return flags


def inherited() -> list[str]:
    try:
        return shlex.split(os.environ.get(VARIABLE, ""))
    except ValueError as error:
        raise BadSettings(f"{VARIABLE}: {error}") from None
