"""``ipu-emulator vertices``: each class of a file with its fields, or why it does not compile."""

from __future__ import annotations

import textwrap
from typing import Iterator, Sequence

from ipu_emulator.compiler.build import Mode, require_class_name, user_flags
from ipu_emulator.compiler.cache import compile_vertices, read_source
from ipu_emulator.compiler.listing import list_vertices
from ipu_emulator.compiler.reflect import Field, VertexType
from ipu_emulator.errors import CompileError, Unavailable
from ipu_emulator.graph.model import Codelets


def _compiled(
    codelets: Codelets, names: list[str]
) -> Iterator[tuple[str, VertexType | CompileError]]:
    """Classes share a compile, which is split in two while it fails."""
    try:
        found = compile_vertices([codelets], names, Mode(), advise=len(names) == 1)
    except Unavailable:
        raise
    except CompileError as error:
        if len(names) == 1:
            yield names[0], error
        else:
            yield from _compiled(codelets, names[: len(names) // 2])
            yield from _compiled(codelets, names[len(names) // 2 :])
    else:
        yield from ((name, found[name].type) for name in names)


def _line(field: Field) -> str:
    alignment = f", aligned to {field.alignment}" * (field.alignment > 4)
    layout = f"  {field.layout}{alignment}" if field.layout else ""
    return f"  {field.direction:6}  {field.type or '?'}{'[]' * field.rank} {field.name}{layout}"


def survey(path: str, classes: Sequence[str], flags: Sequence[str]) -> int:
    """Returns the exit status: 0 if there are classes and they all compile."""
    codelets = Codelets.of(path, flags)
    read_source(codelets.path)
    user_flags(flags)
    for name in classes:
        require_class_name(name)
    try:
        listed = list(classes) or list_vertices(codelets, Mode())
    except Unavailable:
        raise
    except CompileError as error:
        print(error)
        return 1
    built = failed = 0
    for name, result in _compiled(codelets, listed):
        if isinstance(result, VertexType):
            built += 1
            print(f"{name}: {'all workers' if result.multi else 'one worker'}")
            print(*map(_line, result.fields.values()), sep="\n", end="\n" * bool(result.fields))
        else:
            failed += 1
            print(f"{name}: FAILED\n{textwrap.indent(str(result), '  ')}")
    print(f"{built} of {built + failed} vertex classes compile for the emulator")
    if not listed:
        print("Name a template's instances after the file. Code under __IPU__ needs --ipu.")
    return 0 if built and not failed else 1
