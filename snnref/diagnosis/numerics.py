"""Other arithmetic. Most of these widen a bound, so each needs a mark of its own in the trace."""

from __future__ import annotations

import dataclasses
import functools
from typing import Any, Iterator

import numpy as np

from snnref.diagnosis.candidate import Candidate
from snnref.diagnosis.constants import suspects, using
from snnref.diagnosis.estimate import screened
from snnref.diagnosis.inquiry import Inquiry
from snnref.spec import Numerics
from snnref.spec.numerics import FORMATS, Format


def _declaring(inquiry: Inquiry, words: str, **fields: Any) -> Candidate:
    numerics = dataclasses.replace(inquiry.numerics, **fields)
    changes = (f"{field}={value}" for field, value in fields.items())
    kept = (k for k in inquiry.numerics.called.split(",") if k.partition("=")[0] not in fields)
    advice = {"numerics": ",".join([*kept, *changes])}
    return Candidate(words, numerics=numerics, advice=advice, loose=True)


def _wrong_values(inquiry: Inquiry) -> tuple[np.ndarray, np.ndarray]:
    """What the backend gave, and what was due."""
    wrong = inquiry.seen.wrong[inquiry.focus]
    given = np.atleast_1d(inquiry.witness[inquiry.focus])[wrong]
    return given.astype(np.float64), inquiry.seen.centre[inquiry.focus][wrong]


def _is_sum(inquiry: Inquiry) -> bool:
    return inquiry.names.axes(inquiry.focus) in ("N", "NN") or bool(inquiry.names.matrices)


def _narrower(inquiry: Inquiry) -> list[Format]:
    own = inquiry.numerics
    found = [f for f in FORMATS.values() if f.precision < own.state_format.precision]
    return sorted(found, key=lambda form: (form is not own.format, -form.precision))


def ends_of_the_format(inquiry: Inquiry) -> Iterator[Candidate]:
    own = inquiry.numerics
    if own.integer:
        return
    given, due = _wrong_values(inquiry)
    # Flushing widens the bound of a sum by every term, so there it must have cost much of a value.
    marked = not _is_sum(inquiry) or (abs(given - due) > abs(due) / 4).any()
    if own.subnormals == "keep" and marked:
        yield _declaring(inquiry, "it flushes subnormal numbers to zero", subnormals="flush")
    marks = {
        "saturate": ((abs(given) == own.state_format.largest).any(), "saturates"),
        "inf": (np.isinf(given).any(), "becomes infinite"),
        "nan": (np.isnan(given).all(), "becomes NaN"),
    }
    for policy, (seen, words) in marks.items():
        if seen and policy != own.overflow:
            yield _declaring(inquiry, f"a value that overflows {words}", overflow=policy)


def rounded_inputs(inquiry: Inquiry) -> Iterator[Candidate]:
    if inquiry.numerics.integer:
        return
    held = [k for k in suspects(inquiry) if k in inquiry.witness and not inquiry.names.is_whole(k)]
    ideas = (
        using(inquiry, name, f"{name} is rounded to {form.name}", functools.partial(_via, form))
        for form in _narrower(inquiry)
        for name in held
    )
    yield from screened(inquiry, ideas)


def _via(form: Format, values: np.ndarray) -> np.ndarray:
    return values.astype(form.dtype).astype(np.float64)


def coarser_rounding(inquiry: Inquiry) -> Iterator[Candidate]:
    """These can be told from a slip only by their size, so they come after every sharp idea.

    None is advised as a declaration: that would let any small fault pass.
    """
    own, focus = inquiry.numerics, inquiry.focus
    if own.integer or inquiry.names.is_whole(focus):
        return
    if own.rounding == "nearest":
        either_way = dataclasses.replace(own, rounding="stochastic")
        every = np.atleast_1d(inquiry.witness[focus]).astype(np.float64), inquiry.seen.centre[focus]
        direction = _leaning(*_wrong_values(inquiry)) or _leaning(*every)
        if direction:
            words = f"it truncates {direction} on the way to {focus}"
            yield _sized(words, either_way, "round to nearest")
    seen = inquiry.seen.judgement.outputs[focus]
    # A narrower format spoils nearly every value, unless it is that of a product with few spikes.
    spoilt = seen.violations >= max(
        seen.informative * (0.125 if inquiry.names.matrices else 0.75), 4
    )
    for form in _narrower(inquiry) if spoilt else ():
        foreign = form.name == "fp16" and own.storage != "fp16"
        name = "fp16 or TF32" if foreign else form.name
        words = f"{focus} fits {name} arithmetic, and not the {own.state_format.name} declared"
        remedy = "look for a value that is kept in the narrower format"
        remedy += ", or a minor one in bf16" * foreign
        numerics = Numerics(form.name, rounding="stochastic", subnormals=own.subnormals)
        candidate = _sized(words, numerics, remedy)
        if inquiry.look(candidate, inquiry.witness).judgement.outputs[focus].worst > 0.02:
            yield candidate


def narrow_sums(inquiry: Inquiry) -> Iterator[Candidate]:
    """The bound on a long, narrow sum is very wide. Ask only with other evidence for it."""
    own, focus = inquiry.numerics, inquiry.focus
    if own.integer or not _wrong_values(inquiry)[0].any():
        return
    if _is_sum(inquiry) and own.format.precision < FORMATS[own.accumulator].precision:
        words = f"{focus} fits sums that are kept in {own.storage}, and not in {own.accumulator}"
        numerics = dataclasses.replace(own, accumulator=own.storage)
        yield _sized(words, numerics, "use a wider accumulator")


def _leaning(given: np.ndarray, due: np.ndarray) -> str:
    """The direction that three errors in four have, if chance does not explain it."""
    off = np.isfinite(given - due) & (given != due)
    given, due = given[off], due[off]
    ways = {"towards zero": abs(given) < abs(due), "downwards": given < due, "upwards": given > due}
    least = max(0.75 * len(due), len(due) / 2 + 1.5 * len(due) ** 0.5, 1)
    return next((way for way, leans in ways.items() if leans.sum() >= least), "")


def _sized(words: str, numerics: Numerics, remedy: str) -> Candidate:
    return Candidate(words, numerics=numerics, remedy=remedy, loose=True)
