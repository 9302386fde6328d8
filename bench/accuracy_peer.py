"""One epoch of snnTorch on the recipe of `snnref train`, for bench/accuracy.py.

It starts from the same weights and sees the same batches as `snnref train --seed N`, so a
difference between the two comes from their arithmetic. The static layers are out of the time loop.
"""

from __future__ import annotations

import argparse
import json
from pathlib import Path

import numpy as np
import snntorch as snn
import torch
from snntorch import functional, surrogate

from snnref.data.idx import read_idx
from snnref.spec.network import Conv, Dense, MaxPool, Network, Spiking, named
from snnref.spec.trainer import initial_parameters

BATCH = 128


def model_of(network: Network, seed: int) -> torch.nn.Sequential:
    modules: list[torch.nn.Module] = []
    for layer, shape in zip(network.layers, network.shapes):
        if isinstance(layer, Dense):
            modules.append(torch.nn.Linear(int(np.prod(shape)), layer.outputs))
        elif isinstance(layer, Conv):
            modules.append(torch.nn.Conv2d(shape[0], layer.channels, layer.size))
        elif isinstance(layer, MaxPool):
            modules.append(torch.nn.MaxPool2d(layer.size))
        else:
            modules.append(snn.Leaky(layer.beta, spike_grad=surrogate.fast_sigmoid(slope=1)))
    model = torch.nn.Sequential(*modules)
    start = {name: torch.from_numpy(v) for name, v in initial_parameters(network, seed).items()}
    assert not model.load_state_dict(start, strict=False).unexpected_keys
    return model.to(memory_format=torch.channels_last)


def spikes_of(model: torch.nn.Sequential, network: Network, x: torch.Tensor) -> torch.Tensor:
    def apply(k: int, x: torch.Tensor) -> torch.Tensor:
        return model[k](x.flatten(1) if isinstance(network.layers[k], Dense) else x)

    for k in range(network.static_layers):
        x = apply(k, x)
    potentials, spikes = {}, []
    for _ in range(network.steps):
        y = x
        for k in range(network.static_layers, len(model)):
            if isinstance(network.layers[k], Spiking):
                y, potentials[k] = model[k](y, potentials.get(k, torch.zeros_like(y)))
            else:
                y = apply(k, y)
        spikes.append(y)
    return torch.stack(spikes)


def read_split(folder: Path, name: str) -> tuple[torch.Tensor, torch.Tensor]:
    images, labels = (
        read_idx(next(folder.glob(f"{name}-{part}*"))) for part in ("images", "labels")
    )
    return torch.tensor(images[:, None]), torch.tensor(labels).long()


def accuracy(network: Network, folder: Path, seed: int) -> float:
    model = model_of(network, seed)
    criterion = functional.ce_count_loss(network.population > 1, network.classes)
    optimizer = torch.optim.AdamW(model.parameters(), lr=1e-3)
    images, labels = read_split(folder, "train")
    order = np.random.default_rng([seed, 1]).permutation(len(labels))
    for batch in torch.from_numpy(order).split(BATCH):
        optimizer.zero_grad()
        criterion(spikes_of(model, network, images[batch] / 255), labels[batch]).backward()
        optimizer.step()
    images, labels = read_split(folder, "t10k")
    with torch.no_grad():
        counts = [spikes_of(model, network, x / 255).sum(0) for x in images.split(BATCH)]
    votes = torch.cat(counts).unflatten(1, (network.classes, -1)).sum(2)
    return float((votes.argmax(1) == labels).double().mean())


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("network", choices=("dsnn", "csnn"))
    parser.add_argument("--data", type=Path, required=True)
    parser.add_argument("--seed", type=int, default=0)
    parser.add_argument("--json", type=Path, required=True)
    parser.add_argument("--steps", type=int, default=25)
    parser.add_argument("--outputs", type=int, default=10)
    options = parser.parse_args()
    chosen = named(options.network, outputs=options.outputs, steps=options.steps)
    result = {"test_accuracy": accuracy(chosen, options.data, options.seed)}
    options.json.write_text(json.dumps({**result, "where": f"snnTorch {snn.__version__}"}))
