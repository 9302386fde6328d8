"""The pass that is under way, and the hooks that PopTorch puts on a model while it traces."""

from __future__ import annotations

import contextvars
import functools
from typing import TYPE_CHECKING, Any

from torch import nn

if TYPE_CHECKING:
    from ipu_impl.poptorch.tracing import Pass

current: contextvars.ContextVar[Pass | None] = contextvars.ContextVar("pass", default=None)


def isRunningOnIpu() -> bool:
    """True inside a wrapped model, so that a script takes the branch that an IPU would."""
    return current.get() is not None


isDispatchTracing = isRunningOnIpu


class NameScopeHook:
    """Hooks every submodule, as PopTorch does to name its operations. Here only that shows."""

    def __init__(self, model: nn.Module) -> None:
        self._handles = []
        for module in list(model.modules())[1:]:
            self._handles.append(module.register_forward_pre_hook(functools.partial(self._scope)))
            self._handles.append(module.register_forward_hook(self._scope))

    def _scope(self, *arguments: Any) -> None:
        """The stand-in's operations have no names."""

    def remove(self) -> None:
        for handle in self._handles:
            handle.remove()
