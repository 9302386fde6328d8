"""Sparse networks whose whole training step stays on the tiles of 1 to 16 IPUs.

``SparseNetwork`` needs torch, and so loads on first use.
"""

from __future__ import annotations

import importlib
from typing import TYPE_CHECKING, Any

from ipu_impl.sparse.graph import profile
from ipu_impl.sparse.trainer import SparseIpuTrainer

if TYPE_CHECKING:
    from ipu_impl.sparse.module import SparseNetwork

__all__ = ["SparseIpuTrainer", "SparseNetwork", "profile"]


def __getattr__(name: str) -> Any:
    if name != "SparseNetwork":
        raise AttributeError(f"module 'ipu_impl.sparse' has no attribute {name!r}")
    return importlib.import_module("ipu_impl.sparse.module").SparseNetwork
