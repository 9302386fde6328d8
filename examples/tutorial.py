"""The calls of snnTorch's IPU tutorial (Eshraghian and Sun), with or without an IPU.

    python examples/tutorial.py [--data MNIST_FOLDER] [--epochs 10]

The tutorial imports ``poptorch``, ``snntorch`` and ``snntorch.functional``; only those lines
differ. Its images come from torchvision, and these from snnref's readers.
"""

from __future__ import annotations

import argparse
from typing import Any, Sequence

import numpy as np
import torch
from torch import nn
from tqdm import tqdm

import ipu_impl as snn
import ipu_impl.functional as SF
from ipu_impl import poptorch
from snnref import UsageError, data

NUM_STEPS, BETA = 25, 0.9


class Model(nn.Module):
    """Two dense layers of leaky neurons. On an IPU the loss is part of the model."""

    def __init__(self, hidden: int) -> None:
        super().__init__()
        self.fc1 = nn.Linear(28 * 28, hidden)
        self.lif1 = snn.Leaky(beta=BETA)
        self.fc2 = nn.Linear(hidden, 10)
        self.lif2 = snn.Leaky(beta=BETA)
        self.loss_fn = SF.ce_count_loss()

    def forward(self, x: torch.Tensor, labels: torch.Tensor | None = None) -> Any:
        mem1, mem2 = self.lif1.init_leaky(), self.lif2.init_leaky()
        spikes, potentials = [], []
        for _ in range(NUM_STEPS):
            spk1, mem1 = self.lif1(self.fc1(x.view(len(x), -1)), mem1)
            spk2, mem2 = self.lif2(self.fc2(spk1), mem2)
            spikes.append(spk2)
            potentials.append(mem2)
        if not self.training:
            return torch.stack(spikes)
        loss = self.loss_fn(torch.stack(potentials), labels)
        return torch.stack(spikes), poptorch.identity_loss(loss, "none")


def as_tensors(samples: Any, most: int | None) -> torch.utils.data.TensorDataset:
    chosen = np.arange(len(samples))[:most]
    images = torch.tensor(samples.batch(chosen)).view(-1, 1, 28, 28)
    return torch.utils.data.TensorDataset(images, torch.tensor(samples.labels[chosen]))


def accuracy(spikes: torch.Tensor, labels: torch.Tensor) -> float:
    return (spikes.sum(dim=0).argmax(1) == labels).sum().item() / len(labels)


def main(argv: Sequence[str] | None = None) -> float:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--data", help="a folder of MNIST-format files (default: a synthetic task)")
    parser.add_argument("--hold-out", type=float, help="test on this share of the only split")
    parser.add_argument("--epochs", type=int, default=10)
    parser.add_argument("--batch-size", type=int, default=128)
    parser.add_argument("--hidden", type=int, default=1000)
    parser.add_argument("--samples", type=int, help="use only this many of each split")
    parser.add_argument("--workers", type=int, default=0, help="processes that load data")
    args = parser.parse_args(argv)
    try:
        recorded = data.load(args.data, None, args.hold_out) if args.data else None
    except UsageError as error:
        parser.error(str(error))
    dataset = recorded or data.synthetic((1, 28, 28))
    if dataset.train.shape[-2:] != (28, 28) or dataset.train.steps or dataset.classes > 10:
        parser.error(f"{dataset.name} is not ten classes of 28 x 28 images")
    splits = [as_tensors(part, args.samples) for part in (dataset.train, dataset.test)]
    if not 0 < args.batch_size <= min(map(len, splits)):
        parser.error(f"--batch-size is from 1 to {min(map(len, splits))} for this data")
    print(f"Data: {dataset.name}")

    opts = poptorch.Options()
    opts.Precision.halfFloatCasting(poptorch.HalfFloatCastingBehavior.HalfUpcastToFloat)
    opts.randomSeed(0)
    train_loader, test_loader = (
        poptorch.DataLoader(
            options=opts,
            dataset=split,
            batch_size=args.batch_size,
            shuffle=True,
            num_workers=args.workers,
        )
        for split in splits
    )

    net = Model(args.hidden)
    optimizer = poptorch.optim.Adam(net.parameters(), lr=0.001, betas=(0.9, 0.999))
    poptorch_model = poptorch.trainingModel(net, options=opts, optimizer=optimizer)
    for _ in tqdm(range(args.epochs), desc="epochs", disable=None):
        for i, (images, labels) in enumerate(train_loader):
            output, loss = poptorch_model(images, labels)
            if i % 250 == 0:
                tqdm.write(f"Loss: {loss.item():.3f}  Accuracy: {accuracy(output, labels):.3f}")

    poptorch_model.destroy()  # frees the IPU
    inference_model = poptorch.inferenceModel(net.eval(), options=opts)
    result = float(np.mean([accuracy(inference_model(x), labels) for x, labels in test_loader]))
    print(f"Test accuracy: {result:.3f}")
    return result


if __name__ == "__main__":
    main()
