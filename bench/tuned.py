"""Each peer's trainer in its best form, for ``snnref train --backend bench.tuned:NAME``."""

from __future__ import annotations

from typing import Any

from bench import field
from snnref.benchmarking import Workload, jobs, workload
from snnref.spec.network import Network


def name_of(peer: str) -> str:
    return f"{__name__}:{peer.replace('-', '_').replace('.', '_')}"


def __getattr__(name: str) -> type:
    """A class is made when it is asked for, so that only its own framework is imported."""
    for peer in field.PEERS:
        if name_of(peer) == f"{__name__}:{name}":
            return _tuned(peer)
    raise AttributeError(name)


def _tuned(peer: str) -> type:
    base: Any = jobs.load(field.peer(peer, workload("dsnn")), workload("dsnn"))

    class Tuned(base):
        def __init__(self, network: Network, *arguments: Any) -> None:
            form = field.peer(peer, Workload(peer, network.steps, 1, network)).form
            super().__init__(network, *arguments, **form)

    return Tuned
