"""Judging one layer's lists as sets, against the backend's own spikes and potentials."""

from __future__ import annotations

import math
from typing import Iterator

import numpy as np

from snnref.judge import Violation
from snnref.spec.sparse_lists import SpikeLists

#: The chance that a fair choice of survivors is called biased.
_FALSE_ALARM = 1e-9


def _first(output: str, wrong: np.ndarray, words: str, *arrays: np.ndarray) -> Iterator[Violation]:
    """``words`` is filled in with the first wrong element of each array."""
    for at in map(tuple, np.argwhere(wrong)[:1].tolist()):
        place = ", ".join(f"{axis} {k}" for axis, k in zip(("step", "sample", "neuron"), at))
        detail = words.format(*(array[at] for array in arrays))
        yield Violation("list", output, at, detail=f"at {place}, {detail}")


def judge_lists(
    lists: SpikeLists, fired: np.ndarray, v: np.ndarray, level: float | np.ndarray, survivors: str
) -> Iterator[Violation]:
    """What is wrong with well-formed lists. ``level`` is the second threshold."""
    sent = lists.spikes()
    extra, near = lists.listed() & ~sent, ~fired & (v.astype(np.float64) > level)
    yield from _first("indices", sent & ~fired, "a spike is listed that was not fired")
    yield from _first("indices", extra & fired, "a spike is listed as gradient-only")
    below = "a gradient-only entry has v = {:.9g}, not above the second threshold {:.9g}"
    yield from _first("indices", extra & ~near, below, v, np.broadcast_to(level, v.shape))

    room = np.full(fired.shape[:2], lists.capacity)
    groups = (("spikes", sent, fired), ("gradient-only neurons", extra, near))
    for group, (what, kept, due) in enumerate(groups):
        held, total, reported = kept.sum(2), due.sum(2), lists.dropped[..., group]
        words = f"{{}} of {{}} {what} are listed, with room for {{}}"
        yield from _first("counts", held != np.minimum(total, room), words, held, total, room)
        words = f"{{}} {what} were dropped, but the count is {{}}"
        yield from _first("dropped", reported != total - held, words, total - held, reported)
        rank = due.cumsum(2) - 1
        if survivors == "lowest":
            words = f"one of the {what} survives although a lower index was dropped"
            yield from _first("indices", kept & (rank >= held[..., None]), words)
        else:
            yield from _unfair(what, (rank * kept).sum(2), held, total)
        room = room - held


def _unfair(
    what: str, ranks: np.ndarray, held: np.ndarray, total: np.ndarray
) -> Iterator[Violation]:
    """A list's lean runs from -1, if it keeps its lowest candidates, to 1 for the highest."""
    chose = (held > 0) & (held < total)
    if chose.any():
        ranks, held, total = ranks[chose], held[chose], total[chose]
        lean = float(np.mean((2 * ranks / held - (total - 1)) / (total - held)))
        limit = math.sqrt(2 * math.log(2 / _FALSE_ALARM) / len(held))  # Hoeffding's inequality
        if abs(lean) > limit:
            detail = (
                f"the {what} that survive are not random: over {len(held):,} full lists they lean "
                f"{abs(lean):.2f} of the way to the {'highest' if lean > 0 else 'lowest'} indices, "
                f"and chance explains {limit:.2f}"
            )
            yield Violation("bias", "indices", (), lean, -limit, limit, detail)
