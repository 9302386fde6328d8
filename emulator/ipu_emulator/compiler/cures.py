"""Find by trial the flags that cure a compile error, so that its message can name them."""

from __future__ import annotations

import re
import shlex
from pathlib import Path
from typing import Callable, Iterator

from ipu_emulator.compiler.build import UnknownVertex
from ipu_emulator.errors import CompileError, Unavailable
from ipu_emulator.graph.model import Codelets

IPU, NO_IPU, WRITABLE = "-D__IPU__", "-U__IPU__", "-DIPU_EMULATOR_WRITABLE_INPUTS"
_MEANINGS = {
    IPU: "that is ipu=True, and takes the code for real tiles",
    NO_IPU: "that is ipu=False, and leaves out the code for real tiles",
    WRITABLE: "an Input is then not const, though a write to it is still caught",
}
_MISSING = re.compile(r"fatal error: '([^'\n]+)' file not found")
_MOST_TRIALS = 12


def _folder_of(header: str, source: Path) -> Path | None:
    """A folder near the source, and inside its project, in which the header is found."""
    for ancestor in list(source.parents)[:-2][:4]:
        for folder in (ancestor, *sorted(ancestor.glob("[!.]*/"))):
            if (folder / header).is_file():
                return folder
        if (ancestor / ".git").exists():
            break
    return None


def _next_flags(error: CompileError, codelets: Codelets) -> Iterator[str]:
    """The flags that could bear on an error."""
    said = str(error)
    missing = _MISSING.search(said)
    folder = _folder_of(missing[1], codelets.path) if missing else None
    if folder:
        yield f"-I{folder}"
    if "const" in said:
        yield WRITABLE
    yield NO_IPU if IPU in codelets.flags else IPU
    if re.search(r"C\+\+20|concept|requires|consteval|'auto' not|in namespace 'std'", said):
        yield "-std=c++20"


def _only_a_class_is_missing(first: CompileError, now: CompileError, cure: tuple[str, ...]) -> bool:
    """The source's own errors are gone, and not because a macro has hidden the code."""
    missing = isinstance(now, UnknownVertex) and not isinstance(first, UnknownVertex)
    return missing and not {IPU, NO_IPU} & set(cure)


def _search(
    error: CompileError, codelets: Codelets, attempt: Callable[[Codelets], object]
) -> tuple[str, ...]:
    """Breadth first, so that the cure is a short one."""
    pending: list[tuple[tuple[str, ...], CompileError]] = [((), error)]
    tried: set[frozenset[str]] = set()
    for flags, failure in pending:
        for flag in _next_flags(failure, codelets.with_flags(*flags)):
            cure = (*flags, flag)
            futile = flag in (*codelets.flags, *flags) or {IPU, NO_IPU} <= set(cure)
            if futile or frozenset(cure) in tried or len(tried) == _MOST_TRIALS:
                continue
            tried.add(frozenset(cure))
            try:
                attempt(codelets.with_flags(*cure))
                return cure
            except CompileError as other:
                if _only_a_class_is_missing(error, other, cure):
                    return cure
                if str(other) != str(failure):  # the flag made a difference
                    pending.append((cure, other))
    return ()


def advise(error: CompileError, codelets: Codelets, attempt: Callable[[Codelets], object]) -> None:
    """Add a cure to ``error``, if there are flags with which ``attempt`` does not raise."""
    if isinstance(error, Unavailable):
        return
    error.codelets, error.cure = codelets, _search(error, codelets, attempt)
    if error.cure:
        meanings = "; ".join(_MEANINGS[flag] for flag in error.cure if flag in _MEANINGS)
        advice = f"It compiles with {shlex.join(error.cure)}" + f": {meanings}" * bool(meanings)
        error.args = (f"{error}\n{advice}.",)
    elif missing := _MISSING.search(str(error)):
        folder = _folder_of(missing[1], codelets.path) or "FOLDER"
        error.args = (f"{error}\nName the header's folder with the flag -I {folder}.",)
