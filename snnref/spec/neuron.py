"""The description of a neuron, which every implementation shares. It holds no arithmetic."""

from __future__ import annotations

import dataclasses
import math
import numbers
from typing import Any, Callable

from snnref.spec.errors import Unsupported, UsageError

#: The values of each switch, the default first.
CHOICES: dict[str, tuple[Any, ...]] = {
    "current": (False, True),
    "recurrence": ("none", "self", "full"),
    "tie": ("gt", "ge"),
    "reset": ("subtract", "set", "none"),
    "reset_at": ("after_input", "before_decay"),
    "detach_reset": (True, False, "invisible"),
    "report": ("pre", "post"),
    "count": ("one", "multi"),
    "surrogate": (
        "fast_sigmoid",
        "straight_through",
        "sigmoid",
        "atan",
        "heaviside",
        "rectangle",
        "exponential",
    ),
    "leak": ("product", "euler", "exp"),
}
#: Surrogates that the judge knows by name, and the hand-written kernels do not have.
MORE_SURROGATES = (
    "piecewise_quadratic",
    "piecewise_exp",
    "soft_sign",
    "super_spike",
    "erf",
    "triangle",
    "tanh",
    "arctan",
    "gaussian",
    "multi_gaussian",
    "window",
    "periodic_exponential",
    "boxcar",
    "tent",
    "erfc",
    "circle",
    "log_abs",
    "q_pseudo_spike",
    "capped_reciprocal",
    "leaky_relu",
    "log_tailed_relu",
    "spike_rate_escape",
    "signed",
)


@dataclasses.dataclass(frozen=True)
class Neuron:
    """Which equations a layer follows. The defaults are the LIF neuron of Sun et al.

    With primes for the previous step (docs/equations.md has every form)::

        i = alpha·i' + x + R·z'
        h = beta·h' + gain·i + bias − threshold·z'
        z = [h > threshold]

    Attributes:
        current: whether the synaptic current decays by ``alpha`` instead of lasting one step.
        recurrence: ``"self"`` has R of shape [N]; ``"full"`` has [N, N], a row a target neuron.
        tie: whether a potential equal to the threshold fires (``"ge"``) or not (``"gt"``).
        reset: a spike subtracts the threshold, sets the potential to ``v_reset``, or does nothing.
        reset_at: whether the next step resets after adding its input, or before its decay.
        detach_reset: ``True`` treats the resetting spike as a constant, ``False`` differentiates
            through it, and ``"invisible"`` treats the whole reset as the identity.
        report: whether ``v`` and ``v0`` are the potential before or after its reset.
        count: ``"multi"`` emits one spike for each multiple of the threshold that h exceeds.
        surrogate: the function that stands for dz/dh in the backward pass: a name, or any
            expression of ``e`` = h − threshold, which may also take ``slope`` and ``threshold``.
        slope: the surrogate's constant.
        leak: how a decay may be computed: as ``beta·h``, as ``h − (1 − beta)·h`` (``"euler"``), or
            with beta made from a time constant (``"exp"``). The equations are the same; the
            judge allows for the other roundings.
    """

    current: bool = False
    recurrence: str = "none"
    tie: str = "gt"
    reset: str = "subtract"
    reset_at: str = "after_input"
    detach_reset: bool | str = True
    report: str = "pre"
    count: str = "one"
    surrogate: str | Callable[..., Any] = "fast_sigmoid"
    slope: float = 1.0
    leak: str = "product"

    def __post_init__(self) -> None:
        for field, values in CHOICES.items():
            value = getattr(self, field)
            if field == "surrogate":
                if callable(value):
                    continue
                values += MORE_SURROGATES
            if not isinstance(value, (str, int)) or value not in values:
                raise UsageError(f"{field} is one of {', '.join(map(repr, values))}, not {value!r}")
            object.__setattr__(self, field, values[values.index(value)])
        slope: Any = self.slope
        if not isinstance(slope, numbers.Real) or not 0 < float(slope) < math.inf:
            raise UsageError(f"slope is a positive number, not {slope!r}")
        object.__setattr__(self, "slope", float(slope))


FIELDS = tuple(field.name for field in dataclasses.fields(Neuron))


def hand_written(neuron: object, who: str) -> None:
    """Raise ``Unsupported`` for a neuron that the kernels which were written by hand lack."""
    if isinstance(neuron, Neuron) and neuron.surrogate not in CHOICES["surrogate"]:
        raise Unsupported(f"{who} has only these surrogates: {', '.join(CHOICES['surrogate'])}")
