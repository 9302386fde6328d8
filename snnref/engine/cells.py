"""Planning the neuron kernels' calls for a block of samples. Layers and networks share it."""

from __future__ import annotations

import math
from typing import Any, Callable, Mapping

import numpy as np

from snnref.engine.jit import memory
from snnref.engine.jit.program import Matrix, Program, in_turn
from snnref.engine.kernels import neurons
from snnref.engine.kernels import switches as on
from snnref.engine.kernels.copies import clear
from snnref.spec import Neuron, Unsupported

#: From this many neuron-steps a call, compiling the switches in is worth its second or two.
SPECIALISE_FROM = 1 << 20

#: ``feed(a, c)`` gives the calls that set c to a·Rᵀ going forward, or add a·R to c going back.
Product = Callable[[Matrix, Matrix], "list[np.ndarray]"]

NOWHERE = Matrix()


def parameter_table(
    neuron: Neuron, values: Mapping[str, Any], places: Any, width: int
) -> np.ndarray:
    """The parameters as rows. Neurons that are not at ``places`` are padding, and never fire."""
    if not 1e-30 < neuron.slope < 1e30:
        raise Unsupported(f"the Numba engine works in fp32, too narrow for slope {neuron.slope:g}")
    table = memory.zeros((on.SCALE + 1, width))
    table[on.THRESHOLD] = table[on.GAIN] = 1
    table[on.SLOPE] = neuron.slope
    table[on.SCALE] = neuron.slope * (math.pi / 2 if neuron.surrogate == "atan" else 1)
    for name, value in values.items():
        table[on.ROWS[name], places] = value
    return table


class Cells:
    """``rows`` samples of ``width`` neurons over ``steps``, with their tapes in scratch.

    Inputs and outputs are [steps, rows, width] unless ``strides`` gives other distances between
    their steps and samples.
    """

    def __init__(
        self, program: Program, mode: int, shape: tuple[int, int, int], table: Matrix,
        specialise: bool, strides: tuple[int, int] | None = None,
    ) -> None:  # fmt: skip
        if mode & on.ROUND:  # an input with feedback added is not rounded, unless it is a current
            unrounded = mode & (on.SELF | on.FULL) and not mode & on.CURRENT
            mode |= on.HALF_H if unrounded else on.HALF_H | on.HALF_I
        self.mode, self._specialise = mode, specialise
        self.steps, self.rows, self.width = steps, rows, width = shape
        self._strides = strides or (rows * width, width)
        tape_h = program.scratch(steps * rows, width, 2 if mode & on.HALF_H else 4)
        currents = steps * rows if mode & on.TAPE_I else rows
        tape_i = program.scratch(currents, width, 2 if mode & on.HALF_I else 4)
        self.start = program.scratch(3 * rows, width)
        self.carry = program.scratch(3 * rows, width)
        tapes = (tape_h.start, tape_i.start, self.start.start)
        self._common = (rows, width, table.start, table.stride, *tapes, *self._strides)

    def forward(
        self, x: Matrix, spikes: Matrix, v: Matrix = NOWHERE, i: Matrix = NOWHERE,
        static: bool = False, feed: Product | None = None,
    ) -> list[np.ndarray]:  # fmt: skip
        """A ``static`` x has one step, which is used for all."""
        mode, rows, feedback = self.mode | on.TRACES * (v is not NOWHERE), self.rows, self.carry

        def span(first: Any, end: Any) -> np.ndarray:
            inputs = (x.start, 0 if static else self._strides[0], feedback.start)
            return neurons.forward(
                mode, first, end, *self._common, *inputs, spikes.start, v.start, i.start,
                specialise=self._specialise,
            )  # fmt: skip

        if feed is None:
            return [span(0, self.steps)]
        started = mode & on.START
        calls = feed(self.start.at(2 * rows), feedback) if started else [clear(feedback, rows)]
        calls.append(span(0, 1))
        if self.steps > 1:
            t = np.arange(1, self.steps)
            calls.append(in_turn(*feed(spikes.at((t - 1) * rows), feedback), span(t, t + 1)))
        return calls

    def backward(
        self, d_spikes: Matrix = NOWHERE, d_v: Matrix = NOWHERE, d_i: Matrix = NOWHERE,
        grad_x: Matrix = NOWHERE, total: Matrix = NOWHERE, sums: Matrix = NOWHERE,
        static: bool = False, feed: Product | None = None,
    ) -> list[np.ndarray]:  # fmt: skip
        """A ``static`` d_spikes has one step. ``total`` gets grad_x summed over the steps."""
        wanted = zip(
            (d_spikes, d_v, d_i, grad_x, total), (on.D_SPIKES, on.D_V, on.D_I, on.GRAD_X, on.TOTAL)
        )
        mode, rows = self.mode | sum(bit for m, bit in wanted if m is not NOWHERE), self.rows

        def span(first: Any, end: Any) -> np.ndarray:
            inputs = (d_spikes.start, 0 if static else self._strides[0], d_v.start, d_i.start)
            outputs = (self.carry.start, sums.start, grad_x.start, total.start)
            return neurons.backward(
                mode, first, end, *self._common, *inputs, *outputs, specialise=self._specialise
            )

        calls = [clear(self.carry, 3 * rows)]
        if total is not NOWHERE:
            calls.append(clear(total, rows))
        if feed is None:
            return [*calls, span(0, self.steps)]
        t = np.arange(self.steps)[::-1]
        return [
            *calls,
            in_turn(span(t, t + 1), *feed(grad_x.at(t * rows), self.carry.at(2 * rows))),
        ]
