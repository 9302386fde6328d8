"""A run as Markdown: the tables of docs/performance.md."""

from __future__ import annotations

import statistics
from typing import Any, Callable, Iterable, Sequence

from bench import field, floors
from bench.measure import ALL_GRADIENTS, GROWN, HALF, ONE_THREAD
from bench.results import Race, Results
from ipu_emulator.profiling.steps import about
from snnref.benchmarking import Timing, Workload, workload
from snnref.benchmarking.entry import TIMED

#: The least ratio to the fastest peer that the engine is tuned for.
TARGETS = {"dsnn": 3.5, "csnn": 4.0, "layer": 2.8, "sparse5": 4.5, "sparse1": 4.5}


def markdown(header: Sequence[Any], rows: Iterable[Sequence[Any]]) -> str:
    def line(cells: Sequence[Any]) -> str:
        texts = (" ".join(str(cell).split()).replace("|", "\\|") for cell in cells)
        return f"| {' | '.join(text.replace('<', '&lt;') for text in texts)} |"

    return "\n".join([line(header), "|---" * len(header) + "|", *map(line, rows)])


def figure(value: float) -> str:
    """Three significant digits, or every digit before the point."""
    return f"{value:,.0f}" if abs(value) >= 99.95 else f"{value:#.3g}"


def timed(race: Race, label: str) -> Timing | None:
    timing = race.get(label)
    return timing if timing and timing.status == TIMED else None


def fastest_peer(race: Race) -> str | None:
    present = [name for name in field.PEERS if timed(race, name)]
    return min(present, key=lambda name: race[name].seconds, default=None)


def ratio(race: Race, over: str | None, under: str, what: str = "seconds") -> float | None:
    pair = [getattr(timed(race, label or ""), what, None) for label in (over, under)]
    return pair[0] / pair[1] if pair[0] and pair[1] else None


def _times(value: float | None) -> str:
    return "–" if value is None else f"{value:.2f}x" if value < 10 else f"{value:.0f}x"


def _task(results: Results, name: str) -> Workload:
    return workload(name).short() if results.setting["short"] else workload(name)


def _by_workload(results: Results, title: str, rows: dict[str, Callable[[str, Race], str]]) -> str:
    cells = ([row, *(cell(*item) for item in results.races.items())] for row, cell in rows.items())
    return markdown([title, *results.races], (row for row in cells if set(row[1:]) != {"–"}))


def _by_contender(results: Results, show: Callable[[Timing], str]) -> dict[str, Any]:
    def cells(label: str) -> Callable[[str, Race], str]:
        return lambda _, race: (
            show(race[label]) if timed(race, label) else getattr(race.get(label), "status", "–")
        )

    labels = dict.fromkeys(label for race in results.races.values() for label in race)
    ordered = sorted(labels, key=lambda label: not label.startswith(field.OURS))
    return {label: cells(label) for label in ordered if label != floors.FLOOR}


def _speed(results: Results) -> str:
    def floor(name: str, race: Race) -> str:
        task = _task(results, name)
        if not timed(race, floors.FLOOR):
            return "–"
        unit = "GB/s" if task.network is None else "GFLOP/s"
        rate = floors.rate(task, race) / 1e9
        return f"{figure(floors.seconds(task, race) * 1e3)} at {rate:.0f} {unit}"

    rows = _by_contender(results, lambda timing: figure(timing.seconds * 1e3))
    return _by_workload(results, "Milliseconds a step", {**rows, "floor, if dense": floor})


def _ratios(results: Results) -> str:
    def faster(than: Callable[[Race], str | None], who: str = field.OURS) -> Any:
        return lambda _, race: _times(ratio(race, than(race), who))

    def target(name: str, race: Race) -> str:
        found = ratio(race, fastest_peer(race), ALL_GRADIENTS if name == "layer" else field.OURS)
        if found is None or results.setting["short"]:
            return "–"
        return f"{TARGETS[name]:g}x: {'met' if found >= TARGETS[name] else 'missed'}"

    def over_floor(name: str, race: Race) -> str:
        if not (timed(race, floors.FLOOR) and timed(race, field.OURS)):
            return "–"
        return _times(race[field.OURS].seconds / floors.seconds(_task(results, name), race))

    rows = {
        "**speed against the fastest peer**": faster(fastest_peer),
        "which is": lambda _, race: fastest_peer(race) or "–",
        "the same, with every gradient": faster(fastest_peer, ALL_GRADIENTS),
        "target": target,
        "speed against snnTorch's tutorial": faster(lambda _: field.TUTORIAL),
        "time against the floor": over_floor,
        f"{results.setting['threads']} threads' speed against one's": faster(lambda _: ONE_THREAD),
        "the same, by median steps": lambda _, x: _times(
            ratio(x, ONE_THREAD, field.OURS, "median")
        ),
        "fp16's speed against fp32's": faster(lambda _: field.OURS, HALF),
    }
    return _by_workload(results, "The Numba engine's", rows)


def _memory(results: Results) -> str:
    def show(timing: Timing) -> str:
        if timing.peak_bytes is None or timing.step_bytes is None:
            return "not measured"
        return f"{timing.peak_bytes / 2**20:,.0f} ({timing.step_bytes / 2**20:,.0f})"

    rows = _by_contender(results, show)
    rows.pop(ONE_THREAD, None)
    return _by_workload(results, "Peak MiB (beyond imports and inputs)", rows)


def _growth(results: Results) -> str:
    measures = {"time": "seconds", "median time": "median", "memory": "step_bytes"}
    rows = []
    for size in GROWN:
        for word, what in measures.items():
            found = (ratio(race, size, field.OURS, what) for race in results.growth.values())
            rows.append(
                [f"{word} at ten times the {size}", *(f"{x:.1f}x" if x else "–" for x in found)]
            )
    return markdown(["The Numba engine's", *results.growth], rows)


def epoch_speeds(results: Results) -> dict[str, float]:
    """The median samples a second of each backend that ran."""
    return {
        name: statistics.median(run["samples_per_second"] for run in runs)
        for name, runs in results.epochs.items()
        if runs
    }


def _epochs(results: Results) -> str:
    speeds, rows = epoch_speeds(results), []
    for name, runs in results.epochs.items():
        if runs:
            accuracy, lead = runs[0]["test_accuracy"], speeds[field.OURS] / speeds[name]
            rows.append([name, f"{speeds[name]:,.0f}", f"{accuracy:.1%}", _times(lead)])
        else:
            rows.append([name, "not installed", "–", "–"])
    header = ["`snnref train dsnn`", "Samples a second", "Test accuracy", "Numba's lead"]
    return markdown(header, rows)


def _counts(results: Results) -> str:
    graphs: dict[str, dict[str, str]] = {}
    for name, count in results.counts.items():
        graph, _, what = name.partition(": ")
        graphs.setdefault(graph, {})[what] = about(count) if "cycles" in what else f"{count:,}"
    rows = ([what, *(each[what] for each in graphs.values())] for what in [*graphs.values()][0])
    return markdown(["The emulator's count", *graphs], rows)


def heading(results: Results) -> str:
    setting = results.setting
    versions = ", ".join(f"{name} {version}" for name, version in results.versions.items())
    waiting = "" if setting["omp"] == "default" else f", OMP_WAIT_POLICY={setting['omp']}"
    text = f"{setting['cpu']}, {setting['threads']} threads{waiting}; {versions}."
    return text + " The short form: its times mean nothing." * setting["short"]


def report(results: Results) -> str:
    sections = [heading(results)]
    for present, tables in (
        (results.races, (_ratios, _speed, _memory)),
        (results.growth, (_growth,)),
        (results.epochs, (_epochs,)),
        (results.counts, (_counts,)),
    ):
        sections += [table(results) for table in tables if present]
    left_out = {
        f"- {timing.label} on {name}: {timing.status}: {timing.detail}": None
        for name, race in (*results.races.items(), *results.growth.items())
        for timing in race.values()
        if timing.status != TIMED
    }
    return "\n\n".join([*sections, *(["\n".join(left_out)] if left_out else [])])
