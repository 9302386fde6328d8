"""Each framework's NIR importer, run as its documentation says.

An importer is a function ``(graph, x, dt)``. It takes a ``nir.NIRGraph`` and an fp32 input of
[steps, batch, ...], and returns what the graph's Output receives at each step.
"""

from __future__ import annotations

import importlib
import importlib.metadata
from typing import Any, Callable

import numpy as np

from snnref.spec.errors import Unavailable

Array = np.ndarray
Importer = Callable[[Any, Array, float], Any]


def _stepped(module: Any, x: Array) -> Array:
    """nirtorch's modules take a step and the last state, and return an output and the next."""
    import torch

    outputs, state = [], ()
    with torch.no_grad():
        for step in torch.from_numpy(x):
            found = module(step, *state)
            output, state = (found[0], found[1:2]) if isinstance(found, tuple) else (found, ())
            outputs.append((output[0] if isinstance(output, tuple) else output).clone())
    return torch.stack(outputs).numpy()


def snntorch(graph: Any, x: Array, dt: float) -> Array:
    """Its time step is fixed, at 10⁻⁴."""
    from snntorch.import_nir import import_from_nir

    return _stepped(import_from_nir(graph), x)


def norse(graph: Any, x: Array, dt: float) -> Array:
    from norse.torch import from_nir

    return _stepped(from_nir(graph, dt=dt), x)


def spikingjelly(graph: Any, x: Array, dt: float) -> Array:
    from spikingjelly.activation_based.nir_exchange import import_from_nir

    return _stepped(import_from_nir(graph, dt=dt), x)


def sinabs(graph: Any, x: Array, dt: float) -> Array:
    """It has no time step, and takes all steps at once, on one axis with the samples."""
    import torch
    from sinabs.nir import from_nir

    steps, batch = x.shape[:2]
    with torch.no_grad():
        found = from_nir(graph, batch_size=batch)(torch.from_numpy(x).swapaxes(0, 1).flatten(0, 1))
    output = found[0] if isinstance(found, tuple) else found
    return output.unflatten(0, (batch, steps)).swapaxes(0, 1).numpy()


#: Each with the module that holds its importer.
IMPORTERS: dict[str, tuple[Importer, str]] = {
    "snntorch": (snntorch, "snntorch.import_nir"),
    "norse": (norse, "norse.torch.utils.import_nir"),
    "spikingjelly": (spikingjelly, "spikingjelly.activation_based.nir_exchange"),
    "sinabs": (sinabs, "sinabs.nir"),
}


def version(name: str) -> str:
    """The installed version of a framework. A missing package must not look like a refusal."""
    try:
        importlib.import_module(IMPORTERS[name][1])
        return importlib.metadata.version(name)
    except Exception as error:
        raise Unavailable(f"the importer of {name} cannot be loaded: {error!r}") from None
