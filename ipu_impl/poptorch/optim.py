"""``poptorch.optim``: torch's optimizers with PopTorch's extra arguments.

In a training model they only describe the update, which ``updates`` carries out. An argument that
is left out is compiled as a constant, unless ``variable_attrs.markAsVariable`` says otherwise.
"""

from __future__ import annotations

import copy
import math
from typing import Any, ClassVar, Iterable

import torch

from ipu_impl.poptorch import rules
from ipu_impl.poptorch.poptorch_core import require

__all__ = ["LAMB", "SGD", "Adam", "AdamW", "Optimizer", "RMSprop"]

_COMMON = {"loss_scaling": 1.0, "accum_type": torch.float32}
_MOMENTS = dict.fromkeys(
    ("first_order_momentum_accum_type", "second_order_momentum_accum_type"), torch.float32
)


class VariableAttributes:
    """Which attributes may change after compilation."""

    def __init__(self, variable: Iterable[str], allowed: Iterable[str]) -> None:
        self._variable, self._allowed = set(variable), list(allowed)

    def _known(self, attr: str) -> str:
        require(attr in self._allowed, f"Unknown attribute {attr}; choose from {self._allowed}")
        return attr

    def isConstant(self, attr: str) -> bool:
        return attr not in self._variable

    def markAsConstant(self, attr: str) -> None:
        self._variable.discard(self._known(attr))

    def markAsVariable(self, attr: str) -> None:
        self._variable.add(self._known(attr))


class Optimizer(torch.optim.Optimizer):
    """The base of PopTorch's optimizers. Its ``state_dict`` holds the device's state."""

    #: The arguments that torch's class takes, in PopTorch's order; then the others, with defaults.
    _TORCH: ClassVar[tuple[str, ...]]
    _EXTRA: ClassVar[dict[str, Any]]
    #: What the rule keeps for each weight, and PopART's name for that.
    _STATE: ClassVar[dict[str, str]] = {"mean": "Accl1", "square": "Accl2", "step": "Step"}
    _loaded = False  #: whether it has loaded a state that no model has taken yet
    _loaded_rates: list[tuple[float, float]] | None = None

    def __init__(self, params: Any, *args: Any, **kwargs: Any) -> None:
        name, known = type(self).__name__, (*self._TORCH, *self._EXTRA)
        given = dict(zip(self._TORCH, args))
        if len(args) > len(given) or given.keys() & kwargs or kwargs.keys() - known:
            raise TypeError(f"{name} takes params and, once each, {', '.join(known)}")
        given = {key: value for key, value in {**given, **kwargs}.items() if value is not None}
        self._construct(params, {k: v for k, v in given.items() if k in self._TORCH})
        for key, default in self._EXTRA.items():
            value = given.get(key, default)
            half_or_float = value in (torch.float16, torch.float32)
            require(half_or_float or "accum_type" not in key, f"{key} is float16 or float32")
            setattr(self, key, value)
        scalings = [key for key in self._EXTRA if key.endswith("_scaling")]
        self.variable_attrs = VariableAttributes(given, [*self.defaults, *scalings])
        self._device_state: dict[str, Any] | None = None  # each weight's, by the rules' names
        self._device_settings: dict[str, torch.Tensor] | None = None

    def _construct(self, params: Any, arguments: dict[str, Any]) -> None:
        super().__init__(params, **arguments)

    def __getstate__(self) -> dict[str, Any]:
        own = (*self._EXTRA, "variable_attrs", "_device_state", "_device_settings")
        return {**super().__getstate__(), **{name: getattr(self, name) for name in own}}

    def state_dict(self) -> dict[str, Any]:
        state = settings = None
        if self._device_state is not None:
            state = {
                f"{self._STATE[key]}___{name}": torch.as_tensor(value).clone()
                for name, kept in self._device_state.items()
                for key, value in kept.items()
            }
            settings = copy.deepcopy(self._device_settings or {})
        ours = {"ipu_state": state, "ipu_param": settings, "stand_in_version": 2}
        return {**ours, **super().state_dict()}

    def load_state_dict(self, state_dict: dict[str, Any]) -> None:
        if not {"ipu_state", "ipu_param"} <= state_dict.keys():
            raise RuntimeError("Only the state of a poptorch.optim optimizer can be loaded.")
        state, settings = copy.deepcopy((state_dict["ipu_state"], state_dict["ipu_param"]))
        version = None
        if settings is not None:  # the first version kept its number among the settings
            version = settings.pop("stand_in_version", state_dict.get("stand_in_version", 0))
        if version not in (None, 1, 2):
            raise RuntimeError("This optimizer state is from PopTorch, or from a later stand-in.")
        if version == 2:  # the first version had the rules' own form
            flat, state, keys = state, {}, {label: key for key, label in self._STATE.items()}
            for full, value in flat.items():
                label, _, name = full.partition("___")
                if label not in keys:
                    raise RuntimeError(f"{type(self).__name__} keeps no {full}: wrong optimizer?")
                state.setdefault(name, {})[keys[label]] = value.item() if label == "Step" else value
        super().load_state_dict(state_dict)
        self._device_state, self._device_settings = state, settings
        self._loaded = state is not None
        self._loaded_rates = self._rates()

    def _rates(self) -> list[tuple[float, float]]:
        return [(group["lr"], group["weight_decay"]) for group in self.param_groups]

    def _take_loaded_settings(self) -> dict[str, torch.Tensor]:
        """A checkpoint's ``ipu_param``, once, unless the groups have been edited since."""
        rates, self._loaded_rates = self._loaded_rates, None
        return self._device_settings or {} if rates == self._rates() else {}


class SGD(Optimizer, torch.optim.SGD):
    _TORCH = ("lr", "momentum", "dampening", "weight_decay", "nesterov")
    _TORCH += ("maximize", "foreach", "differentiable")  # type: ignore[assignment]
    _STATE = {"velocity": "Accl"}
    _EXTRA = {
        **_COMMON,
        "velocity_scaling": 1.0,
        "use_combined_accum": False,
        "velocity_accum_type": torch.float32,
        "max_grad_norm": math.inf,
    }

    def __init__(self, params: Any, lr: float, *args: Any, **kwargs: Any) -> None:
        super().__init__(params, lr, *args, **kwargs)


_ADAM = ("lr", "betas", "eps", "weight_decay", "amsgrad")
_FLAGS = ("foreach", "maximize", "differentiable")


class Adam(Optimizer, torch.optim.Adam):
    _TORCH = (*_ADAM, *_FLAGS, "capturable", "fused")
    _EXTRA = {**_COMMON, **_MOMENTS, "max_grad_norm": math.inf}


class AdamW(Optimizer, torch.optim.AdamW):
    _TORCH = Adam._TORCH
    _EXTRA = {**Adam._EXTRA, "bias_correction": True}


class RMSprop(Optimizer, torch.optim.RMSprop):
    _TORCH = ("lr", "alpha", "eps", "weight_decay", "momentum", "centered", *_FLAGS)
    _STATE = {"square": "Accl1", "mean": "Accl2", "velocity": "Accl3"}
    _EXTRA = {**_COMMON, **_MOMENTS, "use_tf_variant": False}


class LAMB(Optimizer):
    """Adam with a step for each tensor that is in proportion to the tensor's norm."""

    _TORCH = ("lr", "betas", "eps", "weight_decay", "max_weight_norm")
    _EXTRA = {**_COMMON, **_MOMENTS, "bias_correction": True}

    def _construct(self, params: Any, arguments: dict[str, Any]) -> None:
        defaults = dict(zip(self._TORCH, (1e-3, (0.9, 0.999), 1e-8, 1e-2, 65500.0)))
        torch.optim.Optimizer.__init__(self, params, {**defaults, **arguments})

    def step(self, closure: Any = None) -> Any:
        """One update on the CPU."""
        loss = None if closure is None else closure()
        extra = {name: getattr(self, name) for name in self._EXTRA}
        with torch.no_grad():
            for group in self.param_groups:
                for weight in (p for p in group["params"] if p.grad is not None):
                    state, gradient = self.state[weight], weight.grad.float()
                    weight -= rules.lamb(weight.float(), gradient, state, {**group, **extra})
        return loss
