"""The picture of a run: loss and accuracy against epochs."""

from __future__ import annotations

import io
import textwrap
from pathlib import Path

import numpy as np
from matplotlib.figure import Figure
from matplotlib.ticker import PercentFormatter

from snnref._files import atomic_write
from snnref.training.loop import Run
from snnref.training.report import numerics_of

_TRAINING, _TEST = "#2f7ed8", "#d9640a"
#: A long run is drawn as this many means, so that the file stays small.
_FAINT_POINTS, _BOLD_POINTS = 2000, 40


def _means(values: np.ndarray, sizes: np.ndarray, points: int) -> tuple[np.ndarray, np.ndarray]:
    """The middle of each of up to ``points`` runs of steps, in samples, and its mean value."""
    starts = np.unique(np.arange(points) * len(values) // points)
    samples = np.add.reduceat(sizes, starts)
    return np.cumsum(samples) - samples / 2, np.add.reduceat(values * sizes, starts) / samples


def write_plot(path: Path, run: Run, title: str) -> None:
    history, per_epoch = run.history, len(run.data.train)
    sizes = np.array(history.sizes)
    series = {"loss": np.array(history.losses), "accuracy": np.array(history.correct) / sizes}
    figure = Figure(figsize=(9, 3.8), layout="constrained")
    for axes, (name, values) in zip(figure.subplots(1, 2), series.items()):
        for points, style in (
            (_FAINT_POINTS, {"alpha": 0.25, "linewidth": 0.8}),
            (_BOLD_POINTS, {"label": "training"}),
        ):
            samples, means = _means(values, sizes, points)
            marker = "." if len(means) == 1 else ""
            axes.plot(samples / per_epoch, means, color=_TRAINING, marker=marker, **style)
        axes.set(xlabel="epoch", ylabel=name, xlim=(0, None), ylim=(0, None))
        axes.grid(alpha=0.3)
        axes.spines[["top", "right"]].set_visible(False)
    tested = [[epoch[key] for epoch in history.epochs] for key in ("epoch", "test_accuracy")]
    axes.plot(*tested, "o-", color=_TEST, label=f"test: {history.test_accuracy:.1%}", markersize=4)
    axes.set(xlim=(0, 1.04 * len(history.epochs)), ylim=(0, 1.02))
    axes.yaxis.set_major_formatter(PercentFormatter(1))
    axes.legend(loc="lower right", frameon=False)
    lines = [title, *textwrap.wrap(f"{numerics_of(run)}; {run.trainer.where}", 110)]
    figure.suptitle("\n".join(lines), fontsize=10, parse_math=False)
    picture = io.BytesIO()
    figure.savefig(picture, format=path.suffix[1:].lower(), dpi=120)
    with atomic_write(path) as stream:
        stream.write(picture.getvalue())
