"""What the layers of one plan share: its program, its buffers and its view of the parameters."""

from __future__ import annotations

from typing import Any, NamedTuple

import numpy as np

from snnref.engine.jit import memory
from snnref.engine.jit.program import Matrix, Program
from snnref.engine.kernels.copies import copy
from snnref.engine.kernels.events import Operand, Panels
from snnref.engine.network.storage import Layout
from snnref.spec.network import Network


def panels(array: np.ndarray) -> Panels:
    return Panels(Matrix.of(array), array.shape[1], array.shape[0])


class Flow(NamedTuple):
    """A block's values or gradients between two layers, as [steps, samples, width]."""

    matrix: Matrix
    steps: int
    binary: bool = False
    spare: Matrix | None = None  #: where the gradient goes, if not over the values
    events: Operand | None = None  #: the non-zeros, if they are listed already

    @property
    def gradient(self) -> Flow:
        """The room for the gradient of these values."""
        return Flow(self.spare or self.matrix, self.steps)


class Context:
    def __init__(self, network: Network, batch: int, half: bool, purpose: str) -> None:
        self.network, self.batch, self.half = network, batch, half
        self.training, self.recording = purpose != "infer", purpose == "record"
        self.program = Program(flush=True)
        self.preparations: list[list[np.ndarray]] = []  #: tasks that precede everything else
        self.records: dict[tuple[int, str], tuple[np.ndarray, Layout]] = {}
        self._kept: list[np.ndarray] = []

    def array(self, *shape: int, dtype: Any = np.float32) -> np.ndarray:
        """Zeros that live as long as the plan, and that all threads see."""
        self._kept.append(memory.zeros(shape, dtype))
        return self._kept[-1]

    def shared(self, rows: int, stride: int) -> Matrix:
        return Matrix.of(self.array(rows, stride))


class Block:
    """The calls for ``rows`` samples from ``first`` on, whose gradients go to ``group``'s sums."""

    def __init__(self, context: Context, group: int, first: int, rows: int) -> None:
        self.context, self.group, self.first, self.rows = context, group, first, rows
        self.calls: list[np.ndarray] = []

    def flow(self, steps: int, layout: Layout) -> Flow:
        return Flow(self.context.program.scratch(steps * self.rows, layout.width), steps)

    def round(self, flow: Flow) -> Flow:
        """Round to the storage format, in place."""
        if self.context.half:
            rows, matrix = flow.steps * self.rows, flow.matrix
            self.calls.append(copy(matrix, matrix, rows, matrix.stride, half=True))
        return flow

    def record(self, index: int, name: str, flow: Flow, layout: Layout) -> None:
        context = self.context
        if context.recording:
            if (index, name) not in context.records:
                array = context.array(flow.steps, context.batch, layout.width)
                context.records[index, name] = (array, layout)
            t, target = np.arange(flow.steps), Matrix.of(context.records[index, name][0])
            source, target = (
                flow.matrix.at(t * self.rows),
                target.at(t * context.batch + self.first),
            )
            self.calls.append(copy(source, target, self.rows, layout.width))
