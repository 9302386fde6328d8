"""Data and labels as spikes, under the names of ``snntorch.spikegen``. Time is dimension 0.

The same seed gives snnTorch's spikes. ``rate``, ``rate_conv``, ``delta`` and ``to_one_hot`` read
no values, so they also work inside a PopTorch model.
"""

from __future__ import annotations

import inspect
from typing import Any, NoReturn

import torch
from torch import Tensor
from torch.nn import functional as F

__all__ = [
    "delta",
    "from_one_hot",
    "latency",
    "latency_code",
    "latency_code_linear",
    "latency_code_log",
    "latency_interpolate",
    "rate",
    "rate_conv",
    "rate_interpolate",
    "target_rate_code",
    "targets_convert",
    "targets_latency",
    "targets_rate",
    "to_one_hot",
    "to_one_hot_inverse",
]


def _require(condition: Any, message: str) -> None:
    if not condition:
        raise ValueError(message)


def _require_start(first_spike_time: float, num_steps: int) -> None:
    _require(min(first_spike_time, num_steps) >= 0, "first_spike_time or num_steps is negative")
    _require(
        not num_steps or first_spike_time < num_steps,
        f"first_spike_time is {first_spike_time}, but the last step is {num_steps - 1}",
    )


def _steps(count: int, like: Tensor) -> Tensor:
    """The step numbers, to broadcast along a new dimension 0 of ``like``."""
    return torch.arange(count, device=like.device).view(-1, *[1] * like.dim())


def _levels(spikes: Tensor, on_target: float, off_target: float) -> Tensor:
    return spikes * on_target + (1 - spikes) * off_target


def rate_conv(data: Tensor) -> Tensor:
    """A spike with the probability of each value, which is clipped to [0, 1]."""
    return torch.bernoulli(data.clamp(0, 1))


def rate(
    data: Tensor,
    num_steps: int = False,
    gain: float = 1,
    offset: float = 0,
    first_spike_time: int = 0,
    time_var_input: bool = False,
) -> Tensor:
    """Random spikes at the rate ``gain * data + offset``, silent before ``first_spike_time``.

    With ``time_var_input`` the data has its own steps, and the silent ones are put before them.
    """
    _require_start(first_spike_time, num_steps)
    _require(
        bool(num_steps) != bool(time_var_input), "give either num_steps or time_var_input=True"
    )
    chances = data * gain + offset
    spikes = rate_conv(chances if time_var_input else chances.repeat(num_steps, *[1] * data.dim()))
    if not first_spike_time:
        return spikes
    silence = spikes.new_zeros(first_spike_time, *spikes.shape[1:])
    return torch.cat([silence, spikes if time_var_input else spikes[first_spike_time:]])


def delta(
    data: Tensor, threshold: float = 0.1, padding: bool = False, off_spike: bool = False
) -> Tensor:
    """1 where a step rises by ``threshold`` or more; with ``off_spike``, -1 where it falls so.

    Before the first step the data is 0; or, with ``padding``, the same as in that step.
    """
    change = data - torch.cat([data[:1] if padding else torch.zeros_like(data[:1]), data[:-1]])
    rises = (change >= threshold).to(data.dtype)
    return rises - (change <= -threshold).to(data.dtype) if off_spike else rises


def _require_code(num_steps: int, threshold: float, tau: float, first: int, scaled: bool) -> None:
    _require_start(first, num_steps)
    _require(0 < threshold < 1, f"threshold is strictly between 0 and 1, not {threshold}")
    _require(tau > 0, f"tau is positive, not {tau}")
    _require(num_steps or not scaled, "normalize=True needs num_steps")


def latency_code_linear(
    data: Tensor,
    num_steps: int = False,
    threshold: float = 0.01,
    tau: float = 1,
    first_spike_time: int = 0,
    normalize: bool = False,
) -> Tensor:
    """The times ``tau * (1 - data)``. With ``normalize``, tau is such that they span the steps."""
    _require_code(num_steps, threshold, tau, first_spike_time, normalize)
    span = num_steps - 1 - first_spike_time if normalize else tau
    times = (span * (1 - data)).clamp(max=span * (1 - threshold)) + first_spike_time
    if normalize and times.min() < 0:  # some data is over 1
        return (times - times.min()) / (times.max() - times.min()) * (num_steps - 1)
    return times


def latency_code_log(
    data: Tensor,
    num_steps: int = False,
    threshold: float = 0.01,
    tau: float = 1,
    first_spike_time: int = 0,
    normalize: bool = False,
    epsilon: float = 1e-7,
) -> Tensor:
    """When a leaky neuron that is driven by each value would reach ``threshold``."""
    _require_code(num_steps, threshold, tau, first_spike_time, normalize)
    drive = data.to(torch.promote_types(data.dtype, torch.float32)).clamp(threshold + epsilon)
    times = tau * (drive / (drive - threshold)).log()
    if normalize:
        times = times * (num_steps - first_spike_time - 1) / times.max()
    return times + first_spike_time


def latency_code(
    data: Tensor,
    num_steps: int = False,
    threshold: float = 0.01,
    tau: float = 1,
    first_spike_time: int = 0,
    normalize: bool = False,
    linear: bool = False,
    epsilon: float = 1e-7,
) -> tuple[Tensor, Tensor]:
    """Each value's spike time, and whether the value is under the threshold."""
    shared = (data, num_steps, threshold, tau, first_spike_time, normalize)
    times = latency_code_linear(*shared) if linear else latency_code_log(*shared, epsilon)
    return times, data < threshold


def latency_interpolate(
    spike_time: Tensor, num_steps: int, on_target: float = 1, off_target: float = 0
) -> Tensor:
    """Ramps that reach ``on_target`` at each spike time, and are ``off_target`` after it."""
    _require(on_target >= off_target, f"on_target is {on_target}, which is under off_target")
    times = spike_time.round().float()
    steps = _steps(num_steps, times)
    ramps = torch.where(steps == times, 1.0, steps / times.clamp(min=1))
    return _levels(ramps * ((steps <= times) & (times <= num_steps)), on_target, off_target)


def latency(
    data: Tensor,
    num_steps: int = False,
    threshold: float = 0.01,
    tau: float = 1,
    first_spike_time: int = 0,
    on_target: float = 1,
    off_target: float = 0,
    clip: bool = False,
    normalize: bool = False,
    linear: bool = False,
    interpolate: bool = False,
    bypass: bool = False,
    epsilon: float = 1e-7,
) -> Tensor:
    """One spike for each value in [0, 1], the earlier the larger it is.

    ``clip`` drops the spikes of values under the threshold. ``bypass`` drops those that come after
    the last step; or, without ``num_steps``, takes as many steps as they need.
    """
    _require(((data >= 0) & (data <= 1)).all(), "data must lie in [0, 1]")
    _require(num_steps or bypass, "give num_steps, or bypass=True to let the last spike set it")
    times, faint = latency_code(
        data, num_steps, threshold, tau, first_spike_time, normalize, linear, epsilon
    )
    _require(times.isfinite().all(), f"epsilon={epsilon} is lost beside threshold={threshold}")
    last = int(times.max().round())
    num_steps = num_steps or last + 1
    _require(
        last < num_steps or bypass,
        f"a spike falls in step {last} of {num_steps}: set normalize=True or bypass=True",
    )
    if interpolate:
        return latency_interpolate(times, num_steps, on_target, off_target)
    spikes = _steps(num_steps, times) == times.round()
    return _levels((spikes & ~faint if clip else spikes).float(), on_target, off_target)


def to_one_hot(targets: Tensor, num_classes: int) -> Tensor:
    return F.one_hot(targets.long(), num_classes).float()


def to_one_hot_inverse(one_hot_targets: Tensor) -> Tensor:
    return (one_hot_targets == 0).to(one_hot_targets.dtype)


def from_one_hot(one_hot_label: Tensor) -> Tensor:
    """The class of each label."""
    return (one_hot_label == 1).nonzero()[:, -1]


def target_rate_code(
    num_steps: int, first_spike_time: int = 0, rate: float = 1, firing_pattern: str = "regular"
) -> tuple[Tensor, Tensor]:
    """One neuron's spikes and their times: evenly spaced, ``"uniform"`` or ``"poisson"``."""
    _require_start(first_spike_time, num_steps)
    _require(0 <= rate <= 1, f"a rate lies in [0, 1], not {rate}")
    pattern, spikes = firing_pattern.lower(), torch.zeros(num_steps)
    _require(
        pattern in ("regular", "uniform", "poisson"),
        f"firing_pattern is 'regular', 'uniform' or 'poisson', not {firing_pattern!r}",
    )
    if rate == 0:
        return spikes, torch.zeros(0)
    if pattern == "poisson":
        spikes[first_spike_time:] = rate
        spikes = spikes.bernoulli()
        return spikes, spikes.nonzero()[:, 0]
    times = torch.arange(first_spike_time, num_steps, 1 / rate)
    if pattern == "uniform":
        times = first_spike_time + torch.rand(len(times)) * (num_steps - first_spike_time)
    times = times[times < num_steps].long()  # rounding can give one more
    return spikes.index_fill(0, times, 1), times


def rate_interpolate(
    spike_time: Tensor,
    num_steps: int,
    on_target: float = 1,
    off_target: float = 0,
    epsilon: float = 1e-7,
) -> Tensor:
    """Ramps from ``off_target``, in the step after a spike, to ``on_target`` at the next one."""
    ramps, start = torch.zeros(num_steps), 0
    for time in sorted({int(t) for t in spike_time.reshape(-1).tolist() if 0 <= t < num_steps}):
        ramps[start : time + 1] = torch.linspace(1, 0, time + 1 - start).flip(0)
        start = time + 1
    return _levels(ramps, on_target, off_target)


def targets_rate(
    targets: Tensor,
    num_classes: int,
    num_steps: int = False,
    first_spike_time: int = 0,
    correct_rate: float = 1,
    incorrect_rate: float = 0,
    on_target: float = 1,
    off_target: float = 0,
    firing_pattern: str = "regular",
    interpolate: bool = False,
    epsilon: float = 1e-7,
) -> Tensor:
    """Labels as [steps, batch, classes]; or as [batch, classes], if every step is the same."""
    _require(
        0 <= incorrect_rate <= correct_rate <= 1,
        "0 <= incorrect_rate <= correct_rate <= 1 must hold",
    )
    labels, certain = to_one_hot(targets, num_classes), (correct_rate, incorrect_rate) == (1, 0)
    if certain and not first_spike_time:
        return _levels(labels, on_target, off_target)
    _require(num_steps, "targets that vary in time need num_steps")
    spikes = torch.zeros((), device=labels.device)
    for classes, chance in ((labels, correct_rate), (1 - labels, incorrect_rate)):
        pattern = "regular" if certain else firing_pattern
        train, times = target_rate_code(num_steps, first_spike_time, chance, pattern)
        if interpolate and not certain:
            train = rate_interpolate(times, num_steps)
        spikes = spikes + classes * train.to(labels.device).view(-1, *[1] * labels.dim())
    return _levels(spikes, on_target, off_target)


def targets_latency(
    targets: Tensor,
    num_classes: int,
    num_steps: int = False,
    first_spike_time: int = 0,
    on_target: float = 1,
    off_target: float = 0,
    interpolate: bool = False,
    threshold: float = 0.01,
    tau: float = 1,
    clip: bool = False,
    normalize: bool = False,
    linear: bool = False,
    epsilon: float = 1e-7,
    bypass: bool = False,
) -> Tensor:
    """Labels in the code of :func:`latency`: a sample's class fires first."""
    options = dict(locals())
    return latency(to_one_hot(options.pop("targets"), options.pop("num_classes")), **options)


def targets_convert(
    targets: Tensor,
    num_classes: int,
    code: str = "rate",
    num_steps: int = False,
    first_spike_time: int = 0,
    correct_rate: float = 1,
    incorrect_rate: float = 0,
    on_target: float = 1,
    off_target: float = 0,
    firing_pattern: str = "regular",
    interpolate: bool = False,
    epsilon: float = 1e-7,
    threshold: float = 0.01,
    tau: float = 1,
    clip: bool = False,
    normalize: bool = False,
    linear: bool = False,
    bypass: bool = False,
) -> Tensor:
    """:func:`targets_rate` or :func:`targets_latency`, as ``code`` says."""
    _require(code in ("rate", "latency"), f"code is 'rate' or 'latency', not {code!r}")
    given = dict(locals())
    convert: Any = targets_rate if code == "rate" else targets_latency
    return convert(**{name: given[name] for name in inspect.signature(convert).parameters})


def __getattr__(name: str) -> NoReturn:
    raise AttributeError(f"{__name__} has no {name!r}; it covers {', '.join(__all__)}")
