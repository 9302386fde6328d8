"""Tensors that a script observes through ``Options.anchorTensor``."""

from __future__ import annotations

from typing import Mapping

from torch import Tensor

from ipu_impl.poptorch import batching
from ipu_impl.poptorch.device import as_output
from ipu_impl.poptorch.options import Options
from ipu_impl.poptorch.poptorch_core import Error


class Anchors:
    """The anchored tensors of one call. Weights, their gradients and updates can be anchored."""

    def __init__(self, options: Options, weights: Mapping[str, Tensor], training: bool) -> None:
        learning = [name for name, weight in weights.items() if training and weight.requires_grad]
        kinds = ("Gradient___", "UpdatedVar___")
        self.names = [*weights, *(kind + name for kind in kinds for name in learning)]
        self._wanted: dict[str, tuple[str, Options]] = {}
        for short, (name, mode, period) in options.anchored_tensors.items():
            if name not in self.names:
                raise Error(f"The stand-in cannot anchor {name!r}, only {', '.join(self.names)}.")
            own = options if mode is None else options.clone().outputMode(mode, period)
            self._wanted[short] = (name, own)
        self.clear()

    def clear(self) -> None:
        self._values: dict[str, list[Tensor]] = {name: [] for name, _ in self._wanted.values()}

    def record(self, prefix: str, tensors: Mapping[str, Tensor], micro_batches: int = 1) -> None:
        for name, tensor in tensors.items():
            if prefix + name in self._values:
                self._values[prefix + name] += [as_output(tensor)] * micro_batches

    def gathered(self) -> dict[str, Tensor]:
        """By short name, as each anchor's output mode says."""
        for name, values in self._values.items():
            if not values:
                raise Error(f"{name} is anchored, but the loss does not depend on that weight.")
        return {
            short: batching.gathered(self._values[name], options)
            for short, (name, options) in self._wanted.items()
        }
