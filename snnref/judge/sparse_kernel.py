"""Judging the outputs of a single sparse kernel.

Sums over a list are held to the bounds of a dot product, lists go to ``judge_lists``, and whatever
involves a neuron's equations goes to :func:`snnref.judge_trace`.
"""

from __future__ import annotations

import dataclasses
from typing import Any, Mapping

import numpy as np

from snnref.cases.sparse_kernel import Case
from snnref.judge import Judgement, Violation, judge_trace
from snnref.judge.arithmetic import Ball, Matrix, Rounded, Terms
from snnref.judge.compare import Scorer
from snnref.judge.network_lists import judge_lists
from snnref.judge.verdict import Coverage
from snnref.spec import Neuron, Numerics
from snnref.spec.sparse_kernel import AXES, SparseKernel
from snnref.spec.sparse_lists import SpikeLists
from snnref.spec.vocabulary import inputs_of

_WORDS = {"batch": "sample", "neurons": "neuron", "inputs": "input", "capacity": "slot"}


def _whole(values: np.ndarray) -> np.ndarray:
    """Indices and counts may be held in floats. One that is no whole number becomes -1."""
    return np.where((values == np.rint(values)) & (abs(values) < 2**53), values, -1).astype(
        np.int64
    )


class _Trial:
    """One case, what the kernel gave for it, and what has been found."""

    def __init__(
        self,
        kernel: SparseKernel,
        neuron: Neuron,
        numerics: Numerics,
        case: Case,
        outputs: Mapping[str, np.ndarray],
    ) -> None:
        self.kernel, self.neuron, self.case, self.outputs = kernel, neuron, case, outputs
        self.numerics, self.rounded = numerics, Rounded(numerics)
        self.violations: list[Violation] = []
        self.coverage: dict[str, Coverage] = {}

    def fires(self, v: np.ndarray) -> np.ndarray:
        threshold = self.case["threshold"]
        return v >= threshold if self.neuron.tie == "ge" else v > threshold

    def used(self, end: str) -> np.ndarray:
        """Which slots lie before ``count`` or ``listed``."""
        return np.arange(self.case["capacity"]) < self.case[end][:, None]

    def scattered(self, slots: np.ndarray) -> np.ndarray:
        """A value for each slot, as one for each neuron that a list can name."""
        dense = np.zeros((self.case["batch"], self.case["universe"]))
        np.put_along_axis(dense, self.case["indices"], slots, 1)
        return dense

    def own(self, dense: np.ndarray) -> np.ndarray:
        return dense[:, self.case["first"] :][:, : self.case["neurons"]]

    def report(self, violation: Violation, name: str) -> None:
        detail = violation.detail or str(violation)[len(violation.output) + 1 :]
        detail = detail.replace("step 0, ", "")
        self.violations.append(dataclasses.replace(violation, output=name, detail=detail))

    def compare(self, name: str, allowed: Ball, judged: Any = True) -> None:
        value, c, r = (
            np.where(judged, array, 0) for array in (self.outputs[name], allowed.c, allowed.radius)
        )
        scorer = Scorer({"v": value}, self.numerics, ())
        scorer.value("v", tuple(slice(0, n) for n in value.shape), Ball(c, r))
        self.coverage[name] = scorer.coverage["v"]
        for found in scorer.first.values():
            place = ", ".join(f"{_WORDS[axis]} {k}" for axis, k in zip(AXES[name], found.index))
            interval = f"the allowed interval is [{found.low:.9g}, {found.high:.9g}]"
            detail = f"at {place} is {found.value:.9g}; {interval}"
            self.report(dataclasses.replace(found, detail=detail), name)

    def total(self, name: str, terms: Terms, judged: Any = True) -> None:
        earlier = [self.rounded.given(self.case[f"+{name}"])] if name in self.kernel.added else []
        self.compare(name, self.rounded.sum([*terms, *earlier]), judged)

    def dot(self, vector: Ball, matrix: Ball, binary: bool) -> Terms:
        return self.rounded.dot(vector, Matrix(matrix), binary)

    def adjoint(self) -> Ball:
        """``d_x`` times the gain."""
        d_x, gain = (self.rounded.given(self.case[name]) for name in ("d_x", "gain"))
        return d_x if (gain.c == 1).all() else self.rounded.product(d_x, gain)

    def x(self) -> None:
        heard, weights = self.scattered(self.used("count")), self.case["weights"].T
        self.total("x", self.dot(Ball(heard), self.rounded.given(weights), True))

    def grad_weights(self) -> None:
        [sums] = self.dot(Ball(self.scattered(self.used("count")).T), self.adjoint(), True)
        assert sums.depth is not None
        self.total("grad_weights", [Ball(sums.c.T, sums.radius.T, sums.depth.T)])

    def grad_slots(self) -> None:
        if "weights" in self.kernel.takes:
            [dense] = self.dot(self.adjoint(), self.rounded.given(self.case["weights"]), False)
        else:
            first = self.case["first"]
            dense = self.rounded.given(np.pad(self.case["d_spikes"], ((0, 0), (first, first))))
        c, r, depth = (
            np.take_along_axis(np.broadcast_to(array, dense.c.shape), self.case["indices"], 1)
            for array in (dense.c, dense.radius, 0.0 if dense.depth is None else dense.depth)
        )
        self.total("grad_slots", [Ball(c, r, depth)], self.used("listed"))

    def replay(self, neuron: Neuron, trace: Case, names: Mapping[str, str]) -> None:
        """Judge one step of a dense layer, whose outputs in ``names`` are the kernel's."""
        for name in names:
            trace[name] = trace[name].astype(self.numerics.dtype)
        found = judge_trace(neuron, trace, self.numerics)
        for violation in found.violations:
            self.report(violation, names.get(violation.output, violation.output))
        self.coverage.update({names[k]: seen for k, seen in found.outputs.items() if k in names})

    def v(self) -> None:
        """The list's neurons join the layer, idle, and its weights become recurrent ones."""
        case, takes, size = self.case, self.kernel.takes, self.case["neurons"]
        neuron = dataclasses.replace(self.neuron, recurrence="full")
        before = {name: case[name] * (name in takes) for name in ("v0", "i0", "spikes0")}
        if "spikes0" not in takes and neuron.report == "pre":
            before["spikes0"] = self.fires(before["v0"])
        after = {"spikes": self.fires(self.outputs["v"]), **self.outputs}
        values = {**case, **before, "x": np.zeros((1, case["batch"], size))}
        names = [name for name in inputs_of(neuron) if name in values and name[:2] != "d_"]
        values.update({name: after[name][None] for name in ("spikes", "v", "i") if name in after})
        names += [name for name in ("spikes", "v", "i") if name in after]
        trace = {}
        for name in names:
            trace[name] = np.zeros((*values[name].shape[:-1], size + case["inputs"]))
            trace[name][..., :size] = values[name]
        trace["spikes"][..., size:] = neuron.tie == "ge"  # their potential and threshold are 0
        trace["spikes0"][:, size:] = self.scattered(self.used("count"))
        trace["recurrent"] = np.pad(case["weights"], ((0, case["inputs"]), (size, 0)))
        self.replay(
            neuron, trace, {name: name for name in self.outputs if name in trace.keys() - {"x"}}
        )

    def grad_v(self) -> None:
        """A neuron with no memory and no reset has just the surrogate for a gradient."""
        plain = Neuron(tie=self.neuron.tie, reset="none")
        neuron = dataclasses.replace(
            plain, surrogate=self.neuron.surrogate, slope=self.neuron.slope
        )
        v, arriving = self.case["v"], self.case["d_slots"] * self.used("listed")
        sequences = {
            "x": v,
            "v": v,
            "spikes": self.fires(v) * 1.0,
            "grad_x": self.outputs["grad_v"],
        }
        sequences["d_spikes"] = self.own(self.scattered(arriving))
        if "grad_v" in self.kernel.added:
            sequences["d_v"] = self.case["+grad_v"]
        trace = {name: array[None] for name, array in sequences.items()}
        trace.update(beta=np.zeros(()), threshold=self.case["threshold"])
        self.replay(neuron, trace, {"grad_x": "grad_v"})

    def marks(self) -> tuple[np.ndarray, np.ndarray]:
        """The neurons that fire, and the others that are over the second threshold."""
        if "v" in self.kernel.takes:
            fired = self.fires(self.case["v"])
        elif "indices" in self.kernel.takes:
            fired = self.own(self.scattered(self.used("count"))) > 0
        else:
            fired = self.case["spikes"] > 0
        return fired, ~fired & (self.case["v"] > self.case["level"])

    def spikes(self) -> None:
        if "v" not in self.outputs:
            self.compare("spikes", Ball(self.marks()[0] * 1.0))

    def near(self) -> None:
        v = self.outputs.get("v", self.case["v"])
        self.compare("near", Ball(~self.fires(v) * (v > self.case["level"]) * 1.0))

    def indices(self, survivors: str) -> None:
        case, outputs, (fired, near) = self.case, self.outputs, self.marks()
        count = outputs["counts"][:, 0] if "counts" in outputs else outputs["count"]
        listed = outputs["counts"][:, 1] if "counts" in outputs else outputs.get("listed", count)
        indices, second = outputs["indices"] - case["first"], {"counts", "listed", "near_indices"}
        if "count" in outputs and not np.array_equal(count, outputs["count"]):
            self.report(Violation("list", detail="differs from the first of counts"), "count")
        if "near_indices" in outputs:
            indices, listed = self._joined(indices, count, near)
        ends = np.stack([count, listed], 1)
        totals = np.stack([fired.sum(1), near.sum(1) * bool(second & outputs.keys())], 1)
        dropped = np.maximum(totals - np.diff(_whole(ends), prepend=0), 0)
        lists = SpikeLists(
            _whole(indices)[None], _whole(ends)[None], dropped[None], case["neurons"]
        )
        self.coverage["indices"] = Coverage(elements=fired.size, exact=fired.size)
        if flaw := lists.flaw():
            offset = f" (less first, {case['first']})" if case["first"] else ""
            self.report(Violation("list", detail=flaw[1] + offset), flaw[0])
            return
        level = case["level"] if second & outputs.keys() else np.inf
        for found in judge_lists(lists, fired[None], case["v"][None], level, "lowest"):
            if found.output != "dropped" and (
                survivors == "lowest" or "survives" not in found.detail
            ):
                self.report(found, found.output)

    def _joined(self, indices: np.ndarray, count: np.ndarray, near: np.ndarray) -> Any:
        """One list: the spikes, then what fits of the second list, with any wrong entry first."""
        indices, listed, capacity = indices.copy(), count.copy(), self.case["capacity"]
        rows = zip(self.outputs["near_indices"] - self.case["first"], self.outputs["near_count"])
        for sample, (row, length) in enumerate(rows):
            if length not in range(capacity + 1):
                listed[sample] = count[sample] + length
            elif count[sample] in range(capacity + 1):
                entries, start = np.sort(row[: int(length)]), int(count[sample])
                right = np.isin(entries, np.flatnonzero(near[sample]))
                entries = entries[right.argsort(kind="stable")][: capacity - start]
                indices[sample, start : start + len(entries)] = entries
                listed[sample] = start + len(entries)
        return indices, listed


def _one_list(parts: np.ndarray, counts: np.ndarray) -> dict[str, np.ndarray]:
    """Each sample's parts with the gaps closed. A count that cannot be right stays wrong."""
    used = (np.arange(parts.shape[2]) < counts[..., None]).reshape(len(parts), -1)
    order = (~used).argsort(1, kind="stable")
    possible = np.isin(counts, np.arange(parts.shape[2] + 1)).all(1)
    indices = np.take_along_axis(parts.reshape(used.shape), order, 1)
    return {"indices": indices, "count": np.where(possible, used.sum(1), -1)}


def judge_kernel(
    kernel: SparseKernel,
    case: Case,
    outputs: Mapping[str, np.ndarray],
    neuron: Neuron,
    numerics: Numerics,
    survivors: str,
) -> Judgement:
    """Ask whether ``outputs``, in float64, are a legal result of ``case``."""
    if "part_indices" in outputs:
        outputs = {**outputs, **_one_list(outputs["part_indices"], outputs["part_counts"])}
    trial = _Trial(kernel, neuron, numerics, case, outputs)
    with np.errstate(all="ignore"):
        for name in ("x", "v", "spikes", "near", "grad_v", "grad_slots", "grad_weights"):
            if name in outputs:
                getattr(trial, name)()
        if "indices" in outputs:
            trial.indices(survivors)
    return Judgement(tuple(trial.violations), trial.coverage)
