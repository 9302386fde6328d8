"""Reading a NIR graph, from a file or from the ``nir`` package's objects."""

from __future__ import annotations

import dataclasses
import json
import os
from pathlib import Path
from typing import Any, Iterator, Mapping

import numpy as np

from snnref.spec.errors import Unavailable, UsageError
from snnref.spec.graph import MOST_NODES, Edge, Graph
from snnref.spec.graph_nodes import FIELDS, PORT, GraphNode

MAX_BYTES = 8 << 30
#: The key, in a graph's metadata, of the time step and the conventions that an export needs.
METADATA = "snnref"


def nir_package() -> Any:
    try:
        import nir
    except ImportError:
        raise Unavailable("NIR graphs need `pip install nir`, and Python 3.10 or later") from None
    return nir


def is_graph(thing: Any) -> bool:
    """Whether it is for :func:`from_nir`, and not a neuron."""
    if isinstance(thing, str):
        return thing.lower().endswith(".nir")
    return isinstance(thing, (Graph, os.PathLike)) or type(thing).__name__ == "NIRGraph"


def from_nir(graph: Any, dt: float | None = None, **conventions: Any) -> Graph:
    """Read a NIR graph, for ``simulate`` and ``judge_trace``.

    Args:
        graph: the path of a ``.nir`` file, or a ``nir.NIRGraph``.
        dt: the time step, in the unit of the graph's time constants. NIR has none; only a graph
            from :func:`snnref.to_nir` records its own, and its conventions.
        **conventions: what NIR leaves open, such as ``reset="subtract"``. See docs/nir.md.

    Raises:
        UsageError: naming a node that is unsupported, malformed or of the wrong shape.
    """
    if isinstance(graph, Graph):
        return dataclasses.replace(graph, dt=graph.dt if dt is None else dt).using(conventions)
    is_path = isinstance(graph, (str, os.PathLike))
    where = str(graph) if is_path else "the graph"
    if not is_path and not isinstance(graph, nir_package().NIRGraph):
        raise UsageError(f"a graph is a .nir file or a nir.NIRGraph, not {type(graph).__name__}")
    content = _read(Path(graph)) if is_path else _opened(graph)
    try:
        nodes, edges = _flattened(content, "")
        recorded = _recorded(content)
        dt = recorded.get("dt") if dt is None else dt
        if dt is None:
            raise UsageError("NIR has no time step, so give dt, such as --dt 1e-4")
        name = Path(graph).name if is_path else "graph"
        found = Graph(nodes, tuple(edges), dt, recorded.get("conventions", {}), name)
    except UsageError as error:
        raise UsageError(f"{where}: {error}") from None
    return found.using(conventions)


def _recorded(content: Mapping[str, Any]) -> dict[str, Any]:
    try:
        found = dict(json.loads(dict(content.get("metadata", {})).get(METADATA, "{}")))
        return {**found, "conventions": dict(found.get("conventions", {}))}
    except (TypeError, ValueError):
        raise UsageError(f"its metadata {METADATA!r} is damaged") from None


def _read(path: Path) -> dict[str, Any]:
    """``nir.read`` would not say which node it cannot make, so they are made one by one."""
    import h5py

    serialization = nir_package().serialization
    try:
        path.open("rb").close()
        if not h5py.is_hdf5(path):
            raise ValueError("it is no NIR file, which is HDF5")
        with h5py.File(path, "r") as file:
            if not isinstance(file.get("node"), h5py.Group):
                raise ValueError("it holds no NIR graph")
            check_size(file)
            return serialization.hdf2dict(file["node"])
    except (OSError, ValueError, KeyError, RuntimeError, TypeError) as error:
        raise UsageError(f"cannot read {path}: {getattr(error, 'strerror', '') or error}") from None


def check_size(file: Any) -> None:
    size = sum(_sizes(file))
    if size > MAX_BYTES:
        raise ValueError(f"it unpacks to {size >> 30} GiB, and the limit is {MAX_BYTES >> 30}")


def _sizes(group: Any) -> Iterator[int]:
    import h5py

    for name in group:
        if not isinstance(group.get(name, getlink=True), h5py.HardLink):
            raise ValueError(f"{group.name}/{name} is a link, and links are not followed")
        item = group[name]
        if isinstance(item, h5py.Dataset) and (item.external or item.is_virtual):
            raise ValueError(f"{item.name} refers to data that is not in this file")
        yield from _sizes(item) if isinstance(item, h5py.Group) else [getattr(item, "nbytes", 0)]


def _opened(graph: Any) -> dict[str, Any]:
    """A graph as a file holds it, but with its nodes already made."""
    nested = nir_package().NIRGraph
    nodes = {k: _opened(v) if isinstance(v, nested) else v for k, v in graph.nodes.items()}
    return {"type": "NIRGraph", "nodes": nodes, "edges": graph.edges, "metadata": graph.metadata}


def _text(value: Any) -> str:
    return value.decode(errors="replace") if isinstance(value, bytes) else str(value)


def _is_graph(content: Any) -> bool:
    return isinstance(content, dict) and _text(content.get("type")) == "NIRGraph"


def _flattened(content: Any, prefix: str) -> tuple[dict[str, GraphNode], list[Edge]]:
    """A nested graph's nodes get its name before theirs, and its ports pass values on."""
    where = f"the nested graph {prefix[:-1]}" if prefix else "it"
    if not _is_graph(content) or not isinstance(content.get("nodes"), dict):
        raise UsageError(f"{where} is no graph of nodes")
    if len(content["nodes"]) > MOST_NODES or prefix.count(".") > 50:
        raise UsageError(f"{where} has over {MOST_NODES:,} nodes, or is nested too deeply")
    nodes: dict[str, GraphNode] = {}
    edges: list[Edge] = []
    ports: dict[tuple[str, str], list[str]] = {}
    for key, item in content["nodes"].items():
        name = prefix + _text(key)
        if _is_graph(item):
            added, inner = _flattened(item, f"{name}.")
            edges += inner
            for kind in ("Input", "Output"):
                ports[name, kind] = [k for k, node in added.items() if node.kind == kind]
                added.update(dict.fromkeys(ports[name, kind], GraphNode(PORT)))
        else:
            added = {name: _node(name, item)}
        for twice in set(added).intersection(nodes):
            raise UsageError(f"two nodes are named {twice}")
        nodes.update(added)

    def end(key: Any, kind: str) -> str:
        name = prefix + _text(key)
        found = ports.get((name, kind), [name])
        if len(found) != 1:
            raise UsageError(f"an edge names the nested graph {name}, which has not one {kind}")
        return found[0]

    listed = content.get("edges", ())
    if np.size(listed) and np.shape(listed)[1:] != (2,):
        raise UsageError(f"{where} has edges that are not pairs of names")
    return nodes, edges + [(end(a, "Output"), end(b, "Input")) for a, b in listed]


def _node(name: str, item: Any) -> GraphNode:
    kind = _text(item.get("type")) if isinstance(item, dict) else type(item).__name__
    if kind not in FIELDS:
        raise UsageError(
            f"node {name} is a {kind}, which is not supported; these are: {', '.join(FIELDS)}"
        )
    try:
        made = nir_package().dict2NIRNode(item) if isinstance(item, dict) else item
        if kind in ("Input", "Output"):
            return GraphNode(kind, {"shape": np.asarray(made.input_type["input"])})
        return GraphNode(kind, {field: _plain(getattr(made, field)) for field in FIELDS[kind]})
    except Exception as error:  # the package checks by assertion, or not at all
        raise UsageError(f"node {name} ({kind}) is malformed: {error!r}") from None


def _plain(value: Any) -> Any:
    """Exporters leave torch's tensors in their nodes, and ``None`` for no bias."""
    if isinstance(value, str):
        return value
    value = value.detach().cpu() if hasattr(value, "detach") else value
    return np.array(0.0 if value is None else value)
