"""A design in Verilog or VHDL as a backend, through cocotb. ``hdl_server.py`` is the other end."""

from __future__ import annotations

import contextlib
import inspect
import json
import os
import shutil
import signal
import socket
import tempfile
import threading
import time
import weakref
from multiprocessing.connection import Connection
from pathlib import Path
from typing import Any, Callable, Iterable, Mapping, Sequence

import numpy as np

from snnref.spec.backend import backend
from snnref.spec.errors import Breach, Unavailable, UsageError
from snnref.spec.signature import Signature

_VHDL = (".vhd", ".vhdl")
_KEYWORD = inspect.Parameter.KEYWORD_ONLY


def from_cocotb(
    start: Callable[..., Any],
    step: Callable[..., Any],
    *,
    sources: Iterable[str | os.PathLike[str]],
    top: str,
    simulator: str | None = None,
    parameters: Mapping[str, Any] | None = None,
    arguments: Sequence[str] = (),
    neurons: int | None = None,
    timeout: float = 300,
    **traits: Any,
) -> Callable[..., dict[str, np.ndarray]]:
    """Make a backend of a design, for an integer model. One simulation serves every case.

    Both functions are ``async``, stand at the top level of a file, and take the design and then
    any inputs by name, as Python integers. The simulator imports that file.

    Args:
        start: begins a run: it resets the neuron, or loads its starting state.
        step: does one step, and returns a dict of outputs. Each is an integer, or a signal's
            ``value``, which is signed if the model's range for it is. An unknown bit is a fail.
        sources: the design's files, in the order in which they compile.
        top: the name of its top module or entity.
        simulator: cocotb's name for one. The default is Icarus, or GHDL for VHDL.
        parameters: the design's own parameters or generics.
        arguments: more for the simulator's compiler, such as ``--std=08``.
        neurons: for a design that is a whole layer, its size. Values are then lists.
        timeout: the seconds that one case may take.
        **traits: as for :func:`snnref.backend`.
    """
    files = [
        Path(source).absolute()
        for source in ([sources] if isinstance(sources, (str, os.PathLike)) else sources)
    ]
    name = simulator or ("ghdl" if files and files[-1].suffix.lower() in _VHDL else "icarus")
    functions = {"start": _described(start), "step": _described(step)}
    design = _Design(name, files, top, dict(parameters or {}), list(arguments), timeout)

    def run(snnref_names: Signature, **inputs: np.ndarray) -> dict[str, np.ndarray]:
        names, shape = snnref_names, inputs["x"].shape
        if not names.integer:
            raise UsageError("a design needs an integer model: name one as the neuron")
        for drive in set(functions["start"]["takes"]).intersection(names.drives):
            raise UsageError(f"{drive} changes at every step, so start cannot take it")
        lanes = shape[1:2] if neurons else shape[1:]
        given = {}
        for key, array in inputs.items():
            axes = names.axes(key)
            full = np.broadcast_to(array, names.shape_of(key, shape))
            if axes == "NN":
                if not neurons:
                    raise UsageError(f"{key} is a matrix: give from_cocotb the number of neurons")
                full = np.broadcast_to(full, (shape[1], *full.shape))
            elif axes == "TBN":
                full = np.moveaxis(full, 0, len(lanes))
            else:
                full = np.broadcast_to(full, shape[1:])
            given[key] = full.reshape(-1, *full.shape[len(lanes) :]).tolist()
        signed = {k: names.ranges[f"{k}0"][0] < 0 for k in names.states if f"{k}0" in names.ranges}
        request = {"functions": functions, "inputs": given, "drives": names.drives}
        found = design.ask({**request, "signed": {**signed, "spikes": False}})
        return {key: _array(key, values, shape, len(lanes)) for key, values in found.items()}

    taken = dict.fromkeys([*functions["start"]["takes"], *functions["step"]["takes"]])
    named = [inspect.Parameter(key, _KEYWORD) for key in ("snnref_names", *taken)]
    run.__signature__ = inspect.Signature(named)  # type: ignore[attr-defined]
    run.__name__ = top
    own = {"where": design.where, "numerics": "int", "neurons": neurons, "single": not neurons}
    return backend(**{**own, **traits})(run)


def _described(function: Callable[..., Any]) -> dict[str, Any]:
    name = getattr(function, "__qualname__", "")
    file = getattr(getattr(function, "__code__", None), "co_filename", "")
    if (
        not inspect.iscoroutinefunction(function)
        or not name.isidentifier()
        or not os.path.isfile(file)
    ):
        raise UsageError(
            f"{name or function} must be an async function at the top level of a file, "
            "which the simulator can import"
        )
    takes = list(inspect.signature(function).parameters)[1:]
    return {"file": os.path.abspath(file), "name": name, "takes": takes}


def _array(name: str, values: list[Any], shape: tuple[int, ...], lanes: int) -> np.ndarray:
    """From lanes of steps to [steps, batch, neurons]. An unknown value becomes NaN."""
    held = np.array(values, object)
    if held.size != np.prod(shape):
        raise Breach(f"has {held.size:,} values, for {np.prod(shape):,} neuron-steps", name)
    held = np.moveaxis(held.reshape(*shape[1 : 1 + lanes], shape[0], *shape[1 + lanes :]), lanes, 0)
    try:
        return held.astype(np.float64 if None in held else np.int64)
    except OverflowError:
        raise Breach("has a value that int64 cannot hold", name) from None


class _Design:
    """The simulator starts at the first case, and again after it has ended."""

    def __init__(
        self,
        simulator: str,
        sources: list[Path],
        top: str,
        parameters: dict[str, Any],
        arguments: list[str],
        timeout: float,
    ) -> None:
        self.simulator, self.sources, self.top = simulator, sources, top
        self.parameters, self.arguments, self.timeout = parameters, arguments, timeout
        self.running: _Simulation | None = None

    def runner(self) -> Any:
        try:
            from cocotb_tools.runner import get_runner
        except ImportError:
            raise Unavailable("a design needs cocotb 2, from the extra [rtl]") from None
        try:
            return get_runner(self.simulator)
        except (SystemExit, ValueError) as error:
            raise Unavailable(f"the simulator {self.simulator} cannot be used: {error}") from None

    def where(self) -> str:
        self.runner()
        for source in (source for source in self.sources if not source.is_file()):
            raise UsageError(f"the design's source {source} is not a file")
        return f"RTL simulation: {self.simulator}, through cocotb"

    def ask(self, request: Mapping[str, Any]) -> dict[str, list[Any]]:
        simulation = self.running = self.running or _Simulation(self)
        try:
            simulation.connection.send_bytes(json.dumps(request).encode())
            if not simulation.connection.poll(self.timeout):
                raise Breach(f"the design did not finish a case in {self.timeout:g} s", retries=0)
            kind, content = json.loads(simulation.connection.recv_bytes())
        except BaseException as error:
            said, self.running = simulation.said(), None
            simulation.stop()
            if isinstance(error, (EOFError, OSError)):
                raise Breach(f"the simulation ended in a case: {said}", retries=3) from None
            raise
        if kind != "done":
            raise UsageError(content) if kind == "usage" else Breach(content)
        return content


class _Simulation:
    def __init__(self, design: _Design) -> None:
        folder, runner = Path(tempfile.mkdtemp(prefix="snnref-")), design.runner()
        self.log = folder / "log"
        self.held = contextlib.ExitStack()
        self.stop = weakref.finalize(self, self.held.close)
        self.held.callback(shutil.rmtree, folder, ignore_errors=True)
        runner.log.disabled = True
        shared: dict[str, Any] = {"hdl_toplevel": design.top, "parameters": design.parameters}
        shared.update(build_dir=folder, log_file=self.log, timescale=("1ns", "1ps"))
        try:
            runner.build(sources=design.sources, build_args=design.arguments, **shared)
        except (RuntimeError, ValueError, SystemExit) as error:
            raise UsageError(f"{design.top} does not compile: {self.said() or error}") from None

        def simulate() -> None:
            with contextlib.suppress(Exception, SystemExit):  # the log says why
                runner.test(
                    test_module="snnref.adapters.hdl_server",
                    test_args=design.arguments if design.simulator == "ghdl" else [],
                    extra_env={"SNNREF_SOCKET": str(folder / "socket")},
                    results_xml=str(folder / "results.xml"),
                    **shared,
                )

        thread = threading.Thread(target=simulate, daemon=True)
        with socket.socket(socket.AF_UNIX) as listener:
            listener.bind(str(folder / "socket"))
            listener.listen()
            listener.settimeout(0.1)
            thread.start()
            accepted, deadline = None, time.monotonic() + max(design.timeout, 60)
            while accepted is None and thread.is_alive() and time.monotonic() < deadline:
                with contextlib.suppress(socket.timeout):
                    accepted = listener.accept()[0]
        if accepted is None:
            raise Unavailable(f"the simulation of {design.top} did not start: {self.said()}")
        self.connection = Connection(accepted.detach())
        self.held.callback(_end, self.connection, thread, int(self.connection.recv_bytes()))

    def said(self) -> str:
        lines = self.log.read_text(errors="replace").splitlines() if self.log.exists() else []
        lines = [line.strip() for line in lines if line.strip() and "***" not in line]
        return "\n    ".join(lines[-12:])


def _end(connection: Connection, thread: threading.Thread, process: int) -> None:
    connection.close()
    thread.join(1)
    if thread.is_alive():  # so the process has not been waited for, and the number is still its own
        with contextlib.suppress(ProcessLookupError):
            os.kill(process, signal.SIGKILL)
