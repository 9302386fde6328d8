"""The worker process. It is run as a script, and uses only the standard library to start quickly.

A request is three integers: an operation, an engine's number, and an argument. A fault ends the
process, and leaves its report in the engine's memory.
"""

from __future__ import annotations

import contextlib
import ctypes
import marshal
import mmap
import os
import socket
import struct
import sys

REQUEST = struct.Struct("qqq")
LOAD, RUN, UNLOAD = range(3)


class Loaded:
    """One engine's memory and code."""

    def __init__(self, runtime: ctypes.CDLL, descriptor: int, description: bytes) -> None:
        size, settings, libraries, entries = marshal.loads(description)
        self.memory = mmap.mmap(descriptor, size)
        os.close(descriptor)
        self.table = (ctypes.c_void_p * (2 * len(entries) + 1))()
        address = ctypes.addressof(ctypes.c_char.from_buffer(self.memory))
        self.arguments = (address, settings, ctypes.addressof(self.table))
        runtime.ipu_select(*self.arguments)
        opened = {path: self._open(path, private) for path, private in libraries.items()}
        runtime.ipu_deselect()
        self.private = [opened[path] for path, private in libraries.items() if private]
        for k, (path, position) in enumerate(entries):
            for column, name in enumerate((f"__ipu_entry{position}", "__ipu_globals")):
                symbol = getattr(opened[path], name, ctypes.c_void_p())
                self.table[2 * k + column] = ctypes.cast(symbol, ctypes.c_void_p)

    def close(self) -> None:
        self.memory.close()
        for library in self.private:
            ctypes.CDLL(None).dlclose(ctypes.c_void_p(library._handle))

    @staticmethod
    def _open(path: str, private: bool) -> ctypes.CDLL:
        """A library with variables of its own is copied, so that each engine starts afresh."""
        if not private:
            return ctypes.CDLL(path)
        import tempfile

        with open(path, "rb") as source, tempfile.NamedTemporaryFile(
            dir=os.path.dirname(path)
        ) as copy:
            copy.write(source.read())
            copy.flush()
            return ctypes.CDLL(copy.name)


def serve(connection: socket.socket, runtime: ctypes.CDLL) -> None:
    runtime.ipu_select.argtypes = [ctypes.c_int64] * 3
    runtime.ipu_run.argtypes = [ctypes.c_int64] * 4
    runtime.ipu_install_handlers(connection.fileno())
    engines: dict[int, Loaded] = {}
    while True:
        request, attached, _, _ = connection.recvmsg(REQUEST.size, socket.CMSG_SPACE(4))
        if not request:
            return
        operation, engine, argument = REQUEST.unpack(request)
        if operation == UNLOAD:
            engines.pop(engine).close()
            continue
        if operation == RUN:
            runtime.ipu_run(*engines[engine].arguments, argument)
        else:
            description = b""
            while len(description) < argument:
                description += connection.recv(argument - len(description)) or sys.exit()
            engines[engine] = Loaded(runtime, struct.unpack("i", attached[0][2])[0], description)
        connection.sendall(b"\0")


if __name__ == "__main__":
    if sys.platform == "linux":
        with contextlib.suppress(OSError):  # codelets are linked with nothing, and look here
            ctypes.CDLL("libm.so.6", ctypes.RTLD_GLOBAL)
    serve(socket.socket(fileno=int(sys.argv[1])), ctypes.CDLL(sys.argv[2], ctypes.RTLD_GLOBAL))
