"""A run's whole state in one npz file, replaced atomically. Nothing in it is pickled."""

from __future__ import annotations

import dataclasses
import math
from pathlib import Path
from typing import Any, Iterator, Mapping

import numpy as np

from snnref.files.npz import read_npz, write_npz
from snnref.spec import UsageError
from snnref.trainer import Trainer
from snnref.training.history import History, tallies

VERSION = 1
_SERIES = {"losses": "f", "correct": "i", "sizes": "i"}
_EPOCH = {"epoch", "steps", "loss", "train_accuracy", "test_accuracy"}
#: What a checkpoint means by leaving an option out.
_UNSAID = {"standardise": False}


def save(path: Path, identity: Mapping[str, Any], trainer: Trainer, history: History) -> None:
    """``identity`` is what a run must share with this one to resume it."""
    overflow = {phase: tally.table.tolist() for phase, tally in tallies(trainer).items()}
    rest = {field.name: getattr(history, field.name) for field in dataclasses.fields(history)}
    series = {
        f"history/{name}": np.array(rest.pop(name), f"{kind}8") for name, kind in _SERIES.items()
    }
    meta = {"checkpoint": VERSION, "run": identity, "history": rest, "overflow": overflow}
    write_npz(path, {**trainer.state(), **series}, meta)


def restore(path: Path, identity: Mapping[str, Any], trainer: Trainer, steps: int) -> History:
    """Load the trainer from a checkpoint of this run, whose epochs have ``steps`` steps."""
    if not path.is_file():
        raise UsageError(f"cannot resume from {path}: it is not a regular file")
    arrays, meta = read_npz(path)
    try:
        if "checkpoint" not in meta:
            raise ValueError("it is no checkpoint of `snnref train`")
        if meta["checkpoint"] != VERSION:
            raise ValueError(f"its version is {meta['checkpoint']!r}; this snnref reads {VERSION}")
        for name, theirs, ours in _differences("", {**_UNSAID, **meta["run"]}, identity):
            hint = " (the files, duration, resolution or held-out share differ)"
            raise ValueError(
                f"it belongs to another run, where {name} is {theirs}, not {ours}"
                f"{hint if name.startswith('data.') else ''}. "
                "Repeat that run's options, or name another file"
            )
        series = {name: arrays.pop(f"history/{name}") for name in _SERIES}
        history = History(**meta["history"], **{k: v.tolist() for k, v in series.items()})
        _verify(history, series, steps)
        trainer.load_state(arrays)
        for phase, tally in tallies(trainer).items():
            tally.table[:] = np.array(meta["overflow"][phase], np.int64).reshape(tally.table.shape)
    except (KeyError, TypeError, AttributeError, OverflowError) as error:
        raise UsageError(f"cannot resume from {path}: it is damaged ({error!r})") from None
    except ValueError as error:
        raise UsageError(f"cannot resume from {path}: {error}") from None
    return history


def _differences(name: str, theirs: Any, ours: Any) -> Iterator[tuple[str, Any, Any]]:
    if isinstance(theirs, list) and isinstance(ours, list) and len(theirs) != len(ours):
        yield f"the length of {name}", len(theirs), len(ours)
    elif isinstance(theirs, list) and isinstance(ours, list):
        for index, pair in enumerate(zip(theirs, ours)):
            yield from _differences(f"{name}[{index}]", *pair)
    elif isinstance(theirs, dict) and isinstance(ours, dict):
        for key in {**ours, **theirs}:
            yield from _differences(f"{name}.{key}".lstrip("."), theirs.get(key), ours.get(key))
    elif theirs != ours:
        yield name, theirs, ours


def _verify(history: History, series: Mapping[str, np.ndarray], steps: int) -> None:
    taken = len(history.losses)
    numbers = [history.seconds, history.skipped]
    sound = (
        all((series[k].shape, series[k].dtype.kind) == ((taken,), _SERIES[k]) for k in _SERIES)
        and all(size > 0 for size in history.sizes)
        and all(0 <= number < math.inf for number in numbers)
        and all(set(epoch) == _EPOCH for epoch in history.epochs)
        and all(isinstance(v, (int, float)) for epoch in history.epochs for v in epoch.values())
        and all(epoch["steps"] == n * steps for n, epoch in enumerate(history.epochs, 1))
        and 0 <= taken - history.epoch_start <= steps
    )
    if not sound:
        raise ValueError("its history is damaged")
