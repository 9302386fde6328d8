"""A dense layer on the tiles: its product and both gradients, in blocks.

A block of a result stays on its tile, where a row of compute sets adds one stretch of the depth
after another to it. So there are no partial results to keep, and a sample's sums are the same in a
batch of any size. Matrices are padded with zeros to whole blocks, and the padding stays zero.
"""

from __future__ import annotations

from typing import Any, NamedTuple

import numpy as np

import ipu_emulator as ipu
from ipu_impl.tiling import GROUP, ceil_div, round_up
from ipu_impl.training.parameters import Parameter
from ipu_impl.training.placing import Placer

_SIDE, _ROWS = 64, 128  # the most that a block has of inputs or outputs, and of rows


class Axis(NamedTuple):
    """``length`` elements in ``number`` blocks of ``size``."""

    length: int
    number: int
    size: int

    @classmethod
    def of(cls, length: int, most: int = _SIDE) -> Axis:
        count = ceil_div(length, most)
        return cls(length, count, round_up(ceil_div(length, count), GROUP))

    @property
    def padded(self) -> int:
        return self.number * self.size


ONE = Axis(1, 1, 1)


class Blocked(NamedTuple):
    """A matrix that is stored as [row blocks, column blocks, rows, columns]."""

    down: Axis
    across: Axis

    def parameter(self, placer: Placer, name: str) -> Parameter:
        shape = (self.down.size, self.across.size)
        tiles = placer.take(self.down.number * self.across.number, 5 * shape[0] * shape[1])
        return Parameter(placer, name, tiles, shape)

    def matrix(self, blocks: Any) -> Any:
        """The matrix in a tensor or an array of blocks."""
        down, across = self
        rows = blocks.reshape(down.number, across.number, down.size, across.size).transpose(
            0, 2, 1, 3
        )
        return rows.reshape(down.padded, across.padded)[: down.length, : across.length]

    def blocks(self, matrix: np.ndarray) -> np.ndarray:
        down, across = self
        padded = np.pad(matrix, [(0, axis.padded - axis.length) for axis in self])
        return padded.reshape(down.number, down.size, across.number, across.size).swapaxes(1, 2)


class Strips:
    """A matrix with a row for each step and sample, stored as [column blocks, rows, columns]."""

    def __init__(self, placer: Placer, dtype: str, rows: Axis, columns: Axis, name: str) -> None:
        self.rows, self.columns, self.name = rows, columns, name
        shape = (rows.size, columns.size)
        self.tiles = placer.take(columns.number * rows.number, shape[0] * shape[1])
        self.stored = placer.variable(dtype, self.tiles, shape, name)
        placer.graph.set_initial_value(self.stored, 0)
        #: Each block's place, in the order of ``tiles``.
        self.column, self.row = np.indices((columns.number, rows.number)).reshape(2, -1)

    @property
    def padded(self) -> ipu.Tensor:
        """[rows, column blocks, columns]"""
        return self.stored.reshape(self.columns.number, -1, self.columns.size).transpose(1, 0, 2)

    @property
    def matrix(self) -> ipu.Tensor:
        rows = self.padded[: self.rows.length]
        return rows.reshape(self.rows.length, -1)[:, : self.columns.length]

    def pieces(self, column: Any, first: Any, rows: int) -> ipu.Regions:
        """Some rows of a strip, for each vertex."""
        begins = (column * self.rows.padded + first) * self.columns.size
        return self.stored.regions(begins, begins + rows * self.columns.size)


def _blocks(tensor: ipu.Tensor, which: np.ndarray) -> ipu.Regions:
    size = tensor.size // len(tensor)
    return tensor.regions(which * size, (which + 1) * size)


class Synapses:
    """y = x·weightᵀ + bias. The bias is the weight of one more input, which is always 1.

    The weight is stored with a row for each input. The caller fills ``x`` and ``d_y``.
    """

    def __init__(
        self, placer: Placer, index: int, rows: int, inputs: int, outputs: int, bias: bool
    ) -> None:
        self._placer, self._index = placer, index
        self._inputs, self._outputs = Axis.of(inputs), Axis.of(outputs)
        self.forms = {"weight": Blocked(self._inputs, self._outputs)}
        if bias:
            self.forms["bias"] = Blocked(ONE, self._outputs)
        self.parameters = {k: f.parameter(placer, f"{index}.{k}") for k, f in self.forms.items()}
        each = ceil_div(rows * max(self._inputs.number, self._outputs.number), placer.tile_count)
        self._rows = Axis.of(rows, min(round_up(each, GROUP), _ROWS))
        self._sources = {
            kind: self._strips(f"input of {kind}", form.down) for kind, form in self.forms.items()
        }
        if bias:
            placer.graph.set_initial_value(self._sources["bias"].stored, 1)
        self.x, self.d_y = self._sources["weight"], self._strips("d_y", self._outputs)

    def _strips(self, name: str, columns: Axis, dtype: str = "") -> Strips:
        placer = self._placer
        return Strips(placer, dtype or placer.dtype, self._rows, columns, f"{self._index}.{name}")

    def _product(
        self, name: str, columns: Axis, terms: list[tuple[Strips, int, ipu.Tensor, np.ndarray]]
    ) -> tuple[ipu.Program, ipu.Tensor]:
        """A term is a matrix, one of its strips, weights, and their block for each column block."""
        placer, rows, sums = self._placer, self._rows.size, self._strips(name, columns, "float")
        for k, (source, strip, weights, blocks) in enumerate(terms):
            fields = {
                "in": source.pieces(strip, sums.row * rows, rows),
                "weights": _blocks(weights, blocks[sums.column]),
                "total" if k else "out": sums.stored.split(),
                "batch": rows,
                "depth": source.columns.size,
                "width": columns.size,
            }
            placer.add(f"{sums.name} {k}", "AddProduct<>" if k else "Product<>", sums.tiles, fields)
        result = sums
        if placer.dtype == "half":
            result = self._strips(f"{name} in half", columns)
            fields = {"in": sums.stored.split(), "out": result.stored.split(), "rows": 1}
            placer.add(result.name, "SumRows<half>", result.tiles, fields)
        return placer.execute(f"{sums.name} "), result.matrix

    def forward(self) -> tuple[ipu.Program, ipu.Tensor]:
        """The program, and y."""
        count = self._outputs.number
        terms = [
            (source, p, self.parameters[kind].tensors["working"], p * count + np.arange(count))
            for kind, source in self._sources.items()
            for p in range(source.columns.number)
        ]
        return self._product("y", self._outputs, terms)

    def grad_x(self) -> tuple[ipu.Program, ipu.Tensor]:
        """The program, and the gradient."""
        placer, weight, name = self._placer, self.parameters["weight"], f"{self._index}.transposed"
        inputs, outputs = self._inputs, self._outputs
        turned = placer.variable(placer.dtype, weight.tiles, weight.size, name)
        sides = {"height": inputs.size, "width": outputs.size}
        fields = {"in": weight.working, "out": turned.split(), **sides}
        placer.add(name, "Transpose<>", weight.tiles, fields)
        firsts = np.arange(inputs.number) * outputs.number
        terms = [(self.d_y, q, turned, firsts + q) for q in range(outputs.number)]
        product, gradient = self._product("grad_x", inputs, terms)
        return ipu.Sequence(placer.execute(name), product), gradient

    def gradients(self) -> ipu.Program:
        """Adds to the parameters' gradients, on their own tiles."""
        name, outputs = f"{self._index}.gradients ", self._outputs
        for first in range(0, self._rows.padded, _ROWS):
            rows = min(_ROWS, self._rows.padded - first)
            for kind, parameter in self.parameters.items():
                source = self._sources[kind]
                p, q = np.divmod(np.arange(len(parameter.tiles)), outputs.number)
                fields = {
                    "left": source.pieces(p, first, rows),
                    "right": self.d_y.pieces(q, first, rows),
                    "total": parameter.gradient,
                    "batch": rows,
                    "height": source.columns.size,
                    "width": outputs.size,
                }
                self._placer.add(f"{name}{first}", "OuterProduct<>", parameter.tiles, fields)
        return self._placer.execute(name)
