"""Judging the end of a training step: whether it was rightly applied, and AdamW."""

from __future__ import annotations

import numpy as np

from snnref.judge import network_bounds as bounds
from snnref.judge.arithmetic import Ball
from snnref.judge.network_sheet import Sheet
from snnref.spec.network import Spiking
from snnref.trainer import SLOTS, Arrays, Record, Trainer


def judge_update(sheet: Sheet, trainer: Trainer, record: Record, gradients: Arrays) -> None:
    """``gradients`` are the backend's own, under the parameters' names."""
    master, settings = bounds.master_arithmetic(trainer.numerics), trainer.optimizer
    finite = all(np.isfinite(gradient).all() for gradient in gradients.values())
    _judge_skipping(sheet, trainer, record, finite)
    update = int(record.before["updates"]) + 1
    for name, gradient in gradients.items():
        old, new = (
            [state[f"{slot}/{name}"].astype(np.float64) for slot in SLOTS]
            for state in (record.before, record.after)
        )
        allowed = dict(zip(SLOTS, map(Ball, old)))
        if record.step.applied:
            unscaled = gradient.astype(np.float64) / record.loss_scale
            mean, square = bounds.moments(master, settings, unscaled, *old[1:])
            parameter = bounds.updated(master, settings, update, old[0], *new[1:])
            allowed = {"mean": mean, "square": square, "parameter": parameter}
        for slot, ball in allowed.items():
            sheet.expect(f"{slot}/{name}", record.after[f"{slot}/{name}"], ball, master)


def _judge_skipping(sheet: Sheet, trainer: Trainer, record: Record, finite: bool) -> None:
    applied, scaled = record.step.applied, trainer.scaled
    if applied and scaled and not finite:
        sheet.breach("applied", "the step was applied, though a gradient is not finite")
    stored = {"d_y", "d_spikes", "grad_x"}
    for layer in trainer.network.layers:
        if isinstance(layer, Spiking):
            stored.update(f"grad_{name}" for name in layer.learnt)
    overflowed = not finite or any(
        not (abs(array) < trainer.numerics.format.largest).all()
        for arrays in record.layers
        for name, array in arrays.items()
        if name in stored
    )
    if not applied and not (scaled and overflowed):
        sheet.breach("applied", "the step was skipped, though no scaled gradient overflowed")
