"""Reading a trace in either format, and smoothing over differences that change no value."""

from __future__ import annotations

import dataclasses
import math
from pathlib import Path
from typing import Any, Callable, Mapping

import numpy as np

from snnref.files.npz import read_npz
from snnref.files.saved import VERSION
from snnref.files.table import read_table
from snnref.spec import Numerics, UsageError
from snnref.spec.errors import unknown
from snnref.spec.signature import Signature, real_array

TEXT_SUFFIXES = (".csv", ".tsv", ".txt")


@dataclasses.dataclass(frozen=True)
class TraceFile:
    """The arrays of a file as they were stored, and what snnref recorded about them."""

    path: Path
    arrays: dict[str, np.ndarray]
    meta: dict[str, Any]
    names: Signature

    @classmethod
    def read(cls, path: Path, names_for: Callable[[Mapping[str, Any]], Signature]) -> TraceFile:
        """``names_for`` gives the neuron's names, from whatever the file records about it."""
        if path.suffix.lower() in TEXT_SUFFIXES:
            names = names_for({})
            return cls(path, read_table(path, names), {}, names)
        stored, meta = read_npz(path, VERSION)
        names = names_for(meta)
        known = (*names.known_inputs, *names.known_outputs)
        spelling = {name.lower(): name for name in known}
        arrays = {k if k in known else spelling.get(k.lower(), k): v for k, v in stored.items()}
        if len(arrays) < len(stored):
            raise UsageError(f"{path} holds names that differ only in letter case")
        for name in arrays:
            if name not in known:
                raise unknown(f"array in {path}:", name, known)
        return cls(path, arrays, meta, names)

    @property
    def text(self) -> bool:
        return self.path.suffix.lower() in TEXT_SUFFIXES

    def normalised(
        self, numerics: Numerics, shape: tuple[int, ...] | None = None
    ) -> dict[str, np.ndarray]:
        """Restore dropped axes, and the storage values that decimal outputs stand for."""
        if shape is None:
            if "x" not in self.arrays:
                raise UsageError(f"{self.path} has no input x")
            given = self.arrays["x"].shape
            shape = {1: (*given, 1, 1), 2: (*given[:1], 1, *given[1:])}.get(len(given), given)
        arrays, names = {}, self.names
        for name, array in self.arrays.items():
            if array.dtype == np.dtype("V2") and numerics.storage == "bf16":
                array = array.view(numerics.dtype)  # how np.save writes bfloat16
            array = real_array(f"{name} in {self.path}", array)
            if self.text and name in names.known_outputs and not names.is_whole(name):
                with np.errstate(over="ignore"):
                    array = array.astype(names.format_of(name, numerics).dtype)
            arrays[name] = _reshaped(array, names.shape_of(name, shape))
        return arrays

    def resolution(self, name: str, numerics: Numerics) -> float:
        """The place of the last digit printed in a column, if there are too few; otherwise 0."""
        if not self.text or name not in self.arrays:
            return 0.0
        values = abs(self.arrays[name].ravel())
        values = values[(values > 0) & (values <= numerics.format.largest)]
        if (values.astype(numerics.dtype).astype(np.float64) == values).all():
            return 0.0
        texts = [np.format_float_positional(value) for value in values[:2000]]
        digits = max(len(text.replace(".", "").strip("0")) for text in texts)
        place = 10.0 ** -max(len(text.partition(".")[2]) for text in texts)
        if digits < 3:  # typed, not printed
            return 0.0
        if digits < numerics.format.precision * 0.3:
            return max(place, float(values.max()) * 10.0 ** (1 - digits))
        last_places = np.ldexp(1.0, np.frexp(values)[1] - numerics.format.precision)
        return place if np.mean(last_places < place / 2) > 0.05 else 0.0

    def too_few_digits(self, name: str, numerics: Numerics) -> str:
        needed = math.ceil(numerics.format.precision * math.log10(2)) + 1
        return f"{name} in {self.path} has too few digits to be judged: print it with %.{needed}g"


def _reshaped(array: np.ndarray, wanted: tuple[int, ...]) -> np.ndarray:
    if [n for n in array.shape if n != 1] == [n for n in wanted if n != 1] and array.ndim:
        return array.reshape(wanted)
    return array.reshape(()) if array.size == 1 and len(wanted) < 3 else array


def pinned(arrays: Mapping[str, np.ndarray], pins: Mapping[str, Any]) -> dict[str, np.ndarray]:
    """Add the values that a file leaves out. A pin may not contradict the file."""
    for name in set(pins).intersection(arrays):
        if not np.allclose(arrays[name].astype(np.float64), pins[name], rtol=2.0**-8, atol=0):
            raise UsageError(f"{name} is set to {pins[name]}, but the file holds other values")
    return {**{name: np.asarray(value, np.float64) for name, value in pins.items()}, **arrays}
