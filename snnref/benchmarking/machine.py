"""This process's memory and processors, as far as the system tells."""

from __future__ import annotations

import contextlib
import ctypes
import gc
import os
import platform
import re
from pathlib import Path
from typing import Any, Iterator

_M_TRIM_THRESHOLD, _M_MMAP_MAX = -1, -4  # from glibc's malloc.h


def processors() -> list[int]:
    if hasattr(os, "sched_getaffinity"):
        return sorted(os.sched_getaffinity(0))
    return list(range(os.cpu_count() or 1))


@contextlib.contextmanager
def confined(count: int) -> Iterator[None]:
    """Processes started in the block get ``count`` processors, which is all that XLA heeds."""
    usual, choose = processors(), getattr(os, "sched_setaffinity", lambda *_: None)
    choose(0, usual[:count])
    try:
        yield
    finally:
        choose(0, usual)


def describe() -> str:
    found = re.search(r"model name\s*: (.*)", _text("/proc/cpuinfo"))
    return found[1] if found else platform.processor() or platform.machine()


def _text(path: str | Path) -> str:
    try:
        return Path(path).read_text()
    except OSError:
        return ""


def _glibc(name: str, *arguments: Any) -> None:
    if platform.libc_ver()[0] == "glibc":
        getattr(ctypes.CDLL(None), name)(*arguments)


def keep_pages() -> None:
    """For the rest of this process, serve every allocation from a heap that never shrinks."""
    _glibc("mallopt", _M_MMAP_MAX, 0)
    _glibc("mallopt", _M_TRIM_THRESHOLD, -1)


def _status(field: str, process: str = "self") -> int | None:
    found = re.search(rf"{field}:\s*(\d+) kB", _text(f"/proc/{process}/status"))
    return int(found[1]) * 1024 if found else None


def settle() -> int | None:
    """Return what is free to the system, forget the peak so far, and give the resident bytes."""
    gc.collect()
    _glibc("malloc_trim", 0)
    with contextlib.suppress(OSError):
        Path("/proc/self/clear_refs").write_text("5")
    return _status("VmRSS")


def peak() -> int | None:
    """The most resident bytes since :func:`settle`, with those of any child processes."""
    own = _status("VmHWM")
    if own is None:
        return None
    lists = (_text(path) for path in Path("/proc/self/task").glob("*/children"))
    return own + sum(_status("VmHWM", child) or 0 for text in lists for child in text.split())
