"""``poptorch.Options``. Faults raise the types that PopTorch raises, assertions included."""

from __future__ import annotations

import copy
import enum
import logging
import math
from typing import Any, Callable

import torch

log = logging.getLogger("ipu_impl.poptorch")


class Error(Exception):
    """The model or its inputs break one of PopTorch's rules."""


class OutputMode(enum.IntEnum):
    Final = 0
    EveryN = 1
    All = 2
    Sum = 3
    Default = 4


class ReductionType(enum.IntEnum):
    Sum = 0
    Mean = 1
    NoReduction = 2


class HalfFloatCastingBehavior(enum.IntEnum):
    FloatDowncastToHalf = 0
    HalfUpcastToFloat = 1
    Default = 2


def require(condition: object, message: str) -> None:
    """An assertion that ``python -O`` keeps."""
    if not condition:
        raise AssertionError(message)


def _count(name: str, value: int) -> int:
    require(isinstance(value, int) and value > 0, f"{name} takes a positive int, not {value!r}")
    return value


def _flag(name: str, value: bool) -> bool:
    require(isinstance(value, bool), f"{name} takes a bool, not {value!r}")
    return value


class _Group:
    """Settings that are read as attributes, and set by methods until they are frozen."""

    #: Methods that tune compilation, memory or logs. They change no result, here or on an IPU.
    _TUNING: tuple[str, ...] = ()

    def __init__(self, **values: Any) -> None:
        vars(self).update(values, _frozen=False)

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
            if isinstance(value, _Group):
                value._freeze(frozen)

    def __setattr__(self, name: str, value: Any) -> None:
        raise AttributeError(f"options are set by calling methods, not by assigning to {name}")

    def __getattr__(self, name: str) -> Any:
        if name not in self._TUNING:
            raise AttributeError(f"the PopTorch stand-in does not cover the option {name!r}")
        accept: Callable[..., Any] = lambda *args, **kwargs: self._set()  # noqa: E731
        return accept


class _Training(_Group):
    _TUNING = ("setConvolutionDithering", "setMeanAccumulationAndReplicationReductionStrategy")

    def gradientAccumulation(self, gradient_accumulation: int) -> _Training:
        """How many micro-batches each replica works through before a weight update."""
        count = _count("gradientAccumulation", gradient_accumulation)
        return self._set(gradient_accumulation=count)

    def accumulationAndReplicationReductionType(self, reduction_type: ReductionType) -> _Training:
        if reduction_type is not ReductionType.Mean and reduction_type is not ReductionType.Sum:
            raise ValueError("gradients are reduced by ReductionType.Mean or ReductionType.Sum")
        return self._set(accumulation_and_replication_reduction_type=reduction_type)


class _Precision(_Group):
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
            log.warning("The stand-in sums products as torch does; an IPU would sum them in half.")
        return self._set()

    def halfFloatCasting(self, half_float_casting: HalfFloatCastingBehavior) -> _Precision:
        log.warning("halfFloatCasting is deprecated: half with float always gives float.")
        return self

    def runningStatisticsAlwaysFloat(self, value: bool) -> _Precision:
        if not isinstance(value, bool):
            raise ValueError(f"runningStatisticsAlwaysFloat takes a bool, not {value!r}")
        log.warning("runningStatisticsAlwaysFloat is deprecated, and has no effect.")
        return self


class Options(_Group):
    """How a model is batched and run. Methods return the object, so that calls can be chained."""

    _TUNING = (
        "appendToLocationExcludes",
        "autoRoundNumIPUs",
        "disableModuleNamescope",
        "enableExecutableCaching",
        "enableProfiling",
        "enableStableNorm",
        "logDir",
        "maxRepeatLogs",
        "modelName",
        "relaxOptimizerAttributesChecks",
        "setAvailableMemoryProportion",
        "showCompilationProgressBar",
        "sourceLocationExcludes",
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
            _seed=0,
            Precision=_Precision(_stochastic=False, _traps=False),
            Training=_Training(
                gradient_accumulation=1,
                accumulation_and_replication_reduction_type=ReductionType.Mean,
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
