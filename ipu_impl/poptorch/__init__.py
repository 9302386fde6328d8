"""PopTorch itself where it is installed; otherwise a stand-in that keeps its rules on the host."""

from __future__ import annotations

import importlib
import importlib.util
import logging
import multiprocessing
import sys
from typing import TYPE_CHECKING, Any

__all__ = [
    "DataLoader",
    "DataLoaderMode",
    "Error",
    "HalfFloatCastingBehavior",
    "Options",
    "OutputMode",
    "PoplarExecutor",
    "ReductionType",
    "identity_loss",
    "inferenceModel",
    "ipuHardwareIsAvailable",
    "isRunningOnIpu",
    "optim",
    "trainingModel",
]

if not TYPE_CHECKING and ("poptorch" in sys.modules or importlib.util.find_spec("poptorch")):
    # One that is installed but cannot be imported raises: the stand-in must not hide that.
    sys.modules[__name__] = importlib.import_module("poptorch")
else:
    from ipu_impl.poptorch import optim
    from ipu_impl.poptorch.executor import PoplarExecutor, inferenceModel, trainingModel
    from ipu_impl.poptorch.loader import DataLoader, DataLoaderMode
    from ipu_impl.poptorch.options import (
        Error,
        HalfFloatCastingBehavior,
        Options,
        OutputMode,
        ReductionType,
    )
    from ipu_impl.poptorch.tracing import identity_loss, isRunningOnIpu

    if multiprocessing.current_process().name == "MainProcess":
        logging.getLogger(__name__).warning(
            "PopTorch is not installed: ipu_impl.poptorch is a stand-in. Torch layers run on the "
            "CPU and spiking layers on the built-in emulator."
        )


def ipuHardwareIsAvailable(num_ipus: int = 1) -> bool:
    """The stand-in never uses hardware."""
    return False


def __getattr__(name: str) -> Any:
    raise AttributeError(
        f"the PopTorch stand-in has no {name!r}; it covers {', '.join(__all__)}. "
        "For the rest, install PopTorch from Graphcore's Poplar SDK."
    )
