"""Everything that decides the result of a run, apart from the data and the number of epochs."""

from __future__ import annotations

import dataclasses
import hashlib
import inspect
import json
from typing import Any, Callable, Mapping

import numpy as np

from snnref import _entry_points
from snnref.conformance import registry
from snnref.models import model_of
from snnref.spec import Neuron, Numerics, Unsupported, UsageError
from snnref.spec.network import Conv, Dense, MaxPool, Network, Spiking, whole
from snnref.spec.sparse import Sparsity
from snnref.tracing.model import Model
from snnref.tracing.serial import graph_to_json
from snnref.trainer import AdamW, Trainer, initial_parameters
from snnref.trainer.registry import sparse_trainer

GROUP = "snnref.trainers"
_ARGUMENTS = ("network", "parameters", "optimizer", "numerics")
#: The defaults for static images and for event data.
IMAGES = {"steps": 25, "batch_size": 128, "epochs": 1}
EVENTS = {"steps": 100, "batch_size": 48, "epochs": 15}


def find_trainer(backend: str) -> Callable[..., Trainer]:
    """``backend`` is an entry point, ``module:name`` or ``file.py:name``."""
    if ":" not in backend:
        return _entry_points.load(
            GROUP, backend, "training backend", ("module:class", "file.py:class")
        )
    found = registry.load(backend)
    try:
        inspect.signature(found).bind(*_ARGUMENTS)
    except (TypeError, ValueError):
        raise UsageError(f"{backend} must take ({', '.join(_ARGUMENTS)})") from None
    if not (isinstance(found, type) and issubclass(found, Trainer)) or inspect.isabstract(found):
        raise UsageError(f"{backend} is no complete subclass of snnref.training.Trainer")
    return found


@dataclasses.dataclass(frozen=True)
class Recipe:
    """A network, and how it is trained.

    Attributes:
        numerics: ``"fp16"`` keeps fp32 master weights and scales the loss.
        batch_size: by default 128 for a static network, and 48 otherwise.
        seed: of the first weights, and of each epoch's order.
        sparsity: pass lists of spikes between the layers, and keep the whole step on the tiles.
        ipus, neurons_per_tile: where a network with ``sparsity`` is placed.
        standardise: give each channel of the images a mean of 0 and a standard deviation of 1,
            as measured on the training split.
        decay_epochs: lower the learning rate in a straight line, to zero after this many epochs.
    """

    network: Network
    backend: str = "numba"
    numerics: str = "fp32"
    optimizer: AdamW = AdamW()
    batch_size: int | None = None
    seed: int = 0
    sparsity: Sparsity | None = None
    ipus: int = 1
    neurons_per_tile: int | None = None
    standardise: bool = False
    decay_epochs: int | None = None

    def __post_init__(self) -> None:
        size = self.defaults["batch_size"] if self.batch_size is None else self.batch_size
        object.__setattr__(self, "batch_size", whole("the batch size", size))
        object.__setattr__(self, "seed", whole("the seed", self.seed, 0))
        object.__setattr__(self, "numerics", Numerics.named(self.numerics).name)
        if whole("the number of IPUs", self.ipus) > 1 and not self.sparsity:
            raise UsageError("several IPUs need a sparsity, such as Sparsity.lossless()")
        if self.standardise and not self.network.static:
            raise UsageError("only images can be standardised, not events")
        if self.decay_epochs is not None:
            object.__setattr__(self, "decay_epochs", whole("decay_epochs", self.decay_epochs))

    @property
    def defaults(self) -> Mapping[str, int]:
        return IMAGES if self.network.static else EVENTS

    def trainer(self) -> Trainer:
        """A new trainer at the seed's first weights. Close it after use."""
        start = initial_parameters(self.network, self.seed)
        arguments = (self.network, start, self.optimizer, self.numerics)
        try:
            if self.sparsity:
                placement: dict[str, Any] = {"ipus": self.ipus}
                if self.neurons_per_tile is not None:
                    placement["neurons_per_tile"] = self.neurons_per_tile
                return sparse_trainer(self.backend, *arguments, sparsity=self.sparsity, **placement)
            return find_trainer(self.backend)(*arguments)
        except Unsupported as error:
            raise UsageError(f"backend {self.backend} cannot train this: {error}") from None

    def optimizer_at(self, epochs: float) -> AdamW:
        """The settings for the step that follows this many epochs."""
        if self.decay_epochs is None:
            return self.optimizer
        left = 1 - epochs / self.decay_epochs
        return dataclasses.replace(self.optimizer, lr=self.optimizer.lr * left)

    def batches(self, epoch: int, samples: int) -> list[np.ndarray]:
        """Which samples each step of an epoch takes. Epochs count from 1."""
        order = np.random.default_rng([self.seed, epoch]).permutation(samples)
        return self.cut(order)

    def cut(self, order: np.ndarray) -> list[np.ndarray]:
        """Whole batches, then what is left."""
        assert self.batch_size
        return [order[at : at + self.batch_size] for at in range(0, len(order), self.batch_size)]

    def described(self) -> dict[str, Any]:
        """As JSON would give it back. Infinity becomes text."""
        return dict(json.loads(json.dumps(self, default=_plain), parse_constant=str))


def _plain(value: Any) -> Any:
    """What JSON has no form of. A neuron that is code is known by a digest of its graph."""
    if isinstance(value, np.generic):
        return value.item()
    if isinstance(value, Model):
        return {"model": value.name, "graph": _digest(value)}
    fields = {field.name: getattr(value, field.name) for field in dataclasses.fields(value)}
    if isinstance(value, Neuron) and callable(value.surrogate):
        fields["surrogate"] = _digest(model_of(value))
    if isinstance(value, Spiking):
        del fields["values"]
        if isinstance(value.neuron, Model):
            fields = {"neuron": value.neuron, "constants": value.constants}
    if isinstance(value, (Dense, Conv, MaxPool, Spiking)):
        fields["kind"] = type(value).__name__
    return fields


def _digest(model: Model) -> str:
    return hashlib.sha256(json.dumps(graph_to_json(model.step)).encode()).hexdigest()[:16]
