"""The non-spiking twin of a network: the same synapses with ReLU between them, run once."""

from __future__ import annotations

import torch
from torch import Tensor
from torch.nn import functional

from bench.peers.torch_base import TorchTrainer
from snnref.benchmarking import Workload
from snnref.benchmarking.entry import Wrong
from snnref.benchmarking.jobs import Job
from snnref.benchmarking.judging import agree
from snnref.benchmarking.workloads import OPTIMIZER
from snnref.spec.network import Spiking


class _Relu(TorchTrainer):
    def counts(self, x: Tensor) -> Tensor:
        x = x[0]
        for index, layer in enumerate(self.network.layers[:-1]):
            x = x.relu() if isinstance(layer, Spiking) else self.synapse(index, x)
        return x


class Relu(Job):
    """snnref has no oracle for it, so its gradients are checked against torch's own in fp64."""

    def __init__(self, threads: int, task: Workload, device: str = "cpu") -> None:
        self.arguments = (task.network, task.parameters(), OPTIMIZER)
        self.trainer, (self.x, self.labels) = _Relu(*self.arguments, device=device), task.examples()
        self.where = self.trainer.where

    def run(self) -> None:
        self.trainer.step(self.x, self.labels)

    def rewind(self) -> None:
        self.trainer.start_from(self.arguments[1])

    def judge(self) -> str:
        self.rewind()
        self.run()
        wide = _Relu(*self.arguments)
        wide.weights = {k: w.detach().double().requires_grad_() for k, w in wide.weights.items()}
        scores = wide.counts(torch.from_numpy(self.x[None]).double())
        functional.cross_entropy(scores, torch.from_numpy(self.labels)).backward()
        for name, weight in self.trainer.weights.items():
            if weight.grad is None:
                raise Wrong(f"{name} has no gradient")
            agree(name, weight.grad.cpu().numpy(), wide.weights[name].grad.numpy(), "torch in fp64")
        return "agreed with torch in fp64"
