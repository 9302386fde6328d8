"""Tensors inside tuples, lists, dicts and the types that a script has registered."""

from __future__ import annotations

import abc
from typing import Any, Callable, Iterable, Iterator

import torch
from torch import Tensor

from ipu_impl.poptorch.poptorch_core import Error


class ICustomArgParser(abc.ABC):
    """Takes the tensors out of a type of argument, and puts others in."""

    @abc.abstractmethod
    def yieldTensors(self, struct: Any) -> Iterator[Tensor]: ...

    @abc.abstractmethod
    def reconstruct(self, original_structure: Any, tensor_iterator: Iterator[Tensor]) -> Any: ...


_parsers: dict[type, ICustomArgParser] = {}


def registerCustomArgParser(arg_data_type: type, arg_parser: ICustomArgParser | None) -> None:
    """Let a model take and return a type of the script's own. ``None`` undoes that."""
    if arg_parser is None:
        _parsers.pop(arg_data_type, None)
    elif isinstance(arg_parser, ICustomArgParser):
        _parsers[arg_data_type] = arg_parser
    else:
        raise Error(f"arg_parser must be an ICustomArgParser, not {type(arg_parser).__name__}")


def parser_of(value: Any) -> ICustomArgParser | None:
    return next((_parsers[kind] for kind in type(value).__mro__ if kind in _parsers), None)


def leaves(value: Any) -> Iterator[Any]:
    if _parsers and (parser := parser_of(value)):
        yield from parser.yieldTensors(value)
    elif isinstance(value, (tuple, list, dict)):
        for item in value.values() if isinstance(value, dict) else value:
            yield from leaves(item)
    else:
        yield value


def tensors_in(value: Any) -> list[Tensor]:
    return [leaf for leaf in leaves(value) if isinstance(leaf, Tensor)]


def map_tensors(function: Callable[[Tensor], Any], value: Any) -> Any:
    if _parsers and (parser := parser_of(value)):
        return parser.reconstruct(value, map(function, parser.yieldTensors(value)))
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
