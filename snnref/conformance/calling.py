"""Calling a backend function in this process, and telling its faults from the machine's."""

from __future__ import annotations

import dataclasses
import errno
import inspect
import traceback
from typing import Any, Callable, Mapping, NamedTuple

import numpy as np

from snnref.conformance import memory, registry
from snnref.spec.backend import Traits
from snnref.spec.errors import Breach, Unavailable, Unsupported, UsageError
from snnref.spec.signature import Signature, real_array

_MACHINE_ERRORS = ("ENOMEM", "ENOSPC", "EDQUOT", "EROFS", "EACCES", "EPERM", "EMFILE", "ENFILE")
_ONE_NUMBER = (float, "float", int, "int")
_OUT_OF_MEMORY = ("can't allocate memory", "out of memory", "resource_exhausted")


class Argument(NamedTuple):
    """``name`` is ``"**"`` for a function that takes any."""

    name: str
    required: bool
    is_float: bool


@dataclasses.dataclass(frozen=True)
class Call:
    """Attributes:
    arrays: the inputs, in the kernel's order of axes. ``values`` are its other arguments.
    earlier: other inputs for a call that comes first, if there is to be one.
    """

    arrays: dict[str, np.ndarray]
    values: dict[str, Any]
    memory: str
    strict: bool
    earlier: dict[str, np.ndarray] | None


class Here:
    """A backend in this process."""

    def __init__(self, backend: str | Callable[..., Any], name: str) -> None:
        self.function = registry.load(backend) if isinstance(backend, str) else backend
        self.name = name
        self.traits: Traits = getattr(self.function, "snnref_traits", Traits())

    def where(self, neuron: Any) -> str:
        where = self.traits.where
        if isinstance(where, str):
            return where
        return where(neuron=neuron) if "neuron" in inspect.signature(where).parameters else where()

    def arguments(self, names: Signature | None) -> list[Argument]:
        """An adapter's arguments depend on the neuron's names."""
        adapted = getattr(self.function, "snnref_arguments", None)
        try:
            found = adapted(names) if adapted and names else inspect.signature(self.function)
        except UsageError:
            raise
        except (TypeError, ValueError):
            raise UsageError(f"the backend {self.name} is not a Python function") from None
        arguments = []
        for name, parameter in found.parameters.items():
            required = parameter.default is parameter.empty
            if parameter.kind is parameter.VAR_KEYWORD:
                arguments.append(Argument("**", False, False))
            elif parameter.kind is parameter.POSITIONAL_ONLY and required:
                raise UsageError(f"{self.name} must take {name} by keyword")
            elif parameter.kind not in (parameter.VAR_POSITIONAL, parameter.POSITIONAL_ONLY):
                arguments.append(Argument(name, required, parameter.annotation in _ONE_NUMBER))
        return arguments

    def invoke(self, call: Call) -> dict[str, np.ndarray]:
        """Copies of what the backend returns. Raises ``Unsupported`` or ``Breach``."""
        held = self._once(call, call.earlier) if call.earlier else {}
        copies = {name: array.tobytes() for name, array in held.items()}
        outputs = self._once(call, call.arrays)
        for name, array in held.items() if call.strict else ():
            if array.tobytes() != copies[name]:
                raise Breach("was changed by the next call: the backend reuses its memory", name)
        return {name: array.copy() for name, array in outputs.items()}

    def close(self) -> None:
        """There is nothing to let go of."""

    def _once(self, call: Call, arrays: Mapping[str, np.ndarray]) -> dict[str, np.ndarray]:
        placed = {name: memory.Placed(array, call.memory) for name, array in arrays.items()}
        try:
            with np.errstate(all="ignore"):
                returned = self.function(**{k: p.view for k, p in placed.items()}, **call.values)
        except (Unsupported, UsageError, Breach):
            raise
        except (Exception, SystemExit) as error:
            raise _blamed(error) from error
        for name, own in placed.items():
            if own.overrun:
                raise Breach(f"the backend wrote past an end of its input {name}")
            if call.strict and own.changed:
                raise Breach(f"the backend changed its input {name}")
        if not isinstance(returned, Mapping):
            raise UsageError(
                f"{self.name} must return a dict such as {{'spikes': ..., 'v': ...}}, "
                f"not {type(returned).__name__}"
            )
        outputs = {str(k): real_array(k, v) for k, v in returned.items() if v is not None}
        for array in outputs.values():
            memory.probe_heap(array)
        return outputs


def _blamed(error: BaseException) -> Exception:
    """The kernel's fault, unless the machine let it down."""
    frames = traceback.extract_tb(error.__traceback__)[1:]
    place = f" (at {frames[-1].filename}:{frames[-1].lineno})" if frames else ""
    if type(error).__name__ == "CodeletError":  # it names the codelet's own line
        place = ""
    what = f"{type(error).__name__}: {error}{place}"
    cause: BaseException | None = error
    while cause is not None:
        if (
            isinstance(cause, MemoryError)
            or type(cause).__name__ == "Unavailable"  # the emulator's, which we do not import
            or (isinstance(cause, ImportError) and cause is error)
            or (
                isinstance(cause, OSError)
                and errno.errorcode.get(cause.errno or 0, "") in _MACHINE_ERRORS
            )
            or any(words in str(cause).lower() for words in _OUT_OF_MEMORY)
        ):
            return Unavailable(
                f"this machine could not run the backend, so there is no verdict: {what}"
            )
        cause = cause.__cause__ or cause.__context__
    return Breach(f"the backend raised {what}")
