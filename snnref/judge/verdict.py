"""What the judge reports about one trace."""

from __future__ import annotations

import dataclasses
import math

PASS, FAIL, INCONCLUSIVE = "pass", "fail", "inconclusive"


@dataclasses.dataclass(frozen=True)
class Violation:
    """One thing that no legal backend would have done.

    Attributes:
        rule: ``"bound"``, ``"exact"`` (a certified value), ``"bias"``, or ``"contract"`` (a wrong
            shape or dtype, an exception, a missing result).
        output: the output's name, if one is to blame.
        index: where in that output: (step, sample, neuron) for a sequence.
        value: what the backend gave; ``low`` and ``high`` are the allowed interval. For an
            integer model they are Python integers.
        detail: the explanation, for rules that concern no single element.
        axes: what the index counts, if not the last of step, sample and neuron.
    """

    rule: str
    output: str = ""
    index: tuple[int, ...] = ()
    value: float = math.nan
    low: float = math.nan
    high: float = math.nan
    detail: str = ""
    axes: tuple[str, ...] = ()

    @property
    def place(self) -> dict[str, int]:
        """The index, by the names of its axes."""
        axes = self.axes or ("step", "sample", "neuron")[3 - len(self.index) :]
        return dict(zip(axes, self.index))

    def __str__(self) -> str:
        if self.detail:
            return f"{self.output}: {self.detail}" if self.output else self.detail
        place = ", ".join(f"{axis} {at}" for axis, at in self.place.items())
        if isinstance(self.low, int):
            held = "unknown (x, z or NaN)" if self.value != self.value else self.value
            return f"{self.output} at {place} is {held}; it must be {self.low}"
        allowed = f"the allowed interval is [{self.low:.9g}, {self.high:.9g}]"
        if self.rule == "exact":
            allowed += ", since every operation here is exact"
        return f"{self.output}{' at ' if place else ''}{place} is {self.value:.9g}; {allowed}"

    def order(self) -> tuple[float, ...]:
        """Sorts causes before their effects: forward in time, then backward, then the sums."""
        if self.detail:
            return (-1 if self.rule == "contract" else 3,)
        step = self.index[0] if len(self.index) == 3 else 0
        if not self.output.startswith("grad_"):
            return (0, step)
        return (1, -step) if len(self.index) == 3 else (2,)


@dataclasses.dataclass
class Coverage:
    """How well the bounds saw one output. Counts are of elements.

    Attributes:
        worst: the largest error, as a share of its bound.
        informative: elements that the equations do not make zero. For spikes, all of them.
        blind: informative elements whose bound exceeds a tenth of their value, or spikes that
            could legally have gone either way.
        overflowed: elements that were not judged because they, or a cause of theirs, may overflow.
        sharp: elements whose bound is so tight that 1.1 times any legal value breaks it.
        exact: elements that had to match to the bit; ``ties`` of them met the threshold exactly.
    """

    elements: int = 0
    worst: float = 0.0
    violations: int = 0
    informative: int = 0
    blind: int = 0
    overflowed: int = 0
    sharp: int = 0
    exact: int = 0
    ties: int = 0

    @property
    def unchecked(self) -> float:
        """The share of elements that were blind or overflowed."""
        return (self.blind + self.overflowed) / max(self.elements, 1)

    @property
    def mostly_seen(self) -> bool:
        unseen, at_stake = self.blind + self.overflowed, self.informative + self.overflowed
        return self.exact == self.elements or 2 * unseen <= at_stake

    @property
    def conclusive(self) -> bool:
        """Whether zeros, or 1.1 times the right values, would have been rejected."""
        decisive = self.sharp > 0 or self.exact == self.elements or not self.informative
        return self.mostly_seen and decisive

    def merge(self, other: Coverage) -> None:
        for field in dataclasses.fields(self):
            mine, theirs = getattr(self, field.name), getattr(other, field.name)
            setattr(self, field.name, max(mine, theirs) if field.name == "worst" else mine + theirs)


@dataclasses.dataclass(frozen=True)
class Judgement:
    """The verdict on one trace. It is true only for a pass.

    Attributes:
        violations: the first violation in each output that has one, the likeliest cause first.
        outputs: the coverage of each output that was judged.
        doubts: why the trace as a whole shows too little, if it does.
        advice: for an output whose bounds were too wide, what would sharpen them.
        throughout: the sequences that were judged sharply in every part of the run.
        unbiased: the outputs that the test for biased rounding could judge.
        rails: the limits of an integer model that some value ran past.
    """

    violations: tuple[Violation, ...]
    outputs: dict[str, Coverage] = dataclasses.field(default_factory=dict)
    doubts: tuple[str, ...] = ()
    advice: dict[str, str] = dataclasses.field(default_factory=dict)
    throughout: frozenset[str] = frozenset()
    unbiased: frozenset[str] = frozenset()
    rails: frozenset[str] = frozenset()

    @property
    def verdicts(self) -> dict[str, str]:
        """The verdict on each output."""
        wrong = {violation.output for violation in self.violations}
        return {
            name: FAIL if name in wrong else PASS if coverage.conclusive else INCONCLUSIVE
            for name, coverage in self.outputs.items()
        }

    @property
    def reasons(self) -> list[str]:
        """Why the verdict is not a pass, although nothing is violated."""
        blind = [
            f"the bounds are too wide to judge {name}"
            + (f": {self.advice[name]}" if name in self.advice else "")
            for name in self.blind_outputs
        ]
        passed = [name for name, verdict in self.verdicts.items() if verdict == PASS]
        rest = [f"these pass: {', '.join(passed)}"] if blind and passed and not self.doubts else []
        return [*self.doubts, *blind, *rest]

    @property
    def verdict(self) -> str:
        """``"pass"``, ``"fail"`` or ``"inconclusive"``."""
        if self.violations:
            return FAIL
        return PASS if self.outputs and not self.blind_outputs and not self.doubts else INCONCLUSIVE

    @property
    def blind_outputs(self) -> list[str]:
        return [name for name, coverage in self.outputs.items() if not coverage.conclusive]

    def __bool__(self) -> bool:
        return self.verdict == PASS

    def __str__(self) -> str:
        if self.verdict == INCONCLUSIVE:
            return f"inconclusive: {'; '.join(self.reasons) or 'nothing was judged'}"
        return f"fail: {self.violations[0]}" if self.violations else PASS
