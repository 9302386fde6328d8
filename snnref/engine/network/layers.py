"""Each kind of layer, as the kernel calls for a block of samples.

``forward`` returns the layer's output and the function that plans its backward pass. To spare the
caches, a result overwrites its input wherever nothing needs that input again.
"""

from __future__ import annotations

import math
from typing import Any, Callable, Tuple

import numpy as np

from snnref.engine.cells import NOWHERE, SPECIALISE_FROM, Cells, parameter_table
from snnref.engine.jit.program import Matrix, in_turn, padded
from snnref.engine.jit.simd import LANES
from snnref.engine.kernels import events, images
from snnref.engine.kernels import switches as on
from snnref.engine.kernels.copies import add_rows, clear, transpose
from snnref.engine.kernels.events import Operand, Panels, accumulate, list_events, product
from snnref.engine.network.context import Block, Context, Flow
from snnref.engine.network.storage import Layout, panel_width
from snnref.engine.network.weights import Weights
from snnref.spec.network import MaxPool

Result = Tuple[Flow, Callable[[Flow], Flow]]


class Step:
    """Layer ``index`` of a plan."""

    def __init__(
        self, context: Context, index: int, before: Layout, after: Layout, own: dict[str, Weights]
    ) -> None:
        self.context, self.index, self.before, self.after = context, index, before, after
        self.layer: Any = context.network.layers[index]
        self.own = own  #: what it learns, by kind
        self.scratch = context.program.scratch
        self.prepare()

    @property
    def weights(self) -> Weights:
        """Those of a layer that has just one set."""
        (weights,) = self.own.values()
        return weights

    def prepare(self) -> None:
        """Plan what happens once a step, rather than once a block."""

    def forward(self, block: Block, x: Flow) -> Result:
        raise NotImplementedError

    def listed(self, matrix: Matrix, rows: int, depth: int, binary: bool) -> Operand:
        kind = events.BINARY if binary else events.VALUES
        return Operand(matrix, rows, depth).listed(self.scratch, kind)

    def events_of(self, block: Block, x: Flow) -> Operand:
        if x.events:
            return x.events
        inputs = self.listed(x.matrix, x.steps * block.rows, self.before.depth, x.binary)
        block.calls.append(list_events(inputs))
        return inputs

    def sum_bias(self, block: Block, d: Matrix, rows: int) -> None:
        if self.layer.bias:
            gradient = self.weights.gradient(block.group)
            p, width = np.arange(gradient.number), gradient.first.stride
            total = gradient.only(p).first.at(gradient.rows - 1)
            block.calls.append(add_rows(d.at(0, p * width), rows, width, total))


class DenseStep(Step):
    def prepare(self) -> None:
        if self.context.training and self.index:
            self.transposed = self.weights.transposed(self.before.width)

    def forward(self, block: Block, x: Flow) -> Result:
        rows, y = x.steps * block.rows, block.flow(x.steps, self.after)
        inputs = self.events_of(block, x)
        block.calls.append(product(inputs, self.weights.working, y.matrix, bias=True))

        def backward(d: Flow) -> Flow:
            block.calls.append(accumulate(inputs, d.matrix, self.weights.gradient(block.group)))
            self.sum_bias(block, d.matrix, rows)
            if not self.index:
                return d
            outputs = Operand(d.matrix, rows, self.after.depth)
            block.calls.append(product(outputs, self.transposed, x.gradient.matrix))
            return block.round(x.gradient)

        return block.round(y), backward


class ConvStep(Step):
    """A frame at a time: its windows become rows, and the rows meet the weights as events."""

    def prepare(self) -> None:
        self.depth = self.weights.parameter.depth
        self.columns = padded(self.depth, panel_width(self.depth))
        if self.context.training and self.index:
            self.transposed = self.weights.transposed(self.columns)

    def forward(self, block: Block, x: Flow) -> Result:
        before, after, layer = self.before, self.after, self.layer
        frames, y = np.arange(x.steps * block.rows), block.flow(x.steps, after)
        windows = self.scratch(after.pixels, self.columns + LANES)
        inputs = self.listed(windows, after.pixels, self.depth, x.binary)

        def each(call: np.ndarray) -> np.ndarray:
            return call.repeat(len(frames), 0)

        def patches(flow: Flow, fold: bool) -> np.ndarray:
            image = (flow.matrix.at(frames).start, *before.shape[1:], before.shape[0], before.pitch)
            window = (layer.size, layer.stride, layer.padding)
            return images.patches(fold, *image, *window, windows.start, windows.stride)

        def pixels(flow: Flow) -> Matrix:
            return Matrix(flow.matrix.at(frames).start, after.pitch)

        unfold = [patches(x, False), each(list_events(inputs))]
        block.calls.append(in_turn(*unfold, product(inputs, self.weights.working, pixels(y), True)))

        def backward(d: Flow) -> Flow:
            self.sum_bias(block, Matrix(d.matrix.start, after.pitch), len(frames) * after.pixels)
            gradient = self.weights.gradient(block.group)
            if not self.index:
                block.calls.append(in_turn(*unfold, accumulate(inputs, pixels(d), gradient)))
                return d
            outputs = Operand(pixels(d), after.pixels, after.shape[0])
            following = self.context.network.layers[self.index + 1]
            last: list[np.ndarray] = []
            if isinstance(following, MaxPool):  # it leaves a gradient in one pixel of each window
                outputs = outputs.listed(self.scratch, events.VALUES)
                sums, last = self._transposed_sums(block, gradient)
                either = events.accumulate_either(
                    inputs, outputs, following.size**-2, gradient, sums
                )
                calls = [*unfold, list_events(outputs), *either]
            else:
                calls = [*unfold, accumulate(inputs, pixels(d), gradient)]
            grad_x = x.gradient.matrix
            calls += [product(outputs, self.transposed, windows), clear(grad_x.at(frames), 1)]
            block.calls += [in_turn(*calls, patches(x.gradient, True)), *last]
            count = len(frames) * before.pixels
            block.calls.append(images.trim(grad_x.start, count, before.shape[0], before.pitch))
            return block.round(x.gradient)

        return block.round(y), backward

    def _transposed_sums(self, block: Block, gradient: Panels) -> tuple[Panels, list[np.ndarray]]:
        """Cleared room for the gradient's transpose, and the calls that add it to the gradient."""
        outputs, width = self.after.pitch, gradient.first.stride
        strip = events.divisor(self.columns)
        count = self.columns // strip
        sums = Panels(self.scratch(count * outputs, strip), outputs, count)
        turned = self.scratch(self.columns, width)
        block.calls.append(clear(sums.first, count * outputs))
        k, calls = np.arange(count), []
        for p in range(gradient.number):
            calls.append(
                transpose(sums.only(k).first.at(p * width), turned.at(k * strip), width, strip)
            )
            calls.append(add_rows(turned, 1, self.depth * width, gradient.only(p).first))
        return sums, calls


class PoolStep(Step):
    def forward(self, block: Block, x: Flow) -> Result:
        y, winners = block.flow(x.steps, self.after), block.flow(x.steps, self.after)
        frames, sides, size = x.steps * block.rows, self.before.shape[1:], self.layer.size
        image = (frames, *sides, self.before.pitch, size)
        block.calls.append(
            images.pool(x.matrix.start, *image, y.matrix.start, winners.matrix.start)
        )

        def backward(d: Flow) -> Flow:
            grad_x = x.gradient.matrix
            if any(side % size for side in sides):
                block.calls.append(clear(grad_x, frames))
            block.calls.append(
                images.unpool(grad_x.start, *image, d.matrix.start, winners.matrix.start)
            )
            return x.gradient

        return y._replace(binary=x.binary), backward


class SpikingStep(Step):
    def prepare(self) -> None:
        context, layer, layout = self.context, self.layer, self.after
        stored = np.float16 if context.half else np.float32
        constants = {name: stored(value) for name, value in layer.constants.items()}
        self.mode = on.switches(layer.neuron, lean=True) | on.ROUND * context.half
        self.mode |= on.AFFINE * (layer.gain != 1 or layer.bias != 0)
        if layer.bias == 0 and constants["threshold"] > 0:  # so padding is silent anyway
            self.mode |= on.UNIFORM
        table = context.array(on.SCALE + 1, layout.width)
        table[:] = parameter_table(layer.neuron, constants, layout.places, layout.width)
        if self.mode & on.UNIFORM:
            table[:] = table[:, :1]
        self.table = Matrix.of(table)
        if self.mode & on.SELF:
            self.weights.copy_to(self.table.at(on.RECURRENT))
        if self.mode & on.FULL and context.training:
            self.transposed = self.weights.transposed(layout.width)
        network = context.network
        work = network.steps * context.batch * max(map(math.prod, network.shapes[1:]))
        self.specialise = work >= SPECIALISE_FROM

    def forward(self, block: Block, x: Flow) -> Result:
        context, layout, rows = self.context, self.after, block.rows
        steps, full = context.network.steps, self.mode & on.FULL
        shape = (steps, rows, layout.width)
        cells = Cells(context.program, self.mode, shape, self.table, self.specialise)
        static, binary = x.steps < steps, not self.mode & on.MULTI
        room = x.gradient if not static else block.flow(steps, layout)
        spikes = (block.flow(steps, layout) if full else room)._replace(binary=binary)
        one_step = self.listed(NOWHERE, rows, layout.depth, binary)

        def feed_forward(z: Matrix, target: Matrix) -> list[np.ndarray]:
            inputs = one_step._replace(matrix=z)
            return [list_events(inputs), product(inputs, self.weights.working, target)]

        def feed_back(d: Matrix, target: Matrix) -> list[np.ndarray]:
            return [product(Operand(d, rows, layout.depth), self.transposed, target, add=True)]

        v = i = NOWHERE
        if context.recording:
            v, i = block.flow(steps, layout).matrix, block.flow(steps, layout).matrix
        feed = feed_forward if full else None
        block.calls += cells.forward(x.matrix, spikes.matrix, v, i, static, feed)
        block.record(self.index, "state v", Flow(v, steps), layout)
        if self.mode & on.CURRENT:
            block.record(self.index, "state i", Flow(i, steps), layout)
        if full:  # the recurrent weights' gradient needs the spikes again
            spikes = spikes._replace(spare=room.matrix, events=self.events_of(block, spikes))

        def backward(d: Flow) -> Flow:
            each_step = not static or full or context.recording
            sums = NOWHERE
            if self.mode & on.SELF:
                sums = self.weights.gradient(block.group).first.at(-on.RECURRENT)
            block.calls += cells.backward(
                d.matrix, grad_x=room.matrix if each_step else NOWHERE,
                total=x.matrix if static else NOWHERE, sums=sums, static=d.steps < steps,
                feed=feed_back if full else None,
            )  # fmt: skip
            block.record(self.index, "grad_x", room, layout)
            if spikes.events:  # each step's spikes meet the next step's gradient
                gradient, count = self.weights.gradient(block.group), (steps - 1) * rows
                block.calls.append(accumulate(spikes.events, room.matrix.at(rows), gradient, count))
            return block.round(x.gradient) if static else room

        return spikes, backward
