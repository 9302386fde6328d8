"""Train the network of Finkbeiner et al. on emulated IPUs, and measure the host's memory.

One IPU gets 2312-978-978-976-10 with 100 steps, batch 48 and 5% activity. Each further IPU adds
those three hidden layers again. The neuron, its constants and the delay are the authors'.

    python -m bench.sparse_scale [--ipus 16] [--updates 1] [--data NMNIST_FOLDER]
"""

from __future__ import annotations

import argparse
import contextlib
import math
import os
import time
from pathlib import Path

import numpy as np

from snnref.data import nmnist
from snnref.sparse import Sparsity, sparse_trainer
from snnref.spec import preset
from snnref.spec.network import Dense, Network, Spiking
from snnref.spec.trainer import AdamW

HIDDEN, CLASSES, STEPS, BATCH, INPUT_CAPACITY = (978, 978, 976), 10, 100, 48, 32
NEURONS = Spiking(preset("finkbeiner.lif"), beta=0.95, gain=10 * (1 - 0.95))


def authors_network(repeats: int = 1, steps: int = STEPS) -> Network:
    sizes = (*HIDDEN * repeats, CLASSES)
    layers = [part for size in sizes for part in (Dense(size, bias=False), NEURONS)]
    return Network((nmnist.INPUTS,), tuple(layers), steps, CLASSES, static=False)  # type: ignore[arg-type]


def lively_parameters(network: Network) -> dict[str, np.ndarray]:
    """Normal weights. In a deep network they must be large for spikes to reach its end in time."""
    generator, spread = np.random.default_rng(0), 0.1 if len(network.layers) <= 8 else 0.5
    return {
        name: generator.standard_normal(shape, np.float32) * np.float32(spread)
        for name, shape in network.parameter_shapes.items()
    }


def batch_of(folder: Path | None) -> tuple[np.ndarray, np.ndarray]:
    """Recordings in bins of 1 ms, or random events of their density with a pattern a class."""
    generator = np.random.default_rng(0)
    if folder is None:
        labels = np.arange(BATCH) % CLASSES
        rates = 0.06 * (generator.random((CLASSES, nmnist.INPUTS)) < 0.1)
        return generator.random((STEPS, BATCH, nmnist.INPUTS), np.float32) < rates[labels], labels
    files = nmnist.find_files(folder)
    chosen = [files[k] for k in generator.choice(len(files), BATCH, replace=False)]
    frames = [nmnist.binned(nmnist.read_events(path), STEPS, 1000) for path in chosen]
    return np.stack(frames, 1), np.array([int(path.parent.name) for path in chosen])


def peak_bytes() -> int:
    """An upper bound: the peaks of this process and its workers, shared pages counted twice."""
    peaks = []
    for path in Path("/proc").glob("[0-9]*/status"):
        with contextlib.suppress(OSError):
            fields = dict(line.split(":", 1) for line in path.read_text().splitlines())
            if os.getpid() in (int(fields["Pid"]), int(fields["PPid"])) and "VmHWM" in fields:
                peaks.append(1024 * int(fields["VmHWM"].split()[0]))
    if len(peaks) < 2:
        raise SystemExit("measuring the emulator's worker process needs Linux's /proc")
    return sum(peaks)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--ipus", type=int, default=1)
    parser.add_argument("--updates", type=int, default=1, help="steps, all on the same batch")
    parser.add_argument("--numerics", default="fp32")
    parser.add_argument("--data", type=Path, help="N-MNIST (default: synthetic events)")
    options = parser.parse_args()

    network, (x, labels) = authors_network(options.ipus), batch_of(options.data)
    sparsity = Sparsity(0.05, overflow="count", input_capacity=INPUT_CAPACITY, delay=True)
    arguments = (network, lively_parameters(network), AdamW(weight_decay=0), options.numerics)
    trainer = sparse_trainer("emulator", *arguments, sparsity, ipus=options.ipus)
    del arguments
    weights = sum(map(math.prod, network.parameter_shapes.values()))
    print(f"{len(trainer.layers)} layers and {weights:,} weights; {trainer.where}")
    for update in range(options.updates):
        began = time.perf_counter()
        step = trainer.step(x, labels)
        right = np.mean(step.counts.argmax(1) == labels)
        seconds = time.perf_counter() - began
        print(
            f"step {update}: loss {step.loss:.4f}, {right:.0%} right, {seconds:.1f} s on the host"
        )
    places = trainer.places[1:]  # type: ignore[attr-defined]
    tiles, widths = sum(len(p.tiles) for p in places), sorted({p.width for p in places})
    print(f"{tiles:,} tiles of {widths} neurons; peak host memory {peak_bytes() / 2**30:.2f} GiB")
    spikes = trainer.overflow.table[1:, 0]
    moments = [trainer._read("mean", name) for name in network.parameter_shapes]
    learning = sum(bool(np.isfinite(moment).all() and moment.any()) for moment in moments)
    print(f"{learning} of {len(moments)} layers had a finite gradient that was not zero")
    print(f"each layer fired {spikes.min():,} to {spikes.max():,} spikes; {trainer.overflow}")


if __name__ == "__main__":
    main()
