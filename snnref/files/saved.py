"""Saved cases: a trace that also records its neuron, its numerics and how it was run."""

from __future__ import annotations

import contextlib
import dataclasses
import functools
import hashlib
import inspect
from pathlib import Path
from typing import Any, Mapping, NamedTuple

import numpy as np

from snnref.cases.case import MEMORIES, Case, Setup, with_ties
from snnref.files.npz import read_npz, write_npz
from snnref.models import model_of
from snnref.spec import Neuron, Numerics, UsageError
from snnref.spec.neuron import FIELDS
from snnref.tracing import serial, ties
from snnref.tracing.graph import leaf
from snnref.tracing.model import Model
from snnref.tracing.trace import run
from snnref.tracing.values import Value, as_node

#: Version 2 adds models, ties, the layout, and how the inputs lay in memory.
VERSION = 2
_DAMAGE = (KeyError, TypeError, ValueError, AttributeError, OverflowError)


def neuron_to_json(neuron: Neuron | Model) -> dict[str, Any]:
    """Every field in full, so that no later change to a preset can change a stored file."""
    if isinstance(neuron, Model):
        return {"model": serial.to_json(neuron)}
    fields = {name: getattr(neuron, name) for name in FIELDS}
    if callable(neuron.surrogate):
        more = [
            k
            for k in list(inspect.signature(neuron.surrogate).parameters)[1:]
            if k in ("slope", "threshold")
        ]
        function = functools.partial(neuron.surrogate, Value(leaf("e")))
        expression = as_node(
            run(function, {k: Value(leaf(k)) if k != "slope" else neuron.slope for k in more})
        )
        fields["surrogate"] = serial.formula_to_json(ties.Formula(expression, ["e", *more]))
    return fields


def neuron_from_json(record: Mapping[str, Any]) -> Neuron | Model:
    if "model" in record:
        return serial.from_json(record["model"])
    if isinstance(record.get("surrogate"), dict):
        record = {**record, "surrogate": serial.formula_from_json(record["surrogate"])}
    return Neuron(**record)


def describe(setup: Setup) -> dict[str, Any]:
    """What a file must record for its cases to be judged."""
    traced = {}
    for name, pin in setup.pins_as_given.items():
        if callable(pin) and name not in setup.named:
            with contextlib.suppress(UsageError):
                traced[name] = serial.formula_to_json(ties.formula_of(pin))
    return {
        "neuron": neuron_to_json(setup.neuron),
        "numerics": dataclasses.asdict(setup.numerics),
        "ties": traced,
    }


def described(path: Path, meta: Mapping[str, Any]) -> tuple[Neuron | Model, Numerics]:
    try:
        return neuron_from_json(meta["neuron"]), Numerics(**meta["numerics"])
    except _DAMAGE as error:
        raise UsageError(f"{path} does not record a valid neuron and numerics ({error})") from None


def described_ties(path: Path, meta: Mapping[str, Any]) -> dict[str, ties.Formula]:
    try:
        return {k: serial.formula_from_json(v) for k, v in meta.get("ties", {}).items()}
    except _DAMAGE as error:
        raise UsageError(f"{path} does not record valid ties ({error})") from None


def tied_model(neuron: Neuron | Model, tied: Mapping[str, ties.Formula]) -> Model:
    own = {name for formula in tied.values() for name in formula.arguments}
    return with_ties(model_of(neuron), tied, own.difference(tied))[0]


def fingerprint(neuron: Neuron | Model, numerics: Numerics, case: Case) -> str:
    """Version 1 of a manifest holds these too, so what it had must hash as it did."""
    declared = repr(numerics).replace(", state='', recompute=False, time='sequential'", "")
    plain = isinstance(neuron, Neuron) and not callable(neuron.surrogate)
    what = repr(neuron) if plain else repr(neuron_to_json(neuron).get("model", {}).get("nodes"))
    digest = hashlib.sha256(f"({what}, {declared}, {case.chunks!r})".encode())
    kind = "<i8" if numerics.integer else "<f8"
    for name, array in sorted(case.inputs.items()):
        digest.update(f"{name}{array.shape}".encode() + array.astype(kind).tobytes())
    return digest.hexdigest()[:10]


def save_case(path: Path, setup: Setup, case: Case, outputs: Mapping[str, np.ndarray]) -> None:
    """The arrays are [steps, batch, neurons], whatever the kernel's layout."""
    how = {"case": case.name, "chunks": list(case.chunks), "bias_test": case.bias_test}
    how.update(memory=case.memory, again=case.again)
    how["kernel"] = {"layout": setup.accepts.layout, "strict": setup.accepts.strict}
    write_npz(path, {**case.inputs, **outputs}, {**describe(setup), **how}, VERSION)


class Saved(NamedTuple):
    neuron: Neuron | Model
    numerics: Numerics
    case: Case
    model: Model
    ties: Mapping[str, ties.Formula]
    accepts: Mapping[str, Any]


def read_case(path: Path) -> Saved:
    arrays, meta = read_npz(path, VERSION)
    if "sparse_case" in meta:
        raise UsageError(f"{path} holds a sparse network: run it with check_sparse(replay=...)")
    if "neuron" not in meta:
        raise UsageError(f"{path} is not a saved case; `snnref verify` judges a trace of your own")
    (neuron, numerics), tied = described(path, meta), described_ties(path, meta)
    model = tied_model(neuron, tied)
    names = model.signature
    inputs = names.validate({k: v for k, v in arrays.items() if k in names.known_inputs})
    chunks, memory = meta.get("chunks") or [], meta.get("memory", "contiguous")
    whole = isinstance(chunks, list) and all(isinstance(n, int) and n > 0 for n in chunks)
    if not whole or (chunks and sum(chunks) != len(inputs["x"])):
        raise UsageError(f"{path} records chunks that do not add up to its steps: {chunks!r}")
    kernel = meta.get("kernel", {})
    if memory not in MEMORIES or not isinstance(kernel, dict):
        raise UsageError(f"{path} does not record how its kernel was called")
    flags = bool(meta.get("bias_test")), memory, bool(meta.get("again"))
    case = Case(str(meta.get("case", path.stem)), inputs, tuple(chunks), *flags)
    accepts = {name: kernel[name] for name in ("layout", "strict") if name in kernel}
    return Saved(neuron, numerics, case, model, tied, accepts)


def load_case(path: Path) -> tuple[Neuron | Model, Numerics, Case]:
    return read_case(path)[:3]
