"""Anyone's neuron vertex as a backend for ``snnref.check``."""

from __future__ import annotations

import contextlib
import functools
import inspect
import os
from pathlib import Path
from typing import Any, Iterable, Mapping

import numpy as np

from ipu_emulator import TileMemoryError
from ipu_impl import running
from ipu_impl.sparse.vertex import is_sparse, sparse_kernel
from ipu_impl.wiring import STORAGE, Launch, Wiring, is_trace
from snnref.spec import Neuron, Numerics, Unsupported, UsageError, backend
from snnref.spec import vocabulary as names

Arrays = Mapping[str, np.ndarray]

#: Each trace, and the name of its value before the first step.
_START = {"spikes": "spikes0", "v": "v0", "i": "i0"}


def vertex_backend(
    path: str | os.PathLike[str],
    vertex: str,
    fields: Mapping[str, Any],
    *,
    backward: tuple[str, Mapping[str, Any]] | None = None,
    stepwise: bool = False,
    neuron: str | Neuron | None = None,
    flags: Iterable[str] = (),
    allow: Iterable[str] = (),
    place: str = "emulator",
) -> Any:
    """Turn a Poplar vertex into a backend, which runs it unmodified with every check on.

    A vertex with a role for a list, a count or weights is sparse, and is judged by
    ``snnref.check_sparse_kernel``. docs/codelets.md has those roles.

    Args:
        path: the C++ file.
        vertex: the class. In ``"Lif<{type}>"``, ``{type}`` becomes ``float`` or ``half``.
        fields: each field's role: a name of the vocabulary (``"x"``, ``"beta"``, ``"spikes"``),
            a size of the vertex's block (``"steps"``, ``"batch"``, ``"neurons"``, or their
            ``"lanes"``), ``"slope"``, or a number. Types and directions come from the class.
        backward: the class and fields of the backward vertex. It may read the forward's traces.
        stepwise: whether a call advances one step, not the whole sequence. An ``InOut`` field
            then carries its state from call to call, and ``"v0"`` is the step before.
        neuron: the neuron to check when the caller names none.
        flags: compiler flags.
        allow: the names of the emulator's checks to turn off.
        place: ``"emulator"``, ``"ipumodel"`` or ``"ipu"``.
    """
    source = Path(os.path.abspath(path))
    words = tuple(flags.split() if isinstance(flags, str) else flags)
    chosen = running.Options(place, allow=allow)  # type: ignore[arg-type]
    if is_sparse(fields):
        if backward is not None:
            raise UsageError("a sparse vertex is judged alone: give the backward one its own map")
        return sparse_kernel(source, vertex, fields, words, chosen, neuron)
    classes = [(vertex, dict(fields)), *([(backward[0], dict(backward[1]))] if backward else [])]

    @functools.lru_cache(maxsize=None)
    def wire(dtype: str) -> list[Wiring]:
        return [Wiring(source, name.replace("{type}", dtype), r, words) for name, r in classes]

    wirings = wire("float")
    arguments = _arguments(wirings, stepwise)
    scalars = tuple(
        role
        for role in names.PARAMETERS
        if any(w.fields[f].rank == 0 for w in wirings for f, r in w.reads.items() if r == role)
    )

    def run(neuron: Neuron, numerics: Numerics, **inputs: Any) -> dict[str, np.ndarray]:
        running.floating_point(numerics)
        half = numerics.storage == "fp16"
        stages = wire("half" if half else "float")
        stored = _input_type(stages[0])
        if STORAGE[stored] != numerics.storage:
            raise Unsupported(f"{stages[0].name} takes {stored}, not {numerics.storage}")
        given = {name: np.asarray(value) for name, value in inputs.items() if value is not None}
        options = running.Options.to_judge(place, numerics, given["x"], chosen.allow)
        seeded = any(name in given for name in names.COTANGENTS)
        arrays = {name: _filled(name, neuron, given, name in scalars) for name in names.INPUTS}
        results: dict[str, np.ndarray] = {}
        for wiring in stages if seeded else stages[:1]:
            shape = (1, *given["x"].shape[1:]) if stepwise else given["x"].shape
            try:
                launch = Launch(wiring, neuron, numerics, options, shape, arrays)
            except TileMemoryError as error:
                raise Unsupported(f"{wiring.name} cannot hold {list(shape)}: {error}") from None
            with contextlib.closing(launch.engine):
                drive = _by_steps if stepwise else _at_once
                outputs = drive(launch, {**arrays, **results})
            results.update(_shaped(launch, outputs, arrays, numerics))
        return {name: results[name] for name in names.outputs_of(neuron) if name in results}

    keyword = inspect.Parameter.KEYWORD_ONLY
    signature = [inspect.Parameter(name, keyword) for name in ("neuron", "numerics", "x")]
    signature += [inspect.Parameter(name, keyword, default=None) for name in arguments[1:]]
    run.__signature__ = inspect.Signature(signature)  # type: ignore[attr-defined]
    run.__name__ = run.__qualname__ = vertex
    return backend(
        where=lambda: f"{source.name} on {running.where(place)}",
        neuron=neuron,
        profiles=running.own_profiles(place),
        numerics=("fp32", "fp16") if "{type}" in vertex else (STORAGE[_input_type(wirings[0])],),
        scalars=scalars,
    )(run)


def _input_type(wiring: Wiring) -> str:
    field = next(field for field, role in wiring.reads.items() if role == "x")
    if wiring.fields[field].type not in STORAGE:
        raise UsageError(f"{wiring.name}.{field} holds x, so it must be float or half")
    return wiring.fields[field].type


def _arguments(wirings: list[Wiring], stepwise: bool) -> list[str]:
    """The inputs that the vertices take, ``x`` first. Refuses a map that cannot work."""
    forward = wirings[0]
    if "x" not in forward.reads.values() or "spikes" not in forward.writes.values():
        raise UsageError(f"{forward.name} needs an input field for 'x' and an output for 'spikes'")
    taken, known = set(), set(names.INPUTS)
    for wiring in wirings:
        for field, role in wiring.reads.items():
            about, place = wiring.fields[field], f"{wiring.name}.{field}"
            carried = stepwise and field in wiring.writes
            taken.add(_START.get(role, role) if carried else role)
            if role not in known and field not in wiring.writes:
                raise UsageError(f"{place} reads {role!r}, which no vertex has written before it")
            if about.direction == "state" and role not in names.PARAMETERS:
                raise UsageError(f"{place} is plain state, so it cannot hold the array {role!r}")
            if about.rank == 0 and is_trace(role) and not stepwise:
                raise UsageError(f"{place} holds one value of {role!r}: pass stepwise=True")
        known.update(wiring.writes.values())
        for trace, start in _START.items() if stepwise else ():
            if start in wiring.reads.values() and trace not in known:
                raise UsageError(f"{wiring.name} reads {start!r}, so a field must give {trace!r}")
            returned = [f for f, r in wiring.writes.items() if r == f"grad_{start}"]
            if set(returned) - set(wiring.reads) and f"d_{trace}" not in wiring.reads.values():
                raise UsageError(
                    f"{wiring.name}.{returned[0]} must be InOut, or come back through 'd_{trace}'"
                )
    if len(wirings) > 1 and not taken & set(names.COTANGENTS):
        raise UsageError(f"{wirings[1].name} needs a field for 'd_spikes', 'd_v' or 'd_i'")
    return [name for name in names.INPUTS if name in taken]


def _filled(name: str, neuron: Neuron, given: Arrays, scalar: bool) -> np.ndarray:
    value = given.get(name, np.asarray(names.neutral(name), given["x"].dtype))
    if not scalar:
        return np.broadcast_to(value, names.shape_of(name, neuron, given["x"].shape))
    if (value != value.flat[0]).any():
        raise Unsupported(f"the vertex takes one {name} for all its neurons")
    return value.flat[0]


def _at_once(launch: Launch, arrays: Arrays) -> dict[str, np.ndarray]:
    for field, role in launch.wiring.reads.items():
        if field in launch.wiring.writes:
            launch.clear(field)
        else:
            launch.write(field, arrays[role])
    launch.engine.run()
    return {field: launch.read(field) for field in launch.wiring.writes}


def _by_steps(launch: Launch, arrays: Arrays) -> dict[str, np.ndarray]:
    """Call the vertices once a step, in reverse if they give gradients."""
    reads, writes = launch.wiring.reads, launch.wiring.writes
    steps = range(len(arrays["x"]))
    reverse = any(role in names.GRADIENTS for role in writes.values())
    history: dict[str, dict[int, np.ndarray]] = {field: {} for field in writes}
    latest: dict[str, np.ndarray] = {}  # the Outputs of the call before, by role
    trace_of = {start: trace for trace, start in _START.items()}

    def value(role: str, t: int) -> np.ndarray:
        if role in trace_of and t > 0:
            trace = trace_of[role]
            return arrays[trace][t - 1] if reverse else latest[trace]
        if role in names.COTANGENTS and f"grad_{role[2:]}0" in latest:
            return arrays[role][t].ravel() + latest[f"grad_{role[2:]}0"]
        return arrays[role][t] if is_trace(role) else arrays[role]

    for field in set(reads) & set(writes):
        if writes[field] in _START:
            launch.write(field, arrays[_START[writes[field]]])
        else:
            launch.clear(field)
    for t in reversed(steps) if reverse else steps:
        for field in set(reads) - set(writes):
            launch.write(field, value(reads[field], t))
        launch.engine.run()
        for field, role in writes.items():
            history[field][t] = launch.read(field)
            if not (reverse and field in reads):
                latest[role] = history[field][t]

    def gathered(field: str) -> np.ndarray:
        rows, role = [history[field][t] for t in steps], writes[field]
        if is_trace(role):
            return np.stack(rows)
        running_total = field in reads or role[len("grad_") :] in names.STATE
        return rows[0] if running_total else np.sum(rows, axis=0)

    return {field: gathered(field) for field in writes}


def _shaped(
    launch: Launch, outputs: Arrays, arrays: Arrays, numerics: Numerics
) -> dict[str, np.ndarray]:
    """The outputs by role, in the storage type and their inputs' shapes."""
    results, wiring = {}, launch.wiring
    for field, values in outputs.items():
        role = wiring.writes[field]
        like = arrays["x" if is_trace(role) else role[len("grad_") :]]
        if role[len("grad_") :] in names.PARAMETERS:
            per_step = launch.steps != len(arrays["x"]) and field not in wiring.reads
            in_parts = launch.copies(field) > 1 or per_step or values.size > like.size
            if in_parts and wiring.fields[field].type == "half":
                continue  # we split this sum, so rounding its parts is not the vertex's fault
            if values.size < like.size:
                continue
            values = values.sum() if like.ndim == 0 else values
        results[role] = _narrowed(np.asarray(values).reshape(like.shape), numerics)
    return results


def _narrowed(values: np.ndarray, numerics: Numerics) -> np.ndarray:
    """A wider field's values in the storage type. They overflow as the vertex's own would."""
    with np.errstate(over="ignore"):
        stored = values.astype(numerics.dtype)
    if numerics.overflow != "inf":
        beyond = np.isinf(stored) & np.isfinite(values)
        largest = np.finfo(stored.dtype).max if numerics.overflow == "saturate" else np.nan
        stored[beyond] = np.copysign(largest, values[beyond])
    return stored
