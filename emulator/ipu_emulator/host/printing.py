"""The text of ``PrintTensor`` and of ``printProfileSummary``."""

from __future__ import annotations

import textwrap

import numpy as np

from ipu_emulator.graph.runs import Array
from ipu_emulator.profiling.steps import Profile, about


def _nested(words: Array) -> str:
    if words.ndim < 2:
        return f"[{' '.join(words)}]" if words.ndim else str(words)
    return "[\n" + "".join(textwrap.indent(_nested(row), "  ") + "\n" for row in words) + "]"


def format_tensor(values: Array) -> str:
    if values.dtype.kind == "b":
        return _nested(np.where(values.view(np.uint8), "true", "false"))
    if values.dtype.kind != "f":
        return _nested(values.astype(str))
    sizes = np.abs(values[np.isfinite(values) & (values != 0)]).astype(float)
    form = "%.7f" if ((sizes >= 1e-4) & (sizes < 1e8)).all() else "%.7e"
    return _nested(np.array([form % value for value in values.flat], str).reshape(values.shape))


def format_summary(profile: Profile, steps: bool) -> str:
    target, memory = profile.target, profile.memory_per_tile
    lines = [
        "Counted by the emulator, and not by Poplar. Cycles are estimates.",
        f"Target: {target.num_ipus} IPU(s) of {target.tiles_per_ipu:,} tiles, "
        f"each with {target.bytes_per_tile:,} B",
        "Memory Usage:",
        *(f"  {kind.replace('_', ' ')}: {each.sum():,} B" for kind, each in profile.memory.items()),
        f"  fullest tile: {memory.max():,} B, on tile {memory.argmax()}",
        "Execution, of all runs so far:",
        f"  exchanged on chip: {profile.on_chip_bytes:,} B",
        f"  exchanged between IPUs: {profile.inter_ipu_bytes:,} B",
        f"  estimated cycles: {profile.printed_cycles}",
    ]
    if steps:
        lines.append(f"  {'runs':>9} {'vertices':>9} {'bytes':>12} {'est. cycles':>12}  step")
        lines += [
            f"  {s.runs:9,} {s.vertices:9,} {s.on_chip_bytes + s.inter_ipu_bytes:12,} "
            f"{about(s.compute_cycles + s.exchange_cycles):>12}  {s.name}"
            for s in profile.steps
        ]
    return "\n".join(lines) + "\n"
