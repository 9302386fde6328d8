"""Telling trouble on this machine from a fault in a codelet."""

from __future__ import annotations

import contextlib
import hashlib
import secrets
from pathlib import Path
from typing import Iterator

import ipu_emulator as ipu
from ipu_emulator.compiler.toolchain import cache_root, entry
from snnref._files import atomic_write
from snnref.spec import Unavailable, UsageError

_FAULTLESS = """\
#include <poplar/Vertex.hpp>
struct Faultless : poplar::Vertex {
  bool compute() { return true; }
};
"""


def source_file(text: str) -> Path:
    """A file in the emulator's cache that holds this C++, and is named after it."""
    content = text.encode("ascii")
    try:
        path = entry(f"sources/{hashlib.sha256(content).hexdigest()[:32]}.cpp")
        with contextlib.suppress(OSError):
            if path.read_bytes() == content:
                return path
        with atomic_write(path) as stream:
            stream.write(content)
    except ipu.Unavailable as error:
        raise Unavailable(str(error)) from None
    except UsageError as error:
        raise Unavailable(f"a generated vertex has nowhere to go: {error}") from None
    return path


@contextlib.contextmanager
def blamed(place: str) -> Iterator[None]:
    """Raise ``Unavailable`` in place of an error that a faultless vertex meets too."""
    try:
        yield
    except OSError as error:
        raise Unavailable(f"the {place} cannot run on this machine: {error}") from None
    except ipu.GraphError:
        raise
    except ipu.CodeletError as error:
        compiling = isinstance(error, ipu.CompileError)
        if compiling or (place == "emulator" and error.vertex is None):
            _try_faultless(place, compiling)
        raise


def _try_faultless(place: str, compiling: bool) -> None:
    hint = ""
    try:
        hint = f"\nIf its cache is damaged, delete {cache_root()}"
        if compiling:  # a cached library would say nothing about the compiler
            source = source_file(f"{_FAULTLESS}// {secrets.token_hex(8)}\n")
            ipu.describe_vertex(source, "Faultless")
        else:
            ipu.run_vertex(source_file(_FAULTLESS), "Faultless", {})
    except (ipu.CodeletError, OSError) as error:
        cause = str(error).strip()
        raise Unavailable(f"the {place} cannot run even an empty vertex: {cause}{hint}") from None
