"""Cases whose input currents come from real images or event streams."""

from __future__ import annotations

import os
from pathlib import Path

import numpy as np

from snnref.cases import sizes
from snnref.cases.case import Array, Case, Setup
from snnref.cases.draft import Draft
from snnref.cases.integer.draft import IntegerDraft
from snnref.data import idx, nmnist
from snnref.spec import UsageError

NEURONS = 1000


def load_stimuli(folder: str | os.PathLike[str], seed: int) -> dict[str, Array]:
    """Named stimuli of shape [steps, batch, inputs]. Every data file in the folder is checked."""
    root, rng = Path(folder), np.random.default_rng(seed)
    if not root.is_dir():
        raise UsageError(f"{root} is not a folder")
    images = [array for array in map(idx.read_idx, idx.find_files(root)) if array.ndim > 1]
    if images:
        pixels = images[0][rng.integers(len(images[0]), size=4)].reshape(4, -1) / 255
        return {
            "mnist-static": np.broadcast_to(pixels[:2], (25, *pixels[:2].shape)),
            "mnist-rate-coded": rng.random((25, *pixels[2:].shape)) < pixels[2:],
        }
    recordings = nmnist.find_files(root)
    if not recordings:
        raise UsageError(
            f"{root} holds neither MNIST images (*idx3-ubyte[.gz]) nor N-MNIST (*.bin)"
        )
    for path in recordings:
        nmnist.read_events(path)
    chosen = (recordings[k] for k in rng.integers(len(recordings), size=2))
    return {
        "n-mnist": np.stack([nmnist.binned(nmnist.read_events(p), 60, 5000) for p in chosen], 1)
    }


def real_case(setup: Setup, name: str, stimulus: Array, seed: int) -> Case:
    """A layer behind a random dense projection of the stimulus."""

    shape = sizes.fitted(setup, (*stimulus.shape[:2], NEURONS))
    stimulus = stimulus[np.ix_(*(np.arange(n) % own for n, own in zip(shape, stimulus.shape[:2])))]
    with np.errstate(all="ignore"):
        if setup.names.integer:
            whole = IntegerDraft(setup, {}, shape, seed)
            whole.fill()
            currents = stimulus @ whole.rng.normal(0.02, 1, (stimulus.shape[2], shape[2]))
            span = whole.spans["x"]
            whole.wanted["x"] = span.clip(span.top / 3 * currents / (currents.std() or 1))
            return whole.case(name)
        draft = Draft(setup, {}, shape, seed)
        draft.fill()
        currents = stimulus @ draft.rng.normal(0.02, 1, (stimulus.shape[2], shape[2]))
        draft.wanted["x"] = 2.5 * draft.unit * currents / (currents.std() or 1)
        return draft.case(name)
