"""Events in NumPy files: Tonic's structured arrays, and its copy of DVS-Gesture."""

from __future__ import annotations

import functools
from pathlib import Path
from tokenize import TokenError
from typing import Sequence

import numpy as np

from snnref.data import gesture
from snnref.data.dataset import Spikes
from snnref.data.events import Binner, Binning, field_names
from snnref.data.layout import SPLITS, Found, by_label, reading, regular, unused
from snnref.spec import UsageError

MAX_BYTES = 1 << 31
_GESTURE_FOLDERS = {"train": "ibmGestureTrain", "test": "ibmGestureTest"}
_COLUMNS = np.dtype([(name, np.float64) for name in "xypt"])


def read_npy(path: Path) -> np.ndarray:
    """Mapping the file refuses pickles, and headers that claim more than it holds."""
    regular(path)
    try:
        array = np.lib.format.open_memmap(path, "r")
        if array.nbytes > MAX_BYTES:
            raise ValueError(f"it has {array.nbytes:,} bytes, and the limit is {MAX_BYTES:,}")
        return np.array(array)
    except (OSError, ValueError, TypeError, OverflowError, SyntaxError, TokenError) as error:
        raise UsageError(f"cannot read {path}: {error}") from None


def _extent(paths: Sequence[Path]) -> tuple[list[int], float]:
    """The smallest sensor and duration in milliseconds that hold every event."""
    most = dict.fromkeys("xypt", 0.0)
    polarities = set()
    for path in reading(paths, "the sensor's size"):
        events = read_npy(path)
        try:
            names = field_names(events) if len(events.shape) != 1 or len(events) else {}
            for name, field in names.items():
                highest = float(events[field].max())
                if not highest < 1e10:
                    clock = ": it counts microseconds from the recording's start" * (name == "t")
                    raise ValueError(f"an event has {name} = {highest:g}{clock}")
                most[name] = max(most[name], highest)
                if name == "p":
                    polarities |= {float(events[field].min()), highest}
        except ValueError as error:
            raise UsageError(f"cannot use {path}: {error}") from None
    sensor = [int(most["x"]) + 1, int(most["y"]) + 1, max(int(most["p"]), 1) + 1]
    if len(polarities) < 2:
        sensor[2] = 1
    return sensor, (int(most["t"]) + 1) / 1000


def find(folder: Path, files: Sequence[Path]) -> Found | None:
    """``train/<label>/*.npy`` and ``test/<label>/*.npy``, one structured array a file."""
    paths = by_label(folder, files, ".npy")
    everything = [path for found in paths.values() for path, _ in found]
    extent = functools.lru_cache(None)(functools.partial(_extent, everything))

    def read(split: str, binning: Binning) -> Spikes:
        sensor, milliseconds = extent()
        binner = Binner(sensor, binning.or_else(milliseconds))
        for path, label in reading(paths[split], split):
            binner.add(read_npy(path), label, path)
        return binner.samples()

    lacks = {split: f"{split}/<label>/*.npy" for split in SPLITS if split not in paths}
    notes = unused(folder, files, everything, ".npy")
    return Found("event arrays", 0, read, lacks, True, notes=notes) if paths else None


def find_gestures(folder: Path, files: Sequence[Path]) -> Found | None:
    """``ibmGestureTrain/<trial>/<label>.npy``, whose columns are x, y, p and milliseconds."""
    arrays = [folder / path for path in files if path.suffix == ".npy" and path.stem.isdecimal()]
    paths = {
        split: [path for path in arrays if path.absolute().parent.parent.name == name]
        for split, name in _GESTURE_FOLDERS.items()
    }

    def read(split: str, binning: Binning) -> Spikes:
        binner = Binner(gesture.SENSOR, binning.or_else(gesture.MILLISECONDS, gesture.SIDE))
        for path in reading(paths[split], split):
            table = read_npy(path)
            if table.shape[1:] != (4,) or table.dtype.kind not in "iuf":
                raise UsageError(f"cannot use {path}: it is no table of x, y, p and t")
            events = np.ascontiguousarray(table, np.float64).view(_COLUMNS)[:, 0]
            events["t"] = np.rint(events["t"] * 1000)
            binner.add(events, int(path.stem), path)
        return binner.samples()

    if not any(paths.values()):
        return None
    lacks = {split: f"{name}/" for split, name in _GESTURE_FOLDERS.items() if not paths[split]}
    taken = [path for found in paths.values() for path in found]
    if len({path.absolute().parents[2] for path in taken}) > 1:
        raise UsageError(f"{folder} holds several copies of {gesture.NAME}: name one's folder")
    name, notes = f"{gesture.NAME} (Tonic's)", unused(folder, files, taken, ".npy")
    return Found(name, gesture.CLASSES, read, lacks, True, gesture.SIDE, notes)
