"""Memory, exchange and estimated cycles, counted from a plan.

It is not named ``profile``, since ``ipu_emulator.profile`` is a function.
"""

from ipu_emulator.profiling.steps import (
    LOCAL_BYTES_PER_CYCLE,
    VERSION,
    Profile,
    StepProfile,
    measure,
)

__all__ = ["LOCAL_BYTES_PER_CYCLE", "VERSION", "Profile", "StepProfile", "measure"]
