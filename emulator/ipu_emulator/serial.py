"""A graph and its programs as text that a short C++ loop can replay on Poplar's host API.

One record a line, and words separated by spaces, so ``istream >>`` reads it all. Text is
percent-encoded. ``DATA`` is one word: ``x`` and then the values' little-endian bytes in hex.
A list is its length and then its items. Tensors (T), compute sets (C) and programs (P) are each
numbered from zero in the order that records make them, before any use. BEGIN and END index the
flattened tensor. Type names have ``_`` for a space::

    ipu-graph 1
    target IPUS TILES_PER_IPU WORKERS BYTES_PER_TILE
    codelets PATH [FLAG]            addCodelets
    variable TYPE NAME [EXTENT]     T = addVariable
    constant TYPE NAME [EXTENT] DATA    T = addConstant
    slice T [BEGIN END AXIS]        T = t.slice(begin, end, axis); this list has length 3
    subsample T [STEP AXIS]         T = t.subSample(step, axis)
    broadcast T [COUNT AXIS]        T = t.broadcast(count, axis)
    reshape T [EXTENT]              T = t.reshape(extents)
    transpose T [AXIS]              T = t.dimShuffle(axes)
    concat AXIS [T]                 T = concat(tensors, axis)
    initial T DATA                  setInitialValue; DATA has one value for all, or one each
    map T [BEGIN END TILE]          setTileMapping; the length counts triples
    compute_set NAME                C = addComputeSet
    vertex C CLASS TILE CYCLES      addVertex, setTileMapping, setPerfEstimate; then its fields:
    scalar FIELD T INDEX            connect(v[field], t[index])
    vector FIELD T BEGIN END        connect(v[field], t.slice(begin, end))
    rows FIELD T [BEGIN END]        setFieldSize, then connect each v[field][k]; counts pairs
    scalars FIELD T [INDEX]         the same, for a vector of scalar edges
    value FIELD TYPE DATA           setInitialValue(v[field], value)
    array FIELD TYPE DATA           setInitialValue(v[field], values), for a fixed array
    values FIELD TYPE DATA          the same, for a Vector of plain state
    host_write HANDLE T             createHostWrite
    host_read HANDLE T              createHostRead
    copy T T                        P = Copy(source, destination)
    execute C                       P = Execute
    repeat COUNT P                  P = Repeat
    sequence [P]                    P = Sequence
    programs [P]                    the engine's programs, in order; always the last record

The SDK bridge replays only the records above. These are for the emulator, and the first four are
written by its C++ front end. Streams (S) are numbered as the others are::

    source TEXT [FLAG]              addCodelets, of source that has no file
    gather TYPE DATA                T = runs end to end; DATA has three 64-bit words for each:
                                    the variable's number among variables, a start and a length
    at PLACE                        the host's file:line, for the vertices that follow
    constant TYPE NAME [EXTENT] DATA    as above, with one value for all
    host_to_device HANDLE TYPE SIZE S = addHostToDeviceFIFO
    device_to_host HANDLE TYPE SIZE S = addDeviceToHostFIFO
    transfer S T                    P = Copy between a stream and a tensor
    switch T P [VALUE P]            P = Switch, with its default first; a VALUE may be negative
    while P T P TRUTH               P = RepeatWhile(test, control, body); TRUTH is 0 or 1
"""

from __future__ import annotations

import os
from typing import Any, Callable, Iterable, Iterator
from urllib.parse import quote_from_bytes, unquote_to_bytes

import numpy as np

from ipu_emulator.compiler.build import Mode
from ipu_emulator.compiler.cache import compile_vertices, store_source
from ipu_emulator.compiler.reflect import Field, VertexType
from ipu_emulator.errors import GraphError
from ipu_emulator.graph.model import Graph, Stream, Vertices
from ipu_emulator.graph.program import (
    Copy,
    Execute,
    Program,
    Repeat,
    RepeatWhile,
    Sequence,
    Switch,
    as_programs,
)
from ipu_emulator.graph.runs import Array, integers, offsets
from ipu_emulator.graph.target import DTYPES, Target
from ipu_emulator.graph.tensor import Regions, Tensor, Variable, concat, gather
from ipu_emulator.planning.binding import as_regions, require_edge, require_fields, state_values

VERSION = 1


def _text(text: object) -> str:
    return quote_from_bytes(os.fsencode(str(text)), safe="/<>,:=")


def _data(values: Array) -> str:
    return "x" + values.astype(values.dtype.newbyteorder("<")).tobytes().hex()


def _list(items: Any, width: int = 1) -> str:
    return " ".join(map(str, (len(items) // width, *items)))


def _type(name: str) -> str:
    return name.replace(" ", "_")


class _Writer:
    def __init__(self, graph: Graph) -> None:
        self.graph = graph
        self.lines: list[str] = []
        self.tensors: dict[Tensor | Variable, int] = {}
        self.programs: dict[Program, int] = {}

    def add(self, *words: object) -> None:
        self.lines.append(" ".join(map(str, words)))

    def tensor(self, tensor: Tensor) -> int:
        call, operands, arguments = tensor.origin
        if tensor.graph is not self.graph:
            raise GraphError(f"{tensor} belongs to another graph")
        if call == "variable" and isinstance(tensor.base, Variable):
            return self.tensors[tensor.base]
        if tensor not in self.tensors:
            numbers = [self.tensor(operand) for operand in operands]
            if call == "concat":
                self.add(call, *arguments, _list(numbers))
            elif call == "gather":
                self.add(call, _type(tensor.type), _data(integers(arguments)))
            else:
                self.add(call, *numbers, _list(arguments))
            self.tensors[tensor] = len(self.tensors)
        return self.tensors[tensor]

    def storage(self) -> None:
        graph, constants = self.graph, {}
        for tensor, values in graph.initial_values:
            if isinstance(tensor.base, Variable) and tensor.base.constant:
                constants[tensor.base] = values
        for variable in graph.variables:
            words = (_type(variable.type), _text(variable.name), _list(variable.shape))
            if variable.constant:
                self.add("constant", *words, _data(constants[variable]))
            else:
                self.add("variable", *words)
            self.tensors[variable] = len(self.tensors)
        for tensor, values in graph.initial_values:
            if not (isinstance(tensor.base, Variable) and tensor.base.constant):
                self.add("initial", self.tensor(tensor), _data(values))
        for regions, tiles in graph.mappings:
            triples = np.column_stack((regions.begins, regions.ends, tiles)).ravel().tolist()
            self.add("map", self.tensor(regions.tensor), _list(triples, 3))

    def field(self, field: Field, part: Vertices) -> list[str]:
        """The field's record for each vertex."""
        if field.direction == "state":
            kind = "values" if field.layout else "array" if field.rank else "value"
            head = f"{kind} {_text(field.name)} {_type(field.type)}"
            return [f"{head} {_data(row)}" for row in state_values(field, part)]
        require_edge(field, part)
        regions = as_regions(field, part.fields[field.name], len(part.tiles))
        if not field.layout and (regions.ends - regions.begins != 1).any():
            raise GraphError(f"{part.name}: field '{field.name}' takes one element", check="type")
        head = f"{_text(field.name)} {self.tensor(regions.tensor)}"
        bounds = np.column_stack((regions.begins, regions.ends))[:, : 2 if field.layout else 1]
        if regions.rows is None:
            kind = "vector" if field.layout else "scalar"
            return [" ".join((kind, head, *map(str, row))) for row in bounds.tolist()]
        kind, cuts = "rows" if field.layout else "scalars", offsets(regions.rows)
        rows = (bounds[a:b].ravel().tolist() for a, b in zip(cuts, cuts[1:]))
        return [f"{kind} {head} {_list(row, bounds.shape[1])}" for row in rows]

    def vertices(self, number: int, kind: VertexType, part: Vertices) -> None:
        require_fields(kind, part, checks=False)
        fields = [self.field(kind.fields[name], part) for name in part.fields]
        head = f"vertex {number} {_text(part.name)}"
        for tile, cycles, *records in zip(part.tiles.tolist(), part.cycles.tolist(), *fields):
            self.lines += [f"{head} {tile} {cycles}", *records]

    def program(self, step: Program) -> int:
        if step not in self.programs:
            if isinstance(step, Copy) and step.stream:
                if step.stream.graph is not self.graph:
                    raise GraphError(f"{step.stream} belongs to another graph")
                number = list(self.graph.streams).index(step.stream.handle)
                self.add("transfer", number, *map(self.tensor, step.tensors))
            elif isinstance(step, Copy):
                self.add("copy", *map(self.tensor, step.tensors))
            elif isinstance(step, Switch):
                cases = [n for k, p in step.cases.items() for n in (int(k), self.program(p))]
                control, default = self.tensor(step.control), self.program(step.default)
                self.add("switch", control, default, _list(cases, 2))
            elif isinstance(step, RepeatWhile):
                test, control = self.program(step.test), self.tensor(step.control)
                self.add("while", test, control, self.program(step.body), int(bool(step.truth)))
            elif isinstance(step, Repeat):
                self.add("repeat", step.count, self.program(step.body))
            elif isinstance(step, Sequence):
                self.add("sequence", _list([self.program(inner) for inner in step.steps]))
            elif step.compute_set.graph is self.graph:
                self.add("execute", self.graph.compute_sets.index(step.compute_set))
            else:
                raise GraphError(f"{step.compute_set} belongs to another graph")
            self.programs[step] = len(self.programs)
        return self.programs[step]


def serialize(graph: Graph, programs: Program | Iterable[Program]) -> str:
    """The serial form. The vertex classes are compiled, to learn what kind each field is."""
    out, target = _Writer(graph), graph.target
    names = (part.name for step in graph.compute_sets for part in step.vertices)
    compiled = compile_vertices(graph.codelets, names, Mode(workers=target.workers))
    out.add("ipu-graph", VERSION)
    out.add("target", target.num_ipus, target.tiles_per_ipu, target.workers, target.bytes_per_tile)
    for path, flags in dict.fromkeys((c.path, c.flags) for c in graph.codelets):
        out.add("codelets", _text(path), _list([_text(flag) for flag in flags if flag]))
    out.storage()
    for number, step in enumerate(graph.compute_sets):
        out.add("compute_set", _text(step.name))
        for part in step.vertices:
            out.vertices(number, compiled[part.name].type, part)
    for kind, handles in (("host_write", graph.host_writes), ("host_read", graph.host_reads)):
        for handle, tensor in handles.items():
            out.add(kind, _text(handle), out.tensor(tensor))
    for stream in graph.streams.values():
        kind = "host_to_device" if stream.to_device else "device_to_host"
        out.add(kind, _text(stream.handle), _type(stream.type), stream.size)
    out.add("programs", _list([out.program(step) for step in as_programs(programs)]))
    return "\n".join(out.lines) + "\n"


class _Batch:
    """Vertices in a row that differ only in numbers, so that the graph takes them in one call."""

    def __init__(self, likeness: tuple[Any, ...]) -> None:
        self.likeness = likeness
        self.rows: list[
            list[Any]
        ] = []  # of each vertex: its tile, its cycles, and each field's part

    def add_to(self, graph: Graph) -> None:
        step, name, added_at, *heads = self.likeness
        tiles, cycles, *columns = zip(*self.rows)
        fields = {
            field: _field(kind, source, column)
            for (field, kind, source), column in zip(heads, columns)
        }
        graph.add_vertices(step, name, tiles, fields, cycles)
        step.vertices[-1].added_at = added_at


def _field(kind: str, source: Any, parts: tuple[Any, ...]) -> Regions | Array:
    if not isinstance(source, Tensor):
        return np.stack(parts)
    width = 2 if kind in ("vector", "rows") else 1
    bounds = integers([number for part in parts for number in part]).reshape(-1, width).T
    regions = source.regions(bounds[0], bounds[-1] + 2 - width)
    if kind in ("rows", "scalars"):
        return regions.grouped([len(part) // width for part in parts])
    return regions


class _Reader:
    def __init__(self) -> None:
        self.graph = Graph()
        self.words: Iterator[str] = iter(())
        self.tensors: list[Tensor] = []
        self.steps: list[Program] = []
        self.streams: list[Stream] = []
        self.added_at = ""
        self.likeness: list[Any] = []  # of the vertex that is being read; see _Batch
        self.row: list[Any] = []
        self.batch = _Batch(())
        self.programs: list[Program] | None = None

    def number(self) -> int:
        word = next(self.words)
        if not word.isdecimal():
            raise ValueError(f"{word!r:.40} is not a count")
        return int(word)

    def text(self) -> str:
        return os.fsdecode(unquote_to_bytes(next(self.words)))

    def type(self) -> str:
        return next(self.words).replace("_", " ")

    def tensor(self) -> Tensor:
        return self.tensors[self.number()]

    def step(self) -> Program:
        return self.steps[self.number()]

    def several(self, item: Callable[[], Any], width: int = 1) -> list[Any]:
        return [item() for _ in range(self.number() * width)]

    def table(self, width: int) -> Array:
        return integers(self.several(self.number, width)).reshape(-1, width).T

    def data(self, type: str) -> Array:
        return np.frombuffer(bytes.fromhex(next(self.words)[1:]), DTYPES[type].newbyteorder("<"))

    def read(self, line: str) -> None:
        kind, *words = line.split()
        self.words = iter(words)
        if kind in ("scalar", "vector", "rows", "scalars", "value", "array", "values"):
            self.field(kind)
        else:
            self.end_vertex(last=kind != "vertex")
            made = self.record(kind)
            if made is not None:
                (self.tensors if isinstance(made, Tensor) else self.steps).append(made)  # type: ignore[arg-type]
        if next(self.words, None) is not None:
            raise ValueError("it has too many words")

    def end_vertex(self, last: bool) -> None:
        if self.row:
            if tuple(self.likeness) != self.batch.likeness:
                self.end_batch(tuple(self.likeness))
            self.batch.rows.append(self.row)
            self.row = []
        if last:
            self.end_batch(())

    def end_batch(self, likeness: tuple[Any, ...]) -> None:
        if self.batch.rows:
            self.batch.add_to(self.graph)
        self.batch = _Batch(likeness)

    def field(self, kind: str) -> None:
        if not self.row:
            raise ValueError("a field must follow a vertex")
        name, width = self.text(), 2 if kind in ("vector", "rows") else 1
        if kind in ("value", "array", "values"):
            values = self.data(self.type())
            self.likeness.append((name, kind, (values.dtype, values.size)))
            self.row.append(values)
            return
        self.likeness.append((name, kind, self.tensor()))
        count = self.number() if kind in ("rows", "scalars") else 1
        self.row.append([self.number() for _ in range(count * width)])

    def view(self, kind: str) -> Tensor:
        tensor, arguments = self.tensor(), self.several(self.number)
        if kind == "broadcast":
            count, axis = arguments
            return tensor.broadcast_to((*tensor.shape[:axis], count, *tensor.shape[axis + 1 :]))
        spread = arguments if kind in ("slice", "subsample") else [arguments]
        return getattr(tensor, kind)(*spread)

    def record(self, kind: str) -> Tensor | Program | None:
        graph = self.graph
        if kind in ("slice", "subsample", "broadcast", "reshape", "transpose"):
            return self.view(kind)
        if kind in ("variable", "constant"):
            type, name, shape = self.type(), self.text(), self.several(self.number)
            if kind == "variable":
                return graph.add_variable(type, shape, name)
            values = self.data(type)
            values = values.reshape(shape if values.size != 1 else ())
            return graph.add_constant(np.broadcast_to(values, shape), name, type)
        if kind == "gather":
            return gather(graph, self.type(), self.data("long long").reshape(-1, 3))
        if kind == "concat":
            axis = self.number()
            return concat(self.several(self.tensor), axis)
        if kind == "copy":
            return Copy(self.tensor(), self.tensor())
        if kind == "transfer":
            stream, tensor = self.streams[self.number()], self.tensor()
            return Copy(stream, tensor) if stream.to_device else Copy(tensor, stream)
        if kind == "switch":
            control, default = self.tensor(), self.step()
            cases = self.several(lambda: (int(next(self.words)), self.step()))
            return Switch(control, dict(cases), default)
        if kind == "while":
            return RepeatWhile(self.step(), self.tensor(), self.step(), bool(self.number()))
        if kind == "execute":
            return Execute(graph.compute_sets[self.number()])
        if kind == "repeat":
            return Repeat(self.number(), self.step())
        if kind == "sequence":
            return Sequence(*self.several(self.step))
        self.statement(kind)
        return None

    def statement(self, kind: str) -> None:
        graph = self.graph
        if kind == "target":
            graph.target = Target(*[self.number() for _ in range(4)])
        elif kind == "codelets":
            graph.add_codelets(self.text(), self.several(self.text))
        elif kind == "source":
            graph.add_codelets(store_source(self.text()), self.several(self.text))
        elif kind == "at":
            self.added_at = self.text()
        elif kind in ("host_to_device", "device_to_host"):
            add = getattr(graph, f"add_{kind}_fifo")
            self.streams.append(add(self.text(), self.type(), self.number()))
        elif kind == "initial":
            tensor = self.tensor()
            graph.set_initial_value(tensor, self.data(tensor.type))
        elif kind == "map":
            tensor, (begins, ends, tiles) = self.tensor(), self.table(3)
            graph.set_tile_mapping(tensor.regions(begins, ends), tiles)
        elif kind == "compute_set":
            graph.add_compute_set(self.text())
        elif kind == "vertex":
            self.likeness = [graph.compute_sets[self.number()], self.text(), self.added_at]
            self.row = [self.number(), self.number()]
        elif kind in ("host_write", "host_read"):
            getattr(graph, f"create_{kind}")(self.text(), self.tensor())
        elif kind == "programs":
            self.programs = self.several(self.step)
        else:
            raise ValueError("there is no such record")


def deserialize(text: str) -> tuple[Graph, list[Program]]:
    """Read the serial form. Running the result compiles and runs the source files that it names."""
    first, *lines = text.split("\n")
    if first.split() != ["ipu-graph", str(VERSION)]:
        raise GraphError(f"expected 'ipu-graph {VERSION}', but the text begins {first!r:.40}")
    reader = _Reader()
    for number, line in enumerate(lines, 2):
        try:
            if line.strip():
                reader.read(line)
        except (ValueError, LookupError, StopIteration, TypeError, OverflowError) as error:
            cause = str(error) or "it ends too soon"
            raise GraphError(f"line {number} of the graph, {line!r:.60}: {cause}") from None
    if reader.programs is None:
        raise GraphError("the graph is cut short: it has no 'programs' record")
    return reader.graph, reader.programs
