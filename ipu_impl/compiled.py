"""A layer as a pair of torch operators, so that torch.compile keeps it inside one graph."""

# torch reads the operators' annotations, so this file does not postpone them.

import ast
import threading
from typing import Any, List, Mapping, Optional, Sequence, Tuple

import torch
from torch import Tensor

from ipu_impl import running
from ipu_impl.call import saved_traces
from ipu_impl.job import Job
from snnref.spec import Neuron

# A compiled graph has only tensors to carry a forward pass's options to its backward pass. So the
# forward operator's last output is their position in this list.
_options: List[running.Options] = []
_lock = threading.Lock()


def layer(
    neuron: Mapping[str, Any],
    steps: int,
    tensors: Mapping[str, Tensor],
    gradients: Sequence[str],
    result: Sequence[int],
) -> Sequence[Tensor]:
    """The traces, and further outputs that the caller ignores."""
    switches = "".join(f"{name!r}: {v!r}, " for name, v in neuron.items() if name != "slope")
    names, wanted = ("".join(f"{name!r}, " for name in group) for group in (tensors, gradients))
    about = f"{{{switches}}}, [{names}], [{wanted}]"
    return _forward(list(tensors.values()), about, float(neuron["slope"]), steps, list(result))


def _job(tensors: Sequence[Tensor], about: str, slope: float, steps: int, result: Any) -> Job:
    switches, names, gradients = ast.literal_eval(about)
    named = dict(zip(names, tensors))
    return Job.of({**switches, "slope": slope}, steps, named, gradients, result)


@torch.library.custom_op("snnref::layer", mutates_args=(), device_types="cpu")
def _forward(
    tensors: List[Tensor], about: str, slope: float, steps: int, result: List[int]
) -> List[Tensor]:
    job, options = _job(tensors, about, slope, steps, result), running.current()
    with _lock:
        if options not in _options:
            _options.append(options)
    outputs = job.forward(options, tensors)
    saved = [trace.clone() for trace in job.saved(outputs)]  # an operator's outputs never alias
    return [*outputs[: len(job.traces)], *saved, torch.tensor(_options.index(options))]


@_forward.register_fake
def _forward_shapes(
    tensors: List[Tensor], about: str, slope: float, steps: int, result: List[int]
) -> List[Tensor]:
    switches, _, gradients = ast.literal_eval(about)
    neuron = Neuron(**switches)
    count = 2 + neuron.current + len(saved_traces(neuron, gradients))
    x = tensors[0]
    return [*(x.new_empty(result) for _ in range(count)), x.new_empty((), dtype=torch.int64)]


@torch.library.custom_op("snnref::layer_backward", mutates_args=(), device_types="cpu")
def _backward(
    tensors: List[Tensor],
    saved: List[Tensor],
    cotangents: List[Tensor],
    about: str,
    slope: float,
    steps: int,
) -> List[Tensor]:
    job, options = _job(tensors, about, slope, steps, saved[0].shape), _options[int(saved[-1])]
    return list(job.backward(options, [*tensors[1:], *saved[:-1]], cotangents).values())


@_backward.register_fake
def _backward_shapes(
    tensors: List[Tensor], saved: Any, cotangents: Any, about: str, slope: float, steps: int
) -> List[Tensor]:
    _, names, gradients = ast.literal_eval(about)
    named = dict(zip(names, tensors))
    return [named[name].new_empty(named[name].shape) for name in gradients]


def _keep(ctx: Any, inputs: Any, output: List[Tensor]) -> None:
    tensors, ctx.about, ctx.slope, ctx.steps, _ = inputs
    ctx.traces = 2 + ast.literal_eval(ctx.about)[0]["current"]
    ctx.save_for_backward(*tensors, *output[ctx.traces :])


def _differentiate(ctx: Any, cotangents: List[Tensor]) -> Tuple[Optional[List[Any]], ...]:
    _, names, gradients = ast.literal_eval(ctx.about)
    kept, count = list(ctx.saved_tensors), len(names)
    seeds = cotangents[: ctx.traces]
    found = _backward(kept[:count], kept[count:], seeds, ctx.about, ctx.slope, ctx.steps)
    named = dict(zip(gradients, found))
    return [named.get(name) for name in names], None, None, None, None


_forward.register_autograd(_differentiate, setup_context=_keep)
