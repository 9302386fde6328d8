"""The Numba engine: fast layers and networks on the host, judged like any other backend."""

from snnref.engine.jit.threads import threads
from snnref.engine.layer import numba_backend

__all__ = ["numba_backend", "threads"]
