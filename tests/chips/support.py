"""What the tests of integer models share."""

import importlib.util
import os
import shutil

import numpy as np
import pytest

import snnref
from snnref.ops import saturate, spike, where


def needs(*names):
    """Skip without these programs or modules. `.ci/run` installs them, and allows no skip."""
    absent = [k for k in names if not shutil.which(k) and not importlib.util.find_spec(k)]
    return unless(not absent, f"needs {' and '.join(absent)}: see docs/chips.md")


def unless(present, reason):
    required = bool(os.environ.get("SNNREF_REQUIRE_CHIPS"))
    return pytest.mark.skipif(not present and not required, reason=reason)


@snnref.model(
    ranges={"x": (-128, 127), "v": (-2048, 2047), "shift": (1, 6), "threshold": (1, 2047)}
)
def tiny(x, v, shift, threshold):
    h = saturate(v - (v >> shift) + x, 12)
    z = spike(h - threshold, tie="ge")
    return {"v": where(z, 0, h), "spikes": z}


def tiny_kernel(
    loss=lambda v, shift: v >> shift,
    limit=lambda h: np.clip(h, -2048, 2047),
    fires=np.greater_equal,
    reset=lambda h, threshold: 0,
    total=None,
):
    """tiny by hand, with any of its parts replaced."""

    def kernel(x, shift, threshold, v0=0):
        v, found = v0 + np.zeros_like(x[0]), []
        for now in x:
            h = limit(total(v, now, shift) if total else v - loss(v, shift) + now)
            z = fires(h, threshold)
            v = np.where(z, reset(h, threshold), h)
            found.append((z, v))
        return dict(zip(("spikes", "v"), map(np.stack, zip(*found))))

    return kernel


def failure(kernel, neuron, **more):
    with pytest.raises(snnref.CheckFailed) as raised:
        snnref.check(kernel, neuron, **more)
    assert raised.value.result.verdict == "fail"
    return raised.value.result
