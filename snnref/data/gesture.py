"""DVS128 Gesture (Amir et al., 2017), as IBM released it: AEDAT 3.1 trials with label tables."""

from __future__ import annotations

import contextlib
import functools
import re
import struct
from pathlib import Path
from typing import Iterator, Sequence

import numpy as np

from snnref.data.dataset import Spikes
from snnref.data.events import EVENT, Binner, Binning
from snnref.data.layout import SPLITS, Found, only, reading, regular
from snnref.files import text
from snnref.files.npz import reading_errors
from snnref.spec import UsageError

NAME, CLASSES, SENSOR = "DVS-Gesture", 11, (128, 128, 2)
#: By default the first 1.5 s of a gesture are used, at 32 x 32 pixels.
MILLISECONDS, SIDE = 1500.0, 32
MAX_BYTES, MAX_TEXT_BYTES = 1 << 31, 1 << 20

#: A packet's type, source, event size, timestamp offset, overflow, capacity, events, valid events.
_PACKET = struct.Struct("<HHIIIIII")
_POLARITY = 1
_COLUMNS = ("class", "starttime_usec", "endtime_usec")
_END = b"#!END-HEADER\r\n"


def _content(path: Path, limit: int) -> bytes:
    size = regular(path).stat().st_size
    if size > limit:
        raise ValueError(f"it has {size:,} bytes, and the limit is {limit:,}")
    return path.read_bytes()


def read_aedat(path: Path) -> np.ndarray:
    """The valid polarity events of an AEDAT 3.1 file, with the fields x, y, t and p."""
    try:
        content = _content(path, MAX_BYTES)
        end = content.find(_END)
        if not content.startswith(b"#!AER-DAT3.1") or end < 0:
            raise ValueError("it has no AEDAT 3.1 header")
        at, packets, epochs = end + len(_END), [np.zeros(0, "<u4")], [0]
        while at < len(content):
            if at + _PACKET.size > len(content):
                raise ValueError("it ends inside a packet's header")
            kind, _, size, _, overflow, capacity, count, _ = _PACKET.unpack_from(content, at)
            at += _PACKET.size
            if count > capacity or at + size * capacity > len(content):
                raise ValueError(f"the packet at byte {at - _PACKET.size:,} is cut short")
            if kind == _POLARITY:
                if size != 8:
                    raise ValueError(f"a polarity event has 8 bytes, not {size}")
                packets.append(np.frombuffer(content, "<u4", 2 * count, at))
                epochs.append(overflow << 31)
            at += size * capacity
    except UsageError:
        raise
    except (OSError, ValueError) as error:
        raise UsageError(f"cannot read {path}: {error}") from None
    data, stamps = np.concatenate(packets).reshape(-1, 2).T
    events = np.empty(len(data), EVENT)
    events["x"], events["y"], events["p"] = data >> 17, data >> 2 & 0x7FFF, data >> 1 & 1
    events["t"] = np.repeat(np.array(epochs, np.int64), [len(p) // 2 for p in packets]) + stamps
    return events[data & 1 == 1]


@contextlib.contextmanager
def _text(path: Path) -> Iterator[None]:
    regular(path)
    with reading_errors(path):
        if path.stat().st_size > MAX_TEXT_BYTES:
            raise ValueError(f"it has over {MAX_TEXT_BYTES:,} bytes")
        yield


def _lines(path: Path) -> list[str]:
    with _text(path), text.lines_of(path) as lines:
        return [line.strip() for line in lines if line.strip()]


def read_gestures(path: Path) -> list[tuple[int, int, int]]:
    """Each gesture's label from 0, and its start and end in microseconds."""
    gestures = []
    if not _lines(path)[:1]:
        raise UsageError(f"cannot read {path}: it lists no gestures")
    with _text(path):
        first = text.find_start(path, lambda cell: cell.lower() in _COLUMNS)
        header = [cell.lower() for cell in first.header]
        order = [header.index(name) for name in _COLUMNS] if {*_COLUMNS} <= {*header} else []
        for line, row in text.Rows(path, first):
            try:
                cells = [row[k] for k in order] or [cell for cell in row if cell.strip()]
                label, start, end = map(_whole, cells)
            except (ValueError, IndexError):
                label = start = end = 0
            if not 1 <= label <= CLASSES or not 0 <= start < end < 1 << 62:
                wanted = f"class (1 to {CLASSES}),startTime_usec,endTime_usec"
                raise ValueError(f"row {line} is not {wanted}")
            gestures.append((label - 1, start, end))
        if not gestures:
            raise ValueError("it lists no gestures")
    return gestures


def _whole(cell: str) -> int:
    """Not a time that a spreadsheet has rounded to 8.0E+07."""
    return int(re.sub(r"[.,]00?$", "", cell.strip()))


def _read(lists: dict[str, Path], split: str, binning: Binning) -> Spikes:
    binner, listing = Binner(SENSOR, binning.or_else(MILLISECONDS, SIDE)), lists[split]
    for name in reading(_lines(listing), split):
        if Path(name).name != name or not name.endswith(".aedat") or "\0" in name:
            raise UsageError(f"{listing} lists {name!r}, which is no .aedat file beside it")
        trial = listing.with_name(name)
        gestures = read_gestures(trial.with_name(f"{trial.stem}_labels.csv"))
        events = read_aedat(trial)
        times = events["t"].copy()
        for label, start, end in gestures:
            part = events[(times >= start) & (times < end)]
            part["t"] -= start
            binner.add(part, label, trial)
    if not binner.labels:
        raise UsageError(f"{listing} lists no trials")
    return binner.samples()


def find(folder: Path, files: Sequence[Path]) -> Found | None:
    names = {split: f"trials_to_{split}.txt" for split in SPLITS}
    paths = {
        split: only(folder, [path for path in files if path.name == name], "lists of trials")
        for split, name in names.items()
    }
    lists = {split: path for split, path in paths.items() if path}
    if not lists and not any(path.suffix == ".aedat" for path in files):
        return None
    lacks = {split: name for split, name in names.items() if split not in lists}
    return Found(NAME, CLASSES, functools.partial(_read, lists), lacks, True, SIDE)
