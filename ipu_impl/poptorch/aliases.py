"""``poptorch`` and ``ipu_impl.poptorch`` name one package, and so its modules are loaded once."""

from __future__ import annotations

import importlib
import importlib.util
import sys
from importlib.machinery import ModuleSpec
from pathlib import Path
from types import ModuleType
from typing import Any

HERE = Path(__file__).resolve().parent


def installed() -> bool:
    """Whether ``import poptorch`` gives anything but the stand-in."""
    module = sys.modules.get("poptorch")
    if module is None:
        spec = importlib.util.find_spec("poptorch")
        origin = spec.origin if spec else None  # a bare folder of that name has none
    else:
        origin = getattr(module, "__file__", None) or "a module with no file"
    return origin is not None and HERE not in Path(origin).resolve().parents


class _Aliases:
    """Imports a module of an aliased package under the package's own name."""

    def find_spec(self, name: str, path: Any = None, target: Any = None) -> ModuleSpec | None:
        if name == "ipu_impl.poptorch.__main__":
            return importlib.util.spec_from_file_location(name, HERE / "__main__.py")
        for package in ("poptorch", "ipu_impl.poptorch"):
            if name.startswith(f"{package}."):
                own = getattr(sys.modules.get(package), "__name__", package) + name[len(package) :]
                if own != name and (own in sys.modules or importlib.util.find_spec(own)):
                    return ModuleSpec(name, self, loader_state=own)  # type: ignore[arg-type]
        return None

    def create_module(self, spec: ModuleSpec) -> None:
        return None

    def exec_module(self, module: ModuleType) -> None:
        assert module.__spec__ is not None
        sys.modules[module.__name__] = importlib.import_module(module.__spec__.loader_state)


sys.meta_path.insert(0, _Aliases())
