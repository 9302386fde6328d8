"""Any torch function or module as a backend. torch is imported only when the backend runs."""

from __future__ import annotations

import copy
import functools
import importlib
import importlib.metadata
import inspect
from typing import Any, Callable, Mapping, Sequence

import numpy as np

from snnref.spec import Numerics, Unavailable, UsageError, backend
from snnref.spec import vocabulary as names

#: What step functions call their state, and the output that each name stands for.
_STATE_ARGUMENTS = {"v": "v", "mem": "v", "i": "i", "syn": "i"}
_STATE_ARGUMENTS.update(dict.fromkeys(("spikes", "spk", "z"), "spikes"))
#: Autograd adds a tensor's gradients up in that tensor's own dtype.
_AUTOGRAD_SUMS = {name: f"{name},accumulator={name}" for name in ("fp16", "bf16")}


def from_torch(
    function: Callable[..., Any],
    *,
    per: str | None = None,
    device: Any = "cpu",
    outputs: Sequence[str] = (),
    attributes: Mapping[str, str] | None = None,
    gradients: bool | Sequence[str] = True,
    stateful: bool = False,
    **traits: Any,
) -> Callable[..., Any]:
    """Wrap a torch function or module as a backend, with gradients from autograd.

    The first argument of ``function`` is x. Its others are named as a backend's are. A step also
    names its state: ``v`` or ``mem``, ``i`` or ``syn``, ``spikes``, ``spk`` or ``z``; or one
    ``state`` object, which starts as ``None``. It returns a dict, a tensor of spikes, or a tuple
    of the spikes and then the state in the order of its arguments. Each run takes a fresh copy of
    a module, in the dtype under test.

    Args:
        per: ``"step"`` (x is [B, N]) or ``"sequence"`` ([T, B, N]). The default is ``"step"``
            if a state is named.
        device: where the tensors go.
        outputs: the names of a returned tuple's items, if not spikes, v, i.
        attributes: a module's attribute for each parameter to set and each state to read, such as
            ``{"beta": "beta", "v": "mem"}``.
        gradients: the inputs to differentiate: ``True`` for all, ``False`` for none.
        stateful: a module that keeps its state between sequences is also run in chunks.
        **traits: as for :func:`snnref.backend`.
    """
    adapter = _Adapter(function, per, device, outputs, attributes or {}, gradients, stateful)

    def run(numerics: Numerics, **arguments: Any) -> dict[str, np.ndarray]:
        return adapter.run(numerics, arguments)

    run.__signature__ = adapter.signature()  # type: ignore[attr-defined]
    run.__name__ = getattr(function, "__name__", type(function).__name__)
    summed = set(adapter.differentiated).intersection(names.PARAMETERS)
    defaults = {
        "where": functools.partial(where, device),
        "profiles": _AUTOGRAD_SUMS if summed else {},
    }
    return backend(**{**defaults, **traits})(run)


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


class _Adapter:
    def __init__(
        self,
        function: Any,
        per: str | None,
        device: Any,
        outputs: Sequence[str],
        attributes: Mapping[str, str],
        gradients: bool | Sequence[str],
        stateful: bool,
    ) -> None:
        self.function, self.device, self.attributes = function, device, attributes
        self.is_module = hasattr(function, "named_parameters")
        found = inspect.signature(function.forward if self.is_module else function).parameters
        self.parameters = dict(list(found.items())[1:])
        self.states = {k: _STATE_ARGUMENTS[k] for k in self.parameters if k in _STATE_ARGUMENTS}
        self.threaded, self.stateful = "state" in self.parameters, stateful
        self.per = per or ("step" if self.states or self.threaded else "sequence")
        if self.per not in ("step", "sequence"):
            raise names.unknown("value of per", per, ("step", "sequence"))
        known = (
            *names.DIFFERENTIABLE[1:],
            *_STATE_ARGUMENTS,
            "state",
            "neuron",
            "numerics",
            "chunks",
        )
        for name, parameter in self.parameters.items():
            if name not in known and _required(parameter):
                raise names.unknown("argument", name, known)
        for name in outputs:
            if name not in names.TRACES:
                raise names.unknown("output", name, names.TRACES)
        for name, attribute in attributes.items():
            if name not in (*names.PARAMETERS, *names.TRACES):
                raise names.unknown("name in attributes", name, (*names.PARAMETERS, *names.TRACES))
            if not self.is_module or not hasattr(*_owner(function, attribute)):
                raise UsageError(f"attributes names {attribute!r}, which the module does not have")

        carried = [output for output in self.states.values() if output != "spikes"]
        self.order = tuple(outputs) or ("spikes", *(carried or ("v", "i")))
        self.inputs = [
            "x",
            *(k for k in (*self.parameters, *attributes) if k in names.DIFFERENTIABLE),
        ]
        self.inputs = list(dict.fromkeys(self.inputs + [f"{k}0" for k in self.states.values()]))
        wanted = self.inputs if gradients is True else gradients or ()
        for name in set(wanted).difference(self.inputs):
            raise names.unknown("input to differentiate", name, self.inputs)
        self.differentiated = list(wanted)
        promised = {"spikes", *outputs, *carried, *attributes}.intersection(names.TRACES)
        self.cotangents = [f"d_{name}" for name in sorted(promised)] if wanted else []

    def signature(self) -> inspect.Signature:
        context = [
            k
            for k in ("neuron", "chunks")
            if k in self.parameters or (k == "chunks" and self.stateful)
        ]
        listed = []
        for name in ("numerics", *context, *self.inputs, *self.cotangents):
            own = self.parameters.get(name)
            listed.append(
                inspect.Parameter(
                    name,
                    inspect.Parameter.KEYWORD_ONLY,
                    default=inspect.Parameter.empty if own and _required(own) else None,
                    annotation=own.annotation if own else inspect.Parameter.empty,
                )
            )
        return inspect.Signature(listed)

    def run(self, numerics: Numerics, arguments: dict[str, Any]) -> dict[str, np.ndarray]:
        import torch

        dtype = getattr(torch, numerics.dtype.name)
        given: dict[str, Any] = {"numerics": numerics}
        for name, value in arguments.items():
            if isinstance(value, np.ndarray):
                value = torch.from_numpy(value.astype(np.float64)).to(self.device, dtype)
                value.requires_grad_(name in self.differentiated)
            given[name] = value
        leaves = {k: v for k, v in given.items() if getattr(v, "requires_grad", False)}
        with torch.enable_grad():
            given.update({k: v.clone() for k, v in leaves.items()})  # so that it may work in place
            function = self._instance(given, dtype)
            traces = (self._steps if self.per == "step" else self._sequences)(function, given)
            pairs = [
                (traces[name[2:]], given[name].to(traces[name[2:]].dtype))
                for name in self.cotangents
                if name in given and name[2:] in traces and traces[name[2:]].requires_grad
            ]
            if pairs and leaves:
                ends, cotangents = zip(*pairs)
                found = torch.autograd.grad(
                    ends, list(leaves.values()), cotangents, allow_unused=True
                )
                traces.update({f"grad_{k}": g for k, g in zip(leaves, found) if g is not None})
                if "x" in leaves:  # an input that the graph never reaches is a fault, not a gap
                    traces.setdefault("grad_x", torch.zeros_like(leaves["x"]))
        return {name: _to_numpy(tensor) for name, tensor in traces.items()}

    def _instance(self, given: Mapping[str, Any], dtype: Any) -> Any:
        if not self.is_module:
            return self.function
        module = copy.deepcopy(self.function).to(self.device, dtype)
        for name in set(self.attributes).intersection(given):
            owner, attribute = _owner(module, self.attributes[name])
            owner._parameters.pop(attribute, None)  # a plain tensor cannot replace a Parameter
            setattr(owner, attribute, given[name])
        return module

    def _steps(self, function: Any, given: Mapping[str, Any]) -> dict[str, Any]:
        import torch

        fixed = {name: given[name] for name in self.parameters if name in given}
        rest = torch.zeros_like(given["x"][0])
        state: dict[str, Any] = {k: given.get(f"{out}0", rest) for k, out in self.states.items()}
        state.update({"state": None} if self.threaded else {})
        steps = []
        for x in given["x"].unbind():
            returned = function(x.clone(), **fixed, **state)
            steps.append(self._named(function, returned))
            for name in set(self.states.values()).difference(steps[-1]):
                raise UsageError(f"the step takes the state {name}, so it must return it")
            state = {name: steps[-1][output].clone() for name, output in self.states.items()}
            state.update({"state": returned[-1]} if self.threaded else {})
        return _joined(steps, torch.stack)

    def _sequences(self, function: Any, given: Mapping[str, Any]) -> dict[str, Any]:
        import torch

        fixed = {name: given[name] for name in self.parameters if name in given}
        fixed.update({k: given[f"{out}0"] for k, out in self.states.items() if f"{out}0" in given})
        parts = given["x"].split(list(given["chunks"])) if self.stateful else [given["x"]]
        return _joined(
            [self._named(function, function(x.clone(), **fixed)) for x in parts], torch.cat
        )

    def _named(self, function: Any, returned: Any) -> dict[str, Any]:
        """Copies of what one call gave, since the next may overwrite it."""
        if isinstance(returned, Mapping):
            found = dict(returned)
        elif self.threaded:
            fields = (name for name in ("v", "i") if hasattr(returned[-1], name))
            found = {"spikes": returned[0], **{k: getattr(returned[-1], k) for k in fields}}
            found = {k: v for k, v in found.items() if k in self.order}
        else:
            found = dict(
                zip(self.order, returned if isinstance(returned, (tuple, list)) else [returned])
            )
        for name in set(self.attributes).intersection(names.TRACES):
            found[name] = getattr(*_owner(function, self.attributes[name]))
        for name, value in found.items():
            if not hasattr(value, "clone"):
                raise UsageError(f"{name} must be a tensor, not {type(value).__name__}")
        return {name: value.clone() for name, value in found.items()}


def _required(parameter: inspect.Parameter) -> bool:
    variadic = (parameter.VAR_POSITIONAL, parameter.VAR_KEYWORD)
    return parameter.default is parameter.empty and parameter.kind not in variadic


def _owner(module: Any, path: str) -> tuple[Any, str]:
    *parents, attribute = path.split(".")
    return functools.reduce(lambda obj, name: getattr(obj, name, None), parents, module), attribute


def _joined(parts: list[dict[str, Any]], join: Callable[..., Any]) -> dict[str, Any]:
    """torch promotes mixed dtypes here, so one step in a wider format shows in the result."""
    return {name: join([part[name] for part in parts]) for name in parts[0]}


def _to_numpy(tensor: Any) -> np.ndarray:
    tensor = tensor.detach().cpu()
    if str(tensor.dtype) == "torch.bfloat16":
        return tensor.float().numpy().astype(Numerics("bf16").dtype)
    return tensor.numpy()
