"""Reading recorded outputs of shape [steps, batch, outputs]."""

from __future__ import annotations

import torch
from torch import Tensor


def by_class(recording: Tensor, population_code: bool = False, num_classes: int = 0) -> Tensor:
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


def require_shape(targets: Tensor, expected: torch.Size) -> None:
    """Targets of another shape would broadcast, and give a wrong number."""
    if targets.shape != expected:
        raise ValueError(f"targets must have shape {list(expected)}, not {list(targets.shape)}")


def spike_times(recording: Tensor, nth: int = 1) -> Tensor:
    """The step of each output's ``nth`` spike, or the last step if it has fewer.

    The gradient at that step's spike is -1: more of a spike is an earlier one. This is written
    with torch's operations, since PopTorch never runs a backward that is written in Python.
    """
    spikes = by_class(recording)
    so_far = (spikes != 0).to(spikes.dtype).cumsum(0).detach()
    times = (so_far < nth).to(spikes.dtype).sum(0).clamp(max=len(spikes) - 1)
    steps = torch.arange(len(spikes), dtype=spikes.dtype, device=spikes.device)
    chosen = (steps.view(-1, *[1] * times.dim()) == times).to(spikes.dtype)
    there = (spikes * chosen).sum(0)
    return times + (there.detach() - there)
