"""The codelets as backends for ``snnref.check``: one graph, in three places."""

from __future__ import annotations

import contextlib
import dataclasses
from pathlib import Path
from typing import Any, Callable, Dict, Mapping

import numpy as np

from ipu_emulator import Target, TileMemoryError
from ipu_impl import environment, running
from ipu_impl.call import Call
from ipu_impl.generated.call import ModelCall
from ipu_impl.lanes import Layout
from snnref.models import Described, model_of, preset
from snnref.spec import Neuron, Numerics, Unsupported, backend
from snnref.spec import vocabulary as names
from snnref.tracing.model import Model
from snnref.tracing.printing import is_generated, provenance

__all__ = ["emulator", "ipu", "ipumodel"]

Arrays = Dict[str, np.ndarray]
Backend = Callable[..., Arrays]


def _hand_written(neuron: Neuron, dtype: str, inputs: Mapping[str, Any]) -> tuple[Call, Arrays]:
    used = names.inputs_of(neuron)
    given = {k: v for k, v in names.validate(neuron, inputs).items() if k in used}
    shape = given["x"].shape
    if neuron.recurrence == "full":
        given.setdefault("recurrent", np.zeros((shape[2], shape[2])))
    backward = any(name in given for name in names.COTANGENTS)
    outputs = [name for name in names.outputs_of(neuron) if backward or name in names.TRACES]
    shapes = {name: value.shape for name, value in given.items()}
    return Call.of(neuron, shape, dtype, shapes, outputs), given


def _generated(model: Model, dtype: str, inputs: Mapping[str, Any]) -> tuple[Layout, Arrays]:
    given = model.signature.validate(inputs)
    backward = any(name in given for name in model.signature.cotangents)
    call = ModelCall.of(model, dtype, {k: v.shape for k, v in given.items()}, backward=backward)
    return call, call.completed(given)


def make_backend(
    place: str,
    folder: Path | None = None,
    target: Target | None = None,
    *,
    tile_code: bool = True,
    specialised: bool = True,
) -> Backend:
    """The backend of a place. Sources in ``folder`` replace our own, to test the judge.

    Args:
        tile_code: whether the emulator defines ``__IPU__``, and so runs what a tile would. If not,
            it runs what IPUModel would, and what the modules do.
        specialised: whether a ``Neuron``'s switches are compiled in, which costs a compile each.
    """
    flags = ["-D__IPU__"] if tile_code and place == "emulator" else []

    def run(
        neuron: Described, numerics: str | Numerics, x: Any, *more: Any, **inputs: Any
    ) -> Arrays:
        """Run a layer of any neuron or model, forward and, given a cotangent, backward.

        The inputs are those of :func:`snnref.simulate`. A ``Neuron``'s may also come in order.
        """
        chosen, numerics = preset(neuron), Numerics.named(numerics)
        running.floating_point(numerics)  # declines before any work is done
        ordered = dict(zip(names.INPUTS, (x, *more)))
        if len(ordered) <= len(more) or ordered.keys() & inputs.keys():
            raise TypeError(f"{place}() got too many positional arguments")
        dtype, inputs = "half" if numerics.storage == "fp16" else "float", {**ordered, **inputs}
        if is_generated(chosen):
            call, given = _generated(model_of(chosen), dtype, inputs)
        else:
            plain, given = _hand_written(chosen, dtype, inputs)
            call = dataclasses.replace(plain, specialised=specialised)
        given = {name: np.asarray(value, numerics.dtype) for name, value in given.items()}
        options = running.Options.to_judge(place, numerics, given["x"])
        with environment.blamed(place):
            try:
                runner = running.Runner(call, options, target, folder, flags)
            except TileMemoryError as error:
                size = list(call.shape)
                raise Unsupported(f"a layer of {size} does not fit the IPU: {error}") from None
            with contextlib.closing(runner.engine):
                return runner(**given)

    def where(neuron: Described | None = None) -> str:
        return running.where(place) + provenance(neuron and preset(neuron))

    run.__name__ = run.__qualname__ = place
    return backend(where=where, profiles=running.own_profiles(place))(run)


emulator = make_backend("emulator")
ipumodel = make_backend("ipumodel")
ipu = make_backend("ipu")
