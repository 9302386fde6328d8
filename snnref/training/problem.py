"""Fitting a named network and a data set to each other, as the command line does."""

from __future__ import annotations

import dataclasses
import math
from pathlib import Path
from typing import Any, Mapping

from snnref.conformance import registry
from snnref.data import folder
from snnref.data.dataset import Dataset
from snnref.data.events import Binning
from snnref.data.synthetic import synthetic
from snnref.models import preset
from snnref.spec import Neuron, UsageError
from snnref.spec.network import Loss, Network, Spiking, named, sizes_of
from snnref.spec.neuron import FIELDS
from snnref.training.recipe import EVENTS, IMAGES

_CLASSES = 10


def spiking_layer(neuron: str, settings: Mapping[str, Any]) -> Spiking:
    """A preset or ``file.py:model``, with ``--set``'s conventions and constants."""
    found = registry.neuron(neuron)
    conventions = FIELDS if isinstance(found, Neuron) else found.choices
    fields = {name: value for name, value in settings.items() if name in conventions}
    constants = {name: value for name, value in settings.items() if name not in conventions}
    layer = Spiking(preset(found, **fields), values=constants)
    for name in sorted(constants.keys() - layer.constants.keys()):
        raise UsageError(f"{name} cannot be set; this neuron has {', '.join(layer.constants)}")
    return layer


@dataclasses.dataclass(frozen=True)
class Problem:
    """A network by name. What is ``None`` follows from the data."""

    name: str
    spiking: Spiking
    loss: Loss
    steps: int | None = None
    outputs: int | None = None
    milliseconds: float | None = None
    side: int | None = None

    def read(self, path: Path, held_out: float | None) -> Dataset:
        found, side, sizes = folder.identify(path), self.side, sizes_of(self.name)
        if sizes and found.side and side is None:
            fitting = math.isqrt(sizes[0] // 2)
            side = fitting if 2 * fitting**2 == sizes[0] else None
        return folder.read(found, path, self._binning(side), held_out)

    def invent(self, events: bool) -> Dataset:
        """The synthetic task, in the shape that the network asks for."""
        if self.milliseconds is not None or self.side is not None:
            raise UsageError("a duration or resolution is for recorded events, given with --data")
        sizes = sizes_of(self.name)
        classes = sizes[-1] if sizes and sizes[-1] % _CLASSES else _CLASSES
        steps = self._binning(None).steps if events else None
        return synthetic(sizes[:1] or (1, 28, 28), classes, steps)

    def network(self, data: Dataset) -> Network:
        """Outputs divide among the format's classes or, failing that, among the labels found."""
        sizes, samples = sizes_of(self.name), data.train
        outputs = sizes[-1] if sizes and self.outputs is None else self.outputs
        classes = data.classes
        if outputs and outputs % classes and not outputs % data.labelled:
            classes = data.labelled
        steps = IMAGES["steps"] if self.steps is None else self.steps
        return named(
            self.name,
            samples.shape,
            outputs,
            self.spiking,
            steps=samples.steps or steps,
            static=samples.steps is None,
            classes=classes,
            loss=self.loss,
        )

    def _binning(self, side: int | None) -> Binning:
        return Binning(
            EVENTS["steps"] if self.steps is None else self.steps, self.milliseconds, side
        )
