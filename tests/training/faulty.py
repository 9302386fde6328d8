"""A plain trainer that rounds between layers, and the faults that can be seeded in it."""

import dataclasses

import numpy as np

from snnref.oracle import network_parts as parts
from snnref.oracle import simulate
from snnref.spec import Numerics
from snnref.trainer import SLOTS
from snnref.training import Conv, Dense, MaxPool, Spiking, Step, Trainer

#: Each fault, the network that shows it, and the output that must be blamed first.
FAULTS = {
    "input rounded to bf16": ("dense", "0.x"),
    "bias left out": ("dense", "0.y"),
    "weights rounded to bf16": ("dense", "0.y"),
    "weights of the step before": ("dense", "0.y"),
    "kernel flipped": ("convolutional", "0.y"),
    "pool takes the mean": ("convolutional", "1.y"),
    "image flattened channels last": ("convolutional", "6.x"),
    "decay off by 1%": ("dense", "1.v"),
    "populations interleaved": ("dense", "counts"),
    "loss summed over the batch": ("dense", "loss"),
    "loss gradient off by 1%": ("dense", "3.d_spikes"),
    "loss gradient at the last step only": ("dense", "3.d_spikes"),
    "rate loss not averaged over time": ("strided, rate loss", "6.d_spikes"),
    "mse without its factor of 2": ("recurrent, mse loss", "3.d_spikes"),
    "reset not detached": ("dense", "3.grad_x"),
    "recurrent gradient transposed": ("recurrent, mse loss", "1.grad_recurrent"),
    "last sample missing from the weight gradient": ("dense", "2.grad_weight"),
    "weight gradient rounded to fp16": ("dense", "2.grad_weight"),
    "bias gradient averaged": ("dense", "2.grad_bias"),
    "kernel flipped going back": ("convolutional", "3.grad_x"),
    "pool gradient to the last maximum": ("strided, rate loss", "2.grad_x"),
    "static gradient misses a step": ("dense", "0.d_y"),
    "weight decay in the gradient": ("dense", "mean/0.weight"),
    "beta2 of 0.99": ("dense", "square/0.weight"),
    "no weight decay": ("dense", "parameter/0.weight"),
    "no bias correction": ("dense", "parameter/0.weight"),
    "update count off by one": ("dense", "parameter/0.weight"),
    "eps inside the root": ("dense", "parameter/2.weight"),
    "masters in fp16": ("dense", "parameter/0.weight"),
    "step skipped for nothing": ("dense", "applied"),
    "step unlike record": ("dense", "step"),
    "infer unlike step": ("dense", "counts"),
    "no potentials in the record": ("dense", "1.v"),
}
FP16_FAULTS = {
    "gradients not unscaled": ("dense", "mean/0.weight"),
    "loss not scaled": ("dense", "3.d_spikes"),
    "dot product in fp16": ("wide", "0.y"),
}


def rounded(values, name):
    return np.asarray(values).astype(Numerics.named(name).dtype).astype(np.float64)


class Plain(Trainer):
    def __init__(self, network, parameters, optimizer=None, numerics="fp32", fault=""):
        super().__init__(network, optimizer, numerics)
        self.fault, self.slots, self.stale = fault, {}, dict(parameters)
        self.start_from(parameters)

    def _read(self, slot, name):
        return self.slots[slot, name].copy()

    def _write(self, slot, name, value):
        self.slots[slot, name] = np.array(value, np.float32)

    def store(self, values):
        return rounded(values, self.numerics.storage)

    def working(self, name):
        master = self.slots["parameter", name]
        if self.fault == "weights rounded to bf16":
            master = rounded(master, "bf16")
        return self.store(
            self.stale[name] if self.fault == "weights of the step before" else master
        )

    def neurons(self, k, layer, **inputs):
        neuron, constants = layer.neuron, {n: self.store(v) for n, v in layer.constants.items()}
        if self.fault == "decay off by 1%":
            constants["beta"] = constants["beta"] * 0.99
        if self.fault == "reset not detached":
            neuron = dataclasses.replace(neuron, detach_reset=False)
        if neuron.recurrence != "none":
            constants["recurrent"] = self.working(f"{k}.recurrent")
        return {name: self.store(v) for name, v in simulate(neuron, **constants, **inputs).items()}

    def forward(self, x):
        network, fault, records = self.network, self.fault, []
        x = self.store(rounded(x, "bf16") if fault == "input rounded to bf16" else x)
        for k, layer in enumerate(network.layers):
            if isinstance(layer, Spiking):
                x = np.broadcast_to(x, (network.steps, *x.shape[1:]))
                flat = x.reshape(*x.shape[:2], -1)
                records.append({"x": flat, **self.neurons(k, layer, x=flat)})
                x = records[-1]["spikes"].reshape(x.shape)
                continue
            if fault == "image flattened channels last" and isinstance(layer, Dense):
                x = np.moveaxis(x, 2, -1).reshape(x.shape)
            if isinstance(layer, MaxPool):
                y = parts.max_pool(layer, x)
                if fault == "pool takes the mean":
                    y = np.mean(parts._window_places(layer, x), 0)
            else:
                linear, weight = parts.linear_map(layer, x.shape[2:]), self.working(f"{k}.weight")
                y = linear.apply(
                    x,
                    weight[..., ::-1, ::-1]
                    if fault == "kernel flipped" and isinstance(layer, Conv)
                    else weight,
                )
                if fault == "dot product in fp16":
                    y = np.cumsum((x[..., None, :] * weight).astype(np.float16), -1)[..., -1]
                if layer.bias and fault != "bias left out":
                    y = y + linear.spread(self.working(f"{k}.bias"))
            records.append({"x": x, "y": self.store(y)})
            x = records[-1]["y"]
        if fault == "populations interleaved":
            x = x.reshape(*x.shape[:2], -1, network.classes).swapaxes(2, 3).reshape(x.shape)
        return x, records

    def backward(self, d, records):
        network, fault = self.network, self.fault
        for k, layer in reversed(list(enumerate(network.layers))):
            record = records[k]
            if isinstance(layer, Spiking):
                record["d_spikes"] = d.reshape(record["x"].shape)
                found = self.neurons(k, layer, x=record["x"], d_spikes=record["d_spikes"])
                record.update({n: found[n] for n in ("grad_x", "grad_recurrent") if n in found})
                if fault == "recurrent gradient transposed":
                    record["grad_recurrent"] = record["grad_recurrent"].T
                d = record["grad_x"]
                if k == network.static_layers:
                    d = self.store(
                        d[fault == "static gradient misses a step" :].sum(0, keepdims=True)
                    )
                continue
            x, d = record["x"], d.reshape(record["y"].shape)
            record["d_y"] = d
            if isinstance(layer, MaxPool):
                order = np.arange(x[0, 0, 0].size).reshape(x.shape[3:]) * 1e-12
                d = parts.max_pool_adjoint(
                    layer, x + order * (fault == "pool gradient to the last maximum"), d
                )
            else:
                linear, weight = parts.linear_map(layer, x.shape[2:]), self.working(f"{k}.weight")
                used = slice(
                    -1 if fault == "last sample missing from the weight gradient" else None
                )
                form = "fp16" if fault == "weight gradient rounded to fp16" else "fp32"
                record["grad_weight"] = rounded(linear.grad_weight(d[:, used], x[:, used]), form)
                if layer.bias:
                    share = d.shape[1] if fault == "bias gradient averaged" else 1
                    record["grad_bias"] = rounded(linear.grad_bias(d) / share, "fp32")
                if fault == "kernel flipped going back" and isinstance(layer, Conv):
                    weight = weight[..., ::-1, ::-1]
                d = self.store(linear.grad_x(d, weight))
            record["grad_x"] = d

    def update(self, name, gradient):
        fault, settings, n = self.fault, self.optimizer, self.updates + 1
        old = [self.slots[slot, name].astype(np.float64) for slot in SLOTS]
        gradient = gradient / (1 if fault == "gradients not unscaled" else self.loss_scale)
        if fault == "weight decay in the gradient":
            gradient = gradient + settings.weight_decay * old[0]
        changes = {"no weight decay": {"weight_decay": 0}, "beta2 of 0.99": {"beta2": 0.99}}
        settings = dataclasses.replace(settings, **changes.get(fault, {}))
        n += {"no bias correction": 10**6, "update count off by one": 1}.get(fault, 0)
        parameter, mean, square = parts.adamw(settings, n, gradient, *old)
        if fault == "eps inside the root":
            inside = square + settings.eps * (1 - settings.beta2**n)
            parameter = parts.decayed(settings, old[0]) - parts.descent(settings, n, mean, inside)
        if fault == "masters in fp16":
            parameter = rounded(parameter, "fp16")
        self.stale[name] = old[0]
        for slot, value in zip(SLOTS, (parameter, mean, square)):
            self._write(slot, name, value)

    def _infer(self, x):
        counts = parts.class_spikes(self.network, self.forward(x)[0]).sum(0)
        return counts + (self.fault == "infer unlike step")

    def _step(self, x, labels, layers):
        network, fault = self.network, self.fault
        spikes, records = self.forward(x)
        loss, d = parts.loss(network, spikes, labels)
        d = (
            d
            * self.loss_scale
            * {
                "loss gradient off by 1%": 1.01,
                "loss gradient at the last step only": np.eye(network.steps)[-1][:, None, None],
                "rate loss not averaged over time": network.steps,
                "mse without its factor of 2": 0.5,
                "loss not scaled": 1 / self.loss_scale,
                "step unlike record": 1 if layers is not None else 1.01,
            }.get(fault, 1)
        )
        with np.errstate(all="ignore"):
            self.backward(self.store(d), records)
            gradients = {
                name: records[int(name.split(".")[0])]["grad_" + name.split(".")[1]]
                for name in network.parameter_shapes
            }
            finite = all(np.isfinite(gradient).all() for gradient in gradients.values())
            applied = fault != "step skipped for nothing" and (
                finite or fault == "overflow applied"
            )
            for name, gradient in gradients.items():
                if applied or fault == "skipped step still decays":
                    self.update(name, np.nan_to_num(gradient) * applied)
        if fault == "no potentials in the record":
            del records[1]["v"]
        if layers is not None:
            layers += records
        loss *= len(labels) if fault == "loss summed over the batch" else 1
        return Step(float(np.float32(loss)), parts.class_spikes(network, spikes).sum(0), applied)
