"""Other machines, and trouble on this one: a result, or an error that blames no codelet."""

import os
import subprocess
import sys

import pytest

import ipu_codelets
import ipu_emulator as ipu
from ipu_emulator.compiler import toolchain, trimming
from ipu_emulator.compiler.build import Mode, build
from ipu_emulator.graph import Codelets
from tests.emulator.test_compiler import write

#: zig's name for a target, and how a library for it begins: Mach-O or ELF, and its processor.
TARGETS = {
    "aarch64-macos": (b"\xcf\xfa\xed\xfe", 4, b"\x0c\0\0\x01"),
    "aarch64-linux-gnu": (b"\x7fELF", 18, b"\xb7\0"),
}


@pytest.mark.exhaustive
@pytest.mark.parametrize("target", TARGETS)
def test_the_runtime_and_the_codelets_build_for(target, tmp_path, monkeypatch):
    path, names = ipu_codelets.FOLDER / "forward.cpp", ["snnref::Forward<half>"]
    here = ipu.describe_vertex(path, names[0])
    monkeypatch.setattr(toolchain, "host", lambda: (target, "baseline"))
    toolchain.build_runtime(tmp_path / "runtime.so")
    source = "".join(f'#include "{file}"\n' for file in sorted({*ipu_codelets.SOURCES.values()}))
    names += ["snnref::Backward<float>", "snnref::Product<float>"]
    library = build(Codelets.of(path), source.encode(), names, Mode(), tmp_path)
    assert library.types[0] == here
    magic, offset, processor = TARGETS[target]
    for built in (tmp_path / "runtime.so", tmp_path / "library.so"):
        assert built.read_bytes().startswith(magic)
        assert built.read_bytes().startswith(processor, offset)


WINDOWS = """
import os, signal, socket, sys, numpy, filelock, platformdirs, subprocess
del os.register_at_fork, os.fork, socket.CMSG_SPACE, socket.SCM_RIGHTS, signal.SIGPROF
sys.modules["fcntl"] = None
import ipu_emulator.cli
sys.platform = "win32"
try:
    ipu_emulator.Engine(ipu_emulator.Graph(), ipu_emulator.Sequence())
except ipu_emulator.Unavailable as error:
    print(error)
print(ipu_emulator.cli.main(["vertices", sys.argv[1]]), ipu_emulator.cli.main(["c++", "a.cpp"]))
"""


def test_on_windows_it_imports_and_says_why_it_cannot_run(tmp_path):
    command = [sys.executable, "-c", WINDOWS, write(tmp_path / "v.cpp", "")]
    done = subprocess.run(command, capture_output=True, text=True)
    assert "does not run on win32" in done.stdout and done.stdout.endswith("WSL.\n2 2\n")
    assert done.stderr.count("does not run on win32") == 2 and "Traceback" not in done.stderr


@pytest.mark.parametrize("variable", ["IPU_EMULATOR_CACHE", "HOME", trimming.VARIABLE])
def test_a_cache_that_cannot_be_used_gives_no_verdict(variable, cli, tmp_path, monkeypatch):
    source = write(tmp_path / "v.cpp", "*y = 1;")
    for name in ("IPU_EMULATOR_CACHE", "XDG_CACHE_HOME"):
        monkeypatch.delenv(name, raising=False)
    monkeypatch.setenv("HOME", str(tmp_path))
    monkeypatch.setenv(variable, str(source))  # not even root can make a folder in a file
    words = "megabytes" if variable == trimming.VARIABLE else f"cannot write to the cache {source}"
    with pytest.raises(ipu.Unavailable, match=words):
        ipu.run_vertex(source, "V", {"y": 0})
    (tmp_path / "mine.py").write_text(
        "import ipu_emulator\ndef lif(x, beta):\n"
        f"    ipu_emulator.run_vertex({str(source)!r}, 'V', dict(y=0))"
    )
    for backend in ("emulator", "mine.py:lif"):
        status, printed = cli("check", backend, "--neuron", "paper.lif", "--numerics", "fp32")
        assert status == 2 and words in printed, printed


def test_a_damaged_runtime_is_built_again(tmp_path, monkeypatch):
    whole, builds = toolchain.runtime().read_bytes(), []
    monkeypatch.setenv("IPU_EMULATOR_CACHE", str(tmp_path))
    monkeypatch.setattr(toolchain, "build_runtime", lambda p: builds.append(p.write_bytes(whole)))
    path = toolchain.runtime()
    for damaged in (whole, b"", whole[:5000], whole[:-1] + b"?"):
        path.write_bytes(damaged)
        assert toolchain.runtime().read_bytes() == whole
    path.unlink()
    assert toolchain.runtime().read_bytes() == whole and len(builds) == 5


def test_the_cache_loses_its_oldest_entries_but_none_in_use(tmp_path, monkeypatch):
    monkeypatch.setenv(trimming.VARIABLE, "0.0025")
    names = [f"{k:032x}" for k in range(5)]
    for age, name in enumerate([*names, "not ours"]):
        (tmp_path / name).mkdir()
        (tmp_path / name / "library.so").write_bytes(bytes(1000))
        os.utime(tmp_path / name, (0, 1000 - age))

    def left():
        return [k for k, name in enumerate(names) if (tmp_path / name).exists()]

    other, this = trimming.Tenancy(tmp_path), trimming.Tenancy(tmp_path)
    (tmp_path / "users" / "killed.user").touch()
    os.utime(tmp_path / "users" / "killed.user", (0, 0))
    other.use(tmp_path / names[4])
    this.grow()
    assert left() == [0, 4]
    monkeypatch.setenv(trimming.VARIABLE, "0")
    trimming.Tenancy(tmp_path).end()  # it added nothing
    assert left() == [0, 4]
    last = trimming.Tenancy(tmp_path)
    last.grow()
    assert left() == [4]
    for tenancy in (other, this, last):
        tenancy.end()
    assert left() == [] and (tmp_path / "not ours").exists()
