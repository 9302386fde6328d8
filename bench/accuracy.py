"""Test accuracy after one epoch of Fashion-MNIST, as the mean of seeds 0, 1 and 2, or of more.

    python -m bench.accuracy RESULTS --plot docs/figures/population.png

Each run leaves a JSON file in RESULTS and is not repeated, and an interrupted run of ours goes on
from its checkpoint. All of them take about 45 minutes of one core. The exit status is 1 if a
comparison loses more than 1.5 points, and 3 if runs are missing. Needs snntorch.
"""

from __future__ import annotations

import argparse
import json
import os
import re
import statistics
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from typing import NamedTuple

MOST_LOST = 1.5
DEBIAN = Path("/usr/share/datasets/fashion-mnist")  # the package dataset-fashion-mnist


class Setting(NamedTuple):
    network: str
    backend: str
    numerics: str = "fp32"
    steps: int = 25
    outputs: int = 10

    def name(self, seed: int) -> str:
        return "-".join(map(str, (*self, seed)))

    def __str__(self) -> str:
        steps = "1 step" if self.steps == 1 else f"{self.steps} steps"
        return f"{self.network} on {self.backend}, {self.numerics}, {steps}, {self.outputs} outputs"


OURS = ("numba", "emulator")
#: Each setting, and the one that it must stay close to.
COMPARISONS = [
    *((Setting("dsnn", ours), Setting("dsnn", "snntorch")) for ours in OURS),
    *((Setting("dsnn", ours, "fp16"), Setting("dsnn", ours)) for ours in OURS),
    *(
        (Setting("dsnn", ours, "fp32", 1, 500), Setting("dsnn", ours))
        for ours in (*OURS, "snntorch")
    ),
    *((Setting("csnn", ours), Setting("csnn", "snntorch")) for ours in OURS),
]
POPULATIONS = [Setting("dsnn", "numba", "fp32", 1, n) for n in (10, 20, 50, 100, 200, 500, 1000)]


def run(setting: Setting, seed: int, data: Path, results: Path) -> None:
    result = results / f"{setting.name(seed)}.json"
    if result.exists():
        return
    checkpoint = result.with_suffix(".npz")
    arguments = [setting.network, "--data", data, "--seed", seed, "--json", result]
    arguments += ["--steps", setting.steps, "--outputs", setting.outputs]
    if setting.backend == "snntorch":
        arguments.insert(0, Path(__file__).with_name("accuracy_peer.py"))
    else:
        arguments = ["-m", "snnref", "train", *arguments, "--checkpoint", checkpoint]
        arguments += ["--backend", setting.backend, "--numerics", setting.numerics]
    one_thread = dict.fromkeys(
        ("OMP_NUM_THREADS", "OPENBLAS_NUM_THREADS", "NUMBA_NUM_THREADS"), "1"
    )
    print(f"running {setting}, seed {seed}", file=sys.stderr, flush=True)
    command = [sys.executable, *map(str, arguments)]
    done = subprocess.run(command, env={**os.environ, **one_thread}, capture_output=True, text=True)
    if done.returncode:
        print(f"{setting.name(seed)} failed:\n{done.stderr[-2000:]}", file=sys.stderr, flush=True)
    else:
        checkpoint.unlink(missing_ok=True)


def percentages(setting: Setting, results: Path, seeds: range) -> list[float]:
    """One for each seed, or none unless all are there."""
    paths = [results / f"{setting.name(seed)}.json" for seed in seeds]
    if not all(path.exists() for path in paths):
        return []
    return [100 * json.loads(path.read_text())["test_accuracy"] for path in paths]


def table(results: Path, seeds: range) -> int:
    def cell(values: list[float]) -> str:
        each = ", ".join(f"{value:.1f}" for value in values)
        return f"{statistics.mean(values):.1f} ({each})" if values else "not run"

    print("| Setting | Accuracy, % (each seed) | Against | Its accuracy | Difference ± s.e. |")
    print("|---|---|---|---|---|")
    differences = []
    for setting, base in COMPARISONS:
        ours, theirs = percentages(setting, results, seeds), percentages(base, results, seeds)
        shown = ""
        if ours and theirs:
            differences.append(statistics.mean(ours) - statistics.mean(theirs))
            spread = statistics.stdev(a - b for a, b in zip(ours, theirs))
            shown = f"{differences[-1]:+.1f} ± {spread / len(seeds) ** 0.5:.1f}"
        print(f"| {setting} | {cell(ours)} | {base} | {cell(theirs)} | {shown} |")
    if min(differences, default=0) < -MOST_LOST:
        return 1
    return 0 if len(differences) == len(COMPARISONS) else 3


def plot(results: Path, seeds: range, path: Path) -> None:
    from matplotlib.figure import Figure

    points = {each.outputs // 10: percentages(each, results, seeds) for each in POPULATIONS}
    base = percentages(Setting("dsnn", "numba"), results, seeds)
    if not base or not all(points.values()):
        sys.exit("the plot needs runs that are missing")
    figure = Figure(figsize=(6.4, 3.8), layout="constrained")
    axes, means = figure.subplots(), [statistics.mean(values) for values in points.values()]
    axes.plot(list(points), means, "o-", color="#2f7ed8", label="1 step")
    lows, highs = ([edge(values) for values in points.values()] for edge in (min, max))
    axes.fill_between(list(points), lows, highs, color="#2f7ed8", alpha=0.2, linewidth=0)
    label = "25 steps, 1 neuron a class"
    axes.axhline(statistics.mean(base), color="#d9640a", linestyle="--", label=label)
    axes.set(xscale="log", xlabel="output neurons a class", ylabel="test accuracy, %")
    title = f"DSNN, one epoch of Fashion-MNIST: mean and range of {len(seeds)} seeds"
    axes.set_title(title, fontsize=10)
    axes.set_xticks(list(points), list(map(str, points)))
    axes.minorticks_off()
    axes.grid(alpha=0.3)
    axes.spines[["top", "right"]].set_visible(False)
    axes.legend(loc="lower right", frameon=False)
    path.parent.mkdir(parents=True, exist_ok=True)
    figure.savefig(path, dpi=110)


def main() -> int:
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawTextHelpFormatter
    )
    parser.add_argument("results", type=Path, help="the folder of results")
    parser.add_argument("--data", type=Path, default=DEBIAN)
    parser.add_argument("--seeds", type=int, default=3, help="how many, counting from 0")
    parser.add_argument("--jobs", type=int, default=1, help="runs at once, of one thread each")
    parser.add_argument(
        "--only", default="", help="a pattern for names like csnn-numba-fp32-25-10-0"
    )
    parser.add_argument("--plot", type=Path, help="draw accuracy against population size")
    options = parser.parse_args()
    if not options.data.is_dir():
        parser.error(f"{options.data} is no folder: install dataset-fashion-mnist, or pass --data")
    if options.seeds < 2 or options.jobs < 1:
        parser.error("--seeds is at least 2, and --jobs at least 1")
    seeds = range(options.seeds)
    options.results.mkdir(parents=True, exist_ok=True)
    settings = dict.fromkeys([*POPULATIONS, *(each for pair in COMPARISONS for each in pair)])
    jobs = [(s, seed) for s in settings for seed in seeds if re.search(options.only, s.name(seed))]
    with ThreadPoolExecutor(options.jobs) as pool:
        list(pool.map(lambda job: run(*job, options.data, options.results), jobs))
    status = table(options.results, seeds)
    if options.plot:
        plot(options.results, seeds, options.plot)
    return status


if __name__ == "__main__":
    sys.exit(main())
