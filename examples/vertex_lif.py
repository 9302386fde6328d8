"""Check your own Poplar vertex against the oracle, with no IPU and no SDK.

Run this file, or ``snnref check examples/vertex_lif.py:lif``.
"""

from pathlib import Path

import snnref
from ipu_impl import vertex_backend

PARAMETERS = {"decay": "beta", "level": "threshold"}

lif = vertex_backend(
    Path(__file__).with_suffix(".cpp"),
    "Lif<{type}>",
    {"current": "x", "membrane": "v", "fired": "spikes", **PARAMETERS},
    backward=(
        "LifGradient<{type}>",
        {
            "membrane": "v",
            "firedGradient": "d_spikes",
            "currentGradient": "grad_x",
            "carried": "grad_v0",
            "slope": "slope",
            **PARAMETERS,
        },
    ),
    stepwise=True,
    neuron="paper.lif",
)

if __name__ == "__main__":
    for numerics in ("fp32", "fp16"):
        print(snnref.check(lif, "paper.lif", numerics=numerics))
