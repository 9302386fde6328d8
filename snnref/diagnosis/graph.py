"""Searching for the changes under which a graph's trace is legal.

The oracle is quick, so it orders the candidates by how near they come. Only the judge accepts one.
"""

from __future__ import annotations

import contextlib
import dataclasses
import math
from typing import Any, Iterable, Mapping, Tuple

import numpy as np

from snnref.diagnosis.graph_changes import Change, changes, conventions, strides
from snnref.judge.graph import at_their_sources, judge_graph, node_of
from snnref.judge.verdict import Judgement
from snnref.oracle.graph import run_graph
from snnref.spec import Numerics, UsageError
from snnref.spec.graph import Graph

Candidate = Tuple[Change, ...]

#: The work that a search may do, in steps of one small node.
THOROUGH, QUICK = 2_000_000, 400_000
#: How many of the nearest candidates are extended in each round, and for how many rounds.
_BEAM, _ROUNDS = 3, 6
#: How many wrong nodes are explained in turn.
_NODES = 4
#: A node costs as much again for each of so many values.
_VALUES = 1500


@dataclasses.dataclass(frozen=True)
class GraphDiagnosis:
    """Attributes:
    fits: the smallest sets of changes under which the trace passes. ``()`` is no change.
    undecided: other conventions under which the first fit holds too.
    doubt: why the trace is inconclusive, if nothing is violated and yet nothing fits.
    suspected: whether it took changes for nothing to be violated.
    partial: whether the search ran out of work before it had tried each single change.
    """

    fits: tuple[Candidate, ...] = ()
    undecided: tuple[str, ...] = ()
    doubt: str = ""
    suspected: bool = False
    partial: bool = False

    def sentences(self, graph: Graph) -> list[str]:
        if not self.fits:
            cut = "; the trace is so large that only some were tried" if self.partial else ""
            return [self.doubt or f"no known convention or misreading explains the trace{cut}"]
        lines = [f"fits {graph.name}{described(fit, graph)}" for fit in self.fits]
        if self.undecided:
            lines.append(f"the trace cannot tell that from {', '.join(self.undecided)}")
        return lines

    def as_json(self, graph: Graph) -> dict[str, Any]:
        fits = [
            {
                "conventions": dict(_applied(graph, fit).conventions),
                "misreadings": [change.words for change in fit if change.misreads],
            }
            for fit in self.fits
        ]
        return {"fits": fits, "undecided": self.undecided, "partial": self.partial}


def described(fit: Candidate, graph: Graph) -> str:
    """As in " with reset=subtract, if r is ignored"."""
    chosen = ", ".join(f"{k}={v}" for k, v in _applied(graph, fit).conventions.items())
    misread = " and ".join(change.words for change in fit if change.misreads)
    words = (f" with {chosen}" if chosen else "") + (f", if {misread}" if misread else "")
    return words or " with the default conventions"


def diagnose_graph(
    graph: Graph,
    trace: Mapping[str, Any],
    numerics: Numerics,
    work: int = THOROUGH,
    undecided: bool = True,
) -> GraphDiagnosis:
    """Explains the first wrong node on an excerpt, and then the next, until the whole passes."""
    whole = _Trial(graph, trace, numerics, work)
    so_far: Candidate = ()
    fits, found = [so_far], judge_graph(graph, trace, numerics).judgement
    excerpt = whole if found.violations else _excerpt(whole, found)
    for _ in range(_NODES):
        if not found.violations:
            break
        wrong = node_of(found.violations[0].output)
        excerpt = _excerpt(whole, found)
        fits = excerpt.search(so_far, strides(graph, changes(graph, wrong)))
        whole.work = excerpt.work
        if not fits:
            return GraphDiagnosis(partial=excerpt.partial)
        so_far = next((fit for fit in fits if whole.passes(fit)), fits[0])
        found = whole.verdict(so_far)
    if found.violations:
        return GraphDiagnosis()
    if not found:
        doubt = f"nothing contradicts {graph.name}{described(so_far, graph)}, but that is {found}"
        return GraphDiagnosis(doubt=doubt, suspected=bool(so_far))
    best = whole.smallest(so_far)
    others = [fit for fit in fits if _cost(fit) == _cost(best) and _key(fit) != _key(best)]
    others = [fit for fit in others if _narrow(fit) <= _narrow(best)][:3]
    open_ = whole.undecided(best, excerpt) if undecided else ()
    return GraphDiagnosis((best, *filter(whole.passes, others)), open_)


def _key(candidate: Candidate) -> frozenset[str]:
    return frozenset(change.words for change in candidate)


def _cost(candidate: Candidate) -> tuple[int, int]:
    return len(candidate), sum(change.misreads for change in candidate)


def _narrow(candidate: Candidate) -> int:
    """How many of its changes are confined to a node or an edge, and need not be."""
    return sum("." in c.words.partition("=")[0] or c.words.startswith("in ") for c in candidate)


def _applied(graph: Graph, candidate: Candidate) -> Graph:
    for change in sorted(candidate, key=lambda change: (change.slot != "dt", "." in change.slot)):
        graph = change.apply(graph)
    return graph


def _excerpt(whole: _Trial, found: Judgement) -> _Trial:
    """The first wrong node and its sources, around the wrong sample, to soon after the step."""
    graph, trace = whole.graph, whole.trace
    kept, step, sample = set(graph.nodes), 0, 0
    if found.violations:
        step, sample = found.violations[0].index[:2]
        wrong = node_of(found.violations[0].output)
        if wrong in {graph.arrays[label][0] for label in trace}:  # and not only its Output
            kept = graph.upstream([wrong, *graph.inputs])
    size = sum(math.prod(graph.shapes[name][1]) for name in kept)
    steps, samples = step + (1000 if size < _VALUES else 32), max(_VALUES // size, 1)
    first = max(sample - samples + 1, 0)
    cut = {k: v[:steps, first : first + samples] for k, v in trace.items()}
    cut = {label: array for label, array in cut.items() if graph.arrays[label][0] in kept}
    return _Trial(graph, cut, whole.numerics, whole.work)


class _Trial:
    """One trace, on which candidates are tried. ``work`` is what is left."""

    def __init__(self, graph: Graph, trace: Mapping[str, Any], numerics: Numerics, work: int):
        self.graph, self.numerics, self.work, self.partial = graph, numerics, work, False
        records = graph.split(trace)
        self.trace = {k: records[graph.arrays[k][0]][graph.arrays[k][1]] for k in trace}
        steps, batch = records[graph.inputs[0]]["x"].shape[:2]
        sizes = (math.prod(graph.shapes[name][1]) for name in graph.upstream(records))
        self.cost = steps * sum(1 + batch * size // _VALUES for size in sizes)
        self.distances: dict[frozenset[str], float] = {}
        self.verdicts: dict[frozenset[str], Judgement] = {}

    def verdict(self, candidate: Candidate) -> Judgement:
        if _key(candidate) not in self.verdicts:
            found = judge_graph(_applied(self.graph, candidate), self.trace, self.numerics)
            self.verdicts[_key(candidate)] = found.judgement
        return self.verdicts[_key(candidate)]

    def is_legal(self, candidate: Candidate) -> bool:
        return self.distance(candidate) < math.inf and not self.verdict(candidate).violations

    def passes(self, candidate: Candidate) -> bool:
        return self.is_legal(candidate) and bool(self.verdict(candidate))

    def distance(self, candidate: Candidate) -> float:
        """Zero if the oracle gives the records, and infinite if the changes make no graph."""
        if _key(candidate) not in self.distances:
            self.distances[_key(candidate)] = math.inf
            with contextlib.suppress(UsageError):
                graph = _applied(self.graph, candidate)
                records = at_their_sources(graph, graph.split(self.trace))
                wanted = [name for name in records if name not in graph.inputs]
                self.work -= self.cost
                found = run_graph(graph, records, wanted)
                self.distances[_key(candidate)] = sum(
                    self._apart(array, found[name][what], what)
                    for name in wanted
                    for what, array in records[name].items()
                )
        return self.distances[_key(candidate)]

    def _apart(self, record: np.ndarray, found: np.ndarray, what: str) -> float:
        """Small if few values differ, if they differ little, and if they begin to differ late."""
        with np.errstate(all="ignore"):
            record = record.astype(np.float64)
            error = np.nan_to_num(abs(record - found), nan=1e9, posinf=1e9)
            size = np.nan_to_num(abs(record), nan=0, posinf=0)
            if what == "spikes":
                share = np.minimum(error, 1).sum() / (1 + np.minimum(size + abs(found), 2).sum())
            else:
                noise = 2.0 ** (4 - self.numerics.format.precision) * (size + size.mean() + 1e-30)
                error = np.log(np.maximum(error / noise, 1)) / self.numerics.format.precision
                share = error.mean()
        wrong = error.reshape(len(error), -1).any(1)
        return float(
            np.nan_to_num(share, nan=1) + 0.25 * wrong.any() * (1 - wrong.argmax() / len(wrong))
        )

    def search(self, start: Candidate, offered: list[Candidate]) -> list[Candidate]:
        """The legal candidates of the first round that has any, the simplest first."""
        pool = {_key(start): start}
        extended: set[frozenset[str]] = set()
        for round_ in range(_ROUNDS):
            waiting = sorted((c for k, c in pool.items() if k not in extended), key=self._order)
            # A change that alters nothing is no step towards a fit.
            distinct = list({self.distance(each): each for each in reversed(waiting)}.values())
            new = []
            for base in distinct[::-1][:_BEAM]:
                extended.update(_key(c) for c in waiting if self.distance(c) == self.distance(base))
                for stride in offered:
                    slots = {change.slot for change in stride}
                    candidate = (*(each for each in base if each.slot not in slots), *stride)
                    if self.work <= 0:
                        self.partial = not round_
                    elif _key(candidate) not in pool and self.distance(candidate) < math.inf:
                        pool[_key(candidate)] = candidate
                        new.append(candidate)
            ranked = sorted(new, key=self._order)
            near = [each for each in ranked[:8] if not self.distance(each)] or ranked[:2]
            fits = {_key(fit): fit for fit in map(self.smallest, filter(self.is_legal, near))}
            if fits or not new:
                return sorted(fits.values(), key=_cost)
        return []

    def _order(self, candidate: Candidate) -> tuple[float, ...]:
        return self.distance(candidate), *_cost(candidate)

    def smallest(self, fit: Candidate) -> Candidate:
        """Without the changes that it does not need."""
        for change in reversed(fit):
            rest = tuple(each for each in fit if each is not change)
            if self.distance(rest) <= self.distance(fit) and self.is_legal(rest):
                fit = rest if self.verdict(rest) or not self.verdict(fit) else fit
        return fit

    def undecided(self, fit: Candidate, excerpt: _Trial) -> tuple[str, ...]:
        """The single conventions that would change nothing that the trace shows."""

        def alike(trial: _Trial, among: Iterable[Change]) -> list[Change]:
            others = ((each, (*(c for c in fit if c.slot != each.slot), each)) for each in among)
            return [each for each, other in others if trial.distance(other) == trial.distance(fit)]

        fitted = _applied(self.graph, fit)
        offered = [each for each in conventions(fitted) if _matters(fitted, each, self.trace)]
        return tuple(change.words for change in alike(self, alike(excerpt, offered)))


def _matters(graph: Graph, change: Change, labels: Iterable[str]) -> bool:
    """Whether the graph and its trace have anything for a convention to act on."""
    nodes = list(graph.nodes.values())

    def holds(field: str) -> bool:
        return any(np.any(node.values.get(field, 0)) for node in nodes)

    needs = {
        "decay": holds("tau") or holds("tau_mem"),
        "drive": holds("tau") or holds("tau_mem"),
        "order": holds("tau_syn"),
        "bias_at": holds("tau_syn") and holds("bias"),
        "start": change.words == "start=zero" or holds(change.words.partition("=")[2]),
        "feedback": holds("bias") and bool(graph.closing),
        "weights": holds("weight"),
        "delay": True,
        "reset_at": change.words != "reset_at=twice" or graph.choice("reset") == "subtract",
        **dict.fromkeys(("report", "units"), any(label.endswith(".v") for label in labels)),
    }
    return needs.get(change.slot, any(node.fires for node in nodes))
