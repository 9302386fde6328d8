"""Tensors: views of a graph's variables, which cost the same whatever their size."""

from __future__ import annotations

import dataclasses
import math
import operator
from typing import TYPE_CHECKING, Any, Iterable, Iterator, Sequence

import numpy as np

from ipu_emulator.errors import GraphError
from ipu_emulator.graph import runs
from ipu_emulator.graph.runs import Array, Runs, integers
from ipu_emulator.graph.target import DTYPES

if TYPE_CHECKING:
    from ipu_emulator.graph.model import Graph


@dataclasses.dataclass(frozen=True, eq=False)
class Variable:
    """Storage. ``address`` is where it begins, in bytes, among the variables of its graph."""

    name: str
    type: str
    shape: tuple[int, ...]
    address: int
    constant: bool

    @property
    def size(self) -> int:
        return math.prod(self.shape)

    @property
    def dtype(self) -> np.dtype[Any]:
        return DTYPES[self.type]

    @property
    def bytes(self) -> int:
        return self.size * self.dtype.itemsize

    @property
    def first(self) -> int:
        """The address, counted in elements."""
        return self.address // self.dtype.itemsize

    def element(self, address: int) -> str:
        """The element at an address, as a user would write it, such as ``x[2, 5]``."""
        number = address // self.dtype.itemsize
        index = np.unravel_index(number - self.first, self.shape) if self.shape else ()
        return f"{self.name}[{', '.join(map(str, index))}]" if index else self.name


#: Planning asks for a view's runs many times. It keeps them if they take little memory.
_KEPT_RUNS = 256


def _row_major(shape: Sequence[int]) -> tuple[int, ...]:
    strides, step = [], 1
    for extent in reversed(shape):
        strides.append(step)
        step *= extent
    return tuple(reversed(strides))


def _merge(pairs: Iterable[tuple[int, int]]) -> list[tuple[int, int]]:
    axes: list[tuple[int, int]] = []
    for extent, stride in pairs:
        if axes and axes[-1][1] == extent * stride:
            axes[-1] = (axes[-1][0] * extent, stride)
        elif extent != 1:
            axes.append((extent, stride))
    return axes


def as_shape(shape: Any) -> tuple[int, ...]:
    try:
        return tuple(map(operator.index, shape if isinstance(shape, Iterable) else (shape,)))
    except TypeError:
        raise GraphError(f"a shape is made of integers, not {shape!r}") from None


class Tensor:
    """A view of variables, indexed like a NumPy array. Get one from ``Graph.add_variable``.

    Element ``i`` is element ``offset + i . strides`` of ``base``: of a variable, or of a tuple of
    tensors that are flattened and laid end to end. ``origin`` is the Poplar call that makes the
    view, as (name, operands, arguments), for the serial form.
    """

    __slots__ = ("_runs", "base", "graph", "offset", "origin", "shape", "size", "strides", "type")

    def __init__(
        self,
        graph: Graph,
        type: str,
        base: Variable | tuple[Tensor, ...],
        shape: tuple[int, ...],
        origin: tuple[str, tuple[Tensor, ...], tuple[int, ...]],
        offset: int = 0,
        strides: tuple[int, ...] | None = None,
    ) -> None:
        self.graph = graph
        self.type = type
        self.base = base
        self.shape = shape
        self.size = math.prod(shape)
        self.origin = origin
        self.offset = offset
        self.strides = _row_major(shape) if strides is None else strides
        self._runs: Runs | None = None

    def __repr__(self) -> str:
        name = f"{self.base.name!r}, " if isinstance(self.base, Variable) else ""
        return f"Tensor({name}{self.type}, {self.shape})"

    @property
    def dtype(self) -> np.dtype[Any]:
        return DTYPES[self.type]

    @property
    def ndim(self) -> int:
        return len(self.shape)

    def __len__(self) -> int:
        return self.shape[self._axis(0)]

    def __iter__(self) -> Iterator[Tensor]:
        return (self[k] for k in range(len(self)))

    def _axis(self, axis: int) -> int:
        if not -self.ndim <= axis < self.ndim:
            raise GraphError(f"{self} has no axis {axis}")
        return axis % self.ndim

    def _along(
        self, axis: int, extent: int, stride: int, skip: int, call: str, *arguments: int
    ) -> Tensor:
        shape = (*self.shape[:axis], extent, *self.shape[axis + 1 :])
        strides = (*self.strides[:axis], stride, *self.strides[axis + 1 :])
        offset = self.offset + skip * self.strides[axis]
        origin = (call, (self,), (*arguments, axis))
        return Tensor(self.graph, self.type, self.base, shape, origin, offset, strides)

    def slice(self, begin: int, end: int, axis: int = 0) -> Tensor:
        """Elements ``begin`` to ``end - 1`` of one axis. Unlike ``t[begin:end]`` it never clips."""
        axis, begin, end = self._axis(axis), operator.index(begin), operator.index(end)
        if not 0 <= begin <= end <= self.shape[axis]:
            raise GraphError(f"{begin}:{end} is outside axis {axis} of {self}")
        if end - begin == self.shape[axis]:
            return self
        return self._along(axis, end - begin, self.strides[axis], begin, "slice", begin, end)

    def subsample(self, step: int, axis: int = 0) -> Tensor:
        """Every ``step``-th element of one axis."""
        axis = self._axis(axis)
        if step < 1:
            raise GraphError(f"a step must be positive, not {step}")
        extent = -(-self.shape[axis] // step)
        return self._along(axis, extent, self.strides[axis] * step, 0, "subsample", step)

    def __getitem__(self, key: Any) -> Tensor:
        keys = list(key) if isinstance(key, tuple) else [key]
        spare = self.ndim - sum(k is not None and k is not Ellipsis for k in keys)
        dots = [n for n, k in enumerate(keys) if k is Ellipsis] or [len(keys)]
        if spare < 0 or len(dots) > 1:
            raise GraphError(f"too many indices for {self}: {key!r}")
        keys[dots[0] : dots[0] + 1] = [slice(None)] * spare
        view, shape, axis = self, [], 0
        for k in keys:
            if k is None:
                shape.append(1)
                continue
            extent = self.shape[axis]
            if isinstance(k, slice):
                begin, end, step = k.indices(extent)
                view = view.slice(begin, max(begin, end), axis)
                view = view if step == 1 else view.subsample(step, axis)
                shape.append(view.shape[axis])
            elif isinstance(k, (int, np.integer)) and -extent <= k < extent:
                view = view.slice(int(k) % extent, int(k) % extent + 1, axis)
            else:
                raise GraphError(f"{k!r} is not an index into axis {axis} of {self}")
            axis += 1
        return view.reshape(shape)

    def merged_axes(self) -> list[tuple[int, int]]:
        """The fewest (extent, stride) pairs that visit the same elements in the same order."""
        return _merge(zip(self.shape, self.strides))

    def _strides_for(self, shape: tuple[int, ...]) -> tuple[int, ...] | None:
        axes, strides, left, stride = self.merged_axes(), [], 1, 1
        for extent in reversed(shape):
            if left == 1 and extent != 1:
                left, stride = axes.pop()
            if left % extent:
                return None
            strides.append(stride)
            left, stride = left // extent, stride * extent
        return tuple(reversed(strides))

    def reshape(self, *extents: Any) -> Tensor:
        shape = as_shape(extents[0] if len(extents) == 1 else extents)
        if shape.count(-1) == 1 and 0 not in shape:
            shape = tuple(self.size // -math.prod(shape) if n == -1 else n for n in shape)
        if shape == self.shape:
            return self
        if math.prod(shape) != self.size or min(shape, default=0) < 0:
            raise GraphError(f"{self} cannot take the shape {shape}")
        origin = ("reshape", (self,), shape)
        strides = self._strides_for(shape) if self.size else _row_major(shape)
        if strides is None:
            return Tensor(self.graph, self.type, (self,), shape, origin)
        return Tensor(self.graph, self.type, self.base, shape, origin, self.offset, strides)

    def flatten(self) -> Tensor:
        return self.reshape(self.size)

    def transpose(self, *axes: Any) -> Tensor:
        """Permute the axes, as Poplar's ``dimShuffle``. With no arguments, reverse them."""
        given = as_shape(axes[0] if len(axes) == 1 else axes) or range(self.ndim)[::-1]
        order = tuple(self._axis(axis) for axis in given)
        if sorted(order) != list(range(self.ndim)):
            raise GraphError(f"{order} is not a permutation of the axes of {self}")
        shape, strides = (tuple(row[a] for a in order) for row in (self.shape, self.strides))
        origin = ("transpose", (self,), order)
        return Tensor(self.graph, self.type, self.base, shape, origin, self.offset, strides)

    def broadcast_to(self, shape: Any) -> Tensor:
        """Repeat the axes of length one, by NumPy's rules. The result can only be read."""
        shape = as_shape(shape)
        view = self.reshape((1,) * (len(shape) - self.ndim) + self.shape)
        if view.ndim != len(shape) or any(
            new < 0 or old not in (1, new) for old, new in zip(view.shape, shape)
        ):
            raise GraphError(f"{self} cannot be broadcast to {shape}")
        for axis, extent in enumerate(shape):
            if view.shape[axis] != extent:
                view = view._along(axis, extent, 0, 0, "broadcast", extent)
        return view

    def regions(self, begins: Any, ends: Any) -> Regions:
        """The ranges ``begins[k]:ends[k]`` of the flattened tensor, one for each vertex or tile.

        Two-dimensional bounds give each vertex several rows, for a two-dimensional field.
        """
        low, high = indices(begins, "begins"), indices(ends, "ends")
        try:
            low, high = np.broadcast_arrays(low, high)
        except ValueError:
            raise GraphError(f"begins {low.shape} and ends {high.shape} differ in shape") from None
        if low.ndim not in (1, 2):
            raise GraphError(f"the bounds of regions have one or two axes, not {low.ndim}")
        if low.size and (low.min() < 0 or high.max() > self.size or (high < low).any()):
            raise GraphError(f"a region is reversed or lies outside {self}")
        rows = np.full(len(low), low.shape[1]) if low.ndim == 2 else None
        return Regions(self, low.flatten(), high.flatten(), rows)

    def split(self, bounds: Any = None) -> Regions:
        """The slices ``t[bounds[k]:bounds[k + 1]]``, or by default every ``t[k]``."""
        cuts = np.arange(len(self) + 1) if bounds is None else indices(bounds, "bounds")
        if cuts.ndim != 1 or not len(cuts):
            raise GraphError("the bounds of a split are a list of at least one index")
        cuts = cuts * math.prod(self.shape[1:])
        return self.regions(cuts[:-1], cuts[1:])

    def span(self) -> int | None:
        """The number of the first element, if the tensor is a single run."""
        if isinstance(self.base, Variable) and self.merged_axes() in ([], [(self.size, 1)]):
            return self.base.first + self.offset
        return None

    def runs(self) -> Runs:
        """The elements, in order."""
        found = self._find_runs() if self._runs is None else self._runs
        if len(found.starts) <= _KEPT_RUNS:
            self._runs = found
        return found

    def _find_runs(self) -> Runs:
        return self._runs_along(self.merged_axes()) if self.size else runs.join([])

    def footprint(self) -> Runs:
        """The bytes that the view covers, in any order. Far fewer runs for a transposed view."""
        if self.size and isinstance(self.base, Variable):
            axes = sorted(((s, n) for n, s in self.merged_axes() if s), reverse=True)
            found = self._runs_along(_merge((n, s) for s, n in axes))
        elif self.size and self._covers_base():
            return runs.join([part.footprint() for part in self.base])  # type: ignore[union-attr]
        else:
            found = self.runs()
        return found.scaled(self.dtype.itemsize)

    def _covers_base(self) -> bool:
        whole = isinstance(self.base, tuple) and self.size == sum(part.size for part in self.base)
        return whole and all(stride for _, stride in self.merged_axes())

    def _runs_along(self, axes: list[tuple[int, int]]) -> Runs:
        length = axes.pop()[0] if axes and axes[-1][1] == 1 else 1
        starts = integers([self.offset])
        for extent, stride in axes:
            starts = (starts[:, None] + np.arange(extent) * stride).ravel()
        lengths = np.full(len(starts), length)
        if isinstance(self.base, Variable):
            return Runs(starts + self.base.first, lengths)
        return runs.coalesce(runs.select(runs_of(self.base), starts, lengths)[0])


def runs_of(tensors: Sequence[Tensor]) -> Runs:
    """The elements of several tensors, end to end."""
    filled = [tensor for tensor in tensors if tensor.size]
    spans = [tensor.span() for tensor in filled]
    if None in spans:
        return runs.join([tensor.runs() for tensor in filled])
    return Runs(integers(spans), integers([tensor.size for tensor in filled]))


def indices(values: Any, what: str) -> Array:
    array = np.asarray(values)
    if array.size and array.dtype.kind not in "iu":
        raise GraphError(f"{what} must be integers, not {array.dtype}")
    return array.astype(np.int64)


@dataclasses.dataclass(frozen=True, eq=False)
class Regions:
    """Ranges of a flattened tensor: one for each vertex, or ``rows[k]`` of them for vertex k."""

    tensor: Tensor
    begins: Array
    ends: Array
    rows: Array | None = None

    def __len__(self) -> int:
        return len(self.begins if self.rows is None else self.rows)

    def grouped(self, rows: Any) -> Regions:
        """Deal the ranges out as rows of a two-dimensional field, ``rows[k]`` to vertex k."""
        rows = indices(rows, "rows")
        if rows.ndim != 1 or (rows < 0).any() or rows.sum() != len(self.begins):
            raise GraphError(f"the row counts must add up to the {len(self.begins)} regions")
        return Regions(self.tensor, self.begins, self.ends, rows)

    def runs(self) -> tuple[Runs, Array]:
        """The runs of all ranges in order, and how many each range has."""
        return runs.select(self.tensor.runs(), self.begins, self.ends - self.begins)


def concat(tensors: Iterable[Tensor], axis: int = 0) -> Tensor:
    """Join tensors along an axis that they all have."""
    parts = tuple(tensors)
    if not parts or not all(isinstance(part, Tensor) for part in parts):
        raise GraphError("concat takes one or more tensors")
    head = parts[0]
    axis = head._axis(axis)
    rest = head.shape[:axis] + head.shape[axis + 1 :]
    for part in parts:
        fits = part.ndim == head.ndim and part.shape[:axis] + part.shape[axis + 1 :] == rest
        if not fits or part.type != head.type or part.graph is not head.graph:
            raise GraphError(f"{part} cannot be joined to {head} along axis {axis}")
    if len(parts) == 1:
        return head
    extent = sum(part.shape[axis] for part in parts)
    shape = (*rest[:axis], extent, *rest[axis:])
    return Tensor(
        head.graph, head.type, _interleaved(parts, axis), shape, ("concat", parts, (axis,))
    )


def _interleaved(parts: tuple[Tensor, ...], axis: int) -> tuple[Tensor, ...]:
    """Tensors that, laid end to end, hold the elements of ``parts`` joined along ``axis``."""
    outer = math.prod(parts[0].shape[:axis])
    if outer <= 1:
        return parts
    return (_Interleaved(parts, outer),)


def gather(graph: Graph, type: str, table: Array) -> Tensor:
    """A flat view of listed runs. Each row has a variable's number, a start and a length."""
    numbers, which = np.unique(table[:, 0], return_inverse=True)
    if table.size and (table.min() < 0 or numbers[-1] >= len(graph.variables)):
        raise GraphError("a run is negative, or names a variable that does not exist")
    variables = [graph.variables[number] for number in numbers.tolist()]
    width = DTYPES[type].itemsize
    sizes = integers([v.size if v.dtype.itemsize == width else -1 for v in variables])[which]
    if (table[:, 2] > sizes - table[:, 1]).any():
        raise GraphError(f"a run lies outside its variable, or that cannot be viewed as {type}")
    origin = ("gather", (), tuple(table.ravel().tolist()))
    if len(table) == 1:
        return Tensor(graph, type, variables[0], (int(table[0, 2]),), origin, int(table[0, 1]))
    listed = Runs(integers([v.first for v in variables])[which] + table[:, 1], table[:, 2])
    base = _Listed(graph, type, listed.take(listed.lengths > 0))
    return Tensor(graph, type, (base,), base.shape, origin)


class _Listed(Tensor):
    """Any runs at all. Only ever the base of a view."""

    __slots__ = ("_listed",)

    def __init__(self, graph: Graph, type: str, listed: Runs) -> None:
        super().__init__(graph, type, (), (int(listed.lengths.sum()),), ("", (), ()))
        self._listed = listed

    def runs(self) -> Runs:
        return self._listed


class _Interleaved(Tensor):
    """Row 0 of every part, then row 1 of every part, and so on. Only ever the base of a view."""

    __slots__ = ("_outer", "_parts")

    def __init__(self, parts: tuple[Tensor, ...], outer: int) -> None:
        size = sum(part.size for part in parts)
        super().__init__(parts[0].graph, parts[0].type, parts, (size,), ("", (), ()))
        self._parts, self._outer = parts, outer

    def _find_runs(self) -> Runs:
        sizes = integers([part.size for part in self._parts])
        widths = sizes // self._outer
        begins = runs.offsets(sizes)[:-1] + np.arange(self._outer)[:, None] * widths
        lengths = np.tile(widths, self._outer)
        return runs.select(runs_of(self._parts), begins.ravel(), lengths)[0]
