"""``snnref check``"""

from __future__ import annotations

import argparse
import sys
import time
from pathlib import Path
from typing import Iterator, Mapping, Sequence

from tqdm import tqdm

from snnref.cases.case import Array, Setup
from snnref.cases.hard import hard_names
from snnref.cases.real import load_stimuli
from snnref.cli import options as shared
from snnref.conformance import parallel
from snnref.conformance import run as conformance
from snnref.conformance.plan import plan
from snnref.conformance.result import Result
from snnref.conformance.subject import Subject
from snnref.spec import UsageError
from snnref.spec.settings import parse_settings


def configure(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "backend",
        nargs="*",
        metavar="BACKEND",
        help="a name, module:function or file.py:function (default: numba and emulator)",
    )
    shared.add_declaration(parser, many=True)
    shared.add_cases(parser)
    add = parser.add_argument
    add(
        "--data",
        type=Path,
        metavar="DIR",
        help="also drive 1,000 neurons from MNIST or N-MNIST files",
    )
    add("--replay", type=Path, metavar="FILE", help="run only this saved case")
    add(
        "--save-to",
        type=Path,
        default=Path(conformance.FAILURES),
        metavar="DIR",
        help="where failing cases go",
    )
    shared.add_reports(parser)


def run(options: argparse.Namespace) -> int:
    settings = parse_settings(options.set)
    conformance.check_draws(options.examples, options.seed)
    shared.check_reports(options, options.replay)
    if options.replay:
        if not options.backend:
            raise UsageError("--replay needs the backend to run the case on")
        replayed = [
            conformance.replay_case(Subject(name), options.replay, neuron, numerics, settings)
            for name in options.backend
            for neuron in options.neuron or [None]
            for numerics in options.numerics or [None]
        ]
        return shared.finish(options, replayed)

    stimuli = load_stimuli(options.data, options.seed) if options.data else {}
    pairs = plan(
        options.backend,
        options.neuron,
        options.numerics,
        settings,
        options.scalars,
        options.neurons,
    )
    check_all = parallel.results_of if parallel.workers_for(pairs) > 1 else _one_by_one
    results, started = [], time.monotonic()
    for result in check_all(pairs, options.examples, options.seed, stimuli, options.save_to):
        results.append(result)
        progress = f"[{len(results)}/{len(pairs)}, {time.monotonic() - started:.0f} s]"
        print(f"{progress} {result.verdict}: {result.title}", file=sys.stderr)

    # What a backend declines is no mark against it, unless the user asked for just that.
    asked = options.neuron and options.numerics
    kept = [
        r
        for r in results
        if r.cases or asked or not any(o.cases for o in results if o.backend == r.backend)
    ]
    for result in (result for result in results if all(result is not other for other in kept)):
        print(f"not checked: {result.title}: declined ({'; '.join(result.declined)})")
    return shared.finish(options, kept)


def _one_by_one(
    pairs: Sequence[tuple[Subject, Setup]],
    examples: int,
    seed: int,
    stimuli: Mapping[str, Array],
    folder: Path,
) -> Iterator[Result]:
    for subject, setup in pairs:
        cases = conformance.all_cases(setup, examples, seed, stimuli)
        total = len(hard_names(setup)) + examples + len(stimuli)
        with tqdm(cases, subject.name, total, leave=False, disable=None, unit="case") as bar:
            result = conformance.run_cases(subject, setup, bar)
        conformance.explain(subject, setup, result, folder)
        yield result
