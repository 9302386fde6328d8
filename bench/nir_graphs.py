"""NIR graphs against the NIR paper's recordings and the real frameworks.

python -m bench.nir_graphs DATA [braille] [lif] [cnn] [export]

DATA holds nir/{braille,lif,cnn}, from paper/ in github.com/neuromorphs/NIR, and nmnist/Test.
"""

from __future__ import annotations

import contextlib
import sys
import time
import tracemalloc
from pathlib import Path
from typing import Any

import numpy as np

import snnref
from snnref.adapters.nir_importers import IMPORTERS
from snnref.data import nmnist
from snnref.diagnosis.graph import diagnose_graph
from snnref.spec.graph import Graph
from snnref.spec.network import Spiking, dsnn
from snnref.trainer import AdamW, initial_parameters
from snnref.training.recipe import find_trainer

DT, FP32 = 1e-4, snnref.Numerics()


def explain(title: str, graph: Graph, trace: dict[str, Any]) -> None:
    start = time.process_time()
    line = diagnose_graph(graph, trace, FP32, undecided=False).sentences(graph)[0]
    print(f"{title}: {line} ({time.process_time() - start:.1f} s)", flush=True)


def braille(data: Path) -> None:
    folder = data / "nir" / "braille"
    x = np.load(folder / "input_sample0.npy")
    for path in sorted(folder.glob("*_activity_*.npy")):
        platform, variant = path.stem.split("_activity_")
        graph, raster = snnref.from_nir(folder / f"braille_{variant}.nir", DT), np.load(path)
        raster = raster if len(raster) == len(x) else raster.T
        explain(platform, graph, {"x": x, "lif1.lif.spikes": raster})


def lif(data: Path) -> None:
    graph = snnref.from_nir(data / "nir" / "lif" / "lif_norse.nir", DT)
    for path in sorted((data / "nir" / "lif").glob("*.csv")):
        if "fixed" not in path.stem:  # those are of integer neurons
            x, v, spikes = np.loadtxt(path, delimiter=",").T
            explain(path.stem, graph, {"x": x, "1.v": v, "1.spikes": spikes})


def frames(paths: list[Path], steps: int, microseconds: int) -> np.ndarray:
    each = [nmnist.binned(nmnist.read_events(path), steps, microseconds) for path in paths]
    return np.stack(each, 1).astype(np.float32)


def in_torch(path: Path, x: np.ndarray) -> dict[str, np.ndarray]:
    """The paper's CNN under the default conventions, written out by hand."""
    import nir
    import torch
    from torch.nn import functional

    nodes, y, trace = nir.read(path).nodes, torch.from_numpy(x[:, 0]), {"x": x}
    for name in map(str, range(len(nodes) - 2)):
        node = nodes[name]
        p = {k: torch.tensor(v) for k, v in vars(node).items() if isinstance(v, np.ndarray)}
        if isinstance(node, nir.Conv2d):
            y = functional.conv2d(
                y, p["weight"], p["bias"], *(tuple(node.stride), tuple(node.padding))
            )
        elif isinstance(node, nir.SumPool2d):
            y = functional.avg_pool2d(y, tuple(node.kernel_size), divisor_override=1)
        elif isinstance(node, nir.Affine):
            y = functional.linear(y.flatten(1), p["weight"], p["bias"])
        elif isinstance(node, nir.IF):
            potentials, v = torch.empty_like(y), torch.zeros_like(y[0])
            for t in range(len(y)):
                v = v + p["r"] * y[t]
                y[t] = v > p["v_threshold"]
                potentials[t] = v = torch.where(y[t] > 0, 0, v)
            trace[f"{name}.spikes"], trace[f"{name}.v"] = (
                y[:, None].numpy(),
                potentials[:, None].numpy(),
            )
    return trace


def in_sinabs(path: Path, x: np.ndarray) -> dict[str, np.ndarray]:
    import nir
    import sinabs.layers
    import torch
    from sinabs.nir import from_nir

    module, trace = from_nir(nir.read(path), batch_size=1), {"x": x}
    for name, layer in module.named_children():
        if isinstance(layer, sinabs.layers.IAFSqueeze):
            layer.register_forward_hook(
                lambda _, __, y, name=name: trace.update({f"{name}.spikes": y[:, None].numpy()})
            )
    with torch.no_grad():
        module(torch.from_numpy(x[:, 0]))
    return trace


def cnn(data: Path) -> None:
    """One recording in 300 steps of 1 ms, and then ten of them end to end."""
    path, files = data / "nir" / "cnn" / "cnn_sinabs.nir", nmnist.find_files(data / "nmnist")[:10]
    graph = snnref.from_nir(path, 1)
    x = frames(files, 300, 1000).swapaxes(0, 1).reshape(3000, 1, 2, 34, 34)
    whole = in_torch(path, x)
    for endings in ((".spikes", ".v"), (".spikes",)):
        for steps in (300, 3000, 300):
            trace = {k: v[:steps] for k, v in whole.items() if k == "x" or k.endswith(endings)}
            start = time.process_time()
            found = snnref.judge_trace(graph, trace)
            seconds = time.process_time() - start
            blind = max(coverage.unchecked for coverage in found.outputs.values())
            print(f"{endings}, {steps} steps: {found}, {seconds:.1f} s, {blind:.3%} unchecked")
    for steps in (100, 1000):
        tracemalloc.start()
        snnref.judge_trace(graph, {name: array[:steps] for name, array in whole.items()})
        print(f"{steps} steps: {tracemalloc.get_traced_memory()[1] >> 20} MiB beside the trace")
        tracemalloc.stop()
    short = {name: array[:300] for name, array in whole.items()}
    print("only the output:", snnref.judge_trace(graph, {k: short[k] for k in ("x", "12.spikes")}))
    explain("Sinabs", graph, in_sinabs(path, x[:300]))


def export(data: Path) -> None:
    """Trains 2312-32-10 on the recordings, and runs four of them in each framework."""
    files = nmnist.find_files(data / "nmnist")
    x, labels = frames(files, 30, 10_000), np.array([int(path.parent.name) for path in files])
    for neuron in ("norse.LIFBoxCell", "paper.lif"):
        spiking = Spiking(neuron, gain=0.1 if neuron != "paper.lif" else 1, threshold=0.2)
        network = dsnn((nmnist.INPUTS,), 10, spiking, (32,), steps=30, static=False)
        trainer = find_trainer("numba")(network, initial_parameters(network), AdamW(3e-3), "fp32")
        for _ in range(40):
            step = trainer.step(x, labels)
        print(f"{neuron}: {np.mean(step.counts.argmax(1) == labels):.0%} of its training samples")
        some = np.ascontiguousarray(x[:, :: len(files) // 4][:, :4])
        for name, (importer, _) in IMPORTERS.items():
            with contextlib.redirect_stdout(None):
                output = importer(snnref.to_nir(trainer), some, DT)
            same = np.array_equal(output.sum(0), trainer.infer(some))
            graph = snnref.from_nir(snnref.to_nir(trainer))
            verdict = snnref.judge_trace(graph, {"x": some, "output.y": output}).verdict
            title = f"  {name}, {verdict}, {'the same' if same else 'other'} counts"
            explain(title, graph, {"x": some, "output.y": output})


if __name__ == "__main__":
    parts = {part.__name__: part for part in (braille, lif, cnn, export)}
    if len(sys.argv) < 2 or set(sys.argv[2:]) - set(parts):
        sys.exit(__doc__)
    for wanted in sys.argv[2:] or parts:
        parts[wanted](Path(sys.argv[1]))
