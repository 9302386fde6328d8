"""The emulator's counted estimates: against published hardware counts, and for the LIF vertices.

    python -m bench.cycles [--released FOLDER]

FOLDER holds another version's forward.cpp and backward.cpp. Nothing here is a measurement of ours.
The exit status is 1 if the tuned vertices miss their target.
"""

from __future__ import annotations

import argparse
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

import ipu_codelets
import ipu_emulator as ipu
from ipu_emulator.profiling.steps import about
from ipu_impl.call import Call
from ipu_impl.generated.call import ModelCall
from ipu_impl.layer import build
from snnref import Neuron
from snnref.models import model_of


class Published(NamedTuple):
    vertex: str
    floats: int
    cycles: int
    fitted: bool  #: whether the fixed cost of a compute set was chosen with this count in view


#: Counts on a Mk2, from comments in the tests of graphcore-research/tessellate-ipu at 3ab241f.
HARDWARE = (
    Published("ScaledAdd", 64, 375, True),
    Published("ScaledAdd", 128, 467, True),
    Published("ScaledAdd", 256, 665, True),
    Published("ScaledAdd", 512, 1043, True),
    Published("RowUpdate", 256, 683, False),
    Published("Rotation", 512, 1436, False),
)
STEPS, LANES = 100, 96  # one tile's block
FEWER_AT_LEAST = {"float": 3, "half": 6}


def _on_one_tile(source: Path, vertex: str, fields: dict[str, Any]) -> ipu.Profile:
    """An edge is given as its size. Those that are left out are empty."""
    graph = ipu.Graph()
    graph.add_codelets(source)
    for name, field in ipu.describe_vertex(source, vertex).fields.items():
        if field.direction != "state":
            fields[name] = graph.add_variable(field.type, fields.get(name, 0), name)
            graph.set_tile_mapping(fields[name], 0)
    step = graph.add_compute_set(vertex)
    graph.add_vertex(step, vertex, 0, fields)
    return ipu.profile(graph, ipu.Execute(step))


def estimate(case: Published) -> int:
    source = Path(__file__).with_name("published.cpp")
    fields = ipu.describe_vertex(source, case.vertex).fields
    sizes = {name: case.floats if field.rank else 1 for name, field in fields.items()}
    return _on_one_tile(source, case.vertex, sizes).estimated_cycles


def _each(steps: list[Any]) -> np.ndarray:
    """Operations and cycles for a lane and step, a row for each pass."""
    return np.array([(s.operations, s.compute_cycles) for s in steps]) / (STEPS * LANES)


def released(dtype: str, folder: Path = ipu_codelets.FOLDER) -> np.ndarray:
    """The paper's neuron with one decay, from x to spikes and v, and from d_spikes to grad_x."""
    size = STEPS * LANES
    common = {"beta": 1, "lanes": LANES, "steps": STEPS, "rule": 0, "slope": 1.0}
    passes = {
        "Forward": {"x": size, "spikes": size, "v": size},
        "Backward": {"h": size, "d_spikes": size, "grad_x": size, "wanted": 0},
    }
    profiles = (
        _on_one_tile(folder / ipu_codelets.SOURCES[k], f"snnref::{k}<{dtype}>", {**common, **own})
        for k, own in passes.items()
    )
    return _each([profile.steps[0] for profile in profiles])


def _of_call(call: Any) -> np.ndarray:
    built = build(call)
    return _each(list(ipu.profile(built.graph, built.program).steps[:2]))


def tuned(dtype: str) -> np.ndarray:
    """The same work as :func:`released`."""
    shape = (STEPS, 1, LANES)
    inputs = {"x": shape, "beta": (), "d_spikes": shape}
    return _of_call(Call.of(Neuron(), shape, dtype, inputs, ("spikes", "v", "grad_x")))


def generated(dtype: str) -> np.ndarray:
    """A generated vertex takes every input and gives every gradient, so it has more to do."""
    return _of_call(ModelCall(model_of("paper.lif"), (STEPS, 1, LANES), dtype, backward=True))


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--released", type=Path, default=ipu_codelets.FOLDER, metavar="FOLDER")
    folder, missed = parser.parse_args().released, False
    print(f"{'vertex':12}{'floats':>7}{'hardware':>10}{'estimate':>10}{'error':>7}")
    for case in HARDWARE:
        cycles, note = estimate(case), "  (fitted)" * case.fitted
        error = cycles / case.cycles - 1
        print(
            f"{case.vertex:12}{case.floats:7}{case.cycles:10,}{about(cycles):>10}{error:+7.0%}{note}"
        )
    print("\nFor a lane and step: operations forward, backward and in all, and estimated cycles")
    for dtype, least in FEWER_AT_LEAST.items():
        rows = {"released": released(dtype, folder), "tuned": tuned(dtype)}
        rows["generated"] = generated(dtype)
        for label, row in rows.items():
            operations = "".join(f"{count:8.1f}" for count in (*row[:, 0], row[:, 0].sum()))
            print(f"{label:10}{dtype:6}{operations}{float(f'{row[:, 1].sum():.2g}'):8g}")
        fewer = rows["released"][:, 0].sum() / rows["tuned"][:, 0].sum()
        print(f"tuned, {dtype}: {fewer:.1f} times fewer operations; the target is {least}")
        missed |= fewer < least
    return int(missed)


if __name__ == "__main__":
    raise SystemExit(main())
