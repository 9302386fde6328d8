"""Any torch function or module as a backend. torch is imported only when the backend runs."""

from __future__ import annotations

import contextlib
import functools
import importlib
import importlib.metadata
from typing import Any, Callable, Mapping, Sequence

import numpy as np

from snnref.adapters import arguments
from snnref.adapters.arguments import Arguments
from snnref.adapters.torch_modules import Borrowed, always_compiled, owner, uncompiled
from snnref.spec import Numerics, Unavailable, UsageError
from snnref.spec.backend import Accepts
from snnref.spec.errors import Breach

Tensor = Any
#: The elements after an input that show a write past its end.
_GUARD = 64


def from_torch(
    function: Callable[..., Any],
    *,
    per: str | None = None,
    device: Any = "cpu",
    outputs: Sequence[str] = (),
    attributes: Mapping[str, str] | None = None,
    gradients: bool | Sequence[str] = True,
    stateful: bool = False,
    autocast: Any = False,
    **traits: Any,
) -> Callable[..., Any]:
    """Wrap a torch function or module as a backend, with gradients from autograd.

    The first argument of ``function`` is x. Its others are named as a backend's are. A step also
    names its states as the neuron does (``mem``, ``syn``, ``spk`` and ``z`` will do too), or takes
    one ``state`` object, which starts as ``None``. It returns a dict, a tensor of spikes, or a
    tuple of the spikes and then the states in the order of its arguments.

    A compiled function runs compiled on every case. A module is left as it was: each run has a
    copy of its attributes, in the dtype under test. Between runs of one shape, a module that has a
    ``reset`` method is reset by that instead.

    Args:
        per: ``"step"`` (x is [B, N]) or ``"sequence"`` ([T, B, N]). The default is ``"step"``
            if a state is named.
        device: where the tensors go.
        outputs: the names of a returned tuple's items, if not the spikes and the states.
        attributes: a module's attribute for each parameter to set and each state to read, such as
            ``{"beta": "beta", "v": "mem"}``.
        gradients: the inputs to differentiate: ``True`` for all, ``False`` for none.
            One that autograd never reaches has a gradient of zero, and is judged so.
        stateful: a module that keeps its state between sequences is also run in chunks.
        autocast: run under ``torch.autocast``, and leave a module's own dtypes alone. ``True``
            casts to the format under test; a torch dtype casts to that.
        **traits: as for :func:`snnref.backend`. ``strict`` is true unless it is given.
    """
    is_module, attributes = hasattr(function, "named_parameters"), attributes or {}
    for attribute in attributes.values():
        if not is_module or not hasattr(*owner(function, attribute)):
            raise UsageError(f"attributes names {attribute!r}, which the module does not have")
    plain = uncompiled(function)
    parameters = arguments.after_x(plain.forward if is_module else plain)
    said = arguments.Wrapped(parameters, per, outputs, gradients, tuple(attributes), stateful)
    defaults = {
        "where": functools.partial(where, device),
        "profiles": arguments.AUTOGRAD_SUMS if arguments.sums_gradients(said) else {},
    }
    adapter = _Adapter(
        function, Borrowed(function) if is_module else None, attributes, device, autocast
    )
    name = getattr(plain, "__name__", type(plain).__name__)
    return arguments.as_backend(name, said, adapter.run, {**defaults, **traits})


def where(device: Any = "cpu", package: str = "") -> str:
    """Describe the place, or say what to install."""
    for name in filter(None, ("torch", package)):
        try:
            importlib.import_module(name)
        except Exception as error:  # a broken install raises all kinds
            wanted = name.partition(".")[0]
            raise Unavailable(
                f"{wanted} cannot be imported ({error}): pip install {wanted}"
            ) from None
    import torch

    try:
        torch.zeros(1, device=device)
    except (RuntimeError, AssertionError, ImportError) as error:
        raise Unavailable(
            f"torch cannot use the device {device}: {error}".splitlines()[0]
        ) from None
    framework = package.partition(".")[0]
    prefix = f"{framework} {importlib.metadata.version(framework)}, " if package else ""
    return f"{prefix}torch {torch.__version__}, on {device}"


class _Placed:
    """A tensor with an array's strides and alignment, in memory that is watched."""

    def __init__(self, array: np.ndarray, dtype: Any, device: Any) -> None:
        import torch

        strides = [step // array.itemsize for step in array.strides]
        span = 1 + sum((size - 1) * step for size, step in zip(array.shape, strides))
        offset = array.ctypes.data % 64 // array.itemsize
        flat = np.lib.stride_tricks.as_strided(array, (span,), (array.itemsize,))
        padded = np.pad(flat.view(f"i{array.itemsize}"), (offset, _GUARD), constant_values=-1)
        self.before = torch.from_numpy(padded).to(device)
        self.bits, self.end = self.before.clone(), offset + span
        self.tensor = self.bits.view(dtype).as_strided(array.shape, strides, offset).detach()

    def inspect(self, name: str, strict: bool) -> None:
        if not self.bits[self.end :].equal(self.before[self.end :]):
            raise Breach(f"the backend wrote past the end of its input {name}")
        if strict and not self.bits.equal(self.before):
            raise Breach(f"the backend changed its input {name}")


class _Adapter:
    def __init__(
        self,
        function: Any,
        module: Borrowed | None,
        attributes: Mapping[str, str],
        device: Any,
        autocast: Any,
    ) -> None:
        self.function, self.module, self.attributes = function, module, attributes
        self.device, self.autocast = device, autocast
        #: What the last call returned, which the next must leave alone.
        self.earlier: dict[str, Tensor] = {}

    def run(self, read: Arguments, accepts: Accepts, given: dict[str, Any]) -> dict[str, Any]:
        import torch

        numerics, placed = given["numerics"], {}
        for name, value in given.items():
            if isinstance(value, np.ndarray):
                dtype = read.names.format_of(name, numerics).dtype
                array = value.astype(dtype, copy=False)
                placed[name] = _Placed(array, getattr(torch, dtype.name), self.device)
        given.update({name: own.tensor for name, own in placed.items()})
        wanted = [k for k in read.differentiated if k in placed and given[k].is_floating_point()]
        leaves = {name: given[name].requires_grad_() for name in wanted}
        with torch.enable_grad(), always_compiled(), contextlib.ExitStack() as stack:
            if not accepts.strict:  # so that it may work in place
                given.update({name: leaf.clone() for name, leaf in leaves.items()})
            function = self._prepared(stack, given, numerics)
            call = functools.partial(self._call, function, read, accepts.strict)
            with self._casting(numerics):
                traces = (_steps if read.stepwise else _sequences)(call, read, accepts, given)
            traces.update(_gradients(traces, leaves, {k: given.get(k) for k in read.cotangents}))
        for name, own in placed.items():
            own.inspect(name, accepts.strict)
        return {name: _to_numpy(tensor) for name, tensor in traces.items()}

    def _casting(self, numerics: Numerics) -> Any:
        import torch

        if not self.autocast:
            return contextlib.nullcontext()
        narrow = getattr(torch, numerics.dtype.name) if numerics.dtype.itemsize == 2 else None
        dtype = narrow if self.autocast is True else self.autocast
        return torch.autocast(torch.device(self.device).type, dtype)

    def _prepared(
        self, stack: contextlib.ExitStack, given: dict[str, Any], numerics: Numerics
    ) -> Any:
        if self.module is None:
            return self.function
        module = stack.enter_context(self.module.for_run((numerics, given["x"].shape)))
        module.to(self.device, *([] if self.autocast else [given["x"].dtype]))
        for name in set(self.attributes).intersection(given):
            part, attribute = owner(module, self.attributes[name])
            held = part._parameters.pop(attribute, None)  # a tensor cannot replace a Parameter
            held = getattr(part, attribute) if held is None else held
            own_dtype = self.autocast and hasattr(held, "dtype")
            setattr(part, attribute, given[name].to(held.dtype) if own_dtype else given[name])
        return module

    def _call(
        self, function: Any, read: Arguments, strict: bool, x: Tensor, given: Mapping[str, Any]
    ) -> tuple[dict[str, Tensor], Any]:
        """Copies of what one call gave, since the next may overwrite it, and the raw result."""
        copies = {name: _bits(tensor).clone() for name, tensor in self.earlier.items() if strict}
        try:
            returned = function(x if strict else x.clone(), **given)
        except RuntimeError as error:
            if "leaf Variable that requires grad" not in str(error):
                raise
            raise Breach(
                "the backend changes an input in place; strict=False allows that"
            ) from None
        for name, before in copies.items():
            if not _bits(self.earlier[name]).equal(before):
                self.earlier = {}
                raise Breach("was changed by the next call: the backend reuses its memory", name)
        found = read.named(returned)
        for name, value in found.items():
            if not hasattr(value, "clone"):
                raise UsageError(f"{name} must be a tensor, not {type(value).__name__}")
        self.earlier = {} if read.threaded else {k: v.detach() for k, v in found.items()}
        for name in set(self.attributes).intersection(read.traces):
            found[name] = getattr(*owner(function, self.attributes[name]))
        return {name: value.clone() for name, value in found.items()}, returned


def _steps(
    call: Any, read: Arguments, accepts: Accepts, given: Mapping[str, Any]
) -> dict[str, Any]:
    """A step's states are its own, so it may update them in place."""
    import torch

    time, fixed = accepts.layout.index("T"), read.fixed(given)
    drives = {name: given[name].unbind(time) for name in read.names.drives if name in given}
    state: dict[str, Any] = {"state": None} if read.threaded else {}
    for name, output in read.states.items():
        dtype = getattr(torch, read.names.format_of(str(output), given["numerics"]).dtype.name)
        rest = drives["x"][0].new_zeros(drives["x"][0].shape, dtype=dtype)
        state[name] = given.get(f"{output}0", rest).clone()
    steps = []
    for x, *others in zip(*drives.values()):
        outputs, returned = call(x, {**dict(zip(list(drives)[1:], others)), **fixed, **state})
        steps.append(outputs)
        state = {name: value.clone() for name, value in read.next_state(outputs).items()}
        state.update({"state": returned[-1]} if read.threaded else {})
    return _joined(steps, functools.partial(torch.stack, dim=time))


def _sequences(
    call: Any, read: Arguments, accepts: Accepts, given: Mapping[str, Any]
) -> dict[str, Any]:
    import torch

    time, fixed = accepts.layout.index("T"), read.fixed(given)
    fixed.update({k: given[f"{v}0"].clone() for k, v in read.states.items() if f"{v}0" in given})
    drives = {name: given[name] for name in read.names.drives if name in given}
    if not read.said.stateful:
        return call(drives.pop("x"), {**drives, **fixed})[0]
    parts = zip(*(whole.split(list(given["chunks"]), time) for whole in drives.values()))
    calls = [call(x, {**dict(zip(list(drives)[1:], others)), **fixed})[0] for x, *others in parts]
    return _joined(calls, functools.partial(torch.cat, dim=time))


def _gradients(
    traces: Mapping[str, Tensor], leaves: Mapping[str, Tensor], cotangents: Mapping[str, Tensor]
) -> dict[str, Tensor]:
    """An input that the graph never reaches is a fault, not a gap."""
    import torch

    given = {name[len("d_") :]: value for name, value in cotangents.items() if value is not None}
    if not given or not leaves:
        return {}
    ends = [name for name in given if name in traces and traces[name].requires_grad]
    for name in ends:
        if traces[name].shape != given[name].shape:
            raise Breach(
                f"has shape {list(traces[name].shape)}, not {list(given[name].shape)}", name
            )
    found = (
        [None] * len(leaves)
        if not ends
        else torch.autograd.grad(
            [traces[name] for name in ends],
            list(leaves.values()),
            [given[name].to(traces[name].dtype) for name in ends],
            allow_unused=True,
        )
    )
    return {
        f"grad_{name}": torch.zeros_like(leaf) if gradient is None else gradient
        for (name, leaf), gradient in zip(leaves.items(), found)
    }


def _bits(tensor: Tensor) -> Tensor:
    """In which NaN equals itself."""
    import torch

    return tensor.view(
        {1: torch.int8, 2: torch.int16, 4: torch.int32, 8: torch.int64}[tensor.element_size()]
    )


def _joined(parts: list[dict[str, Any]], join: Callable[..., Any]) -> dict[str, Any]:
    """torch promotes mixed dtypes here, so one step in a wider format shows in the result."""
    return {name: join([part[name] for part in parts]) for name in parts[0]}


def _to_numpy(tensor: Any) -> np.ndarray:
    tensor = tensor.detach().cpu()
    if str(tensor.dtype) == "torch.bfloat16":
        return tensor.float().numpy().astype(Numerics("bf16").dtype)
    return tensor.numpy()
