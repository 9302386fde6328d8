"""``ipu-emulator popc``. Its object files only name their sources, which an engine compiles."""

from __future__ import annotations

import contextlib
import json
import sys
from pathlib import Path
from typing import Sequence

from ipu_emulator.compiler import toolchain
from ipu_emulator.compiler.build import Mode, user_flags
from ipu_emulator.compiler.cures import IPU, WRITABLE
from ipu_emulator.compiler.listing import list_vertices
from ipu_emulator.errors import CompileError, Unavailable
from ipu_emulator.files import replace_file
from ipu_emulator.graph.model import Codelets

_FORMAT = "ipu-codelets 1"
_TAKES_A_VALUE = ("-I", "-D", "-U", "-X", "-include", "-isystem", "--target")


def sources_of(codelets: Codelets) -> list[Codelets]:
    """The source files behind an object file; any other file is its own source."""
    if codelets.path.suffix in (".S", ".s"):
        raise CompileError(f"{codelets.path}: the emulator cannot run assembly", check="compile")
    if codelets.path.suffix != ".gp":
        return [codelets]
    try:
        stored = json.loads(codelets.path.read_bytes())[_FORMAT]
        return [Codelets.of(path, flags) for path, flags in stored]
    except OSError as error:
        raise CompileError(f"cannot read {codelets.path}: {error.strerror}") from None
    except (ValueError, LookupError, TypeError):
        problem = "was not made by `ipu-emulator popc`: the emulator needs a codelet's source"
        raise CompileError(f"{codelets.path} {problem}", check="compile") from None


def _has_vertices(codelets: Codelets) -> bool:
    """It must compile for the model or for hardware. An engine chooses between them."""
    try:
        if list_vertices(codelets.with_flags(WRITABLE), Mode()):
            return True
    except CompileError as error:
        if error.cure != (IPU,):
            raise
    with contextlib.suppress(CompileError):
        return bool(list_vertices(codelets.with_flags(WRITABLE, IPU), Mode()))
    return False


def _linked(sources: list[Codelets]) -> list[Codelets]:
    """A file with no vertices holds functions for the others, which therefore include it."""
    plain = [codelets for codelets in sources if not _has_vertices(codelets)]
    flags = [f"-include{codelets.path}" for codelets in plain]
    return [c.with_flags(*flags) for c in sources if c not in plain] or sources


def popc(arguments: Sequence[str]) -> int:
    if "--version" in arguments:
        print(f"POPC version ipu_emulator, with the clang in {toolchain.zig_folder()}")
        return 0
    files: list[str] = []
    flags: list[str] = []
    output, words = "", iter(arguments)
    for word in words:
        if word in ("-o", "--output"):
            output = next(words, "")
        elif word in _TAKES_A_VALUE:
            flags += [word, next(words, "")]
        else:
            (flags if word.startswith("-") else files).append(word)
    if not files or not output:
        raise CompileError("usage: ipu-emulator popc [FLAGS] SOURCE... -o OBJECT.gp")
    absolute = [option + value for option, value in user_flags(flags)]
    sources = [one for file in files for one in sources_of(Codelets.of(file, absolute))]
    try:
        sources = _linked(sources)
    except Unavailable:
        raise
    except CompileError as error:
        print(error, file=sys.stderr)
        return 1
    text = json.dumps({_FORMAT: [[str(c.path), c.flags] for c in sources]}) + "\n"
    replace_file(Path(output), lambda temporary: temporary.write_text(text))
    return 0
