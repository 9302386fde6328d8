"""A layer's graphs as a PopART custom op, for models that the real PopTorch traces.

This has been compiled and run only against a test double of PopART; see docs/sdk.md.
"""

from __future__ import annotations

import ctypes
import functools
import importlib
import importlib.util
import os
from pathlib import Path
from typing import TYPE_CHECKING, Any, Mapping
from urllib.parse import quote_from_bytes

import ipu_codelets
import ipu_emulator as ipu
from ipu_emulator.compiler import toolchain
from ipu_emulator.sdk import installation
from ipu_impl.call import Call
from ipu_impl.layer import build
from snnref.spec import Unavailable

if TYPE_CHECKING:
    from torch import Tensor

__all__ = ["layer"]

_SOURCE = Path(__file__).resolve().with_name("op.cpp")
_FLAGS = ("-shared", "-fPIC", "-DONNX_NAMESPACE=onnx", "-Wl,--no-undefined")


@functools.lru_cache(maxsize=None)
def load() -> ctypes.CDLL:
    """Build the op if the cache lacks it, and register it with PopART."""
    try:
        return ctypes.CDLL(str(installation.build(_SOURCE, ["popart", "poplar"], _FLAGS)))
    except (installation.Unavailable, OSError) as error:
        raise Unavailable(f"the PopART op for spiking layers is unavailable: {error}") from None


def examine() -> str:
    """For ``snnref doctor``: describe PopTorch, or raise if it or the op cannot be used."""
    if importlib.util.find_spec("poptorch") is None:
        raise Unavailable(
            "PopTorch is not installed, so ipu_impl.poptorch is a stand-in that uses the emulator. "
            "For the real one, pip install the poptorch wheel in the Poplar SDK's folder."
        )
    version = importlib.import_module("poptorch").__version__
    load()
    return f"PopTorch {version}; the PopART op builds and loads"


def _stored(call: Call) -> tuple[str, list[str], list[str]]:
    """The path of a call's serial form, as ASCII, and the names of its inputs and outputs.

    PopART keys its cache of executables on attributes, so the name covers the codelets too.
    """
    built = build(call)
    text = ipu.serialize(built.graph, built.program)
    sources = [toolchain.file_digest(path) for path in sorted(ipu_codelets.FOLDER.glob("*pp"))]
    path = toolchain.cache_root() / "popart-graphs" / toolchain.digest(text, sources)
    with toolchain.workshop(path.parent) as scratch:
        (scratch / "graph").write_text(text, encoding="ascii")
        (scratch / "graph").replace(path)
    return quote_from_bytes(os.fsencode(path)), list(built.inputs), list(built.outputs)


@functools.lru_cache(maxsize=256)
def _describe(call: Call) -> tuple[dict[str, Any], list[str], list[str]]:
    """The op's attributes (see op.cpp), and the names of its inputs and outputs."""
    forward, backward, saved = call.split()
    path, inputs, outputs = _stored(forward)
    attributes: dict[str, Any] = dict.fromkeys(("backward", "needs", "gives"), "none")
    attributes.update(forward=path, shape=list(call.shape))
    if call.gradients:
        attributes["backward"], needed, given = _stored(backward)
        sources = {name: f"in {k}" for k, name in enumerate(inputs)}
        sources.update({f"d_{name}": f"grad {k}" for k, name in enumerate(outputs)})
        sources.update({name: f"out {outputs.index(trace)}" for name, trace in saved.items()})
        attributes["needs"] = " ".join(sources[name] for name in needed)
        attributes["gives"] = " ".join(str(inputs.index(name[len("grad_") :])) for name in given)
    return attributes, inputs, outputs


def layer(call: Call, tensors: Mapping[str, Tensor]) -> dict[str, Tensor]:
    """Add a layer to the model that PopTorch is tracing, and return its traces."""
    poptorch = importlib.import_module("poptorch")
    if not poptorch.isRunningOnIpu():  # custom_op would return zeros, and say nothing
        raise RuntimeError("the PopART op runs only inside a trainingModel or an inferenceModel")
    load()
    attributes, inputs, outputs = _describe(call)
    example = tensors["x"].new_zeros(call.shape).requires_grad_(bool(call.gradients))
    operands, examples = [tensors[name] for name in inputs], [example] * len(outputs)
    results = poptorch.custom_op(operands, "Layer", "snnref", 1, examples, attributes=attributes)
    return dict(zip(outputs, results))
