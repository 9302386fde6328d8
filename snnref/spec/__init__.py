"""Descriptions that every implementation shares: neurons, numerics, names. No arithmetic."""

from snnref.spec.backend import backend
from snnref.spec.errors import Unavailable, Unsupported, UsageError
from snnref.spec.neuron import Neuron
from snnref.spec.numerics import Numerics
from snnref.spec.presets import preset

__all__ = ["Neuron", "Numerics", "Unavailable", "Unsupported", "UsageError", "backend", "preset"]
