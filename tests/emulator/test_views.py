"""Any chain of views agrees with NumPy, for the host, for a Copy and in the serial form."""

import numpy as np
import pytest
from numpy.testing import assert_array_equal

import ipu_emulator as ipu
from tests.emulator.support import small_graph, variable


def random_view(rng, tensor, array):
    """One more view of both."""
    axis, choice = int(rng.integers(array.ndim)), rng.integers(6)
    if choice == 0:
        order = rng.permutation(array.ndim)
        return tensor.transpose(order), array.transpose(order)
    if choice == 1:
        factor = int(rng.choice([n for n in (1, 2, 3, 4) if array.size % n == 0]))
        shape = [(factor, -1), (-1, factor), (1, -1, factor)][rng.integers(3)]
        return tensor.reshape(shape), array.reshape(shape)
    if choice == 2:
        key = (
            *[slice(None)] * axis,
            slice(rng.integers(array.shape[axis]), None, rng.integers(1, 3)),
        )
        return tensor[key], array[key]
    if choice == 3:
        return tensor[None, ..., -1], array[None, ..., -1]
    if choice == 4:
        return tensor.broadcast_to((2, *array.shape)), np.broadcast_to(array, (2, *array.shape))
    cut = int(rng.integers(array.shape[axis] + 1))
    parts = [tensor.slice(cut, array.shape[axis], axis), tensor.slice(0, cut, axis)]
    return ipu.concat(parts, axis), np.roll(array, -cut, axis)


@pytest.mark.parametrize("seed", range(4))
def test_views_agree_with_numpy(seed):
    rng = np.random.default_rng(seed)
    graph, program, expected = small_graph(), ipu.Sequence(), []
    values = np.arange(120, dtype="f4").reshape(4, 5, 6)
    source = variable(graph, "source", values.shape, [0, 1, 2, 3], values)
    for k in range(60):
        tensor, array = source, values
        for _ in range(rng.integers(1, 7)):
            tensor, array = random_view(rng, tensor, array)
        graph.create_host_read(f"view{k}", tensor)
        program.add(ipu.Copy(tensor, variable(graph, f"copy{k}", array.shape[::-1]).transpose()))
        expected.append(array)
        covered = np.concatenate([np.arange(s, s + n, 4) for s, n in zip(*tensor.footprint())])
        assert set(covered // 4) == set(array.ravel())
    for built in ((graph, program), ipu.deserialize(ipu.serialize(graph, program))):
        with ipu.Engine(*built) as engine:
            engine.run()
            for k, array in enumerate(expected):
                assert_array_equal(engine.read(f"view{k}"), array)
                assert_array_equal(engine.read(f"copy{k}").T, array)


def test_host_access_through_views():
    graph = small_graph()
    a, b = variable(graph, "a", (2, 3)), variable(graph, "b", (2, 1))
    graph.create_host_write("joined", ipu.concat([a, b], 1))
    graph.create_host_read("joined", ipu.concat([a, b], 1))
    graph.create_host_write("turned", a.transpose())
    engine = ipu.Engine(graph, ipu.Sequence())
    engine.write("joined", np.arange(8))
    assert engine.read("b").tolist() == [[3], [7]]
    out = np.zeros((4, 2)).T
    assert engine.read("joined", out) is out and out.ravel().tolist() == list(range(8))
    assert engine.buffer("joined") is None
    engine.buffer("turned")[2, 0] = 9
    assert engine.read("a").tolist() == [[0, 1, 9], [4, 5, 6]]


@pytest.mark.parametrize(
    "misuse",
    [
        lambda t: t[2],
        lambda t: t[0, 0, 0],
        lambda t: t[::-1],
        lambda t: t[[0]],
        lambda t: t.slice(1, 3),
        lambda t: t.reshape(4),
        lambda t: t.reshape(-2, -3),
        lambda t: t.transpose(0, 0),
        lambda t: t.broadcast_to((4, 3)),
        lambda t: t.regions([0], [7]),
        lambda t: t.regions([0, 1], [1, 2, 3]),
        lambda t: t.split([1, 0]),
        lambda t: t.split([0.5, 1]),
        lambda t: t.split().grouped([3]),
        lambda t: ipu.concat([t, t[0]]),
        lambda t: ipu.Copy(t, t[0]),
        lambda t: ipu.Repeat(-1, ipu.Sequence()),
        lambda t: ipu.Sequence(t),
        lambda t: ipu.Target(num_ipus=17),
        lambda t: t.graph.add_variable("double", 3),
        lambda t: t.graph.set_tile_mapping(t, 4),
        lambda t: t.graph.set_tile_mapping(t, [0, 1, 2]),
        lambda t: t.graph.set_initial_value(t, [1, 2]),
        lambda t: t.graph.create_host_read("t", t),
        lambda t: ipu.Graph().set_tile_mapping(t, 0),
    ],
)
def test_misuse_is_refused(misuse):
    with pytest.raises(ipu.GraphError):
        misuse(variable(small_graph(), "t", (2, 3)))
