"""Find each vertex class in a graph's source files, compiling only what the cache lacks.

A folder of the cache stands for one source text, path, set of flags, mode and compiler. Each
library in it has a record beside it, which lists its classes and the digests of its headers.
Files appear by renaming, under a lock, so any number of processes may share the cache.
"""

from __future__ import annotations

import contextlib
import dataclasses
import json
import os
import re
import time
from pathlib import Path
from typing import Iterable, NamedTuple, Sequence

from ipu_emulator.compiler import cures, toolchain
from ipu_emulator.compiler.build import (
    Library,
    Mode,
    UnknownVertex,
    build,
    require_class_name,
    user_flags,
)
from ipu_emulator.compiler.reflect import Field, VertexType
from ipu_emulator.errors import CompileError
from ipu_emulator.graph.model import Codelets

MAX_SOURCE_BYTES = 2**26


class Compiled(NamedTuple):
    library: Library
    position: int

    @property
    def type(self) -> VertexType:
        return self.library.types[self.position]


_records: dict[Path, Library] = {}


def _load(record: Path) -> Library | None:
    """The library that a record describes, unless either is damaged."""
    if record not in _records:
        with contextlib.suppress(OSError, ValueError, TypeError, KeyError):
            data = json.loads(record.read_text())
            path = str(record.with_suffix(".so"))
            if data.pop("digest") == toolchain.file_digest(path):
                types = tuple(
                    VertexType(**{**t, "fields": {n: Field(**f) for n, f in t["fields"].items()}})
                    for t in data["types"]
                )
                _records[record] = Library(**{**data, "types": types, "path": path})
    return _records.get(record)


def read_source(path: Path) -> bytes:
    try:
        with open(path, "rb") as file:
            text = file.read(MAX_SOURCE_BYTES + 1)
    except OSError as error:
        raise CompileError(f"cannot read {path}: {error.strerror}") from None
    if len(text) > MAX_SOURCE_BYTES or b"\0" in text:
        raise CompileError(f"{path} is not C++ source of at most 64 MiB")
    return text


class _Source:
    def __init__(self, codelets: Codelets, mode: Mode) -> None:
        self.codelets, self.mode = codelets, mode
        if codelets.path.parent == toolchain.cache_root() / "sources":
            toolchain.entry(f"sources/{codelets.path.name}")
        self.text = read_source(codelets.path)
        flags = user_flags(codelets.flags)
        key = toolchain.digest(toolchain.identity(), str(codelets.path), self.text, flags, mode)
        self.folder = toolchain.entry(key)

    def mentions(self, name: str) -> bool:
        word = name.partition("<")[0].rpartition(":")[2].encode()
        declaration = rb"\b(?:class|struct)\b[^;{]*\b" + word + rb"\b"
        return word in self.text and re.search(declaration, self.text) is not None

    def cached(self) -> dict[str, Compiled]:
        found: dict[str, Compiled] = {}
        digests: dict[str, str] = {}
        for library in filter(None, map(_load, sorted(self.folder.glob("*.json")))):
            digests.update(
                (p, toolchain.file_digest(p)) for p in library.headers.keys() - digests.keys()
            )
            if library.headers.items() <= digests.items() and Path(library.path).exists():
                found.update((t.name, Compiled(library, k)) for k, t in enumerate(library.types))
        return found

    def compile(self, names: Sequence[str]) -> dict[str, Compiled]:
        with toolchain.workshop(self.folder) as scratch:
            found = self.cached()  # another process may have built them while this one waited
            missing = [name for name in names if name not in found]
            if not missing:
                return found
            hinted = self.codelets.vertices if set(missing) & set(self.codelets.vertices) else ()
            batch = list(dict.fromkeys([*missing, *(n for n in hinted if n not in found)]))
            started = time.time_ns()
            try:
                library = self._build(batch, scratch / "all")
            except CompileError:
                if batch == missing:
                    raise
                library = self._build(missing, scratch / "needed")
            library = self._store(library, started)
        return {**found, **{t.name: Compiled(library, k) for k, t in enumerate(library.types)}}

    def advise(self, error: CompileError, names: Sequence[str]) -> None:
        cures.advise(error, self.codelets, lambda other: _Source(other, self.mode).compile(names))

    def _build(self, names: list[str], scratch: Path) -> Library:
        for name in names:
            require_class_name(name)
        scratch.mkdir()
        return build(self.codelets, self.text, names, self.mode, scratch)

    def _store(self, library: Library, started: int) -> Library:
        built = Path(library.path)
        data = {**dataclasses.asdict(library), "digest": toolchain.file_digest(built)}
        path = (
            self.folder / f"{toolchain.digest(data['digest'], data['types'], library.headers)}.so"
        )
        built.replace(path)
        # A header that changed during the compile may not be the one whose digest was taken.
        if not any(
            started <= Path(p).stat().st_ctime_ns <= time.time_ns() for p in library.headers
        ):
            built.write_text(json.dumps(data))
            built.replace(path.with_suffix(".json"))
        return dataclasses.replace(library, path=str(path))


def store_source(text: str) -> Path:
    """A file for source that has none, named after its contents."""
    path, data = toolchain.entry(f"sources/{toolchain.digest(text)}.cpp"), os.fsencode(text)
    with toolchain.workshop(path.parent) as scratch:
        if not path.exists() or path.read_bytes() != data:
            (scratch / "source").write_bytes(data)
            (scratch / "source").replace(path)
    return path


def compile_vertices(
    files: Sequence[Codelets], names: Iterable[str], mode: Mode, advise: bool = True
) -> dict[str, Compiled]:
    """Each class, from the first file that declares it. ``advise`` looks for cures to an error."""
    names = list(dict.fromkeys(names))
    for name in names:
        require_class_name(name)
    if names and not files:
        raise UnknownVertex(f"no codelets were added, so there is no {names[0]}", vertex=names[0])
    sources = [_Source(codelets, mode) for codelets in files] if names else []
    cached = {source: source.cached() for source in sources}

    def likeliest_first(name: str) -> list[_Source]:
        if len(sources) == 1:
            return list(sources)
        return sorted(
            sources,
            key=lambda s: (
                name not in s.codelets.vertices,
                not s.mentions(name),
                name not in cached[s],
            ),
        )

    candidates = {name: likeliest_first(name) for name in names}
    absent: dict[str, CompileError] = {}
    while pending := [name for name in names if name not in cached[candidates[name][0]]]:
        source = candidates[pending[0]][0]
        batch = [name for name in pending if candidates[name][0] is source]
        try:
            cached[source].update(source.compile(batch))
        except UnknownVertex as error:
            name = str(error.vertex)
            first = absent.setdefault(name, error)
            candidates[name].remove(source)
            if not candidates[name]:
                if advise:
                    likeliest_first(name)[0].advise(first, [name])
                raise first from None
        except CompileError as error:
            if advise:
                source.advise(error, batch)
            raise
    return {name: cached[candidates[name][0]][name] for name in names}
