"""The one file in which a testbench prints a row of results for each row of vectors."""

from __future__ import annotations

import dataclasses
import math
from pathlib import Path
from typing import Any, Mapping, Sequence

import numpy as np

from snnref.cases.case import Case, Setup
from snnref.files.readers import READERS, suffix_of
from snnref.files.reading import Reading
from snnref.files.traces import TraceFile
from snnref.files.vectors import from_rows
from snnref.judge.verdict import Violation
from snnref.spec import UsageError
from snnref.spec.errors import Breach


def find_results(folder: Path) -> Path | None:
    found = sorted(path for path in folder.glob("results.*") if suffix_of(path) in READERS)
    if len(found) > 1:
        raise UsageError(f"there are two files of results: {found[0]} and {found[1]}")
    return found[0] if found else None


def split_results(
    path: Path, setup: Setup, entries: Sequence[Mapping[str, Any]], reading: Reading
) -> list[TraceFile]:
    """The results of each case. Raises ``Breach`` if there is not one row for each row."""
    names = setup.names
    ranges = {k: names.ranges[f"{k}0"] for k in names.states if f"{k}0" in names.ranges}
    # A waveform holds the inputs too, which change from lane to lane.
    only = dataclasses.replace(names, drives=(), parameters=(), states=(), ranges=ranges)
    file = TraceFile.read(path, only, reading)
    sizes = [math.prod(entry["shape"]) for entry in entries]
    outputs = file.arrays
    for name, array in outputs.items():
        if array.size != sum(sizes):
            raise Breach(f"has {array.size:,} rows in {path}, and the vectors {sum(sizes):,}", name)
    contents = dataclasses.replace(file.contents, placed=set(outputs))
    flat = {name: array.ravel() for name, array in outputs.items()}
    files, first = [], 0
    for entry, size in zip(entries, sizes):
        own = {
            k: from_rows(setup, v[first : first + size], entry["shape"]) for k, v in flat.items()
        }
        files.append(dataclasses.replace(file, arrays=own, contents=contents))
        first += size
    return files


def failing_row(
    setup: Setup, before: Sequence[Mapping[str, Any]], case: Case, violation: Violation
) -> list[str]:
    """A note on where a testbench meets the wrong value. ``before`` has the earlier cases."""
    at = violation.index
    if len(at) != 3:
        return []
    first = sum(math.prod(entry["shape"]) for entry in before)
    rows = first + from_rows(setup, np.arange(math.prod(case.shape)), case.shape)
    inputs = ", ".join(
        f"{name} = {int(np.broadcast_to(case.inputs[name], case.shape)[at])}"
        for name in setup.names.inputs
        if name in setup.named
    )
    return [
        f"it goes wrong at row {rows[at]} of the vectors, counted from 0, where {inputs}; "
        f"its run begins at row {rows[(0, *at[1:])]}"
    ]
