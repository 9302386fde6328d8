"""``import popart`` gives the constants that scripts pass to ``Options._Popart.set``."""

import enum
from typing import NoReturn

_VALUES = {
    "AccumulateOuterFragmentSchedule": (
        "Scheduler Serial OverlapCycleOptimized OverlapMemoryOptimized"
    ),
    "RecomputationType": "NoRecompute Standard NormOnly Pipeline RecomputeAll",
    "SubgraphCopyingStrategy": "OnEnterAndExit JustInTime",
    "SyntheticDataMode": "Off Zeros RandomNormal RandomUniform",
}
globals().update({name: enum.IntEnum(name, values, start=0) for name, values in _VALUES.items()})


def __getattr__(name: str) -> NoReturn:
    raise AttributeError(
        f"PopART is not installed, and its stand-in has no {name!r}, only {', '.join(_VALUES)}"
    )
