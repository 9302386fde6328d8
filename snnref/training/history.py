"""What has happened in a run so far."""

from __future__ import annotations

import dataclasses
from typing import Any

from snnref.spec.sparse_lists import Overflow
from snnref.trainer import SparseTrainer, Trainer


def tallies(trainer: Trainer) -> dict[str, Overflow]:
    """What a sparse trainer has listed and dropped in training, and in the last test."""
    if not isinstance(trainer, SparseTrainer):
        return {}
    return {"train": trainer.overflow, "test": trainer.inference_overflow}


@dataclasses.dataclass
class History:
    """The record of a run.

    Attributes:
        losses, correct, sizes: for each step: its loss, its right answers and its samples.
        epochs: for each finished epoch: ``epoch``, ``steps`` so far, ``loss``, ``train_accuracy``
            and ``test_accuracy``.
        seconds: spent on batching and steps. Compiling, testing and saving are left out.
        skipped: steps that updated nothing because a scaled gradient overflowed.
    """

    losses: list[float] = dataclasses.field(default_factory=list)
    correct: list[int] = dataclasses.field(default_factory=list)
    sizes: list[int] = dataclasses.field(default_factory=list)
    epochs: list[dict[str, Any]] = dataclasses.field(default_factory=list)
    seconds: float = 0.0
    skipped: int = 0

    @property
    def epoch_start(self) -> int:
        """The steps of the finished epochs."""
        return int(self.epochs[-1]["steps"]) if self.epochs else 0

    @property
    def test_accuracy(self) -> float:
        return float(self.epochs[-1]["test_accuracy"])

    @property
    def samples_per_second(self) -> float:
        return sum(self.sizes) / self.seconds if self.seconds else 0.0

    def means(self, start: int) -> tuple[float, float]:
        """The loss and accuracy of the samples from step ``start`` on."""
        sizes = self.sizes[start:]
        loss = sum(loss * size for loss, size in zip(self.losses[start:], sizes))
        return loss / sum(sizes), sum(self.correct[start:]) / sum(sizes)

    def end_epoch(self, test_accuracy: float) -> None:
        loss, accuracy = self.means(self.epoch_start)
        self.epochs.append(
            {
                "epoch": len(self.epochs) + 1,
                "steps": len(self.losses),
                "loss": loss,
                "train_accuracy": accuracy,
                "test_accuracy": test_accuracy,
            }
        )
