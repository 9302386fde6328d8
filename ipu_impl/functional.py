"""Losses and accuracy on recorded outputs of shape [steps, batch, outputs], as in snnTorch.

With ``population_code=True`` the outputs are ``num_classes`` equal runs of neighbours, and a class
counts the spikes of its whole run. Half-precision recordings are summed in float32.
"""

from __future__ import annotations

from typing import NoReturn

import torch
from torch import Tensor
from torch.nn import functional as F

__all__ = [
    "accuracy_rate",
    "ce_count_loss",
    "ce_max_membrane_loss",
    "ce_rate_loss",
    "mse_count_loss",
    "mse_membrane_loss",
]


def _by_class(recording: Tensor, population_code: bool = False, num_classes: int = 0) -> Tensor:
    """[steps, batch, classes], in at least float32."""
    if recording.dim() < 3:
        raise ValueError(f"a recording is [steps, batch, outputs], not {list(recording.shape)}")
    recording = recording.to(torch.promote_types(recording.dtype, torch.float32))
    if not population_code:
        return recording
    outputs = recording.shape[-1]
    if num_classes < 1 or outputs % num_classes:
        raise ValueError(
            f"population_code=True needs a num_classes that divides the {outputs} outputs, "
            f"not {num_classes}"
        )
    return recording.reshape(*recording.shape[:-1], num_classes, -1).sum(-1)


def _require_shape(targets: Tensor, expected: torch.Size) -> None:
    """Targets of another shape would broadcast, and give a wrong number."""
    if targets.shape != expected:
        raise ValueError(f"targets must have shape {list(expected)}, not {list(targets.shape)}")


def _levels(targets: Tensor, classes: int, on: float, off: float, like: Tensor) -> Tensor:
    """``on`` for each target's class, and ``off`` for the others."""
    chosen = F.one_hot(targets.long(), classes).to(like.dtype)
    return on * chosen + off * (1 - chosen)


class _Loss:
    def __init__(self, reduction: str = "mean", weight: Tensor | None = None) -> None:
        if reduction not in ("mean", "sum", "none"):
            raise ValueError(f"reduction is 'mean', 'sum' or 'none', not {reduction!r}")
        self.reduction, self.weight = reduction, weight
        self.__name__ = type(self).__name__

    # PopTorch trains on the last of torch's loss functions, so every factor goes in before it.
    # Each sample is weighted by its class, and a mean divides by the count, as snnTorch's does.

    def _likelihood(self, log_probabilities: Tensor, targets: Tensor) -> Tensor:
        if self.weight is not None:
            log_probabilities = log_probabilities * self.weight
        return F.nll_loss(log_probabilities, targets, reduction=self.reduction)

    def _cross_entropy(self, scores: Tensor, targets: Tensor) -> Tensor:
        return self._likelihood(F.log_softmax(scores, dim=-1), targets)

    def _squared(self, errors: Tensor, targets: Tensor, divisor: int) -> Tensor:
        if self.weight is not None:
            errors = errors * self.weight[targets].sqrt().unsqueeze(-1)
        return F.mse_loss(errors / divisor**0.5, torch.zeros_like(errors), reduction=self.reduction)


class _PopulationLoss(_Loss):
    def __init__(
        self,
        population_code: bool = False,
        num_classes: int = False,
        reduction: str = "mean",
        weight: Tensor | None = None,
    ) -> None:
        super().__init__(reduction, weight)
        self.population_code, self.num_classes = population_code, num_classes

    def _spikes(self, spk_out: Tensor) -> Tensor:
        return _by_class(spk_out, self.population_code, self.num_classes)


class ce_count_loss(_PopulationLoss):
    """Cross-entropy of the spike counts."""

    def __call__(self, spk_out: Tensor, targets: Tensor) -> Tensor:
        return self._cross_entropy(self._spikes(spk_out).sum(0), targets)


class ce_rate_loss(_PopulationLoss):
    """Cross-entropy of each step's spikes, averaged over the steps."""

    def __call__(self, spk_out: Tensor, targets: Tensor) -> Tensor:
        scores = F.log_softmax(self._spikes(spk_out), dim=-1).mean(0)
        loss = self._likelihood(scores, targets)
        return loss.reshape(-1) if self.weight is None else loss  # snnTorch's shapes


class ce_max_membrane_loss(_Loss):
    """Cross-entropy of each output's highest potential."""

    def __call__(self, mem_out: Tensor, targets: Tensor) -> Tensor:
        return self._cross_entropy(_by_class(mem_out).max(0).values, targets)


class mse_count_loss(_PopulationLoss):
    """Squared error of the spike counts against whole-number targets, divided by the steps."""

    def __init__(
        self,
        correct_rate: float = 1,
        incorrect_rate: float = 0,
        population_code: bool = False,
        num_classes: int = False,
        reduction: str = "mean",
        weight: Tensor | None = None,
    ) -> None:
        super().__init__(population_code, num_classes, reduction, weight)
        self.correct_rate, self.incorrect_rate = correct_rate, incorrect_rate

    def __call__(self, spk_out: Tensor, targets: Tensor) -> Tensor:
        counts, steps = self._spikes(spk_out).sum(0), spk_out.shape[0]
        _require_shape(targets, counts.shape[:-1])
        classes = counts.shape[-1]
        population = spk_out.shape[-1] // classes
        on, off = (int(steps * r * population) for r in (self.correct_rate, self.incorrect_rate))
        return self._squared(counts - _levels(targets, classes, on, off, counts), targets, steps)


class mse_membrane_loss(_Loss):
    """Squared error of the potentials, averaged over the steps.

    With ``time_var_targets`` the targets are [steps, batch]: a class for each step.
    """

    def __init__(
        self,
        time_var_targets: bool = False,
        on_target: float = 1,
        off_target: float = 0,
        reduction: str = "mean",
        weight: Tensor | None = None,
    ) -> None:
        super().__init__(reduction, weight)
        if time_var_targets and weight is not None:
            raise NotImplementedError("weight is not supported with time_var_targets")
        self.time_var_targets = time_var_targets
        self.on_target, self.off_target = on_target, off_target

    def __call__(self, mem_out: Tensor, targets: Tensor) -> Tensor:
        mem = _by_class(mem_out)
        _require_shape(targets, mem.shape[0 if self.time_var_targets else 1 : -1])
        levels = _levels(targets, mem.shape[-1], self.on_target, self.off_target, mem)
        loss = self._squared(mem - levels, targets, 1 if self.reduction == "mean" else len(mem))
        if self.reduction == "none":
            return loss.sum(0)
        return loss.reshape(1) if self.weight is None else loss  # snnTorch's shapes


def accuracy_rate(
    spk_out: Tensor, targets: Tensor, population_code: bool = False, num_classes: int = False
) -> float:
    """The share of samples whose class has the most spikes. A tie goes to the first class."""
    answers = _by_class(spk_out.detach(), population_code, num_classes).sum(0).argmax(1)
    _require_shape(targets, answers.shape)
    return float((answers == targets).double().mean())


def __getattr__(name: str) -> NoReturn:
    raise AttributeError(f"{__name__} has no {name!r}; it covers {', '.join(__all__)}")
