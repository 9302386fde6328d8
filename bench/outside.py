"""Judge the kernels of tests/outside at default settings: python -m bench.outside [NAME]..."""

from __future__ import annotations

import argparse
import sys
from collections import Counter

from tests.outside.entry import DTYPES
from tests.outside.faults import FAULTS
from tests.outside.legal import LEGAL


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("names", nargs="*", help="these kernels only")
    parser.add_argument("--numerics", action="append", choices=list(DTYPES))
    parser.add_argument("--verbose", action="store_true", help="print every kernel's report")
    args = parser.parse_args()
    entries = {**FAULTS, **LEGAL}
    if unknown := set(args.names) - set(entries):
        parser.error(f"no such kernel: {', '.join(sorted(unknown))}")
    misses = 0
    for storage in args.numerics or DTYPES:
        counts: dict[str, Counter[str]] = {"fail": Counter(), "pass": Counter()}
        for name in args.names or entries:
            entry, wanted = entries[name], "fail" if name in FAULTS else "pass"
            if storage not in entry.formats:
                continue
            verdict, report = entry.judge(storage)
            counts[wanted][verdict] += 1
            if verdict != wanted:
                misses += 1
                print(f"MISS {name} in {storage}: {verdict}, not {wanted}: {entry.what}")
            if args.verbose or (wanted == "pass" and verdict != wanted):
                print(f"{name}: {report}")
            sys.stdout.flush()
        faults, legal = counts["fail"], counts["pass"]
        print(
            f"{storage}: {faults['fail']} of {sum(faults.values())} faults caught, "
            f"{legal['pass']} of {sum(legal.values())} legal kernels passed"
        )
    return int(misses > 0)


if __name__ == "__main__":
    sys.exit(main())
