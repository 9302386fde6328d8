"""snnTorch's four LIF modules, with its arguments, defaults, results and ``state_dict`` keys."""

from __future__ import annotations

import warnings
from typing import Any, Mapping

import torch
from torch import Tensor, nn

from ipu_impl import tracer
from ipu_impl.spiking import SpikingNeuron, feature_rank
from ipu_impl.surrogate import Surrogate


class Leaky(SpikingNeuron):
    """Leaky integrate-and-fire neurons: ``spk, mem = lif(input_, mem)``."""

    _STATE = ("mem",)
    _ZERO_AT = "before_decay"

    def __init__(
        self,
        beta: float | Tensor,
        threshold: float | Tensor = 1.0,
        spike_grad: Surrogate | None = None,
        surrogate_disable: bool = False,
        init_hidden: bool = False,
        inhibition: bool = False,
        learn_beta: bool = False,
        learn_threshold: bool = False,
        reset_mechanism: str = "subtract",
        state_quant: Any = False,
        output: bool = False,
        graded_spikes_factor: float | Tensor = 1.0,
        learn_graded_spikes_factor: bool = False,
        reset_delay: bool = True,
    ) -> None:
        super().__init__(locals())

    def forward(self, input_: Tensor, mem: Tensor | None = None) -> Any:
        return self._step(input_, mem)

    init_leaky = SpikingNeuron.reset_mem


class Synaptic(SpikingNeuron):
    """Neurons with a decaying synaptic current: ``spk, syn, mem = lif(input_, syn, mem)``."""

    _STATE = ("syn", "mem")

    def __init__(
        self,
        alpha: float | Tensor,
        beta: float | Tensor,
        threshold: float | Tensor = 1.0,
        spike_grad: Surrogate | None = None,
        surrogate_disable: bool = False,
        init_hidden: bool = False,
        inhibition: bool = False,
        learn_alpha: bool = False,
        learn_beta: bool = False,
        learn_threshold: bool = False,
        reset_mechanism: str = "subtract",
        state_quant: Any = False,
        output: bool = False,
        reset_delay: bool = True,
    ) -> None:
        super().__init__(locals())
        self._register("alpha", alpha, learn_alpha)

    def forward(self, input_: Tensor, syn: Tensor | None = None, mem: Tensor | None = None) -> Any:
        return self._step(input_, syn, mem)

    init_synaptic = SpikingNeuron.reset_mem


class _SelfConnections(nn.Module):
    """Holds ``V`` where snnTorch's ``state_dict`` has it a second time."""

    def __init__(self, V: Tensor) -> None:
        super().__init__()
        self.V = V
        self._buffer = None if isinstance(V, nn.Parameter) else V

    def follow(self, buffer: Tensor) -> None:
        """A conversion replaces the owner's buffer. Take the new one, unless ``V`` has been set."""
        if self.V is self._buffer and not isinstance(buffer, nn.Parameter):
            for name in ("V", "_buffer"):
                tracer.assign(self, name, buffer)

    def forward(self, spk: Tensor) -> Tensor:
        return spk * self.V.to(spk.device, spk.dtype)


def _customised(module: nn.Module) -> bool:
    """Whether a call does more than the class says, as after pruning or ``spectral_norm``."""
    tables = (module._forward_hooks, module._forward_pre_hooks, module._backward_hooks)
    hooks = [hook for table in (*tables, module._backward_pre_hooks) for hook in table.values()]
    return "forward" in module.__dict__ or not all(_names_a_scope(hook) for hook in hooks)


def _names_a_scope(hook: Any) -> bool:
    """Whether it is a hook that PopTorch puts on every submodule, to name its operations."""
    owner = getattr(getattr(hook, "func", hook), "__self__", None)
    return type(owner).__name__ == "NameScopeHook"


class _Recurrent(SpikingNeuron):
    """Neurons whose spikes are fed back through the submodule ``recurrent``."""

    V: Tensor
    recurrent: nn.Module

    def __init__(self, arguments: Mapping[str, Any]) -> None:
        super().__init__(arguments)
        sizes = ("linear_features", "conv2d_channels", "kernel_size")
        for name in (*sizes, "all_to_all", "learn_recurrent"):
            setattr(self, name, arguments[name])
        features, channels, kernel = (arguments[name] for name in sizes)
        given = tuple(name for name in sizes if arguments[name])
        if not self.all_to_all:
            if given:
                raise TypeError(f"all_to_all=False feeds back through V, and takes no {given[0]}")
            self._register("V", arguments["V"], arguments["learn_recurrent"])
            self.recurrent = _SelfConnections(self.V)
        elif given == sizes[:1]:
            self.recurrent = nn.Linear(features, features)
        elif given == sizes[1:]:
            height, width = (kernel, kernel) if isinstance(kernel, int) else kernel
            self.recurrent = nn.Conv2d(
                channels, channels, kernel, padding=(height // 2, width // 2)
            )
        else:
            raise TypeError(
                "all_to_all=True needs either linear_features, or conv2d_channels and kernel_size"
            )
        if self.all_to_all and bool((torch.as_tensor(arguments["V"]) != 1).any()):
            warnings.warn("V has no effect unless all_to_all=False, as in snnTorch", stacklevel=3)
        self.recurrent.requires_grad_(bool(self.learn_recurrent))

    def _run(
        self, x: Tensor, start: Mapping[str, Tensor], steps: int, shape: torch.Size, result: Any
    ) -> dict[str, Tensor]:
        parameters, feedback = self._neuron_parameters(), self.recurrent
        # The tiles feed back plain spikes, with their gradient. A trace cannot tell whether they
        # are graded, so there a single factor goes into the weights.
        factor = self.graded_spikes_factor
        folded = tracer.active() and factor.dim() == 0 and not factor.requires_grad
        plain = not self.surrogate_disable and (folded or not self._graded())
        plain = plain and not _customised(feedback)
        if isinstance(feedback, _SelfConnections):
            feedback.follow(self.V)
        ungraded = dict(start)
        if folded and "spk" in start:
            ungraded["spk"] = start["spk"] / (factor + (factor == 0)).to(x.dtype)
        if plain and type(feedback) is _SelfConnections:
            weights = feedback.V.to(x.device)
            parameters["recurrent"] = weights * factor if folded else weights
            return self._launch(x, ungraded, steps, shape, result, parameters)
        if plain and type(feedback) is nn.Linear and feature_rank(parameters) == 1:
            if shape[-1:] != (feedback.in_features,):
                raise ValueError(
                    f"linear_features is {feedback.in_features}, but a step's input has shape "
                    f"{list(shape)}"
                )
            if feedback.bias is not None:
                x = x + feedback.bias.to(x.dtype)
            matrix = feedback.weight * factor if folded else feedback.weight
            return self._launch(x, ungraded, steps, shape, result, parameters, matrix)

        # Any other feedback, such as a convolution, is torch's. It runs between the steps.
        history, dtype = [], next(feedback.parameters(), x).dtype
        for step in [x] * steps if x.shape == shape else x.unbind(0):
            spk = start["spk"] if "spk" in start else torch.zeros_like(step)
            rest = {name: value for name, value in start.items() if name != "spk"}
            weighted = feedback(spk.to(dtype)).to(x.dtype)
            start = self._launch(step + weighted, rest, 1, shape, shape, parameters)
            history.append(start)
        return {name: torch.stack([past[name] for past in history]).view(result) for name in start}


class RLeaky(_Recurrent):
    """Recurrent leaky integrate-and-fire neurons: ``spk, mem = lif(input_, spk, mem)``."""

    _STATE = ("spk", "mem")

    def __init__(
        self,
        beta: float | Tensor,
        V: float | Tensor = 1.0,
        all_to_all: bool = True,
        linear_features: int | None = None,
        conv2d_channels: int | None = None,
        kernel_size: int | tuple[int, int] | None = None,
        threshold: float | Tensor = 1.0,
        spike_grad: Surrogate | None = None,
        surrogate_disable: bool = False,
        init_hidden: bool = False,
        inhibition: bool = False,
        learn_beta: bool = False,
        learn_threshold: bool = False,
        learn_recurrent: bool = True,
        reset_mechanism: str = "subtract",
        state_quant: Any = False,
        output: bool = False,
        reset_delay: bool = True,
    ) -> None:
        super().__init__(locals())

    def forward(self, input_: Tensor, spk: Tensor | None = None, mem: Tensor | None = None) -> Any:
        return self._step(input_, spk, mem)

    init_rleaky = SpikingNeuron.reset_mem


class RSynaptic(_Recurrent):
    """Recurrent neurons with a synaptic current: ``spk, syn, mem = lif(input_, spk, syn, mem)``."""

    _STATE = ("spk", "syn", "mem")

    def __init__(
        self,
        alpha: float | Tensor,
        beta: float | Tensor,
        V: float | Tensor = 1.0,
        all_to_all: bool = True,
        linear_features: int | None = None,
        conv2d_channels: int | None = None,
        kernel_size: int | tuple[int, int] | None = None,
        threshold: float | Tensor = 1.0,
        spike_grad: Surrogate | None = None,
        surrogate_disable: bool = False,
        init_hidden: bool = False,
        inhibition: bool = False,
        learn_alpha: bool = False,
        learn_beta: bool = False,
        learn_threshold: bool = False,
        learn_recurrent: bool = True,
        reset_mechanism: str = "subtract",
        state_quant: Any = False,
        output: bool = False,
        reset_delay: bool = True,
    ) -> None:
        super().__init__(locals())
        self._register("alpha", alpha, learn_alpha)

    def forward(
        self,
        input_: Tensor,
        spk: Tensor | None = None,
        syn: Tensor | None = None,
        mem: Tensor | None = None,
    ) -> Any:
        return self._step(input_, spk, syn, mem)

    init_rsynaptic = SpikingNeuron.reset_mem
