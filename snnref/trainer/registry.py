"""Finding a sparse trainer by its name."""

from __future__ import annotations

from typing import Any, Mapping

from snnref import _entry_points
from snnref.spec import Numerics
from snnref.spec.network import Network
from snnref.spec.sparse import Sparsity
from snnref.spec.training import AdamW
from snnref.trainer import SparseTrainer

GROUP = "snnref.sparse_trainers"


def installed() -> list[str]:
    return list(_entry_points.installed(GROUP))


def load(name: str) -> Any:
    return _entry_points.load(GROUP, name, "sparse backend", ())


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
