"""An optimizer as the device has it: settings as they were when it was sent, and never its code."""

from __future__ import annotations

import math
from typing import Any, Mapping

import torch
from torch import Tensor

from ipu_impl.poptorch import optim, rules
from ipu_impl.poptorch._logging import logger
from ipu_impl.poptorch.poptorch_core import Error, require

_KINDS = (
    (torch.optim.SGD, optim.SGD, rules.sgd),
    (torch.optim.AdamW, optim.AdamW, rules.adamw),  # before Adam, which is its base in recent torch
    (torch.optim.Adam, optim.Adam, rules.adam),
    (torch.optim.RMSprop, optim.RMSprop, rules.rmsprop),
    (optim.LAMB, optim.LAMB, rules.lamb),
)
#: Settings that may vary. In a torch optimizer each is a constant if it has this value.
_NEUTRAL = {
    "lr": None,
    "loss_scaling": 1.0,
    "velocity_scaling": 1.0,
    "weight_decay": 0.0,
    "momentum": 0.0,
    "dampening": 0.0,
    "eps": 1e-8,
    "max_weight_norm": 65500.0,
}
_ALWAYS_CONSTANT = ("betas", "alpha", "nesterov")  # in a torch optimizer


class Update:
    """A snapshot of an optimizer."""

    def __init__(self, optimizer: Any) -> None:
        kind = next((row for row in _KINDS if isinstance(optimizer, row[0])), None)
        name = type(optimizer).__name__
        require(kind, f"Unsupported optimizer type {name}: use SGD, Adam, AdamW, RMSprop or LAMB")
        assert kind is not None
        plain, ours, self._rule = kind
        self._kept = ours._STATE
        if type(optimizer) not in (plain, ours):
            logger.warning(
                "PopTorch never runs the code of %s: it acts as %s.", name, ours.__name__
            )
        self._extra = {key: getattr(optimizer, key, value) for key, value in ours._EXTRA.items()}
        self.loss_scaling = float(self._extra["loss_scaling"])
        self.accumulator = self._extra["accum_type"]
        self._defaults = {**optimizer.defaults, **self._extra}
        groups = [{**group, **self._extra} for group in optimizer.param_groups]
        self._groups = {id(weight): group for group in groups for weight in group["params"]}
        for group in groups:
            self._validate(group)
        self._written: dict[str, Tensor] = {}  # settings from a checkpoint, by PopART's names
        marks = getattr(optimizer, "variable_attrs", None)
        self._compiled = [self._constants(group, marks) for group in groups]

    def _validate(self, group: Mapping[str, Any]) -> None:
        if group.get("amsgrad"):
            raise ValueError("Only non-amsgrad Adam and AdamW optimizers are supported.")
        if group.get("maximize"):
            raise ValueError("PopTorch ignores maximize=True. Negate the loss instead.")
        if group.get("decoupled_weight_decay") and self._rule is rules.adam:
            raise ValueError("PopTorch's Adam has no decoupled_weight_decay. Use AdamW.")
        require(isinstance(group.get("betas", ()), tuple), "betas must be a tuple of two numbers")
        for key in _NEUTRAL.keys() & group.keys():
            require(not isinstance(group[key], Tensor), f"{key} must be a number, not a tensor")

    def _constants(self, group: Mapping[str, Any], marks: Any) -> dict[str, Any]:
        """What compilation fixes: the type, each constant, and which settings are variable."""
        neutral = {**_NEUTRAL, **({"weight_decay": 0.01} if self._rule is rules.adamw else {})}
        fixed = {"type": self._rule.__name__, "centered": group.get("centered"), **self._extra}
        for key in (key for key in (*neutral, *_ALWAYS_CONSTANT) if key in group):
            if marks is None:
                constant = key in _ALWAYS_CONSTANT or group[key] == neutral[key]
            else:
                constant = marks.isConstant(key)
            fixed[key] = group[key] if constant else "variable"
        return fixed

    def require_replaces(self, old: Update) -> None:
        if len(self._compiled) != len(old._compiled):
            raise Error("The number of parameter groups cannot change after compilation.")
        for before, after in zip(old._compiled, self._compiled):
            for key, value in before.items():
                if after.get(key) != value:
                    raise Error(
                        f"The optimizer's {key} was compiled as {value}, and cannot become "
                        f"{after.get(key)}. To vary a number, pass it to a poptorch.optim class "
                        "or call variable_attrs.markAsVariable before compiling."
                    )

    def require_within(self, parameters: Mapping[str, Tensor]) -> None:
        if not self._groups.keys() <= {id(weight) for weight in parameters.values()}:
            raise Error("The optimizer holds a tensor that is not a parameter of this model.")

    def fresh_state(self, weights: Mapping[str, Tensor]) -> dict[str, Any]:
        """What the rule keeps for each weight that trains, before the first update."""
        start = {"square": 1.0} if self._extra.get("use_tf_variant") else {}
        return {
            name: {
                key: 0.0 if key == "step" else torch.full(weight.shape, start.get(key, 0.0))
                for key in self._kept
                if key != "mean" or self._defaults.get("centered", True)
            }
            for name, weight in weights.items()
            if weight.requires_grad
        }

    def settings(self, hosts: Mapping[str, Tensor]) -> dict[str, Tensor]:
        """The main numbers of each weight's update, under PopART's names."""
        found = {"lossScaling_FLOAT": self.loss_scaling}
        for name, host in hosts.items():
            group = self._groups.get(id(host), self._defaults)
            rate, decay = group["lr"], group["weight_decay"]
            numbers = {"learningRate": rate, "weightDecay": decay}
            if self._rule is rules.sgd:
                numbers = {
                    "scaledLearningRate0": rate / self.loss_scaling,
                    "weightDecayScaleFactor0": 1 - rate * decay,
                }
            found.update({f"{key}___specific___{name}": value for key, value in numbers.items()})
        return {name: self._written.get(name, torch.tensor(float(x))) for name, x in found.items()}

    def write(self, settings: Mapping[str, Tensor], hosts: Mapping[str, Tensor]) -> None:
        """Take a checkpoint's settings where they differ from the optimizer's."""
        own = self.settings(hosts)
        self._written = {k: v for k, v in settings.items() if k in own and v != own[k]}
        self.loss_scaling = float(self._written.get("lossScaling_FLOAT", self.loss_scaling))
        for name, host in hosts.items():
            if not any(key.endswith(f"___specific___{name}") for key in self._written):
                continue
            suffix, values = f"___specific___{name}", {**own, **self._written}
            if self._rule is rules.sgd:
                rate = float(values[f"scaledLearningRate0{suffix}"]) * self.loss_scaling
                shrink = 1 - float(values[f"weightDecayScaleFactor0{suffix}"])
                decay = shrink / rate if rate else 0.0
            else:
                rate, decay = (float(values[k + suffix]) for k in ("learningRate", "weightDecay"))
            group = self._groups.get(id(host), self._defaults)
            self._groups[id(host)] = {**group, "lr": rate, "weight_decay": decay}

    def changes(
        self,
        hosts: Mapping[str, Tensor],
        weights: Mapping[str, Tensor],
        gradients: Mapping[str, Tensor],
        state: dict[str, Any],
    ) -> dict[str, Tensor]:
        """What to subtract from each weight. One that is in no group trains with the defaults."""
        limit, scale = self._extra.get("max_grad_norm", math.inf), 1.0
        if limit < math.inf:
            norm = math.sqrt(sum(float(gradient.norm()) ** 2 for gradient in gradients.values()))
            scale = limit / max(norm, limit) if norm else 1.0
        return {
            name: self._rule(
                weights[name].float(),
                gradient if scale == 1 else gradient * scale,
                state.setdefault(name, {}),
                self._groups.get(id(hosts[name]), self._defaults),
            )
            for name, gradient in gradients.items()
        }


def round_stochastically(values: Tensor, generator: torch.Generator) -> Tensor:
    """float32 to a neighbouring float16, with no bias."""
    exponent = torch.frexp(values).exponent.clamp(min=-13)
    spacing = torch.ldexp(torch.ones_like(values), exponent - 11)
    steps = values.double() / spacing + torch.rand(values.shape, generator=generator)
    return (steps.floor() * spacing).half()
