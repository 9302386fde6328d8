"""``snnref identify``"""

from __future__ import annotations

import argparse
import contextlib
import dataclasses
from pathlib import Path

import numpy as np

from snnref.cli import graphs, traces
from snnref.cli import options as shared
from snnref.conformance import registry
from snnref.conformance.identify import identify_backend
from snnref.conformance.isolated import TIMEOUT
from snnref.conformance.offline import declared, read_trace
from snnref.conformance.subject import Subject, split_settings
from snnref.diagnosis.search import Diagnosis, diagnose
from snnref.diagnosis.words import sentences
from snnref.files.traces import Reading, TraceFile, is_trace
from snnref.report.record import write_json
from snnref.spec import Neuron, Numerics, UsageError, preset
from snnref.spec.settings import parse_settings
from snnref.spec.vocabulary import signature_of


def configure(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("subject", metavar="TRACE|BACKEND", help="a trace, or a backend")
    shared.add_declaration(parser)
    traces.add_reading(parser)
    graphs.add_graph(parser)
    parser.add_argument("--json", type=Path, metavar="FILE", help="write every fit as JSON")


def run(options: argparse.Namespace) -> int:
    path = Path(options.subject)
    if graphs.is_wanted(options):
        return graphs.identify(options, [path])
    shared.check_reports(options, path, registry.source_file(options.subject))
    settings = parse_settings(options.set)
    fields, pins = split_settings(settings)
    expected = preset(options.neuron, **fields) if options.neuron else None
    if is_trace(path):
        base = expected or Neuron(**fields)
        diagnosis = _from_file(path, traces.reading(options), options.numerics, base, pins)
    else:
        numerics = Numerics.named(options.numerics or "fp32")
        with contextlib.closing(Subject(options.subject, TIMEOUT)) as subject:
            diagnosis = identify_backend(subject, options.neuron, numerics, settings)
    lines = sentences(diagnosis, expected, options.neuron)
    print("\n".join(lines))
    if options.json:
        write_json(options.json, {**dataclasses.asdict(diagnosis), "diagnosis": lines})
    return 0 if diagnosis.fits and diagnosis.backward != "unexplained" else 1


def _from_file(
    path: Path, reading: Reading, numerics: str | None, base: Neuron, pins: dict[str, float]
) -> Diagnosis:
    file = TraceFile.read(path, reading=reading)
    declaration = declared(path, file.meta, "paper.lif", numerics, {})[1]
    held, recurrent = {*file.arrays, *pins}, file.arrays.get("recurrent")
    full = recurrent is not None and recurrent.ndim == 2 and len(set(recurrent.shape)) == 1
    widest = Neuron(  # the neuron that has a use for every input in the file
        current="alpha" in held,
        recurrence="full" if full else "self" if "recurrent" in held else "none",
        reset="set",
        count="multi" if np.any(file.arrays.get("spikes0", 0) > 1) else "one",
    )
    inputs, outputs = read_trace(
        dataclasses.replace(file, names=signature_of(widest)), widest, declaration, pins
    )
    diagnosis = diagnose([{**inputs, **outputs}], declaration, base)
    if not diagnosis.fits or diagnosis.constant or diagnosis.backward == "unexplained":
        for name in (name for name in outputs if file.resolution(name, declaration)):
            raise UsageError(file.too_few_digits(name, declaration))
    return diagnosis
