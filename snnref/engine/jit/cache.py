"""Machine code on disk, for each user.

Numba's own cache writes beside the source, misses edits to callees in other files, and is a
pickle. Here a folder is named after everything that the code depends on, so it is never stale.
A file that is damaged, or that cannot be written, only costs a compilation.
"""

from __future__ import annotations

import contextlib
import functools
import hashlib
import os
import sys
from pathlib import Path

import llvmlite
import numba
import platformdirs

from snnref._files import atomic_write
from snnref.engine.jit import host
from snnref.spec import UsageError

_VERSION = 1
#: Beyond this many bytes, the files that were written longest ago are deleted.
LIMIT = 200_000_000


def _fingerprint() -> str | None:
    """A digest of the kernels' source and the toolchain, or None if there is no source to read."""
    engine = Path(__file__).parent.parent
    sources = sorted(path for part in ("jit", "kernels") for path in (engine / part).glob("*.py"))
    tools = (_VERSION, sys.version_info[:2], numba.__version__, llvmlite.__version__)
    processor = (host.TRIPLE, host.CPU, host.FEATURES, host.L1, host.L2)
    digest = hashlib.sha256(repr((tools, processor)).encode())
    for path in sources:
        digest.update(path.read_bytes())
    return digest.hexdigest()[:24] if sources else None


_FINGERPRINT = _fingerprint()  # at import, so that it describes the source that was imported


@functools.lru_cache(maxsize=None)
def source_digest(module: str) -> str:
    """Distinguishes versions of a module that defines kernels, wherever it lies."""
    try:
        return hashlib.sha256(Path(sys.modules[module].__file__ or "").read_bytes()).hexdigest()[:8]
    except (OSError, AttributeError):
        return os.urandom(4).hex()


def _path(name: str) -> Path:
    root = os.environ.get("NUMBA_CACHE_DIR")
    folder = Path(root, "snnref") if root else platformdirs.user_cache_path("snnref") / "numba"
    return folder / str(_FINGERPRINT) / f"{name}.bin"


def _seal(name: str, code: bytes) -> bytes:
    return hashlib.sha256(f"{_FINGERPRINT}/{name}".encode() + code).digest()


def read(name: str) -> bytes | None:
    try:
        content = _path(name).read_bytes()
    except OSError:
        return None
    seal, code = content[:32], content[32:]
    return code if seal == _seal(name, code) else None


def write(name: str, code: bytes) -> None:
    if _FINGERPRINT:
        with contextlib.suppress(UsageError), atomic_write(_path(name)) as stream:
            stream.write(_seal(name, code) + code)
        with contextlib.suppress(OSError):  # another process may be trimming too
            _trim(_path(name).parents[1])


def _trim(folder: Path) -> None:
    files = [(path.stat(), path) for path in folder.glob(f"{'[0-9a-f]' * 24}/*.bin")]
    kept = 0
    for status, path in sorted(files, key=lambda file: -file[0].st_mtime):
        kept += status.st_size
        if kept > LIMIT:
            path.unlink()
