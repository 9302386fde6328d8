"""From a table's columns to arrays: each row and column goes to its step, sample and neuron."""

from __future__ import annotations

import math
from typing import Callable, Sequence

import numpy as np

from snnref.files.fields import Field
from snnref.files.reading import AXES, SKIP, Contents, Request

#: Names that a signal may have, and that people also give to an index.
INDEXES = ("i", "j", "k")


def arranged(
    request: Request, fields: Sequence[Field], rows: int, where: Callable[[int], str], stem: str
) -> Contents:
    """``where`` names a row for a message. A list of events is of ``stem``, if that is a signal."""
    axes = {field.name: field for field in fields if field.name in AXES}
    signals = [field for field in fields if field.name not in AXES]
    for field in axes.values():
        if field.gap:
            raise ValueError(f"line {field.gap} has no value for {field.name}")
    for field in signals:
        if field.name in INDEXES and len(field.columns) == 1 and field.filled == rows:
            refuse_an_index(request, field.written, field.column(), len(axes) < 2)
    if "step" in axes and _lists_events(signals, rows):
        events = {axis: field.column() for axis, field in axes.items()}
        if signals:
            events["count"] = signals[0].column()
        name = request.name(stem)
        sequence = name in request.known and name not in AXES and not signals
        return Contents(events={name if sequence else "spikes": events})
    if not signals:
        raise ValueError("no column holds a signal, and a list of spikes needs the column step")
    if not rows:
        raise ValueError("it has a header, but no rows")
    return _Grid(request, axes, signals, rows, where).contents


def _lists_events(signals: Sequence[Field], rows: int) -> bool:
    if len(signals) != 1 or signals[0].name != "spikes" or any(signals[0].indices):
        return not signals
    return signals[0].filled == rows and bool((signals[0].column() > 0).all())


def refuse_an_index(request: Request, written: str, values: np.ndarray, cyclic: bool) -> None:
    """A column ``i`` that counts rows, or steps or neurons again and again, is no current."""
    if written in request.reading.renames or len(values) < 3 or values[0] not in (0, 1):
        return
    counts, top = values - values[0], values.max() - values[0]
    if not 1 <= top < len(values) or len(values) % (int(top) + 1):
        return
    ramp = np.arange(int(top) + 1, dtype=np.int32)
    tiled = (counts.reshape(-1, len(ramp)) == ramp).all()
    repeated = (counts.reshape(len(ramp), -1) == ramp[:, None]).all()
    if (tiled and len(ramp) == len(values)) or (cyclic and (tiled or repeated)):
        raise ValueError(
            f"{written} counts {values[0]:g}, {values[0] + 1:g}, ... like an index, but is the "
            f"name of a signal: say which with --map {written}=step, {written}=neuron, "
            f"{written}={SKIP} (to leave it out) or {written}={written}"
        )


class _Grid:
    def __init__(
        self,
        request: Request,
        axes: dict[str, Field],
        signals: Sequence[Field],
        rows: int,
        where: Callable[[int], str],
    ) -> None:
        self.names, self.rows, self.where = request.names, rows, where
        self.contents = Contents()
        self.wide = any(any(f.indices) and self.names.axes(f.name) == "TBN" for f in signals)
        if self.wide and "neuron" in axes:
            raise ValueError("it has a column for each neuron, and the column neuron as well")
        self._place_rows(axes)
        for field in signals:
            if not field.filled and field.name not in self.names.known_outputs:
                self.contents.notes.append(f"left out column {field.written} (empty)")
            elif self.names.axes(field.name) == "TBN":
                self.contents.arrays[field.name] = self._sequence(field)
            else:
                self.contents.arrays[field.name] = self._steady(field)
        self.contents.placed = set(self.contents.arrays)

    def _place_rows(self, axes: dict[str, Field]) -> None:
        """Set the ``shape`` that the rows span, and each row's ``place`` in it."""
        sizes = dict.fromkeys(AXES, 1)
        place = np.zeros(self.rows if axes else 0, np.int64)
        for axis in (axis for axis in AXES if axis in axes):
            values = axes[axis].column()
            axes[axis].chunks.clear()
            labels = self.contents.labels[axis] = np.unique(values)
            if not np.isfinite(labels).all():
                row = int(np.isfinite(values).argmin())
                raise ValueError(f"{self.where(row)} has no value for {axis}")
            if axis == "step":
                _check_spacing(labels)
            sizes[axis] = len(labels)
            place *= len(labels)
            for first in range(0, self.rows, 1 << 14):
                part = slice(first, first + (1 << 14))
                place[part] += np.searchsorted(labels, values[part])
        lanes = sizes["sample"] * sizes["neuron"]
        if "step" not in axes:  # rows are in order of time
            sizes["step"] = int(np.bincount(place).max()) if axes else self.rows
        self.shape = tuple(sizes.values())
        total = math.prod(self.shape)
        if total > self.rows:
            raise ValueError(
                f"rows are missing: it has {self.rows:,} for {self.shape[0]} steps, "
                f"{self.shape[1]} samples and {self.shape[2]} neurons"
            )
        if axes and "step" not in axes:
            order = np.argsort(place, kind="stable").reshape(lanes, -1)
            place[order] = np.arange(total, dtype=np.int32).reshape(-1, lanes).T
        seen = np.zeros(total, bool)
        seen[place] = True
        if axes and (total < self.rows or not seen.all()):
            again = np.setdiff1d(np.arange(self.rows), np.unique(place, return_index=True)[1])
            line = self.where(int(again[0]))
            raise ValueError(f"{line}: two rows have the same step, sample and neuron")
        self.place = place if axes else None

    def _places(self, rows: np.ndarray) -> np.ndarray:
        return rows if self.place is None else self.place[rows]

    def _spread(self, field: Field) -> tuple[int, ...]:
        """The shape that the numbers in a field's names span. They count from 0 or from 1."""
        spans = [sorted(set(numbers)) for numbers in zip(*field.indices)]
        shape = tuple(len(span) for span in spans)
        whole = all(span[0] <= 1 and span[-1] - span[0] < len(span) for span in spans)
        if not whole or math.prod(shape) != len(field.indices):
            raise ValueError(f"some of the numbered columns of {field.name} are missing")
        if self.wide and spans:
            labels = self.contents.labels.setdefault("neuron", np.array(spans[-1]))
            if labels[0] != spans[-1][0]:
                raise ValueError(f"{field.name} does not number its neurons as the others do")
        return shape

    def _sequence(self, field: Field) -> np.ndarray:
        name, spread = field.name, self._spread(field)
        if field.gap:
            lost = name in self.names.known_outputs and not field.short
            if not lost or (self.names.is_whole(name) and field.filled):
                raise ValueError(f"line {field.short or field.gap} has no value for {name}")
            self._note_nan(field)
        if len(spread) == 2 and self.shape[1] > 1:
            raise ValueError("it has a column for each sample, and the column sample as well")
        dtype = np.float64 if field.gap else field.dtype
        array: np.ndarray = np.full(
            (self.rows, len(field.columns)), np.nan if field.gap else 0, dtype
        )
        for rows, values in field.take():
            array[self._places(rows)] = values
        return array.reshape(self.shape[: 3 - len(spread)] + spread)

    def _note_nan(self, field: Field) -> None:
        self.contents.notes.append(
            f"{field.name} has empty cells from line {field.gap} on, which stand for NaN"
        )

    def _steady(self, field: Field) -> np.ndarray:
        """A parameter, a starting state or their gradient: once for each neuron, or repeated."""
        name, spread, filled = field.name, self._spread(field), field.filled
        axes = self.names.axes(name)
        batch, size = self.shape[1:]
        outer = (batch, size) if axes == "BN" else (size,)
        table: np.ndarray = np.zeros((math.prod(outer), len(field.columns)), field.dtype)
        seen = np.zeros(len(table), bool)
        for rows, values in field.take():
            owners = self._places(rows) % len(table)
            new = ~seen[owners]
            table[owners[new][::-1]] = values[new][::-1]
            seen[owners] = True
            held = table[owners]
            clash = ((held != values) & ((held == held) | (values == values))).any(1)
            if clash.any():
                row = self.where(int(rows[clash.argmax()]))
                raise ValueError(f"{row}: {name} differs between the rows of one neuron")
        if not spread and axes == "N" and filled == 1 and (size > 1 or self.wide):
            return table[seen].reshape(())  # written once: one value for the whole layer
        if not seen.all():
            if name not in self.names.known_outputs:
                raise ValueError(f"{name} has no value for some neurons")
            table = np.where(seen[:, None], table, np.nan)
            self._note_nan(field)
        if not spread:
            return table.reshape(() if self.wide and table.size == 1 else outer)
        if self.wide:
            return table.reshape((batch, -1) if axes == "BN" and len(spread) == 1 else spread)
        if spread != (size,):
            raise ValueError(f"{name} needs the columns {name}_0 to {name}_{size - 1}")
        return table.reshape(*outer, size)


def _check_spacing(steps: np.ndarray) -> None:
    """Times that were printed with few digits are uneven, but by less than half a step."""
    gaps = np.diff(steps if steps.dtype.kind == "i" else steps.astype(np.float64))
    if len(gaps) and (gaps.min() <= 0 or gaps.max() >= 1.4 * gaps.min()):
        raise ValueError(f"steps are missing after step {steps[abs(gaps).argmax()]:g}")
