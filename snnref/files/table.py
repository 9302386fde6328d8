"""Traces as tables: long, wide, or a list of spikes; with a header, or named by the user."""

from __future__ import annotations

import csv
import io
import itertools
from pathlib import Path
from typing import Mapping, Sequence

import numpy as np

from snnref._files import atomic_write
from snnref.files.arrange import arranged
from snnref.files.fields import Field, Spare, check_commas, group, name_and_index
from snnref.files.npz import reading_errors
from snnref.files.reading import AXES, LIF_FAMILY, SKIP, Contents, Request
from snnref.files.text import Rows, Start, find_start, with_unknown_rows
from snnref.spec import UsageError
from snnref.spec.signature import Signature

#: The cells that are held as strings at one time.
_CHUNK = 1 << 13


def write_table(
    path: Path,
    arrays: Mapping[str, np.ndarray],
    names: Signature = LIF_FAMILY,
    order: Sequence[int] = (0, 1, 2),
) -> None:
    """Every row repeats its neuron's parameters; only the first rows hold the full matrix."""
    for name in set(arrays).intersection(AXES):
        raise UsageError(f"a table has its own column {name}: rename that input, or use npz")
    shape = arrays["x"].shape
    exact = {k: a if a.dtype.kind in "iu" else a.astype(np.float64) for k, a in arrays.items()}
    matrices = {k: a for k, a in exact.items() if a.ndim == 2 and names.axes(k) in ("N", "NN")}
    columns: dict[str, np.ndarray] = dict(zip(AXES, np.indices(shape, sparse=True)))
    columns.update({name: array for name, array in exact.items() if name not in matrices})
    flat = [np.broadcast_to(array, shape).transpose(*order).flat for array in columns.values()]
    header = [*columns, *(f"{name}_{j}" for name in matrices for j in range(shape[2]))]
    with atomic_write(path) as stream:
        stream.write(f"{','.join(header)}\n".encode())
        for first in range(0, arrays["x"].size, _CHUNK):
            text = io.StringIO()
            writer = csv.writer(text, lineterminator="\n")
            for row in zip(*(column[first : first + _CHUNK].tolist() for column in flat)):
                own = [m[row[2]].tolist() for m in matrices.values() if row[:2] == (0, 0)]
                writer.writerow(itertools.chain(row, *own))
            stream.write(text.getvalue().encode())


def read_table(path: Path, names: Signature = LIF_FAMILY) -> dict[str, np.ndarray]:
    """The arrays of a table that has a header."""
    with reading_errors(path):
        contents = read_text(path, Request(names))
        if contents.events:
            raise ValueError("it lists spikes, and so does not say how many steps there are")
        return contents.arrays


def read_text(path: Path, request: Request) -> Contents:
    """A table, or a bare matrix that holds the signal after which the file is named."""
    known = {*request.known, SKIP}
    start = find_start(path, lambda cell: name_and_index(request, cell)[0] in known)
    if request.names.integer and request.reading.columns:
        start = with_unknown_rows(path, start)
    notes = [f"left out {_lines(start.titles)} above the table"] if start.titles else []
    stem, columns = stem_of(path), columns_for(path, request)
    if columns and not (start.sure and request.several):
        if len(columns) > start.width and _widest(path, start) >= len(columns):
            start = start._replace(width=len(columns))  # its last cells are empty at first
        if len(columns) != start.width:
            raise ValueError(f"it has {start.width} columns, and --columns names {len(columns)}")
        fields, spare = group(request, columns, repeats=True)
        notes += ["--columns took the place of the header"] if start.header else []
    elif start.header:
        fields, spare = group(request, start.header, repeats=False)
    elif request.name(stem) in request.known.difference(AXES):
        fields, spare = [Field(stem, request.name(stem), list(range(start.width)))], []
    else:
        raise ValueError(
            f"no header was found: name its {start.width} columns with --columns, as in "
            "--columns x,v,spikes, or in a first line"
        )
    rows = Rows(path, start)
    count = _read_rows(request, rows, start, fields, spare)
    check_commas(fields)
    counting = [str(k) for k in range(max(start.width, 3))]
    if not start.header and next(iter(Rows(path, start)))[1] == counting:
        notes.append("the first row counts 0, 1, 2: remove it if it is a header that pandas wrote")
    if fields and not fields[0].indices:
        contents = _matrix(fields[0], count)
    else:
        contents = arranged(request, fields, count, lambda k: f"line {rows.line_of(k)}", stem)
    notes += [column.note() for column in spare if column.used]
    notes += [f"left out {_lines(rows.comments)} of comment"] if rows.comments else []
    contents.printed, contents.notes = set(contents.arrays), notes + contents.notes
    return contents


def stem_of(path: Path) -> str:
    return Path(path.stem).stem if path.suffix.lower() == ".gz" else path.stem


def columns_for(path: Path, request: Request) -> tuple[str, ...]:
    """Among several files, ``x.csv`` is just x, but ``spikes.csv`` may be a list of events."""
    columns, name = request.reading.columns, request.name(stem_of(path))
    if not request.several or name not in request.known:
        return columns
    events = {request.name(column) for column in columns} <= {*AXES, SKIP}
    return columns if events and name.endswith("spikes") else ()


def _widest(path: Path, start: Start) -> int:
    return max((len(row) for _, row in itertools.islice(Rows(path, start), 100)), default=0)


def _lines(count: int) -> str:
    return f"{count:,} line{'s' * (count != 1)}"


def _read_rows(
    request: Request, rows: Rows, start: Start, fields: list[Field], spare: list[Spare]
) -> int:
    stream, count, above = iter(rows), 0, "header" if start.header else "first row"
    while chunk := list(itertools.islice(stream, max(_CHUNK // start.width, 4))):
        lines, cells = zip(*chunk)
        for line, row in chunk:
            if len(row) > start.width and "".join(row[start.width :]).strip():
                raise ValueError(
                    f"line {line} has more cells than the {above} "
                    "has; decimal commas need another separator, or quotes"
                )
        for column in spare:
            column.read(request, lines, cells)
        for field in fields:
            field.read(count, lines, cells)
        count += len(chunk)
    return count


def _matrix(field: Field, count: int) -> Contents:
    if field.short:
        raise ValueError(f"line {field.short} has fewer cells than the first")
    array: np.ndarray = np.empty((count, len(field.columns)), field.dtype)
    for rows, values in field.take():
        array[rows] = values
    return Contents({field.name: array[:, 0] if array.shape[1] == 1 else array})


def read_columns(
    array: np.ndarray, columns: Sequence[str], request: Request, stem: str
) -> Contents:
    """A table that is stored as an array: a matrix, or records with named fields."""
    records = array.dtype.names
    if not records and (array.ndim != 2 or array.shape[1] != len(columns)):
        shape = list(array.shape)
        raise ValueError(f"it has shape {shape}, and --columns names {len(columns)} columns")
    fields, spare = group(request, columns, repeats=not records)
    for column in (column for column in spare if not column.skipped):
        raise request.unknown("field", column.written)
    for field in fields:
        parts = [array[records[k]] if records else array[:, k] for k in field.columns]
        if any(part.ndim != 1 or part.dtype.kind not in "biuf" for part in parts):
            raise ValueError(f"{field.written} must hold one real number in each row")
        field.chunks = [(0, None, np.stack(parts, 1))] if len(array) else []
    contents = arranged(request, fields, len(array), lambda row: f"row {row}", stem)
    contents.notes += [column.note() for column in spare]
    return contents
