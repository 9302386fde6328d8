"""The public names for networks that pass lists of spikes. No code lives here."""

import importlib
import sys

from snnref.conformance.sparse import SparseCheckFailed, check_sparse
from snnref.conformance.sparse_kernel import check_sparse_kernel
from snnref.judge.network import judge_sparse, judge_sparse_step
from snnref.oracle.sparse import simulate_sparse
from snnref.spec.sparse import Sparsity
from snnref.spec.sparse_lists import SpikeLists, SpikeOverflow
from snnref.trainer.registry import sparse_trainer

__all__ = [
    "SparseCheckFailed",
    "Sparsity",
    "SpikeLists",
    "SpikeOverflow",
    "check_sparse",
    "check_sparse_kernel",
    "judge_sparse",
    "judge_sparse_step",
    "simulate_sparse",
    "sparse_trainer",
]

#: The submodules that were released, and where each is now.
_MOVED = {
    "cases": "snnref.cases.sparse",
    "check": "snnref.conformance.sparse",
    "judge": "snnref.judge.network",
    "lists": "snnref.judge.network_lists",
    "oracle": "snnref.oracle.sparse",
    "properties": "snnref.cases.sparse_properties",
    "registry": "snnref.trainer.registry",
    "step": "snnref.judge.network",
}
for _name, _home in _MOVED.items():
    globals()[_name] = sys.modules[f"{__name__}.{_name}"] = importlib.import_module(_home)
