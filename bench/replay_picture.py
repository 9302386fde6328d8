"""The README's picture, from a real run: python -m bench.replay_picture"""

from __future__ import annotations

import runpy
from pathlib import Path

import numpy as np
from matplotlib import rc_context
from matplotlib.figure import Figure

import snnref
from snnref.judge import probe

ROOT = Path(__file__).parents[1]
_INK, _BLUE, _RED = "#1f2933", "#2f7ed8", "#d62728"


def main() -> None:
    x = np.random.default_rng(0).normal(0.22, 0.25, (60, 1, 2000)).astype(np.float16)
    given = {"x": x, "beta": np.float16(0.9), "threshold": np.float16(1)}
    out = runpy.run_path(str(ROOT / "examples" / "numpy_kernel.py"))["lif"](**given, d_spikes=0 * x)
    trace = {**given, "spikes": out["spikes"], "v": out["v"]}
    assert snnref.judge_trace("paper.lif", trace, "fp16")
    oracle = snnref.simulate("paper.lif", **given)
    flipped = (oracle["spikes"] != out["spikes"])[:, 0]
    neuron = int(np.flatnonzero((flipped.argmax(0) > 20) & (flipped.argmax(0) < 30))[0])
    ours, exact = out["v"][:, 0, neuron].astype(float), oracle["v"][:, 0, neuron]
    centre, radius = (
        a[:, 0, neuron] for a in probe.band("paper.lif", trace, snnref.Numerics("fp16"))
    )

    figure = Figure(figsize=(8, 4.2), layout="constrained")
    top, bottom = figure.subplots(2, sharex=True, height_ratios=[3, 2])
    top.axhline(1, color="grey", linestyle=":", label="threshold")
    top.plot(exact, color=_BLUE, label="fp64 reference")
    top.plot(ours, color=_INK, linestyle="--", label="a correct fp16 kernel")
    top.axvline(flipped[:, neuron].argmax(), color=_RED, alpha=0.3, linewidth=5, label="the flip")
    top.set(
        title="allclose fails: one rounding flips a spike, and the runs part", ylabel="potential"
    )
    bottom.axhspan(-1, 1, color=_BLUE, alpha=0.2, linewidth=0, label="legal roundings")
    bottom.plot((ours - centre) / radius, "o", color=_INK, markersize=3)
    bottom.set(title="One-step replay passes: each step follows from the kernel's own last")
    bottom.set(xlabel="step", ylabel="error / bound", ylim=(-1.6, 1.6))
    figure.legend(loc="outside lower center", ncols=5, frameon=False, fontsize=9)
    with rc_context({"svg.hashsalt": "", "svg.fonttype": "none"}):
        figure.savefig(
            ROOT / "docs" / "figures" / "replay.svg", metadata={"Date": None, "Creator": None}
        )


if __name__ == "__main__":
    main()
