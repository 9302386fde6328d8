"""One vertex in one call."""

from __future__ import annotations

import os
from typing import Any, Iterable, Mapping

import numpy as np

from ipu_emulator.checks import allowed, switch
from ipu_emulator.compiler.build import Mode
from ipu_emulator.compiler.cache import Compiled, compile_vertices
from ipu_emulator.compiler.cures import IPU
from ipu_emulator.compiler.reflect import Field, VertexType
from ipu_emulator.errors import GraphError
from ipu_emulator.execution.engine import Engine
from ipu_emulator.graph.model import Codelets, Graph, convert, numeric
from ipu_emulator.graph.program import Execute
from ipu_emulator.graph.runs import Array, integers, offsets
from ipu_emulator.graph.target import FloatingPoint, Target


class _Rehearsal(Engine):
    """A silent second run, with the other placement of the fields."""

    _placement = 1

    def _print(self, text: str) -> None:
        pass


def _compile(codelets: Codelets, name: str, workers: int) -> Compiled:
    return compile_vertices([codelets], [name], Mode(workers=workers))[name]


def _codelets(path: str | os.PathLike[str], flags: Iterable[str], ipu: bool) -> Codelets:
    return Codelets.of(path, flags).with_flags(*[IPU] * bool(ipu))


def describe_vertex(
    path: str | os.PathLike[str], name: str, *, flags: Iterable[str] = (), ipu: bool = False
) -> VertexType:
    """Compile a vertex class and list its fields."""
    return _compile(_codelets(path, flags, ipu), name, Target().workers).type


def _array(vertex: str, field: Field, value: Any) -> Array:
    """An edge's values. Arrays must have the field's type, but int64 may narrow to any integer."""
    what = f"{vertex}: field '{field.name}'"
    place: dict[str, Any] = {"vertex": vertex, "field": field.name, "tile": 0}
    array = numeric(value, what, **place)
    if field.direction == "output":
        return np.zeros(array.shape, field.dtype)
    loose = not isinstance(value, np.ndarray) or (
        array.dtype == np.int64 and field.dtype.kind in "iu"
    )
    if not loose and array.dtype.newbyteorder("=") != field.dtype:
        problem = f"holds {field.type} ({field.dtype}), but is given an array of type {array.dtype}"
        raise GraphError(f"{what} {problem}", check="type", **place)
    return convert(array, field.dtype, what, **place)


class _Argument:
    """The value of one edge as a flat array, and the way back to the shape it came in."""

    def __init__(self, vertex: str, field: Field, value: Any) -> None:
        self.ragged = field.rank == 2 and isinstance(value, (list, tuple))
        self.parts = [_array(vertex, field, part) for part in (value if self.ragged else [value])]
        self.flat = np.concatenate([np.empty(0, field.dtype), *(p.ravel() for p in self.parts)])
        self.cuts = offsets(integers([part.size for part in self.parts]))

    def restore(self, flat: Array) -> Array | list[Array]:
        pieces = [
            flat[a : a + part.size].reshape(part.shape) for a, part in zip(self.cuts, self.parts)
        ]
        return pieces if self.ragged else pieces[0]


def run_vertex(
    path: str | os.PathLike[str],
    name: str,
    fields: Mapping[str, Any],
    *,
    flags: Iterable[str] = (),
    ipu: bool = False,
    floating_point: str | FloatingPoint = "ipu",
    seed: int = 0,
    checks: bool = True,
    allow: Iterable[str] = (),
    timeout: float = 10.0,
    target: Target | None = None,
) -> dict[str, Any]:
    """Run one vertex on tile 0, and return its ``Output`` and ``InOut`` fields.

    Args:
        path, name: a C++ source file and a class in it, such as ``"Scale<half>"``.
        fields: a value for each field. An ``Output``'s array gives only its shape, and no array
            is modified. A two-dimensional field takes a matrix or a list of rows.
        flags: for the compiler, such as ``-I`` and ``-D``.
        ipu: define ``__IPU__``, which brings the vector types and intrinsics.

    The other arguments are ``Engine``'s and ``Graph``'s.

    Raises:
        CodeletError: the codelet does not compile, does not fit its arguments, or is faulty.
    """
    if not isinstance(fields, Mapping):
        raise GraphError(f"fields is a dict of the vertex's fields, not {type(fields).__name__}")
    checks, allow = switch(checks), allowed(allow)
    graph, codelets = Graph(target or Target(tiles_per_ipu=1)), _codelets(path, flags, ipu)
    graph.codelets.append(codelets)
    compiled = _compile(codelets, name, graph.target.workers)
    connected, results = dict(fields), {}
    for key, value in fields.items():
        field = compiled.type.fields.get(key)
        if field is None or field.direction == "state":
            connected[key] = numeric(value, key, vertex=name, field=key)[None] if field else 0
            continue
        argument = _Argument(name, field, value)
        shape = argument.flat.shape if argument.ragged else argument.parts[0].shape
        tensor = connected[key] = graph.add_variable(field.type, shape, key)
        graph.set_tile_mapping(tensor, 0)
        if field.direction != "output":
            graph.set_initial_value(tensor, argument.flat)
        if argument.ragged:
            connected[key] = tensor.regions([argument.cuts[:-1]], [argument.cuts[1:]])
        if field.direction != "input":
            graph.create_host_read(key, tensor.flatten())
            results[key] = argument
    step = graph.add_compute_set("run_vertex")
    graph.add_vertices(step, name, [0], connected)

    options: dict[str, Any] = {"checks": checks, "allow": allow, "timeout": timeout}
    options.update(floating_point=floating_point, seed=seed)
    with Engine(graph, Execute(step), **options) as engine:
        engine.run()
        outputs = {key: argument.restore(engine.read(key)) for key, argument in results.items()}
    if checks and compiled.library.wide:
        # A field with no declared alignment may lie either way, and the codelet must suit both.
        with _Rehearsal(graph, Execute(step), **options) as engine:
            engine.run()
    return outputs
