"""Figures, without a display."""

from __future__ import annotations

from pathlib import Path
from typing import Any

from snnref._files import atomic_write

SUFFIXES = (".png", ".svg", ".pdf")


def plain(text: str) -> str:
    """So that matplotlib does not read it as mathematics."""
    return text.replace("$", r"\$")


def row(panels: int) -> tuple[Any, Any]:
    from matplotlib.figure import Figure  # it takes a while to load

    figure = Figure(figsize=(5.5 * panels, 4), layout="constrained")
    return figure, figure.subplots(1, panels, squeeze=False)[0]


def save(figure: Any, path: Path) -> None:
    with atomic_write(path) as stream:
        figure.savefig(stream, format=path.suffix[1:].lower(), dpi=80)
