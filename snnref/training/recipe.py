"""Everything that decides the result of a run, apart from the data and the number of epochs."""

from __future__ import annotations

import dataclasses
import inspect
import json
from typing import Any, Callable, Mapping

import numpy as np

from snnref import _entry_points
from snnref.conformance import registry
from snnref.spec import Numerics, Unsupported, UsageError
from snnref.spec.network import Network, whole
from snnref.spec.sparse import Sparsity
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

    def __post_init__(self) -> None:
        size = self.defaults["batch_size"] if self.batch_size is None else self.batch_size
        object.__setattr__(self, "batch_size", whole("the batch size", size))
        object.__setattr__(self, "seed", whole("the seed", self.seed, 0))
        object.__setattr__(self, "numerics", Numerics.named(self.numerics).name)
        if whole("the number of IPUs", self.ipus) > 1 and not self.sparsity:
            raise UsageError("several IPUs need a sparsity, such as Sparsity.lossless()")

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
        plain = dataclasses.asdict(self)
        for layer, fields in zip(self.network.layers, plain["network"]["layers"]):
            fields["kind"] = type(layer).__name__
        return dict(
            json.loads(json.dumps(plain, default=lambda number: number.item()), parse_constant=str)
        )
