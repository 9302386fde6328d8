"""Comparing a run with a baseline. Times are never compared: only ratios within each run."""

from __future__ import annotations

from pathlib import Path
from typing import Iterator, NamedTuple, Sequence

from bench import field, pictures, tables
from bench.measure import GROWN, HALF, ONE_THREAD
from bench.results import Results

SAME, BETTER, WORSE, MISSING = "same", "better", "REGRESSED", "not measured"


class Tracked(NamedTuple):
    """``over``'s figure divided by ``under``'s, in one race. More is better."""

    part: str
    workload: str
    over: str
    under: str
    what: str = "seconds"

    def __str__(self) -> str:
        if self.part == "growth":
            return f"{self.workload}: {self.what} over those at ten times the {self.under}"
        return f"{self.workload}: {self.what} of {self.over} over {self.under}"

    @property
    def subject(self) -> tuple[str, ...]:
        """What it watches, whichever peer is its yardstick."""
        own = self.over if self.over in (field.OURS, ONE_THREAD) else ""
        return self.part, self.workload, self.under, self.what, own

    def of(self, run: Results) -> float | None:
        if self.part == "epochs":
            speeds = tables.epoch_speeds(run)
            both = self.over in speeds and self.under in speeds
            return speeds[self.under] / speeds[self.over] if both else None
        race = getattr(run, self.part).get(self.workload, {})
        what = "median" if self.what == "seconds" else self.what  # a lucky step sets no standard
        return tables.ratio(race, self.over, self.under, what)


class Change(NamedTuple):
    name: str
    before: float
    now: float | None
    verdict: str


def tracked(run: Results) -> Iterator[Tracked]:
    """The ratios that this run sets a standard for. Without peers, the floor is the yardstick."""
    for name, race in run.races.items():
        yardstick = tables.fastest_peer(race) or "floor"
        own = [label for label in race if label not in (*field.PEERS, "floor", HALF, ONE_THREAD)]
        yield from (Tracked("races", name, yardstick, label) for label in own)
        yield Tracked("races", name, ONE_THREAD, field.OURS)
        yield Tracked("races", name, field.OURS, HALF)
        yield Tracked("races", name, field.HOISTED, field.OURS, "step_bytes")
    for name in run.growth:
        for what in ("seconds", "step_bytes"):
            yield from (Tracked("growth", name, field.OURS, size, what) for size in GROWN)
    speeds = {name: x for name, x in tables.epoch_speeds(run).items() if name != field.OURS}
    if speeds:
        yield Tracked("epochs", "an epoch", max(speeds, key=speeds.__getitem__), field.OURS)


def baselines(history: Sequence[Results], run: Results) -> Iterator[Results]:
    """The saved runs whose ratios compare with this one's, the latest first."""
    return (old for old in reversed(history) if old.setting == run.setting)


def compare(history: Sequence[Results], run: Results, tolerance: float) -> list[Change]:
    """Each figure of ``run`` against the latest baseline that has it.

    A ratio may fall by ``tolerance`` of itself. A count may not rise at all.
    """
    changes: dict[tuple[str, ...], Change] = {}
    seen: set[tuple[str, str]] = set()
    for old in () if run.setting["short"] else baselines(history, run):
        superseded = set(seen)
        for ratio in tracked(old):
            part, before, now = (ratio.part, ratio.workload), ratio.of(old), ratio.of(run)
            races = {ratio.workload: run.epochs} if part[0] == "epochs" else getattr(run, part[0])
            ran = races.get(ratio.workload)
            if before is not None and ran and (part not in superseded or ratio.under in ran):
                seen.add(part)
                change = Change(str(ratio), before, now, _verdict(before, now, tolerance))
                changes.setdefault(ratio.subject, change)
    found = list(changes.values())
    alike = (old for old in reversed(history) if old.setting["short"] == run.setting["short"])
    counts = next((old.counts for old in alike if old.counts and run.counts), {})
    for name, count in counts.items():
        latest = run.counts.get(name)
        verdict = MISSING if latest is None else (SAME, WORSE, BETTER)[_sign(latest - count)]
        found.append(Change(name, count, latest, verdict))
    return found


def without_baseline(history: Sequence[Results], run: Results) -> list[str]:
    """The timed parts and contenders of ``run`` that no comparable run has."""

    def parts(run: Results) -> list[str]:
        grown = (f"{name}'s growth" for name in run.growth)
        own = (
            f"{label} on {name}"
            for name, race in run.races.items()
            for label in race
            if tables.timed(race, label) and label not in (*field.PEERS, "floor", field.OURS)
        )
        return [*run.races, *own, *grown, *["epochs"] * bool(run.epochs)]

    saved = {part for old in baselines(history, run) for part in parts(old)}
    return [] if run.setting["short"] else [part for part in parts(run) if part not in saved]


def _sign(number: int) -> int:
    return (number > 0) - (number < 0)


def _verdict(before: float, now: float | None, tolerance: float) -> str:
    if now is None:
        return MISSING
    if now < before * (1 - tolerance):
        return WORSE
    return BETTER if before < now * (1 - tolerance) else SAME


def table(changes: Sequence[Change]) -> str:
    def show(value: float | None) -> str:
        return "–" if value is None else f"{value:,}" if isinstance(value, int) else f"{value:.3g}"

    rows = ([each.name, show(each.before), show(each.now), each.verdict] for each in changes)
    return tables.markdown(["Figure", "Baseline", "Now", "Verdict"], rows)


def plot(runs: Sequence[Results], path: Path) -> None:
    """The history of the last run's setting: speed against the yardstick, and exact counts."""
    runs = [run for run in runs if run.setting == runs[-1].setting]
    figure, (speed, counts) = pictures.row(2)
    for name in dict.fromkeys(name for run in runs for name in run.races):
        races = [run.races.get(name, {}) for run in runs]
        guests = (label for race in races for label in race if ":" in label)  # module:name
        for label in dict.fromkeys([field.OURS, *guests]):
            found = [tables.ratio(x, tables.fastest_peer(x) or "floor", label) for x in races]
            legend = name if label == field.OURS else f"{name}, {label}"
            speed.plot([x or float("nan") for x in found], "o-", label=pictures.plain(legend))
    for name in dict.fromkeys(name for run in runs for name in run.counts):
        values = [run.counts.get(name, float("nan")) for run in runs]
        first = next(run.counts[name] for run in runs if name in run.counts)
        moved = any(abs(value - first) > 0 for value in values)
        style = {"label": name} if moved else {"color": "0.7"}
        counts.plot([(value + 1) / (first + 1) for value in values], ".-", **style)
    speed.set(title="Speed against the fastest peer, or else the floor", ylim=(0, None))
    counts.set(title="Exact counts against their first (grey: unchanged)")
    for axes in (speed, counts):
        labels = [pictures.plain(f"{run.date[:10]}\n{run.commit}") for run in runs]
        stride = -(-len(runs) // 6)
        axes.set_xticks(range(0, len(runs), stride), labels[::stride], fontsize=7)
        if axes.get_legend_handles_labels()[0]:
            axes.legend(fontsize=7)
    pictures.save(figure, path)
