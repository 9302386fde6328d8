"""Losses, under snnTorch's names. All of them train inside a PopTorch model."""

from __future__ import annotations

from typing import Any

import torch
from torch import Tensor
from torch.nn import functional as F

from ipu_impl.functional.recordings import by_class, require_shape, spike_times

__all__ = [
    "ce_count_loss",
    "ce_max_membrane_loss",
    "ce_rate_loss",
    "ce_temporal_loss",
    "mse_count_loss",
    "mse_membrane_loss",
    "mse_temporal_loss",
]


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
    # The weights are on the host, where PopTorch cannot use them, so each use moves them.

    def _likelihood(self, log_probabilities: Tensor, targets: Tensor) -> Tensor:
        if self.weight is not None:
            log_probabilities = log_probabilities * self.weight.to(log_probabilities)
        return F.nll_loss(log_probabilities, targets, reduction=self.reduction)

    def _cross_entropy(self, scores: Tensor, targets: Tensor) -> Tensor:
        return self._likelihood(F.log_softmax(scores, dim=-1), targets)

    def _squared(self, errors: Tensor, targets: Tensor, divisor: int) -> Tensor:
        if self.weight is not None:
            errors = errors * self.weight.to(errors)[targets].sqrt().unsqueeze(-1)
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
        return by_class(spk_out, self.population_code, self.num_classes)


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
        return self._cross_entropy(by_class(mem_out).max(0).values, targets)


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
        require_shape(targets, counts.shape[:-1])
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
        mem = by_class(mem_out)
        require_shape(targets, mem.shape[0 if self.time_var_targets else 1 : -1])
        levels = _levels(targets, mem.shape[-1], self.on_target, self.off_target, mem)
        loss = self._squared(mem - levels, targets, 1 if self.reduction == "mean" else len(mem))
        if self.reduction == "none":
            return loss.sum(0)
        return loss.reshape(1) if self.weight is None else loss  # snnTorch's shapes


class mse_temporal_loss(_Loss):
    """Squared error of the spike times, as shares of the recording.

    Args:
        target_is_time: whether the targets are times, [batch, outputs], instead of classes.
        on_target, off_target: the step at which a sample's class, and each other, should fire.
            A negative time counts from the end.
        tolerance: a spike nearer to its target than this is on time.
        multi_spike: whether each time is a sequence, for the first spike, the second and so on.
    """

    def __init__(
        self,
        target_is_time: bool = False,
        on_target: Any = 0,
        off_target: Any = -1,
        tolerance: float = 0,
        multi_spike: bool = False,
        reduction: str = "mean",
        weight: Tensor | None = None,
    ) -> None:
        super().__init__(reduction, weight)
        self.target_is_time, self.multi_spike = target_is_time, multi_spike
        self.on_target, self.off_target, self.tolerance = on_target, off_target, tolerance
        if target_is_time and weight is not None:
            raise ValueError("weight is by class, and with target_is_time=True there is none")
        if multi_spike and not target_is_time:
            sized = hasattr(on_target, "__len__") and hasattr(off_target, "__len__")
            if not sized or len(on_target) != len(off_target):
                raise ValueError("multi_spike needs an on_target and an off_target of one length")

    def _wanted(self, targets: Tensor, spikes: Tensor) -> Tensor:
        """The target times, [spikes, batch, outputs]."""
        if self.target_is_time:
            leading = targets.shape[:1] if self.multi_spike else ()
            require_shape(targets, torch.Size((*leading, *spikes.shape[1:])))
            return targets.to(spikes.dtype).reshape(-1, *spikes.shape[1:])
        require_shape(targets, spikes.shape[1:-1])
        on, off = self.on_target, self.off_target
        pairs = zip(on, off) if self.multi_spike else [(on, off)]
        classes = spikes.shape[-1]
        return torch.stack(
            [_levels(targets, classes, float(a), float(b), spikes) for a, b in pairs]
        )

    def __call__(self, spk_rec: Tensor, targets: Tensor) -> Tensor:
        spikes, steps = by_class(spk_rec), len(spk_rec)
        wanted = self._wanted(targets, spikes)
        wanted = torch.where(wanted < 0, wanted + steps, wanted)
        errors = torch.stack([spike_times(spikes, k + 1) for k in range(len(wanted))]) - wanted
        if self.tolerance:
            errors = errors * (errors.abs() >= self.tolerance).to(errors.dtype)
        return self._squared(errors if self.multi_spike else errors[0], targets, steps**2)


class ce_temporal_loss(_Loss):
    """Cross-entropy of the first spike times t, as -t (``"negate"``) or 1 / (t + 1).

    Unlike the other losses, its weighted mean divides by the sum of the weights, as in snnTorch.
    """

    def __init__(
        self, inverse: str = "negate", reduction: str = "mean", weight: Tensor | None = None
    ) -> None:
        super().__init__(reduction, weight)
        if inverse not in ("negate", "reciprocal"):
            raise ValueError(f"inverse is 'negate' or 'reciprocal', not {inverse!r}")
        self.inverse = inverse

    def __call__(self, spk_rec: Tensor, targets: Tensor) -> Tensor:
        times = spike_times(spk_rec)
        scores = -times if self.inverse == "negate" else 1 / (times + 1)
        weight = None if self.weight is None else self.weight.to(scores)
        return F.cross_entropy(scores, targets, weight, reduction=self.reduction)
