"""Downloading MNIST (LeCun, Cortes and Burges). A file is kept only if its checksum is right."""

from __future__ import annotations

import hashlib
import http.client
import os
import urllib.request
from pathlib import Path
from typing import Callable, Sequence

import platformdirs

from snnref._files import atomic_write
from snnref.spec import UsageError

MIRRORS = (
    "https://ossci-datasets.s3.amazonaws.com/mnist",
    "https://storage.googleapis.com/cvdf-datasets/mnist",
)
#: Each file's SHA-256.
FILES = {
    "train-images-idx3-ubyte.gz": (
        "440fcabf73cc546fa21475e81ea370265605f56be210a4024d2ca8f203523609"
    ),
    "train-labels-idx1-ubyte.gz": (
        "3552534a0a558bbed6aed32b30c495cca23d567ec52cac8be1a0730e8010255c"
    ),
    "t10k-images-idx3-ubyte.gz": (
        "8d422c7b0a1c1c79245a5bcf07fe86e33eeafee792b84584aec276f5a2dbc4e6"
    ),
    "t10k-labels-idx1-ubyte.gz": (
        "f7ae60f92e00ec6debd23a6088c31dbd2371eca3ffa0defaefb259924204aec6"
    ),
}
MAX_BYTES, TIMEOUT_SECONDS = 1 << 24, 30


def default_folder() -> Path:
    return platformdirs.user_cache_path("snnref") / "mnist"


def _intact(name: str, content: bytes) -> bool:
    return hashlib.sha256(content).hexdigest() == FILES[name]


def _fetch(name: str, mirrors: Sequence[str], say: Callable[[str], object]) -> bytes:
    failures = []
    for mirror in mirrors:
        url = f"{mirror.rstrip('/')}/{name}"
        say(f"downloading {url}")
        try:
            with urllib.request.urlopen(url, timeout=TIMEOUT_SECONDS) as response:
                content: bytes = response.read(MAX_BYTES)
            if _intact(name, content):
                return content
            failures.append(f"{url}: the checksum is wrong")
        except (OSError, ValueError, http.client.HTTPException) as error:
            failures.append(f"{url}: {getattr(error, 'reason', error)}")
    raise UsageError(f"cannot download {name} ({'; '.join(failures)})")


def download_mnist(
    folder: str | os.PathLike[str],
    mirrors: Sequence[str],
    say: Callable[[str], object] = lambda line: None,
) -> None:
    """Fetch the files that the folder lacks. Nothing in it is ever replaced."""
    for mirror in mirrors:
        if not mirror.startswith(("https://", "http://")):
            raise UsageError(f"a mirror starts with https:// or http://, unlike {mirror!r}")
    paths = [Path(folder) / name for name in FILES]
    for path in paths:  # an unpacked file may be another data set's, and would be read first
        if not os.path.lexists(path) and os.path.lexists(path.with_suffix("")):
            unpacked = path.with_suffix("")
            raise UsageError(f"{unpacked} is in the way: move it away, or name another folder")
    for path in filter(os.path.lexists, paths):
        try:
            small = path.is_file() and path.stat().st_size <= MAX_BYTES
            intact = small and _intact(path.name, path.read_bytes())
        except OSError as error:
            raise UsageError(f"cannot read {path}: {error.strerror}") from None
        if not intact:
            raise UsageError(f"{path} is not MNIST's: move it away, or name another folder")
    for path in paths:
        if not os.path.lexists(path):
            with atomic_write(path) as stream:
                stream.write(_fetch(path.name, mirrors, say))
