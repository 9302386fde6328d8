"""The released names of what is now :mod:`snnref.trainer.interrupts`."""

from snnref.trainer.interrupts import deferred, noted

__all__ = ["deferred", "noted"]
