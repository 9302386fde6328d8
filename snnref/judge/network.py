"""Judging a whole training step: each layer on the inputs that the backend itself gave it."""

from __future__ import annotations

import math
from typing import Any, Iterator

import numpy as np

from snnref.judge import network_bounds as bounds
from snnref.judge.arithmetic import Array, Ball, Rounded
from snnref.judge.network_sheet import Sheet
from snnref.judge.trace import judge_trace
from snnref.judge.verdict import Judgement
from snnref.oracle import network_parts as oracle
from snnref.spec import UsageError
from snnref.spec.network import MaxPool, Network, Spiking
from snnref.spec.training import checked_batch, checked_labels
from snnref.spec.vocabulary import TRACES
from snnref.trainer import SLOTS, Arrays, Record, SparseTrainer, Step, Trainer

__all__ = ["judge_step"]


def judge_step(trainer: Trainer, x: Any, labels: Any) -> Judgement:
    """Take one training step, and ask whether all of it is a legal rounding of the equations.

    The bounds follow from ``trainer.numerics``. Outputs are named like ``"2.grad_weight"`` (layer
    2), ``"loss"`` and ``"parameter/2.weight"``. Violations are in the order of the computation.
    Long sums have wide bounds, so a few samples are judged more sharply than many.

    Args:
        trainer: any backend's. It is left one step further on.
        x, labels: a batch, as for ``trainer.step``.
    """
    if not isinstance(trainer, Trainer) or isinstance(trainer, SparseTrainer):
        raise UsageError(f"judge_step takes a dense Trainer, not {type(trainer).__name__}")
    batch = checked_batch(trainer.network, x)
    answers = checked_labels(trainer.network, labels, batch.shape[1])
    if not np.isfinite(batch).all():
        raise UsageError("x holds NaN or infinity")
    inferred, record, sheet = trainer.infer(x), trainer.record(x, labels), Sheet()
    for name, flaw in _flaws(trainer.network, record, len(answers)):
        sheet.breach(name, flaw)
    if sheet.violations:
        return sheet.judgement()
    with np.errstate(all="ignore"):
        Replay(trainer, record, sheet).run(batch, answers)
    if trainer.numerics.rounding == "nearest":
        _compare_unrecorded(trainer, x, labels, inferred, record, sheet)
    return sheet.judgement()


def _flaws(network: Network, record: Record, batch: int) -> Iterator[tuple[str, str]]:
    """What is missing from a record, or misshapen."""
    if len(record.layers) != len(network.layers):
        yield "layers", f"there are {len(record.layers)} records for {len(network.layers)} layers"
        return
    wanted: dict[str, tuple[int, ...]] = {"counts": (batch, network.classes)}
    for index, layer in enumerate(network.layers):
        steps = 1 if index < network.static_layers else network.steps
        before, after = ((steps, batch, *shape) for shape in network.shapes[index : index + 2])
        shapes = {"x": before, "y": after, "d_y": after, **({"grad_x": before} if index else {})}
        if isinstance(layer, Spiking):
            names = ("x", "spikes", "v", "d_spikes", "grad_x", *["i"] * layer.neuron.current)
            shapes = dict.fromkeys(names, (steps, batch, math.prod(before[2:])))
        wanted.update({f"{index}.{name}": shape for name, shape in shapes.items()})
    for name, shape in network.parameter_shapes.items():
        wanted[name.replace(".", ".grad_")] = shape
        wanted.update({f"{slot}/{name}": shape for slot in SLOTS})
    found = {"counts": record.step.counts, **record.after}
    for index, arrays in enumerate(record.layers):
        found.update({f"{index}.{name}": array for name, array in arrays.items()})
    for name, shape in wanted.items():
        if not isinstance(found.get(name), np.ndarray):
            yield name, "is missing from the record"
        elif found[name].shape != shape:
            yield name, f"has shape {list(found[name].shape)}, not {list(shape)}"


def _same(step: Step, state: Arrays, other: Step, other_state: Arrays) -> bool:
    pairs: list[Any] = [*zip(step, other), *((state[name], other_state[name]) for name in state)]
    return all(np.array_equal(a, b, equal_nan=True) for a, b in pairs)


def _compare_unrecorded(
    trainer: Trainer, x: Any, labels: Any, inferred: Array, record: Record, sheet: Sheet
) -> None:
    """A backend may have faster paths for ``step`` and ``infer``. They must be the same step."""

    def again() -> tuple[Step, Arrays]:
        trainer.load_state(record.before)
        return trainer.step(x, labels), trainer.state()

    plain = again()
    if not _same(*plain, record.step, record.after):
        if _same(*plain, *again()):  # otherwise no two steps agree, and nothing follows
            sheet.breach("step", "step() and record() give different results from the same state")
        trainer.load_state(record.after)
    elif not np.array_equal(inferred, record.step.counts):
        sheet.breach("counts", "infer() and step() count different spikes from the same state")


class Replay:
    def __init__(self, trainer: Trainer, record: Record, sheet: Sheet) -> None:
        self.trainer, self.network, self.record, self.sheet = (
            trainer,
            trainer.network,
            record,
            sheet,
        )
        self.storage = Rounded(trainer.numerics)
        self.master = bounds.master_arithmetic(trainer.numerics)
        self.neurons: dict[int, Judgement] = {}

    def run(self, x: Array, labels: Array) -> None:
        network, record, sheet = self.network, self.record, self.sheet
        for index in range(len(network.layers)):
            x = self.forward(index, x)
        spikes = x.astype(np.float64)
        counts = Ball(oracle.class_spikes(network, spikes).sum(0))
        sheet.expect("counts", record.step.counts, counts, self.master)
        loss, d = bounds.loss(network, self.trainer.numerics, spikes, labels, record.loss_scale)
        sheet.expect("loss", record.step.loss, loss, self.master)
        for index in reversed(range(len(network.layers))):
            self.backward(index, d)
            if index:
                grad_x = record.layers[index]["grad_x"]
                d = self.storage.given(grad_x)
                if index == network.static_layers:  # its terms may have been wider than recorded
                    terms = self.storage.recorded(grad_x.astype(np.float64))
                    d = bounds.summed(self.storage, lambda a: a.sum(0, keepdims=True), terms)
        self.update()

    def _parameter(self, index: int, kind: str) -> Array:
        return self.record.before[f"parameter/{index}.{kind}"]

    def _expect(self, index: int, name: str, allowed: Ball, master: bool = False) -> None:
        value = self.record.layers[index][name]
        c, r = (
            a.reshape(-1, *value.shape[1:]) for a in np.broadcast_arrays(allowed.c, allowed.radius)
        )
        arithmetic = self.master if master else self.storage
        self.sheet.expect(f"{index}.{name}", value, Ball(c, r), arithmetic)

    def forward(self, index: int, source: Array) -> Array:
        """Judge a layer, given what came before it, and return its output."""
        layer, arrays = self.network.layers[index], self.record.layers[index]
        self._expect(index, "x", self.storage.given(source))
        if isinstance(layer, Spiking):
            self.neurons[index] = self._judge_neurons(index, layer)
            self._adopt(index, TRACES)
            return arrays["spikes"]
        x = self.storage.given(arrays["x"])
        if isinstance(layer, MaxPool):
            y = bounds.pooled(layer, x)
        else:
            linear = oracle.linear_map(layer, self.network.shapes[index])
            weight = self.storage.given(self._parameter(index, "weight"))
            y = bounds.products(self.storage, linear.apply, x, weight)
            if layer.bias:
                bias = self.storage.given(linear.spread(self._parameter(index, "bias")))
                y = self.storage.sum([y, bias])
        self._expect(index, "y", y)
        return arrays["y"]

    def _judge_neurons(self, index: int, layer: Spiking) -> Judgement:
        """Whatever follows from an overflowed input is left out."""
        arrays = self.record.layers[index]
        trace: dict[str, Any] = {k: arrays[k] for k in ("x", *TRACES) if k in arrays}
        if np.isfinite(arrays["d_spikes"]).all():
            trace.update(
                {k: arrays[k] for k in ("d_spikes", "grad_x", "grad_recurrent") if k in arrays}
            )
        if layer.neuron.recurrence != "none":
            trace["recurrent"] = self._parameter(index, "recurrent")
        if not all(np.isfinite(trace[name]).all() for name in ("x", "recurrent") if name in trace):
            return Judgement(())
        return judge_trace(layer.neuron, {**trace, **layer.constants}, self.trainer.numerics)

    def _adopt(self, index: int, names: tuple[str, ...]) -> None:
        for name, array in self.record.layers[index].items():
            if name in names:
                self.sheet.unjudged(f"{index}.{name}", array.size)
        self.sheet.adopt(f"{index}.", self.neurons[index], names)

    def backward(self, index: int, arriving: Ball) -> None:
        layer, arrays = self.network.layers[index], self.record.layers[index]
        if isinstance(layer, Spiking):
            self._expect(index, "d_spikes", arriving)
            self._adopt(index, ("grad_x", "grad_recurrent"))
            return
        self._expect(index, "d_y", arriving)
        x, d_y = self.storage.given(arrays["x"]), self.storage.given(arrays["d_y"])
        if isinstance(layer, MaxPool):
            self._expect(index, "grad_x", bounds.unpooled(layer, x, d_y))
            return
        linear = oracle.linear_map(layer, self.network.shapes[index])
        self._expect(
            index, "grad_weight", bounds.products(self.master, linear.grad_weight, d_y, x), True
        )
        if layer.bias:
            self._expect(
                index, "grad_bias", bounds.summed(self.master, linear.grad_bias, d_y), True
            )
        if index:
            weight = self.storage.given(self._parameter(index, "weight"))
            self._expect(index, "grad_x", bounds.products(self.storage, linear.grad_x, d_y, weight))

    def update(self) -> None:
        record, sheet, settings = self.record, self.sheet, self.trainer.optimizer
        gradients = {}
        for name in self.network.parameter_shapes:
            index, _, kind = name.partition(".")
            gradients[name] = record.layers[int(index)][f"grad_{kind}"].astype(np.float64)
        self._judge_skipping(all(np.isfinite(gradient).all() for gradient in gradients.values()))
        update = int(record.before["updates"]) + 1
        for name, gradient in gradients.items():
            old, new = (
                [state[f"{slot}/{name}"].astype(np.float64) for slot in SLOTS]
                for state in (record.before, record.after)
            )
            allowed = dict(zip(SLOTS, map(Ball, old)))
            if record.step.applied:
                mean, square = bounds.moments(
                    self.master, settings, gradient / record.loss_scale, *old[1:]
                )
                parameter = bounds.updated(self.master, settings, update, old[0], *new[1:])
                allowed = {"mean": mean, "square": square, "parameter": parameter}
            for slot, ball in allowed.items():
                sheet.expect(f"{slot}/{name}", record.after[f"{slot}/{name}"], ball, self.master)

    def _judge_skipping(self, finite: bool) -> None:
        applied, scaled = self.record.step.applied, self.trainer.scaled
        if applied and scaled and not finite:
            self.sheet.breach("applied", "the step was applied, though a gradient is not finite")
        overflowed = not finite or any(
            not (abs(array) < self.storage.largest).all()
            for arrays in self.record.layers
            for name, array in arrays.items()
            if name in ("d_y", "d_spikes", "grad_x", "grad_recurrent")
        )
        if not applied and not (scaled and overflowed):
            self.sheet.breach(
                "applied", "the step was skipped, though no scaled gradient overflowed"
            )
