"""A model that cannot be judged is refused with its cause."""

import math

import numpy as np
import pytest

import snnref
from snnref.ops import spike, where


def branches(x, v):
    v = 0 if v > 1 else v + x
    return {"v": v, "spikes": spike(v - 1)}


def uses_math(x, v):
    return {"v": v + math.exp(x), "spikes": spike(v - 1)}


def uses_numpy(x, v):
    return {"v": np.clip(v + x, 0, 1), "spikes": spike(v - 1)}


def uses_a_method(x, v):
    return {"v": v + x, "spikes": (v > 1).float()}


def uses_an_array(x, v):
    return {"v": v * np.ones(3) + x, "spikes": spike(v - 1)}


def compares(x, v):
    return {"v": v + x, "spikes": v > 1}


def returns_a_tuple(x, v):
    return spike(v - 1), v + x


def has_no_input(current, v):
    return {"v": v + current, "spikes": spike(v - 1)}


def selects_by_a_value(x, v):
    return {"v": where(v, x, 0), "spikes": spike(v - 1)}


def has_many_terms(x, v, a, b):
    h = (x + v + a + b) ** 4
    return {"v": h, "spikes": spike(h - 1)}


def has_many_operations(x, v):
    for _ in range(2000):
        v = v / 2 + x
    return {"v": v, "spikes": spike(v - 1)}


def line_of(step):
    return f"test_usage.py:{step.__code__.co_firstlineno + 1}"


@pytest.mark.parametrize(
    "step, cause",
    [
        (branches, f"use where.*{line_of(branches)}"),
        (uses_math, f"snnref.ops, not in math.*{line_of(uses_math)}"),
        (uses_numpy, f"snnref.ops.*{line_of(uses_numpy)}"),
        (uses_a_method, f"cannot be traced.*'float'.*{line_of(uses_a_method)}"),
        (uses_an_array, f"make an array a parameter.*{line_of(uses_an_array)}"),
        (compares, "has no spike"),
        (returns_a_tuple, "must return a dict"),
        (has_no_input, "must take its input, x"),
        (selects_by_a_value, "a condition must be a comparison"),
        (has_many_terms, "too large to expand.* 257 terms"),
        (has_many_operations, "too large to expand.* operations"),
    ],
    ids=lambda value: getattr(value, "__name__", ""),
)
def test_a_step_is_refused_with_its_cause(step, cause):
    with pytest.raises(snnref.UsageError, match=f"the model {step.__name__}: .*{cause}"):
        snnref.model(step)


def leaky(x, v, beta):
    return {"v": beta * v + x, "spikes": spike(beta * v + x - 1)}


def test_a_missing_range_is_named_before_the_kernel_runs():
    with pytest.raises(snnref.UsageError, match=r"beta has no range.*ranges=\{'beta'"):
        snnref.check(lambda x, beta: pytest.fail("it ran"), snnref.model(leaky))
    with pytest.raises(snnref.UsageError, match="beta has no range"):
        snnref.strategies.inputs(snnref.model(leaky))


def test_a_step_without_the_decorator_is_refused():
    with pytest.raises(snnref.UsageError, match="needs the decorator"):
        snnref.check(lambda x, beta: {}, leaky)


def test_the_command_line_exits_with_2(cli):
    status, printed = cli("gen", "out", "--neuron", f"{__file__}:leaky")
    assert status == 2 and "needs the decorator" in printed
