"""Sparse spike tensors: index lists of fixed capacity, and the tally of what did not fit."""

from __future__ import annotations

import dataclasses
from typing import Any, Mapping, Sequence

import numpy as np

from snnref.spec.errors import UsageError
from snnref.spec.network import whole
from snnref.spec.vocabulary import real_array

__all__ = ["Overflow", "SpikeLists", "SpikeOverflow"]

#: Indices and counts are 16 bits wide.
MOST_NEURONS = 0xFFFF
LIST_FIELDS = ("indices", "counts", "dropped")


class SpikeOverflow(RuntimeError):
    """A list was too short, and the caller had asked for that to be an error."""


def fold(key: Any, value: Any) -> np.ndarray:
    """Stir a number into a 32-bit key. The stirring is MurmurHash3's finaliser."""
    word = (np.asarray(key, np.int64) + value + 0x9E3779B9).astype(np.uint64) & np.uint64(2**32 - 1)
    for shift, factor in ((16, 0x85EBCA6B), (13, 0xC2B2AE35), (16, 1)):
        word = (word ^ word >> np.uint64(shift)) * np.uint64(factor) & np.uint64(2**32 - 1)
    return word.astype(np.int64)


def list_keys(key: int, steps: int, batch: int) -> np.ndarray:
    """The key of each list of a layer, [steps, batch]."""
    return fold(fold(key, np.arange(steps))[:, None], np.arange(batch))


def _survivors(
    candidates: np.ndarray, room: np.ndarray, keys: np.ndarray | None
) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """The row and neuron of each candidate that is kept, and each row's number of candidates."""
    rows, neurons = np.divmod(np.flatnonzero(candidates), candidates.shape[1])
    totals = np.bincount(rows, minlength=len(candidates))
    firsts = totals.cumsum() - totals
    kept = np.arange(len(rows)) - firsts[rows] < room[rows]
    if (
        keys is not None
    ):  # selection sampling: keep each with chance (room left) / (candidates left)
        room = room.copy()
        crowded = np.flatnonzero((totals > room) & (room > 0))
        for rank in range(totals[crowded].max(initial=0)):
            crowded = crowded[totals[crowded] > rank]
            at = firsts[crowded] + rank
            draw = fold(keys[crowded], neurons[at]) >> 16
            kept[at] = draw * (totals[crowded] - rank) >> 16 < room[crowded]
            room[crowded] -= kept[at]
    return rows[kept], neurons[kept], totals


@dataclasses.dataclass(frozen=True, eq=False)
class SpikeLists:
    """One list for each step and sample of a layer of ``size`` neurons.

    Attributes:
        indices: [T, B, capacity]. Spikes come first, then gradient-only neurons. The order within
            each group is free, and the slots after them may hold anything.
        counts: [T, B, 2]: where the spikes end, and where the gradient-only neurons end.
        dropped: [T, B, 2]: how many of each group did not fit.
    """

    indices: np.ndarray
    counts: np.ndarray
    dropped: np.ndarray
    size: int

    def __post_init__(self) -> None:
        if whole("the size of a layer", self.size) > MOST_NEURONS:
            raise UsageError(f"a list indexes at most {MOST_NEURONS:,} neurons, not {self.size:,}")
        for name in LIST_FIELDS:
            object.__setattr__(self, name, real_array(name, getattr(self, name)))

    @classmethod
    def of(cls, trace: Mapping[str, np.ndarray], size: int) -> SpikeLists:
        """The lists in one layer's trace."""
        return cls(trace["indices"], trace["counts"], trace["dropped"], size)

    @classmethod
    def from_dense(
        cls, spikes: Any, capacity: int | None = None, near: Any = None, keys: Any = None
    ) -> SpikeLists:
        """List ``spikes``, [T, B, N] of 0 and 1, and then the other neurons that ``near`` marks.

        The default capacity is the least that drops nothing. The lowest indices survive, unless
        there are ``keys``, [T, B], to seed a random choice.

        Examples:
            >>> lists = SpikeLists.from_dense([[[0, 1, 0, 1]]], 3, near=[[[1, 0, 1, 0]]])
            >>> [array[0, 0].tolist() for array in (lists.indices, lists.counts, lists.dropped)]
            [[1, 3, 0], [2, 3], [0, 1]]
        """
        groups = [_binary("spikes", spikes)]
        steps, batch, size = shape = groups[0].shape
        if near is not None:
            if np.shape(near) != shape:
                raise UsageError(f"near is {list(np.shape(near))}, but spikes is {list(shape)}")
            groups.append(_binary("near", near) & ~groups[0])
        limit = size if capacity is None else whole("a capacity", capacity)
        seeds = None if keys is None else np.broadcast_to(keys, (steps, batch)).ravel()
        counts, dropped = np.zeros((2, steps * batch, 2), np.int64)
        entries, used = [], np.zeros(steps * batch, np.int64)
        for group, members in enumerate(groups):
            rows, neurons, totals = _survivors(members.reshape(-1, size), limit - used, seeds)
            kept = np.minimum(totals, limit - used)
            entries.append(
                (rows, np.arange(len(rows)) + (used + kept - kept.cumsum())[rows], neurons)
            )
            used = used + kept
            counts[:, group:], dropped[:, group] = used[:, None], totals - kept
        indices = np.zeros((len(used), capacity or max(used.max(), 1)), np.uint16)
        for rows, slots, neurons in entries:
            indices[rows, slots] = neurons
        arrays = (array.reshape(steps, batch, -1) for array in (indices, counts, dropped))
        return cls.of(dict(zip(LIST_FIELDS, arrays)), size)

    @property
    def shape(self) -> tuple[int, ...]:
        """That of the dense tensor."""
        return (*self.indices.shape[:-1], self.size)

    @property
    def capacity(self) -> int:
        return int(self.indices.shape[-1])

    def spikes(self) -> np.ndarray:
        """The spikes that were kept, as [T, B, N] of bool."""
        return self._members(0)

    def listed(self) -> np.ndarray:
        """The neurons that receive a gradient: both groups."""
        return self._members(1)

    def _members(self, group: int) -> np.ndarray:
        used = np.arange(self.capacity) < self.counts[..., group, None]
        members = np.zeros(self.shape, bool)
        members[(*np.nonzero(used)[:-1], self.indices[used])] = True
        return members

    def flaw(self) -> tuple[str, str] | None:
        """The first field that makes these no lists at all, and what is wrong with it."""
        for name in LIST_FIELDS:
            array = getattr(self, name)
            if array.dtype.kind not in "iu" or array.ndim != 3:
                return name, f"must be integers of rank 3, not {array.dtype} {list(array.shape)}"
            if name != "indices" and array.shape != (*self.shape[:2], 2):
                return name, f"has shape {list(array.shape)}, not {[*self.shape[:2], 2]}"
        indices, counts = self.indices.astype(np.int64), self.counts.astype(np.int64)
        slots = np.arange(self.capacity)
        used = slots < counts[..., 1:]
        ordered = np.sort(np.where(used, indices, -1 - slots))
        steps = np.diff(counts, prepend=0, append=self.capacity)
        for name, wrong, values, words in (
            ("counts", steps < 0, counts[..., [0, 1, 1]], "the count {} is out of order or range"),
            ("dropped", self.dropped < 0, self.dropped, "the count {} is negative"),
            (
                "indices",
                used & ((indices < 0) | (indices >= self.size)),
                indices,
                "{} is out of range",
            ),
            ("indices", np.diff(ordered) == 0, ordered, "{} is listed twice"),
        ):
            for t, b, k in np.argwhere(wrong)[:1]:
                return name, f"at step {t}, sample {b}, {words.format(values[t, b, k])}"
        return None


def _binary(name: str, values: Any) -> np.ndarray:
    array = real_array(name, values)
    if array.ndim != 3 or not array.size or array.shape[2] > MOST_NEURONS:
        raise UsageError(
            f"{name} must be [steps, batch, 1 to {MOST_NEURONS:,} neurons], not {list(array.shape)}"
        )
    if array.dtype == bool:
        return array
    ones = array == 1
    if np.count_nonzero(ones) != np.count_nonzero(array != 0):
        other = array[~ones & (array != 0)][0]
        raise UsageError(f"a list holds no values, so {name} must be 0 or 1, not {other:g}")
    return ones


class Overflow:
    """A running count of entries. ``table`` has a row for the input and then one for each layer."""

    COLUMNS = ("spikes", "dropped_spikes", "gradient_only", "dropped_gradient_only")

    def __init__(self, layers: int) -> None:
        self.table = np.zeros((layers + 1, len(self.COLUMNS)), np.int64)

    @classmethod
    def of(cls, lists: Sequence[tuple[np.ndarray, np.ndarray]]) -> Overflow:
        """From the ``counts`` and ``dropped`` of the input and of each layer."""
        tally = cls(len(lists) - 1)
        for row, pair in zip(tally.table, lists):
            kept, dropped = (array.sum((0, 1), dtype=np.int64) for array in pair)
            row[0::2], row[1::2] = np.diff(kept, prepend=0) + dropped, dropped
        return tally

    @property
    def dropped_spikes(self) -> int:
        return int(self.table[:, 1].sum())

    @property
    def dropped_gradient_only(self) -> int:
        return int(self.table[:, 3].sum())

    @property
    def names(self) -> list[str]:
        return ["the input", *(f"layer {k}" for k in range(len(self.table) - 1))]

    def as_json(self) -> dict[str, Any]:
        """Totals, and the same for each of ``layers``. ``spikes`` includes the dropped ones."""

        def fields(row: np.ndarray) -> dict[str, Any]:
            share = float(row[1] / max(row[0], 1))
            return {**dict(zip(self.COLUMNS, row.tolist())), "dropped_share": share}

        layers = [{"name": name, **fields(row)} for name, row in zip(self.names, self.table)]
        return {**fields(self.table.sum(0)), "layers": layers}

    def __str__(self) -> str:
        losses = [
            f"{name} dropped {row[column + 1]:,} of {row[column]:,} {what}"
            for column, what in ((0, "spikes"), (2, "gradient-only entries"))
            for name, row in zip(self.names, self.table.tolist())
            if row[column + 1]
        ]
        return "; ".join(losses[:4] + ["and so on"] * (len(losses) > 4)) or "nothing was dropped"
