"""The processor that Numba compiles for. ``NUMBA_CPU_NAME`` and its kin are honoured."""

from __future__ import annotations

import os
import sys

import llvmlite.binding as llvm
import numba


def _features() -> str:
    chosen = getattr(numba.config, "CPU_FEATURES", None)
    if chosen is not None:
        return str(chosen)
    try:
        return str(llvm.get_host_cpu_features().flatten())
    except RuntimeError:  # LLVM cannot tell on some systems, and then assumes the baseline
        return ""


def _cache_bytes(glibc_name: int, usual: int) -> int:
    """Only glibc is asked. Elsewhere, and where it does not know, a small usual size is safe."""
    try:
        return max(os.sysconf(glibc_name), usual) if sys.platform == "linux" else usual
    except (OSError, ValueError):
        return usual


TRIPLE: str = llvm.get_process_triple()
CPU: str = getattr(numba.config, "CPU_NAME", None) or llvm.get_host_cpu_name()
FEATURES = _features()
X86 = TRIPLE.startswith("x86_64")
ARM = TRIPLE.startswith(("aarch64", "arm64"))
#: Whether instructions convert fp16. Elsewhere LLVM would call a library that may be absent.
CONVERTS_HALF = ARM or "+f16c" in FEATURES.split(",")
AVX512 = "+avx512f" in FEATURES.split(",")
#: How many vectors of 16 floats the registers hold: 32 of 512 bits, or 16 of 256, or 32 of 128.
REGISTERS = 32 if AVX512 else 8
#: The bytes of a core's first-level and second-level data caches.
L1, L2 = _cache_bytes(188, 1 << 15), _cache_bytes(191, 1 << 19)
