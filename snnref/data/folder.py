"""Telling which data set a folder holds, and loading it."""

from __future__ import annotations

import os
from pathlib import Path

import numpy as np

from snnref.data import cifar, gesture, idx, nmnist, shd, tonic
from snnref.data.dataset import Dataset, Samples, hold_out
from snnref.data.events import Binning
from snnref.data.layout import SPLITS, Found, walk
from snnref.spec import UsageError
from snnref.spec.network import finite

_FINDERS = (
    idx.find,
    cifar.find,
    nmnist.find,
    shd.find,
    gesture.find,
    tonic.find_gestures,
    tonic.find,
)
_FORMATS = (
    "MNIST's IDX files, CIFAR-10's binary batches, N-MNIST's Train/<label>/*.bin, SHD's "
    "shd_train.h5, DVS-Gesture's trials, or event arrays as train/<label>/*.npy"
)
_ARCHIVES = (".zip", ".gz", ".tgz", ".tar")
_WORDS = {"train": "training", "test": "test"}


def identify(folder: str | os.PathLike[str]) -> Found:
    root = Path(folder)
    if not os.path.isdir(root):
        raise UsageError(
            f"{root} {'is not a folder' if os.path.exists(root) else 'does not exist'}"
        )
    files = walk(root)
    found = [each for each in (find(root, files) for find in _FINDERS) if each]
    if len(found) > 1:
        names = " and ".join(each.name for each in found)
        raise UsageError(f"{root} holds {names}: name one's folder")
    if found:
        return found[0]
    if any(path.name == "data_batch_1" for path in files):
        raise UsageError(
            f"{root} holds CIFAR-10's pickles, which are never loaded: get its binary version"
        )
    packed = [path for path in files if path.suffix.lower() in _ARCHIVES]
    hint = f". Unpack {packed[0]} if it holds one" if packed else ""
    raise UsageError(f"{root} holds no data set: looked for {_FORMATS}{hint}")


def _strays(found: Found, *splits: Samples) -> tuple[str, ...]:
    """A note on a label far beyond the others, as a damaged byte makes."""
    labels = np.unique(np.concatenate([split.labels for split in splits]))
    if labels[-1] < max(found.classes, 2 * len(labels)):
        return ()
    return (f"the labels reach {labels[-1]}, but only {len(labels)} occur; is a label damaged?",)


def read(found: Found, source: object, binning: Binning, held_out: float | None = None) -> Dataset:
    """Read what :func:`identify` found in ``source``. See :func:`load`."""
    if held_out is not None and not 0 < finite("the share to hold out", held_out) < 1:
        raise UsageError(f"the share to hold out is between 0 and 1, not {held_out!r}")
    if not found.events and (binning.milliseconds or binning.side):
        raise UsageError(f"a duration or resolution is for event data, not {found.name}")
    present = [split for split in SPLITS if split not in found.lacks]
    if not present or (found.lacks and held_out is None):
        missing = " and no ".join(f"{_WORDS[s]} split ({what})" for s, what in found.lacks.items())
        hint = ". Add it, or pass --hold-out 0.2 to divide the other split" if present else ""
        raise UsageError(f"{source} holds {found.name} with no {missing}{hint}")
    if held_out is None:
        train, test = (found.read(split, binning) for split in SPLITS)
        notes = (*found.notes, *_strays(found, train, test))
        return Dataset(found.name, train, test, found.classes, notes)
    whole = found.read(present[0], binning)
    train, test = hold_out(whole, held_out)
    note = (
        f"the {_WORDS[present[0]]} split was divided: {len(train):,} samples train, and "
        f"{len(test):,} are held out to test"
    )
    notes = (note, *found.notes, *whole.notes, *_strays(found, train, test))
    return Dataset(found.name, train, test, found.classes, notes)


def load(
    folder: str | os.PathLike[str], binning: Binning | None = None, held_out: float | None = None
) -> Dataset:
    """Load the data set in a folder, whichever of the known formats it has.

    Args:
        binning: for event data. The default is 100 steps over the data set's usual duration.
        held_out: test on this share of the training split, or of the only split, instead.
    """
    return read(identify(folder), folder, binning or Binning(), held_out)
