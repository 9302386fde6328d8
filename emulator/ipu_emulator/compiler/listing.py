"""The vertex classes that a source file defines, from the debug records of all its types."""

from __future__ import annotations

import re
import tempfile
from pathlib import Path

from ipu_emulator.compiler import cures
from ipu_emulator.compiler.build import Mode, front_end
from ipu_emulator.compiler.cache import read_source
from ipu_emulator.compiler.ir import Module
from ipu_emulator.compiler.reflect import Records
from ipu_emulator.errors import CompileError
from ipu_emulator.graph.model import Codelets

_CLASS = re.compile(r"(?m)^(!\d+) = distinct !DICompositeType\(tag: DW_TAG_(?:class|structure)_")
_ROOTS = {"_ZTSN6poplar6VertexE", "_ZTSN6poplar11MultiVertexE", "_ZTSN6poplar16SupervisorVertexE"}
_VECTOR = re.compile(r"__attribute__\(\(__vector_size__\((\d+) \* sizeof\(([\w ]+)\)\)\)\) \2")


def _vector_name(found: re.Match[str]) -> str:
    """As ipudef.h has it, such as ``uint2``."""
    return found[2].replace("unsigned ", "u").replace(" ", "") + found[1]


def _name(module: Module, record: dict[str, str]) -> str:
    """As a host program would write it."""
    words = []
    while record[""] in ("DICompositeType", "DINamespace"):
        words += [record["name"]] if "name" in record else []
        record = module.record(record.get("scope", ""))
    name = "::".join(reversed(words)).replace("__fp16", "half")
    name = _VECTOR.sub(_vector_name, name)
    return re.sub(r"(?<=,) |(?<=>) |(?<=\d)U?L*(?=[,>])", "", name)


def _classes(codelets: Codelets, mode: Mode) -> list[str]:
    source = read_source(codelets.path)
    with tempfile.TemporaryDirectory() as scratch:
        front_end(codelets, source, [], mode, Path(scratch), "-fno-eliminate-unused-debug-types")
        text = Path(scratch, "unit.ll").read_text(encoding="ascii")
    records = Records(Module(text))
    found = []
    inherited: set[str] = set()
    for reference in _CLASS.findall(text):
        *bases, own = (record for record, _ in records.lineage(records.module.record(reference)))
        if any(base.get("identifier") in _ROOTS for base in bases):
            inherited.update(_name(records.module, base) for base in bases)
            found.append((_name(records.module, own), any(map(records.computes, (*bases, own)))))
    return list(dict.fromkeys(name for name, runs in found if runs or name not in inherited))


def list_vertices(codelets: Codelets, mode: Mode) -> list[str]:
    """A template's instances are its classes. A mere base, with no ``compute``, is left out."""
    try:
        return _classes(codelets, mode)
    except CompileError as error:
        if error.check == "compile":
            cures.advise(error, codelets, lambda other: _classes(other, mode))
        raise
