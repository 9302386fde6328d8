"""One run's raw figures, and the versioned files that hold one run or a history of them."""

from __future__ import annotations

import contextlib
import dataclasses
import datetime
import importlib.metadata
import json
import math
import os
import subprocess
from pathlib import Path
from typing import Any, Dict, Sequence

from snnref import UsageError
from snnref._files import atomic_write
from snnref.benchmarking import Timing, machine
from snnref.benchmarking.entry import TIMED, UNAVAILABLE, UNSUPPORTED, WRONG

FORMAT, VERSION, MOST_BYTES = "snnref-bench", 1, 1 << 26
_PACKAGES = ("numba", "numpy", "torch", "snntorch", "spikingjelly", "jax")

Race = Dict[str, Timing]


@dataclasses.dataclass
class Results:
    """``races`` and ``growth`` are by workload and then by label.

    Attributes:
        setting: what must be equal for two runs' ratios to be comparable.
        epochs: for each backend, what each of its runs of ``snnref train`` reported.
    """

    date: str
    commit: str
    setting: dict[str, Any]
    versions: dict[str, str]
    races: dict[str, Race] = dataclasses.field(default_factory=dict)
    growth: dict[str, Race] = dataclasses.field(default_factory=dict)
    epochs: dict[str, list[dict[str, float]]] = dataclasses.field(default_factory=dict)
    counts: dict[str, int] = dataclasses.field(default_factory=dict)

    @classmethod
    def begin(cls, threads: int, short: bool) -> Results:
        versions = {}
        for name in _PACKAGES:
            with contextlib.suppress(importlib.metadata.PackageNotFoundError):
                versions[name] = importlib.metadata.version(name)
        waiting = os.environ.get("OMP_WAIT_POLICY", "default").lower()
        setting = {"cpu": machine.describe(), "threads": threads, "short": short, "omp": waiting}
        now = datetime.datetime.now(datetime.timezone.utc)
        return cls(now.strftime("%Y-%m-%d %H:%M"), _commit(), setting, versions)

    def wrong(self) -> list[str]:
        return [
            f"{timing.label} on {name}: {timing.detail}"
            for name, race in (*self.races.items(), *self.growth.items())
            for timing in race.values()
            if timing.status == WRONG
        ]


def _commit() -> str:
    command = ["git", "describe", "--always", "--dirty"]
    try:
        found = subprocess.run(command, cwd=Path(__file__).parent, capture_output=True, text=True)
    except OSError:
        return "unknown"
    return found.stdout.strip() or "unknown"


def write(path: Path, runs: Sequence[Results]) -> None:
    """A run a line, so that a history's changes read well."""
    lines = ",\n".join(json.dumps(dataclasses.asdict(run), allow_nan=False) for run in runs)
    with atomic_write(path) as stream:
        stream.write(f'{{"format": "{FORMAT}", "version": {VERSION}, "runs": [\n'.encode())
        stream.write(f"{lines}\n]}}\n".encode())


def read(path: Path) -> list[Results]:
    """The runs in a file, oldest first. There is at least one."""
    try:
        with open(path, "rb") as stream:
            text = stream.read(MOST_BYTES + 1)
        if len(text) > MOST_BYTES:
            raise ValueError(f"it is over {MOST_BYTES:,} bytes")
        content = json.loads(text)
        if not isinstance(content, dict) or content.get("format") != FORMAT:
            raise ValueError("it is not a file of benchmark results")
        if content.get("version") != VERSION:
            raise ValueError(f"its version is {content.get('version')!r}, not {VERSION}")
        if not content["runs"]:
            raise ValueError("it holds no run")
        return [_run(**run) for run in content["runs"]]
    except (OSError, ValueError, RecursionError) as error:
        raise UsageError(f"cannot read {path}: {error}") from None
    except (AttributeError, KeyError, TypeError) as error:
        raise UsageError(f"cannot read {path}: a run is malformed ({error})") from None


def _verify(timing: Timing) -> None:
    if timing.status not in (TIMED, WRONG, UNAVAILABLE, UNSUPPORTED):
        raise ValueError(f"{timing.label} has the unknown status {timing.status!r}")
    for seconds in timing.samples or [0] * (timing.status == TIMED):
        if not 0 < seconds < math.inf:
            raise ValueError(f"{timing.label} cannot have taken {seconds} s")
    if not all(x is None or isinstance(x, int) for x in (timing.peak_bytes, timing.step_bytes)):
        raise ValueError(f"the memory of {timing.label} is not a whole number")


def _run(**fields: Any) -> Results:
    for part in ("races", "growth"):
        fields[part] = {
            name: {label: Timing(**timing) for label, timing in race.items()}
            for name, race in fields[part].items()
        }
        for timing in (timing for race in fields[part].values() for timing in race.values()):
            _verify(timing)
    run = Results(**fields)
    if not all(isinstance(text, str) for text in (run.date, run.commit, *run.versions.values())):
        raise ValueError("a date, commit or version is not text")
    if not all(isinstance(count, int) and count >= 0 for count in run.counts.values()):
        raise ValueError("a count is not a whole number")
    for epoch in (epoch for epochs in run.epochs.values() for epoch in epochs):
        if not (0 < epoch["samples_per_second"] < math.inf and 0 <= epoch["test_accuracy"] <= 1):
            raise ValueError("an epoch has an impossible speed or accuracy")
    for name in {"cpu", "threads", "short", "omp"}.difference(run.setting.keys()):
        raise ValueError(f"a run does not give its {name}")
    return run
