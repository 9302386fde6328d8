"""The codelets as backends for ``snnref.check``: one graph, in three places."""

from __future__ import annotations

import contextlib
import functools
from pathlib import Path
from typing import Any, Callable, Dict

import numpy as np

from ipu_emulator import Target, TileMemoryError
from ipu_impl import running
from ipu_impl.call import Call
from snnref.spec import Neuron, Numerics, Unsupported, backend, preset
from snnref.spec import vocabulary as names

__all__ = ["emulator", "ipu", "ipumodel"]

Backend = Callable[..., Dict[str, np.ndarray]]


def _run(
    place: str,
    folder: Path | None,
    target: Target | None,
    neuron: str | Neuron,
    numerics: str | Numerics,
    **inputs: Any,
) -> dict[str, np.ndarray]:
    neuron, numerics = preset(neuron), Numerics.named(numerics)
    running.floating_point(numerics)  # declines before any work is done
    used = names.inputs_of(neuron)
    given = {k: v for k, v in names.validate(neuron, inputs).items() if k in used}
    shape = given["x"].shape
    if neuron.recurrence == "full":
        given.setdefault("recurrent", np.zeros((shape[2], shape[2])))
    given = {name: np.asarray(value, numerics.dtype) for name, value in given.items()}
    backward = any(name in given for name in names.COTANGENTS)
    outputs = [name for name in names.outputs_of(neuron) if backward or name in names.TRACES]
    half = numerics.storage == "fp16"
    shapes = {name: value.shape for name, value in given.items()}
    call = Call.of(neuron, shape, "half" if half else "float", shapes, outputs)
    options = running.Options.to_judge(place, numerics, given["x"])
    try:
        runner = running.Runner(call, options, target, folder)
    except TileMemoryError as error:
        raise Unsupported(f"a layer of {list(shape)} does not fit the IPU: {error}") from None
    with contextlib.closing(runner.engine):
        return runner(**given)


def make_backend(place: str, folder: Path | None = None, target: Target | None = None) -> Backend:
    """The backend of a place. Sources in ``folder`` replace our own, to test the judge."""

    def run(
        neuron: str | Neuron,
        numerics: str | Numerics,
        x: Any,
        beta: Any = None,
        threshold: Any = None,
        alpha: Any = None,
        gain: Any = None,
        bias: Any = None,
        v_reset: Any = None,
        recurrent: Any = None,
        v0: Any = None,
        i0: Any = None,
        spikes0: Any = None,
        d_spikes: Any = None,
        d_v: Any = None,
        d_i: Any = None,
    ) -> dict[str, np.ndarray]:
        """Run a layer's codelets, forward and, given a cotangent, backward."""
        arguments = locals()
        inputs = {name: arguments[name] for name in names.INPUTS}
        return _run(place, folder, target, neuron, numerics, **inputs)

    run.__name__ = run.__qualname__ = place
    where = functools.partial(running.where, place)
    return backend(where=where, profiles=running.own_profiles(place))(run)


emulator = make_backend("emulator")
ipumodel = make_backend("ipumodel")
ipu = make_backend("ipu")
