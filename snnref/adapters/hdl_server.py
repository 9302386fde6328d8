"""The cocotb test that runs inside a simulator, and does the cases that ``hdl.py`` sends."""

from __future__ import annotations

import functools
import json
import numbers
import os
import runpy
import socket
import sys
import traceback
from multiprocessing.connection import Connection
from typing import Any, Mapping

import cocotb
from cocotb.types import Logic, LogicArray


class _Usage(Exception):
    """A fault of the driver, and not of the design."""


@functools.lru_cache(maxsize=None)
def _names_in(file: str) -> Mapping[str, Any]:
    sys.path.append(os.path.dirname(file))
    try:
        return runpy.run_path(file, run_name="snnref_driver")
    except Exception as error:
        raise _Usage(f"the simulator cannot import {file}: {error!r}") from None


def _number(name: str, value: Any, signed: bool | None) -> Any:
    """``None`` if any bit is unknown."""
    if isinstance(value, numbers.Integral):
        return int(value)
    if isinstance(value, (list, tuple)):
        return [_number(name, each, signed) for each in value]
    if not isinstance(value, (Logic, LogicArray)):
        raise _Usage(f"step must return {name} as an integer or a signal's value, not {value!r}")
    if signed is None:
        raise _Usage(f"{name} has no range, so its sign is not known: return value.to_signed()")
    bits = str(value)
    if bits.strip("01"):
        return None
    return int(bits, 2) - (int(signed and bits[0] == "1") << len(bits))


async def _run(dut: Any, request: Mapping[str, Any]) -> dict[str, list[Any]]:
    inputs, found = request["inputs"], {}  # type: ignore[var-annotated]
    start, step = (request["functions"][name] for name in ("start", "step"))
    begin, advance = (_names_in(each["file"])[each["name"]] for each in (start, step))
    for lane, sequence in enumerate(inputs["x"]):
        await begin(dut, **{name: inputs[name][lane] for name in start["takes"]})
        own = {name: inputs[name][lane] for name in step["takes"]}
        for t in range(len(sequence)):
            now = {k: v[t] if k in request["drives"] else v for k, v in own.items()}
            outputs = await advance(dut, **now)
            if not isinstance(outputs, Mapping):
                raise _Usage("step must return a dict such as {'spikes': ..., 'v': ...}")
            for name, value in outputs.items():
                found.setdefault(name, []).append(_number(name, value, request["signed"].get(name)))
    return found


@cocotb.test()
async def serve(dut: Any) -> None:
    with socket.socket(socket.AF_UNIX) as client:
        client.connect(os.environ["SNNREF_SOCKET"])
        connection = Connection(client.detach())
    with connection:
        connection.send_bytes(str(os.getpid()).encode())
        while True:
            try:
                request = json.loads(connection.recv_bytes())
            except EOFError:
                return
            answer: tuple[str, Any]
            try:
                if os.environ.get("COCOTB_RESOLVE_X", "").lower() not in ("", "error"):
                    raise _Usage("COCOTB_RESOLVE_X would hide unknown bits: unset it")
                answer = "done", await _run(dut, request)
            except _Usage as error:
                answer = "usage", str(error)
            except Exception as error:
                files = {each["file"] for each in request["functions"].values()}
                frames = [
                    f for f in traceback.extract_tb(error.__traceback__) if f.filename in files
                ]
                place = f" (at {frames[-1].filename}:{frames[-1].lineno})" if frames else ""
                answer = "breach", f"the driver raised {type(error).__name__}: {error}{place}"
            connection.send_bytes(json.dumps(answer).encode())
