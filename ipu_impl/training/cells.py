"""A network's layer of neurons in a graph, on the tuned codelets or on generated ones."""

from __future__ import annotations

import numpy as np

import ipu_emulator as ipu
from ipu_impl import running
from ipu_impl.call import Call
from ipu_impl.generated.layer import ModelLayer
from ipu_impl.generated.network import model_layer
from ipu_impl.layer import Layer
from ipu_impl.training.stage import stored
from snnref.spec import Numerics
from snnref.spec.network import Spiking


def add_cells(
    graph: ipu.Graph, layer: Spiking, shape: tuple[int, ...], numerics: Numerics,
    options: running.Options, held: bool = False, first_tile: int = 0,
) -> Layer | ModelLayer:  # fmt: skip
    """A layer with its constants. The caller fills ``x``, ``d_spikes`` and what it learns.

    ``held`` asks the tuned codelets to take one ``x`` for all steps, and to sum its gradient.
    """
    dtype = "half" if numerics.storage == "fp16" else "float"
    built: Layer | ModelLayer
    if layer.generated:
        built = model_layer(graph, layer, shape, dtype, first_tile)
    else:
        inputs: dict[str, tuple[int, ...]] = dict.fromkeys(layer.constants, ())
        inputs.update({name: shape[2:] * axes for name, axes in layer.learnt.items()})
        inputs.update(x=shape[held:], d_spikes=shape)
        outputs = [*layer.traces, *(f"grad_{name}" for name in ("x", *layer.learnt))]
        call = Call.of(layer.neuron, shape, dtype, inputs, outputs)
        built = Layer(graph, running.suited(call, options), first_tile=first_tile)
    with np.errstate(over="ignore"):
        for name, value in layer.constants.items():
            graph.set_initial_value(built.tensors[name], stored(np.array([value]), numerics)[0])
    return built
