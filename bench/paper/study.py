"""What the experiments share: the backends under study, and a result as a table and a plot."""

from __future__ import annotations

import dataclasses
import statistics
from pathlib import Path
from typing import Any, Callable, Mapping, NamedTuple, Sequence

from bench import field, pictures
from bench.tables import figure, markdown
from snnref import UsageError
from snnref.benchmarking import Entry, Timing, Workload, machine, race
from snnref.benchmarking.entry import TIMED, UNAVAILABLE, WRONG


class Value(NamedTuple):
    """A mean and its standard deviation, or else the reason that there is none."""

    mean: float | None
    deviation: float = 0.0
    reason: str = ""

    @classmethod
    def of(cls, repeats: Sequence[float]) -> Value:
        return cls(statistics.mean(repeats), statistics.stdev(repeats) if repeats[1:] else 0.0)

    def __str__(self) -> str:
        if self.mean is None:
            return self.reason
        return figure(self.mean) + (f" ± {figure(self.deviation)}" if self.deviation else "")


class Panel(NamedTuple):
    """``series[name][point]``. A sweep is drawn as lines, and anything else as bars."""

    title: str
    unit: str
    axis: str
    series: dict[str, dict[str, Value]]
    sweep: bool = False

    @property
    def points(self) -> list[str]:
        return list(dict.fromkeys(point for values in self.series.values() for point in values))

    def table(self) -> str:
        columns = self.series.values()
        rows = ([point, *(each.get(point, "–") for each in columns)] for point in self.points)
        return f"{self.title}: {self.unit}\n\n" + markdown([self.axis, *self.series], rows)

    def draw(self, axes: Any) -> None:
        points, width = self.points, 0.8 / len(self.series)
        for number, (name, values) in enumerate(self.series.items()):
            known = [(points.index(k), *v[:2]) for k, v in values.items() if v.mean is not None]
            if known:
                places, means, errors = zip(*known)
                style = {"yerr": errors, "capsize": 3, "label": pictures.plain(name)}
                if self.sweep:
                    axes.errorbar(places, means, marker="o", **style)
                else:
                    axes.bar(
                        [x - 0.4 + width * (number + 0.5) for x in places], means, width, **style
                    )
        axes.set_xticks(range(len(points)), [point.replace(", ", ",\n") for point in points])
        axes.set(title=self.title, xlabel=self.axis, ylabel=self.unit, ylim=(0, None))
        if axes.get_legend_handles_labels()[0]:
            axes.legend(fontsize=8)
        else:
            axes.text(0.5, 0.5, "not measured", ha="center", transform=axes.transAxes)


def plot(panels: Sequence[Panel], caption: str, path: Path) -> None:
    picture, row = pictures.row(len(panels))
    for panel, axes in zip(panels, row):
        panel.draw(axes)
    picture.suptitle(pictures.plain(caption), fontsize=8, wrap=True)
    pictures.save(picture, path)


@dataclasses.dataclass
class Study:
    """The command line's choices, and what has been learnt of the backends on the way.

    Attributes:
        device: where the peers that are built on torch run.
        places: where each backend says that it ran.
        remarks: why anything is missing; ``wrong`` says whether that was for a wrong result.
    """

    backends: Sequence[str]
    threads: int
    repeats: int = 5
    short: bool = False
    device: str = "cpu"
    data: Path | None = None
    epochs: int = 5
    meter: str | None = None
    places: dict[str, str] = dataclasses.field(default_factory=dict)
    remarks: list[str] = dataclasses.field(default_factory=list)
    wrong: bool = False

    def device_of(self, backend: str) -> str:
        return self.device if backend in field.PEERS and backend != field.JAX else "cpu"

    def entry(self, backend: str, task: Workload, numerics: str = "fp32") -> Entry:
        entry = field.entry(backend, task, workload=task, numerics=numerics)
        if self.device_of(backend) == "cpu":
            return entry
        return dataclasses.replace(entry, form={**entry.form, "device": self.device})

    def sized(self, task: Workload) -> Workload:
        return task.short() if self.short else task

    def few(self, values: Sequence[Any]) -> Sequence[Any]:
        return values[:2] if self.short else values

    def note(self, series: str, point: str, timing: Timing) -> None:
        backend = series.rpartition(", fp")[0] or series
        if timing.status == TIMED:
            self.places[backend] = timing.where
        elif timing.status == UNAVAILABLE and backend in self.backends:
            raise UsageError(f"backend {backend} cannot run: {timing.detail}")
        else:
            self.wrong |= timing.status == WRONG
            self.remarks.append(f"{series} at {point}: {timing.status}: {timing.detail}")

    def caption(self) -> str:
        places = "".join(f"; {name}: {where}" for name, where in self.places.items())
        warning = " The short form: its figures mean nothing." * self.short
        return f"Host: {self.threads} threads of {machine.describe()}{places}.{warning}"

    def race(
        self, entries: Mapping[tuple[str, str], Entry], turns: int = 1
    ) -> dict[str, dict[str, Timing]]:
        """One race of every series at every point, so that any two of them compare.

        Each repeat is split into ``turns`` rounds.
        """
        labelled = [dataclasses.replace(x, label=" at ".join(key)) for key, x in entries.items()]
        pace: Any = {"rounds": self.repeats * turns, "turn": 0.2 / turns}
        if self.short:
            pace = {"rounds": 1, "turn": 0}
        timings = race("dsnn", labelled, threads=self.threads, isolate=False, **pace)
        found: dict[str, dict[str, Timing]] = {}
        for (series, point), timing in zip(entries, timings.values()):
            self.note(series, point, timing)
            found.setdefault(series, {})[point] = timing
        return found

    def rates(
        self,
        entries: Mapping[tuple[str, str], Entry],
        work: Callable[[Workload], float] = lambda task: task.batch,
    ) -> dict[str, dict[str, Value]]:
        """Work a second, as the paper takes it: the mean over repeats, with its deviation."""

        def rate(series: str, point: str, timing: Timing) -> Value:
            task = entries[series, point].workload
            if timing.status != TIMED or task is None:
                return Value(None, reason=timing.status)
            return Value.of([work(task) / statistics.median(turn) for turn in timing.rounds])

        return {
            series: {point: rate(series, point, timing) for point, timing in timings.items()}
            for series, timings in self.race(entries).items()
        }

    def throughput(self, tasks: Mapping[str, Workload]) -> dict[str, dict[str, Value]]:
        pairs = ((name, point) for name in self.backends for point in tasks)
        return self.rates({(name, point): self.entry(name, tasks[point]) for name, point in pairs})
