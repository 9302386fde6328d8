"""An integer neuron's trace in hex, in decimal and as a waveform."""

import json

import pytest

from tests.chips.support import needs

NEURON = ("--neuron", "tests.chips.support:tiny", "--set", "shift=2", "--set", "threshold=100")
ROWS = [(-7, -7, 0), (1, -4, 0), (127, 0, 1), (20, 20, 0)]
HEX = "x v spikes\nf9 ff9 0\n01 ffc 0\n7f 000 1\n14 014 0\n"
DECIMAL = "x v spikes\n  -7   -7 0\n   1   -4 0\n 127    0 1\n  20   20 0\n"


@pytest.fixture
def verify(cli, scratch):
    def run(name, text, *more):
        (scratch / name).write_bytes(text.encode())
        return cli("verify", name, *NEURON, *more)

    return run


@pytest.mark.parametrize(
    ("name", "text", "more"),
    [
        ("a.hex", HEX, ()),
        ("a.hex", "\ufeff// a dump\r\n" + HEX.upper().replace("\n", "\r\n").replace(" ", ", "), ()),
        ("a.hex", HEX.partition("\n")[2], ("--columns", "x,v,spikes")),
        ("a.hex", HEX.replace(" ff", " 16'hf_ff"), ()),
        ("a.hex", HEX.replace(" ff", " 1ff"), ("--bits", "v=s13")),
        ("a.mem", HEX.replace("01 ", "1 ").replace(" 0", " 0x0"), ()),
        ("a.txt", DECIMAL, ()),
    ],
)
def test_a_right_trace_passes(verify, name, text, more):
    status, said = verify(name, text, *more)
    assert status == 0 and "4 x 1 x 1" in said, said


@pytest.mark.parametrize(
    ("name", "text", "more"),
    [
        ("a.hex", HEX.replace("7f 000", "7f 00x"), ()),
        ("a.hex", HEX.replace("7f 000", "7f ZZZ"), ()),
        ("a.hex", HEX.replace("014 0", "014 U"), ()),
        ("a.txt", DECIMAL.replace("   0 1", "   X 1"), ()),
        ("a.txt", "0 x x\n" + DECIMAL.partition("\n")[2], ("--columns", "x,v,spikes")),
    ],
)
def test_unknown_bits_fail_and_never_read_as_0(verify, name, text, more):
    status, said = verify(name, text, *more)
    assert status == 1 and "is unknown (x, z or NaN); it must be 0" in said, said


def test_a_wide_register_that_lost_its_sign_fails(verify):
    assert verify("a.hex", HEX.replace(" ff", " 0ff"))[0] == 1


@pytest.mark.parametrize(
    ("text", "more", "cause"),
    [
        (HEX.replace("7f", "xx"), (), "the input x has unknown bits in row 2"),
        (HEX.replace("ffc 0", "ffc"), (), "line 3 has 2 words"),
        (DECIMAL, (), "a table of decimals"),
        (HEX.replace("spikes", "fire"), (), "--map fire=NAME"),
        (HEX.replace("7f", "@9 7f"), (), "jumps to the address"),
        (HEX, ("--bits", "v=s10"), "does not fit s10"),
        (HEX, ("--bits", "v=12"), "as in v=s12"),
        (HEX, ("--bits", "w=s12"), "no signal of this neuron"),
        (HEX, ("--set", "shift=2.5"), "whole numbers"),
        (HEX, ("--latency", "1"), "only for a waveform"),
        ("", (), "no rows"),
    ],
)
def test_a_bad_file_is_refused_with_its_cause(verify, text, more, cause):
    status, said = verify("a.hex", text, *more)
    assert status == 2 and cause in said, said


def waveform(rows):
    """Registered outputs, which change at the edge that takes x."""
    lines = ["$timescale 1ns $end", "$scope module tb $end", "$var reg 1 c ck $end"]
    lines += ["$var reg 8 i x [7:0] $end", "$var integer 32 n t $end", "$scope module core $end"]
    lines += ["$var reg 12 m mem [11:0] $end", "$var reg 1 s spike $end", *["$upscope $end"] * 2]
    lines += ["$enddefinitions $end"]
    for t, (x, v, spikes) in enumerate(rows):
        bits = "x" if v is None else f"{v % 4096:b}"
        lines += [f"#{10 * t}", "0c", f"b{x % 256:b} i", f"#{10 * t + 5}", "1c", f"b{bits} m"]
        lines += [f"{spikes}s"]
    return "\n".join([*lines, ""])


@needs("pywellen")
def test_a_waveform_of_ones_own(verify):
    how = ("--clock", "tb.ck", "--map", "core.mem=v", "--latency", 1)
    status, said = verify("a.vcd", waveform(ROWS), *how)
    assert status == 0 and "before 4 rising edges of tb.ck" in said, said
    status, said = verify("a.vcd", waveform([*ROWS, (-15, None, 0)]), *how)
    assert status == 1 and "v at step 4, sample 0, neuron 0 is unknown" in said
    for text, more, cause in (
        (waveform(ROWS), how[2:], "name the clock with --clock"),
        (waveform(ROWS), (*how, "--valid", "tb.x"), "one bit wide"),
        (waveform(ROWS), (*how, "--map", "tb.nothing=shift"), "unknown signal in --map"),
        (waveform([]), how, "it has no steps"),
        (HEX, how, "no waveform"),
    ):
        status, said = verify("a.vcd", text, *more)
        assert status == 2 and cause in said, said


def test_vectors_are_twos_complement_of_the_stated_width(cli, scratch):
    sizes = ("--steps", 2, "--batch", 1, "--neurons", 3, "--examples", 0)
    assert not cli("gen", "run", *NEURON, "--format", "hex", *sizes)[0]
    about = json.loads((scratch / "run/manifest.json").read_text())["vectors"]
    assert about["words"] == {
        "first": "u1",
        "x": "s8",
        "v0": "s12",
        "shift": "u3",
        "threshold": "u11",
    }
    first, xs, starts = (
        [int(word, 16) for word in (scratch / f"run/vectors/{name}.hex").read_text().split()]
        for name in ("first", "x", "v0")
    )
    assert len(xs) == about["rows"] and first[:7] == [1, 1, 1, 0, 0, 0, 1]
    state, lines = [0] * 3, ["v,spikes"]
    for row, (load, x, v0) in enumerate(zip(first, xs, starts)):
        v = v0 - 4096 * (v0 >= 2048) if load else state[row % 3]
        h = max(min(v - v // 4 + x - 256 * (x >= 128), 2047), -2048)
        state[row % 3] = 0 if h >= 100 else h
        lines.append(f"{state[row % 3]},{int(h >= 100)}")
    (scratch / "run/results.csv").write_text("\n".join(lines))
    assert cli("verify", "run")[0] == 0
    row = len(xs) - 2  # of the middle neuron, at the last step
    lines[1 + row] = "2047,0"
    (scratch / "run/results.csv").write_text("\n".join(lines))
    status, said = cli("verify", "run")
    x = xs[row] - 256 * (xs[row] >= 128)
    assert status == 1 and f"row {row} of the vectors, counted from 0, where x = {x}," in said
    assert f"its run begins at row {row - 3}" in said
    assert "need an integer model" in cli("gen", "other", "--format", "hex")[1]
