"""``snnref gen``"""

from __future__ import annotations

import argparse
import shlex
from pathlib import Path

from snnref.cases.case import Setup
from snnref.cli import options as shared
from snnref.conformance.offline import generate
from snnref.conformance.run import all_cases, check_draws
from snnref.conformance.subject import split_settings
from snnref.spec import Numerics, preset
from snnref.spec.settings import parse_settings

_INPUTS = ("x", "beta", "threshold", "alpha", "recurrent", "d_spikes")


def configure(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("folder", type=Path, metavar="DIR", help="where the cases go")
    shared.add_declaration(parser)
    parser.set_defaults(neuron="paper.lif", numerics="fp32")
    shared.add_cases(parser)
    parser.add_argument(
        "--inputs",
        type=shared.names,
        default=_INPUTS,
        metavar="NAMES",
        help=f"the inputs that the kernel takes (default: those of {','.join(_INPUTS)} that apply)",
    )
    parser.add_argument("--format", choices=("npz", "csv"), default="npz", help="of the case files")


def run(options: argparse.Namespace) -> int:
    check_draws(options.examples, options.seed)
    fields, pins = split_settings(parse_settings(options.set))
    neuron, numerics = preset(options.neuron, **fields), Numerics.named(options.numerics)
    setup = Setup.of(neuron, numerics, options.inputs, pins, options.scalars, options.neurons)
    cases = all_cases(setup, options.examples, options.seed)
    count = generate(options.folder, setup, cases, f".{options.format}")
    print(f"wrote {count} cases to {options.folder / 'cases'}")
    print(f"save each one's outputs under the same name in {options.folder / 'results'}, then run")
    print(f"  snnref verify {shlex.quote(str(options.folder))}")
    return 0
