"""The nodes of a NIR graph as data, and the shapes that each takes and gives."""

from __future__ import annotations

import dataclasses
import math
from typing import Any, Mapping, NamedTuple, Tuple

import numpy as np

from snnref.spec.errors import UsageError

Shape = Tuple[int, ...]

_FIRING = ("v_threshold", "v_reset")
_LEAKY = ("tau", "r", "v_leak")
_CURRENT = ("tau_syn", "tau_mem", "r", "v_leak", "w_in")
_WINDOW = ("weight", "bias", "stride", "padding", "dilation", "groups")
#: NIR's node types, each with its fields.
NEURONS = {
    "I": ("r",),
    "IF": ("r", *_FIRING),
    "LI": _LEAKY,
    "LIF": (*_LEAKY, *_FIRING),
    "CubaLI": _CURRENT,
    "CubaLIF": (*_CURRENT, *_FIRING),
}
FIELDS = {
    "Input": ("shape",),
    "Output": ("shape",),
    "Affine": ("weight", "bias"),
    "Linear": ("weight",),
    "Scale": ("scale",),
    "Conv1d": _WINDOW,
    "Conv2d": _WINDOW,
    "SumPool2d": ("kernel_size", "stride", "padding"),
    "AvgPool2d": ("kernel_size", "stride", "padding"),
    "Flatten": ("start_dim", "end_dim"),
    "Delay": ("delay",),
    **NEURONS,
}
#: The kind of a node that passes its input on, such as a port of a nested graph.
PORT = "Port"


class Window(NamedTuple):
    """A convolution's or a pool's geometry. ``padding`` is before and after, on each axis."""

    size: Shape
    stride: Shape
    dilation: Shape
    padding: tuple[tuple[int, int], ...]
    groups: int


@dataclasses.dataclass(frozen=True, eq=False)
class GraphNode:
    """``kind`` is the name of a NIR type, and ``values`` holds its fields under NIR's names."""

    kind: str
    values: Mapping[str, Any] = dataclasses.field(default_factory=dict)

    @property
    def is_neuron(self) -> bool:
        return self.kind in NEURONS

    @property
    def fires(self) -> bool:
        return "v_threshold" in self.values

    @property
    def passes_on(self) -> bool:
        return self.kind in ("Output", "Flatten", PORT)

    @property
    def traces(self) -> tuple[str, ...]:
        """What a trace may record of it. The first is what it puts out."""
        if not self.is_neuron:
            return ("x",) if self.kind == "Input" else ("y",)
        return ("spikes",) * self.fires + ("v",) + ("i",) * ("tau_syn" in self.values)

    def changed(self, **values: Any) -> GraphNode:
        return GraphNode(self.kind, {**self.values, **values})

    def check(self) -> None:
        for name, value in self.values.items():
            if name == "padding" and isinstance(value, str):
                continue
            if np.asarray(value).dtype.kind not in "biuf" or not np.isfinite(value).all():
                raise UsageError(f"its {name} must hold finite numbers")
            if name.startswith("tau") and not np.all(np.asarray(value) > 0):
                raise UsageError(f"its {name} must be positive")
            if not np.size(value) and name != "shape":
                raise UsageError(f"its {name} is empty")

    def window(self, takes: Shape) -> Window:
        axes = int(self.kind[-2])
        if len(takes) != axes + 1:
            raise UsageError(f"it needs channels and {axes} more axes, but is given {list(takes)}")
        if "kernel_size" in self.values:
            size, dilation, groups = self._whole("kernel_size", axes), (1,) * axes, takes[0]
        else:
            weight, (groups,) = np.shape(self.values["weight"]), self._whole("groups", 1)
            if len(weight) != axes + 2 or weight[1] * groups != takes[0] or weight[0] % groups:
                raise UsageError(
                    f"its weight of {list(weight)}, in {groups} groups, cannot take {list(takes)}"
                )
            size, dilation = weight[2:], self._whole("dilation", axes)
        stride, word = self._whole("stride", axes), self.values["padding"]
        if not isinstance(word, str):
            totals = [2 * each for each in self._whole("padding", axes, least=0)]
        elif word == "valid" or (word == "same" and max(stride) == 1):
            totals = [(word == "same") * d * (k - 1) for k, d in zip(size, dilation)]
        else:
            raise UsageError(f"its padding is {word!r}, which has no meaning at its stride")
        padding = tuple((total // 2, total - total // 2) for total in totals)
        return Window(size, stride, dilation, padding, groups)

    def _whole(self, name: str, count: int, least: float = 1) -> Shape:
        values = np.ravel(self.values[name])
        if len(values) not in (1, count) or (values % 1).any() or (values < least).any():
            raise UsageError(f"its {name} cannot be {values.tolist()}")
        return tuple(int(value) for value in np.broadcast_to(values, count))

    def shapes(self, offered: Shape) -> tuple[Shape, Shape]:
        """One sample at one step, as it enters and as it leaves, given what a source puts out."""
        if self.kind in ("Input", "Output"):
            own = self._whole("shape", np.size(self.values["shape"]))
            return own, own
        if self.kind in ("Affine", "Linear"):
            return self._dense_shapes(offered)
        if self.kind.endswith(("1d", "2d")):
            return offered, self._window_shape(offered)
        if self.kind == "Flatten":
            return offered, self._flattened(offered)
        given = {name: np.shape(value) for name, value in self.values.items()}
        try:
            own = np.broadcast_shapes((), *given.values())
            own = own if squeezed(own) == squeezed(offered) else np.broadcast_shapes(own, offered)
        except ValueError:
            sizes = ", ".join(f"{name} is {list(shape)}" for name, shape in given.items())
            raise UsageError(f"it is given {list(offered)}, but {sizes}") from None
        return own, own

    def _dense_shapes(self, offered: Shape) -> tuple[Shape, Shape]:
        weight = np.shape(self.values["weight"])
        if len(weight) < 2:
            raise UsageError(f"its weight is {list(weight)}, not a matrix")
        rows = offered[:-1] if len(weight) == 2 and offered[-1:] == weight[1:] else weight[:-2]
        gives, bias = (*rows, weight[-2]), np.shape(self.values.get("bias", 0))
        if squeezed(bias) not in ((), squeezed(weight[-2:-1]), squeezed(weight[:-1])):
            raise UsageError(f"its bias is {list(bias)}, but its weight is {list(weight)}")
        return (*rows, weight[-1]), gives

    def _window_shape(self, takes: Shape) -> Shape:
        window = self.window(takes)
        sides = [
            (side + sum(padding) - dilation * (size - 1) - 1) // stride + 1
            for side, size, stride, dilation, padding in zip(takes[1:], *window[:4])
        ]
        if min(sides) < 1:
            raise UsageError(f"its window of {list(window.size)} exceeds its input {list(takes)}")
        channels = len(self.values["weight"]) if "weight" in self.values else takes[0]
        if np.size(self.values.get("bias", 0)) not in (1, channels):
            raise UsageError(f"its bias needs {channels} values, one for each channel")
        return (channels, *sides)

    def _flattened(self, takes: Shape) -> Shape:
        """An axis counts from the first of one sample."""
        ends = [self._whole(name, 1, -math.inf)[0] for name in ("start_dim", "end_dim")]
        first, last = (end + len(takes) * (end < 0) for end in ends)
        if len(takes) == 1:
            return takes
        if not 0 <= first <= last < len(takes):
            raise UsageError(f"it cannot flatten axes {ends[0]} to {ends[1]} of {list(takes)}")
        return (*takes[:first], math.prod(takes[first : last + 1]), *takes[last + 1 :])


def squeezed(shape: Shape) -> Shape:
    return tuple(size for size in shape if size != 1)
