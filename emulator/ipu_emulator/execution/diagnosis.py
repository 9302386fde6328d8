"""Put the runtime's report of a fault into words."""

from __future__ import annotations

import dataclasses
import signal
from pathlib import Path
from typing import Any

from ipu_emulator.compiler.instrument import LINE_BITS
from ipu_emulator.compiler.reflect import Field
from ipu_emulator.errors import CodeletError, host_line
from ipu_emulator.execution.image import Image
from ipu_emulator.planning.binding import Group
from ipu_emulator.planning.plan import subscript

_VERTEX, _ROWS, _STACK, _GLOBAL, _NOWHERE = range(4, 9)
_RACE = "race between workers: {verb} {element}, which worker {detail} "
#: The check and its wording, in the order of Problem in runtime/image.hpp.
_PROBLEMS = (
    ("crash", "the worker process ended with {text}"),
    ("out-of-bounds", "out-of-bounds {noun} of {element}{outside}"),
    ("write-to-input", "writes {element}, but {name} is {what}, which is read-only"),
    ("unwritten-read", "reads {element} before it is written: it is {what}, and uninitialised"),
    ("unwritten-output", "leaves Output {element} unwritten; use InOut for a partial update"),
    ("race", _RACE + "also writes"),
    ("race", _RACE + "reads"),
    ("race", _RACE + "writes"),
    (
        "race",
        "race between workers: writes {element}, and worker {detail} writes the same 32-bit word. "
        "The IPU stores whole words, so divide the work at word boundaries",
    ),
    (
        "misaligned",
        "misaligned {bytes}-byte {noun} at {element}: it needs {detail}-byte alignment{declared}",
    ),
    ("crash", "crashed with {signal}"),
    ("hang", "hangs: compute() timed out after {timeout:g} s of processor time"),
    ("crash", "{text}"),
    ("conflict", "reads {element} after an Output of the same elements has replaced it"),
    ("unwritten-read", "a loop or a branch tests a bool that nothing has written"),
)
_NO_VALUE = "reads the unconnected field {element}: give it a value, as Poplar runs no initialiser"
_EDGES = {"input": "an Input", "output": "an Output", "inout": "an InOut", "state": "vertex state"}
_SIGNALS = {
    "SIGSEGV": "a segmentation fault (SIGSEGV): a bad pointer or a stack overflow",
    "SIGFPE": "an arithmetic fault (SIGFPE), such as an integer division by zero",
    "SIGILL": "a trap (SIGILL)",
}


@dataclasses.dataclass
class _Place:
    """What an access touched."""

    name: str | None = None
    index: int | tuple[int, int] | None = None
    what: str = ""
    outside: str = ""
    declared: str = ""


def _member(group: Group, offset: int) -> _Place:
    """The plain member at, or else just before, an offset into the vertex object."""
    fields = sorted(group.compiled.type.fields.values(), key=lambda field: field.offset)
    if not fields:
        return _Place(outside=", outside the vertex object")
    field = next((f for f in reversed(fields) if f.offset <= offset), fields[0])
    array = field.inline and field.rank and field.type
    index = (offset - field.offset) // field.dtype.itemsize if array else None
    return _Place(field.name, index, "vertex state", ", beyond the vertex object")


def _place(report: dict[str, Any], group: Group, fields: list[Field]) -> _Place:
    kind, size = report["kind"], report["element"]
    if kind == _VERTEX:
        return _member(group, report["offset"])
    if kind == _NOWHERE:
        pointer = "a null pointer" if 0 <= report["offset"] < 4096 else "a stray pointer"
        return _Place(outside=f" through {pointer}, outside every field")
    index = report["offset"] // size if size else None
    count = f"{report['extent'] // size} element(s)" if size else f"{report['extent']} bytes"
    if kind in (_STACK, _GLOBAL):
        what = ("a stack array" if size else "a local variable") if kind == _STACK else "a constant"
        noun = what if kind == _STACK else "an array"
        return _Place(report["text"], index, what, f", outside {noun} of {count}")
    field = fields[report["field"]]
    if kind == _ROWS:
        return _Place(
            field.name, index, "a table of rows", f": it has {report['extent'] // size} row(s)"
        )
    place = _Place(field.name, index, _EDGES[field.direction], f", outside the field's {count}")
    place.declared = (
        f", but lies {report['offset']} bytes into a field whose alignment is {field.alignment}"
    )
    if report["row"] >= 0:
        place.index, place.outside = (report["row"], index or 0), f", outside the row's {count}"
    return place


def _source_line(file: str, line: int) -> str:
    try:
        return "\n    " + Path(file).read_text(errors="replace").split("\n")[line - 1].strip()[:200]
    except (OSError, IndexError):
        return ""


def explain(record: Any, image: Image, timeout: float, ending: str) -> CodeletError:
    """``ending`` says how the worker ended, for when it left no report."""
    report = {name: record[name].item() for name in record.dtype.names if name != "output"}
    report["text"] = (
        report["text"].partition(b"\0")[0].decode(errors="replace") if report["problem"] else ending
    )
    check, wording = _PROBLEMS[report["problem"]]
    name = {s.value: s.name for s in signal.Signals}.get(report["detail"], "a signal")
    words = {**report, "timeout": timeout, "signal": _SIGNALS.get(name, name)}
    if not report["problem"] or report["group"] < 0:
        plain = check if "{element}" in wording else wording.format(**words)
        return CodeletError(f"outside any vertex: {plain}", check=check)

    group, fields = image.groups[report["group"]]
    place = _Place() if check in ("crash", "hang") else _place(report, group, fields)
    if check == "unwritten-read" and report["kind"] == _VERTEX:
        check = "unconnected"
        wording = _NO_VALUE
    words.update(dataclasses.asdict(place))
    words["element"] = f"{place.name}{subscript(place.index)}" if place.name else "memory"
    words["noun"], words["verb"] = ("write", "writes") if report["write"] else ("read", "reads")

    vertex, tile = group.compiled.type.name, int(group.tiles[report["vertex"]])
    worker = None if check == "unwritten-output" and group.compiled.type.multi else report["worker"]
    who = "all workers" if worker is None else f"worker {worker}"
    message = f"{vertex} on tile {tile}, {who}: {wording.format(**words)}"
    location, source = None, ""
    if report["site"]:
        file = group.compiled.library.files[(report["site"] >> LINE_BITS) - 1]
        line = report["site"] % (1 << LINE_BITS)
        location, source = f"{file}:{line}", _source_line(file, line)
    message += f"\n  in compute set {group.compute_set.name!r}"
    message += f", at {location}{source}" if location else ""
    return CodeletError(
        message + host_line(group.added_at),
        check=check,
        vertex=vertex,
        field=place.name,
        index=place.index,
        tile=tile,
        worker=worker,
        location=location,
    )
