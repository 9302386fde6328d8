"""The surrogates that have names, as expressions of the margin e, a slope k and the threshold.

Each is written in the form that rounds, cancels and overflows the most among those in use, since
a kernel is held to what the written form allows.
"""

from __future__ import annotations

import math
from typing import Any, Callable

from snnref.spec.errors import UsageError, unknown
from snnref.tracing.values import apply


def _exp(a: Any) -> Any:
    return apply("exp", a)


def _sigmoid(e: Any, k: Any, threshold: Any) -> Any:
    sigma = apply("sigmoid", k * abs(e))
    return k * (sigma * (1 - sigma))


def _normal(e: Any, k: Any) -> Any:
    """The density of a normal distribution with deviation 1/k."""
    return k / math.sqrt(2 * math.pi) * _exp(-((k * e) ** 2) / 2)


def _multi_gaussian(e: Any, k: Any, threshold: Any) -> Any:
    sides = _normal(e - 1 / k, k / 6) + _normal(e + 1 / k, k / 6)
    return 1.15 * _normal(e, k) - 0.15 * sides


def _periodic_exponential(e: Any, k: Any, threshold: Any) -> Any:
    """A peak at each multiple of the threshold. Above the first, it falls twice as fast."""
    turns = (e + threshold) / threshold - 0.5
    offset = threshold * (2 * (turns - apply("floor", turns)) - 1)
    return _exp(-k * abs(apply("where", e < 0, e, offset)))


def _circle(e: Any, k: Any, threshold: Any) -> Any:
    square = k * k + e * e
    root = apply("sqrt", square)
    return k * (1 / root - e * e / (square * root))


def _q_pseudo_spike(e: Any, k: Any, threshold: Any) -> Any:
    if isinstance(k, (int, float)) and k <= 1:
        raise UsageError(f"the surrogate q_pseudo_spike needs a slope above 1, not {k:g}")
    return _exp(-k * apply("log", 1 + 2 / (k - 1) * abs(e)))


def _log_tailed_relu(e: Any, k: Any, threshold: Any) -> Any:
    return apply("where", e > 0, 1 / apply("maximum", e, 1), k)


SURROGATES: dict[str, Callable[[Any, Any, Any], Any]] = {
    "fast_sigmoid": lambda e, k, threshold: 1 / (1 + k * abs(e)) ** 2,
    "straight_through": lambda e, k, threshold: 1,
    "sigmoid": _sigmoid,
    "atan": lambda e, k, threshold: k / 2 / (1 + (math.pi * k * e) ** 2 / 4),
    "heaviside": lambda e, k, threshold: e >= 0,
    "rectangle": lambda e, k, threshold: k * (k * abs(e) < 0.5),
    "exponential": lambda e, k, threshold: k / threshold * _exp(-k / threshold * abs(e)),
    "piecewise_quadratic": lambda e, k, threshold: apply("maximum", k - k * k * abs(e), 0),
    "piecewise_exp": lambda e, k, threshold: k / 2 * _exp(-k * abs(e)),
    "soft_sign": lambda e, k, threshold: 1 / (2 * k * (1 / k + abs(e)) ** 2),
    "super_spike": lambda e, k, threshold: k / (1 + abs(e)) ** 2,
    "erf": lambda e, k, threshold: k / math.sqrt(math.pi) * _exp(-((k * e) ** 2)),
    "triangle": lambda e, k, threshold: apply("maximum", 1 - k * abs(e), 0),
    "tanh": lambda e, k, threshold: 1 - apply("tanh", k * e) ** 2,
    "arctan": lambda e, k, threshold: 1 / (math.pi * (1 + (math.pi * k * e) ** 2)),
    "gaussian": lambda e, k, threshold: _normal(e, k),
    "multi_gaussian": _multi_gaussian,
    "window": lambda e, k, threshold: (e >= -1 / k) / threshold,
    "periodic_exponential": _periodic_exponential,
    "boxcar": lambda e, k, threshold: (e > -0.5 / k) * (e <= 0.5 / k),
    "tent": lambda e, k, threshold: k * apply("maximum", 1 - abs(e), 0),
    "erfc": lambda e, k, threshold: 2 / math.sqrt(math.pi) * _exp(-((k * e) ** 2)),
    "circle": _circle,
    "log_abs": lambda e, k, threshold: 1 / (1 / k + abs(e)),
    "q_pseudo_spike": _q_pseudo_spike,
    "capped_reciprocal": lambda e, k, threshold: 1 / apply("maximum", abs(e), 1 / k),
    "leaky_relu": lambda e, k, threshold: apply("where", e >= 0, 1, k),
    "log_tailed_relu": _log_tailed_relu,
    "spike_rate_escape": lambda e, k, threshold: k * _exp(-abs(e - 1)),
    "signed": lambda e, k, threshold: apply("where", e < 0, k, -k),
}


def surrogate(name: str, slope: Any = 1.0, threshold: Any = 1.0) -> Callable[[Any], Any]:
    """A named surrogate with its slope, as a function of the margin, for :func:`spike`."""
    if name not in SURROGATES:
        raise unknown("surrogate", name, SURROGATES)
    return lambda e: SURROGATES[name](e, slope, threshold)
