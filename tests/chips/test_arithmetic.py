"""The oracle's and the judge's arithmetic, each against Python's own integers."""

import itertools
import operator

import numpy as np
import pytest

import snnref
from snnref import UsageError, ops
from snnref.judge.integer import Integers, given
from snnref.tracing import integers, serial
from snnref.tracing.graph import leaf
from snnref.tracing.values import Value
from tests.chips.support import tiny

EDGES = [0, 1, 2, 3, 7, 62, 63, 64, 2**31, 3037000499, 3037000500, 2**53 + 1, 2**62, 2**63 - 1]
EDGES = [*EDGES, *(-n for n in EDGES[1:]), -(2**63)]


def shifted_left(a, n):
    return a << min(n, 200)


def wrapped(a, bits):
    low = format(a % 2**64, "064b")[-bits:]
    return int(low, 2) - int(low[0]) * 2**bits


def counted(e, unit, tie):
    if unit < 1:
        raise ValueError
    return sum(e >= k * unit + (tie == "gt") for k in range(5))


SAME = ["add", "mul", "floordiv", "mod", "and_", "or_", "xor", "rshift"]
OPERATIONS = {
    **{name: (getattr(operator, name),) * 2 for name in SAME},
    "lshift": (operator.lshift, shifted_left),
    "neg": (lambda a, b: -a,) * 2,
    "abs": (lambda a, b: abs(a),) * 2,
    "invert": (lambda a, b: ~a,) * 2,
    "maximum": (ops.maximum, max),
    **{
        f"saturate {n}": (
            lambda a, b, n=n: ops.saturate(a, n),
            lambda a, b, n=n: sorted([-(2 ** (n - 1)), a, 2 ** (n - 1) - 1])[1],
        )
        for n in (1, 7, 63, 64)
    },
    **{
        f"wrap {n}": (lambda a, b, n=n: ops.wrap(a, n), lambda a, b, n=n: wrapped(a, n))
        for n in (1, 7, 63, 64)
    },
    **{
        f"count {tie}": (
            lambda a, b, tie=tie: ops.spike(a, tie, lambda e: 0, every=b, most=5),
            lambda a, b, tie=tie: counted(a, b, tie),
        )
        for tie in ("gt", "ge")
    },
}


@pytest.mark.parametrize("name", OPERATIONS)
def test_an_operation_is_pythons_or_has_no_value(name):
    traced, plain = OPERATIONS[name]
    node = traced(Value(leaf("a")), Value(leaf("b"))).node
    oracle, pairs = integers.function({"c": node}), list(itertools.product(EDGES, EDGES))
    with np.errstate(all="ignore"):
        together = Integers(dict(zip("ab", map(given, zip(*pairs)))), 1).value(node)
        for k, (a, b) in enumerate(pairs):
            try:
                right = plain(a, b)
            except (ZeroDivisionError, ValueError):
                right = 2**64
            alone = Integers({"a": given([a]), "b": given([b])}, 1).value(node)
            for found, at in ((alone, 0), (together, k)):
                void = found.void is not None and found.void[at]
                assert void == (not -(2**63) <= right < 2**63), (a, b)
                assert void or (found.n[at] == right and abs(right) <= found.top), (a, b)
            if void:
                with pytest.raises(UsageError, match="no value"):
                    oracle({"a": a, "b": b})
            else:
                assert oracle({"a": a, "b": b})["c"] == right, (a, b)


def test_a_branch_that_is_not_taken_may_have_no_value():
    @snnref.model
    def scaled(x, v, n):
        v = ops.where(n < 0, x >> -n, x << n)
        return {"v": v, "spikes": ops.spike(v)}

    inputs = {"x": np.full((1, 1, 2), 12), "n": [-2, 2]}
    found = snnref.simulate(scaled, **inputs)
    assert found["v"].tolist() == [[[3, 48]]] and snnref.judge_trace(scaled, {**inputs, **found})


@pytest.mark.parametrize(("weights", "left"), [([127, 127, -128], -1), ([-128, 127, 127], 32256)])
def test_accumulate_saturates_in_order(weights, left):
    @snnref.model
    def summed(x, v, w):
        v = ops.accumulate(v, (x @ w) << 8, 16)
        return {"v": v, "spikes": ops.spike(v + 2)}

    inputs = {"x": np.ones((1, 1, 3), int), "w": np.tile(weights, (3, 1)).T}
    found = snnref.simulate(summed, **inputs)
    assert (found["v"] == left).all() and snnref.judge_trace(summed, {**inputs, **found})
    assert serial.from_json(serial.to_json(summed)) == summed


def test_a_model_called_on_integers_stays_whole():
    found = tiny(np.array([100, -7]), np.array([2040, -9]), 6, 2047)
    assert found["v"].dtype == np.int64 and found["v"].tolist() == [0, -15]
    assert ops.where(np.array([True]), 2**60 + 1, 0).tolist() == [2**60 + 1]
    assert ops.wrap(128, 8) == -128


def test_and_is_logical_only_between_comparisons_and_spikes():
    @snnref.model
    def real(x, v, spikes):
        return {"v": v + x, "spikes": ops.spike(v) & ~spikes & (x > 0)}

    @snnref.model
    def whole(x, v):
        return {"v": x & ~v, "spikes": ops.spike(x)}

    assert not real.signature.integer
    assert snnref.simulate(whole, x=[[[7]]], v0=5)["v"].item() == 2


@pytest.mark.parametrize(
    ("update", "cause"),
    [
        (lambda v: (v >> 1) * 0.5, "cannot hold the constant 0.5"),
        (lambda v: (v >> 1) / 3, "write // or >>"),
        (lambda v: 2**v >> 1, "write 1 << n|cannot hold"),
        (lambda v: v & 2**63, "overflows int64"),
        (lambda v: ops.saturate(v, 65), "from 1 to 64"),
        (lambda v: ops.wrap(v, v), "make it a convention"),
        (lambda v: ops.accumulate(v, v, 8), "must hold a product"),
    ],
)
def test_what_is_not_whole_is_refused(update, cause):
    with pytest.raises(UsageError, match=cause):
        snnref.model(lambda x, v: {"v": update(v), "spikes": ops.spike(x)})
