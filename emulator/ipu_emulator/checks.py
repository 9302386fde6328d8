"""Which checks apply to a run."""

from __future__ import annotations

from typing import Any, Iterable

from ipu_emulator.errors import GraphError

#: Those made while a vertex runs, in the order of Check in runtime/image.hpp.
RUNNING = (
    *("out-of-bounds", "write-to-input", "unwritten-read", "unwritten-output"),
    *("race", "misaligned", "unconnected"),
)
OPTIONAL = (*RUNNING, "conflict", "in-place", "memory")
_ESSENTIAL = ("crash", "hang", "compile", "type", "unknown-field", "unmapped", "constant")


def switch(checks: Any) -> bool:
    """The argument ``checks``, which is all or nothing."""
    if isinstance(checks, Iterable):
        raise GraphError(
            f"checks is True or False, not {checks!r}; to turn single checks off, pass allow=[...]"
        )
    return bool(checks)


def allowed(names: str | Iterable[str]) -> frozenset[str]:
    """The argument ``allow``: the names of checks to turn off."""
    if not isinstance(names, Iterable):
        raise GraphError(f"allow is a list of the names of checks, not {names!r}")
    listed = [names] if isinstance(names, str) else list(names)
    for name in listed:
        if name not in OPTIONAL:
            problem = "cannot be turned off" if name in _ESSENTIAL else "is not the name of a check"
            raise GraphError(f"allow: {name!r} {problem}; choose from {', '.join(OPTIONAL)}")
    return frozenset(listed)


def mask(allow: frozenset[str]) -> int:
    """A bit for each running check that is off."""
    return sum(1 << bit for bit, name in enumerate(RUNNING) if name in allow)
