"""From event arrays, as Tonic gives them, to binary sequences."""

from __future__ import annotations

import collections
import dataclasses
import math
from typing import Any, Iterable, Sequence

import numpy as np

from snnref.data.dataset import Array, Spikes
from snnref.spec import UsageError
from snnref.spec.network import MOST_ELEMENTS, finite, whole

EVENT = np.dtype([("x", np.int16), ("y", np.int16), ("t", np.int64), ("p", np.int8)])
STEPS = 100
#: The most spikes in one split. Each takes four bytes.
MOST_SPIKES = 1 << 31
_FIELDS = {"t": "t ts time timestamp", "x": "x", "y": "y", "p": "p pol polarity"}
_CLOCK = "times are in microseconds (seconds in SHD), from the start of each recording"


@dataclasses.dataclass(frozen=True)
class Binning:
    """How recordings become steps. What is ``None`` is left to the data set.

    Attributes:
        steps: equal bins. An input spikes in a bin if it had any event there.
        milliseconds: what the bins span, from time zero. Later events are counted and left out.
        side: shrink a camera's picture to this many pixels a side.
    """

    steps: int = STEPS
    milliseconds: float | None = None
    side: int | None = None

    def __post_init__(self) -> None:
        whole("steps", self.steps)
        if self.side is not None:
            whole("the resolution", self.side)
        span = self.milliseconds
        if span is not None and not 1e-3 <= finite("the duration", span) <= 1e7:
            raise UsageError(f"the duration is from 0.001 to 1e7 ms, not {span!r}")

    def or_else(self, milliseconds: float, side: int | None = None) -> Binning:
        return Binning(self.steps, self.milliseconds or milliseconds, self.side or side)


class Binner:
    """Collects the labelled recordings of a sensor of (width, height, polarities).

    ``cut`` says that the duration is meant to keep only the start of each.
    """

    def __init__(self, sensor: Sequence[int], binning: Binning, cut: bool = True) -> None:
        if len(sensor) != 3:
            raise UsageError(f"a sensor's size is (width, height, polarities), not {sensor!r}")
        width, height, polarities = self.sensor = tuple(whole("a sensor size", n) for n in sensor)
        if binning.milliseconds is None:
            raise UsageError("binning needs the duration in milliseconds")
        if binning.side and binning.side > min(width, height):
            raise UsageError(f"a {width} x {height} sensor has no resolution of {binning.side}")
        self.steps, self.span = binning.steps, round(binning.milliseconds * 1000)
        self.grid = (polarities, binning.side or height, binning.side or width)
        if self.steps * math.prod(self.grid) > MOST_ELEMENTS:
            sample = f"{self.steps} steps of {list(self.grid)}"
            raise UsageError(f"{sample} are over {MOST_ELEMENTS:,} elements")
        self.ones: list[Array] = []
        self.labels: list[int] = []
        self._held, self._cut = 0, cut
        self._unused: set[str] = set()
        self._counts: collections.Counter[str] = collections.Counter()
        self._times = math.inf, -math.inf

    def add(self, events: Any, label: int, source: object) -> None:
        """Take a structured array with t in microseconds and x, and y and p where they vary."""
        try:
            t, p, y, x = self._fields(events)
        except ValueError as error:
            raise UsageError(f"cannot use {source}: {error}") from None
        width, height, _ = self.sensor
        polarities, rows, columns = self.grid
        step = np.minimum(t, self.span).astype(np.int64) * self.steps // self.span
        self._count(t, step)
        places = ((step * polarities + p) * rows + y * rows // height) * columns
        places = (places + x * columns // width)[step < self.steps].astype(np.int32)
        places.sort()
        self.ones.append(places[np.diff(places, prepend=np.int32(-1)) != 0])
        self.labels.append(label)
        self._held += len(self.ones[-1])
        if self._held > MOST_SPIKES:
            raise UsageError(f"a split is limited to {MOST_SPIKES:,} spikes: use fewer steps")

    def _count(self, t: Array, step: Array) -> None:
        if not len(t):
            return
        first, last, late = t.min(), t.max(), int(np.count_nonzero(step >= self.steps))
        self._times = min(self._times[0], first), max(self._times[1], last)
        self._counts.update(events=len(t), dropped=late, recordings=1, emptied=int(late == len(t)))
        if len(t) > 2 and last > first and self.steps > 3 and not late:
            few_bins = step.max() - step.min() <= (self.steps >= 50)
            in_seconds = last < min(self.steps, 100) and bool((t % 1).any())
            self._counts.update(squeezed=int(few_bins or in_seconds))
            self._counts.update(delayed=int(2 * first > self.span))

    def samples(self) -> Spikes:
        """Refuses recordings of which the bins would keep next to nothing."""
        shape = self.grid[2:] if self.grid[:2] == (1, 1) else self.grid
        samples = Spikes(self.ones, np.array(self.labels), shape, self.steps)
        count, span = self._counts, f"{self.span / 1000:,g} ms"
        most = count["recordings"] / 2
        late = f"{count['dropped']:,} of {count['events']:,} events come after {span}"
        times = "they run from {:,g} to {:,g} ms".format(*(t / 1000 for t in self._times))
        if count["emptied"] > most or count["dropped"] > count["events"] * (
            0.99 if self._cut else 0.5
        ):
            raise UsageError(f"{late} ({times}): {_CLOCK}; --duration sets the span")
        if count["squeezed"] > most:
            raise UsageError(
                f"the events of most recordings fall into a few of {self.steps} bins over {span} "
                f"({times}): {_CLOCK}; --duration sets the span"
            )
        notes = [f"{late}, and were left out"] * bool(count["dropped"])
        notes += [f"most recordings are silent for half of the {span}"] * (count["delayed"] > most)
        notes += [f"the field {name} was left out" for name in sorted(self._unused)]
        samples.notes = tuple(notes)
        return samples

    def _fields(self, events: Any) -> list[Any]:
        names = field_names(events)
        self._unused.update(set(events.dtype.names).difference(names.values()))
        t = events[names["t"]]
        if t.dtype.kind == "f":
            t = t.astype(np.float64)
            if not np.isfinite(t).all():
                raise ValueError("an event's time is not finite")
        elif t.dtype.itemsize < 8:
            t = t.astype(np.int64)
        if t.min(initial=0) < 0:
            raise ValueError("an event's time is negative")
        found: list[Any] = [t]
        for name, size in zip("pyx", self.sensor[::-1]):
            if name not in names and size > 1:
                raise ValueError(f"the sensor is {self.sensor}, but events have no {name}")
            if name not in names or (name == "p" and size == 1):  # Tonic's sounds have p = 1
                found.append(0)
                continue
            values = events[names[name]]
            if name == "p" and size == 2 and values.dtype.kind in "if":
                values = np.where(values == -1, 0, values)  # some cameras say −1 and +1
            inside = (values >= 0) & (values < size)
            if not inside.all():
                first = int(inside.argmin())
                raise ValueError(f"event {first} has {name} = {values[first]}, not 0 to {size - 1}")
            found.append(values.astype(np.int64))
        return found


def field_names(events: Any) -> dict[str, str]:
    """What an event array calls t, x, y and p. Raises ``ValueError`` if it is no such array."""
    held = getattr(getattr(events, "dtype", None), "names", None) or ()
    names = {
        ours: theirs
        for ours, spellings in _FIELDS.items()
        for theirs in sorted(held, key=ours.__eq__)
        if theirs.lower() in spellings.split()
    }
    if not {"t", "x"} <= names.keys() or events.ndim != 1:
        raise ValueError("events are a one-dimensional structured array with the fields t and x")
    if any(events.dtype[name].kind not in "biuf" for name in names.values()):
        raise ValueError("the fields t, x, y and p must be plain numbers")
    others = [name for name in held if name not in names.values()]
    if others and len(names) < len(_FIELDS):
        lacking = " or ".join(name for name in _FIELDS if name not in names)
        raise ValueError(f"the field {others[0]} is unknown: call it {lacking}, or remove it")
    return names


def from_events(
    recordings: Iterable[tuple[Any, int]],
    sensor_size: Sequence[int],
    milliseconds: float,
    steps: int = STEPS,
    side: int | None = None,
) -> Spikes:
    """Bin pairs of events and label, such as a Tonic data set without a transform yields.

    Args:
        recordings: events are structured arrays with t (microseconds), x, and perhaps y and p.
        sensor_size: (width, height, polarities), as Tonic has it. Samples are [p, y, x], or [x].
        milliseconds, steps, side: see :class:`Binning`.
    """
    binner = Binner(sensor_size, Binning(steps, milliseconds, side))
    for number, (events, label) in enumerate(recordings):
        binner.add(events, label, f"recording {number}")
    return binner.samples()
