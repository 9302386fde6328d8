"""Classes of sizes, and shapes that fit both them and what a kernel accepts."""

from __future__ import annotations

import math
from typing import Mapping, Sequence, Tuple

import numpy as np

from snnref.cases.case import Setup
from snnref.spec.backend import AXES

Shape = Tuple[int, ...]

#: Under, on and over are beside a power of two. Equal is to another axis.
CLASSES = ("odd", "1", "under", "on", "over", "large", "equal")
#: For steps, batch and neurons: the powers of two, and where large sizes start.
_POWERS, _LARGE = ((8, 16, 32, 64), (4, 8, 16, 32), (8, 16, 32, 64, 128, 256)), (258, 130, 258)
#: The most values of x in a case whose classes allow so few.
_VOLUME = 8000
#: A matrix grows with the square of the layer, so such layers stop here.
LARGEST_WITH_MATRIX = 1024
#: The same for an integer model, which may add each source in turn.
_LARGEST_IN_TURN = 67

#: The ends of the space: each axis alone, each two together, and round sizes on all three.
EXTREMES: dict[str, Shape] = {
    "most-steps": (4200, 2, 11),
    "most-samples": (3, 1031, 5),
    "most-neurons": (3, 2, 4133),
    "most-lanes": (4, 33, 4096),
    "samples-and-neurons": (2, 261, 257),
    "samples-of-a-wide-layer": (2, 66, 1061),
    "neurons-of-a-large-batch": (2, 1024, 67),
    "steps-and-neurons": (1024, 2, 64),
    "steps-of-a-middling-layer": (521, 1, 261),
    "steps-of-a-wide-layer": (66, 2, 1029),
    "steps-and-samples": (1029, 67, 2),
    "all-round": (32, 32, 128),
}


def shape_for(setup: Setup, row: Mapping[str, str], rng: np.random.Generator) -> Shape:
    """Sizes count in the kernel's multiples, so that "odd" is an odd number of its vectors."""
    accepts = setup.accepts
    if accepts.single:
        return fitted(setup, (8, 1, 9))
    classes = [row.get(axis, "odd") for axis in AXES]
    powers = [int(rng.choice(own)) for own in _POWERS]
    odd, beyond = rng.choice([3, 5, 7, 11, 13], 3), rng.integers(0, 40, 3)
    while True:
        shape = []
        for axis, (fixed, multiple) in enumerate(zip(accepts.sizes, accepts.multiples)):
            power = max(powers[axis] // multiple, 4)
            counts = {
                "odd": min(odd[axis], power - 1),
                "1": 1,
                "under": power - 1,
                "over": power + 1,
            }
            counts["large"] = -(-(_LARGE[axis] + beyond[axis]) // multiple)
            shape.append(fixed or int(counts.get(classes[axis], power)) * multiple)
        for axis in (axis for axis in range(3) if classes[axis] == "equal"):
            others = [shape[k] for k in range(3) if k != axis and accepts.takes(axis, shape[k])]
            shape[axis] = min(others, key=lambda n: (n >= 130, n == 1, n), default=shape[axis])
        reducible = [axis for axis in range(3) if powers[axis] > 4]
        if math.prod(shape) <= _VOLUME or not reducible:
            return tuple(shape)
        powers[int(rng.choice(reducible))] //= 2


def fitted(setup: Setup, wanted: Sequence[int]) -> Shape:
    """The nearest shape that the kernel takes. If some size had to grow, the small ones shrink."""
    accepts, wanted = setup.accepts, list(wanted)
    if setup.names.matrices and setup.names.integer:
        wanted[2] = min(wanted[2], _LARGEST_IN_TURN)
    if setup.names.matrices and wanted[2] > LARGEST_WITH_MATRIX:
        lanes = wanted[1] * wanted[2]
        wanted = [2, 65, LARGEST_WITH_MATRIX] if lanes > 1 << 17 else [*wanted[:2], 523]
    shape = [
        fixed or -(-size // multiple) * multiple
        for size, fixed, multiple in zip(wanted, accepts.sizes, accepts.multiples)
    ]
    for axis in np.argsort(wanted)[:2]:
        excess = math.prod(shape) // max(2 * math.prod(wanted), 100_000)
        if excess > 1 and not accepts.sizes[axis]:
            multiple = accepts.multiples[axis]
            shape[axis] = max(shape[axis] // excess // multiple, 1) * multiple
    return tuple(shape)


def within(setup: Setup, shape: Shape, largest: Sequence[int]) -> Shape:
    return fitted(
        setup, [size if size <= most else 1 + size % most for size, most in zip(shape, largest)]
    )
