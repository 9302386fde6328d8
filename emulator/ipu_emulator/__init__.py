"""Poplar's graph model, and an emulator that runs unmodified IPU codelets with no SDK."""

from ipu_emulator import _released
from ipu_emulator.compiler.reflect import Field, VertexType
from ipu_emulator.errors import CodeletError, CompileError, GraphError, TileMemoryError, Unavailable
from ipu_emulator.execution.counting import profile
from ipu_emulator.execution.engine import Engine
from ipu_emulator.execution.vertex import describe_vertex, run_vertex
from ipu_emulator.graph.model import ComputeSet, Graph, Stream
from ipu_emulator.graph.program import Copy, Execute, Program, Repeat, RepeatWhile, Sequence, Switch
from ipu_emulator.graph.target import FloatingPoint, Target
from ipu_emulator.graph.tensor import Regions, Tensor, concat
from ipu_emulator.profiling.steps import Profile
from ipu_emulator.serial import deserialize, serialize

_released.keep_names()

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
    "Unavailable",
    "VertexType",
    "concat",
    "describe_vertex",
    "deserialize",
    "profile",
    "run_vertex",
    "serialize",
]
