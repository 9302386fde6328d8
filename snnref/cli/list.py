"""``snnref list``"""

from __future__ import annotations

import argparse
import textwrap
from typing import Iterable

from snnref.conformance import registry
from snnref.conformance.subject import Subject
from snnref.models import library
from snnref.report.table import aligned
from snnref.spec import Neuron, UsageError
from snnref.spec.numerics import PROFILES
from snnref.spec.presets import FROM_SOURCE, PAPER, PRESETS, describe

_UNRUN = "from its source; never run"


def configure(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "-v",
        "--verbose",
        action="store_true",
        help="define each neuron, and say why a backend cannot run",
    )


def run(options: argparse.Namespace) -> int:
    places, absent = {}, {}
    for name in registry.installed():
        try:
            places[name] = Subject(name).where
        except UsageError as error:
            absent[name] = f"unavailable: {' '.join(str(error).split())}"
    shown = {**places, **absent} if options.verbose else places
    blocks = [aligned([("BACKEND", "RUNS ON"), *shown.items()])]
    if absent and not options.verbose:
        blocks[0] += "\n" + _wrapped("unavailable here (--verbose says why):", absent)
    fields = ("storage", "accumulator", "rounding", "subnormals", "overflow")
    numerics = [(name, *(getattr(p, field) for field in fields)) for name, p in PROFILES.items()]
    blocks += _definitions() if options.verbose else [_names()]
    print(*blocks, aligned([("NUMERICS", *map(str.upper, fields)), *numerics]), sep="\n\n")
    return 0


def _wrapped(heading: str, names: Iterable[str]) -> str:
    text = f"{heading} {', '.join(names)}"
    return textwrap.fill(text, 100, subsequent_indent="  ", break_on_hyphens=False)


def _names() -> str:
    tested = sorted({*PRESETS, *library()}.difference(FROM_SOURCE))
    unrun = aligned([(name, _UNRUN) for name in FROM_SOURCE])
    return f"{_wrapped('NEURONS (--verbose defines them):', tested)}\n{unrun}"


def _definitions() -> list[str]:
    presets = [(name, _definition(name, neuron)) for name, neuron in PRESETS.items()]
    models = [
        (name, " ".join(model.signature.states), " ".join(model.signature.parameters))
        for name, model in library().items()
    ]
    return [
        aligned([("PRESET", "DEFINITION"), *presets]),
        aligned([("MODEL", "STATES", "PARAMETERS"), *models]),
    ]


def _definition(name: str, neuron: Neuron) -> str:
    if name == PAPER[0]:
        return "h = beta*h' + x - threshold*z', z = [h > threshold]; fast_sigmoid, slope 1"
    return describe(neuron, PAPER[0]) + (f" [{_UNRUN}]" if name in FROM_SOURCE else "")
