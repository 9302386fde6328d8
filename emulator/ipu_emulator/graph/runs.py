"""Arithmetic on runs: stretches of consecutive elements, held as arrays of starts and lengths.

Variables lie in one address space in order of creation, with a gap between them, so a run never
spans two. Runs count in elements from address zero, or in bytes once they are scaled.
"""

from __future__ import annotations

from typing import Any, NamedTuple, Sequence

import numpy as np

Array = Any  # np.ndarray; its type parameters differ between the NumPy versions supported


class Runs(NamedTuple):
    starts: Array
    lengths: Array

    def scaled(self, itemsize: int) -> Runs:
        return Runs(self.starts * itemsize, self.lengths * itemsize)

    def take(self, which: Array) -> Runs:
        return Runs(self.starts[which], self.lengths[which])


def integers(values: Any) -> Array:
    return np.asarray(values, dtype=np.int64)


def offsets(counts: Array) -> Array:
    """Where each group begins if groups of these sizes are laid end to end, and then the total."""
    out = np.zeros(len(counts) + 1, dtype=np.int64)
    np.cumsum(counts, out=out[1:])
    return out


def join(parts: Sequence[Runs]) -> Runs:
    if not parts:
        return Runs(integers([]), integers([]))
    return Runs(*(np.concatenate(column) for column in zip(*parts)))


def expand(starts: Array, counts: Array) -> Array:
    """All the ranges ``start, ..., start + count - 1``, end to end."""
    firsts = offsets(counts)
    return np.repeat(starts - firsts[:-1], counts) + np.arange(firsts[-1])


def coalesce(runs: Runs) -> Runs:
    """Merge each run into the one before it where it carries straight on."""
    starts, lengths = runs
    if len(starts) < 2:
        return runs
    breaks = starts[1:] != starts[:-1] + lengths[:-1]
    if breaks.all():
        return runs
    heads = np.flatnonzero(np.concatenate(([True], breaks)))
    return Runs(starts[heads], np.add.reduceat(lengths, heads))


def select(source: Runs, begins: Array, lengths: Array) -> tuple[Runs, Array]:
    """The runs under each range of ``source``'s elements, and how many runs each range has."""
    if len(source.starts) == 1:
        kept = lengths > 0
        return Runs(begins[kept] + source.starts[0], lengths[kept]), kept.astype(np.int64)
    bounds = offsets(source.lengths)
    ends = begins + lengths
    first = np.searchsorted(bounds, begins, "right") - 1
    counts = np.where(lengths > 0, np.searchsorted(bounds, ends, "left") - first, 0)
    which = expand(first, counts)
    low = np.maximum(bounds[which], np.repeat(begins, counts))
    high = np.minimum(bounds[which + 1], np.repeat(ends, counts))
    return Runs(source.starts[which] + low - bounds[which], high - low), counts


def union(runs: Runs) -> Runs:
    """The same elements, sorted and each only once."""
    if len(runs.starts) < 2:
        return runs
    order = np.argsort(runs.starts, kind="stable")
    starts = runs.starts[order]
    reach = np.maximum.accumulate(starts + runs.lengths[order])
    heads = np.flatnonzero(np.concatenate(([True], starts[1:] > reach[:-1])))
    return Runs(starts[heads], reach[np.append(heads[1:] - 1, -1)] - starts[heads])


def first_overlap(writes: Runs, reads: Runs) -> tuple[int, int, int] | None:
    """An element that two writes share, or a write and a read, with the positions of both runs.

    The reads are numbered after the writes.
    """
    if not len(writes.starts):
        return None
    order = np.argsort(writes.starts, kind="stable")
    starts = writes.starts[order]
    ends = starts + writes.lengths[order]
    clash = starts[1:] < ends[:-1]
    if clash.any():
        k = int(clash.argmax())
        return int(starts[k + 1]), int(order[k]), int(order[k + 1])
    after = np.minimum(np.searchsorted(ends, reads.starts, "right"), len(ends) - 1)
    clash = (ends[after] > reads.starts) & (starts[after] < reads.starts + reads.lengths)
    if clash.any():
        k = int(clash.argmax())
        return int(max(starts[after[k]], reads.starts[k])), int(order[after[k]]), len(order) + k
    return None
