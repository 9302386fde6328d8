"""The folder of ``snnref gen``: cases go out, and their results are judged."""

from __future__ import annotations

import dataclasses
import json
import re
from pathlib import Path
from typing import Any, Iterable, Iterator, Mapping

import numpy as np

from snnref._files import atomic_write
from snnref.cases.case import Array, Case, Setup
from snnref.conformance.evidence import Evidence
from snnref.conformance.offline.explain import explained
from snnref.conformance.offline.rows import failing_row, find_results, split_results
from snnref.conformance.offline.trace import WHERE, declared
from snnref.conformance.result import Result
from snnref.conformance.subject import to_layout
from snnref.conformance.trial import Trial, breached, judged
from snnref.files import saved, vectors
from snnref.files.npz import check_version, write_npz
from snnref.files.readers import READERS, suffix_of
from snnref.files.reading import Reading
from snnref.files.table import write_table
from snnref.files.traces import TraceFile
from snnref.judge import Judgement, Violation
from snnref.models import model_of
from snnref.spec import Numerics, UsageError
from snnref.spec.backend import Accepts
from snnref.spec.errors import Breach

MANIFEST = "manifest.json"
#: Version 2 adds models, what the kernel accepts, and the classes of each case.
MANIFEST_VERSION = 2
_NOTES = 5
_CASE_FILE = re.compile(r"cases/[\w-]+\.(npz|csv)")


def generate(folder: Path, setup: Setup, cases: Iterable[Case], suffix: str) -> int:
    """Write cases, then the manifest. A case's name ends in a digest of its inputs."""
    if folder.exists() and not (folder.is_dir() and _is_ours(folder)):
        raise UsageError(f"{folder} is neither empty nor a folder that `snnref gen` wrote")
    entries, about = [], saved.describe(setup)
    if suffix == ".hex":
        vectors.check_fits(setup)
        cases, suffix = list(cases), ".npz"
        about_rows = {"vectors": vectors.write_vectors(folder, setup, cases)}
    else:
        about_rows = {}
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
    manifest = {
        "version": MANIFEST_VERSION,
        **about,
        "kernel": kernel,
        **about_rows,
        "cases": entries,
    }
    with atomic_write(folder / MANIFEST) as stream:
        stream.write(json.dumps(manifest, indent=1).encode())
    if not about_rows:
        (folder / "results").mkdir(exist_ok=True)
    return len(entries)


def _is_ours(folder: Path) -> bool:
    if (folder / MANIFEST).exists():
        return bool(_read_manifest(folder))
    return all(
        path.name in ("cases", "results", "vectors", "vectors.vh") or path.name[0] == "."
        for path in folder.iterdir()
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


def verify_folder(
    folder: Path,
    neuron: str | None,
    numerics: str | None,
    settings: Mapping[str, Any],
    reading: Reading = Reading(),  # noqa: B008
    rows: Path | None = None,
) -> Result:
    """Judge the result of every case in a folder's manifest. ``reading`` is for the results.

    ``rows`` is the file with the results of all the vectors, if it is not in the folder.
    """
    manifest, path = _read_manifest(folder), folder / MANIFEST
    record, declaration, pins = declared(path, manifest, neuron, numerics, settings)
    if pins:
        raise UsageError(f"the cases fix {', '.join(pins)}: pin parameters in `snnref gen`")
    generated = _setup(*saved.described(path, manifest), manifest)
    setup = _setup(record, declaration, manifest, neuron)
    evidence, file = Evidence(setup, str(folder), WHERE), None
    results, notes = _results(folder / "results"), {}
    reading = dataclasses.replace(
        reading,
        renames={**_own_names(setup), **reading.renames},
        layout=reading.layout or setup.accepts.layout,
    )
    parts: list[TraceFile] = []
    row: list[str] = []
    if "vectors" in manifest and not results:
        try:
            rows = rows or find_results(folder)
            if rows is None:
                raise Breach(f"there is no results.hex, .txt, .csv, .vcd or .fst in {folder}")
            parts = split_results(rows, setup, manifest["cases"], reading)
        except Breach as breach:
            evidence.add(breached(_read_case(folder, manifest["cases"][0], generated), breach))
            return evidence.conclude()
    elif rows:
        raise UsageError(f"one file of results needs the vectors of `gen --format hex`: {rows}")
    for number, entry in enumerate(manifest["cases"]):
        case = _read_case(folder, entry, generated)
        if "kernel" not in manifest:
            evidence.setup = setup = Setup.of(record, declaration, case.inputs, base=neuron)
        stem = folder / "results" / Path(entry["inputs"]).name
        found = results.pop(stem.stem, [])
        if len(found) > 1:
            raise UsageError(f"there are two results for one case: {found[0]} and {found[1]}")
        file = TraceFile.read(found[0], setup.names, reading) if found else None
        file = parts[number] if parts else file
        notes.update(dict.fromkeys(file.contents.notes if file else ()))
        evidence.add(_judge_result(setup, case, file, stem))
        failure = evidence.result.failure
        if failure:
            if parts:
                row = failing_row(setup, manifest["cases"][:number], case, failure.violation)
            break
    result = evidence.conclude()
    result.notes[:0] = row
    result.notes += [f"in the results: {note}" for note in list(notes)[:_NOTES]]
    result.notes += [f"and {len(notes) - _NOTES} more such notes"] * (len(notes) > _NOTES)

    def others() -> Iterator[dict[str, Array]]:
        for k, (entry, part) in enumerate(zip(manifest["cases"], parts)):
            if k < 10 or entry["name"].startswith("corners-"):
                yield {**_read_case(folder, entry, generated).inputs, **part.arrays}

    if result.failure:
        result.failure.others = others
    return explained(setup, result, file)


def _results(folder: Path) -> dict[str, list[Path]]:
    """Each result by its case's name. It has any format, or is a folder of files."""
    found: dict[str, list[Path]] = {}
    for path in sorted(folder.iterdir()) if folder.is_dir() else ():
        if path.is_dir() or suffix_of(path) in READERS:
            found.setdefault(path.name[: len(path.name) - len(suffix_of(path))], []).append(path)
    return found


def _own_names(setup: Setup) -> dict[str, str]:
    """In a case or its result, ``i`` is no row index, whatever it happens to hold."""
    return {name: name for name in (*setup.names.known_inputs, *setup.names.known_outputs)}


def _setup(
    neuron: Any, numerics: Numerics, manifest: Mapping[str, Any], base: str | None = None
) -> Setup:
    if "kernel" not in manifest:  # version 1
        return Setup.of(neuron, numerics, model_of(neuron).signature.inputs, base=base)
    own = manifest["kernel"]
    arguments = own["inputs"], own["pins"], own["scalars"]
    return Setup.of(neuron, numerics, *arguments, base=base, accepts=own["accepts"])


def _read_case(folder: Path, entry: Mapping[str, Any], setup: Setup) -> Case:
    reading = Reading(_own_names(setup), layout=setup.accepts.layout)
    file = TraceFile.read(folder / entry["inputs"], setup.names, reading)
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
    arrays = file.normalised(setup.numerics, case.shape)
    for name, array in arrays.items():
        if setup.names.axes(name) == "TBN" and array.ndim and array.shape != case.shape:
            layout = "TBN" if name in file.contents.placed else file.layout
            wanted = [case.shape["TBN".index(axis)] for axis in layout]
            shapes = f"{list(file.arrays[name].shape)}, not {wanted} as layout {layout} needs"
            return failed(f"in the result {file.path}, {name} has shape {shapes}")
    for name in set(arrays).intersection(case.inputs):
        echoed, given = (
            setup.store(setup.names.widest(name, a), name)
            for a in (arrays[name], case.inputs[name])
        )
        if (echoed.shape != given.shape and echoed.ndim and given.ndim) or (echoed != given).any():
            return failed(f"the result {file.path} is stale: its {name} is not the case's")
    outputs = {name: array for name, array in arrays.items() if name in setup.names.known_outputs}
    if "spikes" not in outputs:
        return failed(f"the result {file.path} has no spikes")
    return judged(setup, case, outputs)
