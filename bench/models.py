"""The library's neurons: two correct kernels and the seeded faults of each, in fp32 and fp16.

    python -m bench.models [PRESET ...] [--only hand|autograd|faults] [--numerics fp32|fp16]

Each of a neuron's four checks (by hand and by autograd, in two formats) runs the fixed cases of
`snnref check`, and then drawn ones until the four have run 1,000 together.
"""

from __future__ import annotations

import argparse
import time

from snnref.cases.hard import planned
from snnref.conformance.run import EXAMPLES, all_cases, gather, no_evidence
from snnref.conformance.subject import Subject
from tests.models.backends import by_autograd, by_hand
from tests.models.faults import FAULTS, faulty
from tests.models.kernels import STEPS
from tests.models.sweep import FORMATS, until_it_fails

KERNELS = {"hand": by_hand, "autograd": by_autograd}


def legal(
    name: str, kernel: str, numerics: str, cases: int, seed: int, **sizes: int | None
) -> bool:
    """As `snnref.check`, but it goes on after an alarm, so as to count them."""
    subject, started = Subject(KERNELS[kernel](name)), time.process_time()
    setup = subject.setup(name, numerics, **sizes)
    evidence, alarms = no_evidence(subject, setup), 0
    for case in all_cases(setup, max(cases - len(planned(setup)), EXAMPLES), seed):
        trial = gather(evidence, subject, case)
        if not isinstance(trial, str) and trial.violation:
            alarms += 1
            print(f"  false alarm in {case.name} {list(case.shape)}: {trial.violation}")
    result = evidence.conclude()
    print(
        f"{name}, {kernel}, {numerics}: {result.verdict}, {alarms} alarms in {result.cases} cases, "
        f"{result.outputs['spikes'].ties} ties, {time.process_time() - started:.0f} CPU seconds",
        *result.doubts,
        sep="\n  ",
        flush=True,
    )
    return result.verdict == "pass"


def faults(name: str, numerics: str) -> bool:
    results = {fault: until_it_fails(faulty(name, fault), name, numerics) for fault in FAULTS[name]}
    missed = [fault for fault, result in results.items() if result.verdict != "fail"]
    print(
        f"{name}, {numerics}: {len(results) - len(missed)} of {len(results)} faults fail, "
        f"within {max(result.cases for result in results.values())} cases",
        *(f"MISSED: {fault}" for fault in missed),
        sep="\n  ",
        flush=True,
    )
    return not missed


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("presets", nargs="*", metavar="PRESET", help="default: all")
    parser.add_argument("--cases", type=int, default=1000, help="for each neuron (%(default)s)")
    parser.add_argument("--seed", type=int, default=0)
    parser.add_argument("--only", choices=(*KERNELS, "faults"))
    parser.add_argument("--numerics", choices=FORMATS)
    parser.add_argument("--steps", type=int, help="only this many, which is quicker")
    parser.add_argument("--batch", type=int)
    options = parser.parse_args()
    for name in set(options.presets).difference(STEPS):
        parser.error(f"there are no kernels of {name}; choose from {', '.join(STEPS)}")
    sizes = {"steps": options.steps, "batch": options.batch}
    share, held = -(-options.cases // (len(KERNELS) * len(FORMATS))), []
    for name in options.presets or STEPS:
        for numerics in [options.numerics] if options.numerics else FORMATS:
            if options.only in (None, "faults"):
                held.append(faults(name, numerics))
            for kernel in (kernel for kernel in KERNELS if options.only in (None, kernel)):
                held.append(legal(name, kernel, numerics, share, options.seed, **sizes))
    return 0 if all(held) else 1


if __name__ == "__main__":
    raise SystemExit(main())
