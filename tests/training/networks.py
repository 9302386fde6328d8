"""Small networks that between them use every kind of layer, neuron and loss."""

import dataclasses

import numpy as np

from snnref.spec import preset
from snnref.trainer import initial_parameters
from snnref.training import Conv, Dense, Loss, MaxPool, Network, Spiking

LIF = Spiking()
_ODD = Spiking(
    preset("spikingjelly.IFNode", report="pre", slope=2),
    beta=0.75,
    threshold=0.75,
    v_reset=-0.125,
    gain=1.5,
    bias=0.0625,
)

NETWORKS = {
    "dense": Network((13,), (Dense(21), LIF, Dense(6), LIF), steps=6, classes=3),
    "convolutional": Network(
        (2, 13, 11),
        (Conv(3, 3), MaxPool(2), LIF, Conv(4, 2, padding=1), MaxPool(2), LIF, Dense(3), LIF),
        steps=5,
        classes=3,
    ),
    "strided, rate loss": Network(
        (2, 8, 9),
        (Conv(3, 3, 2, 1, bias=False), _ODD, MaxPool(2), Conv(5, 3, 2, 2), _ODD, Dense(6), _ODD),
        steps=4,
        classes=3,
        static=False,
        loss=Loss("rate"),
    ),
    "recurrent, mse loss": Network(
        (9,),
        (Dense(11), Spiking("paper.rcuba"), Dense(6, bias=False), Spiking("paper.rlif")),
        steps=7,
        classes=2,
        loss=Loss("mse", 0.8, 0.2),
    ),
    "recurrent images": Network(
        (1, 5, 6),
        (
            Conv(2, 2),
            Conv(2, 3, 3, 1),
            Spiking("paper.rlif"),
            Dense(7),
            Dense(3),
            Spiking("paper.cuba"),
        ),
        steps=4,
        classes=3,
    ),
    "one step": Network((8,), (Dense(20), LIF, Dense(12), LIF), steps=1, classes=3),
}


def lively(network, seed=0):
    """Parameters large enough for every layer to spike."""
    generator, parameters = np.random.default_rng(seed), initial_parameters(network, seed)
    for name, value in parameters.items():
        if name.endswith("recurrent"):
            value[...] = generator.uniform(-0.2, 0.2, value.shape)
        else:
            value[...] = 2 * value + 0.3 * abs(value).max()
    return parameters


def batch_for(network, seed=0, size=5):
    generator = np.random.default_rng(seed)
    shape = (network.steps, size, *network.input_shape)[network.static :]
    x = generator.uniform(-0.6, 1, shape).astype(np.float32)
    return x, generator.integers(network.classes, size=size)


def overflowing(make, numerics):
    """A trainer whose scaled gradients overflow fp16, and its batch."""
    network = dataclasses.replace(NETWORKS["dense"], steps=25, loss=Loss("mse"))
    parameters = lively(network)
    parameters["2.bias"] += 3  # so that every output fires, far above its target
    trainer = make(network, parameters, None, numerics)
    trainer.load_state({**trainer.state(), "loss_scale": 2.0**15})
    return trainer, batch_for(network, size=1)
