"""A first dense layer on a static input. It runs once for the whole batch, a panel a task."""

from __future__ import annotations

import numpy as np

from snnref.engine.jit.program import Matrix, padded, pieces
from snnref.engine.kernels import events
from snnref.engine.kernels.copies import copy, transpose
from snnref.engine.kernels.events import Operand, Panels, list_events, product
from snnref.engine.network.context import Context
from snnref.engine.network.storage import Layout
from snnref.engine.network.weights import Weights

_SAMPLES = 128


class Head:
    """``y`` holds the layer's output, until the blocks replace it by its gradient."""

    def __init__(
        self, context: Context, x: Matrix, before: Layout, after: Layout, weights: Weights
    ) -> None:
        self._context, self._weights = context, weights
        depth, batch = before.depth, context.batch
        self.y = context.shared(batch, after.width)
        self._rows: list[tuple[int, Operand]] = []
        self._columns: list[Operand] = []
        self._meanwhile: list[list[np.ndarray]] = []  # tasks that only the gradient waits for
        for first, rows in pieces(batch, _SAMPLES):
            inputs = Operand(context.shared(rows, before.width), rows, depth)
            inputs = inputs.listed(context.shared, events.VALUES, events.NEAR_CHUNK)
            self._rows.append((first, inputs))
            fetch = copy(x.at(first), inputs.matrix, rows, depth, pad=True, half=context.half)
            context.preparations.append([fetch, list_events(inputs)])
            if context.training:
                self._prepare_columns(x.at(first), rows, before)

    def _prepare_columns(self, x: Matrix, rows: int, layout: Layout) -> None:
        """The input's transpose, with a last row of ones that yields the bias's gradient."""
        context, depth = self._context, layout.depth
        array = context.array(depth + 1, padded(rows))
        array[depth] = "0.bias" in context.network.parameter_shapes
        columns = Operand(Matrix.of(array), depth + 1, rows)
        self._columns.append(columns.listed(context.shared, events.VALUES, _SAMPLES))
        with context.program.scope():
            near = context.program.scratch(rows, layout.width)
        fetch = copy(x, near, rows, depth, pad=True, half=context.half)
        turn = transpose(near, columns.matrix, rows, depth)
        self._meanwhile.append([fetch, turn, list_events(self._columns[-1])])

    def forward(self) -> list[list[np.ndarray]]:
        weights = self._weights.working
        return self._meanwhile + [
            [
                product(inputs, weights.only(p), self.y.at(first, p * weights.first.stride), True)
                for first, inputs in self._rows
            ]
            for p in range(weights.number)
        ]

    def gradient(self, p: int, target: Matrix) -> list[np.ndarray]:
        """The calls that write the gradient of panel p."""
        width, calls = target.stride, []
        d = self._context.program.scratch(_SAMPLES, width)
        for (first, inputs), columns in zip(self._rows, self._columns):
            calls.append(copy(self.y.at(first, p * width), d, inputs.rows, width))
            calls.append(product(columns, Panels(d, _SAMPLES, 1), target, add=first > 0))
        return calls
