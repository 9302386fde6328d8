"""What can be seen in the wrong values themselves: what they are, and where they start."""

from __future__ import annotations

import itertools
import math
from typing import Any, Iterator

import numpy as np

from snnref.diagnosis.conventions import threshold_of
from snnref.diagnosis.estimate import Estimate
from snnref.diagnosis.inquiry import Inquiry
from snnref.diagnosis.words import listed

Array = np.ndarray
_AXES = {"TBN": ("step", "sample", "neuron"), "BN": ("sample", "neuron"), "N": ("neuron",)}
_AXES["NN"] = ("row", "column")
#: A pattern is named if wrong values that were scattered at random would make it this seldom.
_CHANCE = 1e-5
AT_A_TIE = "at a tie with the threshold"


def _fullest(inquiry: Inquiry) -> int:
    """The failing trace that has the most wrong values."""
    readings, focus = inquiry.readings, inquiry.focus
    return max(inquiry.failing, key=lambda k: np.sum(readings[k].wrong.get(focus, 0)))


def symptom(inquiry: Inquiry) -> str:
    """What all the wrong values have in common, as in "is 0"."""
    focus = inquiry.focus
    trace, seen = inquiry.traces[_fullest(inquiry)], inquiry.readings[_fullest(inquiry)]
    every = np.atleast_1d(trace[focus]).astype(np.float64)
    given, due = every[seen.wrong[focus]], seen.centre[focus][seen.wrong[focus]]
    if not np.isfinite(given).any():
        return "is NaN" if np.isnan(given).all() else "is infinite or NaN"
    if not given.any():
        return "is 0"
    top = abs(every[np.isfinite(every)]).max()
    capped = (abs(given) == top) & (abs(due) > top)
    if capped.sum() >= max(0.3 * len(given), 3) and (top > 1 or focus != "spikes"):
        return f"is clamped at {top:.6g}"
    if len(given) >= 4 and (given == given[0]).all() and not inquiry.names.is_whole(focus):
        return "has one and the same value"
    return ""


def region(inquiry: Inquiry) -> str:
    """Which indices are wrong, as in "from neuron 256 on"."""
    wrong: Any = inquiry.readings[_fullest(inquiry)].wrong[inquiry.focus]
    axes = _AXES[inquiry.names.axes(inquiry.focus)]
    if wrong.ndim != len(axes):
        return ""
    if axes[0] == "row" and (wrong <= np.eye(len(wrong), dtype=bool)).all() and wrong.sum() > 2:
        return "on the diagonal"
    count, found = int(wrong.sum()), {}
    for axis, name in enumerate(axes):
        others = tuple(k for k in range(wrong.ndim) if k != axis)
        found[name] = _pattern(wrong.any(others), name, count)
    if "sample" in axes and min(wrong.shape[-2:]) > 1:
        lanes = wrong.reshape(-1, math.prod(wrong.shape[-2:])).any(0)
        for name, flat, covered in (("lane", lanes, axes[-2:]), ("element", wrong.ravel(), axes)):
            first = int(flat.argmax())
            narrow = first in (2**k - j for k in range(8, 33) for j in (0, 1))  # an index's width
            if name == "lane" and first // 4 * 4 in (64, 128):  # a block's, or just past it
                narrow, first = True, first // 4 * 4
            if narrow and (first % wrong.shape[-1] or first >= 2**15) and flat[first:].mean() > 0.4:
                through = listed(f"{axis}s" for axis in covered)
                return f"from {name} {first:,} on, counting through {through}"
    return ", ".join(filter(None, found.values()))


def _pattern(wrong: Array, name: str, count: int) -> str:
    at, size = np.flatnonzero(wrong), len(wrong)
    first, last = int(at[0]), int(at[-1])

    def is_telling(span: float) -> bool:
        return bool((span / size) ** count < _CHANCE)

    if first == last == size - 1 and is_telling(1):
        return f"at the last {name} ({first:,})"
    if first == last == size - 2 > 1 and is_telling(1):
        return f"at the last but one {name} ({first:,})"
    if last - first < 2 and last < size - 1 and is_telling(len(at)):
        return f"at {name} {listed(f'{k:,}' for k in at)}"
    period = int(np.gcd.reduce(np.diff(at))) if len(at) > 2 or name == "step" and len(at) > 1 else 0
    if period > 1 and len(at) >= size // period / 2 and is_telling(size / period):
        return f"at one {name} in every {period:,} ({first:,}, {int(at[1]):,}, ...)"
    early = name == "step" and first < 16  # it takes some steps to fire, or to grow
    if first and not early and len(at) >= (size - first) / 2 and is_telling(size - first):
        tails = [m for m in (2, 4, 8, 16, 32, 64) if first == size // m * m and first < 256]
        if tails and name == "neuron":
            return f"in the tail, from neuron {first} on of {size}"
        if name == "neuron" and first > 32 and first % 32 < 4 and size - first < 32:
            return f"from neuron {first // 32 * 32:,} on"  # a tail whose first values show nothing
        if first >= 8 and (first >= 32 or len(at) == size - first):
            return f"from {name} {first:,} on"
    if size - last > 16 and len(at) >= 0.9 * (last + 1) and is_telling(last + 1):
        return f"up to {name} {last:,}"
    return ""


def circumstance(inquiry: Inquiry) -> str:
    """What the inputs have in common wherever the output is wrong, as in "where beta is 0"."""
    if inquiry.numerics.integer:
        return ""
    names, focus = inquiry.names, inquiry.focus
    if names.axes(focus) == "TBN":
        estimate = Estimate.of(inquiry)
        wrong = estimate.corner.of(inquiry.seen.wrong)[focus] > 0
        model = inquiry.model
        margin, threshold = estimate.values([model.firing.args[0], threshold_of(model)])
        near = abs(margin[wrong] / threshold[wrong]) if wrong.any() else np.ones(1)
        if focus == "spikes" and names.binary and near.any() and near.max() < 2**-7:
            share = f"{100 * near.max():.2g}%"
            return f"within {share} of the threshold, as if the comparison were rounded"
        if focus != "spikes":  # a tie of the rounded potential is a last place off here
            last_places = 2.0 ** (2 - inquiry.numerics.state_format.precision) * abs(threshold)
            margin = np.where(abs(margin) <= last_places, 0, margin)
        words = _distance(margin[wrong], margin[~wrong], focus) if wrong.any() else ""
        if words:
            return words
    wrong = inquiry.seen.wrong[focus]
    for words, holds in _properties(inquiry):
        shape = inquiry.witness["x"].shape[-max(np.ndim(holds), 1) :]  # of neurons, or of lanes
        if wrong.shape[-len(shape) :] != shape:
            continue
        holds, hit = np.broadcast_to(holds, shape), np.asarray(wrong.reshape(-1, *shape).any(0))
        telling = holds.mean() ** hit.sum() < (0.025 if (holds == hit).all() else 0.01)
        if holds[hit].all() and telling and hit[holds].mean() > 0.5:
            return f"where {words}"
    return ""


def _distance(wrong: Array, right: Array, focus: str) -> str:
    """How far from firing the wrong values are, if that sets them apart. Both are margins."""
    right = right[np.isfinite(right)]
    if not right.any() or not np.isfinite(wrong).all():
        return ""
    if (wrong == 0).mean() > 0.9:
        return AT_A_TIE
    nearest = abs(wrong).min()
    side = "below" if (wrong < 0).all() else "above" if (wrong > 0).all() else "from"
    beyond = {"below": -right, "above": right, "from": abs(right)}[side] >= nearest
    if focus == "grad_x" and len(wrong) >= 4 and beyond.mean() ** len(wrong) < _CHANCE:
        far = nearest > np.median(abs(right)) and beyond.sum() < 4 * len(wrong)
        return f"{nearest:.3g} or more {side} the threshold, so look at the surrogate" * bool(far)
    return ""


def _properties(inquiry: Inquiry) -> Iterator[tuple[str, Array]]:
    names, trace = inquiry.names, inquiry.witness
    given = [name for name in names.parameters if name in trace and names.axes(name) == "N"]
    for name, value in itertools.product(given, (0, 1)):
        yield f"{name} is {value}", trace[name] == value
    starts = [name for name in names.starts if name in trace and not names.is_whole(name)]
    for one, other in (*itertools.combinations(given, 2), *itertools.product(starts, given)):
        yield f"{one} equals {other}", trace[one] == trace[other]
