"""The ``ziglang`` package's clang, and the cache directory that its products go to."""

from __future__ import annotations

import contextlib
import functools
import hashlib
import importlib.util
import os
import platform
import subprocess
import sys
import tempfile
from pathlib import Path
from typing import Iterator, Sequence

import filelock
import platformdirs

from ipu_emulator.errors import CompileError

PACKAGE = Path(__file__).resolve().parent.parent
TIME_LIMIT = 300  # seconds for one run of the compiler
_V3 = {"avx", "avx2", "bmi1", "bmi2", "f16c", "fma", "abm", "movbe"}


@functools.lru_cache(maxsize=None)
def _zig() -> Path:
    spec = importlib.util.find_spec("ziglang")
    if spec is None or spec.origin is None:
        raise CompileError("the emulator compiles with the ziglang package: pip install ziglang")
    return Path(spec.origin).resolve().with_name("zig")


def zig_folder() -> Path:
    return _zig().parent


@functools.lru_cache(maxsize=None)
def host() -> tuple[str, str]:
    """Zig's names for this system and for a common processor that this one can stand in for."""
    machine = {"arm64": "aarch64", "amd64": "x86_64"}.get(platform.machine(), platform.machine())
    system = {"linux": "linux-gnu", "darwin": "macos"}.get(sys.platform)
    if system is None or machine not in ("x86_64", "aarch64"):
        raise CompileError(f"the emulator does not run on {sys.platform} with {machine}")
    features: set[str] = set()
    with contextlib.suppress(OSError):
        features = set(Path("/proc/cpuinfo").read_text().split())
    return f"{machine}-{system}", "x86_64_v3" if features >= _V3 else "baseline"


def digest(*parts: object) -> str:
    return hashlib.sha256(repr(parts).encode()).hexdigest()[:32]


def c_string(text: str | Path) -> bytes:
    """A C++ literal in which no character has a meaning."""
    return b'"' + b"".join(b"\\%03o" % byte for byte in os.fsencode(text)) + b'"'


def file_digest(path: str | Path) -> str:
    try:
        return hashlib.sha256(Path(path).read_bytes()).hexdigest()
    except OSError:
        return ""


@functools.lru_cache(maxsize=None)
def _own_digest() -> str:
    folders = (PACKAGE / name for name in ("compiler", "include", "runtime"))
    files = [p for folder in folders for p in sorted(folder.rglob("*")) if p.suffix != ".pyc"]
    packages = sorted(p.name for p in _zig().parent.parent.glob("ziglang-*-info"))
    return digest([file_digest(p) for p in files], packages, _zig().stat().st_size)


def identity() -> str:
    """Covers the compiler, the host, and everything of ours that shapes a library."""
    return digest(_own_digest(), host())


def cache_root() -> Path:
    chosen = os.environ.get("IPU_EMULATOR_CACHE")
    return _usable(os.path.abspath(chosen or platformdirs.user_cache_dir("ipu_emulator")))


@functools.lru_cache(maxsize=None)
def _usable(folder: str) -> Path:
    try:
        os.makedirs(folder, mode=0o700, exist_ok=True)
        tempfile.TemporaryFile(dir=folder).close()
    except OSError as error:
        raise CompileError(
            f"cannot write to the cache {folder}: {error.strerror}. "
            "Set IPU_EMULATOR_CACHE to another directory."
        ) from None
    return Path(folder)


@contextlib.contextmanager
def workshop(folder: Path) -> Iterator[Path]:
    """Hold the lock on one folder of the cache, and yield a scratch directory inside it."""
    folder.mkdir(parents=True, exist_ok=True)
    with filelock.FileLock(folder / "lock"), tempfile.TemporaryDirectory(dir=folder) as scratch:
        yield Path(scratch)


def zig(arguments: Sequence[str | Path], scratch: Path) -> tuple[bool, str]:
    """Run the compiler in ``scratch``. Returns whether it succeeded, and what it said."""
    environment = dict.fromkeys(("ZIG_GLOBAL_CACHE_DIR", "ZIG_LOCAL_CACHE_DIR"), str(scratch / "z"))
    target, processor = host()
    command = [_zig(), arguments[0], "-target", target, f"-mcpu={processor}", *arguments[1:]]
    try:
        done = subprocess.run(
            list(map(str, command)),
            cwd=scratch,
            env={**environment, "TMPDIR": str(scratch)},
            stdin=subprocess.DEVNULL,
            stdout=subprocess.PIPE,
            stderr=subprocess.STDOUT,
            timeout=TIME_LIMIT,
        )
    except subprocess.TimeoutExpired:
        return False, f"error: the compiler was stopped after {TIME_LIMIT} s"
    return done.returncode == 0, done.stdout.decode(errors="replace")


def shared_library(source: Path, flags: Sequence[str], scratch: Path) -> Path:
    """Compile and link with no runtime library: zig would first spend minutes building one."""
    common = ["-fPIC", "-g0", "-ffp-contract=off", "-fno-sanitize=all", "-fno-stack-protector"]
    link = ["-shared", "-nostdlib", "-O2", "-s"]
    link += ["-Wl,-undefined,dynamic_lookup"] if sys.platform == "darwin" else []
    for command in (
        ["cc", *common, *flags, "-c", str(source), "-o", "library.o"],
        ["cc", *link, "library.o", "-o", "library.so"],
    ):
        succeeded, said = zig(command, scratch)
        if not succeeded:
            raise CompileError(f"could not generate host code:\n{said[-4000:]}", check="compile")
    return scratch / "library.so"


def runtime() -> Path:
    """The library that runs programs, built on first use."""
    path = cache_root() / f"runtime-{identity()}" / "runtime.so"
    if not path.exists():
        with workshop(path.parent) as scratch:
            if not path.exists():
                flags = ["-std=c++17", "-O2", "-fno-exceptions", "-fno-threadsafe-statics"]
                flags += ["-fno-strict-aliasing", "-fvisibility=hidden"]
                shared_library(PACKAGE / "runtime" / "loop.cpp", flags, scratch).replace(path)
    return path
