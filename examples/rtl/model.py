"""What lif.v should compute."""

import snnref
from snnref.ops import maximum, saturate, spike, where


@snnref.model(
    ranges={
        "x": (-128, 127),
        "v": (-512, 511),
        "timer": (0, 7),
        "shift": (1, 7),
        "threshold": (1, 511),
        "refractory": (0, 7),
    }
)
def lif(x, v, timer, shift, threshold, refractory):
    resting = timer > 0
    h = saturate(v - (v >> shift) + where(resting, 0, x), 10)
    z = where(resting, 0, spike(h - threshold, tie="ge"))
    return {
        "spikes": z,
        "v": where(z, h - threshold, h),
        "timer": where(z, refractory, maximum(timer - 1, 0)),
    }
