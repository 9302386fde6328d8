"""The programs for one size of batch. A task takes one sample through every layer."""

from __future__ import annotations

import functools
from typing import Any, Mapping, Sequence

import numpy as np

from snnref.engine.cells import SPECIALISE_FROM, parameter_table
from snnref.engine.jit import memory
from snnref.engine.jit.program import Matrix, Program, in_turn, padded, pieces
from snnref.engine.kernels import learning, neurons
from snnref.engine.kernels import switches as on
from snnref.engine.kernels.copies import add_rows, clear
from snnref.engine.sparse import kernels
from snnref.spec.network import Network
from snnref.spec.sparse import SparseLayer

_COLUMNS = 128  # of a gradient, for one task


def address(array: np.ndarray, *index: Any) -> Any:
    """A pointer argument. An index may be an array, which gives one call for each element."""
    return memory.pointer(array) + sum(k * stride for k, stride in zip(index, array.strides))


def empty_lists(batch: int, steps: int, capacity: int) -> np.ndarray:
    """Row t + 1 is the list of step t. Row 0 stays empty, for whatever reads the step before."""
    return memory.zeros((batch, steps + 1, kernels.SLOTS + capacity), np.uint16)


class Stage:
    """One layer's arrays, [B, T, width], and its calls. ``values`` are its working parameters."""

    def __init__(
        self, layer: SparseLayer, values: Mapping[str, np.ndarray], heard: np.ndarray,
        delay: bool, half: bool,
    ) -> None:  # fmt: skip
        self.layer, self.values, self.heard, self.row = layer, values, heard, int(not delay)
        batch, steps, width = shape = (len(heard), heard.shape[1] - 1, padded(layer.size))
        self.steps, self.width = steps, width
        names = ("x", "spikes", "v", *(["i"] if layer.neuron.current else []), "d_spikes", "grad_x")
        self.arrays = {name: memory.zeros(shape) for name in names}
        self.lists = empty_lists(batch, steps, layer.capacity)
        self.level, self.key = memory.zeros((1,)), memory.zeros((1,), np.int64)
        self._carry, self._found = memory.zeros((2, batch, 3, width))
        self._bias = values.get("bias", memory.zeros((width,)))

        stored = np.float16 if half else np.float32
        constants = {name: stored(value) for name, value in layer.spiking.constants.items()}
        self._table = parameter_table(layer.neuron, constants, slice(layer.size), width)
        self._mode = on.switches(layer.neuron) | on.ROUND * half | on.AFFINE
        taped = self._mode & on.TAPE_I and not layer.neuron.current
        self._tape_i = memory.zeros(shape) if taped else self.arrays.get("i", self.arrays["x"])
        self._large = batch * steps * width >= SPECIALISE_FROM
        self._round = kernels.ROUND * half
        self._diagonal = kernels.DIAGONAL * (layer.recurrence == "self")

    def at(self, name: str, *index: Any) -> Any:
        return address(self.arrays[name], *index)

    def _own(self, b: Any, row: Any = 0) -> tuple[Any, int]:
        return address(self.lists, b, row), self.lists.shape[2]

    def _heard(self, b: Any) -> tuple[Any, int]:
        return address(self.heard, b, self.row), self.heard.shape[2]

    def _cells(self, b: int) -> tuple[Any, ...]:
        """The neuron kernels' layout arguments. Their tapes are our ``v`` and ``i``."""
        tapes = self.at("v", b), address(self._tape_i, b)
        return (1, self.width, address(self._table), self.width, *tapes, 0, self.width, self.width)

    def forward(self, b: int) -> list[np.ndarray]:
        layer, width, recurrent = self.layer, self.width, self.values.get("recurrent")

        def span(first: Any, end: Any) -> list[np.ndarray]:
            edges = (self.at("x", b), width, 0, self.at("spikes", b), 0, 0)
            return [
                neurons.forward(
                    self._mode, first, end, *self._cells(b), *edges, specialise=self._large
                ),
                kernels.build(
                    first, end, b, self.at("spikes", b), self.at("v", b), layer.size, width,
                    address(self.level), address(self.key), *self._own(b, 1), layer.capacity,
                    address(self._found, b),
                ),
            ]  # fmt: skip

        synapses = kernels.gather(
            self._round * (recurrent is None), self.steps, *self._heard(b),
            address(self.values["weight"]), width, address(self._bias), self.at("x", b),
        )  # fmt: skip
        if recurrent is None:
            return [synapses, *span(0, self.steps)]
        t, mode = np.arange(self.steps), kernels.ADD | self._round | self._diagonal
        feedback = kernels.gather(
            mode, 1, *self._own(b, t), address(recurrent), width, 0, self.at("x", b, t)
        )
        return [synapses, in_turn(feedback, *span(t, t + 1))]

    def backward(self, b: int, before: Stage | None) -> list[np.ndarray]:
        """``d_spikes`` holds what the next layer sent. This fills that of the layer ``before``."""
        width, steps, recurrent = self.width, self.steps, self.values.get("recurrent")

        def span(first: Any, end: Any) -> np.ndarray:
            edges = (self.at("d_spikes", b), width, 0, 0, address(self._carry, b), 0)
            return neurons.backward(
                self._mode | on.D_SPIKES | on.GRAD_X, first, end, *self._cells(b), *edges,
                self.at("grad_x", b), 0, specialise=self._large,
            )  # fmt: skip

        calls = [clear(Matrix(address(self._carry, b), width), 3)]
        if recurrent is None or steps == 1:
            calls.append(span(0, steps))
        else:
            t = np.arange(steps - 1, 0, -1)
            feedback = kernels.send_back(
                self._round | self._diagonal, 1, *self._own(b, t), address(recurrent), width,
                self.at("grad_x", b, t), self.at("d_spikes", b, t - 1), width,
            )  # fmt: skip
            calls += [in_turn(span(t, t + 1), feedback), span(0, 1)]
        if before:
            late, target = 1 - self.row, Matrix(before.at("d_spikes", b), before.width)
            sent = kernels.send_back(
                self._round, steps - late, *before._own(b, 1), address(self.values["weight"]),
                width, self.at("grad_x", b, late), target.start, before.width,
            )  # fmt: skip
            calls += [clear(target, steps), sent]
        return calls

    def sums(self, kind: str, gradient: np.ndarray) -> list[list[np.ndarray]]:
        """Tasks that add to a gradient. Each has its own columns, and takes samples in order."""
        b, width = np.arange(len(self.lists)), self.width
        if kind == "bias":
            rows = Matrix.of(self.arrays["grad_x"])
            return [[add_rows(rows, len(b) * self.steps, width, Matrix.of(gradient))]]
        mode, lists = (0, self._heard(b)) if kind == "weight" else (self._diagonal, self._own(b))
        common = (mode, self.steps, *lists, self.at("grad_x", b), width)
        return [
            [kernels.scatter(*common, first, first + count, address(gradient))]
            for first, count in pieces(width, _COLUMNS)
        ]


class Plan:
    """``working`` and ``gradients`` hold each parameter with a row for each input."""

    def __init__(
        self, network: Network, layers: Sequence[SparseLayer], working: Mapping[str, np.ndarray],
        gradients: Mapping[str, np.ndarray], shape: tuple[int, int], delay: bool, half: bool,
    ) -> None:  # fmt: skip
        self._network, self._gradients = network, gradients
        self.batch, capacity = shape
        self.inputs = lists = empty_lists(self.batch, network.steps, capacity)
        self.stages = []
        for layer in layers:
            values = {kind: working[name] for kind, name in layer.parameters.items()}
            self.stages.append(Stage(layer, values, lists, delay, half))
            lists = self.stages[-1].lists
        self.labels, self.scale = memory.zeros((self.batch,), np.int64), memory.zeros((1,))
        self.losses = memory.zeros((self.batch,))
        #: The output's spikes go in, for each step or summed, and the loss's gradient comes out.
        frames = network.steps if network.loss.kind == "rate" else 1
        self.seeds = memory.zeros((self.batch, frames, self.stages[-1].width))

    @functools.cached_property
    def forward(self) -> Program:
        program = Program(flush=True)
        program.stage([[c for s in self.stages for c in s.forward(b)] for b in range(self.batch)])
        return program

    @functools.cached_property
    def loss(self) -> Program:
        network, program, b = self._network, Program(flush=True), np.arange(self.batch)
        call = learning.loss(
            learning.KINDS[network.loss.kind], address(self.seeds, b), network.steps, 1,
            self.seeds.shape[2], network.classes, network.population, address(self.labels, b),
            *network.targets, address(self.scale), program.scratch(1, network.classes).start,
            address(self.losses, b),
        )  # fmt: skip
        program.stage([[call]])
        return program

    @functools.cached_property
    def backward(self) -> Program:
        program, pairs = Program(flush=True), [*zip(self.stages, [None, *self.stages])][::-1]
        tasks = [[clear(Matrix.of(array), len(array))] for array in self._gradients.values()]
        for b in range(self.batch):
            tasks.append([call for stage, before in pairs for call in stage.backward(b, before)])
        program.stage(tasks)
        program.stage(
            [
                task
                for stage in self.stages
                for kind, name in stage.layer.parameters.items()
                for task in stage.sums(kind, self._gradients[name])
            ]
        )
        return program
