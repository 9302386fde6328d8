"""A finished run as text and as JSON."""

from __future__ import annotations

import dataclasses
import math
from typing import Any

from snnref.spec import Numerics
from snnref.training.chance import chance_level
from snnref.training.history import tallies
from snnref.training.loop import Run

_PHASES = {"train": "training", "test": "the last test"}


def failure(run: Run) -> str:
    """Why the run's accuracy means nothing, if that is so."""
    if run.diverged:
        return f"NaN or infinity in {', '.join(run.diverged)}"
    every_step = run.history.skipped == len(run.history.losses)
    return "every step overflowed, so nothing was learnt" if every_step else ""


def numerics_of(run: Run) -> str:
    """The format and how the backend refines it. A profile's name could suggest an IPU."""
    numerics = run.trainer.numerics
    plain = dataclasses.asdict(Numerics(numerics.storage))
    changes = [f"{k}={v}" for k, v in dataclasses.asdict(numerics).items() if v != plain[k]]
    return ",".join([numerics.storage, *changes])


def _number(value: float) -> float | None:
    return value if math.isfinite(value) else None


def _chance_rows(run: Run) -> dict[str, str]:
    rows = {
        "at chance": "this test cannot tell the network from one that always names the commonest "
        f"class, and scores {chance_level(run.data.test.labels):.2%}"
    }
    for layer, rate, silent in run.firing:
        rows[f"layer {layer}"] = (
            f"firing rate {rate:.3g} spikes a neuron and step; {silent:.0%} of neurons are silent"
        )
    if run.unseen:
        rows["firing rates"] = f"unknown: {run.unseen}"
    return rows


def summary(run: Run) -> str:
    history, trainer = run.history, run.trainer
    rows = {
        "test accuracy": f"{history.test_accuracy:.2%} of {len(run.data.test):,} samples",
        "data": "; ".join([run.data.name, *run.data.notes]),
        "ran on": trainer.where,
        "numerics": numerics_of(run),
        "speed": f"{history.samples_per_second:,.0f} samples/s of wall time, training only",
    }
    if trainer.scaled:
        rows["loss scale"] = (
            f"{trainer.loss_scale:g}; {history.skipped:,} of {len(history.losses):,} steps "
            "overflowed and were skipped"
        )
    rows.update({f"in {_PHASES[phase]}": str(tally) for phase, tally in tallies(trainer).items()})
    if run.at_chance:
        rows.update(_chance_rows(run))
    if cause := failure(run):
        rows["failed"] = cause
    width = max(map(len, rows))
    return "\n".join(f"{name:{width}}  {text}" for name, text in rows.items())


def described(run: Run) -> dict[str, Any]:
    history, trainer, data = run.history, run.trainer, run.data
    overflow = {phase: tally.as_json() for phase, tally in tallies(trainer).items()}
    trained = overflow.get("train", {})
    return {
        "test_accuracy": history.test_accuracy,
        "at_chance": run.at_chance,
        "firing": [{**firing._asdict(), "rate": _number(firing.rate)} for firing in run.firing],
        "standard": run.standard and {k: v.tolist() for k, v in run.standard._asdict().items()},
        "samples_per_second": history.samples_per_second,
        "backend": run.recipe.backend,
        "where": trainer.where,
        "numerics": numerics_of(run),
        "data": {
            "name": data.name,
            "train_samples": len(data.train),
            "test_samples": len(data.test),
            "digests": data.digests(),
            "notes": list(data.notes),
        },
        "training_seconds": history.seconds,
        "resumed_steps": run.resumed,
        "skipped_steps": history.skipped,
        "loss_scale": trainer.loss_scale,
        "diverged": run.diverged,
        "dropped_spikes": trained.get("dropped_spikes", 0),
        "dropped_share": trained.get("dropped_share", 0.0),
        "overflow": overflow,
        "recipe": run.recipe.described(),
        "epochs": [{**epoch, "loss": _number(epoch["loss"])} for epoch in history.epochs],
        "losses": [_number(loss) for loss in history.losses],
    }
