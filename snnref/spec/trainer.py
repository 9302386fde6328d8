"""The released names of what is now :mod:`snnref.trainer`."""

from snnref.spec.training import AdamW, Arrays, checked_batch, checked_labels  # noqa: F401
from snnref.trainer.base import (  # noqa: F401
    FIRST_SCALE,
    GROWTH_STEPS,
    LEAST_SCALE,
    MOST_SCALE,
    SLOTS,
    STATE_VERSION,
    Record,
    Step,
    Trainer,
    initial_parameters,
)

__all__ = ["AdamW", "Record", "Step", "Trainer", "initial_parameters"]
