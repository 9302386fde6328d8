"""The emulator's exact counts for the workloads' neurons. They repeat on any machine."""

from __future__ import annotations

import math
from typing import Iterator

import ipu_emulator as ipu
from ipu_impl.call import Call
from ipu_impl.layer import build
from snnref import Neuron
from snnref.benchmarking import Workload, workload
from snnref.spec.network import Spiking

GRAPHS = (("layer", "float"), ("layer", "half"), ("dsnn", "float"), ("sparse5", "float"))


def _first_neurons(task: Workload, dtype: str) -> Call:
    """The call that takes a workload's first layer of neurons forward and backward."""
    neuron, count, held = Neuron(), task.neurons, False
    if task.network is not None:
        layers = task.network.layers
        index, layer = next((k, x) for k, x in enumerate(layers) if isinstance(x, Spiking))
        neuron, count, held = (
            layer.neuron,
            math.prod(task.network.shapes[index]),
            task.network.static,
        )
    shape = (task.steps, task.batch, count)
    inputs = {"x": shape[held:], "beta": (), "d_spikes": shape}
    outputs = ["spikes", "v", "grad_x"]
    if neuron.current:
        inputs["alpha"] = ()
    if neuron.recurrence == "full":
        inputs["recurrent"] = (count, count)
        outputs.append("grad_recurrent")
    return Call.of(neuron, shape, dtype, inputs, outputs)


def exact_counts(short: bool = False) -> Iterator[tuple[str, int]]:
    """Less is better for each. The cycles are an estimate, but one that repeats exactly."""
    for name, dtype in GRAPHS[: 1 if short else None]:
        task = workload(name).short() if short else workload(name)
        built = build(_first_neurons(task, dtype))
        with ipu.Engine(built.graph, built.program, checks=False) as engine:
            profile = engine.profile(0)
        graph = f"{name}, {dtype}"
        yield f"{graph}: bytes on the fullest tile", int(profile.memory_per_tile.max())
        yield f"{graph}: bytes on all tiles", int(profile.memory_per_tile.sum())
        yield f"{graph}: bytes exchanged", int(profile.exchanged_bytes)
        yield f"{graph}: compute sets and copies run", sum(step.runs for step in profile.steps)
        yield f"{graph}: estimated cycles", int(profile.estimated_cycles)
