"""What every reader of traces is told, and what it returns."""

from __future__ import annotations

import dataclasses
import functools
import re
from typing import Any, Iterable, Mapping

import numpy as np

from snnref.spec import Neuron, UsageError
from snnref.spec.errors import unknown
from snnref.spec.signature import Signature
from snnref.spec.vocabulary import signature_of

#: Every name of the LIF family.
LIF_FAMILY = signature_of(Neuron(current=True, recurrence="self", reset="set"))
AXES = ("step", "sample", "neuron")
#: The name that ``--map`` and ``--columns`` give to what is to be left out.
SKIP = "_"
_ALIASES = {
    "step": "t time steps timestep time_step spike_time spike_times spike_steps",
    "sample": "b batch spike_samples",
    "neuron": "n neuron_id spike_ids spike_neurons",
    "spikes": "spike z",
}


@dataclasses.dataclass(frozen=True)
class Reading:
    """What the user says about a file.

    Attributes:
        renames: for a name in the file, the name that it stands for.
        columns: the names of a table's columns, in place of a header.
        layout: the order of an array's axes. By default the file's own record, or ``"TBN"``.
        bits: the sign and width of a word in hex or in a waveform, as in ``{"v": "s12"}``.
        clock, valid: the signals of a waveform at whose rising edges, and 1s, there is a step.
        latency: for an output in a waveform, or ``""`` for all, how many edges later it shows.
    """

    renames: Mapping[str, str] = dataclasses.field(default_factory=dict)
    columns: tuple[str, ...] = ()
    layout: str | None = None
    bits: Mapping[str, str] = dataclasses.field(default_factory=dict)
    clock: str | None = None
    valid: str | None = None
    latency: Mapping[str, int] = dataclasses.field(default_factory=dict)

    def __post_init__(self) -> None:
        if self.layout is None:
            return
        axes = str(self.layout).upper()
        if "T" not in axes or len(set(axes)) < len(axes) or set(axes) - set("TBN"):
            raise UsageError(
                f"layout is an order of T, B and N, such as BTN or NT, not {self.layout!r}"
            )
        object.__setattr__(self, "layout", axes)

    @classmethod
    def parse(cls, maps: Iterable[str], columns: str | None, layout: str | None) -> Reading:
        """From the text of ``--map``, ``--columns`` and ``--layout``."""
        renames: dict[str, str] = {}
        for text in (part for whole in maps for part in re.findall(r"[^=]*=[^,]*,?|.+", whole)):
            old, equals, new = (part.strip() for part in text.rstrip(",").partition("="))
            if not equals or not old:
                raise UsageError(f"--map takes THEIRS=OURS, as in mem=v, not {text!r}")
            if renames.setdefault(old, new or SKIP) != (new or SKIP):
                raise UsageError(f"--map gives {old} two names")
        listed: list[str] = []
        for text in columns.split(",") if columns else ():
            name, colon, count = (part.strip() for part in text.partition(":"))
            if colon and not (count.isdecimal() and 0 < int(count) <= 1 << 20):
                raise UsageError(f"--columns takes NAME or NAME:COUNT, as in v:8, not {text!r}")
            listed += [name or SKIP] * int(count or 1)
        return cls(renames, tuple(listed), layout)


@dataclasses.dataclass
class Request:
    """A reading, for one neuron's names.

    Attributes:
        several: whether the file is one of several that make up the trace.
        used: the renames that something in a file has matched.
    """

    names: Signature
    reading: Reading = Reading()
    several: bool = False
    used: set[str] = dataclasses.field(default_factory=set)

    def __post_init__(self) -> None:
        self.known = frozenset((*AXES, *self.names.known_inputs, *self.names.known_outputs))

    @functools.cached_property
    def _spellings(self) -> dict[str, str]:
        spellings = {alias: name for name, all_ in _ALIASES.items() for alias in all_.split()}
        return {**spellings, **{_plain(name): name for name in sorted(self.known)}}

    def name(self, written: str) -> str:
        """Our name for one in a file. It is not among ``known`` if there is none."""
        renames = self.reading.renames
        alike = [old for old in renames if _plain(old) == _plain(written)]
        if alike:
            old = written if written in alike else alike[0]
            self.used.add(old)
            written = renames[old]
        if written in self.known or written == SKIP:
            return written
        return self._spellings.get(_plain(written), _plain(written))

    def unknown(self, kind: str, written: str) -> UsageError:
        names = (*self.names.known_inputs, *self.names.known_outputs, *AXES)
        if written in self.reading.renames:
            return unknown("name in --map", self.reading.renames[written], names)
        advice = f"name it with --map {written}=NAME, or leave it out with --map {written}={SKIP}"
        return UsageError(f"{unknown(kind, written, names)}; {advice}")


def _plain(name: str) -> str:
    """Without letter case, a comment's mark or a unit: ``# Grad x (mV)`` is ``grad_x``."""
    name = re.sub(r"\s*[(\[][^\d()\[\]]+[)\]]$", "", name.strip("\ufeff\u200b#% \t\xa0\r\n"))
    return re.sub(r"[\s-]+", "_", name).replace("/", ".").lower()


@dataclasses.dataclass
class Contents:
    """What a reader found, under our names.

    Attributes:
        meta: what snnref recorded about the arrays.
        printed: the arrays that were decimal text, and so stand for the nearest stored value.
        placed: the arrays whose axes are ours already, whatever the layout.
        events: for a signal that is a list of events, their step, sample, neuron and ``count``.
        labels: what a table calls its steps, samples and neurons, in order.
        notes: whatever was left out or assumed. The report prints each.
    """

    arrays: dict[str, np.ndarray] = dataclasses.field(default_factory=dict)
    meta: dict[str, Any] = dataclasses.field(default_factory=dict)
    printed: set[str] = dataclasses.field(default_factory=set)
    placed: set[str] = dataclasses.field(default_factory=set)
    events: dict[str, dict[str, np.ndarray]] = dataclasses.field(default_factory=dict)
    labels: dict[str, np.ndarray] = dataclasses.field(default_factory=dict)
    notes: list[str] = dataclasses.field(default_factory=list)

    def add(self, other: Contents) -> None:
        """Take in another file of the same trace."""
        for name in sorted({*self.arrays, *self.events} & {*other.arrays, *other.events}):
            raise ValueError(f"{name} is in another of the files too")
        for axis in self.labels.keys() & other.labels.keys():
            if not np.array_equal(self.labels[axis], other.labels[axis]):
                raise ValueError(f"its {axis}s are not those of the other table")
        for field in ("arrays", "meta", "printed", "placed", "events", "labels"):
            getattr(self, field).update(getattr(other, field))
        self.notes += other.notes
