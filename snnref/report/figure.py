"""The picture of a failure: a spike raster, and one neuron's values against their allowed band."""

from __future__ import annotations

import io

import numpy as np
from matplotlib.figure import Figure
from matplotlib.ticker import MaxNLocator

from snnref.cases.shrink import cut
from snnref.conformance.result import Result
from snnref.judge import probe

#: The most steps and neurons that are drawn, around the first bad one.
_STEPS, _NEURONS = 80, 48
_INK, _BAND, _BAD = "#1f2933", "#2f7ed8", "#d62728"


def failure_svg(result: Result) -> bytes | None:
    """Draws the case as it was found, which has more to show than the shrunk one."""
    trial = result.failure.found if result.failure else None
    if trial is None or trial.violation is None or trial.violation.rule == "contract":
        return None
    violation, (steps, _, size) = trial.violation, trial.case.shape
    step = violation.place.get("step")
    sample, neuron = (violation.place.get(axis, 0) for axis in ("sample", "neuron"))
    model, names = result.graph, result.graph.signature
    kept = (*names.inputs, *names.traces, "grad_x")
    trace = {k: v for k, v in trial.trace.items() if k in kept}
    trace = cut(trace, 1, slice(sample, sample + 1), names.matrices)
    times, rows = _around(step or 0, _STEPS, steps), _around(neuron, _NEURONS, size)
    raster, column = trace["spikes"][times, 0][:, rows].astype(np.float64), neuron
    if not names.matrices:
        trace, column = cut(trace, 2, slice(neuron, neuron + 1)), 0

    shown = [name for name in names.traces[1:] if name != violation.output]
    shown += [violation.output] if violation.output in (*names.traces[1:], "grad_x") else []
    if not shown:
        return None
    figure = Figure(figsize=(9, 2.2 + 1.9 * len(shown) + 1.3), layout="constrained")
    heights = [2.2, *[1.9] * len(shown), 1.3]
    top, *panels, bottom = figure.subplots(len(heights), sharex=True, height_ratios=heights)
    when, who = np.nonzero(raster)
    top.axhspan(neuron - 0.5, neuron + 0.5, color=_BAND, alpha=0.15, linewidth=0)
    top.vlines(times[when], rows[who] - 0.4, rows[who] + 0.4, color=_INK, linewidth=2)
    top.set(
        title=f"Spikes of sample {sample}", ylabel="neuron", ylim=(rows[0] - 0.6, rows[-1] + 0.6)
    )
    top.yaxis.set_major_locator(MaxNLocator(integer=True, min_n_ticks=1))

    for name, panel in zip(shown, panels):
        if result.failure and result.failure.band:
            centre, radius = (a[times] for a in result.failure.band(name))
        else:
            bounds = probe.band(model, trace, result.numerics, name)
            centre, radius = (a[times, 0, column] for a in bounds)
        radius = np.where(np.isfinite(radius), radius, np.nan)
        panel.fill_between(times, centre - radius, centre + radius, color=_BAND, alpha=0.3)
        panel.plot(
            times, centre, "-_", color=_BAND, linewidth=1, markersize=12, label="allowed band"
        )
        share = np.full(len(times), np.nan)
        if name in trace:
            given = trace[name][times, 0, column].astype(np.float64)
            panel.plot(times, given, "o", color=_INK, markersize=4, label="backend")
            with np.errstate(all="ignore"):
                share = (given - centre) / radius
        if name == "v" and "threshold" in names.parameters:
            level = np.broadcast_to(trace.get("threshold", np.ones(())), trace["x"].shape[2:])[
                column
            ]
            panel.axhline(float(level), color="grey", linestyle=":", label="threshold")
        panel.set(title=f"{name} of neuron {neuron}", ylabel=name)

    # The band is a few last places wide, so it only shows once it is the unit.
    bottom.axhspan(-1, 1, color=_BAND, alpha=0.3, linewidth=0)
    bottom.plot(times, np.clip(share, -3, 3), "o", color=_INK, markersize=4)
    bottom.set(title=f"Error of {shown[-1]} as a share of its bound, clipped at ±3", xlabel="step")
    bottom.set(ylim=(-3.5, 3.5), xlim=(times[0] - 0.6, times[-1] + 0.6))
    bottom.xaxis.set_major_locator(MaxNLocator(integer=True, min_n_ticks=1))
    for panel in (top, *panels, bottom):
        if step is None:
            break
        panel.axvspan(
            step - 0.3, step + 0.3, color=_BAD, alpha=0.25, linewidth=0, label="first bad step"
        )
    handles = panels[0].get_legend_handles_labels()
    figure.legend(*handles, loc="outside lower center", ncols=4, frameon=False)
    picture = io.BytesIO()
    figure.savefig(picture, format="svg", metadata={"Date": None, "Creator": None})
    return picture.getvalue()


def _around(at: int, most: int, length: int) -> np.ndarray:
    first = max(0, min(at - most // 2, length - most))
    return np.arange(first, min(first + most, length))
