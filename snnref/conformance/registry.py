"""Finding a backend by its name, its module or its file."""

from __future__ import annotations

import hashlib
import importlib
import importlib.metadata
import importlib.util
import os
import sys
from pathlib import Path
from types import ModuleType
from typing import Any, Callable

from snnref import _entry_points
from snnref.models import preset
from snnref.spec import UsageError

GROUP = "snnref.backends"
DEFAULT = ("numba", "emulator")


def installed() -> dict[str, importlib.metadata.EntryPoint]:
    return _entry_points.installed(GROUP)


def expand(name: str) -> list[str]:
    """A framework's name stands for all its backends: ``norse`` for ``norse.LIFCell`` and so on."""
    return [known for known in installed() if known.startswith(f"{name}.")] or [name]


def load(name: str) -> Callable[..., Any]:
    """``name`` is an entry point, ``module:function`` or ``file.py:function``."""
    if ":" in name or name.endswith(".py"):
        return _attribute(name)
    return _entry_points.load(GROUP, name, "backend", ["module:function", "file.py:function"])


def neuron(name: str) -> Any:
    """``name`` is a preset, ``module:model`` or ``file.py:model``."""
    return preset(_attribute(name) if ":" in name or name.endswith(".py") else name)


def source_file(name: str) -> Path | None:
    source = name.rpartition(":")[0]
    return Path(source) if source.endswith(".py") else None


def _attribute(name: str) -> Any:
    source, _, attribute = name.rpartition(":")
    if name.endswith(".py"):
        raise UsageError(f"name the function too: {name}:FUNCTION")
    try:
        found: Any = _from_file(Path(source)) if source.endswith(".py") else _from_module(source)
    except (Exception, SystemExit) as error:
        raise UsageError(f"cannot import {source}: {type(error).__name__}: {error}") from None
    for part in attribute.split("."):
        if not hasattr(found, part):
            raise UsageError(f"{source} has no function {attribute!r}")
        found = getattr(found, part)
    return found


def _from_module(name: str) -> ModuleType:
    if os.getcwd() not in sys.path:  # as `python -m` would
        sys.path.append(os.getcwd())
    return importlib.import_module(name)


def _from_file(path: Path) -> ModuleType:
    path = path.resolve()
    name = f"snnref_backend_{hashlib.sha256(os.fsencode(path)).hexdigest()[:12]}"
    spec = importlib.util.spec_from_file_location(name, path)
    assert spec is not None and spec.loader is not None
    if str(path.parent) not in sys.path:  # so that it can import the files beside it
        sys.path.append(str(path.parent))
    module = sys.modules[name] = importlib.util.module_from_spec(spec)
    spec.loader.exec_module(module)
    return module
