import numpy as np

from snnref.cases.sparse import named_case
from snnref.spec import Numerics, preset
from snnref.spec.network import Dense, Network, Spiking


def case_of(name, neuron="paper.lif", numerics="fp32"):
    return named_case(name, preset(neuron), Numerics.named(numerics))


def network_of(sizes, neuron="paper.lif", steps=6, **settings):
    layers = [part for size in sizes[1:] for part in (Dense(size), Spiking(neuron))]
    settings = {"classes": sizes[-1], "static": False, **settings}
    return Network((sizes[0],), tuple(layers), steps, **settings)


def events(network, batch, rate=0.3, seed=0):
    shape = (network.steps, batch, *network.input_shape)
    return np.random.default_rng(seed).random(shape) < rate


def same(first, second):
    """Whether two dicts of arrays agree to the bit."""
    return first.keys() == second.keys() and all(np.array_equal(first[k], second[k]) for k in first)
