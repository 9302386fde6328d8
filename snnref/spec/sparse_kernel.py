"""One job on lists of spikes, such as a single vertex does: its arrays, and what it needs."""

from __future__ import annotations

import dataclasses
import inspect
from typing import Any, Callable, Mapping

import numpy as np

from snnref.spec.errors import UsageError
from snnref.spec.neuron import Neuron
from snnref.spec.vocabulary import unknown

SIZES = ("batch", "neurons", "inputs", "capacity", "parts", "part_capacity", "first")
PARAMETERS = ("beta", "alpha", "gain", "bias", "v_reset", "threshold", "level")

_LANES, _SLOTS = ("batch", "neurons"), ("batch", "capacity")
#: The axes of each array. ``ends`` has two places: ``count`` and ``listed``.
AXES: dict[str, tuple[str, ...]] = {
    **dict.fromkeys(("indices", "near_indices", "d_slots", "grad_slots"), _SLOTS),
    **dict.fromkeys(("count", "listed", "near_count"), ("batch",)),
    "counts": ("batch", "ends"),
    **dict.fromkeys(("part_indices", "part_near_indices"), ("batch", "parts", "part_capacity")),
    **dict.fromkeys(("part_counts", "part_near_counts"), ("batch", "parts")),
    **dict.fromkeys(("weights", "grad_weights"), ("neurons", "inputs")),
    **dict.fromkeys(("x", "v", "i", "spikes", "near", "v0", "i0", "spikes0"), _LANES),
    **dict.fromkeys(("d_x", "d_spikes", "grad_v"), _LANES),
    **dict.fromkeys(PARAMETERS, ("neurons",)),
}

#: Each output, and the sets of other names of which one must be there.
NEEDS: dict[str, tuple[str, ...]] = {
    "x": ("indices weights",),
    "v": ("indices weights",),
    "i": ("indices weights v",),
    "spikes": ("v", "indices"),
    "near": ("v",),
    "indices": tuple(
        f"{source} {ends}"
        for source in ("v", "spikes", "part_indices part_counts")
        for ends in ("count", "counts")
    ),
    **dict.fromkeys(("count", "counts", "listed"), ("indices",)),
    "near_indices": ("indices near_count",),
    "near_count": ("near_indices",),
    "part_indices": ("v part_counts", "spikes part_counts"),
    "part_counts": ("part_indices",),
    "grad_slots": ("indices weights d_x", "indices d_spikes"),
    "grad_weights": ("indices d_x",),
    "grad_v": ("indices d_slots v",),
}
#: The outputs that can be added to earlier values.
SUMS = ("x", "grad_slots", "grad_weights", "grad_v")


def arguments_of(function: Callable[..., Any], known: Any) -> list[str]:
    """The names of a function's arguments, each of which must be known."""
    names = list(inspect.signature(function).parameters)
    for name in names:
        if name not in known:
            raise unknown("argument of a function", name, known)
    return names


@dataclasses.dataclass(frozen=True)
class SparseKernel:
    """What ``ipu_impl.vertex_backend`` makes of a sparse vertex, for ``check_sparse_kernel``.

    Attributes:
        run: takes a ``Numerics``, a ``Neuron`` and a dict of the sizes and arrays of a case, and
            returns the outputs. The earlier values of an output in ``added`` are ``+name``.
        takes: the names of its inputs and of the sizes that it is told.
        scalars: the parameters that it takes as one value for all its neurons.
        sizes: the sizes that its form fixes.
        neuron, storage: what to check when the caller names none.
        profiles: as in ``snnref.backend``.
    """

    name: str
    where: str
    run: Callable[..., Mapping[str, np.ndarray]]
    takes: frozenset[str]
    gives: frozenset[str]
    added: frozenset[str] = frozenset()
    scalars: frozenset[str] = frozenset()
    sizes: Mapping[str, int] = dataclasses.field(default_factory=dict)
    neuron: str | Neuron | None = None
    storage: str = "fp32"
    profiles: Mapping[str, str] = dataclasses.field(default_factory=dict)

    def __post_init__(self) -> None:
        if not self.gives:
            raise UsageError(f"{self.name} has no output; they are {', '.join(NEEDS)}")
        if results := self.takes & {*self.gives, *SUMS, "i", "near_indices", "near_count"}:
            raise UsageError(f"{self.name} has an input for {min(results)!r}, which is a result")
        for name in sorted(self.gives):
            there = self.takes | self.gives
            if name not in NEEDS:
                raise unknown(f"output of {self.name}", name, NEEDS)
            if not any(there >= set(names.split()) for names in NEEDS[name]):
                ways = "; or ".join(names.replace(" ", ", ") for names in NEEDS[name])
                raise UsageError(f"to give {name!r}, {self.name} needs fields for {ways}")
        for pair in ({"indices", "count"}, {"indices", "counts"}, {"part_indices", "part_counts"}):
            if pair & self.takes and pair & self.gives:
                raise UsageError(
                    f"{self.name} takes one of {' and '.join(sorted(pair))} and gives the other"
                )
        chooses = bool(self.gives & {"indices", "count", "counts", "listed", "part_indices"})
        if chooses and ("indices" in self.takes or self.gives & {"v", *SUMS}):
            raise UsageError(
                f"{self.name} both reads a list and makes one; judge one job at a time"
            )

    def __call__(self, **inputs: Any) -> None:
        """It is called by a check that takes it for a dense layer."""
        raise UsageError(f"{self.name} works on lists of spikes: use snnref.check_sparse_kernel")
