"""What the sparse trainers share: the order of a step, and the policy on overflow."""

from __future__ import annotations

import abc
import math
import warnings
from typing import Any, NamedTuple

import numpy as np

from snnref.spec.network import Network
from snnref.spec.numerics import Numerics
from snnref.spec.sparse import Sparsity, cotangent, input_lists, sparse_layers
from snnref.spec.sparse_lists import Overflow, SpikeLists, SpikeOverflow
from snnref.spec.training import AdamW, Arrays
from snnref.trainer.base import Step, Trainer

__all__ = ["Forward", "SparseTrainer"]


class Forward(NamedTuple):
    """What a forward pass of a sparse network gives."""

    losses: np.ndarray  #: [B]
    counts: np.ndarray  #: [B, classes]
    lists: list[tuple[np.ndarray, np.ndarray]]  #: each layer's ``counts`` and ``dropped``


class SparseTrainer(Trainer):
    """A trainer whose layers exchange lists. A batch is [T, B, ...] of 0 and 1, or ``SpikeLists``.

    A backend's constructor is ``(network, parameters, optimizer, numerics, sparsity, *, ipus,
    checks)``. The ``layers`` of a :meth:`record` are those of :meth:`trace`.

    Attributes:
        overflow: what the training steps so far have listed and dropped.
        inference_overflow: the same for :meth:`infer` and :meth:`trace`.
        earlier_updates: updates made elsewhere, which annealing and random survivors count too.
    """

    def __init__(
        self,
        network: Network,
        optimizer: AdamW | None,
        numerics: str | Numerics,
        sparsity: Sparsity | None,
    ) -> None:
        self.sparsity = Sparsity() if sparsity is None else sparsity
        self.layers = sparse_layers(network, self.sparsity)
        super().__init__(network, optimizer, numerics)
        self.overflow, self.inference_overflow = (Overflow(len(self.layers)) for _ in range(2))
        self.earlier_updates, self._warned = 0, False

    @abc.abstractmethod
    def _forward(self, x: SpikeLists, labels: np.ndarray | None, recording: bool) -> Forward:
        """Run the layers and the loss, whose gradient is scaled by ``loss_scale``."""

    @abc.abstractmethod
    def _backward(self, d_spikes: np.ndarray | None) -> None:
        """Find the parameters' gradients for the latest batch, from the loss or ``d_spikes``."""

    @abc.abstractmethod
    def _update(self) -> bool:
        """Apply AdamW, unless ``scaled`` and a gradient is not finite."""

    @abc.abstractmethod
    def _traces(self, backward: bool) -> list[Arrays]:
        """What each layer computed for the latest batch."""

    def trace(self, x: Any, d_spikes: Any = None) -> list[Arrays]:
        """One pass that changes no parameter, in the form of ``snnref.sparse.simulate_sparse``."""
        lists = self._batch(x)
        if d_spikes is not None:
            d_spikes = cotangent(self.network, lists.shape[1], d_spikes)
        self._account(lists, self._forward(lists, None, True), self.inference_overflow)
        if d_spikes is not None:
            self._backward(d_spikes)
        return self._traces(d_spikes is not None)

    @property
    def age(self) -> int:
        """The number of updates that annealing and random survivors go by."""
        return self.earlier_updates + self.updates

    def _batch(self, x: Any) -> Any:
        return input_lists(self.network, self.sparsity, x, self.age)

    def _infer(self, x: Any) -> np.ndarray:
        forward = self._forward(x, None, False)
        self._account(x, forward, self.inference_overflow)
        return forward.counts

    def _step(self, x: Any, labels: np.ndarray, layers: list[Arrays] | None) -> Step:
        forward = self._forward(x, labels, layers is not None)
        self._account(x, forward, self.overflow)
        self._backward(None)
        if layers is not None:
            layers += self._traces(True)
        return Step(float(forward.losses.mean(dtype=np.float64)), forward.counts, self._update())

    def _account(self, x: SpikeLists, forward: Forward, tally: Overflow) -> None:
        batch = Overflow.of([(x.counts, x.dropped), *forward.lists])
        tally.table += batch.table
        policy, advice = self.sparsity.overflow, "raise max_activity or input_capacity"
        if policy == "strict" and batch.dropped_gradient_only:
            raise SpikeOverflow(f"in this batch {batch}: raise max_activity or second_threshold")
        if policy in ("error", "strict") and batch.dropped_spikes:
            raise SpikeOverflow(f"in this batch {batch}: {advice}")
        if policy == "warn" and batch.dropped_spikes and not self._warned:
            self._warned = True
            message = f"in one batch {batch}: {advice}, or accept it with overflow='count'"
            warnings.warn(message, RuntimeWarning, stacklevel=5)

    def _levels(self) -> list[float]:
        """Each layer's second threshold."""
        level = self.sparsity.level(self.age)
        return [level if layer.hidden else -math.inf for layer in self.layers]

    def _keys(self) -> list[int]:
        return [self.sparsity.key(self.age, k) for k in range(len(self.layers))]
