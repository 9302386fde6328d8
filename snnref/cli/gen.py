"""``snnref gen``"""

from __future__ import annotations

import argparse
import shlex
from pathlib import Path

from snnref.cases.case import Setup
from snnref.cli import options as shared
from snnref.conformance.offline import generate
from snnref.conformance.run import all_cases, check_draws
from snnref.conformance.subject import configured
from snnref.models import default_numerics, under
from snnref.spec import Neuron, Numerics
from snnref.spec.backend import Accepts
from snnref.spec.settings import parse_settings

_INPUTS = ("x", "beta", "threshold", "alpha", "recurrent", "d_spikes")


def configure(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("folder", type=Path, metavar="DIR", help="where the cases go")
    shared.add_declaration(parser)
    parser.set_defaults(neuron="paper.lif")
    shared.add_cases(parser)
    parser.add_argument(
        "--inputs",
        type=shared.names,
        metavar="NAMES",
        help=f"the inputs that the kernel takes (default: those of {','.join(_INPUTS)} that "
        "apply; for a model, x, the parameters and d_spikes; in hex, the starts too)",
    )
    parser.add_argument(
        "--format",
        choices=("npz", "csv", "hex"),
        default="npz",
        help="of the case files; hex is vectors for $readmemh, of an integer model",
    )


def run(options: argparse.Namespace) -> int:
    check_draws(options.examples, options.seed)
    neuron, pins = configured(options.neuron, parse_settings(options.set))
    numerics = Numerics.named(options.numerics or default_numerics(neuron))
    neuron, inputs = under(neuron, numerics), options.inputs or _INPUTS
    if not options.inputs and not isinstance(neuron, Neuron):
        inputs = (
            *neuron.signature.drives,
            *neuron.signature.parameters,
            *neuron.signature.cotangents[:1],
            *(neuron.signature.starts if options.format == "hex" else ()),
        )
    accepts = Accepts().updated(**shared.accepts(options))
    if options.format == "hex" and not accepts.neurons:
        accepts = accepts.updated(single=True)
    setup = Setup.of(neuron, numerics, inputs, pins, options.scalars, accepts=accepts)
    cases = all_cases(setup, options.examples, options.seed)
    count = generate(options.folder, setup, cases, f".{options.format}")
    if options.format == "hex":
        print(f"wrote {count} cases as rows in {options.folder / 'vectors'}; vectors.vh loads them")
        print(f"print each row's outputs to {options.folder / 'results.hex'}, then run")
    else:
        print(f"wrote {count} cases to {options.folder / 'cases'}")
        print(
            f"save each one's outputs under the same name in {options.folder / 'results'}, then run"
        )
    print(f"  snnref verify {shlex.quote(str(options.folder))}")
    return 0
