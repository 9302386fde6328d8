"""A sparse network as a torch module. It holds no equations: the codelets do the work."""

from __future__ import annotations

import contextlib
import threading
from typing import Any, Iterator

import numpy as np
import torch
from torch.autograd.function import once_differentiable

from ipu_impl import running, tracer
from ipu_impl.job import DTYPES
from ipu_impl.sparse.trainer import SparseIpuTrainer
from snnref.spec import UsageError
from snnref.spec.network import Network
from snnref.spec.sparse import Sparsity, input_lists, sparse_layers
from snnref.spec.sparse_lists import Overflow
from snnref.spec.trainer import AdamW, Arrays, initial_parameters


class SparseNetwork(torch.nn.Module):
    """Maps events, [T, B, ...] of 0 and 1, to the output layer's spikes, [T, B, outputs].

    It runs where :func:`ipu_impl.options` says, in the type of its parameters, which have the
    network's names, such as ``0.weight``. Any loss and any optimiser of torch's will do, but then
    the weights and their gradients pass through the host. :meth:`on_tiles` avoids that.

    Attributes:
        updates: for annealing and random survivors. A call in training mode that records a
            gradient adds one. It is a buffer, so it is saved with the parameters.
        overflow: what every call so far has listed and dropped.
    """

    updates: torch.Tensor

    def __init__(
        self,
        network: Network,
        sparsity: Sparsity | None = None,
        *,
        ipus: int = 1,
        neurons_per_tile: int | None = None,
    ) -> None:
        super().__init__()
        self.network, self.sparsity = network, Sparsity() if sparsity is None else sparsity
        self.overflow = Overflow(len(sparse_layers(network, self.sparsity)))
        self._placement: dict[str, Any] = {"ipus": ipus, "neurons_per_tile": neurons_per_tile}
        self._tiles: _Tiles | None = None
        for name, value in initial_parameters(network, int(torch.randint(2**31, ()))).items():
            index, _, kind = name.partition(".")
            if not hasattr(self, index):
                self.add_module(index, torch.nn.Module())
            setattr(getattr(self, index), kind, torch.nn.Parameter(torch.from_numpy(value)))
        self.register_buffer("updates", torch.zeros((), dtype=torch.int64))

    def __getstate__(self) -> dict[str, Any]:
        return {**vars(self), "_tiles": None}

    def _weights(self) -> dict[str, torch.Tensor]:
        places = {name: name.split(".") for name in self.network.parameter_shapes}
        return {name: getattr(getattr(self, at), kind) for name, (at, kind) in places.items()}

    def _dtype(self) -> str:
        found = {(weight.dtype, weight.device.type) for weight in self._weights().values()}
        dtype, device = next(iter(found))
        if len(found) > 1 or dtype not in DTYPES or device != "cpu":
            raise TypeError(
                f"the parameters must all be float32 or all float16, on the CPU: {found}"
            )
        return DTYPES[dtype]

    def _trainer(self, optimizer: AdamW | None, numerics: Any) -> SparseIpuTrainer:
        options = running.current()
        trainer = SparseIpuTrainer(
            self.network, _arrays(self._weights()), optimizer, numerics, self.sparsity,
            place=options.place, checks=options.checks, seed=options.seed, **self._placement,
        )  # fmt: skip
        trainer.overflow = trainer.inference_overflow = self.overflow
        return trainer

    @tracer.uncompiled
    def forward(self, x: Any) -> torch.Tensor:
        """``x`` may also be ``SpikeLists``. No gradient reaches it."""
        if tracer.poptorch():
            raise UsageError("SparseNetwork drives the IPUs itself: call it outside PopTorch")
        if isinstance(x, torch.Tensor):
            if x.requires_grad and torch.is_grad_enabled():
                raise UsageError("no gradient reaches a sparse network's input: detach it")
            x = x.detach().numpy()
        key = (running.current(), running.current().numerics(self._dtype()), self.sparsity)
        if self._tiles is None or self._tiles.key != key:
            self._tiles = _Tiles(key, self._trainer(None, key[1]))
        spikes = _Pass.apply(self._tiles, x, int(self.updates), *self._weights().values())
        self.updates += self.training and spikes.requires_grad
        return spikes

    @contextlib.contextmanager
    def on_tiles(self, optimizer: AdamW | None = None) -> Iterator[SparseIpuTrainer]:
        """A trainer whose ``step(x, labels)`` runs the network's loss and AdamW on the tiles too.

        It starts from this module's parameters, with fresh moments. They come back when the block
        ends, even by an exception.
        """
        half = self._dtype() == "half"
        options = running.current()
        trainer = self._trainer(
            optimizer, (options.half or "fp16") if half else options.single or "fp32"
        )
        trainer.earlier_updates = int(self.updates)
        try:
            yield trainer
        finally:
            with torch.no_grad(), contextlib.closing(trainer):
                for name, value in trainer.parameters().items():
                    self._weights()[name].copy_(torch.from_numpy(value))
                self.updates += trainer.updates


def _arrays(weights: dict[str, torch.Tensor]) -> Arrays:
    return {name: weight.detach().float().numpy() for name, weight in weights.items()}


class _Tiles:
    """A loaded graph. ``holds`` is the call whose traces are on it."""

    def __init__(self, key: Any, trainer: SparseIpuTrainer) -> None:
        self.key, self.trainer, self.lock = key, trainer, threading.Lock()
        self.holds: object = None

    def run(self, call: Any, weights: tuple[torch.Tensor, ...], counted: bool) -> np.ndarray:
        self.holds, self.trainer.earlier_updates = None, call.updates
        arrays = _arrays(dict(zip(self.trainer.network.parameter_shapes, weights)))
        spikes = self.trainer.spikes(arrays, call.lists, counted)
        self.holds = call.ticket
        return spikes


class _Pass(torch.autograd.Function):
    @staticmethod
    def forward(ctx: Any, tiles: _Tiles, x: Any, updates: int, *weights: Any) -> torch.Tensor:
        trainer = tiles.trainer
        ctx.lists = input_lists(trainer.network, trainer.sparsity, x, updates)
        ctx.tiles, ctx.updates, ctx.ticket = tiles, updates, object()
        ctx.save_for_backward(*weights)
        with tiles.lock:
            return torch.from_numpy(tiles.run(ctx, weights, True)).to(weights[0].dtype)

    @staticmethod
    @tracer.uncompiled
    @once_differentiable
    def backward(ctx: Any, d_spikes: torch.Tensor) -> tuple[torch.Tensor | None, ...]:
        tiles, weights = ctx.tiles, ctx.saved_tensors
        with tiles.lock:
            if tiles.holds is not ctx.ticket:  # a later call has taken the tiles
                tiles.run(ctx, weights, False)
            gradients = tiles.trainer.gradients(d_spikes.numpy()).values()
        return (None, None, None, *(torch.from_numpy(g).to(d_spikes.dtype) for g in gradients))
