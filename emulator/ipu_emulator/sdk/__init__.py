"""The same graphs and codelet files on the Poplar SDK: its IPUModel, or hardware.

This has been compiled and run only against the emulator's own C++ front end; see docs/sdk.md.
"""

from ipu_emulator.sdk.engine import Engine, Unsupported, where
from ipu_emulator.sdk.installation import Unavailable

__all__ = ["Engine", "Unavailable", "Unsupported", "where"]
