"""The host's end of a stream."""

from __future__ import annotations

import itertools
from typing import Any, Callable

import numpy as np

from ipu_emulator.errors import GraphError
from ipu_emulator.graph.model import Stream
from ipu_emulator.graph.runs import Array


def as_callback(stream: Stream, end: Any) -> Callable[..., Any]:
    """A function that gives the next values for the device, or takes the next ones from it.

    An array is used in place, a transfer at a time, and from its start again when it runs out.
    """
    if callable(end):
        return end
    usable = isinstance(end, np.ndarray) and end.flags.c_contiguous and end.dtype == stream.dtype
    if not usable or not (stream.to_device or end.flags.writeable):
        kind = "a contiguous" if stream.to_device else "a writable, contiguous"
        raise GraphError(f"{stream} takes a function, or {kind} array of {stream.dtype}")
    transfers, rest = divmod(end.size, stream.size) if stream.size else (1, end.size)
    if rest or not transfers:
        raise GraphError(f"{stream} takes a multiple of {stream.size} elements, not {end.size}")
    rows = end.view(np.ndarray).reshape(transfers, stream.size)
    turns = itertools.count()

    def give() -> Array:
        return rows[next(turns) % transfers]

    def take(values: Array) -> None:
        give()[:] = values.ravel()

    return give if stream.to_device else take
