"""The lists of the input or of a layer. Each sample's are built and kept on one tile."""

from __future__ import annotations

import numpy as np

import ipu_emulator as ipu
from ipu_impl.sparse import costs
from ipu_impl.sparse.builder import INDEX, Builder
from ipu_impl.sparse.placement import MARKED, Place, pitch
from ipu_impl.tiling import ceil_div


class Lists:
    """``current`` is what synapses read. Going backward, ``later`` has the step after it."""

    def __init__(self, builder: Builder, name: str, capacity: int, place: Place) -> None:
        self.builder, self.name, self.capacity, self.place = builder, name, capacity, place
        self.owners, self.pitch = place.owners, pitch(capacity)
        shape = (builder.job.network.steps, self.pitch)
        self.history = builder.variable(INDEX, self.owners, shape, f"{name}.lists")
        builder.handle(f"{name}.lists", self.history, write=not place.width)
        self.current = builder.variable(INDEX, self.owners, self.pitch, f"{name}.current")
        self.later: ipu.Tensor = builder.nothing(INDEX)
        if place.width:
            builder.graph.set_initial_value(self.history, 0)
            self.later = builder.variable(INDEX, self.owners, self.pitch, f"{name}.later")

    def recall(self, step: str, start: int, direction: int, ticks: int) -> None:
        fields = {
            **self.builder.clock(self.owners, start, direction, ticks),
            "history": self.history.split(),
            "list": self.current.split(),
            "later": self.later.split() if self.later.size else self.later,
        }
        cycles = costs.copy(self.pitch * (2 if self.later.size else 1), self.builder.workers)
        self.builder.add(step, "RecallList", self.owners, fields, cycles)

    def build(self, marks: ipu.Tensor, size: int, start: int, ticks: int) -> None:
        """From ``marks``, [tiles, batch, words], which the neurons left a tick before."""
        builder, owners, job = self.builder, self.owners, self.builder.job
        key = builder.variable("unsigned", owners[:1], 2, f"{self.name}.key")
        tallies = builder.variable(INDEX, owners, (job.network.steps, 4), f"{self.name}.tallies")
        fields = {
            **builder.clock(owners, start, 1, ticks),
            "packed": self._pack(marks, size).split(),
            "key": builder.handle(f"{self.name}.key", key, write=True),
            "history": self.history.split(),
            "tallies": builder.handle(f"{self.name}.tallies", tallies).split(),
            "list": self.current.split(),
            "capacity": self.capacity,
            "sample": np.arange(job.batch),
            "random": job.sparsity.survivors == "random",
        }
        cycles = costs.build(size, self.capacity, builder.workers)
        builder.add("build lists", "BuildList", owners, fields, cycles)

    def _pack(self, marks: ipu.Tensor, size: int) -> ipu.Tensor:
        """Each stretch of tiles packs its own marks. A short one leaves that to the owners."""
        builder, width, (count, batch, words) = self.builder, self.place.width, marks.shape
        stretch = MARKED * ceil_div(builder.workers, width)  # so that each worker has a word
        sample, part = np.indices((batch, ceil_div(count, stretch))).reshape(2, -1)
        first, end = part * stretch, np.minimum((part + 1) * stretch, count)
        neurons = np.minimum(end * width, size) - first * width
        packed = builder.graph.add_variable("unsigned", (batch, ceil_div(size, MARKED)), "packed")
        begins = sample * packed.shape[1] + first * width // MARKED
        outs = packed.regions(begins, begins - (-neurons // MARKED))
        own = self.place.tiles.take(first + np.remainder(sample, end - first))
        homes = np.where(end - first == stretch, own, self.owners[sample])
        builder.graph.set_tile_mapping(outs, homes)
        rows = ((sample * count + edge) * words for edge in (first, end))
        fields = {
            "marks": marks.transpose(1, 0, 2).regions(*rows),
            "packed": outs,
            "width": width,
            "words": words,
            "neurons": neurons,
        }
        builder.add("pack marks", "PackMarks", homes, fields, costs.pack(stretch * words))
        return packed
