"""Finish a recorded graph with what only the compiled vertex classes can say."""

from __future__ import annotations

import dataclasses
from typing import Callable, Sequence

import numpy as np

from ipu_emulator.compiler.build import Mode
from ipu_emulator.compiler.cache import Compiled, compile_vertices
from ipu_emulator.compiler.cures import IPU, NO_IPU, WRITABLE
from ipu_emulator.compiler.reflect import Field
from ipu_emulator.errors import CompileError
from ipu_emulator.graph.model import Graph, Vertices, convert
from ipu_emulator.graph.tensor import Regions
from ipu_emulator.host.popc import sources_of
from ipu_emulator.planning.binding import blame


def compile_classes(
    graph: Graph, names: Sequence[str], mode: Mode, hardware: bool, note: Callable[[str], None]
) -> dict[str, Compiled]:
    """Settle each file's flags as popc would. For hardware that means ``__IPU__``, if it can."""
    sources = (one for codelets in graph.codelets for one in sources_of(codelets))
    graph.codelets = [c.with_flags(IPU) if hardware else c for c in sources]
    taken = {WRITABLE, NO_IPU} if hardware else {WRITABLE}
    while True:
        try:
            return compile_vertices(graph.codelets, names, mode)
        except CompileError as error:
            if not error.cure or not taken.issuperset(error.cure):
                raise
            if NO_IPU in error.cure:
                note(f"{error.codelets.path} does not compile with __IPU__ here, so runs without")
            cured = error.codelets.with_flags(*error.cure)
            graph.codelets = [cured if c == error.codelets else c for c in graph.codelets]


def _fitted(graph: Graph, part: Vertices, field: Field) -> Regions | None:
    value, count = part.fields[field.name], len(part.tiles)
    if isinstance(value, np.ndarray) and field.direction == "input" and not field.layout:
        what = f"{part.name}: field '{field.name}'"
        constant = graph.add_constant(convert(value, field.dtype, what), field.name, field.type)
        graph.set_tile_mapping(constant, part.tiles)
        value = constant.split()
    if not isinstance(value, Regions) or field.direction == "state":
        return None
    if value.rows is not None and not value.rows.any():  # with no rows, it has no type either
        return dataclasses.replace(value, tensor=graph.add_variable(field.type, 0))
    if value.rows is None and field.rank == 2 and not field.layout:  # an element for each row
        sizes = value.ends - value.begins
        begins = np.concatenate([np.arange(value.begins[k], value.ends[k]) for k in range(count)])
        return value.tensor.regions(begins, begins + 1).grouped(sizes)
    return value


def fit(graph: Graph, mode: Mode, hardware: bool, note: Callable[[str], None]) -> None:
    """Poplar lets a number stand for an ``Input``, and a flat tensor for a vector of edges."""
    parts = [part for step in graph.compute_sets for part in step.vertices]
    try:
        compiled = compile_classes(graph, [part.name for part in parts], mode, hardware, note)
    except CompileError as error:
        culprit = next((part for part in parts if part.name == error.vertex), None)
        if culprit is None:
            raise
        with blame(culprit):
            raise
    for part in parts:
        for name, field in compiled[part.name].type.fields.items():
            with blame(part):
                value = _fitted(graph, part, field) if name in part.fields else None
            if value is not None:
                part.fields[name] = value
