"""The importer suite's graphs. Each shows one thing that an importer can get wrong."""

from __future__ import annotations

from typing import Any, Callable, NamedTuple

import numpy as np

from snnref.adapters.nir_graphs import nir_package

#: snnTorch's importer knows no other.
DT = 1e-4
STEPS, BATCH, INPUTS, SIZE = 200, 2, 3, 4


class GraphCase(NamedTuple):
    """``build`` makes the graph anew, since an importer may change the one that it is given."""

    name: str
    build: Callable[[], Any]
    dt: float = DT


def spikes_for(shape: tuple[int, ...], steps: int = STEPS) -> np.ndarray:
    return (np.random.default_rng(1).random((steps, BATCH, *shape)) < 0.3).astype(np.float32)


def _drawn(seed: int, low: float, high: float, *shape: int) -> np.ndarray:
    return np.random.default_rng(seed).uniform(low, high, shape).astype(np.float32)


def _affine(gain: float = 1, inputs: int = INPUTS, seed: int = 2) -> Any:
    weight, bias = _drawn(seed, -0.2, 0.8, SIZE, inputs), _drawn(seed + 1, 0.02, 0.1, SIZE)
    return nir_package().Affine(gain * weight, gain * bias)


def _node(kind: str, shape: tuple[int, ...] = (SIZE,), **values: Any) -> Any:
    fields = {name: np.full(shape, value, np.float32) for name, value in values.items()}
    return getattr(nir_package(), kind)(**fields)


def _lif(shape: tuple[int, ...] = (SIZE,), **values: Any) -> Any:
    """The NIR paper's."""
    paper = {"tau": 2.5e-3, "r": 1, "v_leak": 0, "v_threshold": 0.1, "v_reset": 0}
    return _node("LIF", shape, **{**paper, **values})


def _cuba(**values: Any) -> Any:
    """With gains of one, as in the paper's Braille networks."""
    unit = {"tau_syn": 2e-4, "w_in": 2, "tau_mem": 1e-3, "r": 10}
    return _node("CubaLIF", **{**unit, "v_leak": 0, "v_threshold": 2, "v_reset": 0, **values})


def _chain(*nodes: Any) -> Any:
    return nir_package().NIRGraph.from_list(*nodes)


def _wired(nodes: dict[str, Any], *paths: str) -> Any:
    nir = nir_package()
    ends = {"input": nir.Input(np.array([INPUTS])), "output": nir.Output(np.array([SIZE]))}
    edges = [edge for path in paths for edge in zip(path.split(), path.split()[1:])]
    return nir.NIRGraph({**ends, **nodes}, edges)


def _recurrent(*paths: str) -> Any:
    loop = nir_package().Affine(_drawn(4, -0.6, 0.6, SIZE, SIZE), np.zeros(SIZE, np.float32))
    nodes = {"fc": _affine(), "lif": _cuba(), "loop": loop}
    return _wired(nodes, *paths)


def _like_braille() -> Any:
    """Two layers, a bias on the feedback, and the names that snnTorch's exporter gives."""
    loop = nir_package().Affine(_drawn(4, -0.6, 0.4, SIZE, SIZE), _drawn(5, 0.2, 0.5, SIZE))
    nodes = {"fc1": _affine(), "lif1.lif": _cuba(), "lif1.w_rec": loop}
    nodes.update(fc2=_affine(1, SIZE, 6), lif2=_cuba())
    return _wired(nodes, "input fc1 lif1.lif lif1.w_rec lif1.lif fc2 lif2 output")


def _fan_in() -> Any:
    nodes = {"a": _affine(0.5), "b": _affine(0.5, seed=6), "lif": _lif()}
    return _wired(nodes, "input a lif output", "input b lif")


def _image(pool: str = "") -> Any:
    nir, two, none = nir_package(), np.array([2, 2]), np.array([0, 0])
    weight, bias = _drawn(7, -0.1, 0.2, 2, 2, 3, 3), _drawn(8, 0.02, 0.1, 2)
    nodes = [nir.Conv2d((6, 6), weight, 1, 0, 1, 1, bias)]
    nodes += [getattr(nir, pool)(two, two, none)] if pool else []
    return _chain(*nodes, _lif((2, 2, 2) if pool else (2, 4, 4)))


def _flattened() -> Any:
    flatten = nir_package().Flatten({"input": np.array([2, 3])}, 0, -1)
    return _chain(flatten, _affine(0.5, 6), _lif())


def _after_affine(kind: str, **values: Any) -> Any:
    """The Affine is square, so that no error of shape hides an importer that skips a node."""
    return _chain(_affine(0.8, SIZE), _node(kind, **values), _lif())


_TAUS, _LAGS = (1e-3, 2e-3, 4e-3, 8e-3), (1 * DT, 2 * DT, 3 * DT, 5 * DT)
_GRAPHS: dict[str, Callable[[], Any]] = {
    "LIF": lambda: _chain(_affine(), _lif()),
    "LIF, r = 10": lambda: _chain(_affine(), _lif(r=10, v_threshold=0.25)),
    "LIF, v_reset ≠ 0": lambda: _chain(_affine(), _lif(v_reset=0.04)),
    "LIF, v_leak ≠ 0": lambda: _chain(_affine(), _lif(v_leak=0.06)),
    "LIF, tau per neuron": lambda: _chain(_affine(), _lif(tau=_TAUS)),
    "IF, r = dt = 1": lambda: _chain(_affine(), _node("IF", r=1, v_threshold=1)),
    "IF, r = 1/dt": lambda: _chain(_affine(), _node("IF", r=1 / DT, v_threshold=1)),
    "IF, r = 0.5/dt": lambda: _chain(_affine(), _node("IF", r=0.5 / DT, v_threshold=1)),
    "CubaLIF": lambda: _chain(_affine(), _cuba()),
    "CubaLIF, v_leak ≠ 0": lambda: _chain(_affine(), _cuba(v_leak=0.2)),
    "CubaLIF, v_reset ≠ 0": lambda: _chain(_affine(), _cuba(v_reset=0.8)),
    "recurrent CubaLIF": lambda: _recurrent("input fc lif loop lif output"),
    "the same, its edges reordered": lambda: _recurrent("input fc lif output", "lif loop lif"),
    "two layers, feedback with a bias": _like_braille,
    "Linear, then LIF": lambda: _chain(nir_package().Linear(_affine().weight), _lif()),
    "Scale, then LIF": lambda: _after_affine("Scale", scale=(0.5, 0.8, 1.5, 2)),
    "Delay, then LIF": lambda: _after_affine("Delay", delay=_LAGS),
    "fan-in": _fan_in,
    "Conv2d, then LIF": _image,
    "SumPool2d, then LIF": lambda: _image("SumPool2d"),
    "AvgPool2d, then LIF": lambda: _image("AvgPool2d"),
    "Flatten": _flattened,
    "I": lambda: _chain(_affine(), _node("I", r=1 / DT)),
    "LI": lambda: _chain(_affine(), _node("LI", tau=2.5e-3, r=1, v_leak=0)),
    "CubaLI": lambda: _chain(
        _affine(), _node("CubaLI", tau_syn=2e-4, w_in=2, tau_mem=1e-3, r=10, v_leak=0)
    ),
}
GRAPH_CASES = tuple(
    GraphCase(name, build, 1.0 if "dt = 1" in name else DT) for name, build in _GRAPHS.items()
)
