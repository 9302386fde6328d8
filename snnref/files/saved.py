"""Saved cases: a trace that also records its neuron, its numerics and how it was run."""

from __future__ import annotations

import dataclasses
import hashlib
from pathlib import Path
from typing import Any, Mapping

import numpy as np

from snnref.cases.case import Case
from snnref.files.npz import read_npz, write_npz
from snnref.spec import Neuron, Numerics, UsageError
from snnref.spec import vocabulary as names


def describe(neuron: Neuron, numerics: Numerics) -> dict[str, Any]:
    """Every field in full, so that no later change to a preset can change a stored file."""
    return {"neuron": dataclasses.asdict(neuron), "numerics": dataclasses.asdict(numerics)}


def described(path: Path, meta: Mapping[str, Any]) -> tuple[Neuron, Numerics]:
    try:
        return Neuron(**meta["neuron"]), Numerics(**meta["numerics"])
    except (KeyError, TypeError, UsageError) as error:
        raise UsageError(f"{path} does not record a valid neuron and numerics ({error})") from None


def fingerprint(neuron: Neuron, numerics: Numerics, case: Case) -> str:
    digest = hashlib.sha256(repr((neuron, numerics, case.chunks)).encode())
    for name, array in sorted(case.inputs.items()):
        digest.update(f"{name}{array.shape}".encode() + array.astype("<f8").tobytes())
    return digest.hexdigest()[:10]


def save_case(
    path: Path, neuron: Neuron, numerics: Numerics, case: Case, outputs: Mapping[str, np.ndarray]
) -> None:
    how = {"case": case.name, "chunks": list(case.chunks), "bias_test": case.bias_test}
    write_npz(path, {**case.inputs, **outputs}, {**describe(neuron, numerics), **how})


def load_case(path: Path) -> tuple[Neuron, Numerics, Case]:
    arrays, meta = read_npz(path)
    if "neuron" not in meta:
        raise UsageError(f"{path} is not a saved case; `snnref verify` judges a trace of your own")
    neuron, numerics = described(path, meta)
    inputs = names.validate(neuron, {k: v for k, v in arrays.items() if k in names.INPUTS})
    chunks = meta.get("chunks") or []
    whole = isinstance(chunks, list) and all(isinstance(n, int) and n > 0 for n in chunks)
    if not whole or (chunks and sum(chunks) != len(inputs["x"])):
        raise UsageError(f"{path} records chunks that do not add up to its steps: {chunks!r}")
    name = str(meta.get("case", path.stem))
    return neuron, numerics, Case(name, inputs, tuple(chunks), bool(meta.get("bias_test")))
