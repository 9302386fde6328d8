"""The released names of the modules that have moved into a package."""

import importlib
import sys

from ipu_emulator import profiling
from ipu_emulator.execution import counting

HOMES = {
    "graph": ("program", "runs", "target", "tensor"),
    "planning": ("binding", "mapping", "plan"),
    "profiling": ("exchange",),
    "execution": ("diagnosis", "engine", "image", "memory", "vertex", "worker"),
}


def keep_names() -> None:
    """Make ``ipu_emulator.tensor`` the very module ``ipu_emulator.graph.tensor``, and so on."""
    for home, names in HOMES.items():
        for name in names:
            module = importlib.import_module(f"ipu_emulator.{home}.{name}")
            sys.modules[f"ipu_emulator.{name}"] = module
            setattr(sys.modules["ipu_emulator"], name, module)
    vars(profiling)["profile"] = counting.profile
