"""A vertex's fields, read from the debug records of the compiled class."""

from __future__ import annotations

import dataclasses
import math
from typing import Any, Iterator

import numpy as np

from ipu_emulator.compiler.ir import Module
from ipu_emulator.errors import CompileError
from ipu_emulator.graph.target import DTYPES

DIRECTIONS = ("state", "input", "output", "inout")
_LAYOUTS = (
    *("SPAN", "SHORT_SPAN", "ONE_PTR", "SCALED_PTR32", "SCALED_PTR64", "SCALED_PTR128"),
    *("COMPACT_PTR", ""),  # the last, as index -1, is for rows that are scalars
)
_WRAPPERS = ("typedef", "const_type", "volatile_type", "enumeration_type", "atomic_type")
_ALIASES = {
    "__fp16": "half",
    "_Float16": "half",
    "unsigned int": "unsigned",
    "long": "long long",
    "unsigned long": "unsigned long long",
}


@dataclasses.dataclass(frozen=True)
class Field:
    """One data member of a vertex.

    Attributes:
        direction: ``"input"``, ``"output"``, ``"inout"``, or ``"state"`` for a plain member.
        rank: 0 for a scalar, 1 for a vector or array, 2 for a vector of edges or a ``VectorList``.
        type: the element's Poplar type; empty for a member that the host cannot set.
        layout: that of a vector, or of each row; empty for scalars and arrays.
        alignment: in bytes, of the first element.
        offset, size: the member's place in the object on the host, in bytes.
        public: whether code outside the class can name it.
    """

    name: str
    direction: str
    rank: int
    type: str
    layout: str
    alignment: int
    offset: int
    size: int
    public: bool

    @property
    def dtype(self) -> np.dtype[Any]:
        return DTYPES[self.type]

    @property
    def inline(self) -> bool:
        """Whether the values lie in the vertex object itself."""
        return self.direction == "state" and not self.layout


@dataclasses.dataclass(frozen=True)
class VertexType:
    """A compiled vertex class. ``multi`` says whether all workers run it."""

    name: str
    multi: bool
    size: int
    fields: dict[str, Field]


class Records:
    """The debug records of types."""

    def __init__(self, module: Module) -> None:
        self.module = module

    def resolve(self, reference: str) -> dict[str, str]:
        """A type without its aliases and qualifiers. An enumeration becomes its integer type."""
        record = self.module.record(reference)
        while record.get("tag", "")[7:] in _WRAPPERS and "baseType" in record:
            record = self.module.record(record["baseType"])
        return record

    def children(self, record: dict[str, str], tag: str) -> list[dict[str, str]]:
        members = map(self.module.record, self.module.items(record.get("elements")))
        return [m for m in members if m.get("tag") == tag and "Static" not in m.get("flags", "")]

    def lineage(self, record: dict[str, str], offset: int = 0) -> Iterator[tuple[dict, int]]:
        """A class's bases and then the class, each with its offset in bytes."""
        for base in self.children(record, "DW_TAG_inheritance"):
            yield from self.lineage(self.resolve(base["baseType"]), offset + _bytes(base, "offset"))
        yield record, offset

    def base(self, record: dict[str, str], mangled: str) -> dict[str, str] | None:
        bases = (base for base, _ in self.lineage(record))
        return next((b for b in bases if b.get("identifier", "").startswith(mangled)), None)

    def computes(self, record: dict[str, str]) -> bool:
        members = map(self.module.record, self.module.items(record.get("elements")))
        return any(m[""] == "DISubprogram" and m.get("name") == "compute" for m in members)

    def element(self, reference: str) -> str:
        record = self.resolve(reference)
        name = record.get("name", "") if record[""] == "DIBasicType" else ""
        name = _ALIASES.get(name, name)
        return name if name in DTYPES else ""

    def field(self, owner: dict[str, str], member: dict[str, str], offset: int) -> Field:
        kind = self.resolve(member["baseType"])
        flags = member.get("flags", "")
        by_default = owner.get("tag") != "DW_TAG_class_type"
        public = "Public" in flags or (by_default and "FlagPr" not in flags)
        place = (
            offset + _bytes(member, "offset"),
            math.ceil(int(member.get("size", 0)) / 8),
            public,
        )
        edge = self.base(kind, "_ZTSN6poplar10vertex_api5FieldI")
        if edge:
            first, *rest = map(self.module.record, self.module.items(edge["templateParams"]))
            direction, rank, layout, alignment = (int(p["value"].split()[1]) for p in rest)
            element = self.element(first["type"])
            alignment = max(alignment, DTYPES[element].itemsize if element else 1)
            named = _LAYOUTS[layout] if rank else ""
            return Field(
                member["name"], DIRECTIONS[direction], rank, element, named, alignment, *place
            )
        if kind.get("name", "").startswith("array<"):
            kind = self.resolve(self.children(kind, "DW_TAG_member")[0]["baseType"])
        reference, rank = member["baseType"], 0
        while kind.get("tag") == "DW_TAG_array_type":
            reference, rank = kind["baseType"], 1
            kind = self.resolve(reference)
        element = "" if "BitField" in flags else self.element(reference)
        return Field(member.get("name", ""), "state", rank, element, "", 1, *place)


def _bytes(record: dict[str, str], key: str) -> int:
    return int(record.get(key, 0)) // 8


def reflect(module: Module, entry: str, name: str) -> VertexType:
    """Describe the class that the first parameter of the function ``entry`` points to."""
    records = Records(module)
    signature = module.record(module.debug(module.functions[entry].header)["type"])
    pointer = module.record(module.record(module.items(signature["types"])[1])["baseType"])
    vertex = records.resolve(pointer["baseType"])
    fields: dict[str, Field] = {}
    for owner, offset in records.lineage(vertex):
        for member in records.children(owner, "DW_TAG_member"):
            field = records.field(owner, member, offset)
            if field.name in fields:
                hidden = f"{field.name} (of a base class, at {fields[field.name].offset})"
                fields[hidden] = dataclasses.replace(fields[field.name], name=hidden, public=False)
            if not field.inline and (not field.type or field.alignment & (field.alignment - 1)):
                raise CompileError(
                    f"{name}.{field.name}: an edge needs one of the IPU's element types "
                    f"({', '.join(DTYPES)}) and an alignment that is a power of two",
                    check="type",
                    vertex=name,
                    field=field.name,
                )
            fields[field.name] = field
    multi = records.base(vertex, "_ZTSN6poplar11MultiVertexE") is not None
    return VertexType(name, multi, _bytes(vertex, "size"), fields)
