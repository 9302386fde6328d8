"""The process of one entry. :func:`snnref.benchmarking.race` starts it."""

import contextlib

from snnref.benchmarking.runners import serve

if __name__ == "__main__":
    with contextlib.suppress(KeyboardInterrupt):  # the race reports it
        serve()
