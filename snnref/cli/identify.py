"""``snnref identify``"""

from __future__ import annotations

import argparse
import contextlib
import dataclasses
from pathlib import Path
from typing import Any, Mapping

import numpy as np

from snnref.cli import graphs, traces
from snnref.cli import options as shared
from snnref.conformance import registry
from snnref.conformance.identify import identify_backend, identify_trace
from snnref.conformance.isolated import TIMEOUT
from snnref.conformance.offline import declared
from snnref.conformance.subject import Subject, configured
from snnref.diagnosis.conventions import choices_of
from snnref.diagnosis.identity import Identity
from snnref.files.traces import TraceFile, is_trace, pinned, recorded
from snnref.models import default_numerics, model_of
from snnref.report.record import write_json
from snnref.spec import Neuron, Numerics, UsageError
from snnref.spec.settings import parse_settings


def configure(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("subject", metavar="TRACE|BACKEND", help="a trace, or a backend")
    shared.add_declaration(parser)
    traces.add_reading(parser)
    graphs.add_graph(parser)
    parser.add_argument("--json", type=Path, metavar="FILE", help="write every fit as JSON")
    parser.add_argument(
        "-v", "--verbose", action="store_true", help="also show presets and time constants that fit"
    )


def run(options: argparse.Namespace) -> int:
    path = Path(options.subject)
    if graphs.is_wanted(options):
        return graphs.identify(options, [path])
    shared.check_reports(options, path, registry.source_file(options.subject))
    settings = parse_settings(options.set)
    if is_trace(path):
        found = _from_file(path, options, settings)
    else:
        numerics = Numerics.named(options.numerics or _usual(options.neuron))
        with contextlib.closing(Subject(options.subject, TIMEOUT)) as subject:
            found = identify_backend(subject, options.neuron, numerics, settings)
    print("\n".join([*found.answer, *(found.details if options.verbose else ())]))
    if options.json:
        write_json(options.json, _record(found))
    return 0 if found.explained else 1


def _usual(neuron: str | None) -> str:
    return default_numerics(configured(neuron, {})[0]) if neuron else "fp32"


def _record(found: Identity) -> dict[str, Any]:
    return {
        "fits": [
            {k: getattr(v, "__name__", v) for k, v in choices_of(fit).items()} for fit in found.fits
        ],
        "constant": found.constant,
        "values": dict(found.values),
        "backward": found.backward,
        "partial": False,
        "diagnosis": [*found.answer, *found.details],
    }


def _from_file(path: Path, options: argparse.Namespace, settings: Mapping[str, Any]) -> Identity:
    meta, reading = recorded([path]), traces.reading(options)
    named = options.neuron or (None if "neuron" in meta else "paper.lif")
    stated = options.numerics or meta.get("numerics")
    first = None if stated else _usual(named)
    neuron, numerics, pins = declared(path, meta, named, options.numerics or first, settings)
    if isinstance(neuron, Neuron):  # the file may hold any name of the family
        file = TraceFile.read(path, reading=reading)
        neuron = _taking(neuron, {**pins, **file.arrays})
    else:
        file = TraceFile.read(path, neuron.signature, reading)
    if not stated and not numerics.integer:
        numerics = _narrowest(file)
    file = dataclasses.replace(file, names=model_of(neuron).signature)
    try:
        trace = pinned(file.normalised(numerics), pins, numerics.integer)
        found = identify_trace(neuron, numerics, trace, options.neuron)
    except UsageError as error:
        raise UsageError(str(error) if str(path) in str(error) else f"{path}: {error}") from None
    if not found.explained:
        for name in set(file.names.outputs).intersection(trace):
            if file.resolution(name, numerics):
                raise UsageError(file.too_few_digits(name, numerics))
    return found


def _narrowest(file: TraceFile) -> Numerics:
    """fp32, or a narrower format if the real values are stored in one."""
    real = [k for k in file.arrays if k in ("x", *file.names.traces) and not file.names.is_whole(k)]
    stored = {file.arrays[name].dtype.name for name in real}
    return Numerics("fp16" if "float16" in stored else "bf16" if "bfloat16" in stored else "fp32")


def _taking(neuron: Neuron, given: Mapping[str, Any]) -> Neuron:
    """The nearest neuron that can take these inputs."""
    fields: dict[str, Any] = {"current": True} if {"alpha", "i0", "d_i"} & set(given) else {}
    if "recurrent" in given:
        shape = np.shape(given["recurrent"])
        fields["recurrence"] = "full" if len(shape) == 2 and len(set(shape)) == 1 else "self"
    if np.any(np.asarray(given.get("spikes0", 0)) > 1):
        fields["count"] = "multi"
    return configured(neuron, fields)[0]
