"""N-MNIST recordings (Orchard et al., 2015): five bytes an event, and no header."""

from __future__ import annotations

from pathlib import Path
from typing import Sequence

import numpy as np

from snnref.data.dataset import Spikes
from snnref.data.events import EVENT, Binner, Binning
from snnref.data.layout import SPLITS, Found, by_label, reading, unused
from snnref.spec import UsageError

SIDE = 34
INPUTS = 2 * SIDE * SIDE
MAX_BYTES = 1 << 26
CLASSES, MILLISECONDS = 10, 300.0
#: A row with this y is no event: it says that the 13-bit clock of old recorders wrapped.
_CLOCK_WRAPPED = 240


def find_files(folder: Path) -> list[Path]:
    return sorted(path for path in folder.rglob("*.bin") if not path.name.startswith("."))


def read_events(path: Path) -> np.ndarray:
    """Events with the fields x, y, t (microseconds) and p (polarity)."""
    try:
        size = path.stat().st_size
        if not 0 < size <= MAX_BYTES:
            raise ValueError(f"it has {size:,} bytes; the limit is 1 to {MAX_BYTES:,}")
        if size % 5:
            raise ValueError(f"it is cut short: {size:,} bytes are not whole events of 5 bytes")
        x, y, high, middle, low = np.fromfile(path, np.uint8).reshape(-1, 5).T.astype(np.int64)
        real = y != _CLOCK_WRAPPED
        outside = real & ((x >= SIDE) | (y >= SIDE))
        if outside.any():
            raise ValueError(f"event {outside.argmax()} lies outside the {SIDE} x {SIDE} sensor")
    except (OSError, ValueError) as error:
        raise UsageError(f"cannot read {path}: {error}") from None
    events = np.empty(len(x), EVENT)
    events["x"], events["y"], events["p"] = x, y, high >> 7
    events["t"] = ((high & 0x7F) << 16 | middle << 8 | low) + (np.cumsum(~real) << 13)
    return events[real]


def binned(events: np.ndarray, steps: int, microseconds: int) -> np.ndarray:
    """[steps, INPUTS]: whether each (polarity, y, x) had an event in each bin."""
    frames = np.zeros((steps, 2, SIDE, SIDE), bool)
    kept = events[events["t"] < steps * microseconds]
    frames[kept["t"] // microseconds, kept["p"], kept["y"], kept["x"]] = True
    return frames.reshape(steps, INPUTS)


def find(folder: Path, files: Sequence[Path]) -> Found | None:
    paths = by_label(folder, files, ".bin")

    def read(split: str, binning: Binning) -> Spikes:
        binner = Binner((SIDE, SIDE, 2), binning.or_else(MILLISECONDS), bool(binning.milliseconds))
        for path, label in reading(paths[split], split):
            binner.add(read_events(path), label, path)
        return binner.samples()

    lacks = {split: f"{split.title()}/<label>/*.bin" for split in SPLITS if split not in paths}
    notes = unused(folder, files, [path for found in paths.values() for path, _ in found], ".bin")
    return Found("N-MNIST", CLASSES, read, lacks, True, notes=notes) if paths else None
