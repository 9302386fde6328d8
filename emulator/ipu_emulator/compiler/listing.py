"""The vertex classes that a source file defines."""

from __future__ import annotations

import re
import tempfile
from pathlib import Path

from ipu_emulator.compiler import cures
from ipu_emulator.compiler.build import Mode, front_end
from ipu_emulator.compiler.cache import read_source
from ipu_emulator.errors import CompileError
from ipu_emulator.graph import Codelets

_ROOTS = {"poplar::Vertex", "poplar::MultiVertex", "poplar::SupervisorVertex"}
_CLASS = re.compile(r"(?m)^ +0 \| (?:class|struct) (.*?)(?: \(empty\))?$")
_BASE = re.compile(r"(?m)^ +\d+ \| +(?:class|struct) (.*?) \((?:primary )?base\)")


def _spelled(name: str) -> str:
    """As a host program would write it."""
    return (
        re.sub(r"\b(?:class|struct|enum) ", "", name).replace("__fp16", "half").replace(", ", ",")
    )


def _classes(codelets: Codelets, mode: Mode) -> dict[str, bool]:
    dump = ("-Xclang", "-fdump-record-layouts-complete")
    source = read_source(codelets.path)
    with tempfile.TemporaryDirectory() as scratch:
        front_end(codelets, source, [], mode, Path(scratch))  # for an error with no dump in it
        said = front_end(codelets, source, [], mode, Path(scratch), *dump)
    bases: dict[str, set[str]] = {}
    for layout in said.split("*** Dumping AST Record Layout")[1:]:
        # The bases come first. After a member, any others are that member's.
        lines = re.split(r"(?m)^ +\d+ \|   (?! )(?!.*base\))", layout)[0]
        name, inherited = _CLASS.search(layout), set(_BASE.findall(lines))
        if name and inherited & _ROOTS:
            bases[name[1]] = inherited
    return {_spelled(name): any(name in others for others in bases.values()) for name in bases}


def list_vertices(codelets: Codelets, mode: Mode) -> dict[str, bool]:
    """Each class, and whether another derives from it. A template's instances are its classes."""
    try:
        return _classes(codelets, mode)
    except CompileError as error:
        if error.check == "compile":
            cures.advise(error, codelets, lambda other: _classes(other, mode))
        raise
