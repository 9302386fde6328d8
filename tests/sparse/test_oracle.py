"""The oracle against torch's autograd in fp64, on a model written from the authors' equations."""

import dataclasses
import math

import numpy as np
import pytest

from snnref.oracle.network import simulate_network
from snnref.oracle.network_parts import loss
from snnref.sparse import Sparsity, SpikeLists, simulate_sparse
from snnref.spec.network import Dense, Network, Spiking
from tests.sparse.support import case_of

ALPHA, GAIN = 0.95, 0.5


def authors_model(weights, x, d_spikes, level, kept=None):
    """Dense, with a delay in every layer. Returns the potentials and the weights' gradients."""
    torch = pytest.importorskip("torch")
    weights = [torch.tensor(weight, requires_grad=True) for weight in weights]
    signal, potentials = torch.tensor(x * 1.0), []
    for k, weight in enumerate(weights):
        u, us, outputs = torch.zeros(x.shape[1], len(weight), dtype=torch.float64), [], []
        for t in range(len(x)):
            reset = u - (u * (u > 1)).detach()  # invisible to the gradient
            u = ALPHA * reset + GAIN * (signal[t - 1] if t else 0 * signal[0]) @ weight.T
            sent, listed = u > 1, u > (level if k < len(weights) - 1 else -math.inf)
            if kept:
                sent, listed = torch.tensor(kept[k].spikes()[t]), torch.tensor(kept[k].listed()[t])
            soft = listed * (u - 1) / (1 + 10 * abs(u - 1))
            us.append(u)
            outputs.append(sent + (soft - soft.detach()))
        signal = torch.stack(outputs)
        potentials.append(torch.stack(us).detach().numpy())
    (signal * torch.tensor(d_spikes)).sum().backward()
    return potentials, [weight.grad.numpy() for weight in weights]


def close(ours, theirs):
    return all(np.allclose(a, b, rtol=1e-10, atol=1e-13) for a, b in zip(ours, theirs))


def test_sparse_equals_dense_under_each_condition_and_given_the_kept_sets():
    generator, met = np.random.default_rng(0), dict.fromkeys(["1", "2", "3", "4", "cut"], 0)
    spiking = Spiking("finkbeiner.lif", beta=ALPHA, gain=GAIN)
    for trial in range(36):
        sizes = generator.integers(6, 16, 4).tolist()
        layers = [part for size in sizes[1:] for part in (Dense(size, False), spiking)]
        network = Network(sizes[:1], layers, 9, sizes[-1], static=False)
        level, activity = (0.9, 0.3, -math.inf)[trial % 3], (0.2, 0.5, 0.8, 1.0)[trial % 4]
        sparsity = Sparsity(activity, level, delay=True, seed=trial)
        parameters = {k: generator.normal(0.1, 0.8, v) for k, v in network.parameter_shapes.items()}
        x = generator.random((9, 2, sizes[0])) < 0.4
        given = (list(parameters.values()), x, generator.normal(size=(9, 2, sizes[-1])))
        traces = simulate_sparse(network, sparsity, parameters, *given[1:])
        v, gradients = ([trace[name] for trace in traces] for name in ("v", "grad_weight"))
        dropped = sum(trace["dropped"].sum((0, 1)) for trace in traces)

        masked, plain = authors_model(*given, level), authors_model(*given, -math.inf)
        if not dropped[0]:
            met["1"] += 1
            assert close(v, plain[0])
        if not dropped.any():
            met["2"] += 1
            assert close(gradients, masked[1])
            met["3" if level == -math.inf else "cut"] += 1
            assert close(gradients, plain[1]) == (level == -math.inf)
        else:
            met["4"] += 1
            kept = [SpikeLists.of(trace, size) for trace, size in zip(traces, sizes[1:])]
            theirs = authors_model(*given, level, kept)
            assert close(v, theirs[0]) and close(gradients, theirs[1])
    assert min(met.values()) >= 3, met


@pytest.mark.parametrize("neuron", ["paper.rlif", "paper.rcuba", "norse.LIFCell"])
def test_lossless_lists_give_the_dense_oracles_gradients(neuron):
    network, _, parameters, x, _, _ = case_of("plain", neuron)
    dense = simulate_network(network, parameters, x, [0, 1, 2])
    d_spikes = loss(network, dense.outputs[-1], np.arange(3))[1]
    traces = simulate_sparse(network, Sparsity.lossless(), parameters, x, d_spikes)
    for name, gradient in dense.gradients.items():
        index, kind = name.split(".")
        assert gradient.any() and close([traces[int(index) // 2][f"grad_{kind}"]], [gradient])


def test_a_dropped_spike_resets_its_neuron_but_reaches_no_one():
    spiking = Spiking(beta=1.0)
    network = Network((1,), (Dense(3, False), spiking, Dense(1, False), spiking), 2, 1, False)
    parameters = {"0.weight": np.full((3, 1), 1.5), "2.weight": np.array([[0.25, 0.5, 8.0]])}
    sparsity = Sparsity(0.7, survivors="lowest")
    hidden, output = simulate_sparse(
        network, sparsity, parameters, [[[1]], [[0]]], np.ones((2, 1, 1))
    )
    assert hidden["v"][:, 0].tolist() == [[1.5] * 3, [0.5] * 3]
    assert output["x"][0].item() == 0.75 and output["grad_weight"][0, 2] == 0
    assert (hidden["d_spikes"][0, 0] != 0).tolist() == [True, True, False]


def test_kept_sets_can_be_handed_over():
    case = case_of("spikes overflow, random", "paper.rcuba")
    traces = simulate_sparse(*case[:5])
    kept = [SpikeLists.of(trace, trace["v"].shape[2]) for trace in traces]
    other = (case.network, dataclasses.replace(case.sparsity, seed=5), *case[2:5])
    assert not np.array_equal(simulate_sparse(*other)[0]["grad_x"], traces[0]["grad_x"])
    assert np.array_equal(simulate_sparse(*other, kept=kept)[0]["grad_x"], traces[0]["grad_x"])
