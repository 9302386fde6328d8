"""Who runs each workload, and in which form."""

from __future__ import annotations

import dataclasses
import os
from typing import Any, Iterable

import platformdirs

from snnref.benchmarking import Entry, Workload
from snnref.spec.network import Conv

OURS = "numba"
TUTORIAL, HOISTED, JELLY, COMPILE, JAX = PEERS = (
    "snntorch-tutorial",
    "snntorch",
    "spikingjelly",
    "torch.compile",
    "jax",
)
PACKAGES = dict(zip(PEERS, ("snntorch", "snntorch", "spikingjelly", "torch", "jax")))
#: Each peer's module in :mod:`bench.peers`, and its trainer there.
_HOMES = {
    TUTORIAL: ("snntorch_peer", "Tutorial"),
    HOISTED: ("snntorch_peer", "Hoisted"),
    JELLY: ("spikingjelly_peer", "Jelly"),
    COMPILE: ("compile_peer", "Compiled"),
    JAX: ("jax_peer", "Jax"),
}


def _each(**choices: Iterable[Any]) -> list[dict[str, Any]]:
    forms: list[dict[str, Any]] = [{}]
    for name, values in choices.items():
        forms = [{**form, name: value} for form in forms for value in values]
    return forms


def kind(task: Workload) -> str:
    """The standard workload that is most like this one."""
    if task.network is None:
        return "layer"
    if not task.network.static:
        return "sparse"
    return "csnn" if isinstance(task.network.layers[0], Conv) else "dsnn"


def forms(peer: str, task: Workload) -> list[dict[str, Any]]:
    """Every form that ``python -m bench forms`` tries."""
    orders = ("steps", "layers")
    if task.network is None:
        return {
            JELLY: _each(order=orders),
            COMPILE: _each(chunk=(1, 5, 10, 20)),
            JAX: _each(unroll=(1, 2, 5), adjoint=("automatic", "written")),
        }.get(peer, [{}])
    images = kind(task) == "csnn"
    layouts = {"channels_last": (True, False)} if images else {}
    return {
        HOISTED: _each(order=orders, **layouts),
        JELLY: _each(order=orders, **layouts),
        COMPILE: _each(order=orders, chunk=(1, 5, 25 if kind(task) == "dsnn" else 10)),
        JAX: _each(
            order=orders, **{"pool": ("window", "select")} if images else {"unroll": (1, 5)}
        ),
    }.get(peer, [{}])


#: The fastest forms found on the machine of docs/performance.md.
BEST: dict[str, dict[str, dict[str, Any]]] = {
    "dsnn": {
        HOISTED: {"order": "layers"},
        JELLY: {"order": "layers"},
        COMPILE: {"order": "steps", "chunk": 25},
        JAX: {"order": "steps", "unroll": 5},
    },
    "csnn": {
        HOISTED: {"order": "layers", "channels_last": True},
        JELLY: {"order": "layers", "channels_last": True},
        COMPILE: {"order": "steps", "chunk": 5},
        JAX: {"order": "layers", "pool": "window"},
    },
    "layer": {
        JELLY: {"order": "steps"},
        COMPILE: {"chunk": 5},
        JAX: {"unroll": 1, "adjoint": "written"},
    },
    "sparse": {
        HOISTED: {"order": "layers"},
        JELLY: {"order": "layers"},
        COMPILE: {"order": "steps", "chunk": 5},
        JAX: {"order": "layers", "unroll": 1},
    },
}


def peer(name: str, task: Workload, form: dict[str, Any] | None = None) -> Entry:
    module, trainer = _HOMES[name]
    backend = f"bench.peers.{module}:{'layer' if task.network is None else trainer}"
    best = BEST.get(kind(task), {}).get(name, {})
    return Entry(backend, name, form=best if form is None else form, keep_pages=True)


def peers(task: Workload) -> list[str]:
    """The tutorial has no lone layer: there, it is snnTorch's only form."""
    return [name for name in PEERS if name != TUTORIAL or task.network is not None]


def entry(name: str, task: Workload, **changes: Any) -> Entry:
    """A peer, one of our backends, or anyone's ``module:name``."""
    if name in PEERS:
        found = peer(name, task)
    elif name in ("emulator", "ipumodel", "ipu") and task.network is None:
        found = Entry(f"bench.codelets:{name}", name)
    elif name == OURS and task.network is None:
        found = Entry(name, form={"gradients": ["x"]})  # as for the peers
    else:
        found = Entry(name)
    return dataclasses.replace(found, **changes)


def cache_compilers() -> None:
    """Keep the peers' compiled code on disk, for this process and those that it starts."""
    folder = platformdirs.user_cache_path("snnref") / "bench"
    os.environ.setdefault("TORCHINDUCTOR_CACHE_DIR", str(folder / "inductor"))
    os.environ.setdefault("TORCHINDUCTOR_COMPILE_THREADS", "1")
    os.environ.setdefault("JAX_COMPILATION_CACHE_DIR", str(folder / "jax"))
    os.environ.setdefault("JAX_PERSISTENT_CACHE_MIN_COMPILE_TIME_SECS", "0")
