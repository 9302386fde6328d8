"""A recorded step, recomputed layer by layer in fp64 from the trainer's own inputs."""

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view

import snnref
from snnref.spec.network import Conv, Dense, MaxPool, Spiking


def dense(layer, x, d_y, weight, bias=0.0):
    flat = x.reshape(*x.shape[:2], -1)
    return {
        "y": flat @ weight.T + bias,
        "grad_x": (d_y @ weight).reshape(x.shape),
        "grad_weight": np.einsum("tbo,tbi->oi", d_y, flat),
        "grad_bias": d_y.sum((0, 1)),
    }


def conv(layer, x, d_y, weight, bias=0.0):
    p, s, (rows, columns) = layer.padding, layer.stride, d_y.shape[3:]
    wide = np.pad(x, [(0, 0)] * 3 + [(p, p)] * 2)
    windows = sliding_window_view(wide, weight.shape[2:], (3, 4))[:, :, :, ::s, ::s]
    grad = np.zeros_like(wide)
    for j, k in np.ndindex(*weight.shape[2:]):
        part = np.einsum("tboyx,oc->tbcyx", d_y, weight[:, :, j, k])
        grad[..., j : j + s * rows : s, k : k + s * columns : s] += part
    return {
        "y": np.einsum("tbcyxjk,ocjk->tboyx", windows, weight) + np.reshape(bias, (-1, 1, 1)),
        "grad_x": grad[..., p : p + x.shape[3], p : p + x.shape[4]],
        "grad_weight": np.einsum("tbcyxjk,tboyx->ocjk", windows, d_y),
        "grad_bias": d_y.sum((0, 1, 3, 4)),
    }


def pool(layer, x, d_y):
    n, (rows, columns), grad = layer.size, d_y.shape[3:], np.zeros_like(x)
    places = [np.s_[..., j : n * rows : n, k : n * columns : n] for j, k in np.ndindex(n, n)]
    stack = np.stack([x[place] for place in places])
    for index, place in enumerate(places):
        grad[place] = d_y * (stack.argmax(0) == index)
    return {"y": stack.max(0), "grad_x": grad}


def loss(network, spikes, labels):
    """The mean loss, the counts, and the gradient at the spikes."""
    steps, batch, _ = spikes.shape
    scores = spikes.reshape(steps, batch, network.classes, -1).sum(-1)
    counts, hot = scores.sum(0), np.eye(network.classes)[labels]
    if network.loss.kind == "mse":
        error = counts - np.where(hot, *network.targets)
        value, d = (error**2).mean() / steps, 2 * error / error.size / steps
    else:
        logits = scores if network.loss.kind == "rate" else counts[None]
        logs = logits - np.logaddexp.reduce(logits, -1, keepdims=True)
        value, d = -(logs * hot).sum(-1).mean(), (np.exp(logs) - hot) / batch / len(logs)
    return value, counts, np.broadcast_to(d.repeat(network.population, -1), spikes.shape)


def close(got, want, dtype, name):
    assert got.shape == want.shape, name
    slack = 2e-5 if dtype == np.float32 else 2e-3
    np.testing.assert_allclose(got, want, rtol=0, atol=slack * abs(want).max(), err_msg=name)


def check_record(trainer, x, labels):
    """Take one step, and assert that each part of it is right. Returns the record."""
    network, dtype, record = trainer.network, trainer.numerics.dtype, trainer.record(x, labels)
    layers = [{k: v.astype(np.float64) for k, v in layer.items()} for layer in record.layers]
    assert np.array_equal(layers[0]["x"].ravel(), x.astype(dtype).ravel())
    for index, (layer, got) in enumerate(zip(network.layers, layers)):
        prefix = f"parameter/{index}."
        own = {
            name[len(prefix) :]: value.astype(dtype).astype(np.float64)
            for name, value in record.before.items()
            if name.startswith(prefix)
        }
        if isinstance(layer, Spiking):
            given = {k: dtype.type(v) for k, v in layer.constants.items()}
            given.update(own, x=got["x"], d_spikes=got["d_spikes"])
            if dtype == np.float32:
                want = snnref.simulate(layer.neuron, **given)
            else:  # fp16 parts ways with fp64, but not with the layer backend, which is judged
                want = snnref.engine.numba_backend(layer.neuron, "fp16", **given)
            assert 0 < (got["spikes"] > 0).mean() < 1
            if index == network.static_layers:
                total = got["grad_x"].sum(0).ravel()
                close(layers[index - 1]["d_y"].ravel(), total, dtype, "sum over steps")
        else:
            compute = {Dense: dense, Conv: conv, MaxPool: pool}[type(layer)]
            want = compute(layer, got["x"], got["d_y"], **own)
        assert {f"grad_{kind}" for kind in own} <= set(got)
        for name in set(got) - {"x", "d_y", "d_spikes"}:
            close(got[name], want[name], dtype, f"{index}.{name}")

    value, counts, d = loss(network, layers[-1]["spikes"], labels)
    assert np.isclose(record.step.loss, value, rtol=1e-5)
    assert np.array_equal(record.step.counts, counts)
    close(layers[-1]["d_spikes"], d * record.loss_scale, dtype, "loss")

    adam, n = trainer.optimizer, trainer.updates
    for name in network.parameter_shapes:
        index, kind = name.split(".")
        g = layers[int(index)][f"grad_{kind}"] / record.loss_scale
        assert g.any(), name
        mean = adam.beta1 * record.before[f"mean/{name}"] + (1 - adam.beta1) * g
        square = adam.beta2 * record.before[f"square/{name}"] + (1 - adam.beta2) * g * g
        change = mean / (1 - adam.beta1**n) / (np.sqrt(square / (1 - adam.beta2**n)) + adam.eps)
        value = record.before[f"parameter/{name}"] * (1 - adam.lr * adam.weight_decay)
        for slot, want in (
            ("mean", mean),
            ("square", square),
            ("parameter", value - adam.lr * change),
        ):
            close(record.after[f"{slot}/{name}"], want, np.float32, f"{slot}/{name}")
    return record
