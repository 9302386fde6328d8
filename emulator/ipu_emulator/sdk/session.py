"""A process of runner.cpp, so that a crash in Poplar or in a codelet becomes an exception."""

from __future__ import annotations

import contextlib
import enum
import os
import socket
import struct
import subprocess
import threading
import weakref
from typing import Any

from ipu_emulator.errors import CodeletError, GraphError, TileMemoryError
from ipu_emulator.sdk import installation
from ipu_emulator.sdk.installation import Unavailable

PLACES = ("ipumodel", "ipu")
Operation = enum.IntEnum("Operation", "PROBE COMPILE ATTACH DETACH WRITE RUN READ", start=0)
_NO_DEVICE, _NO_MEMORY = 2, 3


def _stop(process: subprocess.Popen[bytes], channel: socket.socket, owner: int) -> None:
    if os.getpid() == owner:  # a forked child leaves its parent's runner alone
        with contextlib.suppress(OSError):
            channel.shutdown(socket.SHUT_RDWR)  # the runner then detaches and ends
        try:
            process.wait(5)
        except subprocess.TimeoutExpired:
            process.kill()
            process.wait()
    channel.close()


class Session:
    def __init__(
        self, place: str, stochastic: bool = False, nan_on_overflow: bool = False, seed: int = 0
    ) -> None:
        if place not in PLACES:
            raise GraphError(f"the SDK's places are {' and '.join(PLACES)}, not {place!r}")
        runner = installation.build(installation.FOLDER / "runner.cpp", ["poplar"])
        self._channel, theirs = socket.socketpair()
        settings = (theirs.fileno(), place, int(stochastic), int(nan_on_overflow), seed)
        with theirs:
            try:
                self._process = subprocess.Popen(
                    [str(runner), *map(str, settings)],
                    stdin=subprocess.DEVNULL,
                    pass_fds=[theirs.fileno()],
                    start_new_session=True,  # Ctrl-C must not end the engines that are idle
                )
            except OSError as error:
                self._channel.close()
                raise Unavailable(f"cannot start {runner}: {error.strerror}") from None
        self._owner, self._lock = os.getpid(), threading.Lock()
        self.close = weakref.finalize(self, _stop, self._process, self._channel, self._owner)

    @property
    def open(self) -> bool:
        return self.close.alive and os.getpid() == self._owner

    def _receive(self, size: int) -> bytearray:
        data = bytearray(size)
        rest = memoryview(data)
        while rest:
            count = self._channel.recv_into(rest)
            if not count:
                raise EOFError
            rest = rest[count:]
        return data

    def request(self, operation: Operation, index: int = 0, payload: Any = b"") -> bytearray:
        with self._lock:
            if not self.open:
                raise GraphError("the engine is closed, or belongs to the parent process")
            try:
                self._channel.sendall(struct.pack("=3Q", operation, index, len(payload)))
                self._channel.sendall(payload)
                status, size = struct.unpack("=2Q", self._receive(16))
                reply = self._receive(size)
            except (EOFError, ConnectionError):
                self.close()
                raise CodeletError(
                    f"the SDK's process ended with status {self._process.returncode} during "
                    f"{operation.name.lower()}; its own messages are on standard error",
                    check="crash",
                ) from None
            except BaseException:  # an interrupt: the reply would be taken for the next one's
                self._process.kill()
                self.close()
                raise
        if not status:
            return reply
        said = reply.decode(errors="replace")
        if status == _NO_DEVICE:
            raise Unavailable(
                f"{said}. `gc-monitor` shows the IPUs and who holds them. The `ipumodel` and "
                "`emulator` backends need no hardware."
            )
        if status == _NO_MEMORY:
            raise TileMemoryError(f"Poplar: {said}", check="memory")
        raise CodeletError(f"Poplar: {said}", check="sdk")
