"""Compile some vertex classes of one source file into a library."""

from __future__ import annotations

import contextlib
import dataclasses
import os
import re
from pathlib import Path
from typing import Sequence

from ipu_emulator.compiler import counting, externals, frames, toolchain
from ipu_emulator.compiler.instrument import Instrumenter
from ipu_emulator.compiler.ir import Module, is_external
from ipu_emulator.compiler.reflect import VertexType, reflect
from ipu_emulator.compiler.rounding import round_halves
from ipu_emulator.errors import CompileError
from ipu_emulator.graph.model import Codelets

_CLASS = re.compile(r"[A-Za-z_]\w*(?:::\w+)*(?:<(?:[\w:<>, +-]|\([\w:]+\))*>)?", re.ASCII)
_IGNORED = re.compile(
    r"-O\w?|-g\d?|-w|-W[\w=+-]+|--target=[\w,]+|-std=(?:c|gnu)\+\+1[14]"
    r"|-f(?:no-)?(?:inline[\w-]*|unroll-loops|(?:slp-)?vectorize)"
)
_GENERATED = "/<vertex classes>"
_FRONT_END = [
    *("-std=c++17", "-fno-exceptions", "-fno-rtti", "-fsigned-char", "-UNDEBUG", "-D__POPC__"),
    # Unoptimised IR that keeps its names, its types and its aliasing hints.
    *("-S", "-emit-llvm", "-O1", "-Xclang", "-disable-llvm-passes", "-fPIC"),
    *("-g", "-fstandalone-debug", "-fno-discard-value-names"),
    # The IPU's arithmetic and alignment.
    *("-Xclang", "-fnative-half-type", "-Xclang", "-fnative-half-arguments-and-returns"),
    *("-ffp-contract=off", "-fno-math-errno", "-fmax-type-align=8", "-fno-finite-loops"),
    # Nothing that needs a runtime library.
    *("-fno-threadsafe-statics", "-fno-c++-static-destructors"),
    *("-fno-stack-protector", "-fno-sanitize=all", "-fcomplex-arithmetic=improved"),
    *("-fno-color-diagnostics", "-ferror-limit=8", "-w", "-Wno-c++11-narrowing"),
]
_POINTER_CAST = "cast from pointer to smaller type"  # legal with the IPU's 32-bit pointers
_CHECKED = ["-D__IPU_EMULATOR_CHECKS__", "-Xclang", "-disable-lifetime-markers"]


@dataclasses.dataclass(frozen=True)
class Mode:
    """All that a library depends on apart from its source.

    ``rounding`` is ``round_halves``'s. With ``counts``, unchecked code counts its instructions.
    """

    checks: bool = True
    rounding: str = "runtime"
    workers: int = 6
    counts: bool = False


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


def user_flags(flags: Sequence[str]) -> list[tuple[str, str]]:
    """The options that bear on the source's meaning, and their values with paths made absolute."""
    kept, words = [], (flag for flag in flags if flag != "-X")  # popc's mark on a flag of clang's
    for flag in words:
        if found := re.fullmatch(r"(-[DUI]|-isystem|-include)(.*)", flag):
            option, value = found[1], found[2] or next(words, "")
            if not value or "\n" in value:
                raise CompileError(f"the flag {option} needs a value on one line")
            if option in ("-I", "-isystem"):
                option, value = "-I", os.path.abspath(value)
            elif option == "-include" and os.path.exists(value):
                value = os.path.abspath(value)
            kept.append((option, value))
        elif re.fullmatch(r"-std=(?:c|gnu)\+\+(?:17|1z|2\w)", flag):
            kept.append(("-std=", flag[5:]))
        elif flag == "--target":
            next(words, "")
        elif not _IGNORED.fullmatch(flag):
            raise CompileError(
                f"unsupported compiler flag {flag!r}: the emulator takes -D, -U, -I, -isystem, "
                "-include and -std=c++17 or later, and ignores -O, -g, -W and --target"
            )
    return kept


def _prelude(options: list[tuple[str, str]]) -> str:
    """The vertex API, and then the user's macros and headers, which therefore cannot upset it."""
    early: list[str] = []
    late: list[str] = []
    for option, value in options:
        name, equals, body = value.partition("=")
        line = f"#define {name} {body if equals else 1}" if option == "-D" else f"#undef {name}"
        if option in ("-D", "-U"):
            (early if name.startswith(("_", "IPU_EMULATOR_")) else late).append(line)
    late += [f'#include "{value}"' for option, value in options if option == "-include"]
    return "\n".join(['#line 1 "<flags>"', *early, "#include <../runtime/prelude.hpp>", *late, ""])


def require_class_name(name: str) -> None:
    depths = (
        [name[: k + 1].count("<") - name[: k + 1].count(">") for k in range(len(name))]
        if isinstance(name, str)
        else []
    )
    if not depths or not _CLASS.fullmatch(name) or min(depths) < 0 or depths[-1]:
        raise CompileError(f"{name!r} is not the name of a C++ class", check="compile")


def _unit(codelets: Codelets, source: bytes, names: Sequence[str]) -> bytes:
    entries = "".join(
        f'extern "C" bool __ipu_entry{k}(class ::{name} *__restrict__ __v, unsigned __a, '
        "unsigned __b) { return __ipu_run(__v, __a, __b); }\n"
        for k, name in enumerate(names)
    )
    source = source[3:] if source.startswith(b"\xef\xbb\xbf") else source
    head = os.fsencode(_prelude(user_flags(codelets.flags)))
    tail = f'\n\n#line 1 "{_GENERATED}"\n#include <../runtime/entry.hpp>\n{entries}'
    return head + b"#line 1 " + toolchain.c_string(codelets.path) + b"\n" + source + tail.encode()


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


def front_end(
    codelets: Codelets, source: bytes, names: Sequence[str], mode: Mode, scratch: Path, *more: str
) -> None:
    """Write ``unit.ll``, and ``headers`` with the path of every file that went into it."""
    (scratch / "unit.cpp").write_bytes(_unit(codelets, source, names))
    command = ["c++", *_FRONT_END, *(_CHECKED if mode.checks else ())]
    command += [f"-D__IPU_EMULATOR_WORKERS__={mode.workers}", f"-I{toolchain.PACKAGE / 'include'}"]
    command += ["-iquote", str(codelets.path.parent)]
    command += [o + value for o, value in user_flags(codelets.flags) if o in ("-I", "-std=")]
    for word in ("-header-include-file", "headers", "-sys-header-deps"):
        command += ["-Xclang", word]
    command += [*more, "unit.cpp", "-o", "unit.ll"]
    succeeded, said = toolchain.zig(command, scratch)
    if not succeeded and _POINTER_CAST in said:
        succeeded, said = toolchain.zig([*command, "-fms-extensions"], scratch)
    if not succeeded:
        raise _diagnose(said, codelets.path, names)


def _wrap_indices(module: Module, everywhere: bool) -> None:
    """Addresses are 32 bits on the IPU, so ``p[i - 1]`` with an unsigned zero is ``p[-1]``.

    Unchecked code gets this only where an index is a difference, as it can hinder vectorising.
    """
    operand = "" if everywhere else "%(?:sub|dec)"
    widening = re.compile(rf"(  %idx(?:prom|\.ext)\d* = )zext(?= i32 {operand})")
    for function in module.functions.values():
        function.body = widening.sub(r"\1sext", "\n".join(function.body)).split("\n")


def build(
    codelets: Codelets, source: bytes, names: Sequence[str], mode: Mode, scratch: Path
) -> Library:
    """Leave the library in ``scratch``. What is counted is the tile's code, if that can run."""
    if mode.counts:
        with contextlib.suppress(CompileError):
            return _build(codelets.with_flags("-D__IPU__"), source, names, mode, scratch)
    return _build(codelets, source, names, mode, scratch)


def _build(
    codelets: Codelets, source: bytes, names: Sequence[str], mode: Mode, scratch: Path
) -> Library:
    front_end(codelets, source, names, mode, scratch)
    libraries = (f"{toolchain.PACKAGE}/", f"{toolchain.zig_folder()}/", f"{scratch}/", _GENERATED)
    headers = {path: toolchain.file_digest(path) for path in _headers(scratch, libraries)}

    module = Module((scratch / "unit.ll").read_text(encoding="ascii"))
    entries = [f"__ipu_entry{k}" for k in range(len(names))]
    types = tuple(reflect(module, entry, name) for entry, name in zip(entries, names))
    module.keep_only(entries)
    externals.link(module)
    own = (line for name, line in module.globals.items() if not is_external(line))
    stateful = any(found and found[1] == "global" for found in map(frames.GLOBAL.match, own))
    _wrap_indices(module, mode.checks)
    instrumenter = Instrumenter(module, libraries, stateful)
    if mode.checks:
        instrumenter.run()
    if mode.counts:
        module, types = counting.with_counters(module, types, scratch)
    round_halves(module, mode.rounding)
    (scratch / "edited.ll").write_text(module.text(hints=not mode.checks), encoding="ascii")
    path = toolchain.shared_library(
        scratch / "edited.ll", ["-O1" if mode.checks or mode.counts else "-O3", "-w"], scratch
    )
    return Library(
        str(path), types, headers, tuple(instrumenter.files), instrumenter.wide, stateful
    )
