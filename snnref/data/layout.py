"""What a format's reader finds in a folder, and how splits are told apart."""

from __future__ import annotations

import os
from pathlib import Path
from typing import Callable, Iterable, Iterator, Mapping, NamedTuple, Sequence, TypeVar

from tqdm import tqdm

from snnref.data.dataset import Samples
from snnref.data.events import Binning
from snnref.spec import UsageError

SPLITS = ("train", "test")
#: How many folders down a data set's files are looked for, and how many entries are looked at.
DEPTH, MOST_ENTRIES = 4, 1_000_000

Item = TypeVar("Item")


class Found(NamedTuple):
    """A data set in a folder. Only its file names have been read."""

    name: str
    classes: int  #: that the format has, whichever labels occur
    read: Callable[[str, Binning], Samples]  #: one split
    lacks: Mapping[str, str]  #: for each split that cannot be read, what is missing
    events: bool = False
    #: the side that a camera's picture shrinks to unless the user or the network says otherwise
    side: int | None = None
    notes: tuple[str, ...] = ()  #: on files that are missing, or that were left out


def walk(folder: Path) -> list[Path]:
    """The files in a folder, through links too, without hidden ones. Paths are relative to it."""
    files, seen, entries = [], set(), 0

    def refuse(error: OSError) -> None:
        inside = {part.lower() for part in Path(error.filename).parts[-2:]}.intersection(SPLITS)
        if error.filename == str(folder) or inside:
            raise UsageError(f"cannot read {error.filename}: {error.strerror}")

    for parent, folders, names in os.walk(folder, onerror=refuse, followlinks=True):
        place, real = Path(parent).relative_to(folder), os.path.realpath(parent)
        entries += len(folders) + len(names)
        if entries > MOST_ENTRIES:
            raise UsageError(f"{folder} holds over {MOST_ENTRIES:,} files: name the data's folder")
        fresh = real not in seen
        seen.add(real)
        deeper = fresh and len(place.parts) < DEPTH
        folders[:] = sorted(n for n in folders if deeper and n[0] != "." and n != "__MACOSX")
        files += [place / name for name in sorted(names) if fresh and not name.startswith(".")]
    return files


def only(folder: Path, files: Sequence[Path], what: str) -> Path | None:
    """The one file for a purpose. Copies side by side, such as x and x.gz, count as one."""
    kinds = sorted({(path.parent, path.name.partition(".")[0]) for path in files})
    if len(kinds) > 1:
        first, second = (parent / stem for parent, stem in kinds[:2])
        raise UsageError(f"{folder} holds several {what} ({first}, {second}): name one's folder")
    return regular(folder / min(files)) if files else None


def regular(path: Path) -> Path:
    """Refuse what could block a reader for ever, such as a pipe."""
    if not path.is_file():
        raise UsageError(f"cannot read {path}: it is not a regular file")
    return path


def by_label(folder: Path, files: Iterable[Path], suffix: str) -> dict[str, list[tuple[Path, int]]]:
    """Each split's files and labels, from paths that end in ``<split>/<label>/*<suffix>``."""
    found: dict[str, list[tuple[Path, int]]] = {}
    homes, astray = set(), []
    above = folder.resolve().name
    for path in files:
        if path.suffix.lower() == suffix and len(path.parts) > 1:
            *home, split, label, _ = above, *path.parts
            if split.lower() in SPLITS and label.isdecimal() and len(label) < 10:
                found.setdefault(split.lower(), []).append((folder / path, int(label)))
                twice = len(home) > 1 and home[-1].lower() == split.lower()  # as zips unpack
                homes.add(Path(*home[1 : len(home) - twice]))
            elif {part.lower() for part in (above, *path.parts[-4:-1])}.intersection(SPLITS):
                astray.append(path)
    if len(homes) > 1:
        first, second = sorted(homes)[:2]
        raise UsageError(f"{folder} holds several data sets ({first}, {second}): name one's folder")
    if found and astray:
        raise UsageError(
            f"{folder / astray[0]} is not in <split>/<label>/, where a label is a number from 0: "
            "number its class's folder, or move it away"
        )
    return found


def unused(
    folder: Path, files: Iterable[Path], taken: Iterable[Path], *suffixes: str
) -> tuple[str, ...]:
    """A note on the files that are of a data set's kind, but no part of it."""
    used = set(taken)
    left = [p for p in files if p.suffix.lower() in suffixes and folder / p not in used]
    more = f" and {len(left) - 1:,} more such files" if len(left) > 1 else ""
    return (f"left out {left[0]}{more}",) if left else ()


def reading(items: Sequence[Item], split: str) -> Iterator[Item]:
    """The items, with a progress bar on a terminal if they take a while."""
    with tqdm(items, f"reading {split}", leave=False, disable=None, delay=1) as bar:
        yield from bar
