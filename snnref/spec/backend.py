"""What a backend function can say about itself, beyond its argument names."""

from __future__ import annotations

import dataclasses
from typing import Any, Callable, Mapping, TypeVar

from snnref.spec.neuron import Neuron

Function = TypeVar("Function", bound=Callable[..., Any])


@dataclasses.dataclass(frozen=True)
class Traits:
    """See :func:`backend`."""

    where: str | Callable[[], str] = "Python function, on the host"
    neuron: str | Neuron | None = None
    numerics: tuple[str, ...] = ("fp32", "fp16")
    profiles: Mapping[str, str] = dataclasses.field(default_factory=dict)
    pins: Mapping[str, Any] = dataclasses.field(default_factory=dict)
    scalars: bool | tuple[str, ...] = False
    neurons: int | None = None


def backend(**traits: Any) -> Callable[[Function], Function]:
    """Decorate a backend function with facts that callers should not have to repeat.

    Args:
        where: where it runs, for reports. A function is called once before the first case, and
            raises ``Unavailable`` if the backend cannot run on this machine.
        neuron: the neuron to check when the caller names none.
        numerics: the numerics that the command line and the suite check when none are named.
        profiles: the numerics that it really has when a plain format is asked for, such as
            ``{"fp16": "ipu-fp16"}``.
        pins: the values of parameters that it fixes.
        scalars: the parameters that it takes as one value for the whole layer, or ``True``.
        neurons: the layer's size, if it takes only one.
    """
    record = Traits(**traits)

    def attach(function: Function) -> Function:
        function.snnref_traits = record  # type: ignore[attr-defined]
        return function

    return attach
