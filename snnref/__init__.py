"""A reference and a tolerance-free judge for spiking-neuron kernels.

Names load on first use, so that the pytest plugin costs nothing until it is needed.
"""

from __future__ import annotations

import importlib
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from snnref import ops, strategies
    from snnref.adapters.hdl import from_cocotb
    from snnref.adapters.jax import from_jax
    from snnref.adapters.nir_export import to_nir
    from snnref.adapters.nir_graphs import from_nir
    from snnref.adapters.pytorch import from_torch
    from snnref.adapters.watch import watch
    from snnref.conformance.result import CheckFailed, Result
    from snnref.conformance.run import check
    from snnref.judge import Judgement, judge_trace
    from snnref.judge.network import judge_step
    from snnref.models import preset
    from snnref.oracle import simulate
    from snnref.sparse import Sparsity, check_sparse, check_sparse_kernel, sparse_trainer
    from snnref.spec import Neuron, Numerics, Unavailable, Unsupported, UsageError, backend
    from snnref.tracing.model import Model
    from snnref.tracing.trace import model

__all__ = [
    "CheckFailed",
    "Judgement",
    "Model",
    "Neuron",
    "Numerics",
    "Result",
    "Sparsity",
    "Unavailable",
    "Unsupported",
    "UsageError",
    "backend",
    "check",
    "check_sparse",
    "check_sparse_kernel",
    "from_jax",
    "from_cocotb",
    "from_nir",
    "from_torch",
    "judge_step",
    "judge_trace",
    "model",
    "ops",
    "preset",
    "simulate",
    "sparse_trainer",
    "strategies",
    "to_nir",
    "watch",
]

_HOMES = {
    "CheckFailed": "snnref.conformance.result",
    "Judgement": "snnref.judge",
    "Model": "snnref.tracing.model",
    "Result": "snnref.conformance.result",
    "Sparsity": "snnref.sparse",
    "check": "snnref.conformance.run",
    "check_sparse": "snnref.sparse",
    "check_sparse_kernel": "snnref.sparse",
    "from_jax": "snnref.adapters.jax",
    "from_cocotb": "snnref.adapters.hdl",
    "from_nir": "snnref.adapters.nir_graphs",
    "from_torch": "snnref.adapters.pytorch",
    "judge_step": "snnref.judge.network",
    "judge_trace": "snnref.judge",
    "model": "snnref.tracing.trace",
    "preset": "snnref.models",
    "simulate": "snnref.oracle",
    "sparse_trainer": "snnref.sparse",
    "to_nir": "snnref.adapters.nir_export",
    "watch": "snnref.adapters.watch",
}


def __getattr__(name: str) -> Any:
    if name not in __all__:
        raise AttributeError(f"module 'snnref' has no attribute {name!r}")
    if name in ("ops", "strategies"):
        return importlib.import_module(f"snnref.{name}")
    return getattr(importlib.import_module(_HOMES.get(name, "snnref.spec")), name)


def __dir__() -> list[str]:
    return sorted({*globals(), *__all__})
