"""Named arrays in NumPy's npz format, read without trusting the file."""

from __future__ import annotations

import contextlib
import csv
import json
import math
import tokenize
import zipfile
import zlib
from pathlib import Path
from typing import IO, Any, Collection, Iterator, Mapping

import numpy as np

from snnref._files import atomic_write
from snnref.spec import UsageError

MAX_BYTES = 8 << 30
MAX_ARRAYS = 4096
#: The entry that holds a JSON object about the arrays, in the files that snnref writes.
META = "snnref"
VERSION = 1

_DAMAGE = (
    OSError,
    EOFError,
    ValueError,
    TypeError,
    SyntaxError,
    RuntimeError,
    MemoryError,
    csv.Error,
    tokenize.TokenError,
    zipfile.BadZipFile,
    zlib.error,
)


class Unreadable(UsageError):
    """A file that cannot be read. The message names it, and the cause."""


@contextlib.contextmanager
def reading_errors(path: Path) -> Iterator[None]:
    """Whatever a damaged file raises becomes a message that names it."""
    try:
        yield
    except zipfile.BadZipFile as error:
        raise Unreadable(f"cannot read {path}: it is damaged, or no npz file ({error})") from None
    except Unreadable:
        raise
    except _DAMAGE as error:
        raise Unreadable(f"cannot read {path}: {getattr(error, 'strerror', '') or error}") from None


def write_npz(
    path: Path, arrays: Mapping[str, np.ndarray], meta: Mapping[str, Any], version: int = VERSION
) -> None:
    """npy has no bfloat16, so such arrays are stored as float32."""
    plain: dict[str, Any] = {
        name: array.astype(np.float32) if array.dtype.name == "bfloat16" else array
        for name, array in arrays.items()
    }
    plain[META] = np.array(json.dumps({"version": version, **meta}))
    with atomic_write(path) as stream:
        np.savez(stream, **plain)


def read_npz(
    path: Path, newest: int = VERSION, only: Collection[str] | None = None
) -> tuple[dict[str, np.ndarray], dict[str, Any]]:
    """The arrays, or ``only`` some, and the description that snnref stored beside them, if any."""
    with reading_errors(path):
        with zipfile.ZipFile(path) as archive:
            members = archive.infolist()
            total = sum(member.file_size for member in members)
            if total > MAX_BYTES or len(members) > MAX_ARRAYS:
                raise ValueError(
                    f"it is too large: {len(members)} arrays and {total / 2**30:.1f} GiB unpacked, "
                    f"where the limits are {MAX_ARRAYS} and {MAX_BYTES >> 30} GiB"
                )
            arrays: dict[str, np.ndarray] = {}
            for member in members:
                name = member.filename[:-4] if member.filename.endswith(".npy") else member.filename
                if name in arrays:
                    raise ValueError(f"it holds {name} twice")
                if name.endswith(".pkl"):
                    raise ValueError("it is a pickle from torch.save; use numpy.savez")
                if only is None or name in (*only, META):
                    with archive.open(member) as stream:
                        arrays[name] = read_array(name, stream, member.file_size)
        meta = json.loads(str(arrays.pop(META))) if META in arrays else {"version": VERSION}
        check_version(meta, newest)
    return arrays, meta


def check_version(meta: Any, newest: int) -> None:
    version = meta.get("version") if isinstance(meta, dict) else None
    if version not in range(1, newest + 1):
        known = " and ".join(str(number + 1) for number in range(newest))
        raise ValueError(f"its format version is {version!r}, and this snnref reads {known}")


def read_array(name: str, stream: IO[bytes], stored: int) -> np.ndarray:
    """An array is refused by its header, before any memory is set aside for it."""
    version = np.lib.format.read_magic(stream)
    old, new = np.lib.format.read_array_header_1_0, np.lib.format.read_array_header_2_0
    shape, _, dtype = (old if version == (1, 0) else new)(stream)
    if dtype.hasobject:
        raise ValueError(f"{name} holds pickled objects, which are never loaded")
    claimed, held = math.prod(shape) * dtype.itemsize, stored - stream.tell()
    if claimed != held:
        raise ValueError(
            f"{name} is damaged: its shape needs {claimed:,} bytes, and it has {held:,}"
        )
    stream.seek(0)
    return np.lib.format.read_array(stream, allow_pickle=False)
