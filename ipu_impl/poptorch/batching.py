"""How one call's inputs become micro-batches, and their outputs become one result."""

from __future__ import annotations

import contextlib
from typing import Any, Iterator

import torch
from torch import Tensor

from ipu_impl.poptorch.device import as_operand
from ipu_impl.poptorch.enums import OutputMode
from ipu_impl.poptorch.nested import filled, joined, map_tensors, parser_of, tensors_in
from ipu_impl.poptorch.options import Options
from ipu_impl.poptorch.poptorch_core import Error, require


def conformed(name: str, compiled: Any, given: Any) -> Any:
    """``given``, if it has the compiled form, with the keys of its dicts in that order."""

    def same(what: str, expected: Any, found: Any) -> None:
        if expected != found:
            raise Error(
                f"{what} mismatch for {name}: expected {expected} but got {found}. A compiled "
                "model takes one form of input. Wrap the model again, or call destroy()."
            )

    same("Type", type(compiled), type(given))
    if parser_of(compiled):
        conformed(name, tensors_in(compiled), tensors_in(given))
    elif isinstance(compiled, Tensor):
        same("Data type", compiled.dtype, given.dtype)
        same("Shape", compiled.shape, given.shape)
    elif isinstance(compiled, dict):
        same("Keys", set(compiled), set(given))
        return type(given)({k: conformed(str(k), v, given[k]) for k, v in compiled.items()})
    elif isinstance(compiled, (tuple, list)):
        same("Length", len(compiled), len(given))
        items = [conformed(f"{name}[{k}]", *pair) for k, pair in enumerate(zip(compiled, given))]
        return filled(given, tensors_in(items))
    else:
        same("Value", compiled, given)
    return given


def micro_batch(arguments: dict[str, Any], index: int, options: Options) -> dict[str, Any]:
    """A copy of one micro-batch: dimension 0 of every tensor is split."""
    count = options._micro_batches

    def part(tensor: Tensor) -> Tensor:
        size = tensor.shape[0] if tensor.dim() else 1
        require(
            size % count == 0,
            f"Invalid batch dimension: dimension 0 of an input of shape {list(tensor.shape)} must "
            "be a multiple of deviceIterations x gradientAccumulation x replicationFactor = "
            f"{' x '.join(map(str, options._layout))}. Put the batch, not time, first.",
        )
        size //= count
        return as_operand(tensor.narrow(0, index * size, size) if tensor.dim() else tensor)

    return map_tensors(part, arguments)


@contextlib.contextmanager
def lent(arguments: dict[str, Any], index: int, options: Options) -> Iterator[dict[str, Any]]:
    """A micro-batch whose edits in place are written back to the caller's tensors."""
    part = micro_batch(arguments, index, options)
    copies = [tensor.detach() for tensor in tensors_in(part)]
    versions = [tensor._version for tensor in copies]
    yield part
    for given, tensor, version in zip(tensors_in(arguments), copies, versions):
        if tensor._version != version and tensor.dtype == given.dtype and given.is_contiguous():
            with torch.inference_mode(given.is_inference()):
                given.detach().view(options._micro_batches, -1)[index].copy_(tensor.flatten())


def gathered(outputs: list[Any], options: Options) -> Any:
    """The outputs that the output mode returns, given those of every micro-batch."""
    _, accumulated, replicas = options._layout
    if options.output_mode == OutputMode.Final:
        outputs = outputs[-replicas:]
    elif options.output_mode == OutputMode.Sum:
        outputs = [_total(outputs[replica::replicas]) for replica in range(replicas)]
    elif options.output_mode == OutputMode.EveryN:
        period, size = options.output_return_period, accumulated * replicas
        outputs = [output for k, output in enumerate(outputs) if (k // size + 1) % period == 0]
    return outputs[0] if len(outputs) == 1 else joined(outputs)


def _total(outputs: list[Any]) -> Any:
    columns = zip(*map(tensors_in, outputs))
    return filled(outputs[0], (torch.stack(c).sum(0).to(c[0].dtype) for c in columns))
