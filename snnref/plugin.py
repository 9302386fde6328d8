"""The pytest plugin. It loads in every pytest run, so it imports nothing but pytest until used."""

from __future__ import annotations

from typing import Any

import pytest

_OPTIONS = (
    ("backend", "a backend's name, module:function or file.py:function (default: numba, emulator)"),
    (
        "neuron",
        "a preset or file.py:model (default: those of the paper that fit the backend's arguments)",
    ),
    ("numerics", "a numerics profile (default: fp32 and fp16)"),
    ("set", "NAME=VALUE: change a field of the neuron, or pin a parameter"),
    ("scalar", "a parameter that has one value for the whole layer"),
)


def pytest_addoption(parser: pytest.Parser) -> None:
    from snnref._accept_flags import ACCEPT_FLAGS

    group = parser.getgroup("snnref", "spiking-neuron conformance (--pyargs snnref.suite)")
    for name, purpose in _OPTIONS:
        group.addoption(f"--snn-{name}", action="append", default=[], help=f"{purpose}; repeatable")
    for flags, how in ACCEPT_FLAGS.items():
        group.addoption(*(f"--snn-{flag}" for flag in flags), **how)
    group.addoption("--snn-timeout", type=float, help="the limit on one call, in seconds")
    group.addoption("--snn-examples", type=int, help="how many cases Hypothesis draws")
    group.addoption("--snn-seed", type=int, default=0, help="seeds the drawn cases")
    group.addoption("--snn-data", help="a folder of MNIST or N-MNIST files to drive a layer with")
    group.addoption("--snn-save-baseline", metavar="FILE", help="store snn_benchmark's speed-ups")
    group.addoption("--snn-baseline", metavar="FILE", help="fail a speed-up that fell since then")
    group.addoption("--snn-tolerance", type=float, help="the share that it may fall (0.25)")
    known = "a file with one pattern of test ids a line, each expected to fail"
    group.addoption("--snn-known-failures", help=known)
    parser.addini("snn_known_failures", known)


def pytest_configure(config: pytest.Config) -> None:
    known = config.getoption("snn_known_failures")
    if not known and config.getini("snn_known_failures"):
        known = config.rootpath / config.getini("snn_known_failures")
    if known:
        from snnref.suite.known import KnownFailures

        config.pluginmanager.register(KnownFailures(known))
    if config.getoption("snn_backend"):
        from snnref.suite.session import SuiteSession

        config.pluginmanager.register(SuiteSession(config), "snnref-session")


def pytest_generate_tests(metafunc: Any) -> None:
    if metafunc.module.__name__.startswith("snnref.suite."):
        from snnref.suite.session import session_of

        session_of(metafunc.config).parametrize(metafunc)


@pytest.fixture
def snn_benchmark(request: pytest.FixtureRequest, benchmark: Any) -> Any:
    """Judge a backend, and then time it in turns with its rivals. It needs pytest-benchmark."""
    from snnref.benchmarking.fixture import Benchmark

    return Benchmark(request.config, benchmark, request.node.nodeid)
