"""The description of a training step: the optimiser's settings, and the form of a batch."""

from __future__ import annotations

import dataclasses
import math
from typing import Any, Dict

import numpy as np

from snnref.spec.errors import UsageError
from snnref.spec.network import Network, finite
from snnref.spec.vocabulary import real_array

Arrays = Dict[str, np.ndarray]


@dataclasses.dataclass(frozen=True)
class AdamW:
    """torch's AdamW and its defaults. With g the gradient, at the n-th update from 1::

    mean = beta1·mean + (1 − beta1)·g;  square = beta2·square + (1 − beta2)·g²
    p = p·(1 − lr·weight_decay) − lr/(1 − beta1ⁿ) · mean / (√(square/(1 − beta2ⁿ)) + eps)
    """

    lr: float = 1e-3
    beta1: float = 0.9
    beta2: float = 0.999
    eps: float = 1e-8
    weight_decay: float = 1e-2

    def __post_init__(self) -> None:
        for name, value in dataclasses.asdict(self).items():
            if finite(name, value) < 0 or (name.startswith("beta") and value >= 1):
                limit = " and below 1" if name.startswith("beta") else ""
                raise UsageError(f"AdamW's {name} is at least 0{limit}, not {value!r}")
        if self.eps < 1e-30:
            raise UsageError(f"AdamW's eps is at least 1e-30, not {self.eps!r}")


def checked_batch(network: Network, x: Any) -> np.ndarray:
    """x as [T, B, *input_shape], where T is 1 if static, in the dtype that it came in."""
    given = real_array("x", x)
    array, steps = (given[None], 1) if network.static else (given, network.steps)
    sample = array.shape[2:]
    flat = (math.prod(network.input_shape),)
    if array.shape[:1] != (steps,) or sample not in (network.input_shape, flat) or not array.size:
        wanted = ", ".join(map(str, [steps, "batch", *network.input_shape][network.static :]))
        raise UsageError(f"x must have shape [{wanted}], not {list(given.shape)}")
    return array.reshape(*array.shape[:2], *network.input_shape)


def checked_labels(network: Network, labels: Any, batch: int) -> np.ndarray:
    labels, classes = real_array("labels", labels), network.classes
    if labels.shape != (batch,) or labels.dtype.kind not in "iu":
        found = f"{labels.dtype} {list(labels.shape)}"
        raise UsageError(f"labels must be {batch} whole numbers, not {found}")
    if labels.min() < 0 or labels.max() >= classes:
        found = f"{labels.min()} to {labels.max()}"
        raise UsageError(f"labels must be from 0 to {classes - 1}, not from {found}")
    return labels.astype(np.int64)
