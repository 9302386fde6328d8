"""``snnref list``"""

from __future__ import annotations

import argparse

from snnref.conformance import registry
from snnref.conformance.subject import Subject
from snnref.models import library
from snnref.report.table import aligned
from snnref.spec import Neuron, UsageError
from snnref.spec.numerics import PROFILES
from snnref.spec.presets import FROM_SOURCE, PAPER, PRESETS, describe


def configure(parser: argparse.ArgumentParser) -> None:
    """There are no options."""


def run(options: argparse.Namespace) -> int:
    presets = [(name, _definition(name, neuron)) for name, neuron in PRESETS.items()]
    models = [
        (name, " ".join(model.signature.states), " ".join(model.signature.parameters))
        for name, model in library().items()
    ]
    fields = ("storage", "accumulator", "rounding", "subnormals", "overflow")
    numerics = [(name, *(getattr(p, field) for field in fields)) for name, p in PROFILES.items()]
    print(aligned([("PRESET", "DEFINITION"), *presets]), end="\n\n")
    print(aligned([("MODEL", "STATES", "PARAMETERS"), *models]), end="\n\n")
    print(aligned([("NUMERICS", *map(str.upper, fields)), *numerics]), end="\n\n")
    print(
        aligned([("BACKEND", "RUNS ON"), *((name, _status(name)) for name in registry.installed())])
    )
    return 0


def _definition(name: str, neuron: Neuron) -> str:
    if name == PAPER[0]:
        return "h = beta*h' + x - threshold*z', z = [h > threshold]; fast_sigmoid, slope 1"
    return describe(neuron, PAPER[0]) + (
        " [from its source; never run]" if name in FROM_SOURCE else ""
    )


def _status(name: str) -> str:
    try:
        return Subject(name).where
    except UsageError as error:
        return f"unavailable: {' '.join(str(error).split())}"
