"""Signals that are read along the wrong axes, or at the wrong step."""

from __future__ import annotations

import functools
import itertools
from typing import Iterator

import numpy as np

from snnref.diagnosis.candidate import Candidate, Trace, setting
from snnref.diagnosis.estimate import screened
from snnref.diagnosis.inquiry import Inquiry
from snnref.diagnosis.words import axes_of


def layouts(inquiry: Inquiry) -> Iterator[Candidate]:
    if inquiry.backward:
        return
    shape = inquiry.witness["x"].shape
    if inquiry.live and inquiry.failing[0]:
        return  # it would have shown on the first trace too
    known = {tuple(axis for axis in range(3) if shape[axis] > 1)}
    for layout in ("BTN", "NBT", "BNT", "TNB", "NTB"):
        order = tuple(layout.index(axis) for axis in "TBN")
        moved = tuple(axis for axis in order if shape[axis] > 1)
        if shape[order[0]] == 1 or (moved in known and shape[0] > 1):
            continue
        known.add(moved)
        stored = "".join(layout["TBN".index(axis)] for axis in inquiry.layout)
        words = axes_of(stored.replace("B", "") if shape[order[1]] == 1 == shape[1] else stored)
        change = functools.partial(_transposed, inquiry, order)
        yield Candidate(words, change=change, advice={"layout": stored}, local=False)


def _transposed(inquiry: Inquiry, order: tuple[int, ...], trace: Trace) -> Trace:
    """A start or a parameter that is the same everywhere needs no axes."""
    found = {}
    for name, array in trace.items():
        if array.ndim == 3:
            found[name] = array.transpose(order)
        elif name in inquiry.names.known_inputs and inquiry.names.axes(name) != "NN":
            found[name] = np.array(array.flat[0]) if (array == array.flat[0]).all() else array
        elif name in inquiry.names.known_inputs:
            found[name] = array
    return found


def shifts(inquiry: Inquiry) -> Iterator[Candidate]:
    if len(inquiry.witness["x"]) > 1:
        ideas = [screened(inquiry, shifted_inputs(inquiry)), shifted_outputs(inquiry)]
        yield from itertools.chain(*(ideas[::-1] if _has_spikes_alone(inquiry) else ideas))


def _has_spikes_alone(inquiry: Inquiry) -> bool:
    return not inquiry.backward and list(inquiry.seen.wrong) == ["spikes"]


def shifted_inputs(inquiry: Inquiry) -> Iterator[Candidate]:
    names = inquiry.names
    for name in names.cotangents if inquiry.backward else names.drives:
        if np.ndim(inquiry.witness.get(name, 0)) != 3:
            continue
        for by, words in ((1, "a step late"), (-1, "a step early"), (2, "two steps late")):
            change = setting(name, functools.partial(_delayed, name, by))
            yield Candidate(f"{name} arrives {words}", change=change, local=False)


def _delayed(name: str, by: int, trace: Trace) -> np.ndarray:
    array = np.roll(trace[name], by, 0)
    array[slice(by) if by > 0 else slice(by, None)] = 0
    return array


def shifted_outputs(inquiry: Inquiry) -> Iterator[Candidate]:
    """Each output alone, all the states, and all the outputs."""
    names, trace = inquiry.names, inquiry.witness
    held = [name for name in (("grad_x",) if inquiry.backward else names.traces) if name in trace]
    groups = dict.fromkeys([*((name,) for name in held), tuple(held[1:]), tuple(held)])
    for group, late in itertools.product(filter(None, groups), (True, False)):
        if not inquiry.backward and not _starts_as_shifted(inquiry, group, late):
            continue
        words = f"{' and '.join(group)} {'is' if len(group) == 1 else 'are'} "
        words = words.replace("spikes is", "the spikes are")
        words += "a step late" if late else "a step early"
        words += ", or x is" if _has_spikes_alone(inquiry) else ""
        remedy = "record it after the update, not before" if late and "spikes" not in group else ""
        change = functools.partial(_realigned, inquiry, group, late)
        yield Candidate(words, change=change, remedy=remedy, local=False)


def _starts_as_shifted(inquiry: Inquiry, group: tuple[str, ...], late: bool) -> bool:
    """An output that is late begins with its starting value. Too short a run shows no shift."""
    trace = inquiry.witness
    if not late:
        return len(trace["x"]) > 2 and len(group) == 1
    return all(
        not trace[k][0].any() or (trace[k][0] == inquiry.value(trace, f"{k}0")).all() for k in group
    )


def _realigned(inquiry: Inquiry, group: tuple[str, ...], late: bool, trace: Trace) -> Trace:
    """One step is lost at an end: the judge's own prediction stands in for a first one."""
    if inquiry.backward or not late:
        due = inquiry.look(Candidate(""), trace).centre
        moved = {
            name: np.concatenate([trace[name][1:], due[name][-1:]])
            if late
            else np.concatenate([np.nan_to_num(due[name][:1]), trace[name][:-1]])
            for name in group
            if name in trace
        }
        return {**trace, **moved}
    return {
        name: (array[1:] if name in group else array[:-1]) if array.ndim == 3 else array
        for name, array in trace.items()
        if not name.startswith("grad_")
    }
