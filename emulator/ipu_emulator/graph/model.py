"""Poplar's graph as plain data. Building one compiles nothing and allocates no tensors."""

from __future__ import annotations

import dataclasses
import math
import os
from pathlib import Path
from typing import Any, Iterable, Mapping, TypeVar

import numpy as np

from ipu_emulator.errors import GraphError
from ipu_emulator.graph.runs import Array, integers, offsets
from ipu_emulator.graph.target import DTYPES, Target, type_name, whole
from ipu_emulator.graph.tensor import Regions, Tensor, Variable, as_shape, concat, indices

_T = TypeVar("_T")


@dataclasses.dataclass(frozen=True)
class Codelets:
    """A C++ source file, its compiler flags, and classes that are best compiled together."""

    path: Path
    flags: tuple[str, ...] = ()
    vertices: tuple[str, ...] = ()

    @classmethod
    def of(
        cls,
        path: str | os.PathLike[str],
        flags: Iterable[str] = (),
        vertices: Iterable[str] = (),
    ) -> Codelets:
        words = flags.split() if isinstance(flags, str) else map(str, flags)
        return cls(Path(os.path.abspath(path)), tuple(words), tuple(vertices))

    def with_flags(self, *flags: str) -> Codelets:
        return dataclasses.replace(self, flags=(*self.flags, *flags))


@dataclasses.dataclass(eq=False)
class Vertices:
    """Vertices of one class. A field is a tensor that all share, regions, or an array of state.

    ``added_at`` is the ``file:line`` of the C++ program that added them, if one did.
    """

    name: str
    tiles: Array
    fields: dict[str, Tensor | Regions | Array]
    cycles: Array
    added_at: str = ""


@dataclasses.dataclass(eq=False)
class ComputeSet:
    """Vertices that run in one step. Get one from ``Graph.add_compute_set``."""

    graph: Graph = dataclasses.field(repr=False)
    name: str
    vertices: list[Vertices] = dataclasses.field(default_factory=list, repr=False)


@dataclasses.dataclass(frozen=True, eq=False)
class Stream:
    """A queue between the host and the tiles. Each ``Copy`` moves ``size`` elements."""

    graph: Graph = dataclasses.field(repr=False)
    handle: str
    type: str
    size: int
    to_device: bool = dataclasses.field(repr=False)

    @property
    def dtype(self) -> np.dtype[Any]:
        return DTYPES[self.type]


class Graph:
    """Variables, their places on tiles, and the vertices that work on them."""

    def __init__(self, target: Target | None = None) -> None:
        self.target = Target() if target is None else target
        self.codelets: list[Codelets] = []
        self.variables: list[Variable] = []
        self.extent = 0  # the first address that no variable has
        self.initial_values: list[tuple[Tensor, Array]] = []
        self.mappings: list[tuple[Regions, Array]] = []
        self.compute_sets: list[ComputeSet] = []
        self.host_writes: dict[str, Tensor] = {}
        self.host_reads: dict[str, Tensor] = {}
        self.streams: dict[str, Stream] = {}

    def add_codelets(
        self,
        path: str | os.PathLike[str],
        flags: Iterable[str] = (),
        vertices: Iterable[str] = (),
    ) -> None:
        """Name a source file. The classes in ``vertices`` share the first compile of any one."""
        codelets = Codelets.of(path, flags, vertices)
        if codelets not in self.codelets:
            self.codelets.append(codelets)

    def _add(self, type: Any, shape: Any, name: str, constant: bool) -> Tensor:
        extents = as_shape(shape)
        if min(extents, default=0) < 0 or math.prod(extents) > 2**36:
            raise GraphError(f"a variable cannot have the shape {extents}")
        name = str(name) or f"variable{len(self.variables)}"
        variable = Variable(name, type_name(type), extents, self.extent, constant)
        self.extent += variable.bytes // 64 * 64 + 64
        self.variables.append(variable)
        return Tensor(self, variable.type, variable, extents, ("variable", (), ()))

    def add_variable(self, type: Any, shape: Any, name: str = "") -> Tensor:
        """A new variable. ``type`` is a C++ name such as ``"half"``, or a NumPy dtype."""
        return self._add(type, shape, name, constant=False)

    def add_constant(self, values: Any, name: str = "", type: Any = None) -> Tensor:
        """A tensor that nothing may write. It needs a tile mapping like any other."""
        array = np.asarray(values)
        tensor = self._add(array.dtype if type is None else type, array.shape, name, constant=True)
        self.initial_values.append((tensor, convert(array, tensor.dtype, repr(tensor)).flatten()))
        return tensor

    def set_initial_value(self, tensor: Tensor, values: Any) -> None:
        """Give elements their values at load: one value for all, or one each."""
        array = convert(values, self._own(tensor).dtype, repr(tensor)).flatten()
        if isinstance(tensor.base, Variable) and tensor.base.constant:
            raise GraphError(f"{tensor} is a constant, and has its value already", check="constant")
        if array.size not in (1, tensor.size):
            raise GraphError(f"{array.size} initial values do not fit {tensor}")
        self.initial_values.append((tensor, array))

    def _own(self, tensor: Tensor) -> Tensor:
        if not isinstance(tensor, Tensor) or tensor.graph is not self:
            raise GraphError(f"{tensor!r} is not a tensor of this graph")
        return tensor

    def _tiles(self, tiles: Any) -> Array:
        array = indices(tiles, "tiles")
        if array.ndim > 1:
            raise GraphError(f"tiles are a flat list, not of shape {array.shape}")
        if array.size:
            for tile in (array.min(), array.max()):
                whole(int(tile), "a tile", 0, self.target.num_tiles - 1)
        return array

    def set_tile_mapping(self, what: Tensor | Regions, tiles: Any) -> None:
        """Put a tensor on one tile, or ``what[k]`` on ``tiles[k]``. A later mapping wins."""
        tiles = self._tiles(tiles)
        if not isinstance(what, Regions):
            self._own(what)
            what = what.split() if tiles.ndim else _whole_tensor(what)
        self._own(what.tensor)
        if tiles.ndim and len(tiles) != len(what):
            raise GraphError(f"{len(tiles)} tiles for {len(what)} parts of {what.tensor}")
        tiles = tiles if tiles.ndim else np.full(len(what), tiles)
        self.mappings.append((what, tiles if what.rows is None else np.repeat(tiles, what.rows)))

    def map_linearly(self, tensor: Tensor, grain: int = 1) -> None:
        """Spread a tensor evenly over the tiles, in multiples of ``grain`` elements."""
        grains = -(-self._own(tensor).size // whole(grain, "grain", 1, 2**36))
        share = max(1, -(-grains // self.target.num_tiles)) * grain
        begins = np.arange(0, tensor.size, share)
        regions = tensor.regions(begins, np.minimum(begins + share, tensor.size))
        self.set_tile_mapping(regions, np.arange(len(begins)))

    def add_compute_set(self, name: str = "") -> ComputeSet:
        self.compute_sets.append(ComputeSet(self, str(name) or f"set{len(self.compute_sets)}"))
        return self.compute_sets[-1]

    def add_vertex(
        self,
        compute_set: ComputeSet,
        name: str,
        tile: int,
        fields: Mapping[str, Any],
        cycles: int = 0,
    ) -> None:
        """Add one vertex. An edge takes a tensor, or a list of rows; plain state takes values."""
        single = {
            field: value if _is_edge(value) else _state(value, name, field)[None]
            for field, value in fields.items()
        }
        self.add_vertices(compute_set, name, [tile], single, cycles)

    def add_vertices(
        self,
        compute_set: ComputeSet,
        name: str,
        tiles: Any,
        fields: Mapping[str, Any],
        cycles: Any = 0,
    ) -> None:
        """Add a vertex for each entry of ``tiles``.

        An edge takes ``Regions`` with a part for each vertex, or a tensor or list of rows that all
        share. Plain state and ``cycles``, the estimate of a vertex's run time in tile cycles, take
        one value, or one for each vertex. Where ``cycles`` is 0, a profile counts them.
        """
        if not isinstance(compute_set, ComputeSet) or compute_set.graph is not self:
            raise GraphError(f"{compute_set!r} is not a compute set of this graph")
        tiles = self._tiles(tiles).reshape(-1)
        count = len(tiles)
        estimates = np.ceil(_state(cycles, name, "cycles")).astype(np.int64)
        if estimates.shape not in ((), (count,)) or (estimates < 0).any():
            raise GraphError(f"{name}: cycles is a count, or one for each of {count} vertices")
        connected = {
            field: self._field(value, count, name, field) for field, value in fields.items()
        }
        if count:
            compute_set.vertices.append(Vertices(name, tiles, connected, estimates + 0 * tiles))

    def _field(self, value: Any, count: int, vertex: str, field: str) -> Tensor | Regions | Array:
        if isinstance(value, Tensor):
            return self._own(value)
        if isinstance(value, Regions):
            self._own(value.tensor)
        elif _is_edge(value):
            rows = [self._own(row).flatten() for row in value]
            cuts = np.tile(offsets(integers([row.size for row in rows])), (count, 1))
            value = concat(rows).regions(cuts[:, :-1], cuts[:, 1:])
        else:
            value = _state(value, vertex, field)
            value = value if value.ndim else np.full(count, value)
        if len(value) != count:
            raise GraphError(
                f"{vertex}.{field}: {len(value)} parts for {count} vertices",
                check="type",
                vertex=vertex,
                field=field,
            )
        return value

    def _handle(self, handles: dict[str, Tensor], handle: str, tensor: Tensor) -> None:
        if not isinstance(handle, str) or not handle or handle in handles:
            raise GraphError(f"{handle!r} is not a new name for a host handle")
        handles[handle] = self._own(tensor)

    def create_host_write(self, handle: str, tensor: Tensor) -> None:
        """Let ``Engine.write(handle, ...)`` fill a tensor."""
        self._handle(self.host_writes, handle, tensor)

    def create_host_read(self, handle: str, tensor: Tensor) -> None:
        """Let ``Engine.read(handle)`` fetch a tensor."""
        self._handle(self.host_reads, handle, tensor)

    def _stream(self, handle: str, type: Any, size: int, to_device: bool) -> Stream:
        if not isinstance(handle, str) or not handle or handle in self.streams:
            raise GraphError(f"{handle!r} is not a new name for a stream")
        size = whole(size, "a stream's size", 0, 2**36)
        self.streams[handle] = Stream(self, handle, type_name(type), size, to_device)
        return self.streams[handle]

    def add_host_to_device_fifo(self, handle: str, type: Any, size: int) -> Stream:
        """A stream to ``Copy`` from. ``Engine.connect_stream`` gives it its values."""
        return self._stream(handle, type, size, to_device=True)

    def add_device_to_host_fifo(self, handle: str, type: Any, size: int) -> Stream:
        """A stream to ``Copy`` to. ``Engine.connect_stream`` says where its values go."""
        return self._stream(handle, type, size, to_device=False)


def _whole_tensor(tensor: Tensor) -> Regions:
    return Regions(tensor, integers([0]), integers([tensor.size]))


def _is_edge(value: Any) -> bool:
    if isinstance(value, (list, tuple)):
        return any(isinstance(row, Tensor) for row in value)
    return isinstance(value, (Tensor, Regions))


def _state(value: Any, vertex: str, field: str) -> Array:
    return numeric(value, f"{vertex}.{field}", vertex=vertex, field=field).copy()


def numeric(values: Any, what: str, **place: Any) -> Array:
    """``values`` as an array of real numbers."""
    try:
        array = np.asarray(values)
    except ValueError:
        array = np.asarray(None)
    if array.dtype.kind not in "biuf":
        raise GraphError(f"{what} takes numbers, not {values!r:.80}", check="type", **place)
    return array


def named(handles: Mapping[str, _T], handle: str, kind: str) -> _T:
    if handle not in handles:
        known = ", ".join(map(repr, handles)) or "none"
        raise GraphError(f"no {kind} is called {handle!r}; the graph has {known}")
    return handles[handle]


def fitted(values: Any, tensor: Tensor, handle: str) -> Array:
    """The host's values for a tensor, in its shape. Floating point is left to the copy to round."""
    array = numeric(values, handle)
    if array.size != tensor.size:
        raise GraphError(f"{handle!r} has the shape {tensor.shape}, not {array.shape}")
    if tensor.dtype.kind != "f":
        array = convert(array, tensor.dtype, repr(handle))
    return array.reshape(tensor.shape)


def convert(values: Any, dtype: np.dtype[Any], what: str, **place: Any) -> Array:
    """``values`` as ``dtype``. Floating point may round; anything else must fit exactly."""
    array = numeric(values, what, **place)
    if array.dtype == dtype:
        return array
    with np.errstate(all="ignore"):
        converted = array.astype(dtype)
    lost = np.isinf(converted) & np.isfinite(array) if dtype.kind == "f" else converted != array
    if lost.any():
        raise GraphError(
            f"{what} is {type_name(dtype)}, which cannot hold {array[lost].flat[0]}",
            check="type",
            **place,
        )
    return converted
