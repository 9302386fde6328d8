"""Grade the diagnosis of every faulty kernel in the tests: python -m bench.diagnosis [PATTERN]

Every piece of advice is followed. Times are of the process's CPU. Exits with 1 if one misleads.
"""

from __future__ import annotations

import argparse
import functools
import re
import statistics
import sys
import time
from collections import Counter
from typing import Any

from snnref.conformance import run
from snnref.conformance.subject import Subject
from snnref.spec import Neuron, Numerics
from snnref.spec.presets import PRESETS
from tests.diagnosis.grading import every_fault, grade
from tests.models.backends import by_hand
from tests.outside.kernel import build


@functools.lru_cache(maxsize=None)
def whole_check(neuron: Any, storage: str) -> float:
    """The seconds that a right kernel of this neuron takes to pass."""
    lif = isinstance(neuron, Neuron) or neuron in PRESETS
    subject = Subject(build({}) if lif else by_hand(neuron))
    setup, start = subject.setup(neuron, Numerics(storage)), time.process_time()
    run.run_cases(subject, setup, run.all_cases(setup))
    return time.process_time() - start


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("pattern", nargs="?", default="", help="only faults whose titles match")
    parser.add_argument("--group", action="append", choices=["judge", "models", "outside"])
    parser.add_argument("--numerics", default="fp32", choices=["fp32", "fp16"])
    parser.add_argument("--untimed", action="store_true", help="do not time the whole checks")
    parser.add_argument("--every", type=int, default=1, metavar="N", help="one fault in every N")
    parser.add_argument("--first", type=int, default=0, metavar="K", help="starting with this one")
    args = parser.parse_args()
    misled = 0
    for group, faults in every_fault(args.numerics).items():
        kinds: Counter[str] = Counter()
        seconds, ratios = [], []
        chosen = list(faults.items())[args.first :: args.every]
        for title, fault in chosen if group in (args.group or [group]) else ():
            if re.search(args.pattern, title):
                found = grade(fault)
                kinds[found.kind] += 1
                seconds.append(found.seconds)
                if not args.untimed:
                    ratios.append(found.seconds / whole_check(fault.neuron, args.numerics))
                print(f"{found.kind:6} {found.seconds:4.1f} s  {title}: {found.line}", flush=True)
        if seconds:
            counts = ", ".join(f"{kinds[k]} {k}" for k in ("named", "place", "misled", "passed"))
            print(f"== {group}: {counts}; {spread(seconds)} s", end="")
            print(f"; {spread(ratios)} times a passing check" if ratios else "", flush=True)
        misled += kinds["misled"]
    return int(misled > 0)


def spread(values: list[float]) -> str:
    return f"median {statistics.median(values):.2f}, at most {max(values):.2f}"


if __name__ == "__main__":
    sys.exit(main())
