"""Cases as rows of vectors for ``$readmemh``: a file for each input, and a row for each step."""

from __future__ import annotations

import math
from pathlib import Path
from typing import Any, Sequence

import numpy as np

from snnref._files import atomic_write
from snnref.cases.case import Case, Setup
from snnref.files.words import Word
from snnref.spec import UsageError

FIRST = "first"


def check_fits(setup: Setup) -> None:
    names = setup.names
    if not names.integer:
        raise UsageError("vectors in hex need an integer model")
    for name in setup.named.intersection(names.matrices):
        raise UsageError(f"a row of vectors cannot hold the matrix {name}: pin it, or use npz")
    for name in setup.named:
        if name == FIRST or not name.isascii():
            raise UsageError(f"{name} cannot be the name of a file of vectors: rename it")


def _order(setup: Setup) -> tuple[int, ...]:
    """One neuron runs each lane to its end. A core of several goes through them at each step."""
    return (1, 0, 2) if setup.accepts.neurons else (1, 2, 0)


def from_rows(setup: Setup, rows: np.ndarray, shape: Sequence[int]) -> np.ndarray:
    order = _order(setup)
    return rows.reshape([shape[axis] for axis in order]).transpose(np.argsort(order))


def write_vectors(folder: Path, setup: Setup, cases: Sequence[Case]) -> dict[str, Any]:
    """Returns what the manifest says about them."""
    count, widths = sum(math.prod(case.shape) for case in cases), {}
    for name in (FIRST, *(name for name in setup.names.inputs if name in setup.named)):
        parts = []
        for case in cases:
            first = np.arange(case.shape[0])[:, None, None] == 0
            spread = np.broadcast_to(first if name == FIRST else case.inputs[name], case.shape)
            parts.append(spread.transpose(_order(setup)).astype(np.int64).ravel())
        rows = np.concatenate(parts)
        ends: list[float] = [int(rows.min()), int(rows.max())]
        if setup.has_range(name):
            ends += [*setup.range_of(name), *setup.names.ranges.get(name, ())]
        word = widths[name] = Word.holding(min(ends), max(ends))
        mask, digits = (1 << word.bits) - 1, -(-word.bits // 4)
        with atomic_write(folder / "vectors" / f"{name}.hex") as stream:
            stream.write("".join(f"{n & mask:0{digits}x}\n" for n in rows.tolist()).encode())
    with atomic_write(folder / "vectors.vh") as stream:
        stream.write(_header(count, widths).encode())
    return {"rows": count, "words": {name: str(word) for name, word in widths.items()}}


def _header(count: int, widths: dict[str, Word]) -> str:
    lines = [
        "// Written by `snnref gen`. Include it in a testbench that runs in this folder.",
        f"// Where {FIRST}_rows is 1, load the starting state before the step.",
        f"localparam ROWS = {count};",
    ]
    for name, word in widths.items():
        lines.append(f"reg {'signed ' * word.signed}[{word.bits - 1}:0] {name}_rows [0:ROWS-1];")
    lines += ["initial begin"]
    lines += [f'    $readmemh("vectors/{name}.hex", {name}_rows);' for name in widths]
    return "\n".join([*lines, "end", ""])
