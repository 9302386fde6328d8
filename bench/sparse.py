"""Exchanged bytes and estimated cycles of sparse training, against dense and across IPUs.

Everything is counted from graphs by the emulator's profile, so nothing runs and every figure
repeats exactly. Bytes are exact for that model of exchange. Cycles are estimates.

    python -m bench.sparse [--figures docs/figures] [--json FILE]
"""

from __future__ import annotations

import argparse
import json
from pathlib import Path
from typing import Any

from matplotlib.figure import Figure

import ipu_emulator as ipu
from bench.sparse_dense import dense_profiles
from bench.sparse_scale import BATCH, INPUT_CAPACITY, authors_network
from ipu_impl.sparse import profile
from snnref._files import atomic_write
from snnref.sparse import Sparsity

ACTIVITIES = (0.005, 0.01, 0.02, 0.05, 0.1, 0.2, 0.5)
IPUS = (1, 2, 4, 8, 16)
STEPS = 10  # as in the authors' scaling runs
ESTIMATE = "estimated cycles, millions (not measured)"


def figures_of(step: ipu.Profile, forward: ipu.Profile | None = None) -> dict[str, int]:
    found = {
        "on_chip_bytes": step.on_chip_bytes,
        "inter_ipu_bytes": step.inter_ipu_bytes,
        "exchanged_bytes": step.exchanged_bytes,
        "estimated_cycles": step.estimated_cycles,
        "largest_tile_bytes": int(step.memory_per_tile.max()),
    }
    if forward:
        found["forward_exchanged_bytes"] = forward.exchanged_bytes
        found["forward_estimated_cycles"] = forward.estimated_cycles
    return found


def at_activity(activity: float, steps: int = STEPS) -> dict[str, Any]:
    """The input's lists have the same share of slots as the hidden layers'."""
    network = authors_network(steps=steps)
    capacity = Sparsity(activity).capacity(network.input_shape[0])
    sparsity = Sparsity(activity, input_capacity=capacity, delay=True)
    parts = (profile(network, sparsity, BATCH, part=part) for part in ("step", "forward"))
    return {"activity": activity, **figures_of(*parts)}


def on_ipus(ipus: int) -> dict[str, Any]:
    sparsity = Sparsity(0.05, input_capacity=INPUT_CAPACITY, delay=True)
    step = profile(authors_network(ipus, STEPS), sparsity, BATCH, ipus=ipus)
    return {"ipus": ipus, **figures_of(step)}


def plot_activity(results: dict[str, Any]) -> Figure:
    figure = Figure(figsize=(11, 4.2), layout="constrained")
    percents = [100 * row["activity"] for row in results["sparse"]]
    panels = {"exchanged_bytes": "MB that tiles receive", "estimated_cycles": ESTIMATE}
    for axes, (key, label) in zip(figure.subplots(1, 2), panels.items()):
        for prefix, part, colour in (("", "training step", "C0"), ("forward_", "forward", "C1")):
            values = [row[prefix + key] / 1e6 for row in results["sparse"]]
            axes.loglog(percents, values, "o-", color=colour, label=f"sparse, {part}")
            dense = results["dense"][prefix + key] / 1e6
            axes.axhline(dense, color=colour, linestyle="--", label=f"dense fp32, {part}")
        axes.set(xlabel="max activity, %", ylabel=label)
        axes.set_xticks(percents, [f"{percent:g}" for percent in percents])
    figure.legend(*axes.get_legend_handles_labels(), loc="outside lower center", ncols=4)
    figure.suptitle(f"2312-978-978-976-10 on one emulated IPU: batch {BATCH}, {STEPS} steps")
    return figure


def plot_scaling(results: dict[str, Any]) -> Figure:
    figure, rows = Figure(figsize=(11, 4.2), layout="constrained"), results["scaling"]
    left, right = figure.subplots(1, 2)
    for key, label in (("on_chip_bytes", "on chip"), ("inter_ipu_bytes", "between IPUs")):
        points = [(row["ipus"], row[key] / row["ipus"] / 1e6) for row in rows if row[key]]
        left.loglog(*zip(*points), "o-", label=label)
    left.set(ylabel="MB for each IPU")
    left.legend()
    cycles = [row["estimated_cycles"] / 1e6 for row in rows]
    right.semilogx(IPUS, cycles, "o-")
    right.set(ylabel=ESTIMATE, ylim=(0, 1.2 * max(cycles)))
    for axes in (left, right):
        axes.set(xlabel="emulated IPUs, three hidden layers each")
        axes.minorticks_off()
        axes.set_xticks(IPUS, list(map(str, IPUS)))
    figure.suptitle(f"Weak scaling of a training step: 5% activity, batch {BATCH}, {STEPS} steps")
    return figure


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--figures", type=Path, help="a folder for the two plots")
    parser.add_argument("--json", type=Path)
    options = parser.parse_args()
    dense = figures_of(*dense_profiles(authors_network(steps=STEPS), BATCH))
    results: dict[str, Any] = {"version": 1, "where": "emulator", "dense": dense}
    results["sparse"] = [at_activity(activity) for activity in ACTIVITIES]
    results["scaling"] = [on_ipus(ipus) for ipus in IPUS]

    keys = ("forward_exchanged_bytes", "exchanged_bytes", "estimated_cycles")
    print("activity | forward MB | step MB | step Mcycles (estimate); in brackets, dense over this")
    for row in [{"activity": 1, **dense}, *results["sparse"]]:
        cells = (f"{row[key] / 1e6:,.2f} ({dense[key] / row[key]:.1f}x)" for key in keys)
        print("dense" if row["activity"] == 1 else f"{row['activity']:.1%}", *cells, sep=" | ")
    print("IPUs | on-chip MB | inter-IPU MB | step Mcycles (estimate)")
    for row in results["scaling"]:
        keys = ("on_chip_bytes", "inter_ipu_bytes", "estimated_cycles")
        print(row["ipus"], *(f"{row[key] / 1e6:,.2f}" for key in keys), sep=" | ")
    if options.json:
        with atomic_write(options.json) as stream:
            stream.write(json.dumps(results, indent=1).encode())
    for name, plot in (("activity", plot_activity), ("scaling", plot_scaling)):
        if options.figures:
            with atomic_write(options.figures / f"sparse-{name}.png") as stream:
                plot(results).savefig(stream, format="png", dpi=80)


if __name__ == "__main__":
    main()
