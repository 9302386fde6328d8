"""The judge beside allclose, on seeded faults and on legal variants.

    python -m bench.judge_faults [--cases 10000]

allclose compares every output with the fp64 oracle on the cases that `snnref check` runs. It is
credited with a fault only on a case where it accepts the same kernel without the fault.
"""

from __future__ import annotations

import argparse
import collections
import functools
import itertools
import sys
import tempfile
from pathlib import Path
from typing import Sequence

import numpy as np

import snnref
from snnref.cases.case import Case, Setup
from snnref.cases.drawn import LARGEST
from snnref.conformance.run import all_cases, run_cases
from snnref.conformance.subject import Breach, Subject
from snnref.conformance.trial import run_case
from snnref.report.table import aligned
from tests.ipu_impl import planted
from tests.judge import faults, harness, kernel

#: (rtol, atol): torch.testing.assert_close's defaults, and those of PopLibs' RNN layer test.
TOLERANCES = {
    "torch": {"fp32": (1.3e-6, 1e-5), "fp16": (1e-3, 1e-5)},
    "PopLibs": {"fp32": (0.1, 1e-5), "fp16": (0.3, 0.07)},
}
FORMATS = ("fp32", "fp16")
COLUMNS = [(storage, judge) for storage in FORMATS for judge in ("snnref", *TOLERANCES)]
HEADINGS = [f"{judge} {storage}" for storage, judge in COLUMNS]


def alarms(setup: Setup, case: Case, outputs: dict[str, np.ndarray]) -> set[str]:
    """The tolerances at which allclose objects."""
    with np.errstate(all="ignore"):
        expected = snnref.simulate(setup.neuron, **case.inputs)
        return {
            judge
            for judge, by_format in TOLERANCES.items()
            for name in set(outputs).intersection(expected)
            if not np.allclose(outputs[name], expected[name], *by_format[setup.numerics.storage])
        }


@functools.lru_cache(maxsize=None)
def accepted(
    style: str, neuron: snnref.Neuron, numerics: snnref.Numerics, scalars: frozenset[str]
) -> list[tuple[Case, set[str]]]:
    """The default cases, each with the tolerances that accept the kernel without its fault."""
    clean = Subject(kernel.backend(kernel.LEGAL[style]) if style in kernel.LEGAL else style)
    setup = clean.setup(neuron, numerics, scalars=scalars)
    return [(c, set(TOLERANCES) - alarms(setup, c, clean.call(setup, c))) for c in all_cases(setup)]


def catchers(faulty: Subject, setup: Setup, style: str) -> set[str]:
    cases = accepted(style, setup.neuron, setup.numerics, setup.scalars)
    result = run_cases(faulty, setup, (case for case, _ in cases))
    found = {"snnref"} if result.verdict == "fail" else set()
    for case, quiet in cases:
        try:
            if quiet - found:
                found |= quiet & alarms(setup, case, faulty.call(setup, case))
        except Breach:  # the emulator's own checks stopped the codelet, whatever the judge
            found |= quiet
    return found


def fault_table() -> bool:
    caught: dict[str, dict[str, set[str]]] = collections.defaultdict(dict)
    for storage in FORMATS:
        for name, fault in faults.FAULTS.items():
            faulty, setup = harness.faulty(name, storage)
            caught[name][storage] = catchers(faulty, setup, fault.style)
    for name, edit in planted.FAULTS.items():
        with tempfile.TemporaryDirectory() as folder:
            faulty = Subject(planted.planted_backend(name, Path(folder)))
            for storage in FORMATS:
                setup = faulty.setup(edit.neuron, storage)
                caught[f"C++: {name}"][storage] = catchers(faulty, setup, "emulator")
    marks = {
        name: [judge in by[storage] for storage, judge in COLUMNS] for name, by in caught.items()
    }
    rows = [
        [name, *("caught" if hit else "MISSED" for hit in hits)] for name, hits in marks.items()
    ]
    totals = [f"{sum(column)}/{len(marks)}" for column in zip(*marks.values())]
    print(
        aligned([["fault", *HEADINGS], *rows, ["faults caught", *totals]]), end="\n\n", flush=True
    )
    return all("snnref" in found for by in caught.values() for found in by.values())


def legal_table(total: int, seed: int, peers: bool, largest: Sequence[int]) -> bool:
    examples = min(77, -(-total // 100))
    rounds = -(-total // (examples * len(kernel.LEGAL) * len(FORMATS)))
    raised: collections.Counter[tuple[str, str, str]] = collections.Counter()
    ran: collections.Counter[str] = collections.Counter()
    variants = list(itertools.product(kernel.LEGAL, FORMATS))
    runs = [harness.legal_runs(*own, rounds, examples, seed, largest, 5) for own in variants]
    for turn in range(rounds):
        for (style, storage), own in zip(variants, runs):
            subject, setup, cases = next(own)
            for case in cases:
                trial = run_case(subject, setup, case)
                ran[storage] += 1
                if peers:
                    raised.update((style, storage, j) for j in alarms(setup, case, trial.outputs))
                if trial.violation:
                    raised[style, storage, "snnref"] += 1
                    print(f"{style}, {setup.neuron}, {case.name}: {trial.violation}", flush=True)
        print(f"round {turn + 1} of {rounds}: {sum(ran.values()):,} cases", file=sys.stderr)
    rows = [
        [style, *(str(raised[(style, *column)]) for column in COLUMNS)] for style in kernel.LEGAL
    ]
    totals = [
        f"{sum(raised[(s, *column)] for s in kernel.LEGAL)}/{ran[column[0]]}" for column in COLUMNS
    ]
    table = [["legal variant", *HEADINGS], *rows, ["false alarms", *totals]]
    shown = [0, *(k for k, column in enumerate(COLUMNS, 1) if peers or column[1] == "snnref")]
    print(aligned([[row[k] for k in shown] for row in table]), flush=True)
    return not any(judge == "snnref" for _, _, judge in raised)


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--cases", type=int, default=10_000, help="for the legal variants, in all")
    parser.add_argument("--seed", type=int, default=0)
    parser.add_argument("--only", choices=("faults", "legal"))
    parser.add_argument("--no-peers", dest="peers", action="store_false", help="skip allclose")
    parser.add_argument(
        "--largest", type=int, nargs=3, default=LARGEST, help="steps, batch, neurons"
    )
    options = parser.parse_args()
    all_caught = options.only == "legal" or fault_table()
    no_alarm = options.only == "faults" or legal_table(
        options.cases, options.seed, options.peers, options.largest
    )
    return 0 if all_caught and no_alarm else 1


if __name__ == "__main__":
    raise SystemExit(main())
