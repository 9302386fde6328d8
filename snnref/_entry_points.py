"""Finding what other packages have registered, without importing them."""

from __future__ import annotations

import importlib.metadata
from typing import Any, Iterable

from snnref.spec import Unavailable
from snnref.spec.vocabulary import unknown


def installed(group: str) -> dict[str, importlib.metadata.EntryPoint]:
    points: Any = importlib.metadata.entry_points()
    found = points.select(group=group) if hasattr(points, "select") else points.get(group, ())
    return {point.name: point for point in found}


def load(group: str, name: str, kind: str, other_forms: Iterable[str] = ()) -> Any:
    """``kind`` and ``other_forms`` go into the error for an unknown name."""
    points = installed(group)
    if name not in points:
        raise unknown(kind, name, [*points, *other_forms])
    try:
        return points[name].load()
    except ImportError as error:
        raise Unavailable(f"{kind} {name} needs a missing package: {error}") from None
