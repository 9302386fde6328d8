"""The socket to the C++ program. A message is two 64-bit sizes, then words, then a payload."""

from __future__ import annotations

import os
import select
import socket
import struct
import threading
from typing import Any
from urllib.parse import quote_from_bytes, unquote_to_bytes

_SIZES = struct.Struct("=QQ")


def quote(text: str) -> str:
    return quote_from_bytes(os.fsencode(text))


class Channel:
    def __init__(self, descriptor: int) -> None:
        self._socket = socket.socket(fileno=descriptor)
        self._socket.setblocking(True)
        self._stream = self._socket.makefile("rb")

    def _read(self, size: int) -> bytes:
        data = self._stream.read(size)
        if len(data) < size:
            raise EOFError
        return data

    def receive(self) -> tuple[list[str], bytes]:
        words, payload = map(self._read, _SIZES.unpack(self._read(_SIZES.size)))
        return [os.fsdecode(unquote_to_bytes(word)) for word in words.split(b" ")], payload

    def send(self, words: str, payload: Any = b"") -> None:
        """``payload`` is text or contiguous bytes, which may be large and so are not copied."""
        data = os.fsencode(payload) if isinstance(payload, str) else payload
        self._socket.sendall(_SIZES.pack(len(words), len(data)) + words.encode())
        self._socket.sendall(data)

    def end_with_the_program(self) -> None:
        """Even in the middle of a run that never ends. The worker then ends with this process."""

        def watch() -> None:
            closing = select.poll()
            closing.register(self._socket, select.POLLHUP)
            closing.poll()
            os._exit(0)

        threading.Thread(target=watch, daemon=True).start()
