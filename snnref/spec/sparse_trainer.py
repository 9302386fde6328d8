"""The released names of what is now :mod:`snnref.trainer.sparse`."""

from snnref.trainer.sparse import Forward, SparseTrainer

__all__ = ["Forward", "SparseTrainer"]
