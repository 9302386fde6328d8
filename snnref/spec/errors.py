"""The exceptions that backends and callers share."""

from __future__ import annotations

import difflib
from typing import Iterable


class UsageError(ValueError):
    """Bad arguments or a bad input file. The command line prints it and exits with status 2."""


class Unavailable(UsageError):
    """A backend cannot run on this machine. The message says how to get it."""


class Unsupported(Exception):
    """Raised by a backend to decline one case. A declined case is counted, never passed."""


class Breach(Exception):
    """A backend broke its contract: it crashed, changed an input, or returned the wrong type.

    Attributes:
        output: the output that is to blame, if one is.
        retries: how many more runs are worth spending on a smaller case, if they are costly.
    """

    def __init__(self, detail: str, output: str = "", retries: int | None = None) -> None:
        super().__init__(detail)
        self.output, self.retries = output, retries


def unknown(kind: str, name: object, known: Iterable[str]) -> UsageError:
    """The error for a misspelt name: it lists the right ones, and points at the nearest."""
    known = list(known)
    near = difflib.get_close_matches(str(name), known, n=1)
    hint = f" (did you mean {near[0]!r}?)" if near else ""
    return UsageError(f"unknown {kind} {name!r}{hint}; choose from {', '.join(known)}")
