"""Keep the cache within its limit, by deleting the entries that have gone longest without use.

Each process that uses the cache holds a lock on a file in ``users``, and dates each entry that it
uses. So an entry that is older than all the locked files is in no living process's use.
"""

from __future__ import annotations

import atexit
import contextlib
import os
import re
import shutil
import tempfile
from pathlib import Path
from typing import Iterator

from ipu_emulator.errors import Unavailable

VARIABLE = "IPU_EMULATOR_CACHE_MB"
DEFAULT_MEGABYTES = 1000

#: Nothing else is ever deleted, since the folder may hold other things of the user's.
_ENTRY = re.compile(r"(?:(?:runtime|host|sdk|double|libc\+\+)-)?[0-9a-f]{32}(?:\.cpp)?")
_SHELVES = ("", "sources", "popart-graphs")


def limit() -> float:
    """In bytes."""
    text = os.environ.get(VARIABLE, "").strip() or str(DEFAULT_MEGABYTES)
    if not re.fullmatch(r"[0-9]+(?:\.[0-9]*)?", text):
        raise Unavailable(f"{VARIABLE} is a number of megabytes, not {text!r}")
    return float(text) * 1e6


def _lock(descriptor: int, exclusive: bool, wait: bool = True) -> None:
    import fcntl  # Windows has none

    mode = fcntl.LOCK_EX if exclusive else fcntl.LOCK_SH
    fcntl.flock(descriptor, mode if wait else mode | fcntl.LOCK_NB)


def _size(entry: Path) -> int:
    files = [os.path.join(folder, name) for folder, _, names in os.walk(entry) for name in names]
    return sum(os.lstat(path).st_size for path in files or [str(entry)])


class Tenancy:
    """This process's hold on one cache. ``descriptor`` keeps it for as long as it is open."""

    def __init__(self, root: Path) -> None:
        self.root, self._limit = root, limit()
        self._used: set[Path] = set()
        self._grown = False
        (root / "users").mkdir(exist_ok=True)
        with self._gate(exclusive=False):
            self.descriptor, self._file = tempfile.mkstemp(".user", dir=root / "users")
            _lock(self.descriptor, exclusive=True)
        self._process = os.getpid()
        atexit.register(self.end)

    @contextlib.contextmanager
    def _gate(self, exclusive: bool) -> Iterator[None]:
        """Nobody takes an entry into use while another process deletes some."""
        with open(self.root / "users" / "gate", "a+") as gate:
            _lock(gate.fileno(), exclusive)
            yield

    def use(self, entry: Path) -> Path:
        """Keep an entry until this process ends. One that is made later is kept anyway."""
        if entry not in self._used:
            with contextlib.suppress(FileNotFoundError), self._gate(exclusive=False):
                os.utime(entry)
            self._used.add(entry)
        return entry

    def grow(self) -> None:
        """Something is to be added. Trimming now as well covers processes that are killed."""
        if not self._grown:
            self._grown = True
            self.trim()

    def end(self) -> None:
        if os.getpid() == self._process:
            atexit.unregister(self.end)
            with contextlib.suppress(OSError):
                os.unlink(self._file)
                os.close(self.descriptor)
            if self._grown:
                self.trim()

    def _oldest_user(self) -> float:
        oldest = float("inf")
        for path in (self.root / "users").glob("*.user"):
            with contextlib.suppress(FileNotFoundError), open(path, "r+") as file:
                try:
                    _lock(file.fileno(), exclusive=True, wait=False)
                    path.unlink()  # its process was killed
                except BlockingIOError:
                    oldest = min(oldest, os.fstat(file.fileno()).st_mtime)
        return oldest

    def trim(self) -> None:
        """An entry that cannot be measured or deleted is left for another time."""
        entries = []
        for entry in (path for shelf in _SHELVES for path in (self.root / shelf).glob("*")):
            if _ENTRY.fullmatch(entry.name) and not entry.is_symlink():
                with contextlib.suppress(OSError):
                    entries.append((entry.stat().st_mtime, _size(entry), entry))
        excess = sum(size for _, size, _ in entries) - self._limit
        with contextlib.suppress(OSError), self._gate(exclusive=True):
            horizon = self._oldest_user()
            for _, size, entry in sorted(entries):
                with contextlib.suppress(OSError):
                    if excess > 0 and entry.stat().st_mtime < horizon:
                        shutil.rmtree(entry) if entry.is_dir() else entry.unlink()
                        excess -= size
