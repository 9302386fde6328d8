"""A model as compilation leaves it: its own copy of the weights, and its Python state frozen."""

from __future__ import annotations

import contextlib
import copy
from typing import Any, Container, Iterator

import torch
from torch import Tensor, nn

from ipu_impl.poptorch import placement
from ipu_impl.poptorch._logging import logger
from ipu_impl.poptorch.nested import leaves, map_tensors, tensors_in
from ipu_impl.poptorch.poptorch_core import Error
from ipu_impl.poptorch.refusals import refuse_empty

_NARROWER = {torch.float64: torch.float32, torch.int64: torch.int32}
_TORCHS_OWN = frozenset(vars(nn.Module()))


def as_output(tensor: Tensor) -> Tensor:
    """A copy with no history, in a type that the IPU has."""
    return tensor.detach().to(_NARROWER.get(tensor.dtype, tensor.dtype), copy=True)


def as_operand(tensor: Tensor) -> Tensor:
    """The same, but torch's CPU kernels want their indices as int64."""
    narrow = as_output(tensor).contiguous()
    return narrow.long() if tensor.dtype == torch.int64 else narrow


def _attributes(attributes: dict[str, Any]) -> dict[str, Any]:
    return {k: copy.copy(v) if isinstance(v, (dict, list)) else v for k, v in attributes.items()}


def _check_state(model: nn.Module) -> None:
    """Refuse the parameters and buffers that PopTorch cannot move."""
    first: dict[int, str] = {}
    memory: dict[int, str] = {}
    for name, tensor in model.state_dict(keep_vars=True).items():
        if not isinstance(tensor, Tensor):
            continue
        if tensor.is_floating_point():  # the others become constants
            refuse_empty(name, tensor)
        same = first.setdefault(id(tensor), name)
        if not isinstance(tensor, nn.Parameter) and same != name:
            raise Error(
                f"The buffers {same} and {name} are one tensor, on which PopTorch fails with a "
                "KeyError. Give each a clone, and register a module under one name only."
            )
        if tensor.requires_grad and memory.setdefault(tensor.data_ptr(), same) != same:
            logger.warning(
                "The parameters %s and %s share memory. PopTorch trains them apart, and then "
                "overwrites one with the other. Make each from a clone, or tie them by assignment.",
                memory[tensor.data_ptr()],
                name,
            )


def _leave(changed: dict[str, Any], before: dict[str, Any], attributes: dict[str, Any]) -> None:
    """Keep the attributes that a trace has changed, as PopTorch does. Its tensors are dead."""
    for key in changed.keys() - _TORCHS_OWN:
        value = changed[key]
        if key not in before or [*map(id, leaves(value))] != [*map(id, leaves(before[key]))]:
            attributes[key] = map_tensors(placement.remnant, value) if tensors_in(value) else value


class Device:
    """The device's side of a model. Buffers are kept for each replica, parameters once.

    ``model`` is a shallow copy of ``original``, which its closures and bound methods still name.
    """

    def __init__(self, model: nn.Module, original: nn.Module, replicas: int) -> None:
        _check_state(model)
        self.hosts: dict[str, Tensor] = dict(model.named_parameters())
        self._host_buffers = dict(model.named_buffers())
        self._model, self._original = model, original
        self.weights: dict[str, Tensor] = {
            name: nn.Parameter(as_operand(host), host.requires_grad)
            for name, host in self.hosts.items()
        }
        self.buffers = [
            {name: as_operand(host) for name, host in self._host_buffers.items()}
            for _ in range(replicas)
        ]
        self._names = {id(t): name for name, t in {**self.hosts, **self._host_buffers}.items()}
        self._frozen = [(name, m, _attributes(vars(m))) for name, m in model.named_modules()]

    def _pairs(self, replica: int) -> Iterator[tuple[str, Tensor, Tensor]]:
        hosts = {**dict(self._model.named_parameters()), **dict(self._model.named_buffers())}
        for name, tensor in {**self.weights, **self.buffers[replica]}.items():
            yield name, hosts[name], tensor

    def upload(self, only: Container[str] | None = None) -> None:
        with torch.no_grad():
            for replica in range(len(self.buffers)):
                for name, host, tensor in self._pairs(replica):
                    if only is None or name in only:
                        tensor.copy_(host)

    def download(self) -> None:
        for _, host, tensor in self._pairs(0):
            host.data.copy_(tensor.detach())

    @contextlib.contextmanager
    def entered(self, replica: int, compiling: bool) -> Iterator[None]:
        """Give every module the attributes that it was compiled with, and the device's tensors."""
        own = {**self.weights, **self.buffers[replica]}
        saved = [(module, vars(module)) for _, module, _ in self._frozen]
        saved.append((self._original, vars(self._original)))
        held = []
        try:
            for name, module, frozen in self._frozen:
                attributes = _attributes(frozen)
                for kind in ("_parameters", "_buffers"):
                    for key, host in frozen[kind].items():
                        if host is not None:
                            attributes[kind][key] = tensor = own[self._names[id(host)]]
                            held.append((name, attributes[kind], key, tensor))
                object.__setattr__(module, "__dict__", attributes)
            object.__setattr__(self._original, "__dict__", vars(self._model))
            yield
            if compiling:
                for (_, module, frozen), (_, attributes) in zip(self._frozen, saved):
                    _leave(vars(module), frozen, attributes)
        finally:
            for module, attributes in saved:
                object.__setattr__(module, "__dict__", attributes)
        for name, table, key, tensor in held:
            if table.get(key) is not tensor:
                raise Error(
                    f"{f'{name}.{key}'.lstrip('.')} is reassigned or removed in forward(), which "
                    "PopTorch does not allow. Change it in place, with copy_()."
                )
