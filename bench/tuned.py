"""Each peer's trainer in its best form, for ``snnref train --backend bench.tuned:NAME``."""

from __future__ import annotations

import functools
from typing import Any

from bench import field
from snnref.benchmarking import Workload, jobs
from snnref.spec.network import Network
from snnref.spec.trainer import Trainer


def name_of(peer: str) -> str:
    return f"{__name__}:{peer.replace('-', '_').replace('.', '_')}"


def _trainer(peer: str, network: Network, *arguments: Any) -> Trainer:
    task = Workload(peer, network.steps, 1, network)
    entry = field.peer(peer, task)
    return jobs.load(entry, task)(network, *arguments, **entry.form)


snntorch_tutorial, snntorch, spikingjelly, torch_compile, jax = (
    functools.partial(_trainer, peer) for peer in field.PEERS
)
