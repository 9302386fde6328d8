"""Epochs of steps, with tests, progress and checkpoints."""

from __future__ import annotations

import contextlib
import math
import os
import signal
import threading
import time
from pathlib import Path
from typing import Callable, Iterator

import numpy as np
from tqdm import tqdm

from snnref.data.dataset import Dataset, Samples
from snnref.spec import Unsupported, UsageError
from snnref.spec.network import finite, whole
from snnref.trainer import interrupts
from snnref.training import chance
from snnref.training import checkpoint as checkpoints
from snnref.training.history import History, tallies
from snnref.training.recipe import Recipe
from snnref.training.standard import Standard

SAVE_SECONDS = 30.0
#: Without a terminal, progress is a line this often. Its figures cover the latest steps.
_LINE_SECONDS, _RECENT_STEPS = 10.0, 20


class Run:
    """A run of training. :func:`train` returns it finished.

    Attributes:
        history: every step's loss and every epoch's accuracy.
        parameters: the fp32 weights at the end.
        resumed: how many steps the checkpoint already held.
        standard: each channel's ``mean`` and ``deviation``, if the recipe standardises.
        firing: if the run ended :attr:`at_chance`, how each spiking layer fires.
        unseen: why ``firing`` is empty all the same, if so.
    """

    def __init__(
        self,
        recipe: Recipe,
        data: Dataset,
        checkpoint: Path | None,
        save_seconds: float,
        say: Callable[[str], object] | None,
    ) -> None:
        self.recipe, self.data, self.checkpoint = recipe, data, checkpoint
        self.history, self.resumed = History(), 0
        self.parameters: dict[str, np.ndarray] = {}
        self.standard = Standard.of(data.train) if recipe.standardise else None
        self.firing: list[chance.Firing] = []
        self.unseen = ""
        self._save_seconds, self._saved_at = save_seconds, time.monotonic()
        self._quiet, self._say = say is None, say or (lambda line: None)
        self._dtype = np.dtype(np.float32 if recipe.network.static else bool)
        self._stop = threading.Event()
        self._identity = recipe.described()
        if checkpoint:
            self._identity["data"] = data.digests()
        self.trainer = recipe.trainer()

    def finish(self, epochs: int) -> None:
        self._resume(epochs)
        if len(self.history.epochs) < epochs:
            self._warm_up()
        else:
            self.parameters = self.trainer.parameters()
        saving_on = (signal.SIGINT, signal.SIGTERM) if self.checkpoint else ()
        with interrupts.noted(self._stop, *saving_on):
            for epoch in range(len(self.history.epochs) + 1, epochs + 1):
                label = f"epoch {epoch}/{epochs}"
                self._train(epoch, label)
                self.history.end_epoch(self._test())
                self._save()
                last = self.history.epochs[-1]
                self._say(
                    f"{label}: loss {last['loss']:.4f}, training accuracy "
                    f"{last['train_accuracy']:.1%}, test accuracy {last['test_accuracy']:.1%}"
                )
                self.parameters = self.trainer.parameters()
                if self.diverged:
                    self._say("stopping: a weight is no longer finite")
                    break
        if self.at_chance and not self.diverged:
            self._watch_firing()

    @property
    def at_chance(self) -> bool:
        """Whether the last test cannot tell the network from one that always names one class."""
        return chance.is_chance(self.history.test_accuracy, self.data.test.labels)

    @property
    def diverged(self) -> list[str]:
        """The parameters that are no longer finite."""
        return [name for name, array in self.parameters.items() if not np.isfinite(array).all()]

    def _resume(self, epochs: int) -> None:
        if not self.checkpoint or not os.path.lexists(self.checkpoint):
            return
        steps = len(self.recipe.cut(np.arange(len(self.data.train))))
        self.history = checkpoints.restore(self.checkpoint, self._identity, self.trainer, steps)
        self.resumed = len(self.history.losses)
        if self.resumed > epochs * steps:
            reached = -(-self.resumed // steps)
            raise UsageError(f"{self.checkpoint} is already in epoch {reached}, beyond {epochs}")
        self._say(f"resuming {self.checkpoint} after step {self.resumed:,} of {epochs * steps:,}")

    def _batch(self, samples: Samples, chosen: np.ndarray) -> np.ndarray:
        x = samples.batch(chosen, self._dtype)
        if self.standard:
            self.standard.apply(x)
        return x

    @contextlib.contextmanager
    def _undone(self) -> Iterator[None]:
        """Steps within the block leave no mark on the trainer."""
        state = self.trainer.state()
        counted = [(tally, tally.table.copy()) for tally in tallies(self.trainer).values()]
        try:
            yield
        finally:
            self.trainer.load_state(state)
            for tally, table in counted:
                tally.table[:] = table

    def _warm_up(self) -> None:
        """Take and undo a step of each batch size, so that no timed step compiles anything."""
        samples = self.data.train
        batches = self.recipe.batches(len(self.history.epochs) + 1, len(samples))
        for chosen in {len(chosen): chosen for chosen in (batches[0], batches[-1])}.values():
            with self._undone():
                self.trainer.step(self._batch(samples, chosen), samples.labels[chosen])

    def _watch_firing(self) -> None:
        samples = self.data.test
        count = min(chance.SAMPLES, len(self.recipe.cut(np.arange(len(samples)))[0]))
        chosen = np.arange(count) * len(samples) // count
        cause = "this trainer cannot show its layers"
        if getattr(self.trainer, "records", True):
            try:
                with self._undone():
                    x = self._batch(samples, chosen)
                    self.firing = chance.firing_of(self.trainer, x, samples.labels[chosen])
            except (UsageError, Unsupported) as error:  # a record may need more room than a step
                cause = str(error)
        self.unseen = "" if self.firing else cause

    def _train(self, epoch: int, label: str) -> None:
        history, samples, trainer = self.history, self.data.train, self.trainer
        batches = self.recipe.batches(epoch, len(samples))
        done, told_at = len(history.losses) - history.epoch_start, time.monotonic()
        hidden = self._quiet or None
        with tqdm(
            None, label, len(batches), False, disable=hidden, initial=done, unit="step"
        ) as bar:
            for number, chosen in enumerate(batches[done:], done + 1):
                trainer.optimizer = self.recipe.optimizer_at(len(history.losses) / len(batches))
                started, labels = time.perf_counter(), samples.labels[chosen]
                step = trainer.step(self._batch(samples, chosen), labels)
                history.seconds += time.perf_counter() - started
                history.losses.append(float(step.loss))
                history.correct.append(int(np.count_nonzero(step.counts.argmax(1) == labels)))
                history.sizes.append(len(chosen))
                history.skipped += not step.applied
                if bar.update():
                    bar.set_postfix_str(self._recent(), refresh=False)
                elif bar.disable and time.monotonic() - told_at > _LINE_SECONDS:
                    self._say(f"{label}, step {number:,}/{len(batches):,}: {self._recent()}")
                    told_at = time.monotonic()
                self._stop_if_asked()
                if time.monotonic() - self._saved_at >= self._save_seconds:
                    self._save()

    def _recent(self) -> str:
        loss, accuracy = self.history.means(-_RECENT_STEPS)
        return f"loss {loss:.4f}, accuracy {accuracy:.1%}"

    def _test(self) -> float:
        samples, correct = self.data.test, 0
        if self.recipe.sparsity:
            tallies(self.trainer)["test"].table[:] = 0
        batches = self.recipe.cut(np.arange(len(samples)))
        with tqdm(batches, "testing", leave=False, disable=self._quiet or None, delay=1) as bar:
            for chosen in bar:
                answers = self.trainer.infer(self._batch(samples, chosen)).argmax(1)
                correct += int(np.count_nonzero(answers == samples.labels[chosen]))
                self._stop_if_asked()
        return correct / len(samples)

    def _save(self) -> None:
        if self.checkpoint:
            checkpoints.save(self.checkpoint, self._identity, self.trainer, self.history)
        self._saved_at = time.monotonic()

    def _stop_if_asked(self) -> None:
        if self._stop.is_set():
            self._save()
            self._say(f"saved {self.checkpoint} after step {len(self.history.losses):,}")
            raise KeyboardInterrupt


def _check_fit(recipe: Recipe, data: Dataset) -> None:
    network, samples = recipe.network, data.train
    if samples.shape not in (network.input_shape, (math.prod(network.input_shape),)):
        shapes = f"{list(network.input_shape)}, but {data.name} has {list(samples.shape)}"
        raise UsageError(f"the network takes samples of {shapes}")
    if samples.steps != (None if network.static else network.steps):
        needed = "static=True" if samples.steps is None else f"static=False, steps={samples.steps}"
        raise UsageError(f"{data.name} needs a network with {needed}")
    if data.labelled > network.classes:
        raise UsageError(f"{data.name} has {data.labelled} classes, the network {network.classes}")


def train(
    recipe: Recipe,
    data: Dataset,
    epochs: int | None = None,
    checkpoint: str | os.PathLike[str] | None = None,
    save_seconds: float = SAVE_SECONDS,
    say: Callable[[str], object] | None = None,
) -> Run:
    """Train, and test after each epoch. An epoch that leaves a weight not finite is the last.

    Args:
        epochs: in all, with those of a checkpoint. By default 1 for images and 15 for events.
        checkpoint: resumed if it exists, and saved every ``save_seconds`` and after each epoch.
        say: receives lines of progress. Without it nothing is shown.
    """
    epochs = whole("epochs", recipe.defaults["epochs"] if epochs is None else epochs)
    if epochs > (recipe.decay_epochs or epochs):
        raise UsageError(f"the learning rate is zero after epoch {recipe.decay_epochs} of {epochs}")
    if finite("the time between checkpoints", save_seconds) < 0:
        raise UsageError(f"the time between checkpoints cannot be {save_seconds!r}")
    _check_fit(recipe, data)
    run = Run(recipe, data, Path(checkpoint) if checkpoint else None, save_seconds, say)
    with contextlib.closing(run.trainer):
        try:
            run.finish(epochs)
        except Unsupported as error:
            raise UsageError(f"backend {recipe.backend} cannot train this: {error}") from None
    return run
