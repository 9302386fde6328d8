"""The process that runs codelets, so that a crash or a hang cannot take Python with it.

All engines of a process share one worker. They keep nothing in it but mappings of their memory,
so when a fault ends it they load themselves into the next.
"""

from __future__ import annotations

import atexit
import contextlib
import itertools
import marshal
import os
import socket
import struct
import subprocess
import sys
import tempfile
import threading
from typing import Callable, Generator

from ipu_emulator.compiler import toolchain
from ipu_emulator.errors import GraphError
from ipu_emulator.execution.image import Image
from ipu_emulator.execution.memory import SharedMemory
from ipu_emulator.runtime.serve import LOAD, REQUEST, RUN, UNLOAD

_QUIET = getattr(socket, "MSG_NOSIGNAL", 0)


class WorkerDied(Exception):
    """The worker ended during a request. The argument says how."""


class _Worker:
    def __init__(self) -> None:
        self.loaded: set[int] = set()
        script, runtime = toolchain.PACKAGE / "runtime" / "serve.py", toolchain.runtime()
        self.connection, theirs = socket.socketpair()
        self.connection.settimeout(None)
        self.errors = tempfile.TemporaryFile()  # noqa: SIM115
        with theirs:
            self.process = subprocess.Popen(
                [sys.executable, "-I", "-S", str(script), str(theirs.fileno()), str(runtime)],
                pass_fds=[theirs.fileno()],
                stdin=subprocess.DEVNULL,
                stdout=subprocess.DEVNULL,
                stderr=self.errors,
                start_new_session=True,  # Ctrl-C is for the parent, which then ends the worker
            )

    def ask(
        self, operation: int, engine: int, argument: int, *attached: tuple[int, int, bytes]
    ) -> None:
        self.connection.sendmsg([REQUEST.pack(operation, engine, argument)], attached, _QUIET)

    def wait(self) -> bool:
        """Whether the worker wants a transfer, rather than being done."""
        reply = self.connection.recv(1)
        if not reply:
            raise ConnectionError
        return reply != b"\0"

    def load(self, engine: int, memory: SharedMemory, image: Image) -> None:
        for address in image.bound:
            memory.bytes[address] = 0
        libraries = {c.library.path: c.library.stateful for c in image.entries}
        entries = [(c.library.path, c.position) for c in image.entries]
        description = marshal.dumps((image.size, image.settings, libraries, entries))
        rights = (socket.SOL_SOCKET, socket.SCM_RIGHTS, struct.pack("i", memory.descriptor))
        self.ask(LOAD, engine, len(description), rights)
        self.connection.sendall(description, _QUIET)
        self.wait()
        self.loaded.add(engine)

    def stop(self, patience: float = 0) -> str:
        """End the process, and say how it ended."""
        with contextlib.suppress(subprocess.TimeoutExpired):
            self.process.wait(patience)
        self.process.kill()
        status = self.process.wait()
        self.connection.close()
        with self.errors:
            self.errors.seek(0)
            return f"exit status {status}. {self.errors.read()[-2000:].decode(errors='replace')}"


class _Pool:
    def __init__(self) -> None:
        self.lock = threading.Lock()
        self.worker: _Worker | None = None
        self.released: list[int] = []
        self.user: int | None = None  # the thread that is in the middle of a run

    def after_fork(self) -> None:
        if self.worker:
            self.worker.connection.close()
            self.worker.errors.close()
            self.worker.process.returncode = 0  # it is the parent's to wait for
        self.lock, self.worker, self.released, self.user = threading.Lock(), None, [], None

    def stop(self, patience: float = 0) -> str:
        worker, self.worker = self.worker, None
        return worker.stop(patience) if worker else ""

    def unload_released(self) -> None:
        while self.released:
            engine = self.released.pop()
            if self.worker and engine in self.worker.loaded:
                self.worker.loaded.remove(engine)
                self.worker.ask(UNLOAD, engine, 0)


_pool = _Pool()
if hasattr(os, "register_at_fork"):  # on Windows this module is only ever imported
    os.register_at_fork(after_in_child=_pool.after_fork)
atexit.register(_pool.stop)

new_engine_number: Callable[[], int] = itertools.count().__next__


def run(
    engine: int, memory: SharedMemory, image: Image, program: int
) -> Generator[None, None, None]:
    """Run the program at an address, loading the engine first if need be.

    Yields whenever the program waits for a transfer. Closing it there abandons the run.
    """
    if _pool.user == threading.get_ident():
        raise GraphError("a stream's function cannot run an engine")
    with _pool.lock:
        if _pool.worker and _pool.worker.process.poll() is not None:
            _pool.stop()
        worker = _pool.worker = _pool.worker or _Worker()
        try:
            _pool.user = threading.get_ident()
            _pool.unload_released()
            if engine not in worker.loaded:
                worker.load(engine, memory, image)
            worker.ask(RUN, engine, program)
            while worker.wait():
                yield
                worker.connection.sendall(b"\0", _QUIET)
        except ConnectionError:
            raise WorkerDied(_pool.stop(patience=5)) from None
        except BaseException:
            _pool.stop()
            raise
        finally:
            _pool.user = None


def release(engine: int) -> None:
    """Let the worker drop an engine. The garbage collector may call this at any moment."""
    _pool.released.append(engine)
    if _pool.lock.acquire(blocking=False):
        try:
            with contextlib.suppress(OSError):
                _pool.unload_released()
        finally:
            _pool.lock.release()
