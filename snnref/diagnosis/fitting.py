"""Fitting unknown numbers to a trace, and finding the short numbers that a person typed."""

from __future__ import annotations

import itertools
import math
from typing import Callable, Iterator, Sequence

import numpy as np

from snnref.diagnosis.estimate import Estimate

Array = np.ndarray
Residuals = Callable[[Sequence[float]], Array]


def solved(residuals: Residuals, start: Sequence[float]) -> tuple[list[float], float]:
    """Gauss-Newton, with the mean square that is left. It gives up once a step gains little."""
    at = np.array(start, np.float64)
    errors = residuals(at.tolist())
    for _ in range(12 if len(at) else 0):
        nudges = np.where(at == 0, 1e-6, 1e-6 * abs(at))
        slopes = np.stack([residuals((at + n).tolist()) - errors for n in np.diag(nudges)], 1)
        sizes = np.linalg.norm(slopes, axis=0) + 1e-300
        step = np.linalg.lstsq(slopes / sizes, -errors, rcond=1e-7)[0] / sizes * nudges
        if not np.isfinite(step).all():
            break
        # A wrong spike costs nothing once it is right, so the step goes a little further.
        for share in (1, 0.3):
            trial = residuals((at + share * step).tolist())
            if trial @ trial < errors @ errors:
                break
        else:
            break
        gain = (trial @ trial) / (errors @ errors)
        at, errors = at + share * step, trial
        if gain > 0.9 or not errors.any():
            break
    return at.tolist(), float(errors @ errors / max(len(errors), 1))


def roundings(value: float) -> Iterator[float]:
    """The numbers of one significant digit on either side of ``value``, then of two, and so on."""
    if not 1e-290 < abs(value) < 1e290:
        return
    exponent = math.floor(math.log10(abs(value)))
    for digits in range(1, 10):
        unit = 10.0 ** (exponent + 1 - digits)
        ends = sorted((math.floor(value / unit), math.ceil(value / unit)))
        for end in sorted(set(ends), key=lambda end: abs(end * unit - value)):
            yield float(f"{end * unit:.{digits + 1}g}")


def is_as_good(misfit: float, best: float) -> bool:
    """Rounding a constant to the backend's format moves each value by a share of its bound."""
    return misfit <= 1.5 * best + 0.05


def one_number(
    estimate: Estimate, residuals: Callable[[float], Array], start: float
) -> list[float]:
    """The number that explains the wrong values, if one does: short first, and then in full."""
    bits = estimate.inquiry.names.is_whole(estimate.inquiry.focus)
    chosen = slice(None) if bits else estimate.wrong

    def errors(at: Sequence[float]) -> Array:
        return residuals(at[0])[0, chosen]

    (value,), best = solved(errors, [start])
    if not math.isfinite(value) or not estimate.promising(residuals(value))[0]:
        return []
    if np.mean(errors([0.0]) ** 2) <= best + 1e-6:
        return [0.0]
    tried = (0.0, *roundings(value))
    short = (k for k in tried if is_as_good(np.mean(errors([k]) ** 2) - 0.25, best))
    return list(dict.fromkeys([*itertools.islice(short, 3), float(f"{value:.9g}")]))


def clamp_starts(values: Array) -> tuple[float, float, float]:
    """For a floor, a ceiling and a limit on the size: one that most values run into."""
    finite = np.append(values[np.isfinite(values)], 0 if not np.isfinite(values).any() else [])
    low, high = np.quantile(finite, [0.3, 0.7])
    nudge = 1e-3 * (abs(low) + abs(high))
    return float(high + nudge), float(low - nudge), float(0.999 * np.quantile(abs(finite), 0.3))


def bracketed(text: str, estimate: Estimate, residuals: Callable[[float], Array], k: float) -> str:
    """Spikes only bracket a number. This is its ``text``, with no more precision than they give."""
    if estimate.inquiry.focus != "spikes" or not k:
        return text
    most, ends = np.count_nonzero(abs(residuals(k)) > 1), []
    for sign in (-1, 1):
        gaps = abs(k) * 2.0 ** np.arange(-14, 1)
        ends.append(
            next(
                (
                    k + sign * g
                    for g in gaps
                    if np.count_nonzero(abs(residuals(k + sign * g)) > 1) > most
                ),
                None,
            )
        )
    low, high = ends
    if low is None or high is None:
        return f"{text} or so (the spikes bound it on one side only)"
    if high - low > 0.02 * abs(k):
        return f"a number between {low:.5g} and {high:.5g}"
    return f"{text} or so (the spikes put it between {low:.5g} and {high:.5g})"
