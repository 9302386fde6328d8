"""Sparse networks whose whole training step stays on the tiles of 1 to 16 IPUs."""

from ipu_impl.sparse.graph import profile
from ipu_impl.sparse.trainer import SparseIpuTrainer

__all__ = ["SparseIpuTrainer", "profile"]
