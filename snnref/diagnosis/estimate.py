"""A quick prediction in fp64 of a corner of the witness. It screens and fits, and never decides.

Like the judge, it predicts each step from the recorded step before it. A value is [T, B, N], or
[P, T, B, N] where P alternatives are tried at once.
"""

from __future__ import annotations

from typing import Any, Dict, Iterable, Iterator, Mapping

import numpy as np

from snnref.diagnosis.candidate import NOTHING, Candidate, Trace
from snnref.diagnosis.inquiry import Exhausted, Inquiry
from snnref.spec import UsageError
from snnref.tracing import graph
from snnref.tracing.eager import MEANINGS
from snnref.tracing.graph import Node, leaf
from snnref.tracing.model import Model, total_at

Array = np.ndarray
Values = Dict[Node, Any]
#: A residual above this many bounds is a miss.
_MISS = 16
_MARGIN = "the margin"
#: The most values in one array. A search that needs more has reached its limit.
_LARGEST = 1 << 22


def alternatives(nodes: Iterable[Node]) -> Node:
    """A node that is each of these in turn."""
    return Node("alternatives", tuple(nodes), None)


def _stack(_: Any, *values: Any) -> Array:
    stack = np.empty((len(values), *np.broadcast_shapes((1, 1, 1), *map(np.shape, values))))
    if stack.size > _LARGEST:
        raise Exhausted
    for position, value in enumerate(values):
        stack[position] = value
    return stack


def _dot(transposed: bool, matrix: Array, vector: Array) -> Array:
    vector = vector + np.zeros((1, 1, len(matrix)))
    return vector @ (matrix if transposed else matrix.T)


def _outer(_: Any, rows: Array, columns: Array) -> Array:
    rows, columns = np.broadcast_arrays(rows, columns)
    if rows.size // rows.shape[-2] * rows.shape[-1] > _LARGEST:
        raise Exhausted
    return rows.swapaxes(-1, -2) @ columns


_MEANINGS: dict[str, Any] = {**MEANINGS, "alternatives": _stack, "dot": _dot, "outer": _outer}


class Corner:
    """The few steps, samples and neurons of the witness that show its fault best."""

    def __init__(self, inquiry: Inquiry, most: int) -> None:
        names, focus, trace = inquiry.names, inquiry.focus, inquiry.witness
        self.names, self.shape = names, trace["x"].shape
        steps, batch, size = self.shape
        axes, wrong = names.axes(focus), inquiry.seen.wrong[focus]
        summed = wrong.ndim < 2 or axes == "NN"
        whole = wrong.size == 1 and summed
        wrong = np.broadcast_to(wrong.any(0) if axes == "NN" else wrong, self.shape)

        at = np.flatnonzero(wrong.any((1, 2)))
        length = max(most // min(batch * size, 24), 4)
        recorded = all(name in trace for name in inquiry.model.carried)
        if not inquiry.backward:
            first = max(min(at[0] - 1, steps - length), 0) if recorded else 0
            self.steps = slice(first, min(max(first + length, at[0] + 2), steps))
        elif axes == "TBN" and recorded:
            self.steps = slice(max(at[-1] + 1 - length, 0), steps)
        else:
            self.steps = slice(0, steps)
        wrong = wrong[self.steps]
        lanes = max(most // len(wrong), 6)
        wanted = size if names.matrices or whole else max(lanes // (batch if summed else 2), 4)
        self.neurons = _chosen(wrong.sum((0, 1)), wanted)
        wanted = batch if summed else max(lanes // len(self.neurons), 1)
        self.samples = _chosen(wrong[:, :, self.neurons].sum((0, 2)), wanted)

    def of(self, trace: Mapping[str, Array]) -> Trace:
        """Without the gradients that depend on what is cut away."""
        first, found = self.steps.start, {}
        summable = not first and len(self.samples) == self.shape[1]
        for name, array in trace.items():
            axes = self.names.axes(name) if name in self.names.known_outputs else ""
            single = array.size == 1 and array.ndim < 2
            if axes not in ("", "TBN") and (first or (not summable and (single or axes != "BN"))):
                continue
            if axes and single and len(self.neurons) < self.shape[2]:
                continue
            if array.ndim == 3:
                array = array[self.steps][:, self.samples][:, :, self.neurons]
            elif array.ndim == 2 and self.names.axes(name) == "BN":
                array = array[self.samples][:, self.neurons]
            elif array.ndim == 1 and not single:
                array = array[self.neurons]
            found[name] = array.astype(np.float64)
        for state in (state for state in self.names.states if first and state in trace):
            last = trace[state][first - 1]
            found[f"{state}0"] = last[self.samples][:, self.neurons].astype(np.float64)
        return found


def _chosen(counts: Array, wanted: int) -> Array:
    """Mostly the indices that are most often wrong, and a few of those that are least."""
    if wanted >= len(counts):
        return np.arange(len(counts))
    order, spare = np.argsort(-counts, kind="stable"), wanted // 4
    return np.sort(np.concatenate([order[: wanted - spare], order[len(order) - spare :]]))


class Estimate:
    """Attributes:
    wrong: which of the residuals belong to values of the focus that were wrong.
    """

    def __init__(self, inquiry: Inquiry, most: int) -> None:
        self.inquiry, self.corner = inquiry, Corner(inquiry, most)
        self.trace = self.corner.of(inquiry.witness)
        self.plain = graph.values_only({})
        seen, form = inquiry.seen, inquiry.numerics.format
        radii, wrong = self.corner.of(seen.radius), self.corner.of(seen.wrong)
        self.outputs = [k for k in radii if k in self.trace and self._matters(k)]
        self.scales = {}
        for name in self.outputs:
            size = abs(np.atleast_1d(self.trace[name]))
            usual = size[np.isfinite(size) & (size > 0)]
            floor = np.median(usual) / 8 if usual.size else form.smallest_normal
            rounding = 2.0**-form.precision * np.maximum(size, max(floor, form.smallest_normal))
            scale = rounding * 64 if name == "spikes" else radii[name] + rounding
            self.scales[name] = np.where(np.isfinite(scale), scale, np.inf)
        self.wrong = np.concatenate(
            [wrong[name].ravel() * (name == inquiry.focus) > 0 for name in self.outputs]
        )
        self.declared = self.losses(self.residuals())[0][0]

    @classmethod
    def of(cls, inquiry: Inquiry, most: int = 400) -> Estimate:
        """``most`` is about how many values of x the corner has."""
        if (cls, most) not in inquiry.shared:
            inquiry.shared[cls, most] = cls(inquiry, most)
        return inquiry.shared[cls, most]

    def _matters(self, name: str) -> bool:
        costly = self.inquiry.names.axes(name) == "NN" and name != self.inquiry.focus
        return name.startswith("grad_") == self.inquiry.backward and not costly

    def residuals(self, model: Model | None = None, trace: Trace | None = None) -> Array:
        """[P, values]: each error, in bounds. ``trace`` is a corner, and may hold other leaves."""
        model, trace = model or self.inquiry.model, trace or self.trace
        run = _Run(self, model, trace)
        found = run.gradients() if self.inquiry.backward else run.predictions()
        parts = []
        for name in self.outputs:
            scale = self.scales[name]
            if name not in found or name not in trace:
                error = np.zeros(scale.shape)
            elif name == "spikes":  # by how much the margin is on the wrong side
                error = np.where(found[name] == trace[name], 0, found[_MARGIN])
            else:
                error = found[name] - trace[name]
            error = np.where(np.isfinite(scale), error / scale, 0)
            parts.append(error.reshape(-1, scale.size))
        count = max(map(len, parts))
        joined = np.concatenate([np.broadcast_to(p, (count, p.shape[1])) for p in parts], 1)
        return np.where(abs(joined) < 1e100, joined, 1e100)

    def of_candidate(self, candidate: Candidate = NOTHING) -> Array:
        inquiry = self.inquiry
        trace = self.corner.of(candidate.read(inquiry.witness)) if candidate.change else None
        return self.residuals(inquiry.model_for(candidate), trace)

    def losses(self, residuals: Array) -> tuple[Array, Array]:
        """For each alternative: its misfit on the wrong values, and on all."""
        each = np.log1p(np.square(residuals))
        return each[:, self.wrong].sum(1) / max(self.wrong.sum(), 1), each.mean(1)

    def promising(self, residuals: Array) -> Array:
        """For each alternative: whether it is worth the judge's time."""
        misses = (abs(residuals[:, self.wrong]) > _MISS).sum(1)
        better = self.losses(residuals)[0] <= 0.6 * self.declared + 1e-3
        return better & (misses <= 0.1 * self.wrong.sum())

    def values(self, nodes: Iterable[Node]) -> list[Array]:
        """Nodes of the declared step, over the corner."""
        run = _Run(self, self.inquiry.model, self.trace)
        return [run.value(self.plain(n), run.known) + run.zero for n in nodes]


def screened(inquiry: Inquiry, candidates: Iterable[Candidate]) -> Iterator[Candidate]:
    """Those that are worth the judge's time. An integer model's judge is as quick as a screen."""
    if inquiry.numerics.integer:
        yield from candidates
        return
    estimate = Estimate.of(inquiry)
    for candidate in candidates:
        try:
            promising = estimate.promising(estimate.of_candidate(candidate))[0]
        except UsageError:
            continue
        if promising:
            yield candidate


class _Run:
    def __init__(self, estimate: Estimate, model: Model, trace: Trace) -> None:
        self.model, self.trace, self.plain = model, trace, estimate.plain
        self.effort, self.backward = estimate.inquiry.effort, estimate.inquiry.backward
        self.step = {name: self.plain(output) for name, output in model.step.items()}
        self.outputs = [name for name in estimate.outputs if name in trace]
        self.zero = np.zeros(trace["x"].shape)
        self.operations = self.largest = 0
        names = model.signature
        known: Values = {leaf(name): self.given(name) for name in (*names.inputs, *trace)}
        for name in names.matrices:
            known[leaf(name)] = self.given(name) + np.zeros(self.zero.shape[-1:] * 2)
        hidden = [name for name in model.carried if name not in trace]
        for name in (name for name in model.carried if name in trace):
            known[leaf(name)] = np.concatenate([self.start(name), trace[name][:-1]])
        for name in trace if self.backward else ["spikes"]:
            if name in self.step and self.step[name].args:
                known[self.step[name]] = trace[name]
        self.known = {**known, **self._carried(hidden, known)} if hidden else known

    def given(self, name: str) -> Array:
        return self.trace.get(name, np.array(self.model.signature.neutral(name), np.float64))

    def start(self, state: str) -> Array:
        return self.given(self.model.start_of(state)) + self.zero[:1]

    def value(self, node: Node, known: Values) -> Any:
        if node not in known:
            if node.op == "constant":
                return np.float64(node.detail)
            known[node] = self.operation(node, known)
        return known[node]

    def operation(self, node: Node, known: Values) -> Any:
        surrogate = 1 if node.op in ("spike", "count") else None
        operands = [0 if k == surrogate else self.value(a, known) for k, a in enumerate(node.args)]
        found = _MEANINGS[node.op](node.detail, *operands)
        self.operations, self.largest = (
            self.operations + 1,
            max(self.largest, getattr(found, "size", 1)),
        )
        return found

    def _pay(self) -> None:
        self.effort.spend(self.operations + 20, self.largest)
        self.operations = 0

    def _carried(self, hidden: list[str], known: Values) -> Values:
        """The states that were not recorded, each as it was before every step."""
        if set(hidden) <= set(self.model.hidden):
            return self._settled(hidden, known)
        before = {name: [self.start(name)] for name in hidden}
        for t in range(len(self.zero) - 1):
            now = {node: _at(value, t) for node, value in known.items()}
            now.update({leaf(name): before[name][t] for name in hidden})
            for name in hidden:
                before[name].append(self.value(self.step[name], now) + self.zero[:1])
            self._pay()
        return {leaf(name): _joined(values) for name, values in before.items()}

    def _settled(self, hidden: list[str], known: Values) -> Values:
        """A model's own hidden states have short memories, so all steps are iterated at once."""
        before = {leaf(name): self.start(name) + self.zero for name in hidden}
        for _ in self.zero:
            now, last = {**known, **before}, before
            after = {name: self.value(self.step[name], now) + self.zero for name in hidden}
            before = {leaf(k): _joined([self.start(k), after[k]])[..., :-1, :, :] for k in hidden}
            self._pay()
            if all(np.all((before[k] == last[k]) | np.isnan(before[k])) for k in before):
                break
        return before

    def predictions(self) -> dict[str, Array]:
        found = {k: self.value(node, self.known) for k, node in self.step.items()}
        spikes = self.step["spikes"]
        found[_MARGIN] = self.value(self.plain(self.model.firing.args[0]), self.known)
        found["spikes"] = self.operation(spikes, self.known)
        self._pay()
        return {name: value + self.zero for name, value in found.items()}

    def gradients(self) -> dict[str, Array]:
        model, names = self.model, self.model.signature
        wanted = {*model.carried, *map(names.source, self.outputs)}
        adjoint = {k: self.plain(gradient) for k, gradient in model.adjoint.items() if k in wanted}
        totals = frozenset(map(total_at, model.differentiable))
        linear = [n for n in graph.ordered(adjoint.values()) if n.leaves & totals]
        factors = {a: self.value(a, self.known) for n in linear for a in n.args if _free(a, totals)}
        self.operations += 10 * len(linear)  # for deriving the adjoint
        moving = [(node, value) for node, value in factors.items() if _moves(value)]
        steady = {node: value for node, value in factors.items() if not _moves(value)}
        later: dict[str, Any] = {}
        shares: dict[str, list[Array]] = {name: [] for name in adjoint}
        for t in reversed(range(len(self.zero))):
            now = {**steady, **{node: value[..., t : t + 1, :, :] for node, value in moving}}
            for name in model.differentiable:
                own = 0 if name in model.hidden else _at(self.given(f"d_{name}"), t)
                now[leaf(total_at(name))] = self.zero[:1] + own + later.get(name, 0)
            found = {name: self.value(gradient, now) for name, gradient in adjoint.items()}
            later = {name: found[name] for name in model.carried if name in found}
            for name, share in found.items():
                shares[name].append(share)
            self._pay()
        gradients = {}
        for name in (name for name in names.differentiable if f"grad_{name}" in self.outputs):
            if name in names.starts:
                sent = [later[k] for k in later if model.start_of(k) == name]
                total = sum(sent, self.zero[:1])[..., 0, :, :]
            elif name in names.drives:
                total = _joined([share + self.zero[:1] for share in reversed(shares[name])])
            elif name in names.matrices:
                total = sum(shares[name], np.zeros((1, *self.zero.shape[-1:] * 2)))[..., 0, :, :]
            else:
                total = sum(shares[name], self.zero[:1]).sum((-3, -2))
            if self.trace[f"grad_{name}"].size == 1:
                total = total.sum(tuple(range(-len(names.axes(name)), 0)))[..., None]
            gradients[f"grad_{name}"] = total
        return gradients


def _free(node: Node, totals: frozenset[str]) -> bool:
    return node.leaves.isdisjoint(totals)


def _at(value: Any, step: int) -> Any:
    return value[..., step : step + 1, :, :] if _moves(value) else value


def _moves(value: Any) -> bool:
    shape: tuple[int, ...] = getattr(value, "shape", ())
    return len(shape) >= 3 and shape[-3] > 1


def _joined(steps: list[Array]) -> Array:
    stacked = max((step.shape[:-3] for step in steps), key=len)
    if stacked:
        steps = [np.broadcast_to(step, (*stacked, *step.shape[-3:])) for step in steps]
    return np.concatenate(steps, -3)
