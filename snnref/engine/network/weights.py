"""A parameter's part in one step: its working copies, its gradient's sums, and its update."""

from __future__ import annotations

import numpy as np

from snnref.engine.jit.program import Matrix, pieces
from snnref.engine.kernels import learning
from snnref.engine.kernels.copies import add_rows, clear, copy, transpose
from snnref.engine.kernels.events import Panels, divisor
from snnref.engine.network.context import Context, panels
from snnref.engine.network.storage import Parameter
from snnref.trainer import SLOTS


class Weights:
    """Each group of samples sums its own gradient, and the sums are added in a fixed order."""

    def __init__(self, context: Context, parameter: Parameter, groups: int) -> None:
        self._context, self.parameter = context, parameter
        count, rows, width = parameter.shape
        self._size = rows * width
        self.working = master = panels(parameter.slots["parameter"])
        if context.half:
            self.working = panels(context.array(*parameter.shape))
        #: For each panel, the calls that make its working copies.
        self._preparations: list[list[np.ndarray]] = [[] for _ in range(count)]
        for p, calls in enumerate(self._preparations):
            if context.half:
                calls.append(
                    copy(master.only(p).first, self.working.only(p).first, rows, width, half=True)
                )
        context.preparations += self._preparations
        self.sums = context.array(groups * context.training, *parameter.shape)

    def transposed(self, columns: int) -> Panels:
        """The weights with a row for each output, padded to ``columns`` inputs."""
        depth, outputs, width = self.parameter.depth, self.parameter.columns, divisor(columns)
        result = panels(self._context.array(columns // width, outputs, width))
        inputs, lengths = np.array(pieces(depth, width)).T
        for p, (first, count) in enumerate(pieces(outputs, self.parameter.shape[2])):
            source = self.working.only(p).first.at(inputs)
            target = result.only(inputs // width).first.at(first)
            self._preparations[p].append(transpose(source, target, lengths, count))
        return result

    def copy_to(self, target: Matrix) -> None:
        """Have a parameter of one row copied to ``target`` before each step."""
        self._preparations[0].append(copy(self.working.first, target, 1, self._size))

    def gradient(self, group: int) -> Panels:
        return panels(self.sums[group])

    def clear(self, group: int) -> np.ndarray:
        return clear(Matrix.of(self.sums[group]), self.sums[group].size // self.sums.shape[-1])

    def reduce(self, p: int) -> list[np.ndarray]:
        """Leave the whole gradient of panel p in the first group's sum."""
        total, others = self.gradient(0).only(p).first, len(self.sums) - 1
        parts = Matrix(total.start, self.sums[0].size).at(1)
        return [add_rows(parts, others, self._size, total)] if others else []

    def check(self, gradient: Matrix, overflow: Matrix) -> np.ndarray:
        return learning.check_finite(gradient.start, self._size, overflow.start)

    def update(self, p: int, gradient: Matrix, settings: Matrix, overflow: Matrix) -> np.ndarray:
        slots = (Matrix.of(self.parameter.slots[slot][p]).start for slot in SLOTS)
        return learning.adamw(*slots, gradient.start, self._size, settings.start, overflow.start)
