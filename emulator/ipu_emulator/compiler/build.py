"""Compile some vertex classes of one source file into a library."""

from __future__ import annotations

import dataclasses
import os
import re
from pathlib import Path
from typing import Sequence

from ipu_emulator.compiler import externals, frames, toolchain
from ipu_emulator.compiler.instrument import Instrumenter
from ipu_emulator.compiler.ir import Module, is_external
from ipu_emulator.compiler.reflect import VertexType, reflect
from ipu_emulator.compiler.rounding import round_halves
from ipu_emulator.errors import CompileError
from ipu_emulator.graph import Codelets

_CLASS = re.compile(r"[A-Za-z_]\w*(?:::\w+)*(?:<[\w:<>, +-]*>)?", re.ASCII)
_GENERATED = "/<vertex classes>"
_FRONT_END = ["-std=c++17", "-O1", "-g", "-fstandalone-debug", "-S", "-emit-llvm", "-fPIC", "-UNDEBUG", "-D__POPC__", "-Xclang", "-disable-llvm-passes", "-Xclang", "-fnative-half-type", "-Xclang", "-fnative-half-arguments-and-returns", "-fno-discard-value-names", "-ffp-contract=off", "-fno-exceptions", "-fno-rtti", "-fno-threadsafe-statics", "-fno-c++-static-destructors", "-fno-stack-protector", "-fno-sanitize=all", "-fno-math-errno", "-fno-finite-loops", "-fsigned-char", "-fmax-type-align=8", "-fno-color-diagnostics", "-ferror-limit=8", "-w", "-Wno-c++11-narrowing", "-include", "stdint.h", "-include", "string.h"]
_CHECKED = ["-D__IPU_EMULATOR_CHECKS__", "-Xclang", "-disable-lifetime-markers"]


@dataclasses.dataclass(frozen=True)
class Mode:
    """All that a library depends on apart from its source. ``rounding`` is ``round_halves``'s."""

    checks: bool = True
    rounding: str = "runtime"
    workers: int = 6


@dataclasses.dataclass(frozen=True)
class Library:
    """A built library. Vertex ``types[k]`` is run by its function ``__ipu_entry<k>``.

    Attributes:
        headers: the digest of each header of the user's that went into it.
        files: the source files that its sites refer to.
        wide: whether any access needs more than a word's alignment.
        stateful: whether it has variables of its own that can change.
    """

    path: str
    types: tuple[VertexType, ...]
    headers: dict[str, str]
    files: tuple[str, ...]
    wide: bool
    stateful: bool


class UnknownVertex(CompileError):
    """The source is valid, but has no such class."""


def user_flags(flags: Sequence[str]) -> list[str]:
    """The flags that bear on the source's meaning, with absolute paths. Tuning flags are dropped."""
    kept, words = [], iter(flags)
    for flag in words:
        option = next(
            (o for o in ("-D", "-U", "-I", "-isystem", "-include") if flag.startswith(o)), ""
        )
        if option:
            value = flag[len(option) :] or next(words, "")
            if not value:
                raise CompileError(f"the flag {option} needs a value")
            path = option not in ("-D", "-U") and (option != "-include" or os.path.exists(value))
            # A header found by -isystem would be left out of the cache key.
            kept += [
                "-I" if option == "-isystem" else option,
                os.path.abspath(value) if path else value,
            ]
        elif re.fullmatch(r"-std=(?:c|gnu)\+\+(?:17|1z|2\w)", flag):
            kept.append(flag)
        elif not re.fullmatch(r"-O\w?|-g\d?|-w|-W[\w=+-]+|--target=[\w,]+", flag):
            raise CompileError(
                f"unsupported compiler flag {flag!r}: the emulator takes -D, -U, -I, -isystem, "
                "-include and -std=c++17 or later, and ignores -O, -g, -W and --target"
            )
    defined = {value.partition("=")[0] for value in kept}
    if "__IPU__" in defined:
        kept += [] if "__IPU_ARCH_VERSION__" in defined else ["-D__IPU_ARCH_VERSION__=2"]
        kept += ["-include", "ipudef.h"]
    return kept


def require_class_name(name: str) -> None:
    depths = (
        [name[: k + 1].count("<") - name[: k + 1].count(">") for k in range(len(name))]
        if isinstance(name, str)
        else []
    )
    if not depths or not _CLASS.fullmatch(name) or min(depths) < 0 or depths[-1]:
        raise CompileError(f"{name!r} is not the name of a C++ class", check="compile")


def _quoted(path: str | Path) -> bytes:
    return b'"' + b"".join(b"\\%03o" % byte for byte in os.fsencode(path)) + b'"'


def _unit(path: Path, source: bytes, names: Sequence[str]) -> bytes:
    entries = "".join(
        f'extern "C" bool __ipu_entry{k}(class ::{name} *__restrict v, unsigned a, unsigned b) '
        "{ return __ipu::run(v, a, b); }\n"
        for k, name in enumerate(names)
    )
    source = source[3:] if source.startswith(b"\xef\xbb\xbf") else source
    tail = f'\n\n#line 1 "{_GENERATED}"\n#include <../runtime/entry.hpp>\n{entries}'
    return b"#line 1 " + _quoted(path) + b"\n" + source + tail.encode()


def _diagnose(said: str, path: Path, names: Sequence[str]) -> CompileError:
    said = re.sub(r"(?m)^(?:zig: warning|error: the following|failed command).*\n?", "", said)
    said = said.replace(f"{toolchain.PACKAGE}/include/../", "").replace(
        f"{toolchain.PACKAGE}/include/", ""
    )
    said = said.replace("__fp16", "half").strip()
    errors = re.findall(r"(?m)^(.*?):(\d+):\d+: (?:fatal )?error: (.*)", said)
    vertex = names[0] if len(names) == 1 else None
    if errors and errors[0][0] == _GENERATED and int(errors[0][1]) > 1:
        vertex = names[min(int(errors[0][1]) - 2, len(names) - 1)]
        message = f"{path} has no vertex class {vertex}: {errors[0][2]}"
        return UnknownVertex(message, check="compile", vertex=vertex)
    places = re.findall(r"(?m)^(/[^<\n].*?:\d+):\d+: (?:fatal error|error|note)", said)
    return CompileError(
        f"{vertex or path.name} does not compile:\n{said[:6000]}",
        check="compile",
        vertex=vertex,
        location=places[0] if places else None,
    )


def _headers(scratch: Path, libraries: tuple[str, ...]) -> list[str]:
    """The user's files among those that the front end read."""
    listed = (scratch / "headers").read_bytes().replace(b"\\\\", b"\\").splitlines()
    paths = {os.path.join(scratch, os.fsdecode(line).replace('\\"', '"')) for line in listed}
    return sorted(p for p in paths if not os.path.normpath(p).startswith(libraries))


def build(
    codelets: Codelets, source: bytes, names: Sequence[str], mode: Mode, scratch: Path
) -> Library:
    """Leave the library in ``scratch``."""
    (scratch / "unit.cpp").write_bytes(_unit(codelets.path, source, names))
    command = ["c++", *_FRONT_END, *(_CHECKED if mode.checks else ())]
    command += [
        f"-D__IPU_EMULATOR_WORKERS__={mode.workers}",
        "-I",
        str(toolchain.PACKAGE / "include"),
    ]
    command += ["-iquote", str(codelets.path.parent), *user_flags(codelets.flags)]
    command += [
        "-Xclang",
        "-header-include-file",
        "-Xclang",
        "headers",
        "-Xclang",
        "-sys-header-deps",
    ]
    succeeded, said = toolchain.zig([*command, "unit.cpp", "-o", "unit.ll"], scratch)
    if not succeeded:
        raise _diagnose(said, codelets.path, names)
    libraries = (f"{toolchain.PACKAGE}/", f"{toolchain.zig_folder()}/", f"{scratch}/", _GENERATED)
    headers = {path: toolchain.file_digest(path) for path in _headers(scratch, libraries)}

    module = Module((scratch / "unit.ll").read_text(encoding="ascii"))
    entries = [f"__ipu_entry{k}" for k in range(len(names))]
    types = tuple(reflect(module, entry, name) for entry, name in zip(entries, names))
    module.keep_only(entries)
    externals.link(module)
    own = (line for name, line in module.globals.items() if not is_external(line))
    stateful = any(found and found[1] == "global" for found in map(frames.GLOBAL.match, own))
    instrumenter = Instrumenter(module, libraries)
    if mode.checks:
        instrumenter.run()
    round_halves(module, mode.rounding)
    (scratch / "edited.ll").write_text(module.text(hints=not mode.checks), encoding="ascii")
    path = toolchain.shared_library(
        scratch / "edited.ll", ["-O1" if mode.checks else "-O3", "-w"], scratch
    )
    return Library(
        str(path), types, headers, tuple(instrumenter.files), instrumenter.wide, stateful
    )
