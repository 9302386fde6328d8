"""Judging a network, dense or sparse: each layer on the inputs that the backend itself gave it."""

from __future__ import annotations

from typing import Any, Mapping, Sequence

import numpy as np

from snnref.judge.arithmetic import Array, Rounded
from snnref.judge.network_nodes import Cotangent, Graph, Loss, Node
from snnref.judge.network_sheet import Sheet
from snnref.judge.network_update import judge_update
from snnref.judge.network_wiring import wire_dense, wire_sparse
from snnref.judge.verdict import Judgement
from snnref.spec import Numerics, UsageError
from snnref.spec.network import Network, network_numerics
from snnref.spec.sparse import Sparsity, cotangent, input_lists
from snnref.spec.training import Arrays, checked_batch, checked_labels
from snnref.trainer import SLOTS, Record, SparseTrainer, Step, Trainer

__all__ = ["judge_sparse", "judge_sparse_step", "judge_step"]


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
    _require_finite({"x": batch})
    inferred, record = trainer.infer(x), trainer.record(x, labels)
    graph = Graph(Rounded(trainer.numerics), Sheet())
    last = wire_dense(graph, trainer.network, _parameters(trainer, record), batch, record.layers)
    whole = _judge_training(graph, last, trainer, record, answers)
    if whole and trainer.numerics.rounding == "nearest":
        _compare_unrecorded(trainer, x, labels, inferred, record, graph.sheet)
    return graph.sheet.judgement()


def judge_sparse_step(trainer: SparseTrainer, x: Any, labels: Any) -> Judgement:
    """Take one training step, and ask whether its layers, its loss and its update are legal.

    The trainer is left one step further on. Long sums have wide bounds, so a few samples are
    judged more sharply than many.
    """
    if not isinstance(trainer, SparseTrainer):
        raise UsageError(f"judge_sparse_step takes a sparse trainer, not {type(trainer).__name__}")
    network, sparsity, age = trainer.network, trainer.sparsity, trainer.age
    lists = input_lists(network, sparsity, x, age)
    labels = checked_labels(network, labels, lists.shape[1])
    record, graph = trainer.record(x, labels), Graph(Rounded(trainer.numerics), Sheet())
    parameters = _parameters(trainer, record)
    _require_finite(parameters)
    last = wire_sparse(graph, network, parameters, lists, record.layers, sparsity, age, True)
    _judge_training(graph, last, trainer, record, labels)
    return graph.sheet.judgement()


def judge_sparse(
    network: Network,
    sparsity: Sparsity,
    parameters: Mapping[str, Any],
    x: Any,
    d_spikes: Any,
    traces: Sequence[Mapping[str, Any]],
    numerics: str | Numerics = "fp32",
    *,
    updates: int = 0,
) -> Judgement:
    """Ask whether ``traces`` is a legal result of :func:`simulate_sparse` on the same arguments.

    ``x``, ``d_spikes`` and ``v`` in a trace must be the very values that the neurons and the lists
    were made from, not roundings of wider ones. With ``d_spikes=None`` there is no backward pass.
    """
    graph = Graph(Rounded(network_numerics(numerics, UsageError)), Sheet())
    lists, backward = input_lists(network, sparsity, x, updates), d_spikes is not None
    if backward:
        d_spikes = cotangent(network, lists.shape[1], d_spikes)
        _require_finite({"d_spikes": d_spikes})
    last = wire_sparse(graph, network, parameters, lists, traces, sparsity, updates, backward)
    _require_finite(parameters)
    if last:
        graph.add(Cotangent(d_spikes), last)
        graph.replay(backward)
    return graph.sheet.judgement()


def _require_finite(arrays: Mapping[str, Any]) -> None:
    for name, array in arrays.items():
        if not np.isfinite(array).all():
            raise UsageError(f"{name} holds NaN or infinity")


def _parameters(trainer: Trainer, record: Record) -> Arrays:
    return {name: record.before[f"parameter/{name}"] for name in trainer.network.parameter_shapes}


def _judge_training(
    graph: Graph, last: Node | None, trainer: Trainer, record: Record, labels: Array
) -> bool:
    """The layers, the loss and the update. False if the record is too malformed for that."""
    network, sheet, reported = trainer.network, graph.sheet, record.step._asdict()
    shapes = network.parameter_shapes
    sheet.require("", reported, {"counts": (len(labels), network.classes)})
    for slot in SLOTS:
        sheet.require("", record.after, {f"{slot}/{name}": shapes[name] for name in shapes})
    if last is None or sheet.violations:
        return False
    graph.add(Loss(network, labels, record.loss_scale, reported), last)
    graph.replay()

    each = len(network.layers) // len(record.layers)  # a sparse record is of synapses and neurons
    gradients = {}
    for name in shapes:
        index, _, kind = name.partition(".")
        gradients[name] = record.layers[int(index) // each][f"grad_{kind}"]
    with np.errstate(all="ignore"):
        judge_update(sheet, trainer, record, gradients)
    return True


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
