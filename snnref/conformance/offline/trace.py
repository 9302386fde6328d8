"""Judging one trace of the user's own."""

from __future__ import annotations

from pathlib import Path
from typing import Any, Mapping, Sequence

from snnref.cases.case import Array, Case, Setup
from snnref.conformance.evidence import Evidence
from snnref.conformance.offline.explain import explained
from snnref.conformance.result import Result
from snnref.conformance.subject import configured
from snnref.conformance.trial import judged
from snnref.files import saved
from snnref.files.traces import Reading, TraceFile, pinned, recorded
from snnref.judge.trace import split_trace
from snnref.models import Described, is_integer, under
from snnref.spec import Numerics, UsageError

WHERE = "elsewhere; judged from files"


def declared(
    path: Path,
    meta: Mapping[str, Any],
    neuron: str | None,
    numerics: str | None,
    settings: Mapping[str, Any],
) -> tuple[Any, Numerics, dict[str, Any]]:
    """The neuron, numerics and pins that the user named, or else that the file records."""
    own = saved.described(path, meta) if "neuron" in meta else (None, None)
    chosen, declaration = neuron or own[0], numerics or own[1]
    if chosen is not None and declaration is None and is_integer(configured(chosen, settings)[0]):
        declaration = "int"
    if chosen is None or declaration is None:
        absent = [f"--{k}" for k, v in (("neuron", chosen), ("numerics", declaration)) if v is None]
        raise UsageError(f"{path} does not say what it holds: give {' and '.join(absent)}")
    record, pins = configured(chosen, settings)
    return under(record, Numerics.named(declaration)), Numerics.named(declaration), pins


def verify_trace(
    path: Path | Sequence[Path],
    neuron: str | None,
    numerics: str | None,
    settings: Mapping[str, Any],
    reading: Reading = Reading(),  # noqa: B008
) -> Result:
    """Judge one trace of the user's own, or a saved case."""
    paths = [path] if isinstance(path, Path) else path
    path, meta = paths[0], recorded(paths)
    record, declaration, pins = declared(path, meta, neuron, numerics, settings)
    ties = saved.described_ties(path, meta)
    file = TraceFile.read(paths, saved.tied_model(record, ties).signature, reading)
    inputs, outputs = read_trace(file, saved.tied_model(record, ties), declaration, pins)
    setup = Setup.of(record, declaration, set(inputs).difference(ties), ties, base=neuron)
    trial = judged(setup, Case(path.name, inputs, (), bool(file.meta.get("bias_test"))), outputs)
    evidence = Evidence(setup, str(path), WHERE)
    evidence.count(trial)
    result = evidence.result
    if not result.failure:
        result.doubts += trial.judgement.reasons
        started = any(inputs[name].any() for name in setup.names.starts if name in inputs)
        if len(inputs["x"]) == 1 < inputs["x"].shape[1] and not started:
            result.doubts.append(
                "one step from rest shows nothing of the decay or the reset; "
                "the axes were read as [steps, batch, neurons]"
            )
        evidence.annotate()
    idle = [name for name in file.arrays if name not in trial.trace]
    unused = [f"left out {', '.join(idle)}: this neuron has no such term"] * bool(idle)
    result.notes[:0] = [*file.summary(trial.trace), *unused]
    return explained(setup, result, file)


def read_trace(
    file: TraceFile, neuron: Described, numerics: Numerics, pins: Mapping[str, Any]
) -> tuple[dict[str, Array], dict[str, Array]]:
    arrays = pinned(file.normalised(numerics), pins, numerics.integer)
    try:
        inputs, outputs = split_trace(neuron, arrays)
    except UsageError as error:
        hint = "; give it with --set NAME=VALUE" if "no default" in str(error) else ""
        raise UsageError(f"{file.path}: {error}{hint}") from None
    for name, array in outputs.items():
        if (
            name in (*file.names.traces, *file.names.optional, "grad_x")
            and array.shape != inputs["x"].shape
        ):
            own, of_x = (list(file.arrays.get(k, arrays[k]).shape) for k in (name, "x"))
            shapes = f"{own}, and x has {of_x}"
            raise UsageError(f"{file.path}: {name} has shape {shapes}")
    return inputs, outputs
