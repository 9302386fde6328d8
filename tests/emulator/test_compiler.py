"""The cache never serves stale code, and what cannot be compiled is explained."""

import subprocess
import sys

import pytest

import ipu_emulator as ipu
from ipu_emulator.compiler import cache, toolchain
from tests.emulator.support import HERE, small_graph, variable

TEMPLATE = """#include <poplar/Vertex.hpp>
%s
struct %s : poplar::Vertex {
  poplar::Output<int> y;
  void compute() { %s }
};
"""


@pytest.fixture
def folder(tmp_path, monkeypatch):
    """An oddly named folder for sources, and a cache that lasts as long as the test."""
    runtime = toolchain.runtime()
    monkeypatch.setenv("IPU_EMULATOR_CACHE", str(tmp_path / "cache"))
    (toolchain.cache_root() / runtime.parent.name).symlink_to(runtime.parent)
    path = tmp_path / "my 'é' $code"
    path.mkdir()
    return path


def write(path, body, before="", name="V"):
    path.write_text(TEMPLATE % (before, name, body))
    return path


def test_the_key_covers_source_headers_and_flags(folder, monkeypatch):
    source = write(folder / "v.cpp", "*y = A + B;", '#include "a.hpp"')
    (folder / "a.hpp").write_text('#include "deep.hpp"')
    (folder / "deep.hpp").write_text("#define A 1")

    def value(flag="-DB=10"):
        return ipu.run_vertex(source, "V", {"y": 0}, flags=[flag, "-O3"])["y"]

    assert value() == 11
    (folder / "deep.hpp").write_text("#define A 2")
    assert value() == 12
    assert value("-DB=20") == 22
    write(source, "*y = A - B;", '#include "a.hpp"')
    assert value() == -8
    monkeypatch.setattr(cache, "build", None)
    assert value() == -8


def test_processes_share_one_compile_and_repair_a_damaged_cache(folder):
    source = write(folder / "v.cpp", "*y = 5;")
    code = "import sys, ipu_emulator as e; print(e.run_vertex(sys.argv[1], 'V', {'y': 0})['y'])"
    for _ in range(2):
        command = [sys.executable, "-c", code, str(source)]
        processes = [subprocess.Popen(command, stdout=subprocess.PIPE) for _ in range(2)]
        assert [process.communicate()[0] for process in processes] == [b"5\n"] * 2
        (library,) = toolchain.cache_root().glob("[0-9a-f]*/*.so")
        library.write_bytes(b"damaged")


@pytest.mark.parametrize(
    ("before", "body", "message", "line"),
    [
        ("", "*y = missing;", "undeclared identifier 'missing'", 5),
        ('#include "absent.hpp"', "", "'absent.hpp' file not found", 2),
        ("", "*y = *new int(1);", "no heap", 5),
        ("namespace a { int elsewhere(); }", "*y = a::elsewhere();", "a::elsewhere is not def", 5),
        ("", 'asm volatile("bri $lr");', "assembly", 5),
    ],
)
def test_compile_errors_are_readable(folder, before, body, message, line):
    source = write(folder / "v.cpp", body, before)
    with pytest.raises(ipu.CompileError, match=message) as caught:
        ipu.run_vertex(source, "V", {"y": 0})
    assert caught.value.location == f"{source}:{line}"


def test_ipu_mode_is_opt_in_and_inputs_are_const(folder):
    source = folder / "v.cpp"
    source.write_text("""#include <poplar/Vertex.hpp>
        struct V : poplar::Vertex {
          poplar::Input<poplar::Vector<float>> x;
          poplar::Output<float> y;
          void compute() {
        #ifdef __IPU__
            float *first = &x[0];
            *y = (float2{*first, 3} * 2.0f)[1] + __IPU_ARCH_VERSION__;
        #else
            x[0] = 1;
        #endif
          }
        };""")
    with pytest.raises(ipu.CompileError, match=r"const(?s:.*)x\[0\] = 1"):
        ipu.run_vertex(source, "V", {"x": [1], "y": 0})
    flags = ["-DIPU_EMULATOR_WRITABLE_INPUTS"]
    assert ipu.run_vertex(source, "V", {"x": [1], "y": 0}, ipu=True, flags=flags)["y"] == 8


def test_classes_are_found_among_several_files(folder):
    graph = small_graph()
    graph.add_codelets(write(folder / "macro.cpp", "*y = 4;", "#define NAME Hidden", "NAME"))
    y, x = graph.add_variable("int", 1), variable(graph, "x", 3, values=2)
    graph.set_tile_mapping(y, 0)
    graph.create_host_read("y", y)
    step = graph.add_compute_set()
    graph.add_vertex(step, "Hidden", 0, {"y": y})
    graph.add_vertex(step, "Sum", 0, {"x": x[1:], "total": x[0]})
    engine = ipu.Engine(graph, ipu.Execute(step))
    engine.run()
    assert engine.read("y")[0] == engine.read("x")[0] == 4


@pytest.mark.parametrize(
    ("file", "name", "flags", "message"),
    [
        ("graphs.cpp", "Nothing", [], "has no vertex class Nothing"),
        ("graphs.cpp", "Sum *v); int f(", [], "not the name of a C"),
        ("graphs.cpp", "", [], "not the name of a C"),
        ("graphs.cpp", "Sum", ["-ffast-math"], "unsupported compiler flag"),
        ("absent.cpp", "Sum", [], "cannot read"),
        (".", "Sum", [], "cannot read"),
    ],
)
def test_bad_requests(file, name, flags, message):
    with pytest.raises(ipu.CompileError, match=message):
        ipu.describe_vertex(HERE / file, name, flags=flags)
