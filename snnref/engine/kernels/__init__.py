"""The engine's arithmetic, as Numba functions on vectors of 16 floats."""
