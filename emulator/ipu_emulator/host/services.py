"""Programs that the front end records as copies to a stream, which the emulator itself serves.

Such a stream's handle is a newline, ``service``, a number, and one of these::

    print TITLE         PrintTensor
    rounding MODE, overflow MODE, traps, seeds      the floating-point control register
    start, stop         cycleCount; the second gives the estimate
    block NAME, set NAME, end       the limits of a Block, or of a compute set that is timed
    buffer REPEATS NAME declares a remote buffer, whose rows have the stream's type and size
    offsets             the rows for the next copy
    rows NAME, first NAME       a copy to or from those rows of a remote buffer, or its first
"""

from __future__ import annotations

import dataclasses
import functools
import re
from typing import Any, Callable, Mapping

import numpy as np

from ipu_emulator.errors import CodeletError, GraphError
from ipu_emulator.graph.model import Graph, Stream
from ipu_emulator.graph.runs import Array
from ipu_emulator.host.engine import HostEngine
from ipu_emulator.host.printing import format_tensor

_HANDLE = re.compile(r"\nservice \d+ (\w+) ?(.*)", re.DOTALL)
_FILTERS = {"block": "profiler.blocks.filter", "set": "profiler.programs.filter"}
_ESTIMATES = "all cycles are estimates, from the code or setPerfEstimate; none is measured"
NO_TRAPS = "floating-point exceptions were asked for, but the emulator does not raise them"


def requests(graph: Graph) -> list[tuple[Stream, str, str]]:
    """Each service stream, with its kind and the rest of its handle."""
    found = ((stream, _HANDLE.fullmatch(handle)) for handle, stream in graph.streams.items())
    return [(stream, match[1], match[2]) for stream, match in found if match]


@dataclasses.dataclass
class Block:
    kind: str
    name: str
    tiles: list[int]
    begin: int
    end: int


class Services:
    """The state of the services while an engine is loaded. ``hardware`` has a control register."""

    def __init__(
        self,
        engine: HostEngine,
        hardware: bool,
        options: Mapping[str, str],
        send: Callable[[str, str], None],
        note: Callable[[str], None],
    ) -> None:
        self.engine, self.hardware, self.options = engine, hardware, options
        self.send, self.note = send, note
        self.buffers: dict[str, Array] = {}
        self.blocks: list[Block] = []
        self._offsets: Array = []
        self._started: list[int] = []
        self._open: list[tuple[str, str, Array, int]] = []
        timed = {"start", *(kind for kind, option in _FILTERS.items() if option in options)}
        clocked = any(kind in timed for _, kind, _ in requests(engine.graph))
        self._costs = engine.costs if clocked else None  # a run cannot stop to count
        for stream, kind, rest in requests(engine.graph):
            if kind == "buffer":
                repeats, name = rest.split(" ", 1)
                self.buffers[name] = np.zeros((int(repeats), stream.size), stream.dtype)
            else:
                engine.connect_stream(stream.handle, functools.partial(self._serve, kind, rest))

    def _serve(self, kind: str, rest: str, values: Any = None) -> Any:
        if kind == "print":
            self.send("tensor", f"{rest}{': ' if rest else ''}{format_tensor(values)}\n")
        elif kind in ("rounding", "overflow", "traps", "seeds"):
            self._control(kind, rest, values)
        elif kind == "start":
            self._started.append(self._clock(self.engine.counts()))
        elif kind == "stop":
            return divmod(self._clock(self.engine.counts()) - self._started.pop(), 2**32)[::-1]
        elif kind in _FILTERS:
            self._open.append((kind, rest, self.engine.counts(), len(self.blocks)))
        elif kind == "end":
            self._end(*self._open.pop())
        elif kind == "offsets":
            self._offsets = values.ravel()
        else:
            rows = self.rows(rest, self._offsets if kind == "rows" else [0])
            if values is None:
                return self.buffers[rest][rows]
            self.buffers[rest][rows] = values.reshape(len(rows), -1)
        return None

    def _control(self, kind: str, mode: str, values: Array) -> None:
        if kind == "traps":
            self.note(NO_TRAPS)
        elif kind == "seeds":
            self.engine.reseed(values.ravel().tolist())
        elif self.hardware:
            self.engine.set_floating_point(
                dataclasses.replace(self.engine.floating_point, **{kind: mode})
            )

    def _clock(self, counts: Array) -> int:
        self.note(_ESTIMATES)
        return int(counts @ self._costs)

    def _end(self, kind: str, name: str, before: Array, position: int) -> None:
        option = _FILTERS[kind]
        try:
            if option not in self.options or not re.fullmatch(self.options[option], name):
                return
        except re.error as error:
            raise GraphError(f"the option {option} is not a regular expression: {error}") from None
        after, size = self.engine.counts(), self.engine.graph.target.tiles_per_ipu
        tiles = self.engine.tiles(after - before)
        tiles |= {tile // size * size for tile in tiles}  # an IPU's first tile stands for it
        block = Block(kind, name, sorted(tiles), self._clock(before), self._clock(after))
        self.blocks.insert(position, block)  # ahead of the blocks inside it

    def rows(self, name: str, offsets: Any) -> Array:
        """The offsets, once they are known to be rows of the remote buffer."""
        rows, count = np.asarray(offsets, np.int64), len(self.buffers[name])
        if (outside := rows[(rows < 0) | (rows >= count)]).size:
            problem = f"the remote buffer {name!r} has {count} row(s), and no row {outside[0]}"
            if outside[0] in (-1, 2**32 - 1):
                problem += ", which is what an offset holds before anything has written it"
            raise CodeletError(problem, check="remote-buffer")
        return rows
