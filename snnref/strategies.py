"""Hypothesis strategies for your own tests. Pair them with :func:`snnref.judge_trace`."""

from __future__ import annotations

from typing import Any, Iterable

import numpy as np
from hypothesis import strategies as st

from snnref.cases import drawn
from snnref.cases.case import Setup
from snnref.spec import Neuron, Numerics, UsageError, preset, vocabulary
from snnref.spec.neuron import CHOICES

__all__ = ["inputs", "neurons"]


def neurons(**fixed: Any) -> st.SearchStrategy[Neuron]:
    """Every convention, with the given fields fixed. Shrinks towards the paper's LIF."""
    preset(Neuron(), **fixed)
    fields = {name: st.sampled_from(values) for name, values in CHOICES.items() if name != "leak"}
    fields["slope"] = st.sampled_from([1.0, 2.0, 4.0, 0.5, 10.0, 25.0])
    return st.builds(Neuron, **{**fields, **{k: st.just(v) for k, v in fixed.items()}})


def inputs(
    neuron: str | Neuron,
    numerics: str | Numerics = "fp32",
    names: Iterable[str] = vocabulary.INPUTS,
    *,
    largest: tuple[int, int, int] = (24, 5, 40),
    scalars: bool | Iterable[str] = False,
    **pins: Any,
) -> st.SearchStrategy[dict[str, np.ndarray]]:
    """The dicts of arrays that :func:`snnref.check` draws, in the storage format.

    Args:
        names: the inputs to draw; the others are neutral, and left out unless pinned.
        largest: the most steps, samples and neurons.
        scalars: the parameters that have one value for the whole layer, or ``True`` for all.
        **pins: parameters to fix.
    """
    if len(largest) != 3 or min(largest) < 1:
        raise UsageError(f"largest is three positive sizes (steps, batch, neurons), not {largest}")
    setup = Setup.of(preset(neuron), Numerics.named(numerics), names, pins, scalars)
    return drawn.cases(setup, largest).map(lambda case: dict(case.inputs))
