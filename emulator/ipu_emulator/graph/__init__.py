"""Graphs, tensors and programs as plain data. Nothing here compiles or runs anything."""

from ipu_emulator.graph.model import Codelets, ComputeSet, Graph, Stream, Vertices, convert, numeric

__all__ = ["Codelets", "ComputeSet", "Graph", "Stream", "Vertices", "convert", "numeric"]
