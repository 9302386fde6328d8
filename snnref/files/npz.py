"""Named arrays in NumPy's npz format, read without trusting the file."""

from __future__ import annotations

import json
import math
import tokenize
import zipfile
import zlib
from pathlib import Path
from typing import IO, Any, Mapping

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
    tokenize.TokenError,
    zipfile.BadZipFile,
    zlib.error,
)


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


def read_npz(path: Path, newest: int = VERSION) -> tuple[dict[str, np.ndarray], dict[str, Any]]:
    """The arrays, and the description that snnref stored beside them, if any."""
    try:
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
                with archive.open(member) as stream:
                    _inspect(name, stream, member.file_size)
                    stream.seek(0)
                    arrays[name] = np.lib.format.read_array(stream, allow_pickle=False)
        meta = json.loads(str(arrays.pop(META))) if META in arrays else {"version": VERSION}
        check_version(meta, newest)
    except zipfile.BadZipFile as error:
        raise UsageError(f"cannot read {path}: it is damaged, or no npz file ({error})") from None
    except _DAMAGE as error:
        raise UsageError(f"cannot read {path}: {getattr(error, 'strerror', '') or error}") from None
    return arrays, meta


def check_version(meta: Any, newest: int) -> None:
    version = meta.get("version") if isinstance(meta, dict) else None
    if version not in range(1, newest + 1):
        known = " and ".join(str(number + 1) for number in range(newest))
        raise ValueError(f"its format version is {version!r}, and this snnref reads {known}")


def _inspect(name: str, stream: IO[bytes], stored: int) -> None:
    """Refuse an array by its header, before any memory is set aside for it."""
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
