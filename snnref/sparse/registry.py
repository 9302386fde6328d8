"""Finding a sparse trainer by its name."""

from __future__ import annotations

import importlib.metadata
from typing import Any, Mapping

from snnref.spec import Numerics
from snnref.spec.network import Network
from snnref.spec.sparse import Sparsity
from snnref.spec.sparse_trainer import SparseTrainer
from snnref.spec.trainer import AdamW
from snnref.spec.vocabulary import unknown

GROUP = "snnref.sparse_trainers"


def installed() -> dict[str, importlib.metadata.EntryPoint]:
    points: Any = importlib.metadata.entry_points()
    found = points.select(group=GROUP) if hasattr(points, "select") else points.get(GROUP, ())
    return {point.name: point for point in found}


def load(name: str) -> Any:
    points = installed()
    if name not in points:
        raise unknown("sparse backend", name, points)
    return points[name].load()


def sparse_trainer(
    backend: str,
    network: Network,
    parameters: Mapping[str, Any],
    optimizer: AdamW | None = None,
    numerics: str | Numerics = "fp32",
    sparsity: Sparsity | None = None,
    **placement: Any,
) -> SparseTrainer:
    """A trainer on ``"numba"``, ``"emulator"``, ``"ipumodel"`` or ``"ipu"``.

    ``placement`` is ``ipus``, ``neurons_per_tile``, and ``checks`` for the emulator's.
    """
    return load(backend)(network, parameters, optimizer, numerics, sparsity, **placement)
