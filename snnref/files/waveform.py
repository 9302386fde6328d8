"""A VCD or FST waveform, sampled as a flip-flop would: just before each rising edge of a clock."""

from __future__ import annotations

import re
from pathlib import Path
from typing import Any, Sequence

import numpy as np

from snnref.files import words
from snnref.files.fields import Field
from snnref.files.reading import AXES, SKIP, Contents, Request
from snnref.spec import Unavailable
from snnref.spec.errors import unknown

#: The whole file is loaded.
MAX_BYTES = 2 << 30


def read_waveform(path: Path, request: Request) -> Contents:
    """One neuron. Its signals are found by their own names, or by ``--map tb.core.mem=v``."""
    words.check_integer(request)
    try:
        import pywellen
    except ImportError:
        raise Unavailable(f"reading {path} needs pywellen, from the extra [rtl]") from None
    if path.stat().st_size > MAX_BYTES:
        raise ValueError(f"it is larger than {MAX_BYTES >> 30} GiB")
    try:
        variables = list(pywellen.Waveform(str(path), multi_threaded=False).all_vars())
        return _sampled(variables, request, path.stem)
    except BaseException as error:  # its parser reports some damage as a panic
        if type(error).__name__ not in ("PanicException", "RuntimeError"):
            raise
        raise ValueError(f"it is damaged, or no waveform ({error})") from None


def _find(variables: Sequence[Any], written: Sequence[str]) -> Any:
    """The variable whose name ends in one of these, and is the nearest to the top."""

    def matches(variable: Any) -> bool:
        full = re.sub(r"\s*\[\d+:\d+\]$", "", f".{variable.full_name}".lower())
        return any(full.endswith(f".{name.lower()}") for name in written)

    found = sorted(filter(matches, variables), key=lambda v: v.full_name.count("."))
    top = [v for v in found if v.full_name.count(".") == found[0].full_name.count(".")]
    if len({str(v.signal_id) for v in top}) > 1:
        names = " and ".join(v.full_name for v in top[:2])
        raise ValueError(f"{written[0]} could be {names}: give its whole name")
    return top[0] if top else None


def _named(variables: Sequence[Any], written: str, what: str) -> Any:
    found = _find(variables, [written])
    if found is None:
        raise unknown(what, written, [variable.full_name for variable in variables[:40]])
    return found


def _changes(variable: Any) -> tuple[np.ndarray, list[words.Bits]]:
    if variable.is_real or variable.is_string:
        raise ValueError(f"{variable.full_name} is not a word of bits")
    changes = variable.signal[:] if len(variable.signal) else []
    times = np.array([time for time, _ in changes], np.uint64)
    return times, [value if isinstance(value, int) else None for _, value in changes]


def _before(variable: Any, edges: np.ndarray) -> list[words.Bits]:
    times, values = _changes(variable)
    held = [None, *values]
    return [held[k] for k in np.searchsorted(times, edges).tolist()]


def _signals(variables: Sequence[Any], request: Request) -> dict[str, Any]:
    """By our names. An alias such as ``t`` or ``n`` would match a testbench's loop counters."""
    found, taken = {}, set()
    for old, new in request.reading.renames.items():
        if old == new:
            continue
        variable = _named(variables, old, "signal in --map")
        name = request.name(old)
        if name != SKIP and (name not in request.known or name in AXES):
            raise request.unknown("signal", old)
        if name in found and name != SKIP:
            raise ValueError(f"--map gives two signals the name {name}")
        found[name] = variable
        taken.add(variable.name.lower())
    for name in sorted(request.known.difference(AXES, found, taken)):
        found[name] = _find(variables, [name, "spike"] if name == "spikes" else [name])
    return {k: variable for k, variable in found.items() if variable is not None and k != SKIP}


def _steps(variables: Sequence[Any], request: Request) -> tuple[np.ndarray, np.ndarray, str]:
    """The time of every rising edge, which of them are steps, and how they were chosen."""
    reading = request.reading
    clock = _find(variables, ["clk", "clock"]) if not reading.clock else None
    clock = _named(variables, reading.clock, "clock") if reading.clock else clock
    if clock is None:
        raise ValueError("no signal is called clk or clock: name the clock with --clock")
    valid = _named(variables, reading.valid, "valid") if reading.valid else None
    valid = _find(variables, ["valid"]) if valid is None else valid
    for variable in (clock, valid):
        if variable is not None and variable.bitwidth != 1:
            raise ValueError(f"{variable.full_name} must be one bit wide")
    times, levels = _changes(clock)
    edges = times[[k for k in range(1, len(levels)) if (levels[k - 1], levels[k]) == (0, 1)]]
    how = f"rising edges of {clock.full_name}"
    if valid is None:
        return edges, np.arange(len(edges)), how
    flags = _before(valid, edges)
    steps = np.flatnonzero([flag == 1 for flag in flags])
    if len(steps) and None in flags[steps[0] :]:
        raise ValueError(
            f"{valid.full_name} is unknown at time {edges[flags.index(None, steps[0])]}"
        )
    return edges, steps, f"{how} where {valid.full_name} is 1"


def _sampled(variables: Sequence[Any], request: Request, stem: str) -> Contents:
    signals, outputs = _signals(variables, request), request.names.known_outputs
    if "spikes" not in signals:
        raise ValueError("no signal is called spikes: name it, as in --map tb.fire=spikes")
    edges, steps, how = _steps(variables, request)
    latency = {request.name(k) if k else k: n for k, n in request.reading.latency.items()}
    for name in set(latency).difference(outputs, [""]):
        raise unknown("output in --latency", name, outputs)
    late = {k: latency.get(k, latency.get("", 0)) if k in outputs else 0 for k in signals}
    # What the last edge leaves behind is what one more would see.
    edges = np.append(edges, np.iinfo(np.uint64).max)
    shown = steps[steps < len(edges) - max(late.values())]
    if not len(shown):
        raise ValueError(f"it has no steps: there are too few {how}")
    fields, columns = [], {}
    for k, (name, variable) in enumerate(signals.items()):
        word, given = words.declared(request, name)
        word = word if given else word._replace(bits=variable.bitwidth)
        bits = _before(variable, edges[shown + late[name]])
        columns[k] = words.decoded(name, bits, word, request)
        fields.append(Field(variable.full_name, name, [k], [()]))
    contents = words.tabled(request, fields, columns, len(shown), stem)
    sources = ", ".join(variable.full_name for variable in signals.values())
    contents.notes.append(f"sampled {sources} before {len(shown):,} {how}")
    if len(shown) < len(steps):
        lost = len(steps) - len(shown)
        contents.notes.append(f"left out the last {lost} steps, whose outputs come after the end")
    return contents
