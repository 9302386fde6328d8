"""Judging a whole sparse training step. The loss and AdamW have the bounds of dense training."""

from __future__ import annotations

from typing import Any

import numpy as np

from snnref.judge import Judgement
from snnref.judge import network_bounds as bounds
from snnref.judge.arithmetic import Ball, Rounded
from snnref.judge.network import Replay
from snnref.judge.network_sheet import Sheet
from snnref.judge.network_sparse import replay
from snnref.oracle.network_parts import class_spikes
from snnref.spec import UsageError
from snnref.spec.sparse import input_lists
from snnref.spec.training import checked_labels
from snnref.trainer import SparseTrainer


def judge_sparse_step(trainer: SparseTrainer, x: Any, labels: Any) -> Judgement:
    """Take one training step, and ask whether its layers, its loss and its update are legal.

    The trainer is left one step further on. Long sums have wide bounds, so a few samples are
    judged more sharply than many.
    """
    if not isinstance(trainer, SparseTrainer):
        raise UsageError(f"judge_sparse_step takes a sparse trainer, not {type(trainer).__name__}")
    network, numerics, age, sheet = trainer.network, trainer.numerics, trainer.age, Sheet()
    lists, master = (
        input_lists(network, trainer.sparsity, x, age),
        bounds.master_arithmetic(numerics),
    )
    labels = checked_labels(network, labels, lists.shape[1])
    record = trainer.record(x, labels)

    def seed(spikes: np.ndarray) -> Ball:
        loss, gradient = bounds.loss(network, numerics, spikes, labels, record.loss_scale)
        sheet.expect(
            "counts", record.step.counts, Ball(class_spikes(network, spikes).sum(0)), master
        )
        sheet.expect("loss", record.step.loss, loss, master)
        return gradient

    parameters = {name: record.before[f"parameter/{name}"] for name in network.parameter_shapes}
    found = replay(
        network, trainer.sparsity, parameters, lists, record.layers, Rounded(numerics), age, seed
    )
    if found.outputs:  # so the record is well formed
        halves = [trace for trace in record.layers for _ in ("synapses", "neurons")]
        with np.errstate(all="ignore"):
            Replay(trainer, record._replace(layers=halves), sheet).update()
    return Judgement((*found.violations, *sheet.violations), {**found.outputs, **sheet.outputs})
