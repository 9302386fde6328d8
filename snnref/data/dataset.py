"""Labelled samples in memory, kept compact, and cut into batches without fresh allocations."""

from __future__ import annotations

import abc
import dataclasses
import hashlib
import math
from typing import Any, Sequence

import numpy as np

from snnref.spec import UsageError
from snnref.spec.vocabulary import real_array

Array = np.ndarray

MOST_CLASSES = 1 << 16
#: The most elements in one batch, over all its steps.
MOST_BATCH_ELEMENTS = 1 << 30


class Samples(abc.ABC):
    """One split of a data set.

    Attributes:
        shape: of one sample at one step.
        steps: how long a sample lasts, or ``None`` if it is the same at every step.
        notes: what was left out in reading them.
    """

    notes: tuple[str, ...] = ()

    def __init__(self, labels: Any, count: int, shape: Sequence[int], steps: int | None) -> None:
        labels = real_array("labels", labels)
        if not count:
            raise UsageError("there are no samples")
        if labels.shape != (count,) or labels.dtype.kind not in "iu":
            found = f"{labels.dtype} {list(labels.shape)}"
            raise UsageError(f"{count:,} samples need as many whole numbers as labels, not {found}")
        if labels.min() < 0 or int(labels.max()) >= MOST_CLASSES:
            found = f"{labels.min()} to {labels.max()}"
            raise UsageError(f"labels are from 0 to {MOST_CLASSES - 1}, not from {found}")
        self.labels, self.shape, self.steps = labels.astype(np.int64), tuple(shape), steps
        self._buffer = np.zeros(0, np.float32)

    def __len__(self) -> int:
        return len(self.labels)

    @abc.abstractmethod
    def batch(self, chosen: Array, dtype: Any = np.float32) -> Array:
        """The chosen samples, [B, ...] or [T, B, ...]. The next call overwrites the array."""

    @abc.abstractmethod
    def subset(self, chosen: Array) -> Samples:
        """A copy that holds only the chosen samples."""

    @abc.abstractmethod
    def _content(self) -> tuple[Array, ...]:
        """The arrays that define the samples."""

    def digest(self) -> str:
        """Equal for equal samples and labels, wherever they were read from."""
        digest = hashlib.sha256(repr((self.shape, self.steps)).encode())
        for array in (self.labels, *self._content()):
            digest.update(np.ascontiguousarray(array).data)
        return digest.hexdigest()

    def _room(self, dtype: Any, *shape: int) -> Array:
        size = math.prod(shape)
        if size > MOST_BATCH_ELEMENTS:
            raise UsageError(
                f"a batch of {list(shape)} has over {MOST_BATCH_ELEMENTS:,} elements: "
                "use a smaller batch or fewer steps"
            )
        if size > len(self._buffer) or dtype != self._buffer.dtype:
            self._buffer = np.zeros(size, dtype)
        return self._buffer[:size].reshape(shape)


class Images(Samples):
    """Static samples, [count, ...]. Bytes are scaled to [0, 1]; other values are used as given."""

    def __init__(self, pixels: Any, labels: Any) -> None:
        pixels = real_array("pixels", pixels)
        if pixels.ndim < 2:
            raise UsageError(f"pixels must have shape [samples, ...], not {list(pixels.shape)}")
        super().__init__(labels, len(pixels), pixels.shape[1:], None)
        in_bytes = pixels.dtype == np.uint8
        self.pixels = np.ascontiguousarray(pixels, None if in_bytes else np.float32)
        self._white = np.float32(255 if in_bytes else 1)
        if not in_bytes and not np.isfinite(self.pixels).all():
            raise UsageError("pixels hold NaN or infinity")

    def batch(self, chosen: Array, dtype: Any = np.float32) -> Array:
        room = self._room(dtype, len(chosen), *self.shape)
        np.copyto(room, self.pixels.take(chosen, 0))
        room /= self._white
        return room

    def subset(self, chosen: Array) -> Images:
        return Images(self.pixels[chosen], self.labels[chosen])

    def _content(self) -> tuple[Array, ...]:
        return (self.pixels,)


class Spikes(Samples):
    """Binary sequences. Each is the sorted positions of its ones in a flat [steps, *shape]."""

    def __init__(
        self, ones: Sequence[Array], labels: Any, shape: Sequence[int], steps: int
    ) -> None:
        super().__init__(labels, len(ones), shape, steps)
        self.ones, self._steps = list(ones), steps
        self._lit = np.zeros(0, np.intp)

    def batch(self, chosen: Array, dtype: Any = np.float32) -> Array:
        self._buffer[self._lit] = 0  # far cheaper than clearing all of it
        room, width = (
            self._room(dtype, self._steps, len(chosen), *self.shape),
            math.prod(self.shape),
        )
        parts = [self.ones[k] for k in chosen]
        places = np.concatenate(parts)
        places += places // width * ((len(chosen) - 1) * width)
        places += np.repeat(np.arange(len(parts), dtype=np.int32) * width, list(map(len, parts)))
        self._lit = places.astype(np.intp)
        self._buffer[self._lit] = 1
        return room

    def subset(self, chosen: Array) -> Spikes:
        return Spikes([self.ones[k] for k in chosen], self.labels[chosen], self.shape, self._steps)

    def _content(self) -> tuple[Array, ...]:
        return (np.array(list(map(len, self.ones)), np.int64), *self.ones)


@dataclasses.dataclass(frozen=True)
class Dataset:
    """Samples to train on and samples to test on.

    Attributes:
        classes: by default, one more than the highest label.
        notes: what a reader of the results should know about the data.
    """

    name: str
    train: Samples
    test: Samples
    classes: int = 0
    notes: tuple[str, ...] = ()

    def __post_init__(self) -> None:
        first, second = (
            list(part.shape) if part.steps is None else [part.steps, *part.shape]
            for part in (self.train, self.test)
        )
        if first != second:
            raise UsageError(f"{self.name}: training samples are {first}, test samples {second}")
        object.__setattr__(self, "classes", max(self.classes, self.labelled))
        own = [f"in training, {note}" for note in self.train.notes]
        own += [f"in testing, {note}" for note in self.test.notes]
        object.__setattr__(self, "notes", tuple(dict.fromkeys((*self.notes, *own))))

    def digests(self) -> dict[str, str]:
        """Each split's, short enough to read."""
        return {"train": self.train.digest()[:16], "test": self.test.digest()[:16]}

    @property
    def labelled(self) -> int:
        """One more than the highest label."""
        return 1 + max(int(part.labels.max()) for part in (self.train, self.test))


def hold_out(samples: Samples, share: float) -> tuple[Samples, Samples]:
    """Split samples into training and test samples, the same way every time."""
    count = round(share * len(samples))
    if not 0 < count < len(samples):
        raise UsageError(f"holding out {share:g} of {len(samples):,} samples leaves a split empty")
    order = np.random.default_rng(0).permutation(len(samples))
    return samples.subset(np.sort(order[count:])), samples.subset(np.sort(order[:count]))
