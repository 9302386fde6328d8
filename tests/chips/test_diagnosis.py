"""The cause that is named for a wrong integer kernel."""

import functools

import numpy as np
import pytest

import snnref
from snnref import Numerics
from snnref.cases.case import Setup
from snnref.cases.hard import hard_case
from snnref.diagnosis.inquiry import Inquiry
from snnref.diagnosis.search import diagnose
from snnref.models import chips
from tests.chips.support import failure, tiny, tiny_kernel

pytestmark = pytest.mark.usefixtures("scratch")
INT, SMALL = Numerics("int"), {"examples": 0, "batch": 1, "steps": 2, "neurons": 128}


def towards_zero(a, n):
    return np.sign(a) * (abs(a) >> n)


def late(kernel):
    def delayed(x, shift, threshold, v0):
        return {k: np.roll(v, 2, 0) for k, v in kernel(x, shift, threshold, v0).items()}

    return delayed


def loihi(scale=towards_zero, extra=1, wraps=True, stale=False, top=2**23 - 1):
    def kernel(x, u0, v0, du, dv, vth, bias_mant, bias_exp):
        u, v, found = u0, v0, []
        for now in x:
            new = scale(u * (4096 - du - extra), 12) + 64 * now
            new = (new + 2**23 - 1) % 2**24 - 2**23 + 1 if wraps else new.clip(-(2**23), 2**23 - 1)
            v = scale(v * (4096 - dv), 12) + (u if stale else new) + bias_mant * 2**bias_exp
            u, v = new, v.clip(-top, top)
            spikes = v > 64 * vth
            v = np.where(spikes, 0, v)
            found.append((spikes, u, v))
        return dict(zip(("spikes", "u", "v"), map(np.stack, zip(*found))))

    return kernel


CAUSES = {
    "rounds `v >> shift` up": (tiny, tiny_kernel(loss=lambda v, n: v - (v * (2**n - 1) >> n))),
    "wraps at 12 bits": (tiny, tiny_kernel(limit=lambda h: (h + 2048) % 4096 - 2048)),
    "its width is larger": (tiny, tiny_kernel(limit=lambda h: h.clip(-(2**15), 2**15 - 1))),
    "before the leak is taken": (
        tiny,
        tiny_kernel(total=lambda v, x, n: (v + x).clip(-2048, 2047) - (v >> n)),
    ),
    "by subtracting threshold": (tiny, tiny_kernel(reset=np.subtract)),
    "a delay of two steps": (tiny, late(tiny_kernel())),
    "down, as a floor does, not towards zero": (chips.loihi, loihi(scale=np.right_shift)),
    "`du - 1` in place of du": (chips.loihi, loihi(extra=0)),
    "saturates at 24 bits, where it should wrap": (chips.loihi, loihi(wraps=False)),
    "u takes effect with a delay": (chips.loihi, loihi(stale=True)),
    "wraps at a width of 32 bits": (
        chips.loihi,
        loihi(scale=lambda a, n: towards_zero(a.astype(np.int32).astype(np.int64), n)),
    ),
}


@functools.lru_cache(maxsize=None)
def cases_of(neuron):
    setup = Setup.of(neuron, INT, neuron.signature.inputs)
    return [hard_case(setup, name).inputs for name in ("ordinary", "starting-state", "corners-0")]


@pytest.mark.parametrize("cause", CAUSES)
def test_the_cause_is_named(cause):
    neuron, kernel = CAUSES[cause]
    traces = [{**inputs, **kernel(**inputs)} for inputs in cases_of(neuron)]
    assert cause in diagnose(Inquiry(neuron, INT, traces)).cause.words


def test_a_long_trace_with_a_hidden_current_that_shows_another_reset():
    """As a Loihi 2 does."""
    inputs = {"x": np.full((200, 1, 1), 1), "du": 4095, "dv": 0, "vth": 60}
    outputs = snnref.simulate(chips.loihi, **inputs)
    trace = {**inputs, "spikes": outputs["spikes"], "v": outputs["v"] + 128 * outputs["spikes"]}
    assert snnref.judge_trace(chips.loihi, trace).outputs["v"].violations == 2 * 3
    found = diagnose(Inquiry(chips.loihi, INT, [{k: np.asarray(v) for k, v in trace.items()}]))
    assert found.cause.words.startswith("at a spike it gives 128 for v")


def test_a_check_says_the_cause():
    result = failure(tiny_kernel(loss=towards_zero), tiny, **SMALL)
    assert result.failure.diagnosis[0].startswith("it rounds `v >> shift` towards zero, not down")


def test_one_wrong_value_is_not_blamed_on_the_rounding():
    def loss(v, shift):
        return (v >> shift) + (v == -2047)

    result = failure(tiny_kernel(loss=loss), tiny, **SMALL)
    assert "rounds" not in str(result) and "off by one" not in result.failure.diagnosis[0]
