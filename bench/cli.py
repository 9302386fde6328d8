"""The benchmarks' commands. docs/benchmarks.md is the manual.

Exit status: 0 done; 1 a wrong result or a regression; 2 bad usage; 3 nothing to compare with.
"""

from __future__ import annotations

import argparse
import dataclasses
import os
import sys
from pathlib import Path
from typing import Any, Sequence

from bench import field, pictures, results, tables, tracking
from bench.measure import PARTS, Plan, measure
from bench.paper import power, quoted, study
from bench.paper.experiments import EXPERIMENTS
from snnref import UsageError
from snnref._files import atomic_write
from snnref.benchmarking import WORKLOADS, jobs, machine, workload
from snnref.benchmarking.entry import TIMED, WRONG, Wrong
from snnref.data import folder
from snnref.spec import Unavailable

HISTORY = Path(__file__).with_name("history.json")
CONTENDERS = ("emulator", *field.PEERS)


def _count(text: str) -> int:
    if not text.isdecimal() or not 0 < len(text) < 7 or not int(text):
        raise argparse.ArgumentTypeError(f"a whole number from 1 to 999999, not {text!r}")
    return int(text)


def _share(text: str) -> float:
    if not 0 <= float(text) < 1:
        raise argparse.ArgumentTypeError(f"a share from 0 to below 1, not {text!r}")
    return float(text)


def _picture(text: str) -> Path:
    if Path(text).suffix.lower() not in pictures.SUFFIXES:
        raise argparse.ArgumentTypeError(f"a plot is {', '.join(pictures.SUFFIXES)}, not {text!r}")
    return Path(text)


def _parser() -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser("python -m bench", description=__doc__)
    commands = parser.add_subparsers(required=True, metavar="COMMAND")
    for action in (run, save, compare, forms, paper):
        command = commands.add_parser(action.__name__, help=action.__doc__)
        command.set_defaults(action=action)
        add = command.add_argument
        add("--threads", type=_count, default=len(machine.processors()), help="(%(default)s)")
        add("--rounds", type=_count, default=5, help="(%(default)s)")
        add("--short", action="store_true", help="small sizes, for correctness only")
        if action is not forms:
            add("--data", type=Path, metavar="DIR", help="also train on this data set")
        if action is paper:
            add("experiments", nargs="+", choices=[*EXPERIMENTS, "all"])
            add("--backend", action="append", help="a trainer or a peer (numba); repeatable")
            add("--device", default="cpu", help="for the peers that use torch, such as cuda:0")
            add("--epochs", type=_count, default=5, help="for accuracy (%(default)s)")
            add("--meter", choices=power.METERS, help="(that of the backend's hardware)")
            add("--out", type=Path, default=Path("build/paper"), help="(%(default)s)")
            continue
        add("workloads", nargs="*", metavar="WORKLOAD", help=f"of {', '.join(WORKLOADS)} (all)")
        default = field.PEERS if action is forms else CONTENDERS
        add("--against", nargs="*", default=default, metavar="NAME", help=f"({', '.join(default)})")
        if action is not forms:
            add("--parts", nargs="*", choices=PARTS, default=PARTS, help="(all)")
            add("--json", type=Path, metavar="FILE", help="keep the run's figures")
            add("--from", dest="source", type=Path, metavar="FILE", help="reuse a --json file")
        if action in (save, compare):
            add(
                "--history", type=Path, default=HISTORY, metavar="FILE", help="(bench/history.json)"
            )
            add("--plot", type=_picture, default=Path("build/history.png"), help="(%(default)s)")
        if action is compare:
            add("--tolerance", type=_share, default=0.2, help="how far a ratio may fall (0.2)")
    return parser


def _plan(options: argparse.Namespace, **more: Any) -> Plan:
    names = [workload(name).name for name in dict.fromkeys(options.workloads or WORKLOADS)]
    return Plan(names, options.against, options.threads, options.rounds, options.short, **more)


def _results(options: argparse.Namespace) -> results.Results:
    if options.source and options.json:
        raise UsageError("--json keeps a new run, and --from makes none")
    if not (options.source or options.parts or options.data):
        raise UsageError("there is nothing to run: give --parts some values, or --data")
    if options.source:
        return results.read(options.source)[-1]
    history = getattr(options, "history", HISTORY)
    if options.json and options.json.resolve() == history.resolve():
        raise UsageError(f"--json would replace the history in {history}: use `save` to add to it")
    if options.data:
        folder.identify(options.data)
    found = measure(_plan(options, parts=options.parts, data=options.data))
    if options.json:
        results.write(options.json, [found])
    return found


def run(options: argparse.Namespace) -> int:
    """race the workloads, and print the tables of docs/performance.md"""
    found = _results(options)
    print(tables.report(found))
    return int(bool(found.wrong()))


def save(options: argparse.Namespace) -> int:
    """run, and add the run to the history as the new baseline"""
    history = results.read(options.history) if os.path.lexists(options.history) else []
    found = _results(options)
    print(tables.report(found))
    if found.wrong():
        raise Wrong("a run with a wrong result is not saved")
    results.write(options.history, [*history, found])
    print(f"\nSaved as run {len(history) + 1} of {options.history}.")
    tracking.plot([*history, found], options.plot)
    print(f"The history is in {options.plot}.")
    return 0


def compare(options: argparse.Namespace) -> int:
    """run, and fail if a ratio has fallen or an exact count has risen since the baseline"""
    history = results.read(options.history)
    found = _results(options)
    changes = tracking.compare(history, found, options.tolerance)
    tracking.plot([*history, found], options.plot)
    print(tracking.table(changes), *found.wrong(), f"The history is in {options.plot}.", sep="\n\n")
    verdicts = {change.verdict for change in changes}
    if found.wrong() or tracking.WORSE in verdicts:
        return 1
    unmatched = tracking.without_baseline(history, found)
    if unmatched:
        setting = "{cpu}, {threads} threads and OMP_WAIT_POLICY {omp}".format(**found.setting)
        print(f"\nNo baseline on {setting} has {'; '.join(unmatched)}: use `save` first.")
    elif not verdicts:
        print("\nNothing was compared: the short form has only counts, and they need a baseline.")
    return 3 if unmatched or not verdicts or tracking.MISSING in verdicts else 0


def forms(options: argparse.Namespace) -> int:
    """race each peer's forms against each other, to find its best"""
    plan, status = _plan(options), 0
    for name in set(plan.contenders).difference(field.PEERS):
        raise UsageError(f"{name} is not one of the peers, {', '.join(field.PEERS)}")
    for task in map(plan.task, plan.workloads):
        rows = []
        for name in (name for name in field.peers(task) if name in plan.contenders):
            each = [field.peer(name, task, form) for form in field.forms(name, task)]
            race = plan.race(task, (dataclasses.replace(x, label=str(x.form)) for x in each))
            for entry, timing in zip(each, race.values()):
                time = (
                    tables.figure(timing.seconds * 1e3) if timing.status == TIMED else timing.status
                )
                rows.append([name, timing.label, time, "used" * (entry == field.peer(name, task))])
                status |= timing.status == WRONG
        print(
            tables.markdown([task.name, "Form", "Milliseconds", ""], rows), end="\n\n", flush=True
        )
    return status


def paper(options: argparse.Namespace) -> int:
    """repeat the experiments of Sun et al. on any backends, with a table and a plot for each"""
    backends, status = list(dict.fromkeys(options.backend or [field.OURS])), 0
    if options.device != "cpu" and not {*backends} & {*field.PEERS} - {field.JAX}:
        raise UsageError("--device is for the peers that use torch, such as --backend snntorch")
    if "ipu" in backends:
        os.environ.setdefault("GCDA_MONITOR", "1")  # or gc-monitor shows no power
    if options.data:
        folder.identify(options.data)
    for name in backends:
        try:
            jobs.load(field.entry(name, workload("dsnn")), workload("dsnn"))
        except Unavailable as error:
            raise UsageError(f"backend {name} cannot run: {error}") from None
    if not options.short:
        machine.keep_pages()
    fields = {key: getattr(options, key) for key in ("short", "device", "data", "epochs", "meter")}
    for name in EXPERIMENTS if "all" in options.experiments else options.experiments:
        subject = study.Study(backends, options.threads, options.rounds, **fields)
        panels = EXPERIMENTS[name](subject)
        caption = subject.caption()
        sections = [f"## {name}", caption, *(panel.table() for panel in panels)]
        sections += [*dict.fromkeys(subject.remarks), quoted.HEADING, quoted.QUOTED[name]]
        text = "\n\n".join(sections) + "\n"
        print(text, flush=True)
        with atomic_write(options.out / f"{name}.md") as stream:
            stream.write(text.encode())
        study.plot(panels, caption, options.out / f"{name}.png")
        status |= subject.wrong
    return status


def main(arguments: Sequence[str] | None = None) -> int:
    options = _parser().parse_args(arguments)
    field.cache_compilers()
    try:
        return int(options.action(options))
    except (UsageError, Wrong) as error:
        print(f"bench: {error}", file=sys.stderr)
        return 2 if isinstance(error, UsageError) else 1
    except KeyboardInterrupt:
        return 130
