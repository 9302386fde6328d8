"""MNIST's IDX files, gzipped or not."""

from __future__ import annotations

import gzip
import math
import re
import struct
import zlib
from pathlib import Path
from typing import Sequence

import numpy as np

from snnref.data.dataset import Images
from snnref.data.events import Binning
from snnref.data.layout import SPLITS, Found, only
from snnref.spec import UsageError

MAX_BYTES = 1 << 30
_NAME = re.compile(r"(?!\.).*idx\d[-._]ubyte(\.gz)?", re.IGNORECASE)
_PREFIXES = {"train": ("train",), "test": ("t10k", "test")}
_PARTS = {"images": 3, "labels": 1}


def find_files(folder: Path) -> list[Path]:
    return sorted(
        path for path in folder.rglob("*") if _NAME.fullmatch(path.name) and path.is_file()
    )


def read_idx(path: Path) -> np.ndarray:
    """An array of unsigned bytes, of at most ``MAX_BYTES``."""
    try:
        with open(path, "rb") as raw:
            stream = gzip.GzipFile(fileobj=raw) if raw.peek(2)[:2] == b"\x1f\x8b" else raw
            magic = stream.read(4)
            if len(magic) < 4 or magic[:3] != b"\0\0\x08" or not 1 <= magic[3] <= 4:
                raise ValueError("it does not start as an IDX file of bytes does")
            if f"idx{magic[3]}" not in path.name.lower() and _NAME.fullmatch(path.name):
                raise ValueError(f"its header gives {magic[3]} dimensions, unlike its name")
            shape = struct.unpack(f">{magic[3]}I", stream.read(4 * magic[3]))
            size = math.prod(shape)
            if not 0 < size <= MAX_BYTES:
                raise ValueError(
                    f"its header gives {size:,} values; the limit is 1 to {MAX_BYTES:,}"
                )
            content = stream.read(size + 1)
            if len(content) != size:
                found = "more" if len(content) > size else f"only {len(content):,}"
                raise ValueError(f"its header gives {size:,} values, but it holds {found}")
    except (OSError, EOFError, ValueError, struct.error, zlib.error) as error:
        raise UsageError(f"cannot read {path}: {error}") from None
    return np.frombuffer(content, np.uint8).reshape(shape)


def find(folder: Path, files: Sequence[Path]) -> Found | None:
    """MNIST, or anything under its file names: Fashion-MNIST, KMNIST, one EMNIST split."""
    named = [path for path in files if _NAME.fullmatch(path.name)]
    nearest = min((len(path.parts) for path in named), default=0)
    # A data set in the very folder that was named is the one that is meant.
    below = sorted({path.parent for path in named if len(path.parts) > 1 == nearest})
    named = [path for path in named if path.parent not in below]
    notes = tuple(f"left out the IDX files in {place}" for place in below)
    paths: dict[str, list[Path]] = {split: [] for split in SPLITS}
    lacks: dict[str, str] = {}
    for split, prefixes in _PREFIXES.items():
        missing = []
        for part, rank in _PARTS.items():
            pattern = re.compile(rf"(.*[-_])?({'|'.join(prefixes)})[-_.]{part}[-_.]", re.IGNORECASE)
            path = only(folder, [p for p in named if pattern.match(p.name)], f"files of {part}")
            if path:
                paths[split].append(path)
            else:
                missing.append(f"{prefixes[0]}-{part}-idx{rank}-ubyte[.gz]")
        if missing:
            lacks[split] = ", ".join(missing)

    def read(split: str, _: Binning) -> Images:
        images, labels = map(read_idx, paths[split])
        if images.ndim != 3 or labels.shape != images.shape[:1]:
            raise UsageError(
                f"{paths[split][0]} holds images of {list(images.shape)}, but "
                f"{paths[split][1].name} holds labels of {list(labels.shape)}"
            )
        return Images(images[:, None], labels)

    return (
        Found("MNIST-format images", 10, read, lacks, notes=notes) if any(paths.values()) else None
    )
