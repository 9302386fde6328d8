"""Running a layer's graph on the emulator, the SDK's IPUModel or hardware."""

from __future__ import annotations

import contextlib
import contextvars
import dataclasses
import importlib
import math
import threading
import zlib
from pathlib import Path
from typing import Any, Iterator, Sequence, TypeVar

import numpy as np

import ipu_emulator as ipu
from ipu_emulator.checks import allowed
from ipu_emulator.compiler import toolchain
from ipu_impl.call import Call
from ipu_impl.lanes import Layout
from ipu_impl.layer import build
from snnref.spec import Numerics, Unavailable, Unsupported, UsageError
from snnref.spec.vocabulary import unknown

AnyCall = TypeVar("AnyCall", bound=Layout)

PLACES = ("emulator", "ipumodel", "ipu")

#: From this many neuron-steps a call, compiling the switches in pays on the emulator too.
SPECIALISE_FROM = 1 << 20


@dataclasses.dataclass(frozen=True)
class Options:
    """Where and how a graph runs. See :func:`options`."""

    place: str = "emulator"
    half: str | Numerics | None = None
    single: str | Numerics | None = None
    checks: bool = False
    seed: int = 0
    allow: tuple[str, ...] = ()

    def __post_init__(self) -> None:
        if self.place not in PLACES:
            raise unknown("place", self.place, PLACES)
        try:
            object.__setattr__(self, "allow", tuple(sorted(allowed(self.allow))))
        except ipu.GraphError as error:
            raise UsageError(str(error)) from None
        for dtype, storage in (("half", "fp16"), ("float", "fp32")):
            if self.numerics(dtype).storage != storage:
                raise UsageError(f"{self.numerics(dtype).name} is not a profile of {storage}")

    @classmethod
    def to_judge(cls, place: str, numerics: Numerics, x: np.ndarray, allow: Any = ()) -> Options:
        """Checks on. Each case has its own random bits, and the same ones when it is replayed."""
        seed = zlib.crc32(x.tobytes()) if numerics.rounding == "stochastic" else 0
        half, single = (numerics, None) if numerics.storage == "fp16" else (None, numerics)
        return cls(place, half, single, checks=True, seed=seed, allow=allow)

    def numerics(self, dtype: str) -> Numerics:
        chosen, plain = (self.half, "fp16") if dtype == "half" else (self.single, "fp32")
        return Numerics.named(chosen or own_profiles(self.place)[plain])


def own_profiles(place: str) -> dict[str, str]:
    """What plain fp32 and fp16 are in each place. IPUModel computes as its host does."""
    return {name: name if place == "ipumodel" else f"ipu-{name}" for name in ("fp32", "fp16")}


_DEFAULT = Options()
_current = contextvars.ContextVar("ipu_impl.options", default=_DEFAULT)


def current() -> Options:
    return _current.get()


@contextlib.contextmanager
def options(**changes: Any) -> Iterator[None]:
    """Choose where and how the modules run inside a ``with`` block.

    A backward pass keeps the options of its forward pass. Inside a PopTorch model, PopTorch's own
    options apply instead.

    Args:
        place: ``"emulator"`` (the default), ``"ipumodel"`` or ``"ipu"``.
        half: the profile of float16 layers, such as ``"ipu-fp16-nan"`` or
            ``"ipu-fp16-stochastic"``. The default saturates and rounds to nearest.
        single: the profile of float32 layers. The default flushes subnormals.
        checks: whether the emulator checks every load and store. The default is ``False``.
        seed: the seed of stochastic rounding.
        allow: the names of single checks of the emulator's to turn off.
    """
    token = _current.set(dataclasses.replace(current(), **changes))
    try:
        yield
    finally:
        _current.reset(token)


def floating_point(numerics: Numerics) -> ipu.FloatingPoint:
    """The tiles' settings that honour ``numerics``."""
    if numerics.storage not in ("fp32", "fp16"):
        raise Unsupported(f"the IPU stores float and half, not {numerics.storage}")
    if numerics.state:
        raise Unsupported(f"the codelets keep states in {numerics.storage}, like the rest")
    if numerics.accumulator == "fp64":
        raise Unsupported("the IPU accumulates in float, not fp64")
    if numerics.function_ulps < 1:
        raise Unsupported("exp on the tiles is not promised to better than 1 ulp")
    if numerics.storage == "fp32":
        if numerics.overflow != "inf":
            raise Unsupported("float overflows to infinity on the IPU")
        return ipu.FloatingPoint.named("ipu" if numerics.subnormals == "flush" else "ieee")
    subnormals = "keep" if numerics.overflow == "inf" else "flush"  # float's, as on the hardware
    return ipu.FloatingPoint(numerics.overflow, numerics.rounding, subnormals)


@contextlib.contextmanager
def _emulator() -> Iterator[None]:
    try:
        yield
    except ipu.Unavailable as error:
        raise Unavailable(str(error)) from None


@contextlib.contextmanager
def _sdk() -> Iterator[Any]:
    sdk = importlib.import_module("ipu_emulator.sdk")
    try:
        yield sdk
    except (sdk.Unavailable, ipu.Unavailable) as error:
        raise Unavailable(str(error)) from None
    except sdk.Unsupported as error:
        raise Unsupported(str(error)) from None


def where(place: str) -> str:
    """Describe a place for reports. Raises ``Unavailable`` if this machine lacks it."""
    if place == "emulator":
        with _emulator():
            toolchain.tenancy()
        return "built-in emulator of one Mk2 IPU, on the host"
    with _sdk() as sdk:
        return str(sdk.where(place))


def start(
    graph: ipu.Graph,
    program: ipu.Program | list[ipu.Program],
    numerics: Numerics,
    options: Options,
    shared: bool = False,
) -> Any:
    """An engine for a graph, in the place that ``options`` names and no other.

    ``shared`` engines take turns on one device, and so keep no state between runs.
    """
    settings: dict[str, Any] = {"floating_point": floating_point(numerics), "seed": options.seed}
    if options.place == "emulator":
        with _emulator():
            return ipu.Engine(
                graph, program, checks=options.checks, allow=options.allow, **settings
            )
    with _sdk() as sdk:
        return sdk.Engine(graph, program, options.place, shared=shared, **settings)


def suited(call: AnyCall, options: Options) -> AnyCall:
    """The call, changed to share one compile with all others if it is small and emulated."""
    small = options.place == "emulator" and math.prod(call.shape) < SPECIALISE_FROM
    if isinstance(call, Call) and small:
        return dataclasses.replace(call, specialised=False)
    return call


class Runner:
    """One call's graph, compiled and loaded. Call it with the inputs as arrays, by name.

    ``flags`` go to the compiler, for every file of codelets.
    """

    def __init__(
        self,
        call: Layout,
        options: Options | None = None,
        target: ipu.Target | None = None,
        folder: Path | None = None,
        flags: Sequence[str] = (),
    ) -> None:
        options = options or Options()
        built = build(call, target, folder)
        built.graph.codelets[:] = [file.with_flags(*flags) for file in built.graph.codelets]
        self.call = call
        self.bytes = sum(v.size * (2 if v.type == "half" else 4) for v in built.graph.variables)
        numerics = options.numerics(call.dtype)
        self.engine = start(built.graph, built.program, numerics, options, shared=True)
        self._lock = threading.Lock()

    def __call__(self, /, **arrays: np.ndarray) -> dict[str, np.ndarray]:
        shapes = {name: np.shape(array) for name, array in arrays.items()}
        if shapes != self.call.given:
            raise UsageError(f"this graph takes {self.call.given}, not {shapes}")
        with self._lock:
            for name, array in arrays.items():
                self.engine.write(name, array)
            self.engine.run()
            return {name: self.engine.read(name) for name in self.call.outputs}


_MOST_RUNNERS, _MOST_BYTES = 128, 3 << 30
_runners: dict[tuple[Layout, Options], Runner] = {}  # the least recently used first
_runners_lock = threading.Lock()


def runner(call: Layout, options: Options) -> Runner:
    """A runner from a cache of those used last, which is bounded in number and in memory."""
    with _runners_lock:
        found = _runners.pop((call, options), None)
        if found is None:
            found = Runner(suited(call, options), options)
            while len(_runners) >= _MOST_RUNNERS or (
                _runners and found.bytes + sum(r.bytes for r in _runners.values()) > _MOST_BYTES
            ):
                del _runners[next(iter(_runners))]
        _runners[call, options] = found
        return found
