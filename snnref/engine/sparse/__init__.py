"""Sparse networks on the host. The work of every product follows the length of its lists."""

from snnref.engine.sparse.trainer import SparseNumbaTrainer

__all__ = ["SparseNumbaTrainer"]
