"""One call of a layer, as each framework's module describes it."""

from __future__ import annotations

import dataclasses
from typing import Any, Callable, Iterable, Mapping, NamedTuple

from snnref.spec import Neuron, Numerics
from snnref.tracing.model import Model

Tensor = Any


class Output(NamedTuple):
    """A trace: with time as its first axis if ``every_step``, and else only the last step's."""

    name: str
    tensor: Tensor
    every_step: bool = False


@dataclasses.dataclass
class Call:
    """What a layer was given, and which neuron its own arguments say that it is.

    Attributes:
        x: the input as it was passed. ``timed`` puts its time first, as it does for each output
            that has every step. Without ``timed`` the call is one step.
        inputs: parameters and starting states, by the neuron's names. A tensor that requires a
            gradient has that gradient judged.
        outputs: the traces, given what the call returned.
        no_backward: why the gradients cannot be judged, if they cannot.
        profile: the numerics of a format's name, where they are not the plain ones.
        known_fault: from the values of a neuron that went wrong in one step, the framework's
            fault that is known to do so, or nothing.
    """

    neuron: Neuron | Model
    x: Tensor
    inputs: Mapping[str, Any]
    outputs: Callable[[Any], Iterable[Output]]
    timed: Callable[[Tensor], Tensor] | None = None
    no_backward: str = ""
    profile: Callable[[str], Numerics] = Numerics.named
    known_fault: Callable[[Mapping[str, float]], str] | None = None


def time_first(tensor: Tensor) -> Tensor:
    return tensor


def state_or(held: Any, shape: Any, rest: Any) -> Any:
    """Frameworks put a state of another shape than the input at rest."""
    return held if getattr(held, "shape", shape) == shape else rest
