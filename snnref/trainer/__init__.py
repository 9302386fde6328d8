"""What every training backend implements. It holds no arithmetic, so any backend may import it."""

from snnref.spec.training import AdamW, Arrays
from snnref.trainer.base import SLOTS, Record, Step, Trainer, initial_parameters
from snnref.trainer.sparse import Forward, SparseTrainer

__all__ = [
    "SLOTS",
    "AdamW",
    "Arrays",
    "Forward",
    "Record",
    "SparseTrainer",
    "Step",
    "Trainer",
    "initial_parameters",
]
