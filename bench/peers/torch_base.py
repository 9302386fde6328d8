"""What the peers that are built on torch share: parameters, synapses, the loss and AdamW."""

from __future__ import annotations

import abc
from typing import Any, Callable, Mapping, Sequence

import numpy as np
import torch
import torch._dynamo  # the optimiser would import it later, and it would count as a step's memory
from torch import Tensor
from torch.nn import functional

from bench.peers import require_paper_neurons
from snnref.spec import Numerics, Unavailable, Unsupported, UsageError
from snnref.spec.network import Conv, Dense, Network
from snnref.spec.trainer import AdamW, Arrays, Step, Trainer

_MOMENTS = {"mean": "exp_avg", "square": "exp_avg_sq"}


class TorchTrainer(Trainer):
    """A subclass supplies :meth:`counts`. In fp16, autocast rounds the synapses' products."""

    records = False

    def __init__(
        self,
        network: Network,
        parameters: Mapping[str, Any],
        optimizer: AdamW | None = None,
        numerics: str | Numerics = "fp32",
        device: str = "cpu",
        fused: bool = True,
        channels_last: bool = True,
    ) -> None:
        super().__init__(network, optimizer, numerics)
        require_paper_neurons(network)
        if self.numerics.storage not in ("fp32", "fp16"):
            raise Unsupported(f"the torch peers train in fp32 or fp16, not {self.numerics.storage}")
        try:
            self.device = torch.device(device)
        except RuntimeError as error:
            raise UsageError(f"unknown device {device!r}: {error}") from None
        self.where = f"torch {torch.__version__}, on {device}"
        if self.device.type == "cuda" and not torch.cuda.is_available():
            raise Unavailable("torch finds no CUDA device")
        if self.device.type == "cuda":
            torch.backends.cudnn.allow_tf32 = False  # or its convolutions would not be fp32
            self.where += f", {torch.cuda.get_device_name(self.device)}"
        self.weights: dict[str, Tensor] = {}
        for name, shape in network.parameter_shapes.items():
            last = channels_last and len(shape) == 4
            order = torch.channels_last if last else torch.contiguous_format
            empty = torch.empty(shape, device=device, memory_format=order)
            self.weights[name] = torch.nn.Parameter(empty)
        adam = self.optimizer
        self.adam = torch.optim.AdamW(
            self.weights.values(),
            adam.lr,
            (adam.beta1, adam.beta2),
            adam.eps,
            adam.weight_decay,
            fused=(fused and (device != "cpu" or torch.__version__ >= "2.4")) or None,
        )
        for weight in self.weights.values():
            state = {moment: torch.zeros_like(weight) for moment in _MOMENTS.values()}
            place = device if self.adam.defaults["fused"] else "cpu"
            self.adam.state[weight] = {"step": torch.zeros((), device=place), **state}
        self.start_from(parameters)

    @abc.abstractmethod
    def counts(self, x: Tensor) -> Tensor:
        """Each output neuron's spikes, [B, outputs], for x of [T or 1, B, ...]."""

    def synapse(self, index: int, x: Tensor) -> Tensor:
        """A dense, convolution or max-pool layer on [B, ...]."""
        layer = self.network.layers[index]
        weight, bias = (self.weights.get(f"{index}.{kind}") for kind in ("weight", "bias"))
        if isinstance(layer, Dense):
            return functional.linear(x.flatten(1), weight, bias)
        if isinstance(layer, Conv):
            return functional.conv2d(x, weight, bias, layer.stride, layer.padding)
        return functional.max_pool2d(x, layer.size)

    def synapse_over_time(self, index: int, x: Tensor) -> Tensor:
        """The same on [T, B, ...], as one product."""
        return self.synapse(index, x.flatten(0, 1)).unflatten(0, x.shape[:2])

    def hoist(self, x: Tensor) -> tuple[Tensor, range]:
        """Run the static layers once. Returns their output and the indices of the rest."""
        first = self.network.static_layers
        for index in range(first):
            x = self.synapse_over_time(index, x)
        return x, range(first, len(self.network.layers))

    def each_step(self, x: Tensor) -> Sequence[Tensor]:
        """Indexing ``x[t]`` instead would make the backward pass quadratic in the steps."""
        return x.unbind(0) if len(x) > 1 else [x.squeeze(0)] * self.network.steps

    def _slot(self, slot: str, name: str) -> Tensor:
        weight = self.weights[name]
        return (weight if slot == "parameter" else self.adam.state[weight][_MOMENTS[slot]]).detach()

    def _read(self, slot: str, name: str) -> np.ndarray:
        return np.array(self._slot(slot, name).cpu().numpy(), order="C")

    def _write(self, slot: str, name: str, value: np.ndarray) -> None:
        self._slot(slot, name).copy_(torch.from_numpy(value))

    def load_state(self, state: Mapping[str, Any]) -> None:
        super().load_state(state)
        for moments in self.adam.state.values():
            moments["step"].fill_(self.updates)

    def _scores(self, x: np.ndarray) -> Tensor:
        batch = torch.from_numpy(x).to(self.device, torch.float32)
        if self.scaled:
            with torch.autocast(self.device.type, torch.float16):
                counts = self.counts(batch).float()
        else:
            counts = self.counts(batch)
        return counts.unflatten(1, (self.network.classes, -1)).sum(2)

    def _infer(self, x: np.ndarray) -> np.ndarray:
        with torch.no_grad():
            return self._scores(x).cpu().numpy()

    def _step(self, x: np.ndarray, labels: np.ndarray, layers: list[Arrays] | None) -> Step:
        if layers is not None:
            raise Unsupported("a peer does not record its layers")
        self.adam.zero_grad()
        scores = self._scores(x)
        loss = functional.cross_entropy(scores, torch.from_numpy(labels).to(self.device))
        (loss * self.loss_scale if self.scaled else loss).backward()
        applied = True
        if self.scaled:
            gradients = [w.grad.div_(self.loss_scale) for w in self.weights.values()]
            applied = bool(torch.stack([g.isfinite().all() for g in gradients]).all())
        if applied:
            self.adam.step()
        # Reading the results waits for a device to finish, so a host's clock times the whole step.
        return Step(loss.item(), scores.detach().cpu().numpy(), applied)


def differentiate(
    forward: Callable[[Tensor], Sequence[Tensor]], x: np.ndarray, d_spikes: np.ndarray
) -> dict[str, np.ndarray]:
    """Run a layer whose spikes come as consecutive pieces of [steps, B, N]."""
    source = torch.from_numpy(x).requires_grad_()
    pieces = forward(source)
    cotangents = torch.from_numpy(d_spikes).split([len(piece) for piece in pieces])
    (grad_x,) = torch.autograd.grad(pieces, source, cotangents)
    with torch.no_grad():
        spikes = torch.cat(list(pieces)) if len(pieces) > 1 else pieces[0].detach()
    return {"spikes": spikes.numpy(), "grad_x": grad_x.numpy()}
