"""The process that runs a kernel for the command line and the suite. See ``isolated.py``."""

from __future__ import annotations

import ctypes
import dataclasses
import faulthandler
import os
import signal
import sys
from multiprocessing.connection import Connection
from typing import Any

from snnref.conformance import memory, wire
from snnref.conformance.calling import Here
from snnref.spec.errors import Breach, Unavailable, Unsupported, UsageError
from snnref.tracing import ties

_PR_SET_PDEATHSIG = 1


def die_with_parent(parent: int) -> None:
    """Even if the parent is killed outright while this process is stuck in compiled code."""
    if sys.platform == "linux":
        ctypes.CDLL(None).prctl(_PR_SET_PDEATHSIG, int(signal.SIGKILL))
    if os.getppid() != parent and os.name == "posix":
        os._exit(1)


class _Server:
    def load(self, backend: str, path: tuple[str, ...]) -> Any:
        """The traits, less any code: a pin's function becomes a formula, or a list of its names."""
        sys.path[:] = path
        self.here = Here(backend, backend)
        pins, opaque = {}, {}
        for name, pin in self.here.traits.pins.items():
            try:
                pins[name] = ties.formula_of(pin) if callable(pin) else pin
            except UsageError:
                opaque[name] = ties.arguments_of(pin)
        return dataclasses.replace(self.here.traits, where="", pins=pins), opaque

    def pin(self, name: str, arguments: dict[str, Any]) -> Any:
        return self.here.traits.pins[name](**arguments)

    def answer(self, request: str, *arguments: Any) -> tuple[Any, ...]:
        try:
            return "done", (getattr(self, request, None) or getattr(self.here, request))(*arguments)
        except Breach as breach:
            return "Breach", str(breach), breach.output
        except (Unsupported, UsageError) as error:
            kinds = (Unsupported, Unavailable, UsageError)
            return next(kind.__name__ for kind in kinds if isinstance(error, kind)), str(error)
        except Exception as error:
            return "Unavailable", f"the backend cannot be run: {type(error).__name__}: {error}"


def main(descriptor: int, parent: int, preload: str, checked: bool) -> None:
    die_with_parent(parent)
    faulthandler.enable()
    os.set_inheritable(descriptor, False)
    if checked:  # the programs that a kernel starts get the plain allocator
        os.environ.pop("MALLOC_CHECK_")
        os.environ.pop("LD_PRELOAD")
        os.environ.update({"LD_PRELOAD": preload} if preload else {})
        os.environ[memory.CHECKED_HEAP] = str(os.getpid())
    connection, server = Connection(descriptor), _Server()
    while True:
        try:
            request = wire.receive(connection)
        except EOFError:
            return
        answer = server.answer(*request)
        sys.stdout.flush()
        wire.send(connection, answer)


if __name__ == "__main__":
    main(int(sys.argv[1]), int(sys.argv[2]), sys.argv[3], sys.argv[4] == "checked")
