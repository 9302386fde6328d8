"""What the kernels stand on: a vector type for Numba, a code cache, and a threaded runner."""
