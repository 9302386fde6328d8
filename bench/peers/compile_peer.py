"""Plain torch under ``torch.compile``, with ``chunk`` steps unrolled into each compiled graph."""

from __future__ import annotations

import functools
from typing import Any, Sequence, Tuple

import numpy as np
import torch
from torch import Tensor

from bench.peers.torch_base import TorchTrainer, differentiate
from snnref.spec.network import Spiking

State = Tuple[Tensor, ...]  # the potential, the current and the spikes; empty before the first step

# One function serves every layer, so it is compiled more often than torch expects.
torch._dynamo.config.cache_size_limit = 256


class _Fire(torch.autograd.Function):
    @staticmethod
    def forward(context: Any, excess: Tensor) -> Tensor:
        context.save_for_backward(excess)
        return (excess > 0).to(excess.dtype)

    @staticmethod
    def backward(context: Any, d: Tensor) -> Tensor:
        return d / (1 + context.saved_tensors[0].abs()) ** 2


def _neurons(
    layer: Spiking, weight: Tensor | None, xs: Sequence[Tensor], state: State
) -> tuple[Tensor, State]:
    """Only the state that the next step needs is carried, so that no more is stored."""
    spikes = []
    for i in xs:
        h = i
        if state:
            if weight is not None:
                z = state[-1].flatten(1)
                i = i + (z @ weight.T if weight.ndim == 2 else z * weight).reshape(i.shape)
            if layer.neuron.current:
                i = i + layer.alpha * state[1]
            h = layer.beta * state[0] + i - layer.threshold * (state[0] > layer.threshold)
        spikes.append(_Fire.apply(h - layer.threshold))
        state = (h, *[i][: layer.neuron.current], *spikes[-1:][: weight is not None])
    return torch.stack(spikes), state


def _chunk(
    layer: Spiking, weight: Tensor | None, x: Tensor, steps: int, state: State
) -> tuple[Tensor, State]:
    return _neurons(layer, weight, x.unbind(0) if len(x) > 1 else [x.squeeze(0)] * steps, state)


def _compile(function: Any) -> Any:
    return torch.compile(function, fullgraph=True, dynamic=False)


_compiled_chunk = _compile(_chunk)


def _chunks(x: Tensor, steps: int, chunk: int) -> list[tuple[Tensor, int]]:
    sizes = [min(chunk, steps - start) for start in range(0, steps, chunk)]
    return list(zip(x.split(sizes) if len(x) > 1 else [x] * len(sizes), sizes))


def _sequence(
    layer: Spiking, weight: Tensor | None, x: Tensor, steps: int, chunk: int
) -> list[Tensor]:
    pieces, state = [], ()
    for piece, size in _chunks(x, steps, chunk):
        spikes, state = _compiled_chunk(layer, weight, piece, size, state)
        pieces.append(spikes)
    return pieces


class Compiled(TorchTrainer):
    """``order="steps"`` compiles all layers together; ``"layers"`` compiles only the neurons."""

    def __init__(self, *arguments: Any, order: str = "steps", chunk: int = 5, **form: Any) -> None:
        super().__init__(*arguments, **form)
        self.order, self.chunk, self.compiled = order, chunk, _compile(self._all_layers)

    def _all_layers(self, x: Tensor, steps: int, states: list[State]) -> tuple[Tensor, list[State]]:
        states = list(states)
        for index in range(self.network.static_layers, len(states)):
            layer, weight = self.network.layers[index], self.weights.get(f"{index}.recurrent")
            if isinstance(layer, Spiking):
                x, states[index] = _chunk(layer, weight, x, steps, states[index])
            else:
                x = self.synapse_over_time(index, x)
        return x.sum(0), states

    def counts(self, x: Tensor) -> Tensor:
        x, rest = self.hoist(x)
        if self.order == "steps":
            parts, states = [], [()] * len(self.network.layers)
            for piece, size in _chunks(x, self.network.steps, self.chunk):
                part, states = self.compiled(piece, size, states)
                parts.append(part)
            return torch.stack(parts).sum(0)
        for index in rest:
            layer, weight = self.network.layers[index], self.weights.get(f"{index}.recurrent")
            if isinstance(layer, Spiking):
                pieces = _sequence(layer, weight, x, self.network.steps, self.chunk)
                x = torch.cat(pieces) if len(pieces) > 1 else pieces[0]
            else:
                x = self.synapse_over_time(index, x)
        return x.sum(0)


_lif = functools.lru_cache(maxsize=None)(lambda beta: Spiking(beta=beta))


def layer(
    x: np.ndarray, beta: float, d_spikes: np.ndarray, chunk: int = 10
) -> dict[str, np.ndarray]:
    return differentiate(lambda x: _sequence(_lif(beta), None, x, len(x), chunk), x, d_spikes)
