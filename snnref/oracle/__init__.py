"""The fp64 reference, written to be read. It shares no arithmetic with anything that it judges."""

from __future__ import annotations

from typing import Any

import numpy as np

from snnref.adapters.nir_graphs import from_nir, is_graph
from snnref.models import Described, model_of, preset, under
from snnref.oracle import layer
from snnref.oracle.graph import simulate_graph
from snnref.oracle.model import simulate_model
from snnref.spec.conventions import CONVENTIONS
from snnref.spec.errors import UsageError
from snnref.spec.graph import Graph
from snnref.spec.network import network_numerics
from snnref.spec.neuron import CHOICES, Neuron
from snnref.spec.numerics import Numerics

__all__ = ["simulate"]


def simulate(
    neuron: Described | Graph, *, numerics: str | Numerics | None = None, **inputs: Any
) -> dict[str, np.ndarray]:
    """Run a layer or a NIR graph in fp64, or an integer model in int64.

    Args:
        neuron: a :class:`Neuron`, a model, or a preset's name. Or a graph: one from
            ``from_nir``, a ``nir.NIRGraph`` or a ``.nir`` file, which takes ``x`` and ``dt``.
        numerics: ``"int"``, to run on whole numbers a step that is no integer model by itself.
        **inputs: ``x`` of shape [T, B, N], the parameters, and any starting state and cotangents.
            A parameter that is not given has its default, and the rest is 0.

    Returns:
        ``spikes`` and each state. Given a cotangent, also the gradient of ``x``, of each
        parameter and of the starting state, shaped as its input is. For a graph: ``NODE.spikes``,
        ``NODE.v`` and ``NODE.i`` of each neuron node, and ``NODE.y`` of each Output.
    """
    if numerics is not None and Numerics.named(numerics).name not in ("int", "fp64"):
        raise UsageError(
            f"the reference runs in fp64 or in int, not in {Numerics.named(numerics).name}"
        )
    if is_graph(neuron):
        network_numerics(numerics or "fp64", UsageError)
        chosen = {name: inputs.pop(name) for name in ("dt", *CONVENTIONS) if name in inputs}
        return simulate_graph(from_nir(neuron, **chosen), inputs)
    assert not isinstance(neuron, Graph)
    found = preset(neuron) if numerics is None else under(neuron, Numerics.named(numerics))
    if isinstance(found, Neuron) and found.surrogate in CHOICES["surrogate"]:
        return layer.simulate(found, **inputs)  # by hand, so that it can witness the tracer
    with np.errstate(over="ignore", invalid="ignore"):  # a branch that is not taken may overflow
        return simulate_model(model_of(found), inputs)
