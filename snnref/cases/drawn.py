"""Cases drawn by Hypothesis, from the same space as the fixed ones."""

from __future__ import annotations

from typing import Sequence

import hypothesis
import numpy as np
from hypothesis import strategies as st

from snnref.cases import sizes, space
from snnref.cases.case import Case, Setup
from snnref.cases.hard import aims, build

LARGEST = (24, 5, 40)


@st.composite
def cases(draw: st.DrawFn, setup: Setup, largest: Sequence[int] = LARGEST) -> Case:
    """Hypothesis picks the classes, and shrinks towards the plain ones. A seed does the rest."""
    free = space.factors(setup)
    row = {name: draw(st.sampled_from(classes)) for name, classes in free.items()}
    aim = draw(st.sampled_from([""] * 8 + aims(setup)[:1] + aims(setup)))
    if aim:
        row = {k: v for k, v in row.items() if k in (*sizes.AXES, space.START, space.CALLS)}
        row[space.AIM] = aim
    seed = draw(st.sampled_from(range(1000))) * 1000 + draw(st.sampled_from(range(1000)))
    shape = sizes.within(setup, sizes.shape_for(setup, row, np.random.default_rng(seed)), largest)
    row = {name: level for name, level in row.items() if name not in sizes.AXES}
    return build(setup, f"drawn-{aim}".rstrip("-"), shape, row, seed)


def draw_cases(setup: Setup, count: int, seed: int, largest: Sequence[int] = LARGEST) -> list[Case]:
    """``count`` cases, the same for the same seed and version of Hypothesis."""
    drawn: list[Case] = []

    @hypothesis.seed(seed)
    @hypothesis.settings(
        max_examples=max(count, 1),
        database=None,
        deadline=None,
        derandomize=False,
        phases=[hypothesis.Phase.generate],
        suppress_health_check=list(hypothesis.HealthCheck),
        verbosity=hypothesis.Verbosity.quiet,
    )
    @hypothesis.given(cases(setup, largest))
    def collect(case: Case) -> None:
        drawn.append(case)

    if count:
        collect()
    return drawn[:count]
