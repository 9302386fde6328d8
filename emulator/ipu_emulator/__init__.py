"""Poplar's graph model, and an emulator that runs unmodified IPU codelets with no SDK."""

from ipu_emulator.compiler.reflect import Field, VertexType
from ipu_emulator.engine import Engine
from ipu_emulator.errors import CodeletError, CompileError, GraphError, TileMemoryError
from ipu_emulator.graph import ComputeSet, Graph, Stream
from ipu_emulator.profiling import Profile, profile
from ipu_emulator.program import Copy, Execute, Program, Repeat, RepeatWhile, Sequence, Switch
from ipu_emulator.serial import deserialize, serialize
from ipu_emulator.target import FloatingPoint, Target
from ipu_emulator.tensor import Regions, Tensor, concat
from ipu_emulator.vertex import describe_vertex, run_vertex

__all__ = [
    "CodeletError",
    "CompileError",
    "ComputeSet",
    "Copy",
    "Engine",
    "Execute",
    "Field",
    "FloatingPoint",
    "Graph",
    "GraphError",
    "Profile",
    "Program",
    "Regions",
    "Repeat",
    "RepeatWhile",
    "Sequence",
    "Stream",
    "Switch",
    "Target",
    "Tensor",
    "TileMemoryError",
    "VertexType",
    "concat",
    "describe_vertex",
    "deserialize",
    "profile",
    "run_vertex",
    "serialize",
]
