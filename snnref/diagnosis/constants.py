"""Estimating the constants that a backend really used. The judge then tests each estimate."""

from __future__ import annotations

import dataclasses
from functools import partial
from typing import Callable, Dict, Iterator

import numpy as np

from snnref.judge import probe
from snnref.oracle.surrogates import surrogate
from snnref.spec import Neuron, Numerics
from snnref.spec import vocabulary as names

Trace = Dict[str, np.ndarray]
_USUAL_SLOPES = (1.0, 2.0, 4.0, 5.0, 10.0, 25.0, 100.0)


def roundings(value: float) -> list[float]:
    """``value`` to one significant digit, then to more, so that a typed number comes first."""
    if not np.isfinite(value):
        return []
    return list(dict.fromkeys(float(f"{value:.{digits}g}") for digits in range(1, 9)))


class SlopeFit:
    """The surrogate that a trace's ``grad_x`` implies, under one forward and reset convention."""

    def __init__(self, neuron: Neuron, trace: Trace, numerics: Numerics) -> None:
        self.neuron, self.h = neuron, np.empty(0)
        if "grad_x" in trace:
            used, doubt = probe.used_surrogate(neuron, trace, numerics)
            good = np.flatnonzero(np.isfinite(used) & (doubt < 0.5))
            good = good[np.argsort(doubt.flat[good])[:400]]
            threshold = np.broadcast_to(_value(trace, "threshold"), used.shape)
            self.h = probe.compared_potential(neuron, trace, numerics).flat[good]
            self.threshold, self.used = threshold.flat[good], used.flat[good]
            self.doubt = doubt.flat[good] + 1e-300

    def slopes(self, kind: str) -> list[float]:
        if not len(self.h):
            return list(_USUAL_SLOPES)
        logs = np.linspace(-7, 9, 81)
        for _ in range(9):
            best = logs[np.argmin([self._misfit(kind, np.exp(log)) for log in logs])]
            logs = best + np.linspace(-1, 1, 13) * (logs[1] - logs[0])
        return roundings(float(np.exp(best)))

    def _misfit(self, kind: str, slope: float) -> float:
        neuron = dataclasses.replace(self.neuron, surrogate=kind, slope=float(slope))
        with np.errstate(all="ignore"):
            error = abs(surrogate(neuron, self.h, self.threshold) - self.used) / self.doubt
        return float(np.sqrt(error).sum())  # concave, so that a step's edge cannot outvote the rest


@dataclasses.dataclass(frozen=True)
class Change:
    """The idea that a backend used ``value(trace)`` for one parameter."""

    words: str
    name: str
    value: Callable[[Trace], np.ndarray]

    def apply(self, trace: Trace) -> Trace:
        """The trace with that value, and without the gradients that the idea would alter."""
        stale = [f"grad_{name}" for name in names.PARAMETERS]
        return {**{k: v for k, v in trace.items() if k not in stale}, self.name: self.value(trace)}


def other_parameters(neuron: Neuron, trace: Trace, numerics: Numerics) -> Iterator[Change]:
    """Ideas about one wrong parameter, the simplest first."""
    for name in (name for name in names.inputs_of(neuron) if name in names.PARAMETERS):
        given = _value(trace, name)
        if name == "recurrent" and given.ndim == 2:
            yield Change("recurrent is transposed", name, lambda t: t["recurrent"].T)
        if name == "gain" and np.ptp(_value(trace, "beta")):
            yield Change("gain is 1 - beta", name, lambda t: 1 - _value(t, "beta"))
        instead = "the values given" if np.ptp(given) else f"{given.flat[0]:.6g}"
        for k in (
            _best_multiple(neuron, trace, numerics, name, np.ones(())) if given.ndim < 2 else ()
        ):
            yield Change(f"{name} is {k:.8g}, not {instead}", name, partial(_level, k))
        for k in _best_multiple(neuron, trace, numerics, name, given) if np.ptp(given) else ():
            yield Change(
                f"{name} is {k:.8g} times the values given", name, partial(_times, k, name)
            )


def _level(k: float, trace: Trace) -> np.ndarray:
    return np.array(k)


def _times(k: float, name: str, trace: Trace) -> np.ndarray:
    return k * _value(trace, name)


def _best_multiple(
    neuron: Neuron, trace: Trace, numerics: Numerics, name: str, unit: np.ndarray
) -> list[float]:
    """The k for which k·unit best predicts the trace; a step is affine in each parameter."""
    if name == "threshold" and (neuron.reset != "subtract" or "v" not in trace):
        h, fired = probe.compared_potential(neuron, trace, numerics) / unit, trace["spikes"] > 0
        if fired.all() or not fired.any():
            return []
        return [k for k in roundings((h[fired].min() + h[~fired].max()) / 2) if k > 0]
    if "v" not in trace:
        return []
    (one, radius), (two, _) = (
        probe.band(neuron, {**trace, name: k * unit}, numerics) for k in (1, 2)
    )
    lever, error = two - one, trace["v"].astype(np.float64) - one
    good = np.isfinite(error + radius + lever) & (abs(lever) > 10 * radius)
    if not good.any():
        return []
    estimates = 1 + error[good] / lever[good]
    k = float(np.median(estimates))
    found = [0.0, *roundings(k)] if abs(k) < 1e-3 else roundings(k)
    return [k for k in found if k > 0 or name != "threshold"]


def _value(trace: Trace, name: str) -> np.ndarray:
    return np.asarray(trace.get(name, names.neutral(name)), np.float64)
