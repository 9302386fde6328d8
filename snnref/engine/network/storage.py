"""How activations and parameters lie in memory, and the way to and from torch's shapes."""

from __future__ import annotations

import math
from typing import NamedTuple

import numpy as np

from snnref.engine.jit import memory
from snnref.engine.jit.program import padded
from snnref.engine.kernels.events import NARROW, WIDE, divisor
from snnref.spec.network import Conv, Dense, Layer, MaxPool, Network, Shape, Spiking
from snnref.trainer import SLOTS


def panel_width(columns: int) -> int:
    """Wide panels, unless they would be mostly padding."""
    return WIDE if padded(columns) > 3 * NARROW else NARROW


class Layout(NamedTuple):
    """One sample at one step, as a row: channels last, each pixel padded out to ``pitch``."""

    shape: Shape
    pitch: int

    @property
    def pixels(self) -> int:
        return math.prod(self.shape[1:])

    @property
    def width(self) -> int:
        """The length of a row, which whole panels cover."""
        used = self.pixels * self.pitch
        return padded(used, NARROW if self.pixels > 1 else panel_width(used))

    @property
    def depth(self) -> int:
        """The length of a row without its trailing padding."""
        return (self.pixels - 1) * self.pitch + self.shape[0]

    @property
    def places(self) -> np.ndarray:
        """Where each element is, in torch's order."""
        return (np.arange(self.shape[0])[:, None] + self.pitch * np.arange(self.pixels)).ravel()


def layouts(network: Network) -> list[Layout]:
    """The layout that enters each layer, and the one that leaves the last."""
    shape = network.input_shape
    shape = (math.prod(shape),) if isinstance(network.layers[0], Dense) else shape
    found = [Layout(shape, shape[0])]
    for layer, shape in zip(network.layers, network.shapes[1:]):
        if isinstance(layer, (Dense, Conv)):
            found.append(Layout(shape, padded(shape[0], panel_width(shape[0]))))
        else:
            found.append(
                Layout(shape, found[-1].pitch) if isinstance(layer, MaxPool) else found[-1]
            )
    return found


class Parameter:
    """A layer's learnt values and their moments, as [panels, depth + 1, panel width].

    A row is an input and a column an output. The last row is the bias. Padding stays zero.
    """

    def __init__(self, inputs: np.ndarray, outputs: np.ndarray, columns: int, width: int) -> None:
        self._inputs, self._outputs = inputs, outputs
        self.depth = int(inputs.max(initial=-1)) + 1
        self.columns = int(outputs.max()) + 1
        self.shape = (columns // width, self.depth + 1, width)
        self.slots = {slot: memory.zeros(self.shape) for slot in SLOTS}

    def _index(self, is_matrix: bool) -> tuple[np.ndarray | int, ...]:
        panel, column = np.divmod(self._outputs, self.shape[2])
        return (panel[:, None], self._inputs, column[:, None]) if is_matrix else (panel, -1, column)

    def read(self, array: np.ndarray, shape: Shape) -> np.ndarray:
        """The weights or the bias, according to ``shape``, from an array that is laid out so."""
        return array[self._index(len(shape) > 1)].reshape(shape)

    def write(self, slot: str, value: np.ndarray) -> None:
        is_matrix = value.ndim > 1
        self.slots[slot][self._index(is_matrix)] = value.reshape(len(value), *[-1] * is_matrix)


def parameters(network: Network) -> list[dict[str, Parameter]]:
    """Each layer's, by kind. Self-recurrence is stored as a bias with no weights."""
    rows = layouts(network)
    return [_own(*each) for each in zip(network.layers, rows, rows[1:])]


def _own(layer: Layer, before: Layout, after: Layout) -> dict[str, Parameter]:
    if isinstance(layer, MaxPool):
        return {}
    if isinstance(layer, Spiking):
        places, width = after.places, after.width
        return {
            kind: Parameter(places, places, width, divisor(width))
            if axes == 2
            else Parameter(np.arange(0), places, width, width)
            for kind, axes in layer.learnt.items()
        }
    inputs = before.places
    if isinstance(layer, Conv):
        inputs = Layout((before.shape[0], layer.size**2), before.shape[0]).places
    outputs = np.arange(after.shape[0])
    return {"weight": Parameter(inputs, outputs, after.pitch, panel_width(after.pitch))}
