"""Accuracy, under snnTorch's names. It reads values, so call it outside a PopTorch model."""

from __future__ import annotations

from torch import Tensor

from ipu_impl.functional.recordings import by_class, require_shape, spike_times

__all__ = ["accuracy_rate", "accuracy_temporal"]


def _share(answers: Tensor, targets: Tensor) -> float:
    require_shape(targets, answers.shape)
    return float((answers == targets).double().mean())


def accuracy_rate(
    spk_out: Tensor, targets: Tensor, population_code: bool = False, num_classes: int = False
) -> float:
    """The share of samples whose class has the most spikes. A tie goes to the first class."""
    counts = by_class(spk_out.detach(), population_code, num_classes).sum(0)
    return _share(counts.argmax(1), targets)


def accuracy_temporal(spk_out: Tensor, targets: Tensor) -> float:
    """The share of samples whose class fires first. A tie goes to the first class."""
    return _share(spike_times(spk_out.detach()).argmin(1), targets)
