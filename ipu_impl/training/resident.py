"""What the trainers share whose weights and moments stay on the tiles from step to step."""

from __future__ import annotations

import abc
from typing import Any

import numpy as np

import ipu_emulator as ipu
from ipu_impl import running
from snnref.trainer import SLOTS, Arrays, Trainer

#: The programs of a step's graph.
FORWARD, BACKWARD, UPDATE = range(3)


class ResidentTrainer(Trainer):
    """The state is on the tiles while a graph is loaded, and otherwise in ``_host``."""

    _engine: Any = None
    _host: Arrays
    _options: running.Options

    @abc.abstractmethod
    def _to_blocks(self, name: str, value: np.ndarray) -> np.ndarray:
        """A parameter as the loaded graph holds it."""

    @abc.abstractmethod
    def _from_blocks(self, name: str, blocks: np.ndarray) -> np.ndarray:
        """The inverse of :meth:`_to_blocks`."""

    def __getstate__(self) -> dict[str, Any]:
        return {**vars(self), "_host": self._fetch_state(), "_engine": None}

    def _fetch_state(self) -> Arrays:
        names = self.network.parameter_shapes
        return {f"{slot}/{name}": self._read(slot, name) for slot in SLOTS for name in names}

    def close(self) -> None:
        """Bring the state to the host and free the tiles. A later batch loads them again."""
        if self._engine is not None:
            self._host = self._fetch_state()
            self._engine.close()
            self._engine = None

    def _read(self, slot: str, name: str) -> np.ndarray:
        if self._engine is None:
            return self._host[f"{slot}/{name}"].copy()
        return self._from_blocks(name, self._engine.read(f"{slot}/{name}"))

    def _write(self, slot: str, name: str, value: np.ndarray) -> None:
        if self._engine is None:
            self._host[f"{slot}/{name}"] = value
        else:
            self._engine.write(f"{slot}/{name}", self._to_blocks(name, value))

    def _start(self, graph: ipu.Graph, programs: list[ipu.Program]) -> None:
        """Load a graph in place of the last. :meth:`_send_state` follows."""
        self.close()
        self._engine = running.start(graph, programs, self.numerics, self._options)

    def _send_state(self) -> None:
        while self._host:
            key, value = self._host.popitem()
            slot, _, name = key.partition("/")
            self._write(slot, name, value)

    def _send_labels(self, labels: np.ndarray | None, samples: int, batch: int) -> None:
        """A label that is no class marks a sample as padding."""
        answers = np.full(batch, self.network.classes, np.uint32)
        if labels is not None:
            answers[:samples] = labels
        self._engine.write("labels", answers)
        self._engine.write("scale", np.full(batch, self.loss_scale / samples, np.float32))

    def _update(self) -> bool:
        self._engine.write("settings", np.array(self._adamw(), np.float32))
        self._engine.run(UPDATE)
        return not (self.scaled and self._engine.read("flags").any())
