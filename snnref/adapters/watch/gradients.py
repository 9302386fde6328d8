"""The gradients of one call, read off autograd's own nodes without adding any.

A call is the part of the graph between its outputs and its inputs. What flows along that part's
edges into an input is the call's gradient for it. What reaches an output from anywhere else, the
next step included, is the call's cotangent: the output's total less the flow from inside.
"""

from __future__ import annotations

import functools
import weakref
from typing import Any, Hashable, Iterable, Mapping

import numpy as np

from snnref.adapters.watch.call import Tensor

#: Where a tensor's gradient goes: a node and which of its outputs, or the identity of a leaf.
Edge = Hashable


def edge_of(tensor: Any) -> Edge | None:
    if not getattr(tensor, "requires_grad", False):
        return None
    return id(tensor) if tensor.grad_fn is None else (tensor.grad_fn, tensor.output_nr)


def running_pass() -> int:
    """The number of the backward pass that is under way, or −1."""
    import torch

    return torch._C._current_graph_task_id()


def values(tensor: Tensor) -> np.ndarray:
    """A copy that no later change in place can reach. float32 holds the narrower formats."""
    import torch

    dtype = torch.float64 if tensor.dtype == torch.float64 else torch.float32
    return tensor.detach().to("cpu", dtype, copy=True).numpy()


class _Alive:
    """Held by the hooks alone, so that it goes when the graph does."""


class Tap:
    """Listens to the first backward pass through one call.

    Attributes:
        flows: by an input's name its gradient, and by an output's number its cotangent.
        reached: the inputs that the call's graph leads to at all.
        open: whether it still listens.
    """

    def __init__(
        self, inputs: Mapping[str, Edge], outputs: Mapping[int, Edge], others: Iterable[Edge]
    ) -> None:
        """``others`` are older tensors that the call may have used: the search ends at them."""
        self.flows: dict[str | int, np.ndarray] = {}
        self.reached: set[str] = set()
        self.open, self._pass = True, -1
        alive = _Alive()
        self._alive = weakref.ref(alive)
        owners: dict[Edge, str | int] = {edge: key for key, edge in inputs.items()}
        ends = {edge[0] for edge in (*owners, *others) if isinstance(edge, tuple)}
        made = {e: k for k, e in outputs.items() if isinstance(e, tuple) and e[0] not in ends}
        owners.update(made)
        waiting = list({node: None for node, _ in made})
        seen = set(waiting)
        while waiting:
            node, leaving = waiting.pop(), []
            for position, (following, number) in enumerate(node.next_functions):
                leaf = getattr(following, "variable", None)
                owner = owners.get((following, number) if leaf is None else id(leaf))
                if owner is not None:
                    leaving.append((position, owner))
                if leaf is None and following is not None and following not in ends:
                    waiting += [following] * (following not in seen)
                    seen.add(following)
            self.reached.update(owner for _, owner in leaving if isinstance(owner, str))
            arriving = [(number, key) for (source, number), key in made.items() if source is node]
            if leaving or arriving:
                node.register_hook(functools.partial(self._hear, alive, leaving, arriving))

    @property
    def done(self) -> bool:
        """Whether nothing more will be heard."""
        return self._alive() is None or (self._pass >= 0 and self._pass != running_pass())

    def _hear(
        self, _: _Alive, leaving: list[Any], arriving: list[Any], out: Any, into: Any
    ) -> None:
        if not self.open or self._pass not in (-1, running_pass()):
            return
        self._pass = running_pass()
        for position, key in leaving:
            self._add(key, out[position], 1 if isinstance(key, str) else -1)
        for number, key in arriving:
            self._add(key, into[number], 1)

    def _add(self, key: str | int, gradient: Tensor | None, sign: int) -> None:
        if gradient is not None:
            with np.errstate(all="ignore"):
                part = sign * values(gradient).astype(np.float64)
                self.flows[key] = self.flows[key] + part if key in self.flows else part
