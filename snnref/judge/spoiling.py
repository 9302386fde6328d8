"""Where an overflow can spread, since even 0 times infinity is NaN.

Once a value of a neuron may have overflowed, what follows from it is either within its bound, or
not finite.
"""

from __future__ import annotations

from typing import Mapping

import numpy as np

from snnref.judge.ball import Array
from snnref.spec.signature import Signature


def spoiled(
    names: Signature, outputs: Mapping[str, Array], at_risk: Mapping[str, Array]
) -> dict[str, Array]:
    """For each output, the elements that come after those of the sequences ``at_risk``."""
    forward, backward = (np.zeros(outputs["spikes"].shape, bool) for _ in range(2))
    for name, risk in at_risk.items():
        broken = backward if name in names.gradients else forward
        broken |= risk
    later, earlier = _after(forward), _after(backward[::-1])[::-1]
    if names.matrices:  # a dense product reaches every neuron of the sample, in the same step too
        later = later.any(2, keepdims=True) | forward.any(2, keepdims=True) | later
        earlier = earlier.any(2, keepdims=True) | backward.any(2, keepdims=True) | earlier
        forward, backward = later, earlier
    lanes = forward.any(0) | backward.any(0)
    found = {}
    for name, array in outputs.items():
        if names.axes(name) == "TBN":
            found[name] = earlier | forward.any(0) if name in names.gradients else later
        elif array.shape == lanes.shape and names.axes(name) == "BN":
            found[name] = lanes
        else:
            each = lanes.any(0) if array.size > 1 else lanes.any()
            found[name] = np.broadcast_to(each, np.atleast_1d(array).shape)
    return found


def _after(broken: Array) -> Array:
    return np.concatenate([np.zeros_like(broken[:1]), np.logical_or.accumulate(broken[:-1])])
