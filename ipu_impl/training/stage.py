"""What the trainer's layers have in common: their interface, their buffers and their rounding."""

from __future__ import annotations

import abc
import math
from typing import Any

import numpy as np

from snnref.spec import Numerics
from snnref.trainer import Arrays

Array = np.ndarray

_LARGEST_HALF, _MAGNITUDE = np.uint16(0x7BFF), np.uint16(0x7FFF)


def at_limit(halves: Array) -> bool:
    """Whether any element is saturated, infinite or NaN."""
    return bool((halves.view(np.uint16) & _MAGNITUDE).max() >= _LARGEST_HALF)


def stored(values: Array, numerics: Numerics) -> Array:
    """Round to the storage format, overflowing as the tiles would."""
    if values.dtype == numerics.dtype:
        return values
    rounded = values.astype(numerics.dtype)
    if numerics.storage == "fp16" and numerics.overflow != "inf" and at_limit(rounded):
        edge = (
            np.nan if numerics.overflow == "nan" else np.copysign(numerics.format.largest, rounded)
        )
        np.copyto(rounded, edge, where=np.isinf(rounded))
    return rounded


class Stage(abc.ABC):
    """One layer. Arrays are [T, B, ...] in the storage format, and last until the next batch.

    An image has the axes [channels, height, width], but its channels are adjacent in memory.
    """

    def __init__(self, numerics: Numerics) -> None:
        self.numerics = numerics
        self._buffers: dict[str, Array] = {}

    @abc.abstractmethod
    def forward(self, x: Array, parameters: Arrays) -> Array:
        """``parameters`` are float32, with values that the storage format holds."""

    @abc.abstractmethod
    def backward(self, d_y: Array, wanted: bool) -> tuple[Array | None, Arrays]:
        """The gradient at the latest ``x`` if it is ``wanted``, and those of the parameters."""

    def close(self) -> None:
        self._buffers.clear()

    def _room(self, name: str, *shape: int, dtype: Any = np.float32) -> Array:
        """A buffer that is reused: the page faults of a fresh one cost more than filling it."""
        size = math.prod(shape)
        if len(self._buffers.get(name, ())) < size:
            self._buffers[name] = np.empty(size, dtype)
        return self._buffers[name][:size].reshape(shape)

    def _floats(self, name: str, values: Array) -> Array:
        """``values`` as contiguous float32, copied only if they are not."""
        if values.dtype == np.float32 and values.flags.c_contiguous:
            return values
        room = self._room(name, *values.shape)
        np.copyto(room, values)
        return room


def channels_last(images: Array) -> Array:
    return images.transpose(0, 1, 3, 4, 2)


def channels_first(images: Array) -> Array:
    return images.transpose(0, 1, 4, 2, 3)
