"""Keeping Ctrl-C out of work that must not be left half done."""

from __future__ import annotations

import contextlib
import signal
import threading
from typing import Any, Iterator

_USUAL: dict[int, Any] = {signal.SIGINT: signal.default_int_handler, signal.SIGTERM: signal.SIG_DFL}


@contextlib.contextmanager
def noted(stop: threading.Event, *numbers: int) -> Iterator[None]:
    """The first of these signals sets ``stop``, and a second raises ``KeyboardInterrupt``.

    A program that handles one of them itself keeps its handler.
    """

    def note(*_: Any) -> None:
        if stop.is_set():
            raise KeyboardInterrupt
        stop.set()

    main = threading.current_thread() is threading.main_thread()
    taken = [number for number in numbers if main and signal.getsignal(number) == _USUAL[number]]
    try:
        for number in taken:
            signal.signal(number, note)
        yield
    finally:
        for number in taken:
            signal.signal(number, _USUAL[number])


@contextlib.contextmanager
def deferred() -> Iterator[None]:
    """The first Ctrl-C is raised when the block ends, and a second at once."""
    pressed = threading.Event()
    with noted(pressed, signal.SIGINT):
        yield
    if pressed.is_set():
        raise KeyboardInterrupt
