"""PopTorch itself where it is installed; otherwise a stand-in that keeps its rules on the host."""

from __future__ import annotations

import importlib
import multiprocessing
import sys
from typing import TYPE_CHECKING, Any

from ipu_impl.poptorch import aliases

__all__ = [
    "AsynchronousDataAccessor",
    "AutoStage",
    "BeginBlock",
    "Block",
    "BlockFunction",
    "ConnectionType",
    "DataLoader",
    "DataLoaderMode",
    "Error",
    "HalfFloatCastingBehavior",
    "ICustomArgParser",
    "Liveness",
    "MatMulSerializationMode",
    "MeanReductionStrategy",
    "MultiConv",
    "MultiConvPlanType",
    "NameScope",
    "Options",
    "OutputMode",
    "OverlapMode",
    "ParallelPhasedExecution",
    "Phase",
    "PipelinedExecution",
    "PoplarExecutor",
    "ReductionType",
    "SerialPhasedExecution",
    "ShardedExecution",
    "SharingStrategy",
    "Stage",
    "SyncPattern",
    "TensorLocationSettings",
    "cond",
    "custom_op",
    "dynamic_slice",
    "dynamic_update",
    "for_loop",
    "identity_loss",
    "inferenceModel",
    "ipuHardwareIsAvailable",
    "ipu_print_tensor",
    "isRunningOnIpu",
    "nop",
    "optim",
    "recomputationCheckpoint",
    "registerCustomArgParser",
    "removeBlocks",
    "serializedMatMul",
    "setLogLevel",
    "set_available_memory",
    "set_overlap_for_input",
    "set_overlap_for_output",
    "trainingModel",
]

if not TYPE_CHECKING and aliases.installed():
    # One that is installed but cannot be imported raises: the stand-in must not hide that.
    sys.modules[__name__] = importlib.import_module("poptorch")
else:
    from ipu_impl.poptorch import optim
    from ipu_impl.poptorch._impl import isRunningOnIpu
    from ipu_impl.poptorch._logging import logger, setLogLevel
    from ipu_impl.poptorch.blocks import (
        BeginBlock,
        Block,
        BlockFunction,
        ParallelPhasedExecution,
        Phase,
        PipelinedExecution,
        SerialPhasedExecution,
        ShardedExecution,
        Stage,
        removeBlocks,
    )
    from ipu_impl.poptorch.enums import (
        AutoStage,
        ConnectionType,
        DataLoaderMode,
        HalfFloatCastingBehavior,
        Liveness,
        MatMulSerializationMode,
        MeanReductionStrategy,
        MultiConvPlanType,
        OutputMode,
        OverlapMode,
        ReductionType,
        SharingStrategy,
        SyncPattern,
    )
    from ipu_impl.poptorch.executor import PoplarExecutor, inferenceModel, trainingModel
    from ipu_impl.poptorch.loader import AsynchronousDataAccessor, DataLoader
    from ipu_impl.poptorch.nested import ICustomArgParser, registerCustomArgParser
    from ipu_impl.poptorch.ops import (
        MultiConv,
        NameScope,
        cond,
        custom_op,
        dynamic_slice,
        dynamic_update,
        for_loop,
        identity_loss,
        ipu_print_tensor,
        nop,
        recomputationCheckpoint,
        serializedMatMul,
        set_available_memory,
        set_overlap_for_input,
        set_overlap_for_output,
    )
    from ipu_impl.poptorch.options import Options, TensorLocationSettings
    from ipu_impl.poptorch.poptorch_core import Error

    if multiprocessing.current_process().name == "MainProcess":
        logger.warning(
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
