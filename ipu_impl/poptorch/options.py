"""``poptorch.Options``. Faults raise the types that PopTorch raises, assertions included."""

from __future__ import annotations

import copy
import math
from typing import Any

import torch

from ipu_impl.poptorch._logging import logger
from ipu_impl.poptorch.blocks import PipelinedExecution, Strategy
from ipu_impl.poptorch.enums import (
    ConnectionType,
    HalfFloatCastingBehavior,
    MeanReductionStrategy,
    OutputMode,
    ReductionType,
)
from ipu_impl.poptorch.poptorch_core import require


def _count(name: str, value: int) -> int:
    require(isinstance(value, int) and value > 0, f"{name} takes a positive int, not {value!r}")
    return value


def _flag(name: str, value: bool) -> bool:
    require(isinstance(value, bool), f"{name} takes a bool, not {value!r}")
    return value


class Settings:
    """Settings that are read as attributes, and set by methods until they are frozen."""

    #: Methods that are accepted and have no effect here. Most tune compilation, memory or logs.
    _TUNING: tuple[str, ...] = ()

    def __init__(self, **values: Any) -> None:
        vars(self).update(values, _frozen=False, _tuned=())

    def _set(self, **values: Any) -> Any:
        if self._frozen:
            raise AttributeError(
                "Can't modify frozen Options: a DataLoader or a model uses them. Use clone()."
            )
        vars(self).update(values)
        return self

    def _freeze(self, frozen: bool = True) -> None:
        vars(self)["_frozen"] = frozen
        for value in vars(self).values():
            if isinstance(value, Settings):
                value._freeze(frozen)

    def __setattr__(self, name: str, value: Any) -> None:
        known = not name.startswith("_") and name in vars(self)
        if not known or not isinstance(value, type(vars(self)[name])):
            raise AttributeError(f"{name} cannot be assigned {value!r}: call the option's method")
        self._set(**{name: value})

    def _without_effect(self) -> list[str]:
        """The tuning methods that have been called, on this group and those in it."""
        found = list(self._tuned)
        for name, value in vars(self).items():
            if isinstance(value, Settings):
                found += [f"{name}.{method}" for method in value._without_effect()]
        return list(dict.fromkeys(found))

    def __getattr__(self, name: str) -> Any:
        if name not in self._TUNING:
            raise AttributeError(f"the PopTorch stand-in does not cover the option {name!r}")
        return lambda *args, **kwargs: self._set(_tuned=(*self._tuned, name))


class _Popart(Settings):
    _TUNING = ("set", "setEngineOptions", "setPatterns")


class _Jit(Settings):
    def traceModel(self, trace_model: bool) -> _Jit:
        if trace_model:
            raise ValueError("PopTorch no longer supports Jit.traceModel(True)")
        return self


class _Distributed(Settings):
    _TUNING = ("disable", "setEnvVarNames")


class _TensorLocations(Settings):
    _TUNING = (
        "numIOTiles",
        "setAccumulatorLocation",
        "setActivationLocation",
        "setOptimizerLocation",
        "setWeightLocation",
    )


class TensorLocationSettings(Settings):
    """Where an IPU keeps a kind of tensor."""

    _TUNING = (
        "minElementsForOffChip",
        "minElementsForReplicatedTensorSharding",
        "useIOTilesToLoad",
        "useIOTilesToStore",
        "useOnChipStorage",
        "useReplicatedTensorSharding",
    )


class _Training(Settings):
    _TUNING = ("setAutomaticLossScaling", "setConvolutionDithering")

    def setMeanAccumulationAndReplicationReductionStrategy(
        self, mean_reduction_strategy: MeanReductionStrategy
    ) -> _Training:
        """Whether a mean gradient is kept as it runs, or divided at the end."""
        strategy = MeanReductionStrategy(mean_reduction_strategy)
        return self._set(meanAccumulationAndReplicationReductionStrategy=strategy)

    def gradientAccumulation(self, gradient_accumulation: int) -> _Training:
        """How many micro-batches each replica works through before a weight update."""
        count = _count("gradientAccumulation", gradient_accumulation)
        return self._set(gradient_accumulation=count)

    def accumulationAndReplicationReductionType(self, reduction_type: ReductionType) -> _Training:
        if reduction_type is not ReductionType.Mean and reduction_type is not ReductionType.Sum:
            raise ValueError("gradients are reduced by ReductionType.Mean or ReductionType.Sum")
        return self._set(accumulation_and_replication_reduction_type=reduction_type)


class _Precision(Settings):
    def enableStochasticRounding(self, enabled: bool) -> _Precision:
        """Applies to half-precision spiking layers and weight updates."""
        return self._set(_stochastic=bool(enabled))

    def enableFloatingPointExceptions(self, enabled: bool) -> _Precision:
        """A call raises if an output or a gradient is not finite."""
        return self._set(_traps=_flag("enableFloatingPointExceptions", enabled))

    def setPartialsType(self, dtype: torch.dtype) -> _Precision:
        if dtype not in (torch.float32, torch.float16):
            raise ValueError(f"partials are torch.float or torch.half, not {dtype}")
        if dtype == torch.float16:
            logger.warning(
                "The stand-in sums products as torch does; an IPU would sum them in half."
            )
        return self._set()

    def halfFloatCasting(self, half_float_casting: HalfFloatCastingBehavior) -> _Precision:
        logger.warning("halfFloatCasting is deprecated: half with float always gives float.")
        return self

    def runningStatisticsAlwaysFloat(self, value: bool) -> _Precision:
        if not isinstance(value, bool):
            raise ValueError(f"runningStatisticsAlwaysFloat takes a bool, not {value!r}")
        logger.warning("runningStatisticsAlwaysFloat is deprecated, and has no effect.")
        return self


class Options(Settings):
    """How a model is batched and run. Methods return the object, so that calls can be chained."""

    _TUNING = (
        "appendToLocationExcludes",
        "autoRoundNumIPUs",
        "enableExecutableCaching",
        "enableProfiling",
        "enableStableNorm",
        "enableSyntheticData",
        "logCycleCount",
        "logDir",
        "maxRepeatLogs",
        "modelName",
        "relaxOptimizerAttributesChecks",
        "setAvailableMemoryProportion",
        "showCompilationProgressBar",
        "sourceLocationExcludes",
        "syncPattern",
        "useIpuId",
        "useIpuModel",
    )

    def __init__(self) -> None:
        super().__init__(
            device_iterations=1,
            replication_factor=1,
            broadcast_buffers=True,
            output_mode=OutputMode.Default,
            output_return_period=1,
            connection_type=ConnectionType.Always,
            anchored_tensors={},
            _seed=0,
            _execution_strategy=PipelinedExecution(),
            _name_scopes=True,
            _updatable=None,
            _Popart=_Popart(),
            Distributed=_Distributed(numProcesses=1, processId=0),
            Jit=_Jit(),
            TensorLocations=_TensorLocations(),
            Precision=_Precision(_stochastic=False, _traps=False),
            Training=_Training(
                gradient_accumulation=1,
                accumulation_and_replication_reduction_type=ReductionType.Mean,
                meanAccumulationAndReplicationReductionStrategy=MeanReductionStrategy.Post,
            ),
        )

    def deviceIterations(self, device_iterations: int) -> Options:
        """How many batches, each with its own weight update, one call works through."""
        return self._set(device_iterations=_count("deviceIterations", device_iterations))

    def replicationFactor(self, replication_factor: int) -> Options:
        """How many copies of the model share each batch."""
        return self._set(replication_factor=_count("replicationFactor", replication_factor))

    def broadcastBuffers(self, broadcast_buffers: bool = True) -> Options:
        return self._set(broadcast_buffers=_flag("broadcastBuffers", broadcast_buffers))

    def outputMode(
        self, output_mode: OutputMode, output_return_period: int | None = None
    ) -> Options:
        """Which micro-batches' outputs are returned: by default Final in training, else All."""
        require(isinstance(output_mode, OutputMode), f"{output_mode!r} is not an OutputMode")
        every = output_mode == OutputMode.EveryN
        period = _count("EveryN's output_return_period", output_return_period or 0) if every else 1
        return self._set(output_mode=output_mode, output_return_period=period)

    def defaultOutputMode(self) -> bool:
        return bool(self.output_mode == OutputMode.Default)

    def randomSeed(self, random_seed: int) -> Options:
        """Seeds torch at once, as PopTorch does, and stochastic rounding."""
        require(isinstance(random_seed, int), f"randomSeed takes an int, not {random_seed!r}")
        torch.manual_seed(random_seed)
        return self._set(random_seed=random_seed, _seed=random_seed % 2**32)

    def setExecutionStrategy(self, strategy: Strategy) -> Options:
        require(isinstance(strategy, Strategy), f"{strategy!r} is not an execution strategy")
        return self._set(_execution_strategy=strategy)

    def connectionType(self, connection_type: ConnectionType) -> Options:
        """With ``Never`` a model can be compiled, but not run."""
        require(isinstance(connection_type, ConnectionType), "expected a ConnectionType")
        return self._set(connection_type=connection_type)

    def useOfflineIpuTarget(self, ipu_version: int = 2) -> Options:
        return self.connectionType(ConnectionType.Never)

    def disableModuleNamescope(self) -> Options:
        return self._set(_name_scopes=False)

    def updatableNamedBuffers(self, buffers: list[str]) -> Options:
        """The buffers that ``copyNamedBuffersToDevice`` sends."""
        return self._set(_updatable=list(buffers))

    def anchorTensor(
        self,
        short_name: str,
        long_name: str,
        output_mode: OutputMode | None = None,
        output_return_period: int | None = 1,
    ) -> Options:
        """Keep a tensor of ``getTensorNames`` for ``getAnchoredTensor``."""
        anchor = (long_name, output_mode, output_return_period)
        self.anchored_tensors[short_name] = anchor  # as in PopTorch, even when frozen
        return self

    def clone(self) -> Options:
        """A copy that can be changed."""
        other = copy.deepcopy(self)
        other._freeze(False)
        return other

    @property
    def _layout(self) -> tuple[int, int, int]:
        """The micro-batches of one call, outermost first."""
        return self.device_iterations, self.Training.gradient_accumulation, self.replication_factor

    @property
    def _micro_batches(self) -> int:
        return math.prod(self._layout)
