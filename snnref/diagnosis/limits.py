"""Inputs that are clamped, or that are lost beyond some size."""

from __future__ import annotations

import functools
from typing import Any, Callable, Iterator

import numpy as np

from snnref.diagnosis import fitting
from snnref.diagnosis.candidate import Candidate
from snnref.diagnosis.constants import fitted, suspects, using
from snnref.diagnosis.estimate import Estimate
from snnref.diagnosis.inquiry import Inquiry
from snnref.diagnosis.words import number

_CLAMPS: dict[str, Callable[[float, np.ndarray], Any]] = {
    "below at {0}": np.maximum,
    "above at {0}": np.minimum,
    "to [-{0}, {0}]": lambda k, values: np.clip(values, -abs(k), abs(k)),
}


def _real_inputs(inquiry: Inquiry) -> Iterator[tuple[str, np.ndarray]]:
    """Each with its values in the corner of the witness."""
    for name in () if inquiry.numerics.integer else suspects(inquiry):
        corner = Estimate.of(inquiry).trace
        if name in inquiry.witness and name in corner and not inquiry.names.is_whole(name):
            yield name, corner[name]


def clamped_inputs(inquiry: Inquiry) -> Iterator[Candidate]:
    for name, values in _real_inputs(inquiry):
        for words, start in zip(_CLAMPS, fitting.clamp_starts(values)):
            found = fitted(inquiry, functools.partial(_clamped, inquiry, name, words), start)
            yield from (each for each in found if "[-0," not in each.words)


def _clamped(inquiry: Inquiry, name: str, words: str, k: float) -> Candidate:
    text = f"{name} is clamped {words.format(number(abs(k) if '[' in words else k))}"
    return using(inquiry, name, text, functools.partial(_CLAMPS[words], k))


def lost_inputs(inquiry: Inquiry) -> Iterator[Candidate]:
    """Only a size that was seen is named, since the limit lies somewhere beyond it."""
    for name, values in _real_inputs(inquiry):
        estimate, sizes = Estimate.of(inquiry), np.unique(abs(values[values != 0]))
        for small in (True, False) if sizes.size else ():
            idea = functools.partial(_lost, inquiry, name, small)
            left = sizes
            while True:  # narrow down on the size that suits the corner best
                picks = np.unique(np.linspace(0, len(left) - 1, 6).astype(int))
                found = np.vstack([estimate.of_candidate(idea(left[k])) for k in picks])
                wrong, every = estimate.losses(found)
                at = int(every.argmin() if small else len(picks) - 1 - every[::-1].argmin())
                if len(picks) == len(left) or wrong.min() > 0.8 * estimate.declared:
                    break
                left = left[picks[max(at - 1, 0)] : picks[min(at + 1, len(picks) - 1)] + 1]
            if estimate.promising(found)[at]:
                edge, held = left[picks[at]], abs(inquiry.value(inquiry.witness, name))
                for k in dict.fromkeys([edge, held.max() if small else held[held > 0].min()]):
                    yield idea(k)


def _lost(inquiry: Inquiry, name: str, small: bool, k: float) -> Candidate:
    words = f"it takes {name} for 0 where that is as {'small' if small else 'large'} as {k:.2g}"
    found = using(inquiry, name, words, lambda a: a * (abs(a) > k if small else abs(a) < k))
    return Candidate(words, change=found.change, unknowns=1, local=False)
