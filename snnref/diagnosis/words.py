"""Small pieces of wording."""

from __future__ import annotations

from typing import Iterable


def number(value: float) -> str:
    return f"{value:.9g}"


def listed(items: Iterable[str], joint: str = "and") -> str:
    *first, last = list(items) or [""]
    comma = "," if any(", " in item for item in first) else ""
    return f"{', '.join(first)}{comma} {joint} {last}" if first else last


def axes_of(layout: str) -> str:
    names = [{"T": "steps", "B": "batch", "N": "neurons"}[axis] for axis in layout]
    return f"it fits if the first axis is the {names[0]}, as in [{', '.join(names)}]"
