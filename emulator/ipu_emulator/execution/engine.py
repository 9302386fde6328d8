"""Load a graph onto the emulated tiles and run its programs."""

from __future__ import annotations

import contextlib
import os
import sys
import weakref
from typing import Any, Callable, Iterable

import numpy as np

from ipu_emulator.checks import allowed, switch
from ipu_emulator.compiler import toolchain
from ipu_emulator.compiler.build import Mode
from ipu_emulator.errors import GraphError
from ipu_emulator.execution import counting, worker
from ipu_emulator.execution.diagnosis import explain
from ipu_emulator.execution.image import REPORT, Image
from ipu_emulator.execution.memory import SharedMemory, Window
from ipu_emulator.execution.streams import as_callback
from ipu_emulator.graph.model import Graph, fitted, named
from ipu_emulator.graph.program import Copy, Program, as_programs, leaves
from ipu_emulator.graph.runs import Array
from ipu_emulator.graph.target import FloatingPoint, whole
from ipu_emulator.graph.tensor import Tensor
from ipu_emulator.planning.plan import Plan
from ipu_emulator.profiling.steps import Counts, Profile, measure


class Engine:
    """A graph and its programs, compiled and loaded. Variables keep their values between runs.

    Args:
        programs: one program, or several that ``run`` selects by index.
        checks: check every load and store. Variables with no initial value then hold 0xFF bytes,
            which are NaN in floating point. The static checks always run.
        allow: the names of single checks to turn off, such as ``"unwritten-output"``.
        floating_point: a ``FloatingPoint`` or the name of one.
        seed: for stochastic rounding and the random builtins. Each worker has its own stream.
        timeout: the processor seconds after which one vertex counts as hung.
    """

    where = "emulator"
    _placement = 0  # which vertices get only the alignment they declare: the even or the odd
    _unwritten = 0xFF  # each byte of a variable that has no value yet, with checks on

    def __init__(
        self,
        graph: Graph,
        programs: Program | Iterable[Program],
        *,
        checks: bool = True,
        allow: Iterable[str] = (),
        floating_point: str | FloatingPoint = "ipu",
        seed: int = 0,
        timeout: float = 10.0,
    ) -> None:
        toolchain.tenancy()  # raises if the emulator cannot run here
        self.graph = graph
        self.floating_point = numerics = FloatingPoint.named(floating_point)
        seed, checks = whole(seed, "seed", 0, 2**64 - 1), switch(checks)
        if not isinstance(timeout, (int, float)) or not timeout > 0:
            raise GraphError(f"timeout is a positive number of seconds, not {timeout!r}")
        self._timeout, self._extent = timeout, graph.extent
        self._programs = as_programs(programs)
        rounding = "runtime" if checks or numerics.rounding != "nearest" else numerics.overflow
        mode = Mode(checks, rounding, graph.target.workers)
        self._plan = Plan(graph, self._programs, mode, allowed(allow))
        self._image = Image(self._plan, self._programs)
        self._image.finish(checks, numerics, seed, timeout, self._placement)
        self._writes, self._reads = dict(graph.host_writes), dict(graph.host_reads)
        self._streams = dict(graph.streams)
        self._callbacks: dict[str, Callable[..., Any]] = {}
        self._needs = [
            {leaf.stream.handle for leaf, _ in leaves(p) if isinstance(leaf, Copy) and leaf.stream}
            for p in self._programs
        ]

        memory = SharedMemory(self._image.size)
        if checks:
            memory.bytes[: graph.extent] = self._unwritten
        while self._image.blocks:
            memory.put(*self._image.blocks.pop())
        for tensor, values in graph.initial_values:
            shaped = values.reshape(tensor.shape if values.size != 1 else ())
            Window(memory, tensor).write(np.broadcast_to(shaped, tensor.shape))
        self._adopt(memory)

    def _adopt(self, memory: SharedMemory) -> None:
        self._memory: SharedMemory | None = memory
        self._process = os.getpid()
        self._windows: dict[Tensor, Window] = {}
        self._report: Any = np.ndarray((), REPORT, memory.bytes, self._image.report)
        self._printed = self._report["printed"]
        self._number = worker.new_engine_number()
        self._release = weakref.finalize(self, worker.release, self._number)

    def _open(self) -> SharedMemory:
        if self._memory is None:
            raise GraphError("the engine is closed")
        if self._process != os.getpid():  # a forked child must not write to its parent's tiles
            self._adopt(self._memory.copy())
        return self._memory

    def _window(self, tensor: Tensor) -> Window:
        memory = self._open()
        if tensor not in self._windows:
            self._windows[tensor] = Window(memory, tensor)
        return self._windows[tensor]

    def _program(self, index: int) -> int:
        return whole(index, "a program's index", 0, len(self._programs) - 1)

    def _fill(self, tensor: Tensor, values: Any, handle: str) -> None:
        self._window(tensor).write(fitted(values, tensor, handle))

    def reseed(self, seed: int | list[int]) -> None:
        """Start every worker's random bits afresh. Variables keep their values."""
        self._open().put(self._image.generators, self._image.random_state(seed))

    def write(self, handle: str, values: Any) -> None:
        """Fill the tensor of a host write from an array with as many elements."""
        self._fill(named(self._writes, handle, "host write"), values, handle)

    def read(self, handle: str, out: Array | None = None) -> Array:
        """Copy the tensor of a host read into a new array, or into ``out``."""
        window = self._window(named(self._reads, handle, "host read"))
        if out is None:
            out = np.empty(window.shape, window.dtype)
        elif not (
            isinstance(out, np.ndarray)
            and out.flags.writeable
            and out.size == self._reads[handle].size
            and (out.shape == window.shape or out.flags.c_contiguous)
        ):
            raise GraphError(f"out must be a writable array of the shape {window.shape}")
        window.read(out)
        return out

    def buffer(self, handle: str) -> Array | None:
        """The memory behind a host handle, not copied; ``None`` unless it is one strided view."""
        handles = self._writes if handle in self._writes else self._reads
        array = self._window(named(handles, handle, "host handle")).array
        if array is not None:
            array = array.view()
            array.flags.writeable = handles is self._writes
        return array

    def connect_stream(self, handle: str, end: Array | Callable[..., Any]) -> None:
        """Connect a stream to an array or a function.

        An array holds one transfer or more. It is not copied, and is used as a ring. A function
        returns the values of each transfer to the device, or is given those of each one from it.
        """
        self._callbacks[handle] = as_callback(named(self._streams, handle, "stream"), end)

    def run(self, index: int = 0) -> None:
        """Run one program. After a ``CodeletError`` the variables are as the fault left them."""
        memory, address = self._open(), self._image.programs[self._program(index)]
        if loose := self._needs[index] - self._callbacks.keys():
            raise GraphError(f"the stream {min(loose)!r} is not connected", check="stream")
        try:
            with contextlib.closing(worker.run(self._number, memory, self._image, address)) as run:
                for _ in run:
                    self._flush()
                    self._transfer(self._image.transfers[self._report["detail"]])
        except worker.WorkerDied as death:
            error = explain(self._report, self._image, self._timeout, str(death))
            self._report["problem"] = 0
            raise error from None
        finally:
            self._flush()

    def _transfer(self, copy: Copy) -> None:
        stream, (tensor,) = copy.stream, copy.tensors
        assert stream is not None
        callback = self._callbacks[stream.handle]
        if stream.to_device:
            self._fill(tensor, callback(), stream.handle)
        else:
            values = np.empty(tensor.shape, tensor.dtype)
            self._window(tensor).read(values)
            callback(values)

    def _flush(self) -> None:
        if self._printed:
            text = self._report["output"][: self._printed].tobytes()
            self._printed[...] = 0
            self._print(text.decode(errors="replace"))

    def _print(self, text: str) -> None:
        sys.stdout.write(text)

    def profile(self, index: int = 0, count: bool = True) -> Profile:
        """What one run of a program needs and moves. The engine is left as it is.

        With ``count``, vertices that have no estimate are run on a copy of the engine's values.
        """
        program = self._programs[self._program(index)]
        return measure(self._plan, leaves(program), self._count(program) if count else None)

    def _count(self, program: Program) -> Counts:
        values = self._memory and self._memory.bytes[: self._extent]
        return counting.count_vertices(self._plan, program, values, self.floating_point)

    def close(self) -> None:
        """Free the tiles' memory. Garbage collection does the same."""
        self._release()
        self._memory = self._report = self._printed = None  # type: ignore[assignment]
        self._windows = {}

    def __enter__(self) -> Engine:
        return self

    def __exit__(self, *exception: object) -> None:
        self.close()
