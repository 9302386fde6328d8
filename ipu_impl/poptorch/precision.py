"""Half precision as PopTorch accepts it: mixed with float, and in any operation."""

from __future__ import annotations

from typing import Any, Callable

import torch
from torch import Tensor

from ipu_impl.poptorch.nested import map_tensors

#: Operations that are summed in float and give the type of one operand: that operand's position.
_LIKE = {
    **dict.fromkeys(("linear", "bilinear", "matmul", "__matmul__", "mm", "bmm", "mv", "dot"), 0),
    **dict.fromkeys((f"conv{kind}{n}d" for kind in ("", "_transpose") for n in (1, 2, 3)), 0),
    **dict.fromkeys(("batch_norm", "instance_norm", "group_norm", "layer_norm"), 0),
    **dict.fromkeys(("lstm", "gru", "rnn_tanh", "rnn_relu"), 0),
    **dict.fromkeys(("addmm", "baddbmm"), 1),
}


def run(name: str, call: Callable[..., Any], arguments: Any, operands: list[Tensor]) -> Any:
    """``call(*arguments)``; in float, where torch's CPU kernels refuse its half operands."""
    types = {tensor.dtype for tensor in operands}
    if torch.float16 not in types:
        return call(*arguments)
    dtype = torch.float32 if torch.float32 in types else torch.float16
    if name in _LIKE:
        dtype = operands[_LIKE[name]].dtype
    elif not (name.endswith("_loss") and torch.float32 in types):  # whose backward would refuse
        try:
            return call(*arguments)
        except RuntimeError as error:
            cause = "Half" if torch.float32 in types else "not implemented for 'Half'"
            if cause not in str(error):
                raise
    wide = {id(t): t.float() for t in operands if t.dtype == torch.float16}
    result = call(*map_tensors(lambda t: wide.get(id(t), t), arguments))
    for tensor in operands:
        copy = wide.get(id(tensor))
        if copy is result and copy is not None:  # it was changed in place
            return tensor.copy_(copy)
        statistic = name.endswith("_norm") and not tensor.requires_grad
        if copy is not None and statistic and not torch.equal(tensor.float(), copy):
            tensor.copy_(copy)
    return map_tensors(lambda t: t.to(dtype) if t.dtype == torch.float32 else t, result)
