"""Match the fields that a graph connects with those of the compiled classes."""

from __future__ import annotations

import contextlib
import dataclasses
import itertools
from typing import Any, Iterator, Sequence

import numpy as np

from ipu_emulator.compiler.cache import Compiled
from ipu_emulator.compiler.reflect import Field, VertexType
from ipu_emulator.errors import CodeletError, GraphError, host_line
from ipu_emulator.graph import runs
from ipu_emulator.graph.model import ComputeSet, Vertices, convert
from ipu_emulator.graph.runs import Array, Runs, integers, offsets
from ipu_emulator.graph.tensor import Regions, Tensor, runs_of

SHORT_SPAN_LIMIT = 2047


@dataclasses.dataclass(eq=False)
class Edges:
    """One field of many vertices. Edge e has ``sizes[e]`` elements in ``counts[e]`` runs of bytes.

    Vertex v has edge v, or ``rows[v]`` edges if the field is two-dimensional.
    """

    field: Field
    runs: Runs
    counts: Array
    sizes: Array
    rows: Array | None
    twins: Array | None = (
        None  # for each vertex, the field that writes what this Input reads, or -1
    )

    def vertices(self) -> Array:
        """The vertex that each edge belongs to."""
        numbers = np.arange(len(self.counts if self.rows is None else self.rows))
        return numbers if self.rows is None else np.repeat(numbers, self.rows)

    def same_as(self, other: Edges) -> Array:
        """For each vertex, whether two fields with no rows have the same elements, in order."""
        alike = np.flatnonzero((self.counts == other.counts) & (self.counts > 0))
        ours, theirs = (
            e.runs.take(runs.expand(offsets(e.counts)[alike], e.counts[alike]))
            for e in (self, other)
        )
        differ = (ours.starts != theirs.starts) | (ours.lengths != theirs.lengths)
        same = np.zeros(len(self.counts), bool)
        same[alike] = True
        same[np.repeat(alike, self.counts[alike])[differ]] = False
        return same

    def locate(self, run: int, address: int) -> tuple[int, int | tuple[int, int]]:
        """The vertex, and the index in its field, of an address in one of the runs."""
        firsts = offsets(self.counts)
        edge = int(np.searchsorted(firsts, run, "right")) - 1
        before = self.runs.lengths[firsts[edge] : run].sum() + address - self.runs.starts[run]
        index, vertex = int(before) // self.field.dtype.itemsize, int(self.vertices()[edge])
        if self.rows is None:
            return vertex, index
        return vertex, (edge - int(self.rows[:vertex].sum()), index)


@dataclasses.dataclass(eq=False)
class Group:
    """Vertices of one class in one compute set. ``state`` has a row of values for each."""

    compute_set: ComputeSet
    compiled: Compiled
    tiles: Array
    cycles: Array
    edges: list[Edges]
    state: list[tuple[Field, Array]]
    added_at: str

    def find_twins(self) -> None:
        """Note each Input that the same vertex also writes, whole, through another field."""
        flat = [(k, edges) for k, edges in enumerate(self.edges) if edges.rows is None]
        for (_, read), (k, written) in itertools.product(flat, flat):
            if read.field.direction == "input" and written.field.direction != "input":
                same = read.same_as(written)
                if same.any():
                    read.twins = np.where(same, k, -1 if read.twins is None else read.twins)


def _error(check: str, vertex: str, field: str, tile: int, problem: str) -> GraphError:
    return GraphError(
        f"{vertex} on tile {tile}: field '{field}' {problem}",
        check=check,
        vertex=vertex,
        field=field,
        tile=int(tile),
    )


def as_regions(field: Field, value: Tensor | Regions, count: int) -> Regions:
    """A field's connection in one form. A tensor that all vertices share is repeated."""
    if isinstance(value, Regions):
        return value
    rows = len(value) if field.rank == 2 and value.ndim else 1
    cuts = np.arange(rows + 1) * (value.size // max(rows, 1))
    grouping = np.full(count, rows) if field.rank == 2 else None
    return Regions(value, np.tile(cuts[:-1], count), np.tile(cuts[1:], count), grouping)


def _has_rows(field: Field, value: Tensor | Regions) -> bool:
    if isinstance(value, Regions):
        return value.rows is not None
    return value.ndim >= 2 or not field.layout  # a flat tensor suits a vector of scalar edges


def require_edge(field: Field, part: Vertices) -> None:
    value = part.fields[field.name]
    tensor = value.tensor if isinstance(value, Regions) else value
    if not isinstance(tensor, Tensor):
        problem = f"is an {field.direction} edge, so it takes a tensor and not a plain value"
    elif tensor.type != field.type and tensor.dtype != field.dtype:
        problem = f"holds {field.type}, but is connected to {tensor.type}"
    elif isinstance(value, Regions) and field.rank < 2 and value.rows is not None:
        problem = "is not two-dimensional, but is given rows"
    elif field.rank == 2 and not _has_rows(field, value):
        problem = "is two-dimensional, so it takes rows"
    else:
        return
    raise _error("type", part.name, field.name, part.tiles[0], problem)


def _edges(field: Field, parts: Sequence[Vertices], tiles: Array) -> Edges:
    for part in parts:
        require_edge(field, part)
    values: list[Any] = [part.fields[field.name] for part in parts]
    rows = None
    if field.rank < 2 and len(parts) == len(tiles) and all(isinstance(v, Tensor) for v in values):
        tensors, sizes = values, integers([tensor.size for tensor in values])
        begins = offsets(sizes)[:-1]
    else:
        regions = [as_regions(field, v, len(part.tiles)) for v, part in zip(values, parts)]
        tensors = [r.tensor for r in regions]
        bases = offsets(integers([tensor.size for tensor in tensors]))
        begins = np.concatenate([r.begins + base for r, base in zip(regions, bases)])
        sizes = np.concatenate([r.ends - r.begins for r in regions])
        rows = np.concatenate([r.rows for r in regions]) if field.rank == 2 else None
    found, counts = runs.select(runs_of(tensors), begins, sizes)
    edges = Edges(field, found.scaled(field.dtype.itemsize), counts, sizes, rows)
    if field.layout in ("", "SHORT_SPAN"):
        wrong = sizes > SHORT_SPAN_LIMIT if field.layout else sizes != 1
        if wrong.any():
            edge = wrong.argmax()
            takes = f"at most {SHORT_SPAN_LIMIT} elements a row" if field.layout else "one element"
            problem = f"takes {takes}, but is connected to {sizes[edge]}"
            raise _error("type", parts[0].name, field.name, tiles[edges.vertices()[edge]], problem)
    return edges


def state_values(field: Field, part: Vertices) -> Array:
    """The values of a plain member in its own type, with a row for each vertex."""
    value, place = part.fields[field.name], (part.name, field.name, part.tiles[0])
    if isinstance(value, (Tensor, Regions)):
        raise _error("type", *place, "is plain state, so it takes a value and not a tensor")
    if not field.type:
        raise _error("type", *place, "has a type that the host cannot set")
    what = f"{part.name}: field '{field.name}'"
    value = convert(value, field.dtype, what, vertex=part.name, field=field.name)
    value = value.reshape(len(part.tiles), value.size // len(part.tiles))
    if field.inline and value.shape[1] * value.itemsize != field.size:
        expected = field.size // value.itemsize
        raise _error("type", *place, f"takes {expected} value(s), but is given {value.shape[1]}")
    return value


def require_fields(kind: VertexType, part: Vertices, checks: bool) -> None:
    """With checks, a plain member may go without a value so long as it is written before use."""
    for name in part.fields:
        if name not in kind.fields:
            problem = f"does not exist; the fields are {', '.join(kind.fields) or 'none'}"
            raise _error("unknown-field", kind.name, name, part.tiles[0], problem)
    for name, field in kind.fields.items():
        scratch = field.inline and (checks or field.rank or not (field.public and field.type))
        if name not in part.fields and not scratch:
            problem = "is given no value" if field.direction == "state" else "is not connected"
            raise _error("unconnected", kind.name, name, part.tiles[0], problem)


@contextlib.contextmanager
def blame(part: Vertices) -> Iterator[None]:
    """Add to an error the line that added these vertices."""
    try:
        yield
    except CodeletError as error:
        error.args = (f"{error}{host_line(part.added_at)}",)
        raise


def _group(step: ComputeSet, compiled: Compiled, parts: list[Vertices], checks: bool) -> Group:
    require_fields(compiled.type, parts[0], checks)
    tiles = np.concatenate([part.tiles for part in parts])
    cycles = np.concatenate([part.cycles for part in parts])
    group = Group(step, compiled, tiles, cycles, [], [], parts[0].added_at)
    for field in compiled.type.fields.values():
        if field.direction != "state":
            group.edges.append(_edges(field, parts, tiles))
        elif field.name in parts[0].fields:
            group.state.append((field, np.concatenate([state_values(field, p) for p in parts])))
    return group


def bind(compute_set: ComputeSet, compiled: dict[str, Compiled], checks: bool) -> list[Group]:
    """Gather a compute set's vertices by class, and resolve their fields."""
    alike: dict[tuple[Any, ...], list[Vertices]] = {}
    for part in compute_set.vertices:
        shapes = sorted(
            (n, getattr(v, "shape", ())[1:] if type(v) is np.ndarray else ())
            for n, v in part.fields.items()
        )
        alike.setdefault((part.name, part.added_at, *shapes), []).append(part)
    groups = []
    for parts in alike.values():
        with blame(parts[0]):
            groups.append(_group(compute_set, compiled[parts[0].name], parts, checks))
    return groups
