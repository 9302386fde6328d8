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
from typing import Callable, Iterator, Sequence

import filelock
import platformdirs

from ipu_emulator.compiler.trimming import Tenancy
from ipu_emulator.errors import CompileError, Unavailable

PACKAGE = Path(__file__).resolve().parent.parent
TIME_LIMIT = 300  # seconds for one run of the compiler
_V3 = {"avx", "avx2", "bmi1", "bmi2", "f16c", "fma", "abm", "movbe"}


@functools.lru_cache(maxsize=None)
def _zig() -> Path:
    host()
    spec = importlib.util.find_spec("ziglang")
    if spec is None or spec.origin is None:
        raise Unavailable("the emulator compiles with the ziglang package: pip install ziglang")
    return Path(spec.origin).resolve().with_name("zig")


def zig_folder() -> Path:
    return _zig().parent


@functools.lru_cache(maxsize=None)
def host() -> tuple[str, str]:
    """Zig's names for this system and for a common processor that this one can stand in for."""
    machine = platform.machine().lower()
    machine = {"arm64": "aarch64", "amd64": "x86_64"}.get(machine, machine)
    system = {"linux": "linux-gnu", "darwin": "macos"}.get(sys.platform)
    if system is None or machine not in ("x86_64", "aarch64"):
        raise Unavailable(
            f"the emulator does not run on {sys.platform} with {machine}: it needs the signals and "
            "shared memory of Linux or macOS, on x86-64 or AArch64. On Windows, use WSL."
        )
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


@contextlib.contextmanager
def _writing(folder: str | Path) -> Iterator[None]:
    try:
        yield
    except Unavailable:
        raise
    except OSError as error:
        raise Unavailable(
            f"cannot write to the cache {folder}: {error.strerror or error}. "
            "Set IPU_EMULATOR_CACHE to another directory."
        ) from None


def tenancy() -> Tenancy:
    """This process's hold on the cache. Raises ``Unavailable`` if the emulator cannot run here."""
    _zig()
    chosen = os.environ.get("IPU_EMULATOR_CACHE")
    return _tenancy(os.path.abspath(chosen or platformdirs.user_cache_dir("ipu_emulator")))


@functools.lru_cache(maxsize=None)
def _tenancy(folder: str) -> Tenancy:
    with _writing(folder):
        os.makedirs(folder, mode=0o700, exist_ok=True)
        return Tenancy(Path(folder))


def cache_root() -> Path:
    return tenancy().root


def entry(name: str) -> Path:
    """A place in the cache, which is not deleted while this process lives."""
    root = cache_root()
    with _writing(root):
        return tenancy().use(root / name)


@contextlib.contextmanager
def workshop(folder: Path) -> Iterator[Path]:
    """Hold the lock on one folder of the cache, and yield a scratch directory inside it."""
    with _writing(folder):
        tenancy().grow()
        folder.mkdir(parents=True, exist_ok=True)
        with filelock.FileLock(folder / "lock"), tempfile.TemporaryDirectory(dir=folder) as scratch:
            yield Path(scratch)


def product(path: Path, make: Callable[[Path], object]) -> Path:
    """A file of an entry. If it is missing or damaged, ``make`` writes a new one at some path."""
    record = path.with_name(f"{path.name}.sha256")

    def whole() -> bool:
        with contextlib.suppress(OSError):
            return record.read_bytes() == (file_digest(path) or "absent").encode()
        return False

    if not whole():
        with workshop(path.parent) as scratch:
            if not whole():  # another process may have made it while this one waited
                make(scratch / path.name)
                (scratch / record.name).write_text(file_digest(scratch / path.name))
                for name in (path.name, record.name):
                    (scratch / name).replace(path.with_name(name))
    return path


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
    except OSError as error:
        raise Unavailable(f"cannot run the compiler {command[0]}: {error.strerror}") from None
    return done.returncode == 0, done.stdout.decode(errors="replace")


def shared_library(source: Path, flags: Sequence[str], scratch: Path) -> Path:
    """Compile and link with no runtime library: zig would first spend minutes building one."""
    common = ["-fPIC", "-g0", "-ffp-contract=off", "-fno-sanitize=all", "-fno-stack-protector"]
    link = ["-shared", "-nostdlib", "-O2", "-s"]
    link += ["-Wl,-undefined,dynamic_lookup"] if host()[0].endswith("macos") else []
    for command in (
        ["cc", *common, *flags, "-c", str(source), "-o", "library.o"],
        ["cc", *link, "library.o", "-o", "library.so"],
    ):
        succeeded, said = zig(command, scratch)
        if not succeeded:
            raise CompileError(f"could not generate host code:\n{said[-4000:]}", check="compile")
    return scratch / "library.so"


def build_runtime(path: Path) -> None:
    flags = ["-std=c++17", "-O2", "-fno-exceptions", "-fno-threadsafe-statics"]
    flags += ["-fno-strict-aliasing", "-fvisibility=hidden"]
    try:
        shared_library(PACKAGE / "runtime" / "loop.cpp", flags, path.parent).replace(path)
    except CompileError as error:
        raise Unavailable(f"the emulator's runtime does not build: {error}") from None


def runtime() -> Path:
    """The library that runs programs, built on first use."""
    return product(entry(f"runtime-{identity()}") / "runtime.so", build_runtime)
