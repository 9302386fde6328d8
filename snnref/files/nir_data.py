"""NIR's own format for recordings, which ``nir.write_data`` writes."""

from __future__ import annotations

from pathlib import Path
from typing import Any, Iterator

import numpy as np

from snnref.adapters.nir_graphs import check_size, nir_package
from snnref.files import containers, npz
from snnref.files.reading import Contents, Request


def is_nir_data(path: Path) -> bool:
    import h5py

    with npz.reading_errors(path):
        if not path.is_file() or not h5py.is_hdf5(path):
            return False
        with h5py.File(path, "r") as file:
            return str(file.attrs.get("__type__")) == "NIRGraphData"


def read_nir_data(path: Path, request: Request, dt: float) -> Contents:
    """The observable ``v`` of a node becomes ``NODE.v``, as [steps, batch, neurons]."""
    import h5py

    with npz.reading_errors(path):
        with h5py.File(path, "r") as file:
            check_size(file)
        try:
            stored = dict(_observables(nir_package().read_data(path), "", dt))
        except (KeyError, AttributeError) as error:
            raise ValueError(f"it is damaged ({error})") from None
        return containers.named(stored, request)


def _observables(graph: Any, prefix: str, dt: float) -> Iterator[tuple[str, np.ndarray]]:
    for name, node in graph.nodes.items():
        if hasattr(node, "nodes"):
            yield from _observables(node, f"{prefix}{name}.", dt)
        for what, data in getattr(node, "observables", {}).items():
            label = f"{prefix}{name}.{what}"
            if hasattr(data, "idx"):
                yield label, _raster(label, data, dt)
            elif np.isclose(data.dt, dt, rtol=2.0**-22, atol=0):
                yield label, data.data.swapaxes(0, 1)
            else:
                raise ValueError(f"{label} has a step of {data.dt:g}, but dt is {dt:g}")


def _raster(label: str, events: Any, dt: float) -> np.ndarray:
    """The package's own conversion loses a second event in a step, and may round a step down."""
    steps = round(events.t_max / dt) if np.isfinite(events.t_max) else 0
    shape = (steps, len(events.idx), events.n_neurons)
    if not 0 < 8 * np.prod(shape, dtype=float) <= npz.MAX_BYTES or events.idx.dtype.kind != "i":
        raise ValueError(f"{label} is no list of events that fits {list(shape)}")
    sample, place = np.nonzero(events.idx != -1)
    neuron, step = events.idx[sample, place], np.floor(events.time[sample, place] / dt + 2.0**-10)
    if not np.all((step >= 0) & (step < steps) & (neuron >= 0) & (neuron < shape[2])):
        raise ValueError(f"{label} has an event outside its {steps} steps and {shape[2]} neurons")
    raster = np.zeros(shape)
    value = events.value[sample, place] if hasattr(events, "value") else 1
    np.add.at(raster, (step.astype(np.int64), sample, neuron), value)
    return raster
