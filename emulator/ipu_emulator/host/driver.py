"""``ipu-emulator c++``: g++'s command line, with this front end in the place of Poplar."""

from __future__ import annotations

import re
import sys
import tempfile
from pathlib import Path
from typing import Sequence

from ipu_emulator.host import dialect
from ipu_emulator.host.compiler import Compiler
from ipu_emulator.host.prefix import LIBRARIES, objects, prefix

_NAMES = "|".join(LIBRARIES)
_POPLAR = re.compile(rf"-l(?:{_NAMES})|(?:[^-].*/)?lib(?:{_NAMES})\.(?:a|so)")
_SOURCES = (".cpp", ".cc", ".cxx", ".c++", ".C", ".c", ".ii")
_NO_LINK = {"-c", "-S", "-E", "-M", "-MM", "-fsyntax-only"}
_TAKES_A_VALUE = {
    *("-o", "-I", "-D", "-U", "-L", "-x", "-include", "-imacros", "-isystem", "-iquote"),
    *("-idirafter", "-MF", "-MT", "-MQ", "-Xlinker", "-Xpreprocessor", "-z", "-u", "-T"),
}

Option = Sequence[str]  # a word, and its value if that is a word of its own


def _options(arguments: Sequence[str]) -> list[Option]:
    options: list[Option] = []
    words = iter(arguments)
    for word in words:
        if word == "-l":
            word += next(words, "")
        options.append((word, next(words, "")) if word in _TAKES_A_VALUE else (word,))
    return options


def _words(options: Sequence[Option]) -> list[str]:
    return [word for option in options for word in option]


def _is_source(option: Option) -> bool:
    return not option[0].startswith("-") and option[0].endswith(_SOURCES)


def _for_compiling(options: Sequence[Option]) -> list[str]:
    """The options without their inputs, their output, and what only the linker takes."""
    linking = ("-o", "-l", "-L", "-Wl,", "-Xlinker", "-shared", "-rdynamic")
    kept = (o for o in options if o[0].startswith("-") and not o[0].startswith(linking))
    return _words([option for option in kept if option[0] != "-c"])


class _Build:
    def __init__(self, compiler: Compiler, scratch: Path) -> None:
        self.compiler, self.scratch = compiler, scratch

    def run(self, options: list[Option]) -> int:
        status, said = self.compiler.run(_words(options), self.scratch)
        if status and dialect.is_old(said):
            print(dialect.NOTE, file=sys.stderr)
            flags = _for_compiling(options)
            options = [self._repaired(o[0], flags) if _is_source(o) else o for o in options]
            flags = dialect.flags(clang=not self.compiler.program)
            status, said = self.compiler.run([*_words(options), *flags], self.scratch)
        sys.stderr.write(said)
        return status

    def _repaired(self, source: str, flags: list[str]) -> Option:
        folder = Path(tempfile.mkdtemp(dir=self.scratch))
        text = folder / Path(source).with_suffix(".ii").name
        flags = [*flags, *dialect.flags(clang=not self.compiler.program)]
        if self.compiler.run([*flags, "-E", source, "-o", text], self.scratch)[0]:
            return (source,)
        _, said = self.compiler.run([*flags, "-c", text, "-o", folder / "trial.o"], self.scratch)
        text.write_bytes(dialect.repair(text.read_bytes(), said))
        return (str(text),)

    def in_two_steps(self, options: list[Option]) -> int:
        """zig builds libc++ anew for each set of flags that it links with, so it gets just one."""
        flags = [(word,) for word in _for_compiling(options)]
        linked: list[Option] = [("-Os",)]
        for number, option in enumerate(options):
            if _is_source(option):
                product = str(self.scratch / f"{number}.o")
                if status := self.run([*flags, ("-c",), option, ("-o", product)]):
                    return status
                linked.append((product,))
            elif not re.match(r"-(?:O|g|f|m|M|W(?!l,)|std=|x)|--std=", option[0]):
                linked.append(option)
        return self.run(linked)


def cxx(arguments: Sequence[str]) -> int:
    """Returns the compiler's exit status."""
    compiler, given = Compiler.find(), _options(arguments)
    options: list[Option] = [("-I", str(prefix() / "include"))]
    options += [option for option in given if not _POPLAR.fullmatch(option[0])]
    links = not any(option[0] in _NO_LINK for option in given)
    if links and len(options) <= len(given):
        options += [("-x", "none"), *((str(path),) for path in objects(compiler))]
    with tempfile.TemporaryDirectory() as scratch:
        build = _Build(compiler, Path(scratch))
        if links and not compiler.program and any(not o[0].startswith("-") for o in options):
            return build.in_two_steps(options)
        return build.run(options)
