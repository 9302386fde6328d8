"""``snnref emit``"""

from __future__ import annotations

import argparse
import sys
from pathlib import Path

from snnref._files import atomic_write
from snnref.conformance import registry
from snnref.models import model_of, preset
from snnref.spec import Unsupported, UsageError
from snnref.spec.settings import parse_settings
from snnref.tracing.printing.poplar import Source


def configure(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument
    add("file", nargs="?", type=Path, metavar="FILE", help="where to write it (default: print it)")
    add("--neuron", required=True, metavar="NAME", help="a preset, or file.py:model")
    add(
        "--set",
        action="append",
        default=[],
        metavar="NAME=VALUE",
        help="change a convention of the neuron (tie=ge)",
    )


def run(options: argparse.Namespace) -> int:
    neuron = registry.neuron(options.neuron)
    try:
        source = Source(model_of(preset(neuron, **parse_settings(options.set))))
    except Unsupported as error:
        raise UsageError(str(error)) from None
    if options.file is None:
        sys.stdout.write(source.text)
        return 0
    if options.file.suffix == ".py":
        raise UsageError(f"{options.file} would be overwritten with C++; a model goes in --neuron")
    with atomic_write(options.file) as stream:
        stream.write(source.text.encode("ascii"))
    vertices = ", ".join(vertex.name for vertex in (*source.forward, *source.backward))
    print(f"wrote {options.file}: {vertices} in namespace {source.namespace}, for float and half")
    return 0
