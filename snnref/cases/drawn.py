"""Cases drawn by Hypothesis."""

from __future__ import annotations

import dataclasses

import hypothesis
from hypothesis import strategies as st

from snnref.cases import regimes, steered
from snnref.cases.case import Case, Setup
from snnref.cases.hard import Regime, build

_REGIMES: tuple[Regime, ...] = (
    regimes.from_rest,
    regimes.ordinary,
    steered.exact,
    regimes.overshoot,
    regimes.extreme_decays,
    regimes.negative,
    regimes.odd_scales,
    regimes.late_loss,
    steered.near_threshold,
    steered.first_ties,
)
#: Values of x that random draws would never hit.
_ODD_VALUES = (0.0, -0.0, 1.0, -1.0, 0.5, 2.0, 2.0**-12, 1 + 2.0**-7, 1 - 2.0**-8, 16.0, -16.0)


@st.composite
def cases(draw: st.DrawFn, setup: Setup, largest: tuple[int, int, int] = (24, 5, 40)) -> Case:
    """Hypothesis picks the shape, the regime and single values; a seed fills in the rest."""
    steps, batch, size = (draw(st.sampled_from(range(1, most + 1))) for most in largest)
    regime = draw(st.sampled_from(_REGIMES))
    seed = draw(st.sampled_from(range(1000))) * 1000 + draw(st.sampled_from(range(1000)))
    name = f"drawn-{regime.__name__.replace('_', '-')}"
    case = build(setup, name, (steps, batch, size), regime, seed)
    x = case.inputs["x"].copy()
    patch = st.tuples(st.sampled_from(range(min(x.size, 1000))), st.sampled_from(_ODD_VALUES))
    for position, value in draw(st.lists(patch, max_size=3)):
        x.flat[position] = value
    return dataclasses.replace(case, inputs={**case.inputs, "x": x})


def draw_cases(setup: Setup, count: int, seed: int) -> list[Case]:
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
    @hypothesis.given(cases(setup))
    def collect(case: Case) -> None:
        drawn.append(case)

    collect()
    return drawn[:count]
