"""What the parts of a sparse graph share: its job, its vertices and their clocks."""

from __future__ import annotations

from pathlib import Path
from typing import Any, Mapping

import numpy as np

from ipu_impl.sparse.placement import Job
from ipu_impl.training import builder

INDEX = "unsigned short"
_SOURCES = {
    "sparse_lists.cpp": ("PackMarks", "BuildList", "RecallList"),
    "sparse_layer.cpp": ("SparseForward<>", "SparseBackward<>", "SparseOuter<>"),
    **builder.LEARNING,
}


class Builder(builder.Builder):
    def __init__(self, job: Job, altered: Mapping[str, Path]) -> None:
        super().__init__(job.target, job.dtype, _SOURCES, altered)
        self.job = job

    def clock(
        self, tiles: np.ndarray, start: int, direction: int, ticks: int, multi: bool = False
    ) -> dict[str, Any]:
        """The fields of vertices whose first call is for step ``start``."""
        calls = self.variable("unsigned", tiles, self.workers if multi else 1, "clock")
        self.graph.set_initial_value(calls, 0)
        timing = {"start": start, "direction": direction, "ticks": ticks}
        return {"clock": calls.split(), "steps": self.job.network.steps, **timing}
