"""Poplar's graph model, and an emulator that runs unmodified IPU codelets with no SDK."""

from ipu_emulator.errors import CodeletError, CompileError, GraphError, TileMemoryError
from ipu_emulator.graph import ComputeSet, Graph
from ipu_emulator.program import Copy, Execute, Program, Repeat, Sequence
from ipu_emulator.target import FloatingPoint, Target
from ipu_emulator.tensor import Regions, Tensor, concat

__all__ = [
    "CodeletError",
    "CompileError",
    "ComputeSet",
    "Copy",
    "Execute",
    "FloatingPoint",
    "Graph",
    "GraphError",
    "Program",
    "Regions",
    "Repeat",
    "Sequence",
    "Target",
    "Tensor",
    "TileMemoryError",
    "concat",
]
