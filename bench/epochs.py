"""An epoch of ``snnref train dsnn`` on real data, by each backend: batching is inside the time."""

from __future__ import annotations

import importlib.util
import json
import statistics
import subprocess
import sys
import tempfile
from pathlib import Path
from typing import Sequence

from bench import field, tuned
from snnref import UsageError
from snnref.benchmarking import machine, runners
from snnref.benchmarking.entry import Wrong

#: Seeds alone move the accuracy of this recipe by 2 points, and a flipped spike acts as a seed.
_ACCURACY_GAP = 0.04
#: What `machine.keep_pages` does, for a process that is not ours.
_KEEP_PAGES = {"MALLOC_MMAP_MAX_": "0", "MALLOC_TRIM_THRESHOLD_": str(1 << 40)}


def _epoch(name: str, data: Path, threads: int) -> dict[str, float]:
    ours = name == field.OURS
    environment = runners.environment(threads, keep_pages=not ours)
    environment.update({} if ours else _KEEP_PAGES)
    with tempfile.TemporaryDirectory() as folder:
        report = Path(folder, "epoch.json")
        options = [f"--backend={name if ours else tuned.name_of(name)}", f"--json={report}"]
        command = [sys.executable, "-m", "snnref", "train", "dsnn", f"--data={data}", *options]
        done = subprocess.run(command, env=environment, capture_output=True, text=True)
        if done.returncode:
            failure = UsageError if done.returncode == 2 else Wrong
            raise failure(f"{name} did not train: {done.stderr.strip()[-500:]}")
        found = json.loads(report.read_text())
    return {key: found[key] for key in ("samples_per_second", "test_accuracy")}


def measure(data: Path, peers: Sequence[str], threads: int) -> dict[str, list[dict[str, float]]]:
    """An epoch has no best step to pick. So the engine runs before, between and after the peers."""
    present = [name for name in peers if importlib.util.find_spec(field.PACKAGES[name])]
    order = [field.OURS]
    for at in range(0, len(present), 3):
        order += [*present[at : at + 3], field.OURS]
    runs: dict[str, list[dict[str, float]]] = {name: [] for name in (field.OURS, *peers)}
    with machine.confined(threads):
        for name in order:
            runs[name].append(_epoch(name, data, threads))
    accuracies = {name: each[0]["test_accuracy"] for name, each in runs.items() if each}
    usual = statistics.median(accuracies.values())
    for name, accuracy in accuracies.items():
        if abs(accuracy - usual) > _ACCURACY_GAP:
            raise Wrong(
                f"{name} reached {accuracy:.1%} and the rest {usual:.1%}: not the same work"
            )
    return runs
