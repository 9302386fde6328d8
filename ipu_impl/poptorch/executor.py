"""``trainingModel`` and ``inferenceModel``."""

from __future__ import annotations

import copy
import inspect
import warnings
import weakref
from typing import Any, NoReturn

import torch
from torch import Tensor, nn

from ipu_impl import running
from ipu_impl.poptorch import batching, optim, updates
from ipu_impl.poptorch._impl import NameScopeHook
from ipu_impl.poptorch._logging import logger
from ipu_impl.poptorch.anchors import Anchors
from ipu_impl.poptorch.blocks import Route
from ipu_impl.poptorch.device import Device, as_output
from ipu_impl.poptorch.enums import ConnectionType, MeanReductionStrategy, OutputMode, ReductionType
from ipu_impl.poptorch.nested import filled, map_tensors, tensors_in
from ipu_impl.poptorch.options import Options
from ipu_impl.poptorch.poptorch_core import Error, require
from ipu_impl.poptorch.refusals import refuse_empty
from ipu_impl.poptorch.tracing import Pass, Trace

#: Methods that time an IPU or store its executable.
_NEEDS_AN_IPU = frozenset(
    {"compilationTime", "compileAndExport", "cycleCount", "getComputeLatency", "getLatency"}
    | {"getHostIpuLatency", "getIpuHostLatency", "getPerfCounters", "loadExecutable", "save"}
)
#: Each model that is wrapped for training, and a token that changes whenever it is trained.
_trained: weakref.WeakKeyDictionary[nn.Module, object] = weakref.WeakKeyDictionary()


def trainingModel(
    model: nn.Module | PoplarExecutor, options: Options | None = None, optimizer: Any = None
) -> PoplarExecutor:
    """Wrap a model so that each call runs forward, backward and the optimizer (SGD, lr 0.01)."""
    return PoplarExecutor(model, options, training=True, optimizer=optimizer)


def inferenceModel(
    model: nn.Module | PoplarExecutor, options: Options | None = None
) -> PoplarExecutor:
    """Wrap a model so that each call runs forward. Call ``model.eval()`` first."""
    return PoplarExecutor(model, options, training=False)


def _no_backward(*args: Any, **kwargs: Any) -> NoReturn:
    raise Error("backward() cannot be called on a PopTorch model's output: trainingModel runs it.")


class PoplarExecutor:
    """A wrapped model. The first call compiles it; other attributes are the model's."""

    model: nn.Module
    _update: updates.Update

    def __init__(
        self, model: Any, options: Options | None, training: bool, optimizer: Any = None
    ) -> None:
        model = model.model if isinstance(model, PoplarExecutor) else model
        if not isinstance(model, nn.Module):
            raise TypeError(f"expected a torch.nn.Module, not {type(model).__name__}")
        if training and model in _trained:
            raise RuntimeError(
                "Model has already been wrapped in 'poptorch.trainingModel'. Call destroy() on "
                "that wrapper before wrapping it again."
            )
        self.model, self._training = model, training
        self.options = self._own_options(Options() if options is None else options)
        self._copy = copy.copy(model)
        self._signature = inspect.signature(model.forward)
        self._device: Device | None = None
        self._attached = False
        self._version: object = None
        self._anchored: dict[str, Tensor] = {}
        if training:
            self.setOptimizer(optimizer or optim.SGD(model.parameters(), lr=0.01))
            _trained[model] = object()

    def _own_options(self, options: Options) -> Options:
        if not isinstance(options, Options):
            raise Error(f"options must be a poptorch.Options, not {type(options).__name__}")
        options._freeze()
        if not self._training and options.Training.gradient_accumulation != 1:
            raise Error("Training.gradientAccumulation must be 1 in an inferenceModel.")
        options = options.clone()
        if options.defaultOutputMode():
            options.outputMode(OutputMode.Final if self._training else OutputMode.All)
        options._freeze()
        return options

    def __getattr__(self, name: str) -> Any:
        if name == "model":  # an instance that is being copied or unpickled has none yet
            raise AttributeError(name)
        if name in _NEEDS_AN_IPU and not hasattr(self.model, name):
            raise AttributeError(f"the PopTorch stand-in has no {name}: it needs the Poplar SDK")
        return getattr(self.model, name)

    def __repr__(self) -> str:
        return repr(self.model)

    def _compiled(self) -> Device:
        if self._device is None:
            raise Error("Model has not been compiled or has been destroyed.")
        return self._device

    @property
    def _offline(self) -> bool:
        return bool(self.options.connection_type == ConnectionType.Never)

    def isCompiled(self) -> bool:
        return self._device is not None

    def isAttachedToDevice(self) -> bool:
        return self._attached

    def attachToDevice(self) -> None:
        if self._attached:
            raise Error("Device is already attached")
        require(not self._offline, "With ConnectionType.Never a model can only be compiled.")
        self.copyWeightsToDevice()
        self._share_state()
        self._attached = True

    def detachFromDevice(self) -> None:
        self._compiled()
        if not self._attached:
            raise Error("Device is not attached")
        self._attached = False

    def copyWeightsToDevice(self) -> None:
        """Send the host's parameters and buffers. Edits to them have no effect until then."""
        self._compiled().upload()

    def copyWeightsToHost(self) -> None:
        self._compiled().download()
        if self._training:
            _trained[self.model] = object()

    def copyNamedBuffersToDevice(self) -> None:
        """Send only the buffers that ``Options.updatableNamedBuffers`` names."""
        if self.options._updatable is None:
            raise Error("No buffer is updatable: name them in Options.updatableNamedBuffers.")
        self._compiled().upload(self.options._updatable)

    def getTensorNames(self) -> list[str]:
        """What ``Options.anchorTensor`` can name."""
        require(self.isCompiled(), "Compile the model before asking for its tensors' names.")
        return list(self._anchors.names)

    def getAnchoredTensor(self, short_name: str) -> Tensor:
        """An anchored tensor, as the latest call left it."""
        require(short_name in self._anchored, f"No call has given an anchor {short_name!r}.")
        return self._anchored[short_name]

    def load_state_dict(self, state_dict: Any, strict: bool = True) -> Any:
        result = self.model.load_state_dict(state_dict, strict)
        if self._attached:
            self.copyWeightsToDevice()
        return result

    def setOptimizer(self, optimizer: Any) -> None:
        """Send an optimizer. Changes to it, such as a scheduler's, have no effect until then."""
        if not self._training:
            raise Error("An inferenceModel has no optimizer.")
        update, training = updates.Update(optimizer), self.options.Training
        kept = MeanReductionStrategy.Running
        if update.accumulator == torch.float16:  # where a sum could overflow
            if self._device and training.meanAccumulationAndReplicationReductionStrategy != kept:
                raise ValueError("accum_type cannot become half: the model is already compiled.")
            vars(training).update(meanAccumulationAndReplicationReductionStrategy=kept)
        if self._device is not None:
            update.require_replaces(self._update)
            update.require_within(self._device.hosts)
        self._optimizer, self._update = optimizer, update
        if isinstance(optimizer, optim.Optimizer):
            optimizer._loaded = False
        if self._attached:
            self._share_state()

    def _share_state(self) -> None:
        """Take any state that a poptorch.optim optimizer has loaded, and show it the device's."""
        optimizer = self._optimizer if self._training else None
        if isinstance(optimizer, optim.Optimizer):
            if optimizer._device_state is not self._state:
                for name, loaded in (optimizer._device_state or {}).items():
                    self._state.setdefault(name, {}).update(loaded)
                self._update.write(optimizer._take_loaded_settings(), self._compiled().hosts)
            optimizer._device_state = self._state
            optimizer._device_settings = self._update.settings(self._compiled().hosts)

    def destroy(self) -> None:
        """Drop the compiled model. As in PopTorch, this does nothing before compilation."""
        if self._device is not None and self._training:
            _trained.pop(self.model, None)
        self._device, self._attached = None, False

    def _bind(self, args: Any, kwargs: Any) -> dict[str, Any]:
        try:
            bound = self._signature.bind(*args, **kwargs)
        except TypeError as error:
            raise Error(f"The arguments do not fit forward{self._signature}: {error}") from None
        bound.apply_defaults()
        return dict(bound.arguments)

    def _forward(self, device: Device, replica: int, arguments: Any, watch: Pass) -> Any:
        bound, precision = self._signature.bind_partial(), self.options.Precision
        bound.arguments.update(arguments)
        profile: dict[str, Any] = {}
        if precision._stochastic:
            profile = {"half": "ipu-fp16-stochastic", "seed": self.options._seed}
        elif precision._traps:
            profile = {"half": "ipu-fp16-nan"}
        on_device = tensors_in((arguments, device.weights, device.buffers[replica]))
        with device.entered(replica, watch.compiling), running.options(**profile):  # noqa: SIM117
            with watch.watching(on_device):
                outputs = self._copy(*bound.args, **bound.kwargs)
        watch.end(outputs)
        return outputs

    @torch.inference_mode(False)  # the device's tensors must count their changes
    def compile(self, *args: Any, **kwargs: Any) -> None:
        """Check the model against the rules, and fix its inputs' form. No weight changes."""
        arguments, options = self._bind(args, kwargs), self.options
        if self._device is not None:
            logger.warning("compile() is ignored: the model is already compiled.")
            return
        if options.device_iterations % options.output_return_period:
            raise Error("The period of OutputMode.EveryN must divide deviceIterations.")
        self._check_inputs(arguments)
        device = self._new_device()
        first, buffers = batching.micro_batch(arguments, 0, options), device.buffers[0]
        versions = [buffer._version for buffer in buffers.values()]
        self._owner = object()
        trace = Trace(self._owner, self._training, Route(options._execution_strategy))
        with torch.random.fork_rng(devices=[]):
            outputs = self._forward(device, 0, first, trace)
        changed = versions != [buffer._version for buffer in buffers.values()]
        if changed and options.replication_factor > 1 and options.broadcast_buffers:
            raise Error(
                "PopTorch does not support broadcasting buffers, and forward() changes one. If "
                "the replicas' buffers may differ, set Options.broadcastBuffers(False)."
            )
        iterations, accumulated, _ = options._layout
        trace.route.require_filled(self._training, accumulated, iterations)
        self._anchors = Anchors(options, device.weights, self._training)
        if self._training:
            self._loss = trace.final_loss(outputs)
            self._update.require_within(device.hosts)
            self._state = self._update.fresh_state(device.weights)
            self._random = torch.Generator().manual_seed(options._seed)
            _trained.setdefault(self.model, object())
        self._inputs = map_tensors(lambda tensor: tensor, arguments)  # in containers of its own
        self._path, self._shapes = trace.path, trace.shapes
        self._outputs = map_tensors(as_output, outputs)
        self._device = device
        if ignored := options._without_effect():
            logger.warning("These options have no effect in the stand-in: %s.", ", ".join(ignored))
        if not self._offline:
            self.attachToDevice()

    def _check_inputs(self, arguments: dict[str, Any]) -> None:
        for name, value in arguments.items():
            for tensor in tensors_in(value):
                refuse_empty(f"The input {name}", tensor)
                if tensor.requires_grad:
                    logger.warning("The input %s is detached: no gradient reaches an input.", name)

    def _new_device(self) -> Device:
        """The device freezes the model as it is while PopTorch traces it, hooks included."""
        hooks = NameScopeHook(self._copy if self.options._name_scopes else nn.Module())
        try:
            device = Device(self._copy, self.model, self.options.replication_factor)
        finally:
            hooks.remove()
        for name in self.options._updatable or ():
            if name not in device.buffers[0]:
                raise Error(f"updatableNamedBuffers names {name!r}, which is not a buffer.")
        return device

    @torch.inference_mode(False)
    def __call__(self, *args: Any, **kwargs: Any) -> Any:
        if self._training and getattr(self._optimizer, "_loaded", False):
            self.setOptimizer(self._optimizer)  # a checkpoint's settings come with its state
        if self._device is None:
            self.compile(*args, **kwargs)
        if not self._attached:
            self.attachToDevice()
        arguments = batching.conformed("the arguments", self._inputs, self._bind(args, kwargs))
        version = _trained.get(self.model, self._version)
        if not self._training and version is not self._version:
            self._version = version
            self.copyWeightsToDevice()
        outputs = []
        self._anchors.clear()
        for iteration in range(self.options.device_iterations):
            outputs += self._iterate(self._compiled(), arguments, iteration)
        if self._training:
            self.copyWeightsToHost()
        result, self._anchored = batching.gathered(outputs, self.options), self._anchors.gathered()
        for tensor in tensors_in(result):
            tensor.backward = _no_backward  # type: ignore[method-assign]
        return result

    def _iterate(self, device: Device, arguments: Any, iteration: int) -> list[Any]:
        """One device iteration: its micro-batches, and then one weight update."""
        _, accumulated, replicas = self.options._layout
        count, outputs = accumulated * replicas, []
        gradients: dict[str, Tensor] = {}
        for k in range(count):
            watch = Pass(self._owner, self._training)
            with batching.lent(arguments, iteration * count + k, self.options) as part:
                tensors = tensors_in(self._forward(device, k % replicas, part, watch))
            watch.require_shapes(self._path, self._shapes)
            if watch.path != self._path:
                warnings.warn(
                    "forward() did not repeat the operations of its first call. PopTorch runs "
                    "Python only once, so an IPU would replay the first call.",
                    RuntimeWarning,
                    stacklevel=3,
                )
            self._trap("An output", tensors)
            outputs.append(filled(self._outputs, map(as_output, tensors)))
            self._anchors.record("", device.weights)
            if self._training:
                self._accumulate(device, watch.losses[self._loss], gradients, k + 1)
        if self._training:
            self._learn(device, gradients, count)
            self._anchors.record("UpdatedVar___", device.weights, count)
        return outputs

    def _trap(self, what: str, tensors: list[Tensor]) -> None:
        if self.options.Precision._traps and not all(t.isfinite().all() for t in tensors):
            raise Error(f"{what} is not finite, and floating-point exceptions are enabled.")

    def _reduction(self) -> tuple[bool, bool]:
        """Whether gradients are averaged, and whether that is done as they come."""
        training = self.options.Training
        mean = training.accumulation_and_replication_reduction_type == ReductionType.Mean
        strategy = training.meanAccumulationAndReplicationReductionStrategy
        return mean, mean and strategy == MeanReductionStrategy.Running

    def _accumulate(self, device: Device, loss: Tensor, sums: dict[str, Tensor], nth: int) -> None:
        weights = {name: weight for name, weight in device.weights.items() if weight.requires_grad}
        seed = torch.full_like(loss, self._update.loss_scaling)
        found = torch.autograd.grad(loss, list(weights.values()), seed, allow_unused=True)
        gradients = {name: g for name, g in zip(weights, found) if g is not None}
        self._anchors.record("Gradient___", gradients)
        for name, gradient in gradients.items():
            gradient = gradient.to(self._update.accumulator)
            if name not in sums:
                sums[name] = gradient
            elif self._reduction()[1]:
                sums[name] = sums[name].float().lerp(gradient.float(), 1 / nth).to(gradient.dtype)
            else:
                sums[name] = sums[name] + gradient

    def _learn(self, device: Device, sums: dict[str, Tensor], count: int) -> None:
        self._trap("A gradient", list(sums.values()))
        mean, divided = self._reduction()
        scale = self._update.loss_scaling * (count if mean and not divided else 1)
        gradients = {k: g.float() if scale == 1 else g.float() / scale for k, g in sums.items()}
        with torch.no_grad():
            changes = self._update.changes(device.hosts, device.weights, gradients, self._state)
            for name, change in changes.items():
                weight = device.weights[name]
                if weight.dtype == torch.float16 and self.options.Precision._stochastic:
                    weight.copy_(updates.round_stochastically(weight - change, self._random))
                else:
                    weight.sub_(change)
