"""``snnref check``"""

from __future__ import annotations

import argparse
import contextlib
import itertools
import os
import sys
import time
from pathlib import Path
from typing import Any, Generator, Iterator, Mapping, Sequence

from tqdm import tqdm

from snnref.cases.case import Array, Setup
from snnref.cases.hard import hard_names
from snnref.cases.real import load_stimuli
from snnref.cli import options as shared
from snnref.conformance import parallel, registry
from snnref.conformance import run as conformance
from snnref.conformance.isolated import TIMEOUT, checked_timeout
from snnref.conformance.plan import plan, stands_in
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
    add(
        "--timeout",
        type=float,
        default=TIMEOUT,
        metavar="SECONDS",
        help=f"the limit on one call of the kernel (default: {TIMEOUT:g})",
    )
    shared.add_reports(parser)


def run(options: argparse.Namespace) -> int:
    sources = map(registry.source_file, [*options.backend, *(options.neuron or ())])
    shared.check_reports(options, options.replay, options.data, *sources)
    settings, accepts = parse_settings(options.set), shared.accepts(options)
    conformance.check_draws(options.examples, options.seed)
    timeout = checked_timeout(options.timeout)
    if options.replay:
        return shared.finish(options, list(_replayed(options, settings, accepts)))

    stimuli = load_stimuli(options.data, options.seed) if options.data else {}
    if not options.backend and os.name != "posix":
        print("not checked: emulator: it needs Linux or macOS; WSL will do")
        options.backend = ["numba"]
    chosen = options.backend, options.neuron, options.numerics
    pairs = plan(*chosen, settings, options.scalars, timeout, **accepts)
    arguments = pairs, options.examples, options.seed, stimuli, options.save_to
    in_parallel = parallel.workers_for(pairs) > 1
    results, started = [], time.monotonic()
    running = parallel.results_of(*arguments, timeout) if in_parallel else _one_by_one(*arguments)
    with contextlib.closing(running):
        for result in running:
            results.append(result)
            progress = f"[{len(results)}/{len(pairs)}, {time.monotonic() - started:.0f} s]"
            print(f"{progress} {result.verdict}: {result.title}", file=sys.stderr)

    kept, named = [], (bool(options.neuron), bool(options.numerics))
    for (subject, setup), result in zip(pairs, results):
        judged = [s for (other, s), r in zip(pairs, results) if r.cases and other is subject]
        if result.cases or not any(stands_in(other, setup, *named) for other in judged):
            kept.append(result)
        else:
            print(f"not checked: {result.title}: declined ({'; '.join(result.declined)})")
    return shared.finish(options, kept)


def _replayed(
    options: argparse.Namespace, settings: Mapping[str, Any], accepts: Mapping[str, Any]
) -> Iterator[Result]:
    if not options.backend:
        raise UsageError("--replay needs the backend to run the case on")
    for name in options.backend:
        with contextlib.closing(Subject(name, options.timeout)) as subject:
            for neuron in options.neuron or [None]:
                for numerics in options.numerics or [None]:
                    yield conformance.replay_case(
                        subject, options.replay, neuron, numerics, settings, accepts
                    )


def _one_by_one(
    pairs: Sequence[tuple[Subject, Setup]],
    examples: int,
    seed: int,
    stimuli: Mapping[str, Array],
    folder: Path,
) -> Generator[Result, None, None]:
    for subject, its_own in itertools.groupby(pairs, lambda pair: pair[0]):
        with contextlib.closing(subject):
            for _, setup in its_own:
                cases = conformance.all_cases(setup, examples, seed, stimuli)
                total = len(hard_names(setup)) + examples + len(stimuli)
                with tqdm(
                    cases, subject.name, total, leave=False, disable=None, unit="case"
                ) as bar:
                    result = conformance.run_cases(subject, setup, bar)
                conformance.explain(subject, setup, result, folder)
                yield result
