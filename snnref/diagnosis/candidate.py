"""One idea about what a backend really did."""

from __future__ import annotations

import dataclasses
from typing import Any, Callable, Dict, Mapping

import numpy as np

from snnref.spec import Numerics

Trace = Dict[str, np.ndarray]


@dataclasses.dataclass(frozen=True)
class Candidate:
    """Another neuron, other numerics or another reading of the trace. ``None`` leaves it as it was.

    Attributes:
        words: a clause that says what the backend does, such as "x arrives a step late".
        change: gives the trace as the backend saw it. It must not alter its argument.
        advice: the keywords of ``snnref.check`` that declare this, if it can be declared.
        remedy: what else a person can do about it, as a clause.
        unknowns: how many numbers were fitted to the trace. Each needs evidence of its own.
        local: whether it is worth saying if it explains the wrong values and not the others.
        loose: whether it widens bounds. Its source must then have shown it by other means.
        values: the constants that it gives, by name.
    """

    words: str
    neuron: Any = None
    numerics: Numerics | None = None
    change: Callable[[Trace], Trace] | None = None
    advice: Mapping[str, Any] = dataclasses.field(default_factory=dict)
    remedy: str = ""
    unknowns: int = 0
    local: bool = True
    loose: bool = False
    values: Mapping[str, float] = dataclasses.field(default_factory=dict)

    def read(self, trace: Trace) -> Trace:
        return self.change(trace) if self.change else trace

    def then(self, other: Candidate) -> Candidate:
        """Both ideas at once. Where both name a neuron, the other's replaces this one's."""
        changed = self.change or other.change
        return Candidate(
            ", and ".join(filter(None, (self.words, other.words))),
            other.neuron or self.neuron,
            other.numerics or self.numerics,
            (lambda trace: other.read(self.read(trace))) if changed else None,
            {**self.advice, **other.advice},
            "; ".join(dict.fromkeys(filter(None, (self.remedy, other.remedy)))),
            self.unknowns + other.unknowns,
            self.local and other.local,
            self.loose or other.loose,
            {**self.values, **other.values},
        )


#: The idea that nothing differs.
NOTHING = Candidate("")


def setting(name: str, value: Callable[[Trace], Any]) -> Callable[[Trace], Trace]:
    """The change that gives an input another value, which leaves its own gradient open."""

    def change(trace: Trace) -> Trace:
        kept = {k: array for k, array in trace.items() if k != f"grad_{name}" or name == "x"}
        return {**kept, name: np.asarray(value(trace))}

    return change
