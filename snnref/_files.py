"""Writing a file so that a reader sees the old content or the new, never a part."""

from __future__ import annotations

import contextlib
import os
import re
import secrets
import time
from pathlib import Path
from typing import BinaryIO, Iterator

from snnref.spec import UsageError

if os.name == "posix":
    import fcntl

_DRAFT = re.compile(r"\.[0-9a-f]{16}\.part")
_swept: set[Path] = set()


@contextlib.contextmanager
def atomic_write(path: str | os.PathLike[str]) -> Iterator[BinaryIO]:
    """Open ``path`` for binary writing. It is replaced only if the block ends without error."""
    target = Path(os.path.realpath(path))
    draft = target.parent / f".{secrets.token_hex(8)}.part"
    try:
        if os.path.exists(path) and not os.path.isfile(path):  # a pipe or device: never replace it
            with open(path, "wb") as stream:
                yield stream
            return
        target.parent.mkdir(parents=True, exist_ok=True)
        _sweep(target.parent)
        with contextlib.ExitStack() as until_replaced:
            with open(draft, "xb") as stream:
                with contextlib.suppress(OSError):  # not every file system has locks
                    until_replaced.enter_context(_locked(draft))
                yield stream
                stream.flush()
                os.fsync(stream.fileno())
            os.replace(draft, target)
    except OSError as error:
        raise UsageError(f"cannot write {path}: {error.strerror or error}") from None
    finally:
        with contextlib.suppress(OSError):
            draft.unlink()


@contextlib.contextmanager
def _locked(draft: Path) -> Iterator[None]:
    """The lock dies with its process. Windows needs none: it cannot remove an open file."""
    if os.name != "posix":
        yield
        return
    with open(draft, "r+b") as stream:
        fcntl.flock(stream, fcntl.LOCK_EX | fcntl.LOCK_NB)
        yield


def _sweep(folder: Path) -> None:
    """Remove the drafts of writers that were killed. A new, empty one may not be locked yet."""
    if folder in _swept:
        return
    _swept.add(folder)
    for draft in folder.glob(".*.part"):
        with contextlib.suppress(OSError):
            status = draft.lstat()
            started = status.st_size or time.time() - status.st_mtime > 60
            if _DRAFT.fullmatch(draft.name) and draft.is_file() and started:
                with _locked(draft):
                    draft.unlink()
