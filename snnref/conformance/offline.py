"""Checking through files, for a chip, a simulator or another language."""

from __future__ import annotations

import contextlib
import dataclasses
import json
import re
from pathlib import Path
from typing import Any, Iterable, Mapping

import numpy as np

from snnref._files import atomic_write
from snnref.cases.case import Array, Case, Setup
from snnref.conformance.evidence import Evidence
from snnref.conformance.identify import explain_failure
from snnref.conformance.result import Result
from snnref.conformance.subject import configured, from_layout, to_layout
from snnref.conformance.trial import Trial, judged
from snnref.files import saved
from snnref.files.npz import check_version, write_npz
from snnref.files.table import write_table
from snnref.files.traces import TEXT_SUFFIXES, TraceFile, pinned
from snnref.judge import Judgement, Violation
from snnref.judge.trace import split_trace
from snnref.models import Described, model_of
from snnref.spec import Numerics, UsageError
from snnref.spec.backend import Accepts
from snnref.spec.errors import Breach
from snnref.spec.signature import Signature

MANIFEST = "manifest.json"
#: Version 2 adds models, what the kernel accepts, and the classes of each case.
MANIFEST_VERSION = 2
_WHERE = "elsewhere; judged from files"
_CASE_FILE = re.compile(r"cases/[\w-]+\.(npz|csv)")


def generate(folder: Path, setup: Setup, cases: Iterable[Case], suffix: str) -> int:
    """Write cases, then the manifest. A case's name ends in a digest of its inputs."""
    if folder.exists() and not (folder.is_dir() and _is_ours(folder)):
        raise UsageError(f"{folder} is neither empty nor a folder that `snnref gen` wrote")
    entries, about = [], saved.describe(setup)
    for number, case in enumerate(cases):
        digest = saved.fingerprint(setup.neuron, setup.numerics, case)
        name = f"{number:03}-{case.name}-{digest}{suffix}"
        if suffix == ".csv":
            write_table(
                folder / "cases" / name, case.inputs, setup.names, setup.accepts.order("TBN")
            )
        else:
            order: Any = "F" if case.memory == "transposed" else "C"
            arrays = {k: to_layout(setup, k, v).copy(order) for k, v in case.inputs.items()}
            meta = {**about, "layout": setup.accepts.layout}
            write_npz(folder / "cases" / name, arrays, meta, saved.VERSION)
        entries.append(
            {
                "name": case.name,
                "inputs": f"cases/{name}",
                "result": f"results/{name}",
                "shape": list(case.shape),
                "scalars": [key for key, array in case.inputs.items() if not array.ndim],
                "bias_test": case.bias_test,
                "digest": digest,
                "classes": case.classes,
            }
        )
    kernel = {
        "inputs": sorted(setup.named),
        "pins": {name: value.tolist() for name, value in setup.pins.items()},
        "scalars": sorted(setup.scalars),
        "accepts": dataclasses.asdict(setup.accepts),
    }
    manifest = {"version": MANIFEST_VERSION, **about, "kernel": kernel, "cases": entries}
    with atomic_write(folder / MANIFEST) as stream:
        stream.write(json.dumps(manifest, indent=1).encode())
    (folder / "results").mkdir(exist_ok=True)
    return len(entries)


def _is_ours(folder: Path) -> bool:
    if (folder / MANIFEST).exists():
        return bool(_read_manifest(folder))
    return all(
        path.name in ("cases", "results") or path.name[0] == "." for path in folder.iterdir()
    )


def _read_manifest(folder: Path) -> dict[str, Any]:
    path = folder / MANIFEST
    try:
        if path.stat().st_size > 1 << 26:
            raise ValueError("it is larger than 64 MiB")
        manifest = json.loads(path.read_bytes())
        check_version(manifest, MANIFEST_VERSION)
        for entry in manifest["cases"]:
            if not _CASE_FILE.fullmatch(entry["inputs"]):
                raise ValueError(f"{entry['inputs']!r} is not a case file")
            entry["scalars"] = [str(name) for name in entry["scalars"]]
            entry["shape"] = [int(size) for size in entry["shape"]]
            entry["name"], entry["digest"] = str(entry["name"]), str(entry["digest"])
            entry["classes"] = {k: str(v) for k, v in dict(entry.get("classes", {})).items()}
        if "kernel" in manifest:
            own = manifest["kernel"]
            own["accepts"], own["pins"] = Accepts(**own["accepts"]), dict(own["pins"])
            own["inputs"], own["scalars"] = set(own["inputs"]), set(own["scalars"])
    except (OSError, ValueError, KeyError, TypeError, RecursionError) as error:
        raise UsageError(
            f"cannot read {path}: {getattr(error, 'strerror', '') or error!s}"
        ) from None
    return manifest


def declared(
    path: Path,
    meta: Mapping[str, Any],
    neuron: str | None,
    numerics: str | None,
    settings: Mapping[str, Any],
) -> tuple[Any, Numerics, dict[str, Any]]:
    """The neuron, numerics and pins that the user named, or else that the file records."""
    recorded = saved.described(path, meta) if "neuron" in meta else (None, None)
    chosen, declaration = neuron or recorded[0], numerics or recorded[1]
    if chosen is None or declaration is None:
        absent = [f"--{k}" for k, v in (("neuron", chosen), ("numerics", declaration)) if v is None]
        raise UsageError(f"{path} does not say what it holds: give {' and '.join(absent)}")
    record, pins = configured(chosen, settings)
    return record, Numerics.named(declaration), pins


def verify_trace(
    path: Path, neuron: str | None, numerics: str | None, settings: Mapping[str, Any]
) -> Result:
    """Judge one trace of the user's own, or a saved case."""

    def names_for(meta: Mapping[str, Any]) -> Signature:
        record = declared(path, meta, neuron, numerics, settings)[0]
        return saved.tied_model(record, saved.described_ties(path, meta)).signature

    file = TraceFile.read(path, names_for)
    record, declaration, pins = declared(path, file.meta, neuron, numerics, settings)
    ties = saved.described_ties(path, file.meta)
    inputs, outputs = read_trace(file, saved.tied_model(record, ties), declaration, pins)
    setup = Setup.of(record, declaration, set(inputs).difference(ties), ties, base=neuron)
    trial = judged(setup, Case(path.name, inputs, (), bool(file.meta.get("bias_test"))), outputs)
    evidence = Evidence(setup, str(path), _WHERE)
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
    return _explained(setup, result, file)


def read_trace(
    file: TraceFile, neuron: Described, numerics: Numerics, pins: Mapping[str, Any]
) -> tuple[dict[str, Array], dict[str, Array]]:
    arrays = pinned(file.normalised(numerics), pins)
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
            shapes = f"{list(file.arrays[name].shape)}, and x has {list(file.arrays['x'].shape)}"
            raise UsageError(f"{file.path}: {name} has shape {shapes}")
    return inputs, outputs


def verify_folder(
    folder: Path, neuron: str | None, numerics: str | None, settings: Mapping[str, Any]
) -> Result:
    """Judge the result of every case in a folder's manifest."""
    manifest, path = _read_manifest(folder), folder / MANIFEST
    record, declaration, pins = declared(path, manifest, neuron, numerics, settings)
    if pins:
        raise UsageError(f"the cases fix {', '.join(pins)}: pin parameters in `snnref gen`")
    generated = _setup(*saved.described(path, manifest), manifest)
    setup = _setup(record, declaration, manifest, neuron)
    evidence, file = Evidence(setup, str(folder), _WHERE), None
    for entry in manifest["cases"]:
        case = _read_case(folder, entry, generated)
        if "kernel" not in manifest:
            evidence.setup = setup = Setup.of(record, declaration, case.inputs, base=neuron)
        stem = folder / "results" / Path(entry["inputs"]).name
        candidates = [stem.with_suffix(suffix) for suffix in (".npz", *TEXT_SUFFIXES)]
        found = [path for path in candidates if path.exists()]
        if len(found) > 1:
            raise UsageError(f"there are two results for one case: {found[0]} and {found[1]}")
        file = TraceFile.read(found[0], lambda _: evidence.setup.names) if found else None
        evidence.add(_judge_result(setup, case, file, stem))
        if evidence.result.failure:
            break
    return _explained(setup, evidence.conclude(), file)


def _setup(
    neuron: Any, numerics: Numerics, manifest: Mapping[str, Any], base: str | None = None
) -> Setup:
    if "kernel" not in manifest:  # version 1
        return Setup.of(neuron, numerics, model_of(neuron).signature.inputs, base=base)
    own = manifest["kernel"]
    arguments = own["inputs"], own["pins"], own["scalars"]
    return Setup.of(neuron, numerics, *arguments, base=base, accepts=own["accepts"])


def _in_our_layout(setup: Setup, file: TraceFile, shape: tuple[int, ...]) -> TraceFile:
    """A table's rows say where they belong; an array has the kernel's order of axes."""
    if file.text:
        return file
    arrays = {k: from_layout(setup, k, v, shape) for k, v in file.arrays.items()}
    return dataclasses.replace(file, arrays=arrays)


def _read_case(folder: Path, entry: Mapping[str, Any], setup: Setup) -> Case:
    file = TraceFile.read(folder / entry["inputs"], lambda _: setup.names)
    with contextlib.suppress(Breach):  # the digest tells
        file = _in_our_layout(setup, file, tuple(entry["shape"]))
    arrays = file.normalised(setup.numerics)
    inputs = {k: np.array(a.flat[0]) if k in entry["scalars"] else a for k, a in arrays.items()}
    case = Case(entry["name"], inputs, (), bool(entry.get("bias_test")), classes=entry["classes"])
    if saved.fingerprint(setup.neuron, setup.numerics, case) != entry["digest"]:
        raise UsageError(f"{file.path} has changed since `snnref gen` wrote it")
    return case


def _judge_result(setup: Setup, case: Case, file: TraceFile | None, expected: Path) -> Trial:
    def failed(detail: str) -> Trial:
        return Trial(case, {}, Judgement((Violation("contract", detail=detail),)))

    if file is None:
        pattern = f"{expected.name.rpartition('-')[0]}-*"
        older = next(expected.parent.glob(pattern), None)
        stale = f"; {older.name} is stale, made from other inputs" if older else ""
        return failed(f"the result {expected} is missing{stale}")
    try:
        arrays = _in_our_layout(setup, file, case.shape).normalised(setup.numerics, case.shape)
    except Breach as breach:
        return failed(f"in the result {file.path}, {breach.output} {breach}")
    for name in set(arrays).intersection(case.inputs):
        echoed, given = (
            setup.store(a.astype(np.float64), name) for a in (arrays[name], case.inputs[name])
        )
        if (echoed.shape != given.shape and echoed.ndim and given.ndim) or (echoed != given).any():
            return failed(f"the result {file.path} is stale: its {name} is not the case's")
    outputs = {name: array for name, array in arrays.items() if name in setup.names.known_outputs}
    if "spikes" not in outputs:
        return failed(f"the result {file.path} has no spikes")
    return judged(setup, case, outputs)


def _explained(setup: Setup, result: Result, file: TraceFile | None) -> Result:
    if result.failure is None:
        return result
    violation = result.failure.violation
    resolution = 1.5 * file.resolution(violation.output, setup.numerics) if file else 0.0
    if (
        file
        and max(violation.low - violation.value, violation.value - violation.high) <= resolution
    ):
        doubt = file.too_few_digits(violation.output, setup.numerics)
        return dataclasses.replace(result, failure=None, doubts=[doubt])
    result.failure.diagnosis = explain_failure(
        None, setup, result.failure.found, result.failure.found
    )
    result.notes += _layout_hints(setup, result.failure.found)
    return result


def _layout_hints(setup: Setup, trial: Trial) -> list[str]:
    """Mistakes in writing a dump that look like a wrong kernel."""
    if trial.violation is None or trial.violation.rule == "contract":
        return []
    names = setup.names
    hints = [
        f"{name} holds integers; if they are bit patterns, save a view of them as floats"
        for name, array in trial.trace.items()
        if name in (*names.drives, *names.traces)
        and not names.is_whole(name)
        and array.dtype.kind in "iu"
    ]
    return hints
