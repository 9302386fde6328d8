"""Blocks and execution strategies. They change no result here, but their rules are kept."""

from __future__ import annotations

import functools
from typing import Any, Callable

from torch import nn

from ipu_impl.poptorch._impl import current
from ipu_impl.poptorch.enums import AutoStage
from ipu_impl.poptorch.poptorch_core import Error, require


class Stage:
    """Blocks that run together."""

    def __init__(self, *block_ids: str) -> None:
        require(all(isinstance(b, str) for b in block_ids), f"block IDs are strings: {block_ids}")
        self.blocks = block_ids
        self._ipu: int | None = None

    def ipu(self, ipu: int) -> Stage:
        require(isinstance(ipu, int), f"an IPU is given by its number, not by {ipu!r}")
        self._ipu = ipu
        return self


def _stage(given: Any) -> Stage:
    if isinstance(given, Stage):
        return given
    return Stage(given) if isinstance(given, str) else Stage(*given)


class Phase:
    """Stages that run side by side; or block IDs, which make one stage."""

    def __init__(self, *parts: Any) -> None:
        self.stages = parts if all(isinstance(p, Stage) for p in parts) else (Stage(*parts),)

    def stage(self, idx: int) -> Stage:
        return self.stages[idx]

    def ipus(self, *ipus: int) -> None:
        require(len(ipus) == len(self.stages), f"the phase has {len(self.stages)} stages")
        for stage, ipu in zip(self.stages, ipus):
            stage.ipu(ipu)


class Strategy:
    """The stage of each block. With no stages, any block is welcome."""

    pipelined = False

    def __init__(self, *stages: Any) -> None:
        automatic = len(stages) == 1 and isinstance(stages[0], AutoStage)
        self._automatic = stages[0] if automatic else AutoStage.SameAsIpu
        self._stages = [] if automatic else [_stage(stage) for stage in stages]
        blocks = [block for stage in self._stages for block in stage.blocks]
        require(len(set(blocks)) == len(blocks), f"a block is in more than one stage: {blocks}")

    def stage(self, block_id: str) -> Stage:
        found = [stage for stage in self._stages if block_id in stage.blocks]
        known = [block for stage in self._stages for block in stage.blocks]
        require(found, f"Unknown Block {block_id!r}: the execution strategy has {known}")
        return found[0]


class PipelinedExecution(Strategy):
    """Stages that work on successive batches. Here they run in turn."""

    pipelined = True


class ShardedExecution(PipelinedExecution):
    """Stages that work on one batch, one after another."""

    pipelined = False


class _Phased(Strategy):
    def __init__(self, *phases: Any) -> None:
        require(phases, "a phased execution needs its phases")
        self._phases = [
            p if isinstance(p, Phase) else Phase(*(p if isinstance(p, list) else [p]))
            for p in phases
        ]
        super().__init__(*(stage for phase in self._phases for stage in phase.stages))

    def phase(self, phase: int) -> Phase:
        return self._phases[phase]

    def useSeparateBackwardPhase(self, use: bool = True) -> Any:
        return self


class ParallelPhasedExecution(_Phased):
    """Phases on alternating groups of IPUs. Here they run in turn."""

    def sendTensorsOffChipAfterFwd(self, off_chip: bool = True) -> ParallelPhasedExecution:
        return self


class SerialPhasedExecution(_Phased):
    """Phases on one group of IPUs, one after another."""

    def setTensorsLiveness(self, liveness: Any) -> SerialPhasedExecution:
        return self


class Route:
    """The blocks that one pass goes through.

    Attributes:
        outside: whether a block has ended and no other has begun.
        stages: one more than the number of moves to another IPU, starting from the first.
    """

    def __init__(self, strategy: Strategy) -> None:
        self._strategy, self._ipu = strategy, 0
        self._seen: list[str] = []
        self.outside, self.stages, self.next_id = False, 1, 0

    def begin(self, block: str | None, ipu: int | None) -> str:
        """Enter a block, and return its ID."""
        if not block:
            block, self.next_id = str(self.next_id), self.next_id + 1
        if block not in self._seen:
            self._seen.append(block)
        strategy = self._strategy
        if strategy._stages:
            stage = strategy.stage(block)
            choices = (stage._ipu, ipu, strategy._stages.index(stage))
            ipu = next(choice for choice in choices if choice is not None)
        elif ipu is None:
            named = strategy._automatic == AutoStage.AutoIncrement
            require(named, f"Block {block} needs an ipu_id, or a stage in the execution strategy")
            ipu = self._seen.index(block) + 1
        self.stages += ipu != self._ipu
        self.outside, self._ipu = False, ipu
        return block

    def require_filled(self, training: bool, accumulated: int, iterations: int) -> None:
        """A pipeline takes at least as many micro-batches as it has stages."""
        needed = 2 * self.stages - 1 if training else self.stages
        given = accumulated if training else iterations
        if self._strategy.pipelined and given < needed:
            option = "Training.gradientAccumulation" if training else "deviceIterations"
            raise Error(
                f"The pipeline has {needed} stages{', backward ones included' * training}, so "
                f"{option} must be at least {needed}, not {given}. Or use ShardedExecution."
            )


def _route() -> Route | None:
    watching = current.get()
    return None if watching is None else watching.route


class Block(nn.Module):
    """``with Block(user_id, ipu_id):`` puts operations on an IPU."""

    def __init__(self, user_id: str | None = None, ipu_id: int | None = None) -> None:
        super().__init__()
        self._where = (user_id, ipu_id)

    @staticmethod
    def useAutoId() -> None:
        if route := _route():
            route.next_id = 0

    @staticmethod
    def start(user_id: str | None = None, ipu_id: int | None = None) -> None:
        if route := _route():
            route.begin(user_id, ipu_id)

    def __enter__(self) -> None:
        self.start(*self._where)

    def __exit__(self, *error: Any) -> None:
        if route := _route():
            route.outside = True


class _Begin:
    """A hook that begins a block. It keeps the ID that it is given first."""

    def __init__(self, user_id: str | None, ipu_id: int | None) -> None:
        self._user_id, self._ipu_id = user_id, ipu_id

    def __call__(self, *arguments: Any) -> None:
        if route := _route():
            self._user_id = route.begin(self._user_id, self._ipu_id)


class _Function(nn.Module):
    def __init__(self, function: Callable[..., Any]) -> None:
        super().__init__()
        self._function = function

    def forward(self, *args: Any, **kwargs: Any) -> Any:
        return self._function(*args, **kwargs)


def BeginBlock(layer_to_call: Any, user_id: str | None = None, ipu_id: int | None = None) -> Any:
    """Make a module or function begin a block, which lasts until the next one."""
    if not callable(layer_to_call):
        raise Error(f"BeginBlock takes a module or a function, not {layer_to_call!r}.")
    module = layer_to_call if isinstance(layer_to_call, nn.Module) else _Function(layer_to_call)
    if any(isinstance(hook, _Begin) for hook in module._forward_pre_hooks.values()):
        raise Error("This module already begins a block. Call removeBlocks first.")
    module.register_forward_pre_hook(_Begin(user_id, ipu_id))
    return module


def removeBlocks(module: nn.Module) -> None:
    """Undo ``BeginBlock``, at any depth."""
    for hooks in (part._forward_pre_hooks for part in module.modules()):
        for key in [key for key, hook in hooks.items() if isinstance(hook, _Begin)]:
            del hooks[key]


def BlockFunction(user_id: str | None = None, ipu_id: int | None = None) -> Callable[..., Any]:
    """A decorator that runs a function inside a ``Block``."""

    def decorate(function: Callable[..., Any]) -> Callable[..., Any]:
        @functools.wraps(function)
        def blocked(*args: Any, **kwargs: Any) -> Any:
            with Block(user_id, ipu_id):
                return function(*args, **kwargs)

        return blocked

    return decorate
