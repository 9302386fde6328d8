import numpy as np
import pytest

from snnref import UsageError
from snnref.spec.network import Conv, Dense, Loss, MaxPool, Network, Spiking, csnn, dsnn, named
from snnref.spec.trainer import AdamW, initial_parameters


def test_the_papers_networks():
    assert dsnn().parameter_shapes == {
        **{"0.weight": (1000, 784), "0.bias": (1000,)},
        **{"2.weight": (10, 1000), "2.bias": (10,)},
    }
    assert csnn().shapes[1::3] == ((12, 24, 24), (64, 8, 8), (10,))
    assert csnn((3, 32, 32)).parameter_shapes["6.weight"] == (10, 64 * 5 * 5)
    assert (dsnn().static_layers, csnn().static_layers, csnn(static=False).static_layers) == (
        1,
        2,
        0,
    )


def test_sizes_and_populations():
    network = named("12-7-10", (3, 4), 500, Spiking("paper.rlif"), loss=Loss("mse", 0.8, 0.2))
    assert network.parameter_shapes["1.recurrent"] == (7,)
    assert (network.population, network.targets) == (50, (1000, 250))


def test_parameters_start_as_torchs_do():
    drawn = initial_parameters(csnn(), seed=3)
    for name in ("3.weight", "3.bias"):
        assert 0.9 < abs(drawn[name]).max() * 300**0.5 <= 1
    assert np.array_equal(drawn["3.bias"], initial_parameters(csnn(), seed=3)["3.bias"])


@pytest.mark.parametrize(
    ("make", "message"),
    [
        (lambda: named("784x10"), "sizes like"),
        (lambda: named("784-10", (5, 5)), "takes 784 inputs"),
        (lambda: named("dsnn", outputs=15), "do not divide"),
        (lambda: named("99999-99999-10"), "elements, over"),
        (lambda: dsnn(steps=0), "steps is a whole number"),
        (lambda: csnn((1, 8, 8)), "exceeds its input"),
        (lambda: csnn((784,)), "needs .channels"),
        (lambda: Network((4,), (Dense(10),)), "ends with"),
        (lambda: Network((1, 4, 4), (Conv(10, 4), Spiking())), "ends with"),
        (lambda: Network((1, 4, 4), (MaxPool(), Dense(10), Spiking())), "starts with"),
        (lambda: Spiking(beta=float("nan")), "beta is a finite"),
        (lambda: Spiking("sinabs.LIF", threshold=0), "positive threshold"),
        (lambda: Loss("counts"), "did you mean 'count'"),
        (lambda: AdamW(beta2=1), "below 1"),
    ],
)
def test_a_bad_description_is_named(make, message):
    with pytest.raises(UsageError, match=message):
        make()
