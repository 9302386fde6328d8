"""Anyone's sparse vertex as a kernel for ``snnref.check_sparse_kernel``."""

from __future__ import annotations

import contextlib
import dataclasses
import functools
import numbers
from pathlib import Path
from typing import Any, Mapping

import numpy as np

import ipu_emulator as ipu
from ipu_impl import running
from ipu_impl.wiring import ROLES, STORAGE, fields_of
from snnref.spec import Neuron, Numerics, Unsupported, UsageError
from snnref.spec.sparse_kernel import (
    AXES,
    NEEDS,
    PARAMETERS,
    SIZES,
    SUMS,
    SparseKernel,
    arguments_of,
)
from snnref.spec.vocabulary import unknown

_NAMES = (*AXES, *SIZES, "slope")
_TRANSPOSED = ("weights.T", "grad_weights.T")
_ROLES = (*_NAMES, *_TRANSPOSED, *(f"+{name}" for name in (*SUMS, "grad_weights.T")))
#: The state that an InOut field holds before the step.
_BEFORE = {"v": "v0", "i": "i0", "spikes": "spikes0"}
_REAL = (*PARAMETERS, *SUMS, "weights", "v", "v0", "d_x", "d_slots", "d_spikes")


def is_sparse(roles: Mapping[str, Any]) -> bool:
    return any(
        callable(role) or isinstance(role, tuple) or role in _ROLES and role not in ROLES
        for role in roles.values()
    )


def _name(role: Any) -> str:
    """The array or size that a role stands for, or nothing if the role is no string."""
    return role.lstrip("+").replace(".T", "") if isinstance(role, str) else ""


class _Vertex:
    """A vertex class and its fields' roles. One copy gets a sample, or one the whole batch."""

    def __init__(self, path: Path, name: str, roles: Mapping[str, Any], flags: Any) -> None:
        self.path, self.name, self.roles, self.flags = path, name, roles, flags
        self.fields = fields_of(path, name, roles, flags)
        self.takes: set[str] = set()
        self.gives: dict[str, tuple[str, ...]] = {}  # by field: one array, or several side by side
        for field, role in roles.items():
            for each in self._side_by_side(field) if isinstance(role, tuple) else (role,):
                self._note(field, each)
        ranks = {_name(role): self.fields[field].rank for field, role in roles.items()}
        counted = any(ranks.get(name) for name in ("count", "listed", "near_count"))
        summing = "grad_weights" in ranks and 0 not in (ranks.get("count"), ranks.get("listed"))
        self.batched = "batch" in self.takes or counted or summing
        self.scalars = {name for name in PARAMETERS if ranks.get(name) == 0}
        self.sizes = {} if self.batched or "grad_weights" not in ranks else {"batch": 1}
        for name in (name for name in AXES if ranks.get(name) == 0 and name not in PARAMETERS):
            if name == "counts":
                raise UsageError(f"{self.name} has one number for 'counts': call it 'count'")
            self.sizes.update({axis: 1 for axis in AXES[name] if axis != "batch" or self.batched})

    @property
    def outputs(self) -> list[str]:
        return [name for names in self.gives.values() for name in names]

    def _side_by_side(self, field: str) -> tuple[str, ...]:
        """The arrays in a field that holds, for each sample, one after the other."""
        names = self.roles[field]
        lists = {"indices", "near_indices"}, {"count", "listed", "near_count"}
        written = self.fields[field].direction in ("output", "inout")
        if not (written and names and any(kind.issuperset(names) for kind in lists)):
            raise UsageError(
                f"{self.name}.{field} cannot hold {names!r}: a tuple names an output's lists, or "
                "its counts"
            )
        return names

    def _note(self, field: str, role: Any) -> None:
        direction, name = self.fields[field].direction, _name(role)
        place = f"{self.name}.{field}"
        if not (callable(role) or isinstance(role, numbers.Real) or role in _ROLES):
            raise unknown(f"role for {place}", role, _ROLES)
        if direction == "output" and name not in NEEDS:
            raise UsageError(f"{place} is an Output, so it cannot receive {role!r}")
        if direction != "inout" and name and role.startswith("+"):
            raise UsageError(f"{place} must be InOut to add to earlier values")
        if direction == "state" and name in AXES and self.fields[field].rank:
            raise UsageError(f"{place} is plain state, so it cannot hold the array {role!r}")
        if direction in ("output", "inout") and name in NEEDS:
            if name in self.outputs:
                raise UsageError(f"{self.name} gives {name!r} twice")
            self.gives[field] = (*self.gives.get(field, ()), name)
            self.takes.update([_BEFORE[name]] if self._carries(field) else [])
        else:
            self.takes.update(arguments_of(role, _NAMES) if callable(role) else [name] * bool(name))

    def _carries(self, field: str) -> bool:
        stepping = "v" in self.roles.values() and self.roles[field] in _BEFORE
        return stepping and self.fields[field].direction == "inout"

    @property
    def storage(self) -> str:
        """The narrowest format among its real numbers."""
        real = [field for field, role in self.roles.items() if _name(role) in _REAL]
        for field in real:
            if self.fields[field].type not in STORAGE:
                raise UsageError(f"{self.name}.{field} must be float or half")
        return "fp16" if any(self.fields[field].type == "half" for field in real) else "fp32"

    def _value(self, field: str, case: Mapping[str, Any]) -> np.ndarray:
        """What a field holds before the run, given one copy's part of a case."""
        role, name = self.roles[field], _name(self.roles[field])
        if callable(role):
            return np.asarray(role(**{key: case[key] for key in arguments_of(role, _NAMES)}))
        if isinstance(role, tuple):
            return np.stack([self._zeros(each, case) for each in role], int(self.batched))
        if not name:
            return np.asarray(role)
        if self._carries(field):
            value = case[_BEFORE[name]]
        elif role.startswith("+"):
            value = case[f"+{name}"]
        elif field in self.gives:
            value = self._zeros(name, case)
        else:
            value = case[name][0] if name in self.scalars else case[name]
        return np.transpose(value) if role.endswith(".T") else np.asarray(value)

    def _zeros(self, name: str, case: Mapping[str, Any]) -> np.ndarray:
        return np.zeros([case[axis] for axis in AXES[name] if axis != "batch" or self.batched])

    def _connect(self, graph: ipu.Graph, field: str, values: np.ndarray, zeroed: bool) -> Any:
        """``values`` has a row for each copy."""
        about, copies = self.fields[field], len(values)
        if about.rank == 0 and values[0].size != 1:
            raise UsageError(f"{self.name}.{field} holds one value, not {values[0].size}")
        if about.direction == "state":
            return values.reshape(copies) if about.rank == 0 else values
        stored = values.astype(about.dtype)
        if about.dtype.kind != "f" and (stored != values).any():
            raise Unsupported(f"{field} is {about.type}, which cannot hold its values")
        tensor = graph.add_variable(about.type, values.size, field)
        if about.direction != "output" or zeroed:
            graph.set_initial_value(tensor, stored.ravel())
        if field in self.gives:
            graph.create_host_read(field, tensor)
        whole = tensor.split(np.arange(copies + 1) * values[0].size)
        graph.set_tile_mapping(whole, np.arange(copies))
        if about.rank < 2:
            return whole
        rows = values.shape[1] if values.ndim > 2 else 1
        starts = np.arange(copies * rows + 1) * (values[0].size // rows)
        return tensor.split(starts).grouped([rows] * copies)

    def run(
        self, numerics: Numerics, options: running.Options, case: Mapping[str, Any]
    ) -> dict[str, np.ndarray]:
        samples = [name for name in case if AXES.get(name.lstrip("+"), ("",))[0] == "batch"]
        parts = [{**case, **{k: case[k][b] for k in samples}} for b in range(case["batch"])]
        parts = [dict(case)] if self.batched else parts
        values = {f: np.stack([self._value(f, part) for part in parts]) for f in self.roles}
        graph, zeroed = ipu.Graph(), "unwritten-output" in options.allow
        graph.add_codelets(self.path, flags=self.flags)
        fields = {field: self._connect(graph, field, v, zeroed) for field, v in values.items()}
        step = graph.add_compute_set(self.name)
        graph.add_vertices(step, self.name, np.arange(len(parts)), fields, 1)
        if any({"capacity", "part_capacity"} & {*AXES[name]} for name in self.outputs):
            # A list may have spare slots. Any other element that is left unwritten is judged.
            options = dataclasses.replace(options, allow=(*options.allow, "unwritten-output"))
        outputs = {}
        with contextlib.closing(
            running.start(graph, ipu.Execute(step), numerics, options)
        ) as engine:
            engine.run()
            for field, names in self.gives.items():
                found = engine.read(field).astype(np.float64).reshape(values[field].shape)
                role = self.roles[field]
                if isinstance(role, tuple):
                    arrays = list(found.reshape(case["batch"], len(role), -1).swapaxes(0, 1))
                else:
                    arrays = [found.swapaxes(1, 2) if role.endswith(".T") else found]
                for name, array in zip(names, arrays):
                    outputs[name] = array.reshape([case[axis] for axis in AXES[name]])
        return outputs


def sparse_kernel(
    path: Path,
    vertex: str,
    roles: Mapping[str, Any],
    flags: tuple[str, ...],
    options: running.Options,
    neuron: str | Neuron | None,
) -> SparseKernel:
    """See ``vertex_backend``."""

    @functools.lru_cache(maxsize=None)
    def wire(dtype: str) -> _Vertex:
        return _Vertex(path, vertex.replace("{type}", dtype), dict(roles), flags)

    def run(numerics: Numerics, neuron: Neuron, case: Mapping[str, Any]) -> dict[str, np.ndarray]:
        running.floating_point(numerics)
        wired = wire("half" if numerics.storage == "fp16" else "float")
        if wired.storage != numerics.storage:
            raise Unsupported(f"{wired.name} computes in {wired.storage}")
        judging = running.Options.to_judge(options.place, numerics, case["v"], options.allow)
        try:
            return wired.run(numerics, judging, {**case, "slope": neuron.slope})
        except ipu.TileMemoryError as error:
            raise Unsupported(str(error)) from None

    first = wire("float")
    added = [_name(role) for role in roles.values() if _name(role) and role.startswith("+")]
    return SparseKernel(
        name=vertex,
        where=f"{path.name} on {running.where(options.place)}",
        run=run,
        takes=frozenset(first.takes),
        gives=frozenset(first.outputs),
        added=frozenset(added),
        scalars=frozenset(first.scalars),
        sizes=first.sizes,
        neuron=neuron,
        storage=first.storage,
        profiles=running.own_profiles(options.place),
    )
