"""The Spiking Heidelberg Digits (Cramer et al., 2020), in HDF5.

A file has ``spikes/times`` (seconds) and ``spikes/units``, one ragged row a sample, and ``labels``.
"""

from __future__ import annotations

import re
from pathlib import Path
from typing import Any, Sequence

import numpy as np

from snnref.data.dataset import Spikes
from snnref.data.events import Binner, Binning
from snnref.data.layout import SPLITS, Found, only, reading, unused
from snnref.spec import UsageError

CLASSES, UNITS, MILLISECONDS = 20, 700, 1400.0
MOST_SAMPLES = 1 << 20
_ROWS_AT_ONCE = 256
_SPIKE = np.dtype([("t", np.float64), ("x", np.float64)])


def _table(file: Any, name: str) -> Any:
    """A data set whose values lie in this file: HDF5 can also point into any other."""
    import h5py

    node = file
    for part in name.split("/"):
        link = node.get(part, getlink=True) if isinstance(node, h5py.Group) else None
        if not isinstance(link, h5py.HardLink):
            raise ValueError(f"it holds no {name}")
        node = node[part]
    if not isinstance(node, h5py.Dataset) or node.external or node.is_virtual or not node.shape:
        raise ValueError(f"{name} is not an array stored in the file")
    if not 0 < node.size <= MOST_SAMPLES:
        raise ValueError(f"{name} has {node.size:,} rows; the limit is 1 to {MOST_SAMPLES:,}")
    return node


def read_shd(path: Path, binning: Binning) -> Spikes:
    import h5py  # slow to load, and only this format needs it

    binner = Binner((UNITS, 1, 1), binning.or_else(MILLISECONDS), bool(binning.milliseconds))
    try:
        with h5py.File(path, "r") as file:
            tables = [_table(file, name) for name in ("spikes/times", "spikes/units", "labels")]
            if len({len(table) for table in tables}) > 1 or tables[2].ndim != 1:
                raise ValueError("times, units and labels differ in length")
            for start in reading(range(0, len(tables[2]), _ROWS_AT_ONCE), path.name):
                rows = zip(*(table[start : start + _ROWS_AT_ONCE] for table in tables))
                for number, (times, units, label) in enumerate(rows, start):
                    if np.shape(times) != np.shape(units) or np.ndim(times) != 1:
                        raise ValueError(f"sample {number} has not one time for each unit")
                    events = np.empty(len(times), _SPIKE)
                    events["t"], events["x"] = np.rint(times.astype(np.float64) * 1e6), units
                    binner.add(events, label, f"sample {number}")
            return binner.samples()
    except (OSError, ValueError, TypeError, KeyError, RuntimeError) as error:
        raise UsageError(f"cannot read {path}: {error}") from None


def find(folder: Path, files: Sequence[Path]) -> Found | None:
    tables = [path for path in files if path.suffix.lower() in (".h5", ".hdf5")]
    paths = {
        split: only(
            folder,
            [path for path in tables if re.fullmatch(rf"(.*[-_.])?{split}", path.stem, re.I)],
            f"HDF5 files of {split} samples",
        )
        for split in SPLITS
    }
    present = {split: path for split, path in paths.items() if path}
    if not present:
        return None
    lacks = {split: f"shd_{split}.h5" for split in SPLITS if split not in present}
    notes = unused(folder, files, present.values(), ".h5", ".hdf5")

    def read(split: str, binning: Binning) -> Spikes:
        return read_shd(present[split], binning)

    return Found("SHD", CLASSES, read, lacks, True, notes=notes)
