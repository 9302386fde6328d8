"""PopART's optimizers. Each advances ``state`` and returns what to subtract from a weight.

They differ from torch's where PopART does: the first step of SGD is damped too, and state is held
in the type that the optimizer declares.
"""

from __future__ import annotations

from typing import Any, Dict, Mapping

import torch
from torch import Tensor

State = Dict[str, Any]
Settings = Mapping[str, Any]

_FIRST, _SECOND = "first_order_momentum_accum_type", "second_order_momentum_accum_type"


def _blend(
    state: State, key: str, keep: float, new: Tensor, share: float, dtype: Any, start: float = 0
) -> Tensor:
    """``state[key] = keep * state[key] + share * new``, stored as ``dtype``."""
    if key not in state:
        state[key] = torch.full_like(new, start)
    state[key] = state[key].float().mul_(keep).add_(new, alpha=share).to(dtype or torch.float32)
    return state[key].float()


def _decayed(weight: Tensor, change: Tensor, s: Settings) -> Tensor:
    return change.add(weight, alpha=s["weight_decay"]) if s["weight_decay"] else change


def sgd(weight: Tensor, gradient: Tensor, state: State, s: Settings) -> Tensor:
    gradient, dtype = _decayed(weight, gradient, s), s.get("velocity_accum_type")
    velocity = _blend(state, "velocity", s["momentum"], gradient, 1 - s["dampening"], dtype)
    return s["lr"] * (gradient + s["momentum"] * velocity if s["nesterov"] else velocity)


def _direction(gradient: Tensor, state: State, s: Settings, corrected: bool = True) -> Tensor:
    (a, b), state["step"] = s["betas"], state.get("step", 0) + 1
    mean = _blend(state, "mean", a, gradient, 1 - a, s.get(_FIRST))
    square = _blend(state, "square", b, gradient * gradient, 1 - b, s.get(_SECOND))
    early_a, early_b = (1 - c ** state["step"] if corrected else 1 for c in (a, b))
    return (mean / early_a).div_((square / early_b).sqrt_().add_(s["eps"]))


def adam(weight: Tensor, gradient: Tensor, state: State, s: Settings) -> Tensor:
    return _direction(_decayed(weight, gradient, s), state, s).mul_(s["lr"])


def adamw(weight: Tensor, gradient: Tensor, state: State, s: Settings) -> Tensor:
    """PopTorch 3.4 gives PopART the corrected form whatever ``bias_correction`` says."""
    return _decayed(weight, _direction(gradient, state, s), s).mul_(s["lr"])


def lamb(weight: Tensor, gradient: Tensor, state: State, s: Settings) -> Tensor:
    change = _decayed(weight, _direction(gradient, state, s, s["bias_correction"]), s)
    size, stride = min(float(weight.norm()), s["max_weight_norm"]), float(change.norm())
    return change.mul_(s["lr"] * (size / stride if size and stride else 1))


def rmsprop(weight: Tensor, gradient: Tensor, state: State, s: Settings) -> Tensor:
    gradient, keep = _decayed(weight, gradient, s), s["alpha"]
    tensorflow = s.get("use_tf_variant", False)
    spread = _blend(state, "square", keep, gradient**2, 1 - keep, s.get(_FIRST), int(tensorflow))
    if s["centered"]:
        spread = spread - _blend(state, "mean", keep, gradient, 1 - keep, s.get(_SECOND)) ** 2
    if tensorflow:
        change = gradient / (spread + s["eps"]).sqrt()
        return _blend(state, "velocity", s["momentum"], change, s["lr"], None)
    change = gradient / (spread.sqrt() + s["eps"])
    return s["lr"] * _blend(state, "velocity", s["momentum"], change, 1, None)
