"""Parameters that stay on their tiles, and the program that updates them there."""

from __future__ import annotations

from typing import NamedTuple, Sequence

import numpy as np

import ipu_emulator as ipu
from ipu_impl.training.builder import Builder, stream
from snnref.trainer import SLOTS

#: A rough count of the instructions that update a pair of weights.
ADAMW = 36


class Watched(NamedTuple):
    """Pieces of a gradient, the tile of each, and the vertex that looks for an overflow there."""

    vertex: str
    pieces: ipu.Regions
    tiles: np.ndarray
    cycles: int = 0


class Parameter:
    """[tiles, rows, width]: its master, moments and gradient in float, and its working copy.

    It adds to the compute sets ``clear gradients`` and ``round weights``.
    """

    def __init__(
        self, builder: Builder, name: str, tiles: np.ndarray, shape: tuple[int, int]
    ) -> None:
        self.tiles, self.rows, self.size = tiles, shape[0], shape[0] * shape[1]
        self.tensors = {}
        for slot in (*SLOTS, "gradient"):
            tensor = builder.variable("float", tiles, shape, f"{slot}/{name}")
            self.tensors[slot] = builder.handle(f"{slot}/{name}", tensor, slot in SLOTS)
        self.slots = {slot: tensor.split() for slot, tensor in self.tensors.items()}
        self.gradient, cycles = self.slots["gradient"], stream(self.size)
        builder.add("clear gradients", "Clear<float>", tiles, {"out": self.gradient}, cycles)
        self.tensors["working"] = self.tensors["parameter"]
        if builder.dtype == "half":
            self.tensors["working"] = builder.variable("half", tiles, shape, f"working/{name}")
            fields = {"in": self.slots["parameter"], "out": self.working, "rows": 1}
            builder.add("round weights", "SumRows<half>", tiles, fields, cycles)

    @property
    def working(self) -> ipu.Regions:
        return self.tensors["working"].split()


def add_update(
    builder: Builder, parameters: Sequence[Parameter], halves: Sequence[Watched] = ()
) -> ipu.Program:
    """AdamW, under the ``settings`` that the host writes.

    In half, no weight changes if a gradient is not finite or one of ``halves`` has overflowed.
    The host then finds a value in ``flags`` that is not zero.
    """
    settings = builder.variable("float", parameters[0].tiles[:1], 8, "settings")
    builder.handle("settings", settings, write=True)
    flags = builder.nothing("float")
    if builder.dtype == "half":
        own = [Watched("CheckFinite", p.gradient, p.tiles, stream(p.size, 4)) for p in parameters]
        tiles = np.concatenate([each.tiles for each in (*own, *halves)])
        rows, first = builder.variable("float", tiles, builder.workers, "flags"), 0
        for each in (*own, *halves):
            found = rows[first : first + len(each.tiles)].split()
            fields = {"gradient": each.pieces, "flags": found}
            builder.add("check", each.vertex, each.tiles, fields, each.cycles)
            first += len(each.tiles)
        flags = builder.handle("flags", builder.sum_rows("sum flags", rows, tiles, "float"))
    for p in parameters:
        shared = {"settings": settings, "flags": flags}
        builder.add("AdamW", "AdamW", p.tiles, {**p.slots, **shared}, stream(p.size, ADAMW))
    return builder.execute("check", "sum flags", "AdamW")
