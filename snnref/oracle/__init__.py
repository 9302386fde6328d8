"""The fp64 reference, written to be read. It shares no arithmetic with anything that it judges."""

from snnref.oracle.layer import simulate

__all__ = ["simulate"]
