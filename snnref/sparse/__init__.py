"""Networks that pass lists of spikes: their oracle, their judge, and the way to their trainers."""

from snnref.conformance.sparse import SparseCheckFailed, check_sparse
from snnref.judge.network_sparse import judge_sparse
from snnref.judge.network_step import judge_sparse_step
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
    "judge_sparse",
    "judge_sparse_step",
    "simulate_sparse",
    "sparse_trainer",
]
