"""The library of neurons: one short file for each family, with its presets in ``PRESETS``."""

from __future__ import annotations

import functools
import importlib
import pkgutil
from typing import Any, Union

from snnref.models.lif import lif_model
from snnref.spec import presets
from snnref.spec.errors import UsageError, unknown
from snnref.spec.neuron import Neuron
from snnref.spec.numerics import Numerics
from snnref.tracing.model import Model
from snnref.tracing.trace import as_integer, with_choices

__all__ = ["library", "preset"]

#: What a user may hand over as a neuron.
Described = Union[str, Neuron, Model]


@functools.lru_cache(maxsize=None)
def library() -> dict[str, Model]:
    """The presets that are models, by name."""
    found: dict[str, Model] = {}
    for family in pkgutil.iter_modules(__path__):
        found.update(getattr(importlib.import_module(f"{__name__}.{family.name}"), "PRESETS", {}))
    return found


def preset(name: Described, **fields: Any) -> Any:
    """Return the named ``Neuron`` or model, with any of its conventions changed.

    >>> preset("paper.lif", tie="ge").tie
    'ge'
    """
    if isinstance(name, Neuron) or (isinstance(name, str) and name in presets.PRESETS):
        return presets.preset(name, **fields)
    if isinstance(name, Model):
        return with_choices(name, fields)
    if callable(name):
        raise UsageError("a step function needs the decorator @snnref.model to be a neuron")
    if not isinstance(name, str) or name not in library():
        raise unknown("neuron", name, [*presets.PRESETS, *library()])
    return with_choices(library()[name], fields)


def is_integer(neuron: Described) -> bool:
    found = preset(neuron)
    return isinstance(found, Model) and found.signature.integer


def default_numerics(neuron: Described) -> str:
    return "int" if is_integer(neuron) else "fp32"


def under(neuron: Described, numerics: Numerics) -> Any:
    """The neuron as these numerics judge it: ``"int"`` makes an integer model of a step."""
    found = preset(neuron)
    if is_integer(found) and not numerics.integer:
        raise UsageError(
            f"{found.name} is an integer model: its numerics are int, not {numerics.name}"
        )
    if not numerics.integer:
        return found
    if isinstance(found, Neuron):
        raise UsageError(
            "int needs an integer model, such as loihi.lif or a step function of your own; "
            "this neuron has real values"
        )
    try:
        return as_integer(found)
    except UsageError as error:
        raise UsageError(f"{found.name} cannot run in int: {error}") from None


def model_of(neuron: Described) -> Model:
    found = preset(neuron)
    return found if isinstance(found, Model) else lif_model(found)
