"""Saved sparse cases: a network, its arrays, and what a backend returned for them."""

from __future__ import annotations

import dataclasses
import hashlib
import math
import re
from pathlib import Path
from typing import Any, Mapping, NamedTuple

import numpy as np

from snnref.cases.sparse import SparseCase
from snnref.cases.sparse_properties import PROPERTIES
from snnref.files.npz import read_npz, write_npz
from snnref.oracle.network import by_layer
from snnref.spec import Neuron, Numerics, UsageError
from snnref.spec.network import Dense, Network, Spiking, whole
from snnref.spec.sparse import Sparsity, cotangent, input_lists, sparse_layers
from snnref.spec.training import Arrays

VERSION = 1


class Saved(NamedTuple):
    """``equals`` names the property that the case must also have, if any."""

    name: str
    case: SparseCase
    numerics: Numerics
    equals: str = ""


def save_sparse_case(folder: Path, saved: Saved, traces: Any) -> Path:
    """Whatever in ``traces`` is an array of numbers is kept too, as ``layer K/NAME``."""
    case, sparsity = saved.case, dataclasses.asdict(saved.case.sparsity)
    if sparsity["second_threshold"] == -math.inf:  # JSON has no infinity
        sparsity["second_threshold"] = None
    layers = [dataclasses.asdict(layer) for layer in case.network.layers]
    meta = {
        "sparse_case": VERSION,
        "case": saved.name,
        "equals": saved.equals,
        "layers": [{"dense": a, "spiking": b} for a, b in zip(layers[::2], layers[1::2])],
        "sparsity": sparsity,
        "numerics": dataclasses.asdict(saved.numerics),
        "updates": case.updates,
    }
    arrays = {f"parameter/{name}": value for name, value in case.parameters.items()}
    arrays.update(x=case.x, d_spikes=case.d_spikes)
    digest = hashlib.sha256(repr(meta).encode())
    for array in arrays.values():
        digest.update(repr(array.shape).encode() + array.astype("<f8").tobytes())
    path = folder / f"sparse-{re.sub(r'[^a-z0-9]+', '-', saved.name)}-{digest.hexdigest()[:10]}.npz"
    write_npz(path, {**arrays, **_returned(traces)}, meta)
    return path


def _returned(traces: Any) -> Arrays:
    arrays = {}
    for index, trace in enumerate(traces if isinstance(traces, (list, tuple)) else ()):
        for name, array in trace.items() if isinstance(trace, Mapping) else ():
            numeric = isinstance(array, np.ndarray) and np.can_cast(array.dtype, np.float64)
            if numeric and str(name).isidentifier():
                arrays[f"layer {index}/{name}"] = array
    return arrays


def load_sparse_case(path: Path) -> Saved:
    arrays, meta = read_npz(path)
    if "sparse_case" not in meta:
        raise UsageError(f"{path} is not a saved case of check_sparse")
    if meta["sparse_case"] != VERSION:
        found = f"its format version is {meta['sparse_case']!r}"
        raise UsageError(f"cannot read {path}: {found}, and this snnref reads {VERSION}")
    try:
        numerics = Numerics(**meta["numerics"])
        if meta["equals"] not in ("", *PROPERTIES):
            raise ValueError(f"there is no property {meta['equals']!r}")
        return Saved(str(meta["case"]), _case(arrays, meta, numerics), numerics, meta["equals"])
    except KeyError as error:
        raise UsageError(f"{path} is no valid sparse case: {error} is missing") from None
    except (TypeError, ValueError) as error:
        raise UsageError(f"{path} is no valid sparse case: {error}") from None


def _case(arrays: Arrays, meta: Mapping[str, Any], numerics: Numerics) -> SparseCase:
    x = arrays["x"]
    layers: list[Any] = []
    for layer in meta["layers"]:
        spiking = {**layer["spiking"], "neuron": Neuron(**layer["spiking"]["neuron"])}
        layers += [Dense(**layer["dense"]), Spiking(**spiking)]
    if x.ndim != 3 or not layers:
        raise ValueError("it needs an x of [steps, batch, inputs], and a layer")
    network = Network(x.shape[2:], tuple(layers), len(x), layers[-2].outputs, static=False)
    fields = dict(meta["sparsity"])
    if fields["second_threshold"] is None:
        fields["second_threshold"] = -math.inf
    sparsity, updates = Sparsity(**fields), whole("updates", meta["updates"], 0)
    prefix = "parameter/"
    parameters = {k[len(prefix) :]: v for k, v in arrays.items() if k.startswith(prefix)}
    d_spikes = cotangent(network, x.shape[1], arrays["d_spikes"]).astype(numerics.dtype)
    # Each of these refuses what does not fit, so that no backend is blamed for the file.
    sparse_layers(network, sparsity)
    by_layer(network, parameters)
    input_lists(network, sparsity, x, updates)
    for name, array in {**parameters, "d_spikes": d_spikes}.items():
        if not np.isfinite(array).all():
            raise ValueError(f"{name} holds NaN or infinity")
    return SparseCase(network, sparsity, parameters, x.astype(bool), d_spikes, updates)
