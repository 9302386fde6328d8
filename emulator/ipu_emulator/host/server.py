"""The process behind a C++ ``Engine``. Its standard input is a socket to that program.

A request names a method of ``Server`` and gives its arguments. The answer is ``done``; or ``error
CHECK``, which the program throws as Poplar would; or ``exit STATUS``, which ends it. Before that
may come ``fetch STREAM``, which it answers, and ``put STREAM``, ``print``, ``tensor`` and ``note``.
"""

from __future__ import annotations

import dataclasses
import functools
import os
import signal
from typing import Any

import numpy as np

from ipu_emulator import checks
from ipu_emulator.compiler.build import Mode, UnknownVertex
from ipu_emulator.errors import CodeletError, CompileError, GraphError
from ipu_emulator.files import replace_file
from ipu_emulator.graph.model import Graph, Stream, named
from ipu_emulator.graph.runs import Array
from ipu_emulator.graph.target import FloatingPoint
from ipu_emulator.host import fitting, services, settings
from ipu_emulator.host.channel import Channel, quote
from ipu_emulator.host.engine import HostEngine
from ipu_emulator.host.printing import format_summary
from ipu_emulator.serial import deserialize, serialize

_ASKED = {"IPU": "an IPU", "IPU_MODEL": "IPUModel", "CPU": "Poplar's CPU device"}


class Server:
    def __init__(self, channel: Channel) -> None:
        self.channel, self.flags = channel, settings.parse(settings.inherited())
        self.graph, self.payload, self.loads = Graph(), b"", 0
        self.connected: dict[str, Any] = {}
        self.noted: set[str] = set()

    def _note(self, text: str) -> None:
        if text not in self.noted:
            self.noted.add(text)
            self.channel.send("note", f"ipu-emulator: {text}\n")

    def _floating_point(self) -> FloatingPoint:
        if self.flags.floating_point or not self.hardware:
            return FloatingPoint.named(self.flags.floating_point or "ieee")
        on = {option for option, value in self.options.items() if value == "true"}
        if "debug.floatPointOpException" in on:
            self._note(services.NO_TRAPS)
        return FloatingPoint(
            "nan" if "debug.nanOverflowMode" in on else "saturate",
            "stochastic" if "prng.enableStochasticRounding" in on else "nearest",
        )

    def _start(self) -> None:
        flags, numerics = self.flags, self._floating_point()
        changes = any(kind == "rounding" for _, kind, _ in services.requests(self.graph))
        seed = self.options.get("prng.seed", "")
        self.engine = HostEngine(
            self.graph,
            self.programs,
            functools.partial(self.channel.send, "print"),
            flags.zero,
            checks=not flags.no_checks,
            allow=flags.allow | {"in-place"},  # Poplar takes it: Graphcore's own tutorial does so
            floating_point=dataclasses.replace(numerics, rounding="stochastic")
            if changes
            else numerics,
            seed=flags.seed if flags.seed is not None else int(seed) if seed.isdecimal() else 0,
            timeout=flags.timeout,
        )
        self.engine.set_floating_point(numerics)
        self.services = services.Services(
            self.engine, self.hardware, self.options, self.channel.send, self._note
        )
        for handle in self.connected:
            self.connect(handle)

    def has(self, name: str) -> str:
        graph, _ = deserialize(os.fsdecode(self.payload))
        try:
            fitting.compile_classes(graph, [name], Mode(workers=graph.target.workers), False, print)
        except UnknownVertex as error:
            return "1" if error.cure else "0"
        return "1"

    def compile(self, target: str, *options: str) -> None:
        flags, self.hardware = self.flags, target == "IPU"
        self.options = dict(option.split("=", 1) for option in options)
        state = "off" if flags.no_checks else "on"
        state += f", but for {', '.join(sorted(flags.allow))}" * bool(flags.allow)
        self._note(f"running on the emulator, not on {_ASKED[target]}; checks are {state}")
        self.graph, self.programs = deserialize(os.fsdecode(self.payload))
        mode = Mode(workers=self.graph.target.workers)
        fitting.fit(self.graph, mode, self.hardware, self._note)
        self._start()
        if flags.save_graph:
            text = serialize(self.graph, self.programs)
            replace_file(flags.save_graph, lambda temporary: temporary.write_text(text))
        if flags.profile:
            self.engine.profile_of_all().to_json(flags.profile)

    def load(self, ipus: str, tiles: str) -> None:
        target = self.graph.target
        if (int(ipus), int(tiles)) != (target.num_ipus, target.tiles_per_ipu):
            raise GraphError(
                f"the graph is for {target.num_ipus} IPU(s) of {target.tiles_per_ipu} tiles, "
                f"but the device has {ipus} of {tiles}"
            )
        if self.loads:  # loading again starts afresh
            self.engine.close()
            self._start()
        self.loads += 1

    def run(self, index: str) -> None:
        self.engine.run(int(index))

    def _stream(self, handle: str) -> Stream:
        ours = {stream.handle for stream, _, _ in services.requests(self.graph)}
        theirs = {name: s for name, s in self.graph.streams.items() if name not in ours}
        return named(theirs, handle, "stream")

    def _buffer(self, handle: str) -> Array:
        return named(self.services.buffers, handle, "remote buffer")

    def size(self, kind: str, handle: str) -> str:
        if kind == "buffer":
            return str(self._buffer(handle)[:1].nbytes)
        write = kind == "write"
        end = named(self.graph.host_writes, handle, "host write") if write else self._stream(handle)
        return str(end.size * end.dtype.itemsize)

    def write(self, handle: str) -> None:
        self.engine.write(handle, np.frombuffer(self.payload, self.graph.host_writes[handle].dtype))

    def read(self, handle: str) -> bytes:
        return self.engine.read(handle).tobytes()

    def connect(self, handle: str) -> str:
        stream, word = self._stream(handle), quote(handle)

        def fetch() -> Array:
            self.channel.send(f"fetch {word}")
            return np.frombuffer(self.channel.receive()[1], stream.dtype)

        def put(values: Array) -> None:
            self.channel.send(f"put {word}", values.ravel().view(np.uint8))

        self.connected[handle] = None
        self.engine.connect_stream(handle, fetch if stream.to_device else put)
        return str(int(stream.to_device))

    def store(self, index: str, handle: str) -> None:
        rows = self._buffer(handle)
        rows[self.services.rows(handle, [int(index)])] = np.frombuffer(self.payload, rows.dtype)

    def recall(self, index: str, handle: str) -> bytes:
        return self._buffer(handle)[self.services.rows(handle, [int(index)])].tobytes()

    def summary(self, *options: str) -> str:
        return format_summary(self.engine.profile_so_far(), "showExecutionSteps=true" in options)

    def profile(self) -> str:
        return self.engine.profile_so_far().to_json()

    def blocks(self) -> str:
        return "".join(
            f"{block.kind} ={quote(block.name)} {tile} {block.begin} {block.end}\n"
            for block in self.services.blocks
            for tile in block.tiles
        )


def _answer(error: CodeletError) -> tuple[str, str]:
    """What Poplar would refuse is an exception. What only the emulator finds ends the program."""
    message = str(error)
    if error.check in checks.OPTIONAL and (
        error.check != "unconnected" or not isinstance(error, GraphError)
    ):
        message += f"\n  `ipu-emulator run --allow {error.check} PROGRAM` turns this check off"
    if isinstance(error, CompileError):
        return (
            f"error {'unknown-vertex' if isinstance(error, UnknownVertex) else 'compile'}",
            message,
        )
    if isinstance(error, GraphError) and error.check != "conflict":
        return f"error {error.check}", message
    return "exit 1", f"{error.check}: {message}"


def main() -> None:
    signal.signal(signal.SIGINT, signal.SIG_IGN)  # it is the program's to handle
    channel = Channel(0)
    channel.end_with_the_program()
    server = None
    try:
        while True:
            (request, *arguments), payload = channel.receive()
            try:
                server = server or Server(channel)
                server.payload = payload
                channel.send("done", getattr(server, request)(*arguments) or b"")
            except settings.BadSettings as error:
                channel.send("exit 2", f"{settings.VARIABLE}: {error}")
            except (OSError, MemoryError) as error:
                channel.send("exit 2", str(error) or "the host is out of memory")
            except CodeletError as error:
                channel.send(*_answer(error))
    except (EOFError, ConnectionError):
        return
