"""Who is recording the modules instead of running them: PopTorch, its stand-in or torch.compile."""

from __future__ import annotations

import contextlib
import contextvars
import functools
import sys
from typing import Any, Callable, Dict, Iterator, Tuple, TypeVar, cast

import torch

#: What each attribute that a trace has assigned held before, by its owner and its name.
_Undo = Dict[Tuple[Any, str], Any]
_Function = TypeVar("_Function", bound=Callable[..., Any])

_stand_in: contextvars.ContextVar[_Undo | None] = contextvars.ContextVar("undo", default=None)
_real_undo: _Undo = {}

#: Whether a layer can be one of torch.compile's operators. That takes torch 2.4.
HAS_CUSTOM_OPS = hasattr(torch.library, "custom_op")


def compiling() -> bool:
    """Whether torch.compile is recording, and takes a layer as an operator."""
    return HAS_CUSTOM_OPS and torch.compiler.is_dynamo_compiling()


def real() -> bool:
    """Whether the real PopTorch is recording a model."""
    poptorch = sys.modules.get("poptorch")
    if poptorch is None or poptorch.__name__ != "poptorch":
        return False
    return bool(poptorch.isRunningOnIpu())


def poptorch() -> bool:
    """Whether PopTorch or its stand-in is recording. The modules treat the two alike."""
    return not compiling() and (_stand_in.get() is not None or real())


def active() -> bool:
    """Whether tensors' values cannot be read."""
    return compiling() or poptorch()


@contextlib.contextmanager
def standing_in() -> Iterator[None]:
    """One pass of the stand-in through a model."""
    undo: _Undo = {}
    token = _stand_in.set(undo)
    try:
        yield
    finally:
        _stand_in.reset(token)
        _restore(undo)


def assign(owner: Any, name: str, value: Any) -> None:
    """Set an attribute; in a PopTorch trace, only until its end, when its tensors die."""
    if poptorch():
        undo = _stand_in.get()
        if undo is None:
            undo = _real_undo
            _restore_after_each_trace(sys.modules["poptorch"])
        undo.setdefault((owner, name), getattr(owner, name))
    setattr(owner, name, value)


def _restore(undo: _Undo) -> None:
    while undo:
        (owner, name), value = undo.popitem()
        setattr(owner, name, value)


@functools.lru_cache(maxsize=None)
def _restore_after_each_trace(poptorch: Any) -> None:
    if hasattr(poptorch, "registerPostCompileHook"):
        poptorch.registerPostCompileHook(lambda: _restore(_real_undo))


def uncompiled(function: _Function) -> _Function:
    """Keep torch.compile out of a function, without the seconds that importing it takes."""
    disabled: list[Callable[..., Any]] = []

    @functools.wraps(function)
    def call(*args: Any, **kwargs: Any) -> Any:
        if "torch._dynamo" not in sys.modules:
            return function(*args, **kwargs)
        if not disabled:
            disabled.append(torch._dynamo.disable(function))
        return disabled[0](*args, **kwargs)

    return cast(_Function, call)
