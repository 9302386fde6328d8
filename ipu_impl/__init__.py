"""Spiking layers on IPU tiles: graphs that wire the codelets, and snnTorch's API on top of them.

``import ipu_impl as snn`` stands in for ``import snntorch as snn``. Names load on first use, so
the graphs and backends work without torch.
"""

from __future__ import annotations

import importlib
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from ipu_impl import functional, spikegen, surrogate, utils
    from ipu_impl.generated.module import Neurons
    from ipu_impl.graded import GradedSpikes
    from ipu_impl.modules import Leaky, RLeaky, RSynaptic, Synaptic
    from ipu_impl.running import options
    from ipu_impl.vertex import vertex_backend

__all__ = [
    "Leaky",
    "RLeaky",
    "RSynaptic",
    "Synaptic",
    "GradedSpikes",
    "Neurons",
    "functional",
    "options",
    "spikegen",
    "surrogate",
    "utils",
    "vertex_backend",
]

_SUBMODULES = ("functional", "poptorch", "spikegen", "surrogate", "utils")
_HOMES = {
    "GradedSpikes": "graded",
    "Neurons": "generated.module",
    "options": "running",
    "vertex_backend": "vertex",
}


def __getattr__(name: str) -> Any:
    if name not in (*__all__, *_SUBMODULES):
        raise AttributeError(f"ipu_impl has no {name!r}; it covers {', '.join(__all__)}")
    home = name if name in _SUBMODULES else _HOMES.get(name, "modules")
    try:
        module = importlib.import_module(f"ipu_impl.{home}")
    except ModuleNotFoundError as error:
        if error.name != "torch":
            raise
        hint = f"ipu_impl.{name} needs PyTorch: pip install torch"
        raise ModuleNotFoundError(hint, name="torch") from None
    return module if name in _SUBMODULES else getattr(module, name)


def __dir__() -> list[str]:
    return sorted({*globals(), *__all__})
