"""What a backend declares about its arithmetic. The judge derives every bound from this."""

from __future__ import annotations

import dataclasses
import math
from typing import Any

import numpy as np

from snnref.spec.errors import UsageError, unknown


@dataclasses.dataclass(frozen=True)
class Format:
    """A binary floating-point format. ``precision`` counts the hidden bit."""

    name: str
    precision: int
    max_exponent: int

    @property
    def smallest_normal(self) -> float:
        return math.ldexp(1.0, 1 - self.max_exponent)

    @property
    def largest(self) -> float:
        return math.ldexp(2.0 - 2.0 ** (1 - self.precision), self.max_exponent)

    @property
    def dtype(self) -> np.dtype[Any]:
        if self.name == "bf16":
            import ml_dtypes

            return np.dtype(ml_dtypes.bfloat16)
        return np.dtype(f"float{self.name[2:]}")


class _Int64(Format):
    """What the values of an integer model travel in."""

    @property
    def largest(self) -> int:
        return 2**63 - 1

    @property
    def dtype(self) -> np.dtype[Any]:
        return np.dtype(np.int64)


INT = _Int64("int", 63, 62)
FORMATS = {
    form.name: form
    for form in (
        Format("fp32", 24, 127),
        Format("fp16", 11, 15),
        Format("bf16", 8, 127),
        Format("fp64", 53, 1023),
    )
}

_CHOICES = {
    "storage": (*FORMATS, INT.name),
    "accumulator": tuple(FORMATS),
    "rounding": ("nearest", "stochastic"),
    "subnormals": ("keep", "flush"),
    "overflow": ("inf", "saturate", "nan"),
    "compare": ("any", "stored"),
    "time": ("sequential", "any"),
}


@dataclasses.dataclass(frozen=True)
class Numerics:
    """The freedom that a backend claims. It may always work wider, reorder and fuse.

    Attributes:
        storage: the format of inputs and outputs, and the narrowest that an operation rounds to.
            ``"int"`` is for an integer model: it leaves no freedom, and takes no other field.
        accumulator: the narrowest format of sums over neurons, batch or time. The default is
            fp32, or fp64 for fp64 storage.
        rounding: ``"stochastic"`` allows either neighbour, but no bias.
        subnormals: ``"flush"`` allows subnormal operands and results to become zero.
        overflow: what a result beyond the storage format's range becomes.
        compare: ``"stored"`` promises that the potential compared with the threshold is the
            stored one, not a wider copy, so that every tie is judged.
        function_ulps: the error of division, ``exp`` and the like. Fast maths declares more.
        state: a wider format for the states, their gradients and the arithmetic of a step.
            ``x``, the parameters, spikes and ``grad_x`` keep the storage format.
        recompute: whether the backward pass may run its own copy of a recursion.
        time: ``"any"`` allows steps to be combined in any order, as in a parallel scan or a
            convolution.
    """

    storage: str = "fp32"
    accumulator: str = ""
    rounding: str = "nearest"
    subnormals: str = "keep"
    overflow: str = "inf"
    compare: str = "any"
    function_ulps: float = 1.0
    state: str = ""
    recompute: bool = False
    time: str = "sequential"

    def __post_init__(self) -> None:
        if self.integer:
            for own in dataclasses.fields(self)[1:]:
                if getattr(self, own.name) != own.default:
                    raise UsageError(f"int has no {own.name}: the model's step says all there is")
            return
        if not self.accumulator:
            object.__setattr__(self, "accumulator", "fp64" if self.storage == "fp64" else "fp32")
        for field, values in _CHOICES.items():
            if getattr(self, field) not in values:
                raise unknown(field, getattr(self, field), values)
        if not isinstance(self.function_ulps, (int, float)) or not 0 <= self.function_ulps <= 1e6:
            raise UsageError(f"function_ulps is from 0 to 1e6, not {self.function_ulps!r}")
        if not isinstance(self.recompute, bool):
            raise UsageError(f"recompute is true or false, not {self.recompute!r}")
        if self.state == self.storage:
            object.__setattr__(self, "state", "")
        if self.state and self.state not in FORMATS:
            raise unknown("state", self.state, FORMATS)
        if self.state and self.state_format.dtype.itemsize <= self.dtype.itemsize:
            raise UsageError(f"state={self.state} is no wider than the storage, {self.storage}")

    @classmethod
    def named(cls, name: str | Numerics) -> Numerics:
        """Look a profile up. Fields may follow its name: ``"fp16,rounding=stochastic"``."""
        if isinstance(name, Numerics):
            return name
        base, *changes = (part.strip() for part in str(name).split(","))
        if base not in PROFILES:
            raise unknown("numerics", base, PROFILES)
        fields: dict[str, Any] = dataclasses.asdict(PROFILES[base])
        for change in changes:
            field, _, value = (part.strip() for part in change.partition("="))
            if field not in fields:
                raise unknown("Numerics field", field, fields)
            number = field == "function_ulps" and value.replace(".", "", 1).isdecimal()
            truth = {"true": True, "false": False} if field == "recompute" else {}
            fields[field] = float(value) if number else truth.get(value.lower(), value)
        found = cls(**fields)
        vars(found)["_called"] = ",".join([base, *changes])
        return found

    @property
    def called(self) -> str:
        """What reports call it: as it was declared, and by a device's name only if that was."""
        return vars(self).get("_called") or (self.name if self.integer else self._spelt_out)

    @property
    def name(self) -> str:
        """The text that :meth:`named` turns back into this record."""
        for name, profile in PROFILES.items():
            if profile == self:
                return name
        return self._spelt_out

    @property
    def _spelt_out(self) -> str:
        plain = dataclasses.asdict(PROFILES[self.storage])
        changes = [f"{k}={v}" for k, v in dataclasses.asdict(self).items() if v != plain[k]]
        return ",".join([self.storage, *changes]).lower()

    @property
    def integer(self) -> bool:
        return self.storage == INT.name

    @property
    def format(self) -> Format:
        return INT if self.integer else FORMATS[self.storage]

    @property
    def state_format(self) -> Format:
        """The format of the states, and the narrowest that an operation rounds to."""
        return FORMATS[self.state] if self.state else self.format

    @property
    def dtype(self) -> np.dtype[Any]:
        """The NumPy type of the storage format."""
        return self.format.dtype


PROFILES: dict[str, Numerics] = {
    **{name: Numerics(name) for name in FORMATS},
    "ipu-fp32": Numerics("fp32", subnormals="flush"),
    "ipu-fp16": Numerics("fp16", overflow="saturate"),
    "ipu-fp16-nan": Numerics("fp16", overflow="nan"),
    "ipu-fp16-stochastic": Numerics("fp16", rounding="stochastic", overflow="saturate"),
    "int": Numerics("int"),
}
