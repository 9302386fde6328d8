"""From a model to the text of a kernel. Whatever is printed shares the judge's derivative rules."""

from __future__ import annotations

from snnref.spec.errors import Unsupported
from snnref.spec.neuron import hand_written
from snnref.tracing.model import Model


def is_generated(neuron: object) -> bool:
    """Whether a neuron needs a generated kernel, because those written by hand lack it."""
    try:
        hand_written(neuron, "")
    except Unsupported:
        return True
    return isinstance(neuron, Model)


def provenance(neuron: object) -> str:
    """What a report adds to the place where a neuron ran."""
    note = "; generated kernel, which shares its derivative rules with the judge"
    return note if is_generated(neuron) else ""
