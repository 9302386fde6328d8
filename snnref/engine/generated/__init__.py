"""Kernels that are printed from a model's graph, and the programs that run them as a layer."""
