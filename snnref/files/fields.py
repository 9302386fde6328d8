"""A table's columns, grouped by the signal that they hold and stored as compactly as is exact."""

from __future__ import annotations

import dataclasses
import re
from typing import Iterator, Sequence

import numpy as np

from snnref.files.reading import AXES, SKIP, Request
from snnref.files.text import is_unknown, is_value, number

_INDEXED = (
    re.compile(r"(.*)[_.\[(]n?(\d{1,7})[\])]?"),
    re.compile(r"(.*)[_.\[(](\d{1,7})(?:_|,_?|\]\[)(\d{1,7})[\])]?"),
    re.compile(r"(.*\D)(\d{1,7})"),
)
_HEX = re.compile(r"(?=.*\d)[\da-f]+", re.IGNORECASE)
_THOUSANDS = re.compile(r"[-+]?[1-9]\d{0,2},\d{3}")


def name_and_index(request: Request, written: str) -> tuple[str, tuple[int, ...]]:
    """``v_3``, ``v[3]`` and ``v3`` are neuron 3 of ``v``; ``v_1_3`` is that of sample 1."""
    name = request.name(written)
    if name in request.known or name == SKIP:
        return name, ()
    for found in filter(None, (pattern.fullmatch(name) for pattern in _INDEXED)):
        signal = request.name(found[1])
        if signal == SKIP or (signal in request.known and signal not in AXES):
            return signal, tuple(int(part) for part in found.groups()[1:] if part)
    return name, ()


@dataclasses.dataclass
class Field:
    """The columns of one signal: one in a long table, and one for each neuron in a wide one.

    Attributes:
        written: the name in the file. ``name`` is ours.
        columns: their places in a row. ``indices`` are the numbers in their names.
        chunks: a first row, which rows from there on are filled (packed; ``None`` for all), and
            the values in those.
        gap: the first line with an empty cell. ``short`` is the first that ends too soon.
    """

    written: str
    name: str
    columns: list[int] = dataclasses.field(default_factory=list)
    indices: list[tuple[int, ...]] = dataclasses.field(default_factory=list)
    chunks: list[tuple[int, np.ndarray | None, np.ndarray]] = dataclasses.field(
        default_factory=list
    )
    gap: int = 0
    short: int = 0
    point: bool = False
    comma: tuple[int, str] | None = None
    surely_decimal: bool = False
    #: Whether it is a design's output, in which a simulator may print unknown bits.
    logic: bool = False

    @property
    def filled(self) -> int:
        return sum(len(values) for _, _, values in self.chunks)

    @property
    def dtype(self) -> type:
        """float64, unless only int64 can hold the values."""
        kinds = {values.dtype.name for _, _, values in self.chunks}
        whole = all(kind.startswith("int") for kind in kinds)
        return np.int64 if whole and "int64" in kinds and self._is_huge() else np.float64

    def _is_huge(self) -> bool:
        return any(abs(values.astype(np.float64)).max() >= 2**53 for _, _, values in self.chunks)

    def take(self) -> Iterator[tuple[np.ndarray, np.ndarray]]:
        """The rows that are filled and their values, a chunk at a time. Each is then dropped."""
        self.chunks.reverse()
        while self.chunks:
            first, mask, values = self.chunks.pop()
            rows = np.arange(len(values)) if mask is None else np.flatnonzero(np.unpackbits(mask))
            yield first + rows, values

    def column(self) -> np.ndarray:
        return np.concatenate([values[:, 0] for _, _, values in self.chunks] or [np.zeros(0)])

    def read(self, first: int, lines: Sequence[int], rows: Sequence[list[str]]) -> None:
        """Add the cells of some rows."""
        try:
            cells = [row[k] for row in rows for k in self.columns]
            values, mask = np.fromiter(map(float, cells), np.float64, len(cells)), None
            self.point = self.point or "." in "".join(cells)
        except (IndexError, ValueError):
            cells, values, filled = self._read_slowly(lines, rows)
            mask = None if all(filled) else np.packbits(filled)
        if cells:
            self.chunks.append((first, mask, _narrow(values, cells).reshape(-1, len(self.columns))))

    def _read_slowly(
        self, lines: Sequence[int], rows: Sequence[list[str]]
    ) -> tuple[list[str], np.ndarray, list[bool]]:
        cells, values, filled = [], [], []
        lowest, highest = min(self.columns), max(self.columns)
        for line, row in zip(lines, rows):
            own = (
                [row[k].strip() if k < len(row) else "" for k in self.columns]
                if lowest < len(row)
                else [""]
            )
            if highest >= len(row):
                self.short = self.short or line
            if not all(own):
                self.gap = self.gap or line
            filled.append(any(own))
            if filled[-1]:
                cells += own
                values += [self._number(line, cell) if cell else np.nan for cell in own]
        return cells, np.array(values), filled

    def _number(self, line: int, cell: str) -> float:
        if self.logic and is_unknown(cell):
            return np.nan
        try:
            value = number(cell)
        except (ValueError, OverflowError):
            where = f"line {line}, column {self.written}"
            raise ValueError(f"{where}: {cell[:40]!r} is not a plain number") from None
        self.point = self.point or "." in cell
        if "," in cell:
            self.comma = self.comma or (line, cell)
            self.surely_decimal = self.surely_decimal or not _THOUSANDS.fullmatch(cell)
        return value


def _narrow(values: np.ndarray, cells: list[str]) -> np.ndarray:
    """A cell of two bytes would otherwise take eight."""
    with np.errstate(all="ignore"):
        if abs(values).max() >= 2**53 and all(re.fullmatch(r"\s*[-+]?\d+\s*", c) for c in cells):
            whole = [int(cell) for cell in cells]
            if min(whole) >= -(2**63) and max(whole) < 2**63:
                return np.array(whole, np.int64)
        for dtype in (np.int8, np.int16, np.int32, np.int64, np.float16, np.float32):
            narrow = values.astype(dtype)
            if narrow.astype(np.float64).tobytes() == values.tobytes():  # keeps -0 and NaN
                return narrow
    return values


def check_commas(fields: Sequence[Field]) -> None:
    """A comma is a decimal one, unless it may as well set off thousands."""
    points = any(field.point for field in fields)
    decimal = any(field.surely_decimal for field in fields)
    for field in fields:
        if field.comma and (field.point or (points and not decimal)):
            line, cell = field.comma
            raise ValueError(
                f"line {line}, column {field.written}: {cell!r} has a comma, but other "
                "cells have decimal points; save numbers without thousands separators"
            )


@dataclasses.dataclass
class Spare:
    """A column that names no signal. Remarks are harmless, but values would go unjudged."""

    written: str
    column: int
    skipped: bool
    used: bool = False

    @property
    def numbers_rows(self) -> bool:
        """As pandas and R write an index."""
        return self.column == 0 and self.written.lower() in ("", "index", "unnamed: 0", "row")

    def read(self, request: Request, lines: Sequence[int], rows: Sequence[list[str]]) -> None:
        for line, row in zip(lines, rows):
            cell = row[self.column].strip() if self.column < len(row) else ""
            self.used = self.used or bool(cell)
            if self.skipped or (self.numbers_rows and cell.isdecimal()):
                continue
            if is_value(cell) or _HEX.fullmatch(cell):
                cause = (
                    request.unknown("column", self.written)
                    if self.written
                    else f"column {self.column + 1} has no name; give the names with --columns"
                )
                raise ValueError(f"line {line} holds {cell[:40]!r}: {cause}")

    def note(self) -> str:
        what = "as asked" if self.skipped else "row numbers" if self.numbers_rows else "remarks"
        return f"left out column {self.written or self.column + 1} ({what})"


def group(
    request: Request, header: Sequence[str], repeats: bool
) -> tuple[list[Field], list[Spare]]:
    """With ``repeats``, a name that comes several times is that of one neuron after another."""
    named = [name_and_index(request, written) for written in header]
    _tell_neuron_0_from_starts(request, header, named)
    fields: dict[str, Field] = {}
    spare = []
    for column, (written, (name, index)) in enumerate(zip(header, named)):
        if name not in request.known:
            if repeats and name != SKIP:
                raise request.unknown("name in --columns", written)
            spare.append(Spare("" if written == SKIP else written, column, name == SKIP))
            continue
        field = fields.setdefault(name, Field(name if index else written, name))
        field.logic = request.names.integer and name in request.names.traces
        field.columns.append(column)
        field.indices.append(index)
    for field in fields.values():
        if repeats and len(field.columns) > 1 and not any(field.indices):
            field.indices = [(k,) for k in range(len(field.columns))]
        mixed = len({len(index) for index in field.indices}) > 1
        many = field.name in AXES and len(field.columns) > 1
        if mixed or many or len(set(field.indices)) < len(field.indices):
            raise ValueError(f"it has two columns named {field.name}")
        field.indices, field.columns = map(list, zip(*sorted(zip(field.indices, field.columns))))
    return list(fields.values()), spare


def _tell_neuron_0_from_starts(
    request: Request, header: Sequence[str], named: list[tuple[str, tuple[int, ...]]]
) -> None:
    """``v0`` is a starting state, but among ``x0`` or ``v1`` it is the first neuron's ``v``."""
    bare = {
        (name, index)
        for written, (name, index) in zip(header, named)
        if len(index) == 1 and re.search(r"[^\W\d_]\d+$", written)
    }
    for column, (name, index) in enumerate(named):
        from_0 = ("x", (0,)) in bare or ((name[:-1], (1,)) in bare and ("x", (1,)) not in bare)
        if name in request.names.starts and not index and from_0:
            named[column] = name[:-1], (0,)
