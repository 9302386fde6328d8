"""Reports on an integer neuron read as its author wrote it."""

import numpy as np
import pytest

import snnref
from snnref.ops import spike, where
from snnref.tracing.graph import leaf
from snnref.tracing.spelling import spelt
from snnref.tracing.values import Value
from tests.chips.support import failure, tiny, tiny_kernel

pytestmark = pytest.mark.usefixtures("scratch")
SMALL = {"examples": 0, "batch": 1, "steps": 2, "neurons": 128}


def test_equality_is_spelt_as_one_comparison():
    a, b = Value(leaf("a")), Value(leaf("b"))
    assert spelt((a == 0).node) == "a == 0"
    assert spelt((a != 2).node) == "a - 2 != 0"
    assert spelt((b * (a != b)).node) == "b * (a - b != 0)"
    assert "==" not in spelt(((a >= 0) & (a <= 2)).node)


def test_a_counter_whose_countdown_is_the_outer_branch():
    @snnref.model(numerics="int", ranges={"x": (-8, 7), "v": (-64, 63), "wait": (0, 3)})
    def neuron(x, v, wait):
        h = v - (v >> 1) + x
        z = where(wait == 0, spike(h - 4), 0)
        wait = where(wait != 0, wait - 1, where(z, 2, 0))
        return {"spikes": z, "v": where(z, 0, h), "wait": wait}

    def kernel(x, v0, wait0):
        v, wait, found = v0, wait0, []
        for now in x:
            h = v - (v >> 1) + now
            z = (wait == 0) & (h > 4)
            v, wait = np.where(z, 0, h), np.where(z, 3, np.maximum(wait - 1, 0))
            found.append((z, v, wait))
        return dict(zip(("spikes", "v", "wait"), map(np.stack, zip(*found))))

    said = str(failure(kernel, neuron, **SMALL))
    assert "a step too long: a spike starts wait one too high" in said
    assert "2 x 1 x 128, simplified" in said and "shrunk from" not in said
    assert "a model whose step does the same" in said and "decorate" not in said


def test_one_sample_is_singular():
    assert "2 steps, 1 sample, 128 neurons" in str(snnref.check(tiny_kernel(), tiny, **SMALL))


def test_a_codelets_fault_is_not_placed_in_the_emulators_python():
    from ipu_emulator import CodeletError

    def kernel(x, shift, threshold):
        raise CodeletError("out-of-bounds read at lif.cpp:13", check="out-of-bounds")

    said = str(failure(kernel, tiny, **SMALL))
    assert "lif.cpp:13" in said and ".py:" not in said
