"""The program for one batch.

Samples go in blocks, each through every layer, the loss and back again while its tapes are still
in the cache. Then each panel of weights has its gradient summed and is updated.
"""

from __future__ import annotations

import math

import numpy as np

from snnref.engine.generated.network import ModelStep
from snnref.engine.jit.program import Matrix, pieces
from snnref.engine.kernels import learning
from snnref.engine.kernels.copies import add_rows, clear, copy
from snnref.engine.network.context import Block, Context, Flow
from snnref.engine.network.head import Head
from snnref.engine.network.layers import ConvStep, DenseStep, PoolStep, SpikingStep, Step
from snnref.engine.network.storage import Parameter, layouts
from snnref.engine.network.weights import Weights
from snnref.spec.network import Conv, Dense, Layer, MaxPool, Network, Spiking

_STEPS = {Dense: DenseStep, Conv: ConvStep, MaxPool: PoolStep, Spiking: SpikingStep}
_BLOCK_FLOATS = 1 << 15
_MOST_GROUPS, _GROUP_FLOATS = 16, 1 << 22


def _step_of(layer: Layer) -> type[Step]:
    return ModelStep if isinstance(layer, Spiking) and layer.generated else _STEPS[type(layer)]


def _groups(network: Network, batch: int, weights: int) -> list[list[tuple[int, int]]]:
    """Split a batch, given how many ``weights`` the blocks use. Only the shapes may matter."""
    widest = max(map(math.prod, network.shapes[network.static_layers :]))
    rows = _BLOCK_FLOATS // (network.steps * widest)
    if weights > 4 * _BLOCK_FLOATS:  # they come from afar, so let many rows use each fetch
        rows = max(rows, 128 // network.steps)
    if any(isinstance(k, Spiking) and 2 in k.learnt.values() for k in network.layers):
        rows = max(rows, 12)
    blocks = pieces(batch, max(1, min(rows, -(-batch // 2))))
    count = max(2, min(_MOST_GROUPS, _GROUP_FLOATS // weights if weights else batch)) // 2 * 2
    parts = np.array_split(np.arange(len(blocks)), min(count, len(blocks)))
    return [[blocks[k] for k in part] for part in parts]


class Plan(Context):
    """``purpose`` is ``"train"``, ``"record"`` or ``"infer"``. The program's argument is ``x``."""

    def __init__(
        self, network: Network, parameters: list[dict[str, Parameter]], half: bool,
        batch: int, itemsize: int, purpose: str,
    ) -> None:  # fmt: skip
        super().__init__(network, batch, half, purpose)
        self.labels = self.array(batch, dtype=np.int64)
        self.overflow = self.array(1, dtype=np.int64)
        self.settings = self.array(learning.EPS + 1)
        self.losses, self.counts = self.array(batch), self.array(batch, network.classes)

        self._layouts = rows = layouts(network)
        self._x = self.program.argument("x", math.prod(network.input_shape), itemsize)
        first = int(network.static and isinstance(network.layers[0], Dense))
        sizes = [math.prod(p.shape) for own in parameters[first:] for p in own.values()]
        groups = _groups(network, batch, sum(sizes))
        self.weights: list[dict[str, Weights]] = []
        for index, own in enumerate(parameters):
            sums = len(groups) if index >= first else self._keeps_all
            self.weights.append({kind: Weights(self, each, sums) for kind, each in own.items()})
        self._head = (
            Head(self, self._x, rows[0], rows[1], self.weights[0]["weight"]) if first else None
        )
        self._steps = [
            _step_of(layer)(self, index, rows[index], rows[index + 1], self.weights[index])
            for index, layer in enumerate(network.layers)
            if index >= first
        ]

        self.program.stage([task for task in reversed(self.preparations) if task])
        if self._head:
            self.program.stage(self._head.forward())
        self.program.stage([self._group(*pair) for pair in enumerate(groups)])
        if self.training:
            self._update()

    @property
    def _keeps_all(self) -> bool:
        """Whether every gradient must outlive its panel's task."""
        return self.half or self.recording

    def _group(self, group: int, blocks: list[tuple[int, int]]) -> list[np.ndarray]:
        calls = []
        if self.training:
            calls += [each.clear(group) for step in self._steps for each in step.own.values()]
        for first, rows in blocks:
            block = Block(self, group, first, rows)
            with self.program.scope():
                self._pass(block)
            calls += block.calls
        return calls

    def _input(self, block: Block) -> Flow:
        layout, steps = self._layouts[0], 1 if self.network.static else self.network.steps
        x, t = block.flow(steps, layout), np.arange(steps)
        source, target = self._x.at(t * self.batch + block.first), x.matrix.at(t * block.rows)
        if self.recording or not self._head:
            block.calls.append(copy(source, target, block.rows, source.stride, True, self.half))
            block.record(0, "x", x, layout)
        if not self._head:
            return x
        y = block.round(Flow(self._head.y.at(block.first), 1))
        block.record(0, "y", y, self._layouts[1])
        return y

    def _pass(self, block: Block) -> None:
        flow, backwards = self._input(block), []
        for step in self._steps:
            flow, backward = step.forward(block, flow)
            backwards.append(backward)
            block.record(step.index, "y", flow, step.after)
        flow = self._loss(block, flow)
        if self.training:
            for step, backward in zip(reversed(self._steps), reversed(backwards)):
                block.record(step.index, "d_y", flow, step.after)
                flow = backward(flow)
            if self._head:
                block.record(0, "d_y", flow, self._layouts[1])

    def _loss(self, block: Block, spikes: Flow) -> Flow:
        network, rows, width = self.network, block.rows, spikes.matrix.stride
        totals, steps = block.flow(1, self._layouts[-1]), Matrix(spikes.matrix.start, rows * width)
        shape = (rows, width, network.classes, network.population)
        block.calls += [
            clear(totals.matrix, rows),
            add_rows(steps, network.steps, rows * width, totals.matrix),
            learning.tally(
                totals.matrix.start, *shape, Matrix.of(self.counts).at(block.first).start
            ),
        ]
        if not self.training:
            return totals
        d = totals
        if network.loss.kind == "rate":
            d = block.flow(network.steps, self._layouts[-1])
            block.calls.append(copy(spikes.matrix, d.matrix, d.steps * rows, width))
        labels, losses = (Matrix.of(a).at(0, block.first).start for a in (self.labels, self.losses))
        block.calls.append(
            learning.loss(
                learning.KINDS[network.loss.kind], d.matrix.start, network.steps, *shape, labels,
                *network.targets, Matrix.of(self.settings).start,
                self.program.scratch(1, network.classes).start, losses,
            )
        )  # fmt: skip
        return block.round(d)

    def _update(self) -> None:
        settings, overflow = Matrix.of(self.settings), Matrix.of(self.overflow)
        tasks, later = [], []
        for index, weights in ((k, w) for k, own in enumerate(self.weights) for w in own.values()):
            count, rows, width = weights.parameter.shape
            for p in range(count):
                with self.program.scope():
                    if len(weights.sums):
                        gradient = weights.gradient(0).only(p).first
                    else:
                        gradient = self.program.scratch(rows, width)
                    head = None if index else self._head
                    calls = head.gradient(p, gradient) if head else weights.reduce(p)
                update = weights.update(p, gradient, settings, overflow)
                if self.half:  # no weight may change until every gradient is known to be finite
                    tasks.append([*calls, weights.check(gradient, overflow)])
                    later.append([update])
                else:
                    tasks.append([*calls, update])
        self.program.stage(tasks)
        self.program.stage(later)
