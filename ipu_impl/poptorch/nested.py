"""Tensors inside tuples, lists and dicts."""

from __future__ import annotations

from typing import Any, Callable, Iterable, Iterator

import torch
from torch import Tensor


def leaves(value: Any) -> Iterator[Any]:
    if isinstance(value, (tuple, list, dict)):
        for item in value.values() if isinstance(value, dict) else value:
            yield from leaves(item)
    else:
        yield value


def tensors_in(value: Any) -> list[Tensor]:
    return [leaf for leaf in leaves(value) if isinstance(leaf, Tensor)]


def map_tensors(function: Callable[[Tensor], Any], value: Any) -> Any:
    if isinstance(value, dict):
        return type(value)({key: map_tensors(function, item) for key, item in value.items()})
    if isinstance(value, (tuple, list)):
        items = [map_tensors(function, item) for item in value]
        return type(value)(*items) if hasattr(value, "_fields") else type(value)(items)
    return function(value) if isinstance(value, Tensor) else value


def filled(value: Any, tensors: Iterable[Tensor]) -> Any:
    """``value`` with other tensors in the places of its own."""
    remaining = iter(tensors)
    return map_tensors(lambda _: next(remaining), value)


def joined(values: list[Any]) -> Any:
    """Several values of one structure as one, with their tensors joined along dimension 0."""
    columns = zip(*map(tensors_in, values))
    return filled(values[0], (torch.cat([torch.atleast_1d(t) for t in c]) for c in columns))
