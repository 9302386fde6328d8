"""The processor that Numba compiles for. ``NUMBA_CPU_NAME`` and its kin are honoured."""

from __future__ import annotations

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


TRIPLE: str = llvm.get_process_triple()
CPU: str = getattr(numba.config, "CPU_NAME", None) or llvm.get_host_cpu_name()
FEATURES = _features()
X86 = TRIPLE.startswith("x86_64")
ARM = TRIPLE.startswith(("aarch64", "arm64"))
#: Whether instructions convert fp16. Elsewhere LLVM would call a library that may be absent.
CONVERTS_HALF = ARM or "+f16c" in FEATURES.split(",")
