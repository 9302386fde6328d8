"""Who takes part in a race, and what each comes away with."""

from __future__ import annotations

import dataclasses
import statistics
from typing import Any, Callable, Mapping

from snnref.benchmarking.workloads import Workload

TIMED, WRONG, UNAVAILABLE, UNSUPPORTED = "timed", "wrong", "not installed", "unsupported"


class Wrong(AssertionError):
    """A result did not pass, so it is not timed."""


@dataclasses.dataclass(frozen=True)
class Entry:
    """One contender.

    Attributes:
        backend: a backend function for a lone layer, or a ``Trainer`` class for a network. Given
            as a name, ``module:name`` or ``file.py:name``, it gets a process of its own.
        label: its name in tables.
        form: further keyword arguments for the backend.
        threads, workload: if not the race's.
        keep_pages: stop glibc from returning freed memory to the system while this entry is
            timed, which spares a framework its page faults. It needs a process of its own.
    """

    backend: str | Callable[..., Any]
    label: str = ""
    numerics: str = "fp32"
    form: Mapping[str, Any] = dataclasses.field(default_factory=dict)
    threads: int = 0
    workload: Workload | None = None
    keep_pages: bool = False

    def __post_init__(self) -> None:
        if not self.label:
            object.__setattr__(self, "label", getattr(self.backend, "__name__", str(self.backend)))


@dataclasses.dataclass
class Timing:
    """What became of an entry.

    Attributes:
        status: ``"timed"``, ``"wrong"``, ``"not installed"`` or ``"unsupported"``.
        detail: how it was judged, or why it was not timed.
        rounds: the seconds of each step, round by round.
        peak_bytes: the most memory that its process held, with its framework and its inputs.
            ``None`` without a process of its own, or off Linux.
        step_bytes: how much of that came after the imports and the inputs.
    """

    label: str
    status: str
    detail: str = ""
    where: str = ""
    rounds: list[list[float]] = dataclasses.field(default_factory=list)
    peak_bytes: int | None = None
    step_bytes: int | None = None

    @property
    def samples(self) -> list[float]:
        return [seconds for turn in self.rounds for seconds in turn]

    @property
    def seconds(self) -> float:
        """The fastest step: other work on a machine only ever adds time."""
        if not self.rounds:
            raise ValueError(f"{self.label} has no time: {self.status}: {self.detail}")
        return min(self.samples)

    @property
    def median(self) -> float:
        """The median step, to compare steps whose fastest are not equally lucky."""
        return statistics.median(self.samples)
