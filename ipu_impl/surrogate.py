"""Surrogate gradients, under snnTorch's names. Each only names a function in the codelets."""

from __future__ import annotations

import dataclasses
from typing import NoReturn

from snnref.spec import Neuron

__all__ = ["atan", "fast_sigmoid", "heaviside", "sigmoid", "straight_through_estimator"]


@dataclasses.dataclass(frozen=True)
class Surrogate:
    """A value for a module's ``spike_grad``."""

    name: str
    slope: float = 1.0

    def __post_init__(self) -> None:
        Neuron(surrogate=self.name, slope=self.slope)  # refuses a bad name or slope


def atan(alpha: float = 2.0) -> Surrogate:
    """(α/2) / (1 + (παe/2)²), with e the potential minus the threshold. The modules' default."""
    return Surrogate("atan", alpha)


def fast_sigmoid(slope: float = 25) -> Surrogate:
    """1 / (1 + slope·|e|)². Sun et al. use a slope of 1."""
    return Surrogate("fast_sigmoid", slope)


def sigmoid(slope: float = 25) -> Surrogate:
    """The derivative of σ(slope·e), in a form that cannot overflow."""
    return Surrogate("sigmoid", slope)


def heaviside() -> Surrogate:
    """1 where the neuron fired, and 0 elsewhere."""
    return Surrogate("heaviside")


def straight_through_estimator() -> Surrogate:
    """1 everywhere."""
    return Surrogate("straight_through")


def __getattr__(name: str) -> NoReturn:
    raise AttributeError(f"the codelets have no surrogate {name!r}, only {', '.join(__all__)}")
