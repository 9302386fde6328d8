"""Inputs and constants that are not what the backend was given, or that nobody gave."""

from __future__ import annotations

import dataclasses
import functools
import itertools
import math
from typing import Any, Callable, Iterator, Mapping, Sequence

import numpy as np

from snnref.diagnosis import conventions, fitting, signals
from snnref.diagnosis.candidate import NOTHING, Candidate, Trace, setting
from snnref.diagnosis.estimate import Estimate, screened
from snnref.diagnosis.inquiry import Inquiry
from snnref.diagnosis.words import listed, number
from snnref.spec import Neuron, UsageError

Array = np.ndarray


def suspects(inquiry: Inquiry) -> list[str]:
    """The inputs that could be to blame: in the backward pass, only the cotangents."""
    names = inquiry.names
    if inquiry.backward:
        return [name for name in names.cotangents if name in inquiry.witness]
    return [*names.parameters, *names.starts, *names.drives]


def using(inquiry: Inquiry, name: str, words: str, value: Callable[[Array], Any]) -> Candidate:
    """The idea that the backend uses ``value(given)`` for an input."""
    return Candidate(words, change=setting(name, lambda t: value(inquiry.value(t, name))))


def misread_inputs(inquiry: Inquiry) -> Iterator[Candidate]:
    yield from screened(inquiry, _misread(inquiry))


def _misread(inquiry: Inquiry) -> Iterator[Candidate]:
    names, trace = inquiry.names, inquiry.witness
    held = [name for name in suspects(inquiry) if name in trace]
    for name in held:
        neutral = names.neutral(name)
        if (trace[name] != neutral).any() and (name in names.defaults or names.axes(name) != "N"):
            words = f"it ignores {name}" + (f", and uses {number(neutral)}" if neutral else "")
            yield using(inquiry, name, words, functools.partial(np.full_like, fill_value=neutral))
    for name in held:
        axes = names.axes(name)[-trace[name].ndim :] if trace[name].ndim else ""
        for words, value in _MISREADINGS.get(axes, {}).items():
            yield using(inquiry, name, words.format(name), value)
        if not names.is_whole(name):
            yield using(inquiry, name, f"{name} has the wrong sign", np.negative)
    steady = [name for name in names.parameters if names.axes(name) == "N" and not inquiry.backward]
    for one, other in itertools.combinations([name for name in steady if name in trace], 2):
        yield Candidate(f"{one} and {other} are swapped", change=_swapping(one, other))
    for name, other in itertools.permutations(steady, 2):
        if other in trace and trace[other].size > 1 and np.ptp(inquiry.value(trace, other)):
            for words, form in ((other, np.positive), (f"1 - {other}", _complement)):
                yield _tied(inquiry, name, other, words, form)


def _complement(value: Any) -> Any:
    return 1 - value


def _tied(inquiry: Inquiry, name: str, other: str, words: str, form: Any) -> Candidate:
    change = setting(name, lambda trace: form(inquiry.value(trace, other)))
    if name in inquiry.passed:
        return Candidate(f"it uses {words} in place of {name}", change=change)
    remedy = f"if that is meant, pin {name}=lambda {other}: {words}" if inquiry.live else ""
    return Candidate(f"{name} is {words}", change=change, remedy=remedy)


def _swapping(one: str, other: str) -> Callable[[Trace], Trace]:
    return lambda trace: {**trace, one: trace[other], other: trace[one]}


def _in_memory_order(array: Array) -> Array:
    return array.T.reshape(array.shape)


#: By the axes of an input.
_MISREADINGS: dict[str, dict[str, Callable[[Array], Array]]] = {
    "N": {
        "it uses the first neuron's {} for all": lambda a: a.flat[0] + 0 * a,
        "it uses the last neuron's {} for all": lambda a: a.flat[-1] + 0 * a,
        "it uses the mean of {} for all neurons": lambda a: a.mean() + 0 * a,
        "it uses the {} of the neuron before": lambda a: np.roll(a, 1),
        "it uses the {} of the neuron after": lambda a: np.roll(a, -1),
        "it uses the {} of the neuron 4 before": lambda a: np.roll(a, 4),
        "it uses 1 - {0} in place of {0}": _complement,
    },
    "NN": {
        "{} is transposed": np.transpose,
        "it leaves out the diagonal of {}": lambda a: a - np.diag(np.diag(a)),
    },
    "BN": {
        "it uses the first sample's {} for all": lambda a: a[:1] + 0 * a,
        "it reads {} transposed": _in_memory_order,
    },
    "TBN": {
        "it uses the first sample's {} for all": lambda a: a[:, :1] + 0 * a,
        "it reads {} with the batch first": lambda a: a.reshape(
            a.shape[1], a.shape[0], -1
        ).swapaxes(0, 1),
        "it reads {} backwards in time": lambda a: a[::-1],
    },
}


def fitted(
    inquiry: Inquiry, idea: Callable[[float], Candidate], start: float
) -> Iterator[Candidate]:
    """An idea with one unknown number, at the values that suit the witness."""
    if inquiry.numerics.integer:
        return
    estimate = Estimate.of(inquiry)

    def residuals(k: float) -> Array:
        return estimate.of_candidate(idea(k))

    for value in fitting.one_number(estimate, residuals, start):
        found, text = idea(value), number(value)
        words = found.words.replace(text, fitting.bracketed(text, estimate, residuals, value), 1)
        yield dataclasses.replace(found, words=words, unknowns=1)


def one_constant(inquiry: Inquiry) -> Iterator[Candidate]:
    names, unit = inquiry.names, 2.0**-inquiry.numerics.format.precision
    for name in suspects(inquiry):
        given = inquiry.value(inquiry.witness, name)
        if names.axes(name) == "N" or (name in names.starts and not given.any()):
            start = float(np.median(given))
            for found in fitted(inquiry, functools.partial(_level, inquiry, name), start):
                if (abs(found.values[name] - given) > 2 * unit * abs(given)).any():
                    yield found
        if np.ptp(given) and not names.is_whole(name):
            for found in fitted(inquiry, functools.partial(_multiple, inquiry, name), 1):
                if abs(found.values["k"] - 1) > 2 * unit and abs(found.values["k"]) > 1e-6:
                    yield dataclasses.replace(found, values={})


def _level(inquiry: Inquiry, name: str, value: float) -> Candidate:
    return with_values(inquiry, {name: value})


def _multiple(inquiry: Inquiry, name: str, k: float) -> Candidate:
    words = f"{name} is {number(k)} times the values given"
    return dataclasses.replace(using(inquiry, name, words, lambda a: k * a), values={"k": k})


def with_values(inquiry: Inquiry, values: Mapping[str, float]) -> Candidate:
    clauses, change = [], NOTHING
    for name, value in values.items():
        given = [inquiry.value(inquiry.traces[k], name) for k in inquiry.failing]
        single = all((array == given[0].flat[0]).all() for array in given)
        instead = f", not {float(given[0].flat[0]):.7g}" if single else ", not the values given"
        expected = name not in (*inquiry.unknown, *inquiry.unsaid) and name in inquiry.names.inputs
        clauses.append(f"{name} is {number(value)}{instead if expected else ''}")
        change = change.then(using(inquiry, name, "", lambda _, value=value: value))  # type: ignore[misc]
    own = not set(values).intersection(inquiry.passed)
    return Candidate(
        listed(clauses),
        change=change.change,
        advice=values if own else {},
        unknowns=len(values),
        values=values,
    )


def several_constants(inquiry: Inquiry) -> Iterator[Candidate]:
    """Every parameter is fitted at once, under each convention, and then with a signal shifted."""
    if inquiry.backward or inquiry.numerics.integer:
        return
    if isinstance(inquiry.neuron, Neuron) and not inquiry.unknown and "v" in inquiry.witness:
        yield from fitted(inquiry, functools.partial(_scaled_potential, inquiry), 1)
    yield from _all_at_once(inquiry, NOTHING)
    if inquiry.live and not inquiry.unknown and set(inquiry.passed) >= {*inquiry.names.parameters}:
        return
    variants = [NOTHING, *conventions.variants(inquiry, ("tie", "count"))]
    for variant in variants[1:]:
        yield from _all_at_once(inquiry, variant)
    if not inquiry.live and len(inquiry.witness["x"]) > 2:
        moved = [*signals.shifted_inputs(inquiry), *signals.shifted_outputs(inquiry)]
        for shift in sorted(moved, key=lambda shift: "a step late" not in shift.words):
            try:
                shifted = inquiry.under(shift)
            except UsageError:
                continue
            for variant in variants if shifted.failing and not shifted.backward else ():
                yield from map(shift.then, _all_at_once(shifted, variant))


def _scaled_potential(inquiry: Inquiry, k: float) -> Candidate:
    """A LIF neuron's potential has no unit but that of these parameters."""
    trace, found = inquiry.witness, NOTHING
    scaled = [n for n in ("gain", "threshold", "bias", "v_reset") if inquiry.value(trace, n).any()]
    for name in scaled:
        found = found.then(using(inquiry, name, "", lambda given: k * given))
    given = {name: inquiry.value(trace, name) for name in scaled}
    words = listed(
        f"{name} were {f'{number(k)} times as large' if np.ptp(a) else f'{k * a.flat[0]:.6g}'}"
        for name, a in given.items()
    )
    words = f"v is {number(k)} times what is due, as if {words}"
    return dataclasses.replace(found, words=words, local=False)


def _all_at_once(inquiry: Inquiry, base: Candidate) -> Iterator[Candidate]:
    estimate, model = Estimate.of(inquiry, 4000), inquiry.model_for(base)
    names = model.signature
    free = {
        name: float(np.median(estimate.trace.get(name, names.neutral(name))))
        for name in names.parameters
        if name not in names.matrices and not names.is_whole(name)
    }

    def solved(start: Mapping[str, float], fixed: Mapping[str, float]) -> tuple[Any, float]:
        def residuals(at: Sequence[float]) -> Array:
            values = {k: np.array(v) for k, v in {**fixed, **dict(zip(start, at))}.items()}
            return estimate.residuals(model, {**estimate.trace, **values})[0]

        found, misfit = fitting.solved(residuals, list(start.values()))
        return dict(zip(start, found)), misfit

    # A parameter with a value for each neuron may be right, and would spoil a fit as one number.
    single = {k: v for k, v in free.items() if not np.ptp(estimate.trace.get(k, 0))}
    for start in (single, free) if single != free else (free,):
        values, best = solved(start, {})
        if best < 4:
            break
    else:
        return
    for name in sorted(values, key=lambda name: name in ("gain", "threshold")):
        if name not in inquiry.unknown:  # it stays as it was given, if it can
            rest, misfit = solved({k: v for k, v in values.items() if k != name}, {})
            values = rest if fitting.is_as_good(misfit, best) else values
    exact, short = dict(values), {}
    for name in list(values):
        value = values.pop(name)
        short[name] = value
        for k in (0.0, *fitting.roundings(value)):
            if solved({}, {**short, **values, name: k})[1] > 1e4 * (best + 1):
                continue
            rest, misfit = solved(values, {**short, name: k})
            if fitting.is_as_good(misfit, best):
                short[name], values = k, rest
                break
    for found in (short, {name: float(f"{value:.9g}") for name, value in exact.items()}):
        if found and all(map(math.isfinite, found.values())):
            try:
                yield dataclasses.replace(base.then(with_values(inquiry, found)), local=False)
            except UsageError:
                return
