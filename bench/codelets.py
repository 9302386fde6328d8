"""The codelets on the ``layer`` workload: built once and unchecked, as training runs them.

The backends of the same names build a graph on every call and check every load and store.
"""

from __future__ import annotations

import functools
from typing import Any, Callable

import numpy as np

import snnref
from ipu_impl import running
from ipu_impl.call import Call


def _backend(place: str) -> Callable[..., Any]:
    def layer(
        numerics: snnref.Numerics, x: np.ndarray, beta: np.ndarray, d_spikes: np.ndarray
    ) -> dict[str, np.ndarray]:
        inputs = {"x": x, "beta": beta, "d_spikes": d_spikes}
        shapes = {name: array.shape for name, array in inputs.items()}
        dtype = "half" if numerics.storage == "fp16" else "float"
        call = Call.of(snnref.Neuron(), x.shape, dtype, shapes, ("spikes", "v", "grad_x"))
        profile = {"half" if dtype == "half" else "single": numerics}
        return running.runner(call, running.Options(place, **profile))(**inputs)

    where = functools.partial(running.where, place)
    return snnref.backend(where=where, profiles=running.own_profiles(place))(layer)


emulator, ipumodel, ipu = map(_backend, running.PLACES)
