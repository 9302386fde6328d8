"""The emulator's engine interface, on IPUModel or hardware."""

from __future__ import annotations

import contextlib
import os
import threading
import weakref
from typing import Any, Iterable

import numpy as np

from ipu_emulator.compiler.build import Mode
from ipu_emulator.errors import CodeletError, GraphError
from ipu_emulator.graph.model import Graph, fitted, named
from ipu_emulator.graph.program import Program, RepeatWhile, Switch, as_programs, leaves
from ipu_emulator.graph.runs import Array
from ipu_emulator.graph.target import FloatingPoint, whole
from ipu_emulator.graph.tensor import Tensor
from ipu_emulator.planning.plan import Plan
from ipu_emulator.sdk.installation import Unavailable
from ipu_emulator.sdk.session import Operation, Session
from ipu_emulator.serial import serialize

#: Shared engines that hold a device, oldest first, each with the thread that used it last.
_holders: weakref.WeakKeyDictionary[Engine, int] = weakref.WeakKeyDictionary()


class Unsupported(GraphError):
    """A place cannot round as it was asked to, or the bridge cannot replay a program."""


def where(place: str) -> str:
    """Describe ``"ipumodel"`` or ``"ipu"`` for a report. Raises ``Unavailable`` if it is absent."""
    session = Session(place)
    try:
        version = session.request(Operation.PROBE).decode(errors="replace")
    except CodeletError as error:
        raise Unavailable(f"the Poplar SDK was found, but does not work: {error}") from None
    finally:
        session.close()
    what = "IPU hardware" if place == "ipu" else "IPUModel with accurateHalf, on the host"
    if version == "ipu_emulator":  # its C++ front end has been named as the SDK
        what, version = "the emulator, and neither IPUModel nor hardware", "is a test double"
    overrides = os.environ.get("POPLAR_ENGINE_OPTIONS")
    return f"{what}; Poplar {version}" + (f"; engine options {overrides}" if overrides else "")


def _numerics(place: str, asked: str | FloatingPoint | None) -> FloatingPoint:
    numerics = FloatingPoint.named(asked or ("ipu" if place == "ipu" else "ieee"))
    if place == "ipumodel" and numerics != FloatingPoint.named("ieee"):
        raise Unsupported("IPUModel rounds as its host does: it cannot saturate, flush or dither")
    if place == "ipu" and (numerics.overflow == "inf" or numerics.subnormals == "keep"):
        raise Unsupported("an IPU flushes float subnormals, and half never overflows to infinity")
    return numerics


class Engine:
    """A graph compiled by Poplar and loaded. The emulator's static checks run first.

    Args:
        place: ``"ipumodel"`` or ``"ipu"``.
        floating_point: by default the place's own, ``"ieee"`` or ``"ipu"``.
        seed: for stochastic rounding. The hardware's random bits are not the emulator's.
        shared: when no IPU is free, another engine of this thread may take this one's. It is
            loaded afresh at its next use, so every input must be written before every run.
    """

    def __init__(
        self,
        graph: Graph,
        programs: Program | Iterable[Program],
        place: str,
        *,
        floating_point: str | FloatingPoint | None = None,
        seed: int = 0,
        shared: bool = False,
    ) -> None:
        self.graph, self.where, self._shared = graph, place, shared
        self.floating_point = numerics = _numerics(place, floating_point)
        self._programs = as_programs(programs)
        work = (leaf for program in self._programs for leaf, _ in leaves(program))
        if graph.streams or any(isinstance(leaf, (Switch, RepeatWhile)) for leaf in work):
            raise Unsupported("streams, Switch and RepeatWhile run only on the emulator")
        self._writes, self._reads = dict(graph.host_writes), dict(graph.host_reads)
        self._attached = False
        self._session = Session(
            place,
            numerics.rounding == "stochastic",
            numerics.overflow == "nan",
            whole(seed, "seed", 0, 2**64 - 1),
        )
        with contextlib.ExitStack() as undo:
            undo.callback(self.close)
            Plan(graph, self._programs, Mode(workers=graph.target.workers))
            self._session.request(Operation.COMPILE, 0, serialize(graph, self._programs).encode())
            self._attach()
            undo.pop_all()

    def _attach(self) -> None:
        me = threading.get_ident()
        while not self._attached:
            try:
                self._session.request(Operation.ATTACH)
                self._attached = True
            except Unavailable:
                idle = [e for e, user in list(_holders.items()) if user == me and e._session.open]
                if not idle:
                    raise
                del _holders[idle[0]]
                idle[0]._attached = False
                idle[0]._session.request(Operation.DETACH)
        if self._shared:
            _holders.pop(self, None)
            _holders[self] = me

    def _request(self, operation: Operation, index: int, payload: Any = b"") -> bytearray:
        self._attach()
        return self._session.request(operation, index, payload)

    def _handle(self, handles: dict[str, Tensor], handle: str, kind: str) -> tuple[int, Tensor]:
        tensor = named(handles, handle, kind)
        return list(handles).index(handle), tensor

    def write(self, handle: str, values: Any) -> None:
        """Fill the tensor of a host write from an array with as many elements."""
        index, tensor = self._handle(self._writes, handle, "host write")
        array = fitted(values, tensor, handle)
        if tensor.size:
            with np.errstate(over="ignore"):
                flat = np.ascontiguousarray(array, tensor.dtype).reshape(-1)
            self._request(Operation.WRITE, index, flat.view(np.uint8))

    def run(self, index: int = 0) -> None:
        """Run one program."""
        self._request(Operation.RUN, whole(index, "a program's index", 0, len(self._programs) - 1))

    def read(self, handle: str, out: Array | None = None) -> Array:
        """Copy the tensor of a host read into a new array, or into ``out``."""
        index, tensor = self._handle(self._reads, handle, "host read")
        data = self._request(Operation.READ, index) if tensor.size else bytearray()
        values = np.frombuffer(data, tensor.dtype).reshape(tensor.shape)
        if out is None:
            return values
        if not (isinstance(out, np.ndarray) and out.flags.writeable and out.size == tensor.size):
            raise GraphError(f"out must be a writable array of the shape {tensor.shape}")
        out[...] = values.reshape(out.shape)
        return out

    def close(self) -> None:
        """Give up the device. Garbage collection does the same."""
        _holders.pop(self, None)
        self._session.close()

    def __enter__(self) -> Engine:
        return self

    def __exit__(self, *exception: object) -> None:
        self.close()
