"""Outside code compiles, or the error names the flag with which it does."""

import numpy as np
import pytest

import ipu_emulator as ipu
from ipu_emulator.cli import main
from tests.emulator.test_compiler import write


@pytest.mark.parametrize(
    ("before", "body", "ipu_mode", "cure"),
    [
        ("", "*y = float2{1, 2}[1];", False, ["-D__IPU__"]),
        ('#include "inc.hpp"', "*y = float2{1, TWO}[1];", False, ["-I{}/include", "-D__IPU__"]),
        ("", '\n#ifdef __IPU__\nasm("bri 0");\n#endif\n*y = 2;', True, ["-U__IPU__"]),
        ("", "*y = missing;", False, []),
    ],
)
def test_an_error_names_the_flags_that_cure_it(tmp_path, before, body, ipu_mode, cure):
    (tmp_path / "include").mkdir()
    (tmp_path / "include" / "inc.hpp").write_text("#define TWO 2")
    source, cure = write(tmp_path / "v.cpp", body, before), [c.format(tmp_path) for c in cure]
    with pytest.raises(ipu.CompileError) as caught:
        ipu.run_vertex(source, "V", {"y": 0}, ipu=ipu_mode)
    assert list(caught.value.cure) == cure
    assert (f"It compiles with {' '.join(cure)}" in str(caught.value)) == bool(cure)
    if cure:
        assert ipu.run_vertex(source, "V", {"y": 0}, flags=cure)["y"] == 2


CLASSES = """#include <poplar/Vertex.hpp>
#include <ipudef.h>
using namespace poplar;
namespace ns {
enum class Mode { A, B };
struct Base : MultiVertex { Input<Vector<half, VectorLayout::ONE_PTR, 8>> x; };
template <typename T, unsigned N, Mode> struct Good : Base { void compute(unsigned) {} };
template struct Good<half, 2, Mode::B>;
template struct Good<uint2, 1, Mode::A>;
}
struct Holder { ns::Base inside; };
struct Heap : Vertex { void compute() { delete new int; } };
#ifdef __IPU__
struct Hidden : Vertex { void compute() {} };
#endif
"""


def test_one_command_lists_and_compiles_the_vertices_of_a_file(tmp_path, capsys):
    source = tmp_path / "v.cpp"
    source.write_text(CLASSES)
    assert main(["vertices", str(source)]) == 1
    printed = capsys.readouterr().out
    assert "ns::Good<half,2,(ns::Mode)1>: all workers\n  input   half[] x  ONE_PTR, al" in printed
    assert "Heap: FAILED" in printed and "no heap" in printed and "2 of 3 vertex" in printed
    assert "ns::Good<uint2,1,(ns::Mode)0>: all" in printed
    assert main(["vertices", str(source), "Hidden"]) == 1
    assert "It compiles with -D__IPU__" in capsys.readouterr().out
    assert main(["vertices", str(source), "Hidden", "--ipu"]) == 0


BUILTINS = """#include <poplar/Vertex.hpp>
#include <ipu_intrinsics>
#include <ipuvectormath>
using namespace poplar;
float first(const Vector<float> &values) { return values[0]; }
struct V : Vertex {
  InOut<Vector<float>> y;
  Output<Vector<float>> uniform, normal;
  void compute() {
    const float2 sums = ipu::sum(half4{2048, 1, 3, 4});
    y[1] = sums[0] + 2 * sums[1];
    y[2] = ipu::andc(float2{-3, 1}, float2{-0.0f, 0})[0];
    y[3] = __builtin_ipu_f16tof32(half2_fmax(half2{1, 5}, half2_fmin(half2{9, 9}, half2{7, 7}))[0]);
    y[4] = first(y) + y->size();
    for (rptsize_t k = 0; k < uniform.size(); ++k)
      uniform[k] = __builtin_ipu_urand_f32(), normal[k] = __builtin_ipu_f32v2grand()[1];
  }
};
"""


def test_the_builtins_and_idioms_of_outside_code(tmp_path):
    source = tmp_path / "v.cpp"
    source.write_text(BUILTINS)
    fields = {"y": [10, 0, 0, 0, 0], "uniform": np.zeros(10_000), "normal": np.zeros(10_000)}
    out, same, other = (ipu.run_vertex(source, "V", fields, ipu=True, seed=s) for s in (1, 1, 2))
    assert out["y"].tolist() == [10, 2063, 3, 7, 15]
    assert (out["uniform"] == same["uniform"]).all() and (out["normal"] != other["normal"]).any()
    assert 0.499 < abs(out["uniform"]).max() <= 0.5 and abs(out["uniform"].mean()) < 0.012
    assert abs(out["normal"].mean()) < 0.04 and abs(out["normal"].std() - 1) < 0.03
