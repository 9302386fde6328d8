"""The Numba engine: fast layers and networks on the host, judged like any other backend."""

from snnref.engine.jit.threads import threads
from snnref.engine.layer import numba_backend
from snnref.engine.network.trainer import NumbaTrainer

__all__ = ["NumbaTrainer", "numba_backend", "threads"]
