"""A neuron's fields, and what a caller wants of a kernel, as the bits of one integer.

The kernels test the bits as they run, so one compilation serves every neuron. For large layers
the integer is compiled in, and the tests fold away.
"""

from __future__ import annotations

from snnref.spec import Neuron

(
    CURRENT, SELF, FULL, GE, SUBTRACT, SET, BEFORE_DECAY, ATTACHED, INVISIBLE, POST, MULTI,
    FAST_SIGMOID, SIGMOID, ATAN, HEAVISIDE, RECTANGLE, EXPONENTIAL,
) = (1 << bit for bit in range(17))  # fmt: skip

ROUND = 1 << 17  #: round state and results to fp16
PACKED = 1 << 18  #: inputs and outputs lie in memory as fp16
FAR = 1 << 19  #: they are too large for the caches: prefetch inputs and stream outputs
START = 1 << 20  #: there is a starting state; otherwise it is zero
AFFINE = 1 << 21  #: apply gain and bias; otherwise they are 1 and 0
UNIFORM = 1 << 22  #: every neuron has the first neuron's parameters
TRACES = 1 << 23  #: write v and i as well as the spikes
TAPE_I = 1 << 24  #: keep every step's current, not just the latest
SUMS = 1 << 25  #: sum the parameters' gradients
D_SPIKES, D_V, D_I = 1 << 26, 1 << 27, 1 << 28  #: which cotangents there are
GRAD_X = 1 << 29  #: write the input's gradient for each step
TOTAL = 1 << 30  #: write its sum over the steps
HALF_H, HALF_I = 1 << 31, 1 << 32  #: which tapes hold fp16

#: The rows of a table of parameters, and of their gradients. ``SCALE`` multiplies h − threshold.
BETA, THRESHOLD, ALPHA, GAIN, BIAS, V_RESET, RECURRENT, SLOPE, SCALE = range(9)
ROWS = {
    "beta": BETA,
    "threshold": THRESHOLD,
    "alpha": ALPHA,
    "gain": GAIN,
    "bias": BIAS,
    "v_reset": V_RESET,
    "recurrent": RECURRENT,
}

_BITS: dict[str, dict[object, int]] = {
    "current": {False: 0, True: CURRENT},
    "recurrence": {"none": 0, "self": SELF, "full": FULL},
    "tie": {"gt": 0, "ge": GE},
    "reset": {"none": 0, "subtract": SUBTRACT, "set": SET},
    "reset_at": {"after_input": 0, "before_decay": BEFORE_DECAY},
    "detach_reset": {True: 0, False: ATTACHED, "invisible": INVISIBLE},
    "report": {"pre": 0, "post": POST},
    "count": {"one": 0, "multi": MULTI},
    "surrogate": {
        "straight_through": 0,
        "fast_sigmoid": FAST_SIGMOID,
        "sigmoid": SIGMOID,
        "atan": ATAN,
        "heaviside": HEAVISIDE,
        "rectangle": RECTANGLE,
        "exponential": EXPONENTIAL,
    },
}


def switches(neuron: Neuron, lean: bool = False) -> int:
    """``lean`` tapes a decaying current only if the backward pass needs it without ``SUMS``."""
    mode = sum(bits[getattr(neuron, field)] for field, bits in _BITS.items())
    needs_input_again = mode & (SET | ATTACHED | BEFORE_DECAY) == SET | ATTACHED
    return mode | TAPE_I if needs_input_again or (neuron.current and not lean) else mode
