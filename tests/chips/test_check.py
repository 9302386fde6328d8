"""Integer models through the one check: cases, verdicts, saved cases and reports."""

import json

import numpy as np
import pytest

import snnref
from snnref import UsageError
from snnref.ops import spike, where, wrap
from tests.chips.support import failure, tiny, tiny_kernel

pytestmark = pytest.mark.usefixtures("scratch")
SMALL = {"steps": 8, "batch": 1, "neurons": 32, "examples": 2}


def test_a_right_kernel_passes_on_int64():
    def kernel(x, shift, threshold, v0):
        assert {a.dtype.name for a in (x, shift, threshold, v0)} == {"int64"}
        return tiny_kernel()(x, shift, threshold, v0)

    result = snnref.check(kernel, tiny, numerics="int", require=["ties"], strict=True, examples=3)
    assert "every combination of v0 and x" in result.covered and not result.notes


def test_one_wrong_pair_in_a_million_is_found():
    def total(v, x, shift):
        return v - (v >> shift) + x + ((v == -1234) & (x == 17))

    case = failure(tiny_kernel(total=total), tiny).failure.shrunk.case
    assert case.inputs["x"].flat[-1] == 17


@pytest.mark.parametrize("how", ["from rest", "spikes only", "scalars"])
@pytest.mark.parametrize("rails", [(-2048, 2046), (-2047, 2047)])
def test_a_rail_that_is_off_by_one_is_found(rails, how):
    wrong = tiny_kernel(limit=lambda h: np.clip(h, *rails))
    kernel = {
        "from rest": lambda x, shift, threshold: wrong(x, shift, threshold),
        "spikes only": lambda x, shift, threshold, v0: {
            "spikes": wrong(x, shift, threshold, v0)["spikes"]
        },
    }.get(how, wrong)
    ranges = {"threshold": (-2048, 2047)} if how == "spikes only" else None
    failure(kernel, tiny, scalars=how == "scalars", ranges=ranges)


def test_a_rail_that_was_never_reached_is_named():
    result = snnref.check(tiny_kernel(), tiny, ranges={"v": (-9, 9)}, **SMALL)
    assert any("no value ran past the top of saturate(" in note for note in result.notes)


MASK = 2**61 - 1


@snnref.model(ranges={"x": (-MASK, MASK), "v": (0, MASK), "threshold": (2**60 + 1, MASK)})
def wide(x, v, threshold):
    h = (v + x) & MASK
    z = spike(h - threshold)
    return {"v": where(z, 2**55 + 1, h), "spikes": z}


def wide_kernel(x, threshold, v0, spoil=lambda h: h):
    assert threshold.min() > 2**60 and threshold.max() <= MASK
    v, found = v0, []
    for now in x:
        h = spoil((v + now) % 2**61)
        v = np.where(h > threshold, 2**55 + 1, h)
        found.append((h > threshold, v))
    return dict(zip(("spikes", "v"), map(np.stack, zip(*found))))


def test_values_above_2_to_the_53_keep_every_bit(cli, scratch):
    assert snnref.check(wide_kernel, wide, require=["ties"], threshold=2**60 + 3, **SMALL)

    def through_floats(x, threshold, v0):
        return wide_kernel(x, threshold, v0, lambda h: h.astype(float).astype(np.int64))

    result = failure(through_floats, wide)
    violation = result.failure.violation
    assert 0 < abs(violation.value - violation.low) < 256 and str(violation.low) in str(result)
    assert snnref.check(wide_kernel, replay=result.failure.saved).verdict == "pass"
    status, _ = cli("verify", result.failure.saved, "--json", "r.json", "--html", "r.html")
    record = json.loads((scratch / "r.json").read_text())["results"][0]["failure"]
    assert status == 1 and (record["value"], record["low"]) == (violation.value, violation.low)
    assert (
        "<svg" in (scratch / "r.html").read_text() or "svg+xml" in (scratch / "r.html").read_text()
    )


def test_a_float_cannot_stand_for_a_large_integer():
    trace = {"x": [[[2**60]]], "threshold": 2**60 + 1, "spikes": [[[0]]]}
    assert not snnref.judge_trace(wide, {**trace, "v": [[[2**60]]]}).violations
    assert snnref.judge_trace(wide, {**trace, "v": [[[2.0**60]]]}).violations
    with pytest.raises(UsageError, match="use integers"):
        snnref.judge_trace(wide, {**trace, "x": [[[2.0**60]]]})


@snnref.model(ranges={"x": (0, 2**40), "gain": (0, 2**40)})
def overflowing(x, v, gain):
    v = wrap(v + x * gain, 32)
    return {"v": v, "spikes": spike(v)}


def test_overflow_is_an_error_and_no_verdict():
    def kernel(x, gain):
        v = np.cumsum(x * gain, 0).astype(np.int32)
        return {"v": v, "spikes": v > 0}

    with pytest.raises(UsageError, match=r"x \* gain overflows int64 where .*x = \d+"):
        snnref.check(kernel, overflowing)
    with pytest.raises(UsageError, match="overflows int64"):
        snnref.simulate(overflowing, x=[[[2**40]]], gain=2**40)


@pytest.mark.parametrize("junk", [2**63 - 1, np.uint64(2**64 - 1), 0.5, np.nan])
def test_junk_from_a_kernel_is_a_fail_and_no_error(junk):
    x = np.full((3, 1, 1), 5)
    trace = {"x": x, "gain": 1, "spikes": x > 0, "v": np.full(x.shape, junk)}
    assert snnref.judge_trace(overflowing, trace).violations[0].index == (0, 0, 0)


def test_a_plain_step_is_an_integer_model_under_int():
    @snnref.model(ranges={"threshold": (1, 500)})
    def counter(x, v, threshold):
        z = spike(v + x - threshold, "ge", every=threshold, most=3)
        return {"v": v + x - z * threshold, "spikes": z}

    def kernel(x, v0, threshold: int):
        assert type(threshold) is int
        return snnref.simulate(counter, numerics="int", x=x, v0=v0, threshold=threshold)

    assert not snnref.check(kernel, counter, "int", **SMALL).missing


@pytest.mark.parametrize(
    ("neuron", "more", "cause"),
    [
        (tiny, {"numerics": "fp32"}, "its numerics are int"),
        (tiny, {"numerics": "int,rounding=stochastic"}, "int has no rounding"),
        (tiny, {"shift": 1.5}, "whole numbers"),
        (tiny, {"ranges": {"x": (0, 2**63)}}, "overflows int64"),
        ("paper.lif", {"numerics": "int"}, "needs an integer model"),
        ("brian2.LIF", {"numerics": "int"}, "cannot run in int"),
    ],
)
def test_what_makes_no_sense_is_refused(neuron, more, cause):
    with pytest.raises(UsageError, match=cause):
        snnref.check(tiny_kernel(), neuron, **more)
