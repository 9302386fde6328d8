"""Traces as CSV: one row for each step, sample and neuron, and one column for each name."""

from __future__ import annotations

import csv
import io
import re
from pathlib import Path
from typing import Iterator, Mapping, Sequence

import numpy as np
from charset_normalizer import from_bytes

from snnref._files import atomic_write
from snnref.spec import UsageError
from snnref.spec.errors import unknown
from snnref.spec.signature import Signature

MAX_BYTES = 256 << 20
AXES = ("step", "sample", "neuron")
_ALIASES = {"t": "step", "time": "step", "b": "sample", "batch": "sample", "n": "neuron"}
_ALIASES.update({"spike": "spikes", "z": "spikes"})
_NUMBER = re.compile(r"[-+]?[\d.,]*\d(e[-+]?\d+)?", re.IGNORECASE)
_WORDS = {"true": 1.0, "false": 0.0}


def write_table(
    path: Path, arrays: Mapping[str, np.ndarray], names: Signature, order: Sequence[int] = (0, 1, 2)
) -> None:
    """Every row repeats its neuron's parameters; only the first rows hold the full matrix."""
    shape = arrays["x"].shape
    matrices = {k: a.astype(np.float64) for k, a in arrays.items() if names.axes(k) == "NN"}
    columns: dict[str, np.ndarray] = {
        axis: index.transpose(*order).ravel() for axis, index in zip(AXES, np.indices(shape))
    }
    for name, array in arrays.items():
        if name not in matrices:
            columns[name] = (
                np.broadcast_to(array.astype(np.float64), shape).transpose(*order).ravel()
            )
    text = io.StringIO()
    writer = csv.writer(text, lineterminator="\n")
    writer.writerow([*columns, *(f"{name}_{j}" for name in matrices for j in range(shape[2]))])
    for row in zip(*(column.tolist() for column in columns.values())):
        weights = [w for m in matrices.values() for w in m[row[2]].tolist() if row[:2] == (0, 0)]
        writer.writerow([*row, *weights])
    with atomic_write(path) as stream:
        stream.write(text.getvalue().encode())


def read_table(path: Path, names: Signature) -> dict[str, np.ndarray]:
    try:
        if path.stat().st_size > MAX_BYTES:
            raise ValueError(
                f"it is larger than the {MAX_BYTES >> 20} MiB allowed for CSV; use npz"
            )
        decoded = from_bytes(path.read_bytes(), cp_isolation=["utf_8", "utf_16", "cp1252"]).best()
        if decoded is None:
            raise ValueError("it is not text")
        return _Table(str(decoded), names).arrays()
    except (OSError, ValueError, csv.Error) as error:
        raise UsageError(f"cannot read {path}: {getattr(error, 'strerror', '') or error}") from None


def _split(lines: list[str], separator: str) -> Iterator[list[str]]:
    if separator == " ":
        return (line.replace('"', " ").split() for line in lines)
    return csv.reader(lines, delimiter=separator, skipinitialspace=True)


class _Table:
    def __init__(self, text: str, names: Signature) -> None:
        self.names = names
        self.known = (*AXES, *names.known_inputs, *names.known_outputs)
        self.spelling = {**_ALIASES, **{name.lower(): name for name in self.known}}
        square = "|".join(("recurrent", *names.matrices))
        self.matrix_column = re.compile(rf"((?:grad_)?(?:{square}))_(\d{{1,6}})")
        lines = text.splitlines()
        start, separator, header = self._find_header(lines)
        self.lines: list[int] = []
        self.cells: dict[str, dict[int, str]] = {name: {} for name in header if name}
        for name in self.cells:
            if header.count(name) > 1:
                raise ValueError(f"it has two columns named {name}")
        for number, row in enumerate(_split(lines[start + 1 :], separator), start + 2):
            filled = [(k, cell.strip()) for k, cell in enumerate(row) if cell.strip()]
            if not filled or filled[0][1].startswith("#"):
                continue
            if self._column_name(filled[-1][1]) == "".join(header[filled[-1][0] :][:1]) != "":
                continue  # the header again, as in files that were joined
            for k, cell in filled:
                if k >= len(header):
                    raise ValueError(
                        f"line {number} has more cells than the header; "
                        "decimal commas need another separator, or quotes"
                    )
                if header[k]:
                    self.cells[header[k]][len(self.lines)] = cell
            self.lines.append(number)
        if not self.lines:
            raise ValueError("it has a header, but no rows")
        for name in [name for name in self.cells if not self._is_known(name)]:
            # Remarks are harmless, but numbers under a misspelt name would go unjudged.
            if any(_NUMBER.fullmatch(cell) for cell in self.cells.pop(name).values()):
                raise unknown("column", name, self.known)

    def _column_name(self, cell: str) -> str:
        name = re.sub(r"[\s-]+", "_", cell.strip("\ufeff#% \t\xa0"))
        return name if name in self.known else self.spelling.get(name.lower(), name.lower())

    def _is_known(self, name: str) -> bool:
        return name in self.known or bool(self.matrix_column.fullmatch(name))

    def _find_header(self, lines: list[str]) -> tuple[int, str, list[str]]:
        """The first line that names a column of values, and is mostly made of known names."""
        for number, line in enumerate(lines[:200]):
            for separator in ",;\t| ":
                header = [
                    self._column_name(cell)
                    for cell in next(_split([line.lstrip("#% ")], separator), [])
                ]
                known = [n for n in header if self._is_known(n)]
                if set(known) - set(AXES) and 2 * len(known) > len([n for n in header if n]):
                    return number, separator, header
        raise ValueError(
            "no header was found; one line must name the columns, as in step,x,v,spikes"
        )

    def _numbers(self, name: str) -> tuple[np.ndarray, np.ndarray]:
        """The rows in which a column is filled, and its values there."""
        cells, values = self.cells[name], []
        for row, cell in cells.items():
            text = cell.lstrip("'").replace("\u2212", "-").lower()
            try:
                values.append(_WORDS[text] if text in _WORDS else float(text.replace(",", ".", 1)))
            except ValueError:
                where = f"line {self.lines[row]}, column {name}"
                raise ValueError(f"{where}: {cell[:40]!r} is not a plain number") from None
        comma = next((row for row, cell in cells.items() if "," in cell), None)
        if comma is not None and any("." in cell for cell in cells.values()):
            raise ValueError(
                f"line {self.lines[comma]}, column {name}: {cells[comma]!r} has a comma, but other "
                "cells have decimal points; save numbers without thousands separators"
            )
        return np.array(list(cells), np.int64), np.array(values)

    def _positions(self) -> list[np.ndarray]:
        """Each row's step, sample and neuron, counted from 0."""
        positions = {axis: np.zeros(len(self.lines), np.int64) for axis in AXES}
        for axis in (axis for axis in AXES if axis in self.cells):
            rows, labels = self._numbers(axis)
            self._require_all(axis, rows)
            distinct, positions[axis] = np.unique(labels, return_inverse=True)
            gaps = np.diff(distinct)
            if axis == "step" and len(gaps) and not np.allclose(gaps, gaps.min(), 0.01, 0):
                raise ValueError(f"steps are missing after step {distinct[gaps.argmax()]:g}")
        if "step" not in self.cells:  # rows are in order of time
            cell = positions["sample"] * (positions["neuron"].max() + 1) + positions["neuron"]
            order = np.argsort(cell, kind="stable")
            positions["step"][order] = np.arange(len(cell)) - np.searchsorted(
                cell[order], cell[order]
            )
        return [positions[axis] for axis in AXES]

    def _require_all(self, name: str, rows: np.ndarray) -> None:
        if len(rows) < len(self.lines):
            row = np.setdiff1d(np.arange(len(self.lines)), rows)[0]
            raise ValueError(f"line {self.lines[row]} has no value for {name}")

    def arrays(self) -> dict[str, np.ndarray]:
        positions = self._positions()
        shape = tuple(int(position.max()) + 1 for position in positions)
        if len(set(zip(*(p.tolist() for p in positions)))) != len(self.lines):
            raise ValueError("two rows have the same step, sample and neuron")
        if shape[0] * shape[1] * shape[2] != len(self.lines):
            raise ValueError(
                f"rows are missing: it has {len(self.lines):,} for {shape[0]} steps, "
                f"{shape[1]} samples and {shape[2]} neurons"
            )
        arrays, matrices = {}, {}  # type: ignore[var-annotated]
        for name in (name for name in self.cells if name not in AXES and self.cells[name]):
            rows, values = self._numbers(name)
            column = self.matrix_column.fullmatch(name)
            rank = 1 if column else len(set(self.names.axes(name)))
            if rank == 3:
                self._require_all(name, rows)
            index = tuple(position[rows] for position in positions[3 - rank :])
            array = np.full(shape[3 - rank :], values[0])
            array[index] = values
            clash = (array[index] != values) & (values == values)
            if clash.any():
                line = self.lines[rows[clash.argmax()]]
                raise ValueError(f"line {line}: {name} differs between the rows of one neuron")
            if len(values) == 1 < array.size and rank == 1 and not column:
                array = array[0]  # written once: one value for the whole layer
            elif len(set(zip(*(part.tolist() for part in index)))) != array.size:
                raise ValueError(f"{name} has no value for some neurons")
            if column:
                matrices.setdefault(column[1], {})[int(column[2])] = array
            else:
                arrays[name] = np.asarray(array)
        for name, columns in matrices.items():
            if sorted(columns) != list(range(shape[2])):
                raise ValueError(f"{name} needs the columns {name}_0 to {name}_{shape[2] - 1}")
            arrays[name] = np.stack([columns[j] for j in range(shape[2])], 1)
        return arrays
