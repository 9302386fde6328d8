"""The machine that is emulated: its tiles, its element types and its floating point."""

from __future__ import annotations

import dataclasses
import numbers
from typing import Any

import numpy as np

from ipu_emulator.errors import GraphError

#: Poplar's element types, by the names they have in C++.
DTYPES: dict[str, np.dtype[Any]] = {
    name: np.dtype(code)
    for name, code in {
        "float": "f4",
        "half": "f2",
        "int": "i4",
        "unsigned": "u4",
        "short": "i2",
        "unsigned short": "u2",
        "signed char": "i1",
        "char": "i1",
        "unsigned char": "u1",
        "long long": "i8",
        "unsigned long long": "u8",
        "bool": "?",
    }.items()
}
_NAMES = {dtype: name for name, dtype in DTYPES.items()}


def type_name(spec: Any) -> str:
    """The Poplar type that a C++ name or a NumPy dtype stands for."""
    if isinstance(spec, str) and (spec in DTYPES or spec == "unsigned int"):
        return "unsigned" if spec == "unsigned int" else spec
    try:
        return _NAMES[np.dtype(spec).newbyteorder("=")]
    except (KeyError, TypeError):
        raise GraphError(
            f"the IPU has no element type {spec!s}; it has {', '.join(DTYPES)}", check="type"
        ) from None


def whole(value: Any, what: str, low: int, high: int) -> int:
    """Return ``value`` if it is an integer from ``low`` to ``high``."""
    if not isinstance(value, numbers.Integral) or not low <= int(value) <= high:
        raise GraphError(f"{what} must be an integer from {low} to {high}, not {value!r}")
    return int(value)


@dataclasses.dataclass(frozen=True)
class Target:
    """One to sixteen IPUs. The defaults describe one Mk2 (GC200)."""

    num_ipus: int = 1
    tiles_per_ipu: int = 1472
    workers: int = 6
    bytes_per_tile: int = 624 * 1024

    def __post_init__(self) -> None:
        limits = {"num_ipus": 16, "tiles_per_ipu": 4096, "workers": 8, "bytes_per_tile": 2**30}
        for name, limit in limits.items():
            object.__setattr__(self, name, whole(getattr(self, name), name, 1, limit))

    @property
    def num_tiles(self) -> int:
        return self.num_ipus * self.tiles_per_ipu


OVERFLOWS = ("saturate", "nan", "inf")
_CHOICES = {
    "overflow": OVERFLOWS,
    "rounding": ("nearest", "stochastic"),
    "subnormals": ("flush", "keep"),
}


@dataclasses.dataclass(frozen=True)
class FloatingPoint:
    """How the tiles round. No setting fuses a multiplication with an addition.

    Attributes:
        overflow: what a result too large for ``half`` becomes. The hardware never gives ``"inf"``.
        rounding: how results are rounded to ``half``. ``float`` always rounds to nearest.
        subnormals: what happens to ``float`` subnormals. Those of ``half`` are always kept.
    """

    overflow: str = "saturate"
    rounding: str = "nearest"
    subnormals: str = "flush"

    def __post_init__(self) -> None:
        for name, values in _CHOICES.items():
            if getattr(self, name) not in values:
                raise GraphError(f"{name} is one of {values}, not {getattr(self, name)!r}")

    @classmethod
    def named(cls, name: str | FloatingPoint) -> FloatingPoint:
        if isinstance(name, FloatingPoint):
            return name
        if name not in _PROFILES:
            raise GraphError(
                f"unknown floating-point profile {name!r}; choose from {', '.join(_PROFILES)}"
            )
        return _PROFILES[name]


_PROFILES = {
    **dict.fromkeys(("ipu", "ipu-fp32", "ipu-fp16"), FloatingPoint()),
    "ipu-fp16-nan": FloatingPoint(overflow="nan"),
    "ipu-fp16-stochastic": FloatingPoint(rounding="stochastic"),
    **dict.fromkeys(("ieee", "fp32", "fp16"), FloatingPoint(overflow="inf", subnormals="keep")),
}
