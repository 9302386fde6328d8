"""Networks that pass lists of spikes: their oracle, their judge, and the way to their trainers."""

from snnref.sparse.check import SparseCheckFailed, check_sparse
from snnref.sparse.judge import judge_sparse
from snnref.sparse.kernel_check import check_sparse_kernel
from snnref.sparse.oracle import simulate_sparse
from snnref.sparse.registry import sparse_trainer
from snnref.sparse.step import judge_sparse_step
from snnref.spec.sparse import Sparsity
from snnref.spec.sparse_lists import SpikeLists, SpikeOverflow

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
