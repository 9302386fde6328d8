"""A backend in a process of its own, so that a crash, an exit or a hang is a verdict."""

from __future__ import annotations

import contextlib
import dataclasses
import inspect
import os
import signal
import socket
import subprocess
import sys
import sysconfig
import tempfile
import weakref
from multiprocessing.connection import Connection
from pathlib import Path
from typing import Any

import numpy as np

from snnref.conformance import wire
from snnref.conformance.calling import Argument, Call
from snnref.spec import errors
from snnref.spec.backend import Traits
from snnref.spec.errors import Breach, Unavailable, UsageError
from snnref.spec.signature import Signature

#: The default limit on one call of a kernel, and the least that its import is allowed, in seconds.
TIMEOUT = 300.0
#: Each smaller case that crashes costs a new process, so few are tried.
_RETRIES = 12
_HEAP_WORDS = ("malloc", "free()", "corrupt", "munmap_chunk")


def checked_timeout(seconds: float) -> float:
    if not 0 < seconds <= 1e6:
        raise UsageError(f"the timeout is a positive number of seconds, not {seconds!r}")
    return seconds


def _checking_allocator() -> str:
    """glibc's debugging allocator, which finds a write of even one byte past a block."""
    triplet = sysconfig.get_config_var("MULTIARCH") or "x86_64-linux-gnu"
    places = (
        Path(folder, "libc_malloc_debug.so.0")
        for folder in (f"/usr/lib/{triplet}", "/usr/lib64", "/usr/lib")
    )
    return next((str(path) for path in places if path.exists()), "")


class _Ended(Exception):
    """The process gave no answer."""

    def __init__(self, how: str, hung: bool = False, killed: bool = False) -> None:
        super().__init__(how)
        self.hung, self.killed = hung, killed


class _Process:
    def __init__(self, folder: str, guarded: bool) -> None:
        ours, theirs = socket.socketpair()
        environment, allocator = dict(os.environ), _checking_allocator() if guarded else ""
        preload = environment.get("LD_PRELOAD", "")
        if allocator:
            environment.update(LD_PRELOAD=f"{preload} {allocator}".strip(), MALLOC_CHECK_="3")
        arguments = [theirs.fileno(), os.getpid(), preload, "checked" if allocator else "plain"]
        self.said, self.heard = tempfile.TemporaryFile("a+b"), 0  # noqa: SIM115
        with theirs:
            self.process = subprocess.Popen(
                [sys.executable, "-m", "snnref.conformance.worker", *map(str, arguments)],
                cwd=folder,
                env=environment,
                pass_fds=[theirs.fileno()],
                stdin=subprocess.DEVNULL,
                stderr=self.said,
                start_new_session=True,  # so that whatever it starts can be ended with it
            )
        self.connection = Connection(ours.detach())
        self.stop = weakref.finalize(self, _stop, self.process, self.connection, self.said)

    def ask(self, timeout: float, *request: Any) -> Any:
        try:
            wire.send(self.connection, request)
            waited = 0.0
            # A child of the kernel's may hold the connection open after the process has died.
            while not self.connection.poll(min(timeout - waited, 0.25)):
                waited += 0.25
                if self.process.poll() is not None:
                    raise EOFError
                if waited >= timeout:
                    raise _Ended("did not return in time (see --timeout)", hung=True)
            answer = wire.receive(self.connection)
        except (EOFError, OSError, ValueError):
            raise self._ending() from None
        sys.stderr.write(self._news())
        return answer

    def _news(self) -> str:
        """What the process has written to its standard error since the last look."""
        self.said.seek(self.heard)
        text = self.said.read()
        self.heard += len(text)
        return text.decode(errors="replace")

    def _ending(self) -> _Ended:
        with contextlib.suppress(subprocess.TimeoutExpired):
            self.process.wait(5)
        status, said = self.process.returncode, self._news()
        if status is None or status >= 0:
            last = said.strip().splitlines()[-1:]
            return _Ended(": ".join([f"ended its process with exit status {status}", *last]))
        how = f"crashed with {signal.Signals(-status).name}"
        if any(words in said.partition("Fatal Python error")[0] for words in _HEAP_WORDS):
            how = "damaged the heap, as a write past the end of a buffer does"
        frames = [line.strip() for line in said.splitlines() if line.startswith("  File ")]
        ours = str(Path(__file__).parent)
        place = f" ({frames[0]})" if frames and ours not in frames[0] else ""
        return _Ended(how + place, killed=status == -signal.SIGKILL)


def _stop(process: subprocess.Popen[bytes], connection: Connection, said: Any) -> None:
    connection.close()
    with contextlib.suppress(subprocess.TimeoutExpired):
        process.wait(0.5)
    with contextlib.suppress(ProcessLookupError, PermissionError):
        os.killpg(process.pid, signal.SIGKILL)
    process.wait()
    said.close()


class Isolated:
    """Answers as ``calling.Here`` does. After a crash, the next request starts a new process."""

    def __init__(self, backend: str, timeout: float, guarded: bool = True) -> None:
        self.name, self.timeout, self.guarded = backend, checked_timeout(timeout), guarded
        self.folder = os.getcwd()
        self.process: _Process | None = None
        traits, opaque = self._start()
        pins = {**traits.pins, **{name: self._pin(name, takes) for name, takes in opaque.items()}}
        self.traits: Traits = dataclasses.replace(traits, pins=pins)

    def _start(self) -> Any:
        try:
            self.process = _Process(self.folder, self.guarded)
        except OSError as error:
            raise Unavailable(f"cannot start a process for {self.name}: {error}") from None
        return self._ask("load", self.name, [str(folder) for folder in sys.path])

    def _ask(self, request: str, *arguments: Any) -> Any:
        if self.process is None:
            self._start()
        assert self.process is not None
        running = request == "invoke"
        calls = 2 if running and arguments[0].earlier else 1
        timeout = calls * self.timeout if running else max(self.timeout, TIMEOUT)
        try:
            kind, *content = self.process.ask(timeout, request, *arguments)
        except _Ended as ended:
            self.close()
            if ended.killed:
                raise Unavailable(
                    f"the system killed the process of {self.name}, as it does when memory runs "
                    "out, so there is no verdict"
                ) from None
            if not running:
                raise UsageError(f"cannot load {self.name}: it {ended}") from None
            raise Breach(f"the backend {ended}", retries=0 if ended.hung else _RETRIES) from None
        except BaseException:
            self.close()
            raise
        if kind != "done":
            raise getattr(errors, kind)(*content)
        return content[0]

    def _pin(self, name: str, takes: tuple[str, ...]) -> Any:
        def pin(**arguments: Any) -> Any:
            return self._ask("pin", name, {k: np.asarray(v) for k, v in arguments.items()})

        named = [inspect.Parameter(k, inspect.Parameter.KEYWORD_ONLY) for k in takes]
        pin.__signature__ = inspect.Signature(named)  # type: ignore[attr-defined]
        return pin

    def where(self, neuron: Any) -> str:
        return self._ask("where", neuron)

    def arguments(self, names: Signature | None) -> list[Argument]:
        return [Argument(*argument) for argument in self._ask("arguments", names)]

    def invoke(self, call: Call) -> dict[str, np.ndarray]:
        return self._ask("invoke", call)

    def close(self) -> None:
        process, self.process = self.process, None
        if process:
            process.stop()
