"""One layer on its tiles: its parameters, its state, and the vertices that work on them."""

from __future__ import annotations

from typing import Any

import numpy as np

import ipu_codelets
import ipu_emulator as ipu
from ipu_impl.sparse import costs
from ipu_impl.sparse.builder import INDEX, Builder
from ipu_impl.sparse.lists import Lists
from ipu_impl.sparse.placement import MARKED, Place
from ipu_impl.tiling import ceil_div
from ipu_impl.training.parameters import Parameter
from snnref.spec.sparse import SparseLayer


class Stage:
    """Layer ``index``, which hears the lists of the layer before."""

    def __init__(
        self, builder: Builder, index: int, layer: SparseLayer, place: Place, heard: Lists
    ) -> None:
        self.builder, self.index, self.layer, self.heard = builder, index, layer, heard
        self.tiles, self.width = place.tiles, place.width
        self.lists = Lists(builder, str(index), layer.capacity, place)
        self.full, self.diagonal = layer.recurrence == "full", layer.recurrence == "self"
        rows = {"weight": layer.inputs, "bias": 1, "recurrent": layer.size if self.full else 1}
        self.parameters = {
            kind: Parameter(builder, name, place.tiles, (rows[kind], place.width))
            for kind, name in layer.parameters.items()
        }
        self._shared = self._shared_fields()

    def _local(self, name: str, rows: int = 1, dtype: str = "") -> Any:
        """[tiles, rows, batch, width] as an edge, which the host can read. It may have no rows."""
        builder, name = self.builder, f"{self.index}.{name}"
        dtype = dtype or builder.job.dtype
        if not rows:
            return builder.nothing(dtype)
        shape = (rows, builder.job.batch, self.width)
        return builder.handle(name, builder.variable(dtype, self.tiles, shape, name)).split()

    def _working(self, kind: str) -> Any:
        if kind in self.parameters:
            return self.parameters[kind].working
        return self.builder.nothing(self.builder.job.dtype)

    def _shared_fields(self) -> dict[str, Any]:
        job, spiking, neuron = self.builder.job, self.layer.spiking, self.layer.neuron
        stored = np.float16 if job.dtype == "half" else np.float32
        constants = (name for name in ipu_codelets.PARAMETERS if name != "recurrent")
        recurrent = self.full or self.diagonal
        return {
            **{name: float(stored(spiking.constants.get(name, 0))) for name in constants},
            "slope": neuron.slope,
            "rule": ipu_codelets.rule(neuron),
            "heard": self.heard.current,
            "earlier": self.lists.current if recurrent else self.builder.nothing(INDEX),
            "weights": self._working("weight"),
            "recurrent": self._working("recurrent"),
            "diagonal": self.diagonal,
            "batch": job.batch,
            "width": self.width,
            "first": self.width * np.arange(len(self.tiles)),
            "heard_pitch": self.heard.pitch,
            "own_pitch": self.lists.pitch,
            "h": self._local("v", job.network.steps),
            "i": self._local("i", job.network.steps * neuron.current),
        }

    def forward(self, start: int, ticks: int) -> None:
        builder, job, name = self.builder, self.builder.job, f"{self.index}.level"
        words, recorded = ceil_div(self.width, MARKED), job.network.steps * job.recording
        marks = builder.variable("unsigned", self.tiles, (job.batch, words), f"{self.index}.marks")
        builder.graph.set_initial_value(marks, 0)
        fields = {
            **self._shared,
            **builder.clock(self.tiles, start, 1, ticks, multi=True),
            "offsets": self._working("bias"),
            "level": builder.handle(name, builder.variable("float", self.tiles[:1], 1, name), True),
            "x": self._local("x", recorded or 1),
            "spikes": self._local("spikes", recorded),
            "marks": marks.split(),
            "words": words,
        }
        entries = self.heard.capacity + self.layer.capacity * self.full
        cycles = costs.forward(job.batch, self.width, entries)
        builder.add("forward", "SparseForward<>", self.tiles, fields, cycles)
        self.lists.build(marks, self.layer.size, start - 1, ticks)

    def partials(self, senders: np.ndarray) -> ipu.Tensor:
        """Sum the gradient of this layer's lists. Returns the rows that ``senders`` must fill."""
        builder, columns = self.builder, self.builder.job.batch * self.layer.capacity
        tiles = np.concatenate([senders, self.tiles[: len(self.tiles) * self.full]])
        rows = builder.variable("float", tiles, columns, f"{self.index}.partials")
        adders = tiles if self.layer.hidden else self.tiles  # the loss has no tiles of its own
        self._gradient = builder.sum_rows("sum gradients", rows, adders, builder.job.dtype)
        self._feedback = rows[len(senders) :].split() if self.full else builder.nothing("float")
        return rows[: len(senders)]

    def backward(self, start: int, ticks: int, to_heard: ipu.Tensor | None) -> None:
        """Call :meth:`partials` first."""
        builder, job, capacity = self.builder, self.builder.job, self.layer.capacity
        recorded, delta = job.network.steps * job.recording, self._local("delta")
        fields = {
            **self._shared,
            **builder.clock(self.tiles, start, -1, ticks, multi=True),
            "own": self.lists.later,
            "gradient": self._gradient,
            "d_spikes": self._local("d_spikes", recorded or 1),
            "grad_x": self._local("grad_x", recorded),
            "delta": delta,
            "carry": self._local("carry", 3, "float"),
            "to_heard": builder.nothing("float") if to_heard is None else to_heard.split(),
            "to_earlier": self._feedback,
            "capacity": capacity,
            "heard_capacity": self.heard.capacity,
        }
        entries = self.heard.capacity * (to_heard is not None) + capacity * self.full
        cycles = costs.backward(job.batch, self.width, capacity, entries)
        builder.add("backward", "SparseBackward<>", self.tiles, fields, cycles)
        self.lists.recall("recall lists", start - 1, -1, ticks)
        for kind, parameter in self.parameters.items():
            lists = {"weight": self.heard, "recurrent": self.lists}.get(kind)
            fields = {
                **{name: self._shared[name] for name in ("batch", "width", "first")},
                "lists": lists.current if lists else builder.nothing(INDEX),
                "pitch": lists.pitch if lists else 0,
                "delta": delta,
                "total": parameter.gradient,
                "rows": parameter.rows,
                "diagonal": kind == "recurrent" and self.diagonal,
            }
            cycles = costs.outer(
                job.batch, self.width, lists.capacity if lists else 1, builder.workers
            )
            builder.add("weight gradients", "SparseOuter<>", self.tiles, fields, cycles)
