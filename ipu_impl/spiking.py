"""What the four modules share: snnTorch's options and state, translated for the codelets."""

from __future__ import annotations

import math
import operator
import weakref
from typing import Any, ClassVar, Mapping, Sequence

import torch
from torch import Tensor, nn

from ipu_impl import autograd, surrogate, tracer

_RESETS = ("subtract", "zero", "none")  # in the order of reset_mechanism_val
_TRACE = {"spk": "spikes", "syn": "i", "mem": "v"}

_instances: weakref.WeakSet[SpikingNeuron] = weakref.WeakSet()


class SpikingNeuron(nn.Module):
    """The base of the modules. Subclasses name their state and add their parameters."""

    #: The state that a step takes and leaves, in the order of the arguments.
    _STATE: ClassVar[tuple[str, ...]]
    #: When a delayed reset to zero happens. snnTorch's classes differ.
    _ZERO_AT: ClassVar[str] = "after_input"

    init_hidden: bool
    alpha: Tensor
    beta: Tensor
    threshold: Tensor
    graded_spikes_factor: Tensor
    reset_mechanism_val: Tensor

    def __init__(self, arguments: Mapping[str, Any]) -> None:
        """``arguments`` are those of a subclass's constructor."""
        super().__init__()
        for name in ("inhibition", "state_quant"):
            if arguments[name]:
                raise NotImplementedError(
                    f"{name} is not supported: the codelets have no such term"
                )
        for name in ("init_hidden", "output", "surrogate_disable", "reset_delay"):
            setattr(self, name, arguments[name])
        given = arguments["spike_grad"]
        self.spike_grad = surrogate.atan() if given is None else given
        self._surrogate()
        self._register("threshold", arguments["threshold"], arguments["learn_threshold"])
        self._register(
            "graded_spikes_factor",
            arguments.get("graded_spikes_factor", 1.0),
            arguments.get("learn_graded_spikes_factor", False),
        )
        self.register_buffer("reset_mechanism_val", torch.tensor(0))
        self.reset_mechanism = arguments["reset_mechanism"]
        self._register("beta", arguments["beta"], arguments["learn_beta"])
        for name in self._STATE:
            setattr(self, name, torch.zeros(0))
        _instances.add(self)

    def __setstate__(self, state: Any) -> None:
        super().__setstate__(state)
        _instances.add(self)

    def _register(self, name: str, value: Any, learn: bool) -> None:
        tensor = torch.as_tensor(value)
        if learn:
            setattr(
                self, name, nn.Parameter(tensor if tensor.is_floating_point() else tensor * 1.0)
            )
        else:  # a tensor of its own over the same memory: PopTorch cannot share a buffer
            self.register_buffer(name, tensor if tensor.requires_grad else tensor.detach())

    @property
    def reset_mechanism(self) -> str:
        return self._reset_mechanism

    @reset_mechanism.setter
    def reset_mechanism(self, name: str) -> None:
        if name not in _RESETS:
            raise ValueError(f"reset_mechanism is 'subtract', 'zero' or 'none', not {name!r}")
        self._reset_mechanism = name
        self.reset_mechanism_val = torch.tensor(_RESETS.index(name))

    def _load_from_state_dict(self, *args: Any, **kwargs: Any) -> None:
        super()._load_from_state_dict(*args, **kwargs)
        number = int(self.reset_mechanism_val)
        if not 0 <= number < len(_RESETS):
            raise ValueError(f"reset_mechanism_val is 0, 1 or 2, not {number}")
        self._reset_mechanism = _RESETS[number]

    def reset_mem(self) -> Any:
        """Put the neurons at rest, and return that state as the next step takes it."""
        for name in self._STATE:
            held = getattr(self, name)
            if held.numel():
                rest = torch.zeros(held.shape, dtype=held.dtype, device=self.threshold.device)
                tracer.assign(self, name, rest)
        state = tuple(getattr(self, name) for name in self._STATE)
        return state[0] if len(state) == 1 else state

    @classmethod
    def reset_hidden(cls) -> None:
        """Put every module of this class at rest."""
        for module in _instances:
            if isinstance(module, cls):
                module.reset_mem()

    @classmethod
    def detach_hidden(cls) -> None:
        """Cut the state of every module of this class from its history, for truncated BPTT."""
        for module in _instances:
            if isinstance(module, cls):
                for name in module._STATE:
                    tracer.assign(module, name, getattr(module, name).detach())

    def fire(self, mem: Tensor) -> Tensor:
        """The spikes of a potential, with the surrogate gradient. The state is left alone."""
        excess = mem - self.threshold.to(mem.dtype)
        parameters = {"threshold": excess.new_zeros(())}
        return self._launch(excess, {}, 1, excess.shape, excess.shape, parameters)["spk"]

    def sequence(self, input_: Tensor, *state: Tensor | None, steps: int | None = None) -> Any:
        """Run every step in one call. Returns what a step does, with time as dimension 0.

        Args:
            input_: one input for each step along dimension 0; or, with ``steps``, a single input
                that is held for that many steps.
            *state: the starting state, as a step takes it. Without one the neurons start at rest,
                or with ``init_hidden`` from where they are.
        """
        if len(state) > len(self._STATE):
            raise TypeError(f"the state is {', '.join(self._STATE)}, not {len(state)} tensors")
        if steps is None and input_.dim() == 0:
            raise ValueError("a sequence has time as dimension 0; pass steps= to hold one input")
        count = input_.shape[0] if steps is None else operator.index(steps)
        if count < 1:
            raise ValueError(f"a sequence has at least one step, not {count}")
        shape = input_.shape[1:] if steps is None else input_.shape
        start = self._start(state, input_, shape, resume=self.init_hidden)
        for name, value in zip(self._STATE, state):
            if value is not None and name not in start and not tracer.active() and value.any():
                raise ValueError(f"{name} is {list(value.shape)}, but a step is {list(shape)}")
        traces = self._run(input_, start, count, shape, (count, *shape))
        for name in self._STATE:
            tracer.assign(self, name, traces[name][-1])
        return self._returned(traces)

    def _step(self, input_: Tensor, *state: Tensor | None) -> Any:
        shape = input_.shape
        start = self._start(state, input_, shape, resume=True)
        results = self._run(input_, start, 1, shape, shape)
        for name in self._STATE:
            tracer.assign(self, name, results[name])
        return self._returned(results)

    def _start(
        self, state: Sequence[Tensor | None], x: Tensor, shape: torch.Size, resume: bool
    ) -> dict[str, Tensor]:
        """The starting state. As in snnTorch, one of another shape than the input is rest."""
        if torch.jit.is_tracing():
            raise TypeError("torch.jit.trace cannot record the codelets; use torch.compile")
        given = {name: value for name, value in zip(self._STATE, state) if value is not None}
        for name, value in given.items():
            if not isinstance(value, Tensor):
                raise TypeError(f"{name} is a tensor or None, not {type(value).__name__}")
        if given and self.init_hidden:
            raise TypeError(f"with init_hidden=True the module keeps {', '.join(given)} itself")
        held = {name: getattr(self, name) for name in self._STATE if resume and name not in given}
        for name, value in held.items():
            if value.shape == shape and value.device != x.device:  # from before PopTorch's trace
                held[name] = value.detach().to(x.device)
        return {name: value for name, value in {**held, **given}.items() if value.shape == shape}

    def _returned(self, results: Mapping[str, Tensor]) -> Any:
        if self.init_hidden and not self.output:
            return results["spk"]
        return (results["spk"], *(results[name] for name in self._STATE if name != "spk"))

    def _surrogate(self) -> surrogate.Surrogate:
        if not isinstance(self.spike_grad, surrogate.Surrogate):
            raise TypeError(
                f"spike_grad runs inside a codelet, so it cannot be {self.spike_grad!r}; "
                f"use one of ipu_impl.surrogate's: {', '.join(surrogate.__all__)}"
            )
        return self.spike_grad

    def _describe(self, recurrence: str) -> dict[str, Any]:
        """The fields of the ``Neuron``."""
        zero, immediate = self._reset_mechanism == "zero", not self.reset_delay
        delayed_at = self._ZERO_AT if zero else "after_input"
        spike_grad = self._surrogate()
        return dict(  # noqa: C408
            current="syn" in self._STATE,
            recurrence=recurrence,
            reset="set" if zero else self._reset_mechanism,
            reset_at="before_decay" if immediate else delayed_at,
            report="post" if immediate else "pre",
            detach_reset=not immediate or bool(self.surrogate_disable),
            surrogate=spike_grad.name,
            slope=spike_grad.slope,
        )

    def _neuron_parameters(self) -> dict[str, Tensor]:
        """Under the codelets' names. Decays are clamped to [0, 1], as snnTorch does."""
        decays = ("beta", "alpha") if "syn" in self._STATE else ("beta",)
        clamped = {name: getattr(self, name).float().clamp(0, 1) for name in decays}
        return {**clamped, "threshold": self.threshold}

    def _graded(self) -> bool:
        factor = self.graded_spikes_factor
        return factor.requires_grad or tracer.active() or bool((factor != 1).any())

    def _run(
        self, x: Tensor, start: Mapping[str, Tensor], steps: int, shape: torch.Size, result: Any
    ) -> dict[str, Tensor]:
        """Run ``steps`` steps of ``shape`` each, and give the traces the shape ``result``."""
        return self._launch(x, start, steps, shape, result, self._neuron_parameters())

    def _launch(
        self,
        x: Tensor,
        start: Mapping[str, Tensor],
        steps: int,
        shape: torch.Size,
        result: Any,
        parameters: Mapping[str, Tensor],
        matrix: Tensor | None = None,
    ) -> dict[str, Tensor]:
        if x.numel() == 0:
            raise ValueError(f"the input is empty: its shape is {list(x.shape)}")
        features = shape[max(len(shape) - feature_rank(parameters), 0) :]
        neurons = math.prod(features)
        inputs = {k: _per_neuron(k, v, features) for k, v in parameters.items()}
        for name, value in start.items():
            inputs[f"{_TRACE[name]}0"] = value.reshape(-1, neurons)
        recurrence = "self" if "recurrent" in inputs else "none"
        if matrix is not None:
            recurrence, inputs["recurrent"] = "full", matrix
        held = x.shape == shape and steps > 1
        x = x.reshape(-1, neurons) if held else x.reshape(steps, -1, neurons)
        traces = autograd.layer(self._describe(recurrence), steps, result, x, **inputs)
        results = {k: traces[v] for k, v in _TRACE.items() if v in traces}
        if self.surrogate_disable:
            results["spk"] = results["spk"].detach()
        if self._graded():
            results["spk"] = results["spk"] * self.graded_spikes_factor.to(x.dtype)
        return results


def feature_rank(parameters: Mapping[str, Tensor]) -> int:
    """How many trailing dimensions of the input index neurons. The others index samples."""
    return max([1, *(value.dim() for value in parameters.values() if value.numel() != 1)])


def _per_neuron(name: str, value: Tensor, features: torch.Size) -> Tensor:
    if value.numel() == 1:
        return value.reshape(()) if value.dim() else value
    try:
        return value.expand(features).reshape(-1)
    except RuntimeError:
        raise ValueError(
            f"{name} has shape {list(value.shape)}, which does not fit an input that ends in "
            f"{list(features)}"
        ) from None
