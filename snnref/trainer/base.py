"""What every training backend implements, with the checks and bookkeeping that they share."""

from __future__ import annotations

import abc
import math
from typing import Any, Mapping, NamedTuple

import numpy as np

from snnref.spec.errors import UsageError
from snnref.spec.network import Network, network_numerics
from snnref.spec.numerics import Numerics
from snnref.spec.training import AdamW, Arrays, checked_batch, checked_labels
from snnref.spec.vocabulary import real_array
from snnref.trainer import interrupts

__all__ = ["AdamW", "Record", "Step", "Trainer", "initial_parameters"]

STATE_VERSION = 1
#: The arrays that a trainer keeps for each parameter: its fp32 master, and AdamW's two moments.
SLOTS = ("parameter", "mean", "square")
#: In fp16 the scale halves on overflow, and doubles after ``GROWTH_STEPS`` steps without one.
FIRST_SCALE, LEAST_SCALE, MOST_SCALE, GROWTH_STEPS = 2.0**10, 2.0**-10, 2.0**15, 1000


class Step(NamedTuple):
    """What one training step gives."""

    loss: float  #: never scaled
    counts: np.ndarray  #: [B, classes]: each population's spikes; the first maximum is the answer
    applied: bool  #: False if a scaled gradient was not finite, so that nothing was updated


class Record(NamedTuple):
    """One step, as it was computed. Every gradient in it is multiplied by ``loss_scale``.

    ``layers[k]`` holds arrays of [T, B, ...] in the storage format, where T is 1 for the
    network's static layers, and the fp32 gradients of the layer's parameters:

    - dense, convolution and max-pool: ``x``, ``y``, ``d_y``, ``grad_x`` (not for layer 0),
      ``grad_weight`` and ``grad_bias``. The last static layer's ``d_y`` is a sum over the steps.
    - spiking, flattened to [T, B, N]: ``x``, ``spikes``, each state (``v``, and ``i`` if
      current-based), ``d_spikes``, ``grad_x``, and ``grad_recurrent`` or that of a model's matrix.
    """

    step: Step
    layers: list[Arrays]
    loss_scale: float
    before: Arrays  #: :meth:`Trainer.state` before the step
    after: Arrays


def initial_parameters(network: Network, seed: int = 0) -> Arrays:
    """Uniform within ±1/√(fan-in), as torch's layers start. Self-recurrence starts at zero."""
    generator, shapes, drawn = np.random.default_rng(seed), network.parameter_shapes, {}
    for name, shape in shapes.items():
        matrix = shapes[name.replace("bias", "weight")] if len(shape) == 1 else shape
        bound = math.prod(matrix[1:]) ** -0.5 if len(matrix) > 1 else 0.0
        drawn[name] = generator.uniform(-bound, bound, shape).astype(np.float32)
    return drawn


class Trainer(abc.ABC):
    """Trains one network. A backend supplies the four abstract methods.

    Inputs, constants, the parameters' working copies, and each layer's outputs and their
    gradients are rounded to the storage format. Masters, moments, the loss and the parameters'
    gradients are fp32. Batches may differ in size. One thread at a time may use a trainer.

    Attributes:
        numerics: what the backend's arithmetic is judged by. It may refine the one asked for.
        updates: how many steps have been applied.
    """

    where = "on the host"  #: for reports

    def __init__(
        self, network: Network, optimizer: AdamW | None = None, numerics: str | Numerics = "fp32"
    ) -> None:
        """A backend's own constructor is ``(network, parameters, optimizer, numerics)``.

        It calls this, allocates its arrays, and ends with :meth:`start_from`.
        """
        self.network, self.optimizer = network, optimizer or AdamW()
        self.numerics = network_numerics(numerics)
        self.scaled = self.numerics.storage == "fp16"
        self.updates, self.loss_scale, self._clean_steps = 0, 1.0, 0

    @abc.abstractmethod
    def _read(self, slot: str, name: str) -> np.ndarray:
        """A new fp32 array of a parameter's shape, from one of :data:`SLOTS`."""

    @abc.abstractmethod
    def _write(self, slot: str, name: str, value: np.ndarray) -> None:
        """Copy a checked fp32 array in."""

    @abc.abstractmethod
    def _step(self, x: np.ndarray, labels: np.ndarray, layers: list[Arrays] | None) -> Step:
        """Make update ``updates + 1``, and append each layer's record to ``layers`` if given.

        If ``scaled``, multiply the loss by ``loss_scale``, divide the gradients by it, and
        update nothing unless they are all finite.
        """

    @abc.abstractmethod
    def _infer(self, x: np.ndarray) -> np.ndarray:
        """The counts, [B, classes]."""

    def step(self, x: Any, labels: Any) -> Step:
        """Forward, backward and AdamW. x is [B, ...] if the network is static, else [T, B, ...]."""
        return self._advance(x, labels, None)

    def record(self, x: Any, labels: Any) -> Record:
        """Take the same step as :meth:`step`, and keep what every layer read and wrote."""
        before, scale = self.state(), self.loss_scale
        layers: list[Arrays] = []
        return Record(self._advance(x, labels, layers), layers, scale, before, self.state())

    def infer(self, x: Any) -> np.ndarray:
        """Each population's spike count, [B, classes]."""
        return self._infer(self._batch(x))

    def close(self) -> None:  # noqa: B027
        """Release the worker processes or devices that the backend holds, if any."""

    def parameters(self) -> Arrays:
        """Copies of the fp32 masters."""
        return {name: self._read("parameter", name) for name in self.network.parameter_shapes}

    def state(self) -> Arrays:
        """All that :meth:`load_state` needs to go on exactly as this trainer would."""
        names = self.network.parameter_shapes
        return {
            **_counters(self.updates, self.loss_scale, self._clean_steps),
            **{f"{slot}/{name}": self._read(slot, name) for slot in SLOTS for name in names},
        }

    def start_from(self, parameters: Mapping[str, Any]) -> None:
        """Take these parameters, and start the optimiser afresh."""
        state: dict[str, Any] = _counters(0, FIRST_SCALE, 0)
        for name, shape in self.network.parameter_shapes.items():
            state[f"mean/{name}"] = state[f"square/{name}"] = np.zeros(shape, np.float32)
        self.load_state({**state, **{f"parameter/{k}": v for k, v in parameters.items()}})

    def load_state(self, state: Mapping[str, Any]) -> None:
        """Nothing changes unless the whole state is valid. Any backend reads any other's."""
        if not np.array_equal(state.get("version", 0), STATE_VERSION):
            raise UsageError(f"unknown trainer state version {state.get('version')}")
        names = self.network.parameter_shapes
        shapes = {f"{slot}/{name}": shape for slot in SLOTS for name, shape in names.items()}
        shapes.update(dict.fromkeys(_counters(0, 1, 0), ()))
        for name in sorted(set(shapes) ^ set(state)):
            raise UsageError(f"{name} is {'missing' if name in shapes else 'not in this network'}")
        arrays = {name: real_array(name, state[name]) for name in shapes}
        for name, array in arrays.items():
            if array.shape != shapes[name]:
                raise UsageError(f"{name} is {list(array.shape)}, not {list(shapes[name])}")
            if not array.ndim and not 0 <= array < math.inf:
                raise UsageError(f"{name} cannot be {array}")
        if not LEAST_SCALE <= arrays["loss_scale"] <= MOST_SCALE:
            raise UsageError(f"loss_scale cannot be {arrays['loss_scale']}")
        for slot in SLOTS:
            for name in names:
                self._write(slot, name, arrays[f"{slot}/{name}"].astype(np.float32))
        self.updates, self._clean_steps = int(arrays["updates"]), int(arrays["clean_steps"])
        self.loss_scale = float(arrays["loss_scale"]) if self.scaled else 1.0

    def _batch(self, x: Any) -> np.ndarray:
        return checked_batch(self.network, x)

    def _adamw(self) -> list[float]:
        """The next update's constants. Both bias corrections are folded into the last two."""
        adam, n = self.optimizer, self.updates + 1
        root = math.sqrt(1 - adam.beta2**n)
        rates = [adam.beta1, 1 - adam.beta1, adam.beta2, 1 - adam.beta2]
        step = adam.lr * root / (1 - adam.beta1**n)
        return [1 / self.loss_scale, *rates, 1 - adam.lr * adam.weight_decay, step, adam.eps * root]

    def _advance(self, x: Any, labels: Any, layers: list[Arrays] | None) -> Step:
        x = self._batch(x)
        with interrupts.deferred():  # or the weights could be a step ahead of the counters
            step = self._step(x, checked_labels(self.network, labels, x.shape[1]), layers)
            self.updates += step.applied
            if self.scaled:
                self._clean_steps = (self._clean_steps + 1) % GROWTH_STEPS if step.applied else 0
                if not self._clean_steps:
                    scale = self.loss_scale * (2 if step.applied else 0.5)
                    self.loss_scale = min(max(scale, LEAST_SCALE), MOST_SCALE)
        return step


def _counters(updates: int, loss_scale: float, clean_steps: int) -> Arrays:
    return {
        "version": np.array(STATE_VERSION),
        "updates": np.array(updates),
        "loss_scale": np.array(loss_scale),
        "clean_steps": np.array(clean_steps),
    }
