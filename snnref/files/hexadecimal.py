"""Words in hexadecimal, as ``$fdisplay`` with ``%h`` and ``$writememh`` print them."""

from __future__ import annotations

import re
from pathlib import Path
from typing import Iterator, Sequence

import numpy as np

from snnref.files import words
from snnref.files.fields import Field, group
from snnref.files.reading import AXES, Contents, Request
from snnref.files.table import columns_for, stem_of
from snnref.files.text import lines_of

#: Verilog prints x and z for unknown bits, and VHDL also U, W and a dash.
_WORD = re.compile(r"(?:0x(?=[\da-f])|\d*'s?h)?([\da-fxzuw?-][\da-fxzuw?_-]*)", re.IGNORECASE)
_KNOWN = re.compile(r"[\da-f]+", re.IGNORECASE)
_SIGNED = re.compile(r"-\d+")


def _rows(path: Path) -> Iterator[tuple[int, list[str]]]:
    count = 0
    with lines_of(path) as lines:
        for line, text in enumerate(lines, 1):
            cells = re.findall(r"[^\s,;\"]+", re.split(r"//|#", text)[0])
            if cells and cells[0].startswith("@"):
                address = cells.pop(0)[1:]
                if not _KNOWN.fullmatch(address) or int(address, 16) != count:
                    raise ValueError(f"line {line} jumps to the address @{address}")
            if cells:
                count += 1
                yield line, cells


def read_hex(path: Path, request: Request) -> Contents:
    """A column for each signal. A file that is named after a signal holds only that."""
    words.check_integer(request)
    rows, stem = list(_rows(path)), stem_of(path)
    header: list[str] = []
    first = rows[0][1] if rows else []
    if not all(map(_WORD.fullmatch, first)) and not any(cell[0].isdigit() for cell in first):
        header = rows.pop(0)[1]
    if not rows:
        raise ValueError("it has no rows")
    named = columns_for(path, request)
    if not named and not header:
        if request.name(stem) not in request.known.difference(AXES):
            raise ValueError("no header was found: name its columns with --columns, or in line 1")
        named = (stem,) * len(rows[0][1])
    fields, spare = group(request, named or header, repeats=bool(named))
    for column in (column for column in spare if not column.skipped):
        raise request.unknown("column", column.written)
    width = len(named or header)
    for line, cells in rows:
        if len(cells) != width:
            raise ValueError(f"line {line} has {len(cells)} words, and {width} columns are named")
    columns = {k: _column(request, field, rows, k) for field in fields for k in field.columns}
    contents = words.tabled(request, fields, columns, len(rows), stem)
    contents.notes += ["--columns took the place of the header"] * bool(named and header)
    contents.notes += [column.note() for column in spare]
    return contents


def _column(
    request: Request, field: Field, rows: Sequence[tuple[int, list[str]]], k: int
) -> np.ndarray:
    digits = []
    for line, cells in rows:
        found = _WORD.fullmatch(cells[k])
        if not found or _SIGNED.fullmatch(cells[k]):
            raise ValueError(
                f"line {line}, column {field.written}: {cells[k][:40]!r} is no word in hex; "
                "a table of decimals has a name that ends in .txt or .csv"
            )
        digits.append(found[1].replace("_", ""))
    word, given = words.declared(request, field.name)
    printed = 4 * max(map(len, digits))
    if not given and printed >= word.bits + 4:  # the register is wider than the range needs
        word = word._replace(bits=printed)
    bits = [int(text, 16) if _KNOWN.fullmatch(text) else None for text in digits]
    return words.decoded(field.name, bits, word, request)
