"""Hypothesis strategies for your own tests. Pair them with :func:`snnref.judge_trace`."""

from __future__ import annotations

from typing import Any, Iterable, Mapping

import numpy as np
from hypothesis import strategies as st

from snnref.cases import drawn, space
from snnref.cases.case import Setup
from snnref.conformance.subject import configured
from snnref.models import Described, default_numerics, model_of, preset, under
from snnref.spec import Neuron, Numerics, UsageError
from snnref.spec.backend import Accepts
from snnref.spec.neuron import CHOICES

__all__ = ["inputs", "neurons"]


def neurons(**fixed: Any) -> st.SearchStrategy[Neuron]:
    """Every convention, with the given fields fixed. Shrinks towards the paper's LIF."""
    preset(Neuron(), **fixed)
    fields = {name: st.sampled_from(values) for name, values in CHOICES.items() if name != "leak"}
    fields["slope"] = st.sampled_from([1.0, 2.0, 4.0, 0.5, 10.0, 25.0])
    return st.builds(Neuron, **{**fields, **{k: st.just(v) for k, v in fixed.items()}})


def inputs(
    neuron: Described,
    numerics: str | Numerics | None = None,
    names: Iterable[str] | None = None,
    *,
    largest: tuple[int, int, int] = (24, 5, 40),
    scalars: bool | Iterable[str] = False,
    ranges: Mapping[str, tuple[float, float]] | None = None,
    **pins: Any,
) -> st.SearchStrategy[dict[str, np.ndarray]]:
    """The dicts of arrays that :func:`snnref.check` draws, in the storage format.

    Args:
        names: the inputs to draw, by default all. The others are left out unless pinned.
        largest: the most steps, samples and neurons.
        scalars: the parameters that have one value for the whole layer, or ``True`` for all.
        ranges: the lowest and highest value of an input, in place of the default.
        **pins: parameters to fix.
    """
    if len(largest) != 3 or min(largest) < 1:
        raise UsageError(f"largest is three positive sizes (steps, batch, neurons), not {largest}")
    record, pins = configured(neuron, pins)
    declared = Numerics.named(numerics or default_numerics(record))
    named = model_of(under(record, declared)).signature.inputs if names is None else names
    accepts = Accepts().updated(ranges=ranges)
    setup = Setup.of(record, declared, named, pins, scalars, accepts=accepts)
    space.factors(setup)  # so that a missing range is reported at once
    return drawn.cases(setup, largest).map(lambda case: dict(case.inputs))
