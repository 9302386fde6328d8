"""Nothing is timed until its result has passed. Each function says how, or raises ``Wrong``."""

from __future__ import annotations

import collections
from typing import Any, Mapping

import numpy as np

from snnref.benchmarking.entry import Wrong
from snnref.engine import NumbaTrainer
from snnref.judge import judge_trace
from snnref.judge.network import judge_step
from snnref.spec import Neuron, Numerics
from snnref.spec.trainer import Arrays, Trainer

#: Two right runs part ways at a flipped spike. Their gradients may differ by this share of their
#: length, in fp32 and in narrower formats. This only shows that both did the same work.
GAP, NARROW_GAP = 0.01, 0.2
_JUDGED = 8  # samples of a network's batch
_JUDGED_ELEMENTS = 1 << 24  # of a lone layer's trace; the standard workload has fewer


def layer(neuron: Neuron, numerics: Numerics, inputs: Mapping[str, Any], outputs: Any) -> str:
    """Judge the spikes, the potential if it is there, and ``grad_x``."""
    for name in ("spikes", "grad_x"):
        if not isinstance(outputs, Mapping) or outputs.get(name) is None:
            raise Wrong(f"it must return a dict with {name!r}, or it has not done the work")
    traces = {k: outputs[k] for k in ("spikes", "v", "grad_x") if outputs.get(k) is not None}
    for name, array in traces.items():
        if name != "spikes" and np.asarray(array).dtype != numerics.dtype:
            raise Wrong(f"{name} is {np.asarray(array).dtype}, but {numerics.storage} was declared")
    trace, shape = {**inputs, **traces}, inputs["x"].shape
    stride = min(-(-inputs["x"].size // _JUDGED_ELEMENTS), shape[1])
    if stride > 1 and all(np.shape(array) == shape for array in traces.values()):
        for name, array in trace.items():
            if np.ndim(array) > 1:
                trace[name] = np.asarray(array)[..., ::stride, :]
    judgement = judge_trace(neuron, trace, numerics)
    if not judgement:
        raise Wrong(str(judgement))
    return "passed the judge" + f" on one sample in {stride}" * (stride > 1)


def step(trainer: Trainer, x: np.ndarray, labels: np.ndarray) -> str:
    """Check the first step of a new trainer on the whole batch, as it will be timed.

    A few samples go to :func:`judge_step`, whose bounds are sharpest on short sums. The whole
    batch must then give what its parts of that size give. A trainer whose ``records`` is false
    must instead give what the Numba engine gives, once the engine has passed in the same way.
    """
    parameters = trainer.parameters()
    if getattr(trainer, "records", True):
        expected, source = _by_parts(trainer, parameters, x, labels), "its parts'"
        verdict = "passed the judge"
    else:
        twin = NumbaTrainer(
            trainer.network, parameters, trainer.optimizer, trainer.numerics.storage
        )
        try:
            expected, source = _by_parts(twin, parameters, x, labels), "the judged engine's"
        except Wrong as error:
            raise Wrong(f"the engine that it is checked against failed: {error}") from None
        verdict = "agreed with a step that passed the judge"

    found, adam = _outcome(trainer, parameters, x, labels), trainer.optimizer
    gap = GAP if trainer.numerics.storage == "fp32" else NARROW_GAP
    for name, value in expected.items():
        agree(name, found[name], value, source, gap)
    for name, new in trainer.parameters().items():
        g, old = found[f"the gradient of {name}"], parameters[name].astype(np.float64)
        change = -adam.lr * (adam.weight_decay * old + g / (abs(g) + adam.eps))
        rounding = 2 * np.spacing(abs(new))  # a small update is only a few last places
        moved = new - old + np.clip(change - (new - old), -rounding, rounding)
        agree(f"the update of {name}", moved, change, "AdamW's")
    return verdict


def agree(name: str, found: Any, expected: Any, source: str, gap: float = GAP) -> None:
    error, size = np.linalg.norm(np.subtract(found, expected)), np.linalg.norm(expected)
    if not error <= gap * size:
        share = f"{error / size:.1%}" if size else "not zero, and so"
        raise Wrong(f"{name} is {share} off {source}")


def _outcome(trainer: Trainer, start: Arrays, x: np.ndarray, labels: np.ndarray) -> Arrays:
    """The loss and the gradients of a first step, read from AdamW's first moment."""
    trainer.start_from(start)
    result = trainer.step(x, labels)
    if not result.applied:
        raise Wrong("its gradients overflowed, so it skipped the update")
    state, rest = trainer.state(), 1 - trainer.optimizer.beta1
    gradients = {
        f"the gradient of {k}": state[f"mean/{k}"].astype(np.float64) / rest for k in start
    }
    return {"the loss": np.array(result.loss), **gradients}


def _by_parts(trainer: Trainer, start: Arrays, x: np.ndarray, labels: np.ndarray) -> Arrays:
    parts = [
        (np.ascontiguousarray(x[at] if trainer.network.static else x[:, at]), labels[at])
        for at in (slice(first, first + _JUDGED) for first in range(0, len(labels), _JUDGED))
    ]
    judgement = judge_step(trainer, *parts[0])
    if not judgement:
        raise Wrong(str(judgement))
    total: dict[str, Any] = collections.defaultdict(float)
    for part in parts:
        for name, value in _outcome(trainer, start, *part).items():
            total[name] += value * (len(part[1]) / len(labels))
    return total
