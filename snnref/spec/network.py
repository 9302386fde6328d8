"""The description of a network and its loss, which every trainer shares. It holds no arithmetic.

Shapes and meanings are torch's: an image is [channels, height, width], and it is flattened in
that order wherever a layer needs a vector.
"""

from __future__ import annotations

import dataclasses
import math
import numbers
from typing import Any, Mapping, Sequence, Tuple, Union

from snnref.spec.errors import Unsupported, UsageError
from snnref.spec.neuron import CHOICES, Neuron, hand_written
from snnref.spec.numerics import Numerics
from snnref.spec.presets import PRESETS, preset
from snnref.spec.signature import Signature
from snnref.spec.vocabulary import signature_of, unknown

__all__ = ["Conv", "Dense", "Loss", "MaxPool", "Network", "Spiking", "csnn", "dsnn", "named"]

Shape = Tuple[int, ...]

LOSSES = ("count", "rate", "mse")
#: The most elements in one parameter, and in one sample's input or output of a layer over time.
MOST_ELEMENTS = 1 << 28


def whole(name: str, value: Any, least: int = 1) -> int:
    if isinstance(value, bool) or not isinstance(value, numbers.Integral) or int(value) < least:
        raise UsageError(f"{name} is a whole number, at least {least}, not {value!r}")
    return int(value)


def finite(name: str, value: Any) -> float:
    if not isinstance(value, numbers.Real) or not math.isfinite(value):
        raise UsageError(f"{name} is a finite number, not {value!r}")
    return float(value)


def network_neuron(neuron: Any, **fields: Any) -> Neuron:
    """The neuron or preset, if the hand-written kernels of the sparse trainers have it."""
    only = "a sparse network holds only a Neuron or a preset of one, not a model"
    if not isinstance(neuron, (str, Neuron)):
        name = getattr(neuron, "name", None) or getattr(neuron, "__name__", neuron)
        raise UsageError(f"{name!r} cannot be a layer: {only}. snnref.check takes any model")
    if isinstance(neuron, str) and neuron not in PRESETS:
        raise UsageError(f"{unknown('neuron', neuron, PRESETS)}: {only}")
    found = preset(neuron, **fields)
    try:
        hand_written(found, "a sparse network")
    except Unsupported as reason:
        name = getattr(found.surrogate, "__name__", found.surrogate)
        raise UsageError(f"{reason}; not {name!r}") from None
    return found


def network_numerics(numerics: str | Numerics, error: type[Exception] = Unsupported) -> Numerics:
    """The numerics, if a network can have them. A backend declines; a judge names ``error``."""
    found = Numerics.named(numerics)
    if found.integer:
        raise error("a network is judged in a floating-point format, not in int")
    if found.state:
        raise error(
            f"a network keeps its states in the storage format, {found.storage}, "
            f"so it cannot have state={found.state}"
        )
    return found


def _settle(record: Any, **fields: Any) -> None:
    for name, value in fields.items():
        object.__setattr__(record, name, value)


@dataclasses.dataclass(frozen=True)
class Dense:
    """y = x·weightᵀ + bias, with ``weight`` of shape [outputs, inputs]."""

    outputs: int
    bias: bool = True

    def __post_init__(self) -> None:
        _settle(self, outputs=whole("a dense layer's outputs", self.outputs))


@dataclasses.dataclass(frozen=True)
class Conv:
    """Cross-correlation of a zero-padded image; ``weight`` is [channels, inputs, size, size]."""

    channels: int
    size: int
    stride: int = 1
    padding: int = 0
    bias: bool = True

    def __post_init__(self) -> None:
        for name, least in (("channels", 1), ("size", 1), ("stride", 1), ("padding", 0)):
            _settle(self, **{name: whole(f"a convolution's {name}", getattr(self, name), least)})


@dataclasses.dataclass(frozen=True)
class MaxPool:
    """The maximum of each whole ``size`` by ``size`` window. Windows do not overlap.

    The gradient goes to the first maximum of a window, reading it row by row.
    """

    size: int = 2

    def __post_init__(self) -> None:
        _settle(self, size=whole("a max-pool's size", self.size))


_LIF = {"beta": 0.9, "threshold": 1.0, "alpha": 0.5, "gain": 1.0, "bias": 0.0, "v_reset": 0.0}


@dataclasses.dataclass(frozen=True, init=False)
class Spiking:
    """One neuron for each element of the input, starting from zero, with shared constants.

    ``neuron`` is a ``Neuron``, the name of one, or a floating-point model. Constants go by name,
    as in ``Spiking(alif, beta=0.9, rho=0.95)``, or in the mapping ``values``. Unless told, a
    ``Neuron`` has beta 0.9, threshold 1 and alpha 0.5, and a model has its own defaults.

    A recurrent ``Neuron`` learns ``recurrent``, without a bias. A model learns its matrices.
    """

    neuron: Any
    beta: float
    threshold: float
    alpha: float
    gain: float
    bias: float
    v_reset: float
    values: tuple[tuple[str, float], ...]  #: the constants of a model that are none of the above

    def __init__(
        self, neuron: Any = "paper.lif", beta: float | None = None, threshold: float | None = None,
        alpha: float | None = None, gain: float | None = None, bias: float | None = None,
        v_reset: float | None = None, values: Any = (), **named: float,
    ) -> None:  # fmt: skip
        _settle(self, neuron=_layer_neuron(neuron))
        common = zip(_LIF, (beta, threshold, alpha, gain, bias, v_reset))
        given = {**dict(values), **named, **{k: v for k, v in common if v is not None}}
        known = _LIF if isinstance(self.neuron, Neuron) else self._model_defaults(given)
        for name in given:
            if name not in known:
                raise UsageError(f"{name} cannot be set; this neuron has {', '.join(self._shared)}")
        found = {name: finite(name, given.get(name, known[name])) for name in known}
        _settle(self, **{name: found.pop(name, None) for name in _LIF})
        _settle(self, values=tuple(found.items()))
        if any(self.constants[name] <= 0 for name in self._signature.positive):
            raise UsageError(
                "count='multi' and the exponential surrogate need a positive "
                + " and ".join(self._signature.positive)
            )

    def _model_defaults(self, given: Mapping[str, Any]) -> dict[str, Any]:
        names = self._signature
        missing = [
            name + (" ({:g} to {:g})".format(*names.ranges[name]) if name in names.ranges else "")
            for name in self._shared
            if name not in given and name not in names.defaults
        ]
        if missing and set(given) <= set(self._shared):  # a misspelt name is the likelier cause
            raise UsageError(
                f"{self.neuron.name} has no default for {', '.join(missing)}: set each"
            )
        return {name: names.defaults.get(name) for name in self._shared}

    @property
    def _signature(self) -> Signature:
        neuron = self.neuron
        return signature_of(neuron) if isinstance(neuron, Neuron) else neuron.signature

    @property
    def _shared(self) -> list[str]:
        return [name for name in self._signature.parameters if name not in self.learnt]

    @property
    def constants(self) -> dict[str, float]:
        """The constants that appear in this neuron's equations, by name."""
        own = dict(self.values)
        return {name: own[name] if name in own else getattr(self, name) for name in self._shared}

    @property
    def learnt(self) -> dict[str, int]:
        """The parameters that are learnt, each with its number of axes."""
        if isinstance(self.neuron, Neuron):
            axes = {"none": 0, "self": 1, "full": 2}[self.neuron.recurrence]
            return {"recurrent": axes} if axes else {}
        return dict.fromkeys(self._signature.matrices, 2)

    @property
    def traces(self) -> tuple[str, ...]:
        """``spikes``, and the states that a record shows."""
        return self._signature.traces

    @property
    def generated(self) -> bool:
        """Whether the kernels that were written by hand lack this neuron."""
        neuron = self.neuron
        return not isinstance(neuron, Neuron) or neuron.surrogate not in CHOICES["surrogate"]


def _layer_neuron(neuron: Any) -> Any:
    if isinstance(neuron, str) and neuron not in PRESETS:
        hint = "a model of the library is given as snnref.preset(NAME)"
        raise UsageError(f"{unknown('neuron', neuron, PRESETS)}: {hint}")
    if isinstance(neuron, (str, Neuron)):
        return preset(neuron)
    name = getattr(neuron, "name", None) or getattr(neuron, "__name__", neuron)
    names = getattr(neuron, "signature", None)
    if not isinstance(names, Signature):
        reason = "it is no Neuron, and no step function under @snnref.model"
    elif names.integer:
        reason = "an integer model has no gradient"
    elif len(names.drives) > 1:
        reason = f"a layer has one input, x, and this model also takes {names.drives[1]}"
    elif "x" not in names.differentiable or "d_spikes" not in names.cotangents:
        reason = "its input or its spikes are declared whole, and so have no gradient"
    else:
        return neuron
    raise UsageError(f"{name!r} cannot be a layer: {reason}")


Layer = Union[Dense, Conv, MaxPool, Spiking]


@dataclasses.dataclass(frozen=True)
class Loss:
    """The mean over a batch of a loss on s[t, c], the spikes of class c's population at step t.

    - ``"count"``: the cross-entropy of the softmax of Σₜ s[t].
    - ``"rate"``: the mean over t of the cross-entropy of the softmax of s[t].
    - ``"mse"``: the mean over c of (Σₜ s[t, c] − target)², divided by the steps. The targets are
      :attr:`Network.targets`.
    """

    kind: str = "count"
    correct_rate: float = 1.0
    incorrect_rate: float = 0.0

    def __post_init__(self) -> None:
        if self.kind not in LOSSES:
            raise unknown("loss", self.kind, LOSSES)
        for name in ("correct_rate", "incorrect_rate"):
            if not 0 <= finite(name, getattr(self, name)) <= 1:
                raise UsageError(f"{name} is from 0 to 1, not {getattr(self, name)!r}")


@dataclasses.dataclass(frozen=True)
class Network:
    """A chain of layers that starts with a dense or convolution layer, and ends in spikes.

    Attributes:
        input_shape: of one sample at one step.
        steps: how many steps a sample lasts.
        classes: the outputs are split into this many equal populations, each contiguous.
        static: whether a batch is [B, ...] and shown at every step, or is [T, B, ...].
    """

    input_shape: Shape
    layers: tuple[Layer, ...]
    steps: int = 25
    classes: int = 10
    static: bool = True
    loss: Loss = Loss()

    def __post_init__(self) -> None:
        _settle(
            self,
            input_shape=tuple(whole("an input dimension", n) for n in self.input_shape),
            layers=tuple(self.layers),
            steps=whole("steps", self.steps),
            classes=whole("classes", self.classes),
            loss=self.loss if isinstance(self.loss, Loss) else Loss(self.loss),
        )
        for layer in self.layers:
            if not isinstance(layer, (Dense, Conv, MaxPool, Spiking)):
                raise UsageError(f"a layer is Dense, Conv, MaxPool or Spiking, not {layer!r}")
        if not self.layers or not isinstance(self.layers[0], (Dense, Conv)):
            raise UsageError("a network starts with a dense or convolution layer")
        if not isinstance(self.layers[-1], Spiking) or len(self.shapes[-1]) != 1:
            raise UsageError("a network ends with a dense layer and its spiking neurons")
        if self.outputs % self.classes:
            raise UsageError(f"{self.outputs} outputs do not divide among {self.classes} classes")
        sizes = {f"{self.steps} steps of {list(s)}": (self.steps, *s) for s in self.shapes}
        for name, shape in {**sizes, **self.parameter_shapes}.items():
            if math.prod(shape) > MOST_ELEMENTS:
                raise UsageError(f"{name}: {math.prod(shape):,} elements, over {MOST_ELEMENTS:,}")

    @property
    def shapes(self) -> tuple[Shape, ...]:
        """One sample at one step: ``shapes[k]`` enters layer k, and ``shapes[k + 1]`` leaves."""
        shapes = [self.input_shape]
        for index, layer in enumerate(self.layers):
            shapes.append(_output_shape(index, layer, shapes[-1]))
        return tuple(shapes)

    @property
    def parameter_shapes(self) -> dict[str, Shape]:
        """The learnt arrays: ``"<layer>.weight"``, ``.bias``, ``.recurrent`` or a matrix."""
        found: dict[str, Shape] = {}
        for index, (layer, shape) in enumerate(zip(self.layers, self.shapes)):
            size = math.prod(shape)
            if isinstance(layer, Dense):
                found[f"{index}.weight"] = (layer.outputs, size)
            elif isinstance(layer, Conv):
                found[f"{index}.weight"] = (layer.channels, shape[0], layer.size, layer.size)
            elif isinstance(layer, Spiking):
                found.update({f"{index}.{k}": (size,) * axes for k, axes in layer.learnt.items()})
            if isinstance(layer, (Dense, Conv)) and layer.bias:
                found[f"{index}.bias"] = found[f"{index}.weight"][:1]
        return found

    @property
    def static_layers(self) -> int:
        """How many leading layers see the same input at every step, and so run once."""
        spiking = [isinstance(layer, Spiking) for layer in self.layers]
        return spiking.index(True) if self.static else 0

    @property
    def outputs(self) -> int:
        return self.shapes[-1][0]

    @property
    def population(self) -> int:
        """The output neurons of each class."""
        return self.outputs // self.classes

    @property
    def targets(self) -> tuple[int, int]:
        """The counts that ``"mse"`` asks of the right class and of the others, as in snnTorch."""
        right, wrong = self.loss.correct_rate, self.loss.incorrect_rate
        return int(self.steps * right * self.population), int(self.steps * wrong * self.population)


def _output_shape(index: int, layer: Layer, shape: Shape) -> Shape:
    if isinstance(layer, Dense):
        return (layer.outputs,)
    if isinstance(layer, Spiking):
        return shape
    if len(shape) != 3:
        raise UsageError(f"layer {index} needs [channels, height, width], not {list(shape)}")
    channels, stride, padding = (
        (layer.channels, layer.stride, layer.padding)
        if isinstance(layer, Conv)
        else (shape[0], layer.size, 0)
    )
    sides = [(side + 2 * padding - layer.size) // stride + 1 for side in shape[1:]]
    if min(sides) < 1:
        raise UsageError(f"layer {index}'s window of {layer.size} exceeds its input {list(shape)}")
    return (channels, *sides)


def dsnn(
    input_shape: Sequence[int] = (1, 28, 28),
    outputs: int = 10,
    spiking: Spiking | None = None,
    hidden: Sequence[int] = (1000,),
    **settings: Any,
) -> Network:
    """The dense network of Sun et al., 784-1000-10. ``settings`` are fields of :class:`Network`."""
    layers = [layer for n in (*hidden, outputs) for layer in (Dense(n), spiking or Spiking())]
    return Network(tuple(input_shape), tuple(layers), **settings)


def csnn(
    input_shape: Sequence[int] = (1, 28, 28),
    outputs: int = 10,
    spiking: Spiking | None = None,
    channels: Sequence[int] = (12, 64),
    **settings: Any,
) -> Network:
    """The convolutional network of Sun et al., 5C12-MP2-5C64-MP2-10. Neurons follow each pool."""
    spiking = spiking or Spiking()
    layers: list[Any] = [layer for n in channels for layer in (Conv(n, 5), MaxPool(2), spiking)]
    return Network(tuple(input_shape), (*layers, Dense(outputs), spiking), **settings)


def sizes_of(name: str) -> Shape:
    """The sizes in a network's name. ``"dsnn"`` and ``"csnn"`` have none."""
    if name in ("dsnn", "csnn"):
        return ()
    parts = str(name).split("-")
    if len(parts) < 2 or not all(part.isdecimal() and len(part) < 12 for part in parts):
        raise UsageError(f"a network is dsnn, csnn or sizes like 2312-256-10, not {name!r}")
    return tuple(whole("a layer's size", int(part)) for part in parts)


def named(
    name: str,
    input_shape: Sequence[int] | None = None,
    outputs: int | None = None,
    spiking: Spiking | None = None,
    **settings: Any,
) -> Network:
    """``"dsnn"``, ``"csnn"`` or dense sizes like ``"2312-256-10"``, whose last is ``outputs``.

    >>> named("2312-256-10", (2, 34, 34), steps=100, static=False).parameter_shapes["0.weight"]
    (256, 2312)
    """
    sizes = sizes_of(name)
    if not sizes:
        make: Any = dsnn if name == "dsnn" else csnn
        outputs = settings.get("classes", 10) if outputs is None else outputs
        return make(input_shape or (1, 28, 28), outputs, spiking, **settings)
    inputs, *hidden, last = sizes
    shape = input_shape or (inputs,)
    if math.prod(shape) != inputs:
        raise UsageError(f"{name} takes {inputs} inputs, but a sample has {math.prod(shape)}")
    return dsnn(shape, last if outputs is None else outputs, spiking, hidden, **settings)
