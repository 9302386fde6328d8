"""CIFAR-10's binary version (Krizhevsky, 2009): a label byte, then 3 x 32 x 32 pixel bytes."""

from __future__ import annotations

import re
from pathlib import Path
from typing import Sequence

import numpy as np

from snnref.data.dataset import Images
from snnref.data.events import Binning
from snnref.data.layout import Found, regular
from snnref.spec import UsageError

CLASSES, SHAPE, RECORD = 10, (3, 32, 32), 3073
BATCHES, BATCH_RECORDS = 5, 10_000
MAX_BYTES = 1 << 30
_NAMES = {"train": re.compile(r"data_batch_\d+\.bin"), "test": re.compile(r"test_batch\.bin")}
_WANTED = {"train": "data_batch_1.bin to data_batch_5.bin", "test": "test_batch.bin"}


def read_records(path: Path) -> np.ndarray:
    try:
        size = regular(path).stat().st_size
        if not 0 < size <= MAX_BYTES or size % RECORD:
            most = MAX_BYTES // RECORD
            raise ValueError(f"{size:,} bytes is not 1 to {most:,} records of {RECORD:,} bytes")
        records = np.fromfile(path, np.uint8).reshape(-1, RECORD)
        if records[:, 0].max() >= CLASSES:
            first = int((records[:, 0] >= CLASSES).argmax())
            raise ValueError(f"record {first} has the label {records[first, 0]}, not 0 to 9")
    except UsageError:
        raise
    except (OSError, ValueError) as error:
        raise UsageError(f"cannot read {path}: {error}") from None
    return records


def find(folder: Path, files: Sequence[Path]) -> Found | None:
    paths = {split: [p for p in files if name.fullmatch(p.name)] for split, name in _NAMES.items()}
    homes = {path.parent for found in paths.values() for path in found}
    if len(homes) > 1:
        raise UsageError(f"{folder} holds several copies of CIFAR-10: name one's folder")

    def read(split: str, _: Binning) -> Images:
        records = np.concatenate([read_records(folder / path) for path in paths[split]])
        return Images(records[:, 1:].reshape(-1, *SHAPE), records[:, 0])

    lacks = {split: _WANTED[split] for split, found in paths.items() if not found}
    notes = _missing_batches(folder, paths["train"]) if paths["train"] else ()
    return Found("CIFAR-10", CLASSES, read, lacks, notes=notes) if homes else None


def _missing_batches(folder: Path, paths: Sequence[Path]) -> tuple[str, ...]:
    """A smaller set in this format may have fewer batches, but no gap among them."""
    numbers = {int(path.stem.rpartition("_")[2]) for path in paths}
    missing = [number for number in range(1, BATCHES + 1) if number not in numbers]
    listed = ", ".join(f"data_batch_{number}.bin" for number in missing)
    published = regular(folder / paths[0]).stat().st_size == BATCH_RECORDS * RECORD
    if missing and (published or missing[0] < max(numbers)):
        raise UsageError(f"{folder} holds CIFAR-10 without {listed}")
    return (f"there is no {listed}",) if missing else ()
