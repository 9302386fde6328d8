"""The program for one layer: blocks of samples and neurons, each forward and then backward."""

from __future__ import annotations

import math
from typing import Tuple

import numpy as np

from snnref.engine.cells import NOWHERE, SPECIALISE_FROM, Cells
from snnref.engine.jit import host, memory
from snnref.engine.jit.program import Matrix, Program, padded, pieces
from snnref.engine.jit.simd import LANES
from snnref.engine.kernels import switches as on
from snnref.engine.kernels.copies import clear, copy
from snnref.engine.kernels.events import (
    VALUES,
    Operand,
    Panels,
    accumulate,
    divisor,
    list_events,
    product,
)  # fmt: skip
from snnref.spec.vocabulary import COTANGENTS, STATE

_TAPE_FLOATS = 1 << 15  # a block's tapes stay in the second-level cache until it turns back
_FAR_BYTES = 1 << 23
# From main memory, long rows gain more than small tapes do, unless the cache has room for both.
_CACHED_TAPE_FLOATS, _FAR_TAPE_FLOATS, _LONG_ROW = host.L2 // 8, max(host.L2, 1 << 19), 1024
_GROUPS = 8
THREADED_FROM = 1 << 17  # neuron-steps; below this, waking a thread costs more than it saves
STAGGER = 13 * memory.ALIGNMENT  # bytes between the starts of arrays that are walked together


#: A block's group, its first sample and number of samples, and the same for its neurons.
Block = Tuple[int, int, int, int, int]


def is_far(shape: tuple[int, ...], itemsize: int) -> bool:
    """Whether a trace is too large for the caches."""
    return math.prod(shape) * itemsize >= _FAR_BYTES


def share_out(
    shape: tuple[int, ...], tapes: int, far: bool, full: bool
) -> tuple[int, list[list[Block]]]:
    """The number of groups of samples, which each have their own sums, and each task's blocks."""
    steps, batch, count = shape
    if full:
        columns, rows = padded(count), min(12, -(-batch // 2))
    else:
        roomy = _CACHED_TAPE_FLOATS // steps >= _LONG_ROW
        tape = (
            (_CACHED_TAPE_FLOATS if roomy else _FAR_TAPE_FLOATS) // tapes if far else _TAPE_FLOATS
        )
        longest = min(tape // steps, batch * count // (2 * _GROUPS))  # leave tasks to share
        columns = min(padded(count), max(256, 1 << longest.bit_length()))
        rows = max(1, _TAPE_FLOATS // (steps * columns))
    blocks = pieces(batch, rows)
    groups = pieces(len(blocks), -(-len(blocks) // _GROUPS))
    return len(groups), [
        [(group, *block, *span) for block in blocks[first : first + length]]
        for group, (first, length) in enumerate(groups)
        for span in pieces(count, columns)
    ]


def in_panels(square: np.ndarray) -> np.ndarray:
    strips = square.reshape(len(square), -1, divisor(len(square))).swapaxes(0, 1)
    panels = memory.empty(strips.shape)
    panels[...] = strips
    return panels


def panels_of(program: Program, name: str, width: int, index: int = 0) -> Panels:
    """An argument that holds square matrices, each as :func:`in_panels` lays it out."""
    strip = divisor(width)
    first = program.argument(name, strip).at(index * width * width // strip)
    return Panels(first, width, width // strip)


class LayerPlan:
    """Plans for x of ``shape``, given the state and cotangents in ``names``.

    Beside the vocabulary's arrays, the program takes ``table``; ``sums``, which is
    [groups, parameters, width]; and for full recurrence ``recurrent`` and its ``transposed``,
    and for each group the ``products`` that sum to its gradient's transpose, all in panels.
    """

    def __init__(
        self, mode: int, shape: tuple[int, ...], names: frozenset[str], flush: bool
    ) -> None:
        self.program = Program(flush)
        self._names = names
        self._steps, self._batch, self._count = steps, batch, count = shape
        self._itemsize = 2 if mode & on.ROUND else 4
        self.width = padded(count)
        self.backward = not names.isdisjoint(COTANGENTS)
        self._large = steps * batch * count >= SPECIALISE_FROM
        # Rows that are ragged, or that a product reads, pass through scratch as padded fp32.
        self._staged = bool(count % LANES or mode & on.FULL)
        self._mode = mode | on.START
        if not self._staged:
            far = is_far(shape, self._itemsize)
            self._mode |= on.PACKED * (self._itemsize == 2) | on.FAR * far

        tapes, far = 2 if mode & on.TAPE_I else 1, bool(self._mode & on.FAR)
        self.groups, tasks = share_out(shape, tapes, far, bool(mode & on.FULL))
        self.program.stage([[call for at in task for call in self._block(*at)] for task in tasks])

    def _block(self, group: int, b: int, rows: int, n: int, columns: int) -> list[np.ndarray]:
        with self.program.scope():
            return self._calls(group, b, rows, n, columns)

    def _calls(self, group: int, b: int, rows: int, n: int, columns: int) -> list[np.ndarray]:
        program, steps, width = self.program, self._steps, padded(columns)
        current, full = self._mode & on.CURRENT, self._mode & on.FULL
        calls: list[np.ndarray] = []
        last: list[np.ndarray] = []

        def outer(name: str) -> Matrix:
            return program.argument(name, self._count, self._itemsize).at(b, n)

        def sequence(name: str, given: bool) -> Matrix:
            """Where the kernels find a [T, B, N] array."""
            if not self._staged:
                return outer(name)
            inner, sample = program.scratch(steps * rows, width), np.arange(rows)
            near = inner.at(sample)._replace(stride=rows * width)
            far = outer(name).at(sample)._replace(stride=self._batch * self._count)
            if given:
                calls.append(copy(far, near, steps, columns, pad=True))
            else:
                last.append(copy(near, far, steps, columns))
            return inner

        def weights(name: str, index: int = 0) -> Panels:
            return panels_of(program, name, width, index)

        def listed(z: Matrix, count: int) -> Operand:
            return Operand(z, count, columns).listed(program.scratch, VALUES)

        def feed_forward(z: Matrix, target: Matrix) -> list[np.ndarray]:
            fired = listed(z, rows)
            return [list_events(fired), product(fired, weights("transposed"), target)]

        def feed_back(d: Matrix, target: Matrix) -> list[np.ndarray]:
            return [product(Operand(d, rows, columns), weights("recurrent"), target, add=True)]

        table = program.argument("table", self.width).at(0, n)
        strides = None if self._staged else (self._batch * self._count, self._count)
        cells = Cells(program, self._mode, (steps, rows, width), table, self._large, strides)
        calls.append(clear(cells.start, 3 * rows))
        for k, name in enumerate(STATE):
            if name in self._names:
                calls.append(copy(outer(name), cells.start.at(k * rows), rows, columns, pad=True))
        x, spikes, v = sequence("x", True), sequence("spikes", False), sequence("v", False)
        i = sequence("i", False) if current else NOWHERE
        calls += cells.forward(x, spikes, v, i, feed=feed_forward if full else None)
        if not self.backward:
            return calls + last

        d_spikes, d_v, d_i = (
            sequence(name, True) if name in self._names else NOWHERE for name in COTANGENTS
        )
        grad_x = sequence("grad_x", False)
        sums = program.argument("sums", self.width).at(group * len(on.ROWS), n)
        feed = feed_back if full else None
        calls += cells.backward(d_spikes, d_v, d_i, grad_x, sums=sums, feed=feed)
        if full and self._mode & on.SUMS:
            first, later = listed(cells.start.at(2 * rows), rows), listed(spikes, steps * rows)
            total = weights("products", group)
            calls += [list_events(first), accumulate(first, grad_x, total)]
            calls += [
                list_events(later),
                accumulate(later, grad_x.at(rows), total, (steps - 1) * rows),
            ]
        for k, name in enumerate(STATE):
            if current or name != "i0":
                calls.append(copy(cells.carry.at(k * rows), outer(f"grad_{name}"), rows, columns))
        return calls + last
