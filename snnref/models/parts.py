"""What several of the library's neurons share: how a framework fires, and how it resets."""

from __future__ import annotations

from typing import Any

from snnref import ops
from snnref.spec.errors import unknown

#: The ranges of the parameters that Norse's neurons share.
NORSE = {
    "tau_syn_inv": (64, 512),
    "tau_mem_inv": (32, 512),
    "v_leak": (-0.25, 0.25),
    "v_th": (0.5, 2),
    "v_reset": (-0.5, 0.25),
    "dt": (2**-11, 2**-9),
}


def choose(convention: str, value: str, **options: Any) -> Any:
    if value not in options:
        raise unknown(convention, value, options)
    return options[value]


def fire(e: Any, tie: str, surrogate: Any, slope: float, threshold: Any = 1, **count: Any) -> Any:
    """A spike whose surrogate is a name with its slope, or a function of the margin."""
    if isinstance(surrogate, str):
        surrogate = ops.surrogate(surrogate, slope, threshold)
    return ops.spike(e, tie, surrogate, **count)


def blend(z: Any, fired: Any, silent: Any) -> Any:
    """As ``where``, but a gradient reaches z."""
    return z * fired + (1 - z) * silent


def jelly_reset(h: Any, z: Any, threshold: Any, v_reset: Any, reset: str, detach: bool) -> Any:
    """SpikingJelly's. Its ``v_reset=None`` is ``reset="subtract"``."""
    z = ops.detach(z) if detach else z
    return choose("reset", reset, set=blend(z, v_reset, h), subtract=h - z * threshold)
