"""Losses and accuracy on recorded outputs of shape [steps, batch, outputs], as in snnTorch.

With ``population_code=True`` the outputs are ``num_classes`` equal runs of neighbours, and a class
counts the spikes of its whole run. Half-precision recordings are summed in float32.
"""

from typing import NoReturn

from ipu_impl.functional.acc import accuracy_rate, accuracy_temporal
from ipu_impl.functional.loss import (
    ce_count_loss,
    ce_max_membrane_loss,
    ce_rate_loss,
    ce_temporal_loss,
    mse_count_loss,
    mse_membrane_loss,
    mse_temporal_loss,
)

__all__ = [
    "accuracy_rate",
    "accuracy_temporal",
    "ce_count_loss",
    "ce_max_membrane_loss",
    "ce_rate_loss",
    "ce_temporal_loss",
    "mse_count_loss",
    "mse_membrane_loss",
    "mse_temporal_loss",
]


def __getattr__(name: str) -> NoReturn:
    raise AttributeError(f"{__name__} has no {name!r}; it covers {', '.join(__all__)}")
