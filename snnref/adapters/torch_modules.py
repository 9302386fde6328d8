"""Running a user's own torch module, compiled or not, and leaving it as it was."""

from __future__ import annotations

import contextlib
import copy
import functools
import inspect
import sys
from typing import Any, Iterator

#: What the frameworks call the method that returns a module to rest.
_RESETS = ("reset", "reset_state", "reset_states", "reset_mem")


def uncompiled(module: Any) -> Any:
    """The module inside ``torch.compile``'s wrapper, which hides the names of its arguments."""
    return getattr(module, "_modules", {}).get("_orig_mod", module)


def owner(module: Any, path: str) -> tuple[Any, str]:
    *parents, attribute = path.split(".")
    find = functools.reduce(lambda o, name: getattr(o, name, None), parents, uncompiled(module))
    return find, attribute


@contextlib.contextmanager
def always_compiled() -> Iterator[None]:
    """After a few shapes, torch would stop compiling and run the plain function."""
    config = sys.modules.get("torch._dynamo.config")
    limits = [f"{a}{b}_limit" for a in ("", "accumulated_") for b in ("cache_size", "recompile")]
    wanted = {**dict.fromkeys(limits, 1 << 30), "suppress_errors": False}
    before = {name: getattr(config, name) for name in wanted if hasattr(config, name)}
    try:
        for name in before:
            setattr(config, name, wanted[name])
        yield
    finally:
        for name, value in before.items():
            setattr(config, name, value)


class Borrowed:
    """Lends a module a copy of its attributes for each run.

    A copy of the module itself would lose what was compiled or bound to it. A module that has a
    reset method keeps its state from one run to the next of the same kind, and is reset as its
    user would reset it.
    """

    def __init__(self, module: Any) -> None:
        self.module = module
        self.kind: Any = None
        self.kept: list[dict[str, Any]] = []

    @contextlib.contextmanager
    def for_run(self, kind: Any) -> Iterator[Any]:
        if any(hasattr(part, "_c") for part in self.module.modules()):
            yield copy.deepcopy(self.module)  # TorchScript holds its attributes in C++
            return
        parts = [part for part in self.module.modules() if uncompiled(part) is part]
        own = [vars(part) for part in parts]
        resets = (getattr(uncompiled(self.module), name, None) for name in _RESETS)
        reset = next(filter(_takes_nothing, resets), None)
        again, self.kind = reset and kind == self.kind, None
        same = {id(part): part for part in self.module.modules()}
        try:
            _install(parts, self.kept if again else copy.deepcopy(own, same))
            if again and reset:
                reset()
            yield self.module
            self.kind, self.kept = kind, [vars(part) for part in parts]
        finally:
            _install(parts, own)


def _install(parts: list[Any], attributes: list[dict[str, Any]]) -> None:
    for part, own in zip(parts, attributes):
        object.__setattr__(part, "__dict__", own)


def _takes_nothing(method: Any) -> bool:
    if not inspect.ismethod(method):
        return False
    return all(
        own.default is not own.empty for own in inspect.signature(method).parameters.values()
    )
