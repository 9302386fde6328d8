"""Connecting a user's vertex to the arrays of a case, from a map of its fields."""

from __future__ import annotations

import math
import numbers
from pathlib import Path
from typing import Any, Iterable, Mapping

import numpy as np

import ipu_emulator as ipu
from ipu_impl import running
from ipu_impl.tiling import Grid, cut
from snnref.spec import Neuron, Numerics, UsageError
from snnref.spec import vocabulary as names

#: What a field can hold besides the vocabulary's arrays: sizes of the vertex's own block.
SIZES = ("steps", "batch", "neurons", "lanes")
ROLES = (*names.INPUTS, *names.OUTPUTS, *SIZES, "slope")
STORAGE = {"float": "fp32", "half": "fp16"}


def is_trace(role: str) -> bool:
    return role in ("x", "grad_x", *names.TRACES, *names.COTANGENTS)


def fields_of(path: Path, name: str, roles: Mapping[str, Any], flags: Iterable[str]) -> Any:
    """The fields of a compiled class, if ``roles`` names no others and leaves out no edge."""
    fields = ipu.describe_vertex(path, name, flags=flags).fields
    for field in roles:
        if field not in fields:
            raise names.unknown(f"field of {name}", field, fields)
    missing = [f for f, about in fields.items() if f not in roles and about.direction != "state"]
    if missing:
        raise UsageError(f"the map of {name}'s fields leaves out {', '.join(missing)}")
    return fields


class Wiring:
    """A vertex class and the role of each of its fields, checked against the compiled class."""

    def __init__(
        self, path: Path, name: str, roles: Mapping[str, Any], flags: Iterable[str]
    ) -> None:
        self.path, self.name, self.flags = path, name, tuple(flags)
        self.fields = fields_of(path, name, roles, self.flags)
        for field, role in roles.items():
            if not isinstance(role, numbers.Real) and role not in ROLES:
                raise names.unknown(f"role for {name}.{field}", role, ROLES)
            if role not in names.OUTPUTS and self.fields[field].direction == "output":
                raise UsageError(f"{name}.{field} is an Output, so it cannot receive {role!r}")
        self.roles = dict(roles)
        arrays = {f: r for f, r in roles.items() if r in (*names.INPUTS, *names.OUTPUTS)}
        #: The fields that are filled before a run, and those that are collected after it.
        self.reads = {f: r for f, r in arrays.items() if self.fields[f].direction != "output"}
        self.writes = {
            field: role
            for field, role in arrays.items()
            if role in names.OUTPUTS and self.fields[field].direction in ("output", "inout")
        }


class Launch:
    """A loaded graph in which copies of one vertex cover a case.

    A vertex gets one sample, or all of them if it has a ``batch`` field, and as many neurons as
    fit its tile. Its traces are row-major [steps, batch, neurons] blocks.
    """

    def __init__(
        self,
        wiring: Wiring,
        neuron: Neuron,
        numerics: Numerics,
        options: running.Options,
        shape: tuple[int, ...],
        inputs: Mapping[str, np.ndarray],
    ) -> None:
        self.wiring, self._neuron, self._shape = wiring, neuron, shape
        self.steps = shape[0]
        self._graph = graph = ipu.Graph()
        self._grid = grid = self._cut()
        rows, widths = np.meshgrid(grid.heights, grid.widths, indexing="ij")
        self._sizes = {"steps": shape[0], "batch": rows.ravel(), "neurons": widths.ravel()}
        self._sizes["lanes"] = (rows * widths).ravel()
        self._tiles = np.arange(rows.size) % graph.target.num_tiles
        self._index: dict[str, np.ndarray] = {}
        fields = {field: self._connect(field, inputs) for field in wiring.roles}
        graph.add_codelets(wiring.path, flags=wiring.flags)
        step = graph.add_compute_set(wiring.name)
        graph.add_vertices(step, wiring.name, self._tiles, fields)
        self.engine = running.start(graph, ipu.Execute(step), numerics, options)

    def _cut(self) -> Grid:
        steps, batch, neurons = self._shape
        roles, fields = self.wiring.roles, self.wiring.fields
        rows = batch if "batch" in roles.values() else 1
        traces = [field for field, role in roles.items() if is_trace(role)]
        room = self._graph.target.bytes_per_tile // 2 // (4 * rows * (steps * len(traces) + 16))
        if any(fields[field].rank == 0 for field in traces):
            room = 1
        width = neurons if self._neuron.recurrence == "full" else max(room, 1)
        return Grid(cut(batch, rows), cut(neurons, width))

    def _pieces(self, role: str, scalar: bool) -> list[np.ndarray]:
        """Each vertex's part of an array, as positions in the flattened array."""
        shape = () if scalar else self.shape_of(role)
        positions = np.arange(math.prod(shape)).reshape(shape)
        tops, lefts = (np.cumsum([0, *sizes]) for sizes in (self._grid.heights, self._grid.widths))
        if role.replace("grad_", "") in names.PARAMETERS:
            row = [positions[..., a:b] if shape else positions for a, b in zip(lefts, lefts[1:])]
            return row * len(self._grid.heights)
        return [
            positions[..., top:bottom, left:right]
            for top, bottom in zip(tops, tops[1:])
            for left, right in zip(lefts, lefts[1:])
        ]

    def shape_of(self, role: str) -> tuple[int, ...]:
        return names.shape_of(role, self._neuron, self._shape)

    def _connect(self, field: str, inputs: Mapping[str, np.ndarray]) -> Any:
        graph, role, about = self._graph, self.wiring.roles[field], self.wiring.fields[field]
        if field in self.wiring.reads or field in self.wiring.writes:
            if about.direction == "state":
                return inputs[role].reshape(())
            scalar = about.rank == 0 and role.replace("grad_", "") in names.PARAMETERS
            pieces = self._pieces(role, scalar)
            self._index[field] = np.concatenate([piece.ravel() for piece in pieces])
            tensor = graph.add_variable(about.type, self._index[field].shape, field)
            if field in self.wiring.reads:
                graph.create_host_write(field, tensor)
            if field in self.wiring.writes:
                graph.create_host_read(field, tensor)
        else:
            value = self._neuron.slope if role == "slope" else self._sizes.get(role, role)
            if about.direction == "state":
                return value
            pieces = [np.zeros(())] * len(self._tiles)
            tensor = graph.add_variable(about.type, len(pieces), field)
            graph.set_initial_value(tensor, value)
        bounds = np.cumsum([0, *(piece.size for piece in pieces)])
        graph.set_tile_mapping(tensor.split(bounds), self._tiles)
        if about.rank < 2:
            return tensor.split(bounds)
        rows = [len(piece) if piece.ndim > 1 else 1 for piece in pieces]
        lengths = np.repeat(np.diff(bounds) // rows, rows)
        return tensor.split(np.cumsum([0, *lengths])).grouped(rows)

    def write(self, field: str, values: np.ndarray) -> None:
        if field in self._index:
            self.engine.write(field, np.ravel(values)[self._index[field]])

    def clear(self, field: str) -> None:
        self.engine.write(field, np.zeros(self._index[field].shape))

    def copies(self, field: str) -> int:
        """How many vertices give a part of each element of an output."""
        return self._index[field].size // (self._index[field].max() + 1)

    def read(self, field: str) -> np.ndarray:
        """A field of all vertices as one flat fp64 array. Parts of a gradient are added up."""
        return np.bincount(self._index[field], self.engine.read(field).astype(np.float64))
