"""A file of speed-ups, to compare later runs with. Times are never compared, only ratios."""

from __future__ import annotations

import json
import math
from pathlib import Path
from typing import Mapping

from snnref._files import atomic_write
from snnref.benchmarking.entry import TIMED, Timing
from snnref.spec import UsageError

VERSION = 1
#: The share of a speed-up that may be lost to the noise of a shared machine.
TOLERANCE = 0.25


def speedups(own: Timing, timings: Mapping[str, Timing]) -> dict[str, float]:
    """Each rival's median step over this one's: a lucky step sets no standard."""
    rivals = (other for other in timings.values() if other is not own and other.status == TIMED)
    return {other.label: other.median / own.median for other in rivals}


def read(path: Path) -> dict[str, dict[str, float]]:
    """For each test, its speed-up over each rival."""
    try:
        content = json.loads(path.read_bytes())
        if content["version"] != VERSION:
            raise ValueError(f"its version is {content['version']!r}, and this snnref reads 1")
        tests = content["speedups"].items()
        found = {test: {k: float(v) for k, v in own.items()} for test, own in tests}
        if not all(0 < ratio < math.inf for own in found.values() for ratio in own.values()):
            raise ValueError("a speed-up is not a positive number")
    except (OSError, ValueError, KeyError, TypeError, AttributeError) as error:
        raise UsageError(f"cannot read the baseline {path}: {error}") from None
    return found


def save(path: Path, test: str, ratios: Mapping[str, float]) -> None:
    """The other tests' entries stay."""
    tests = {**(read(path) if path.exists() else {}), test: ratios}
    with atomic_write(path) as stream:
        stream.write(json.dumps({"version": VERSION, "speedups": tests}, indent=1).encode())


def regressions(
    before: Mapping[str, float], now: Mapping[str, float], tolerance: float
) -> list[str]:
    return [
        f"the speed-up over {rival} fell from {old:.3g} to {now[rival]:.3g}"
        if rival in now
        else f"{rival} is in the baseline, but was not timed"
        for rival, old in before.items()
        if now.get(rival, 0) < old * (1 - tolerance)
    ]
