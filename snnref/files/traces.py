"""Opening a trace in any format, and smoothing over differences that change no value."""

from __future__ import annotations

import dataclasses
import math
from pathlib import Path
from typing import Any, Callable, Mapping, Sequence

import numpy as np

from snnref.files.npz import reading_errors
from snnref.files.readers import TEXT_SUFFIXES, is_trace, read_contents, recorded
from snnref.files.reading import AXES, LIF_FAMILY, Contents, Reading, Request
from snnref.spec import Numerics, UsageError
from snnref.spec.signature import Signature, real_array, whole_array

__all__ = ["TEXT_SUFFIXES", "Reading", "TraceFile", "is_trace", "pinned", "recorded"]


@dataclasses.dataclass(frozen=True)
class TraceFile:
    """The arrays of a trace as they were stored, and what snnref recorded about them.

    Attributes:
        path: the file or folder, or the first of several.
        layout: the order of the axes in ``arrays``, but for those that a table has placed.
        contents: the rest of what its reader found.
    """

    path: Path
    arrays: dict[str, np.ndarray]
    meta: dict[str, Any]
    names: Signature = LIF_FAMILY
    layout: str = "TBN"
    contents: Contents = dataclasses.field(default_factory=Contents)

    @classmethod
    def read(
        cls,
        path: Path | Sequence[Path],
        names: Signature | Callable[[Mapping[str, Any]], Signature] = LIF_FAMILY,
        reading: Reading = Reading(),  # noqa: B008
    ) -> TraceFile:
        """Open a file, a folder of files, or several that hold one trace between them.

        ``names`` are the neuron's, or a function that gives them from what the file records.
        """
        paths = [path] if isinstance(path, Path) else list(path)
        request = Request(names(recorded(paths)) if callable(names) else names, reading)
        contents = read_contents(paths, request)
        for old, new in reading.renames.items():
            if old not in request.used and old != new:
                hint = f" (it is THEIRS=OURS: {new}={old})" if old in request.known else ""
                raise UsageError(f"--map names {old}, which is not in {paths[0]}{hint}")
        with reading_errors(paths[0]):
            layout = reading.layout or Reading(layout=contents.meta.get("layout")).layout
        return cls(
            paths[0], contents.arrays, contents.meta, request.names, layout or "TBN", contents
        )

    @property
    def text(self) -> bool:
        return bool(self.contents.printed)

    def normalised(
        self, numerics: Numerics, shape: tuple[int, ...] | None = None
    ) -> dict[str, np.ndarray]:
        """The arrays with our axes in our order, and the stored values that decimals stand for.

        ``shape`` is that of ``x``, if the trace does not hold it.
        """
        names, arrays = self.names, {}
        for name, array in self.arrays.items():
            if array.dtype == np.dtype("V2") and numerics.storage == "bf16":
                array = array.view(numerics.dtype)  # how np.save writes bfloat16
            array = real_array(f"{name} in {self.path}", array)
            rounded = name in self.contents.printed and name in names.known_outputs
            if rounded and not names.is_whole(name):
                dtype = names.format_of(name, numerics).dtype
                with np.errstate(over="ignore"):
                    array = array if dtype.kind in "iu" else array.astype(dtype)
            arrays[name] = array if name in self.contents.placed else self._in_order(name, array)
        shape = shape or self._shape(arrays)
        with reading_errors(self.path):
            for name, events in self.contents.events.items():
                arrays[name] = _raster(
                    name, events, self.contents.labels, names.shape_of(name, shape)
                )
        return {k: _reshaped(array, names.shape_of(k, shape)) for k, array in arrays.items()}

    def _shape(self, arrays: Mapping[str, np.ndarray]) -> tuple[int, ...]:
        sequences = [k for k in arrays if self.names.axes(k) == "TBN"]
        x = self.names.drives[0]
        if x in arrays or (x in self.contents.events and sequences):
            shape = arrays[x if x in arrays else sequences[0]].shape
            if len(shape) >= 3:
                return shape
            raise UsageError(f"x in {self.path} is a single number, and must have steps")
        if self.contents.events:
            raise UsageError(
                f"{self.path} lists spikes, but has no input x: name the file that holds x as well"
            )
        raise UsageError(f"{self.path} has no input {x}")

    def _in_order(self, name: str, array: np.ndarray) -> np.ndarray:
        """An array with too few axes lacks the batch, and then the neurons. N may be several."""
        axes = self.names.axes(name)
        own = "".join(axis for axis in self.layout if axis in axes)
        if axes == "BN" and own == "NB" and array.ndim == 2:
            return array.T
        if axes != "TBN" or not array.ndim:
            return array
        for spare in "BN":
            own = own.replace(spare, "") if len(own) > array.ndim else own
        if array.ndim > len(own) < 3:
            raise UsageError(
                f"{name} in {self.path} has shape {list(array.shape)}, and the layout "
                f"{self.layout} has only {len(own)} axes"
            )
        letters = own.replace("N", "N" * (1 + array.ndim - len(own)))
        array = array.transpose(sorted(range(array.ndim), key=lambda k: axes.index(letters[k])))
        return np.expand_dims(array, [k for k, axis in enumerate(axes) if axis not in own])

    def summary(self, arrays: Mapping[str, np.ndarray]) -> list[str]:
        """Lines for a report: what was read, given the normalised arrays, and what was not."""
        steps, batch, *neurons = arrays["x"].shape
        size = f"{steps:,} x {batch:,} x {math.prod(neurons):,}"
        held = [name for name in arrays if name in (*self.arrays, *self.contents.events)]
        read = f"read {', '.join(held)} as steps x batch x neurons = {size}"
        return [read, *self.contents.notes]

    def resolution(self, name: str, numerics: Numerics, typed: int = 2) -> float:
        """The place of the last digit printed in a column, if there are too few; otherwise 0.

        Values of up to ``typed`` digits are taken to have been typed, and so to be exact.
        """
        form = self.names.format_of(name, numerics)
        if name not in self.contents.printed or self.names.is_whole(name) or form.dtype.kind == "i":
            return 0.0
        flat = self.arrays[name].ravel()
        values = abs(flat[np.flatnonzero(flat)[:: max(np.count_nonzero(flat) // 2000, 1)]])
        values = values[values <= form.largest]
        if (values.astype(form.dtype).astype(np.float64) == values).all():
            return 0.0
        texts = [np.format_float_positional(value) for value in values]
        digits = max(len(text.replace(".", "").strip("0")) for text in texts)
        place = 10.0 ** -max(len(text.partition(".")[2]) for text in texts)
        if digits <= typed:
            return 0.0
        if digits < form.precision * 0.3:
            return max(place, float(values.max()) * 10.0 ** (1 - digits))
        last_places = np.ldexp(1.0, np.frexp(values)[1] - form.precision)
        return place if np.mean(last_places < place / 2) > 0.05 else 0.0

    def too_few_digits(self, name: str, numerics: Numerics) -> str:
        needed = math.ceil(self.names.format_of(name, numerics).precision * math.log10(2)) + 1
        return f"{name} in {self.path} has too few digits to be judged: print it with %.{needed}g"


def _reshaped(array: np.ndarray, wanted: tuple[int, ...]) -> np.ndarray:
    if [n for n in array.shape if n != 1] == [n for n in wanted if n != 1] and array.ndim:
        return array.reshape(wanted) if array.ndim <= 3 or len(wanted) < 3 else array
    return array.reshape(()) if array.size == 1 and len(wanted) < 3 else array


def _raster(
    name: str,
    events: Mapping[str, np.ndarray],
    labels: Mapping[str, np.ndarray],
    shape: tuple[int, ...],
) -> np.ndarray:
    """Events count as the table beside them does, or else from 0. Each must find its place."""
    count, index = len(events["step"]), []
    if "count" in events and count == math.prod(shape):  # a full table, in which all fire
        labels = {axis: np.unique(events[axis]) for axis in AXES if axis in events}
    for axis, size in zip(AXES, shape):
        if axis not in events and size > 1:
            raise ValueError(f"its list of {name} does not say which of {size} {axis}s each is in")
        known = labels.get(axis, np.arange(size)).astype(np.float64)
        given = events[axis].astype(np.float64) if axis in events else np.full(count, known[0])
        if len(given) != count:
            raise ValueError(f"its list of {name} has {count} steps and {len(given)} {axis}s")
        if len(known) != size:
            raise ValueError(f"x has {size} {axis}s, and the table has {len(known)}")
        nearest = np.searchsorted((known[1:] + known[:-1]) / 2, given)
        astray = ~(abs(known[nearest] - given) <= 0.01 * np.diff(known).min(initial=1.0))
        if astray.any():
            raise ValueError(
                f"event {astray.argmax() + 1} of {name} has {axis} {given[astray.argmax()]:g}, "
                f"which is none of the {size} {axis}s from {known[0]:g} to {known[-1]:g}"
            )
        index.append(nearest)
    raster = np.zeros(shape[:3])
    np.add.at(raster, tuple(index), events.get("count", 1))
    return raster


def pinned(
    arrays: Mapping[str, np.ndarray], pins: Mapping[str, Any], integer: bool = False
) -> dict[str, np.ndarray]:
    """Add the values that a file leaves out. A pin may not contradict the file."""
    values = {
        k: whole_array(k, v) if integer else np.asarray(v, np.float64) for k, v in pins.items()
    }
    for name in set(pins).intersection(arrays):
        near = np.allclose(arrays[name].astype(np.float64), pins[name], rtol=2.0**-8, atol=0)
        if not near or (integer and (arrays[name] != values[name]).any()):
            raise UsageError(f"{name} is set to {pins[name]}, but the file holds other values")
    return {**values, **arrays}
