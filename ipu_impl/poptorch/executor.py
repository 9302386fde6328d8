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
from ipu_impl.poptorch.device import Device, as_output
from ipu_impl.poptorch.nested import filled, map_tensors, tensors_in
from ipu_impl.poptorch.options import Error, Options, OutputMode, ReductionType, log
from ipu_impl.poptorch.tracing import Pass, Trace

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
        return getattr(self.model, name)

    def __repr__(self) -> str:
        return repr(self.model)

    def _compiled(self) -> Device:
        if self._device is None:
            raise Error("Model has not been compiled or has been destroyed.")
        return self._device

    def isCompiled(self) -> bool:
        return self._device is not None

    def isAttachedToDevice(self) -> bool:
        return self._attached

    def attachToDevice(self) -> None:
        if self._attached:
            raise Error("Device is already attached")
        self.copyWeightsToDevice()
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

    def load_state_dict(self, state_dict: Any, strict: bool = True) -> Any:
        result = self.model.load_state_dict(state_dict, strict)
        if self._attached:
            self.copyWeightsToDevice()
        return result

    def setOptimizer(self, optimizer: Any) -> None:
        """Send an optimizer. Changes to it, such as a scheduler's, have no effect until then."""
        if not self._training:
            raise Error("An inferenceModel has no optimizer.")
        update = updates.Update(optimizer)
        if self._device is not None:
            update.require_replaces(self._update)
            update.require_within(self._device.hosts)
        self._optimizer, self._update = optimizer, update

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
        with device.entered(replica), running.options(**profile):  # noqa: SIM117
            with torch.set_grad_enabled(self._training), watch:
                outputs = self._copy(*bound.args, **bound.kwargs)
        watch.end(outputs)
        return outputs

    @torch.inference_mode(False)  # the device's tensors must count their changes
    def compile(self, *args: Any, **kwargs: Any) -> None:
        """Check the model against the rules, and fix its inputs' form. No weight changes."""
        arguments, options = self._bind(args, kwargs), self.options
        if self._device is not None:
            log.warning("compile() is ignored: the model is already compiled.")
            return
        if options.device_iterations % options.output_return_period:
            raise Error("The period of OutputMode.EveryN must divide deviceIterations.")
        device = Device(self._copy, self.model, options.replication_factor)
        first, buffers = batching.micro_batch(arguments, 0, options), device.buffers[0]
        versions = [buffer._version for buffer in buffers.values()]
        trace = Trace(tensors_in((first, device.weights, buffers)))
        with torch.random.fork_rng(devices=[]):
            outputs = self._forward(device, 0, first, trace)
        changed = versions != [buffer._version for buffer in buffers.values()]
        if changed and options.replication_factor > 1 and options.broadcast_buffers:
            raise Error(
                "PopTorch does not support broadcasting buffers, and forward() changes one. If "
                "the replicas' buffers may differ, set Options.broadcastBuffers(False)."
            )
        if self._training:
            self._loss = trace.final_loss(outputs)
            self._update.require_within(device.hosts)
            self._state: dict[str, Any] = {}
            self._random = torch.Generator().manual_seed(options._seed)
            _trained.setdefault(self.model, object())
        self._inputs = batching.outline(arguments)
        self._path, self._shapes = trace.path, trace.shapes
        self._outputs = map_tensors(as_output, outputs)
        self._device = device
        self.attachToDevice()

    @torch.inference_mode(False)
    def __call__(self, *args: Any, **kwargs: Any) -> Any:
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
        for iteration in range(self.options.device_iterations):
            outputs += self._iterate(self._compiled(), arguments, iteration)
        if self._training:
            self.copyWeightsToHost()
        result = batching.gathered(outputs, self.options)
        for tensor in tensors_in(result):
            tensor.backward = _no_backward  # type: ignore[method-assign]
        return result

    def _iterate(self, device: Device, arguments: Any, iteration: int) -> list[Any]:
        """One device iteration: its micro-batches, and then one weight update."""
        _, accumulated, replicas = self.options._layout
        count, outputs = accumulated * replicas, []
        gradients: dict[str, Tensor] = {}
        for k in range(count):
            part, watch = (
                batching.micro_batch(arguments, iteration * count + k, self.options),
                Pass(),
            )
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
            if self._training:
                self._accumulate(device, watch.losses[self._loss], gradients)
        if self._training:
            self._learn(device, gradients, count)
        return outputs

    def _trap(self, what: str, tensors: list[Tensor]) -> None:
        if self.options.Precision._traps and not all(t.isfinite().all() for t in tensors):
            raise Error(f"{what} is not finite, and floating-point exceptions are enabled.")

    def _accumulate(self, device: Device, loss: Tensor, sums: dict[str, Tensor]) -> None:
        weights = {name: weight for name, weight in device.weights.items() if weight.requires_grad}
        seed = torch.full_like(loss, self._update.loss_scaling)
        found = torch.autograd.grad(loss, list(weights.values()), seed, allow_unused=True)
        for name, gradient in zip(weights, found):
            if gradient is not None:
                gradient = gradient.to(self._update.accumulator)
                sums[name] = sums[name] + gradient if name in sums else gradient

    def _learn(self, device: Device, sums: dict[str, Tensor], count: int) -> None:
        self._trap("A gradient", list(sums.values()))
        reduction = self.options.Training.accumulation_and_replication_reduction_type
        scale = self._update.loss_scaling * (count if reduction == ReductionType.Mean else 1)
        gradients = {k: g.float() if scale == 1 else g.float() / scale for k, g in sums.items()}
        if isinstance(self._optimizer, optim.Optimizer):  # only these can save and load state
            self._state = self._optimizer._device_state or self._state
            self._optimizer._device_state = self._state
        with torch.no_grad():
            changes = self._update.changes(device.hosts, device.weights, gradients, self._state)
            for name, change in changes.items():
                weight = device.weights[name]
                if weight.dtype == torch.float16 and self.options.Precision._stochastic:
                    weight.copy_(updates.round_stochastically(weight - change, self._random))
                else:
                    weight.sub_(change)
