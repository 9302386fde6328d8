"""A reference and a tolerance-free judge for spiking-neuron kernels.

Names load on first use, so that the pytest plugin costs nothing until it is needed.
"""

from __future__ import annotations

import importlib
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from snnref.conformance.result import CheckFailed, Result
    from snnref.conformance.run import check
    from snnref.judge import Judgement, judge_trace
    from snnref.oracle import simulate
    from snnref.spec import Neuron, Numerics, Unavailable, Unsupported, UsageError, backend, preset

__all__ = [
    "CheckFailed",
    "Judgement",
    "Neuron",
    "Numerics",
    "Result",
    "Unavailable",
    "Unsupported",
    "UsageError",
    "backend",
    "check",
    "judge_trace",
    "preset",
    "simulate",
]

_HOMES = {
    "CheckFailed": "snnref.conformance.result",
    "Judgement": "snnref.judge",
    "Result": "snnref.conformance.result",
    "check": "snnref.conformance.run",
    "judge_trace": "snnref.judge",
    "simulate": "snnref.oracle",
}


def __getattr__(name: str) -> Any:
    if name not in __all__:
        raise AttributeError(f"module 'snnref' has no attribute {name!r}")
    return getattr(importlib.import_module(_HOMES.get(name, "snnref.spec")), name)


def __dir__() -> list[str]:
    return sorted({*globals(), *__all__})
