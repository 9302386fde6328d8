"""half against NumPy and gfloat, over every value, in checked and unchecked builds."""

import numpy as np
import pytest

from ipu_emulator import FloatingPoint, GraphError, Target, run_vertex
from ipu_emulator.compiler import toolchain
from ipu_emulator.compiler.build import Mode
from tests.emulator.support import precompile

CLASSES = ["Cast<float,half>", "Cast<half,float>", "Cast<int,half>"]
CLASSES += ["Arithmetic<half>", "Arithmetic<float>"]
RESULTS = ("sum", "product", "quotient", "chain", "wide", "lanes")
ALL = np.arange(2**16, dtype="u2").view("f2")
PROFILES = {"inf": "ieee", "saturate": "ipu-fp16", "nan": "ipu-fp16-nan"}
EVERY_BUILD = pytest.mark.parametrize(
    ("overflow", "checks"),
    [(overflow, checks) for overflow in PROFILES for checks in (True, False)],
)


def run(name, fields, profile, checks=True, seed=0):
    numerics = FloatingPoint.named(profile)
    fixed = not checks and numerics.rounding == "nearest"
    source = precompile(
        "numerics.cpp", CLASSES, Mode(checks, numerics.overflow if fixed else "runtime")
    )
    roomy = Target(tiles_per_ipu=1, bytes_per_tile=2**24)
    return run_vertex(
        source, name, fields, floating_point=profile, checks=checks, seed=seed, target=roomy
    )


def to_half(x, profile, **options):
    kind = {"f": "float", "i": "int"}[x.dtype.kind]
    return run(f"Cast<{kind},half>", {"x": x, "y": np.empty(len(x), "f2")}, profile, **options)["y"]


def arithmetic(a, b, profile, **options):
    name = "Arithmetic<half>" if a.dtype == np.float16 else "Arithmetic<float>"
    return run(name, {"a": a, "b": b, **dict.fromkeys(RESULTS, a)}, profile, **options)


def rounded(exact, overflow):
    with np.errstate(all="ignore"):
        nearest = exact.astype("f2")
    beyond = {"inf": nearest, "saturate": np.copysign(65504, nearest), "nan": np.nan}[overflow]
    return np.where(np.isinf(nearest), beyond, nearest).astype("f2")


def assert_same_bits(actual, expected):
    np.testing.assert_array_equal(actual, expected)
    known = ~np.isnan(expected)
    np.testing.assert_array_equal(np.signbit(actual[known]), np.signbit(expected[known]))


def probes():
    """Every half, every tie between two, and the floats on either side of each."""
    ladder = np.append(ALL[:0x7C00].astype("f4"), np.float32(65536))
    points = np.concatenate([ladder, (ladder[:-1] + ladder[1:]) / 2])
    near = [points, np.nextafter(points, np.float32(0)), np.nextafter(points, np.float32(1e9))]
    positive = np.concatenate([*near, np.float32([1e-30, 1e30, np.inf, np.nan])])
    return np.concatenate([positive, -positive])


@EVERY_BUILD
def test_conversions_match_numpy(overflow, checks):
    profile = PROFILES[overflow]
    assert_same_bits(to_half(probes(), profile, checks=checks), rounded(probes(), overflow))
    whole = np.arange(-70_000, 70_000, dtype="i4")
    assert_same_bits(to_half(whole, profile, checks=checks), rounded(whole, overflow))
    widened = run("Cast<half,float>", {"x": ALL, "y": np.empty(2**16, "f4")}, profile, checks)
    with np.errstate(all="ignore"):
        assert_same_bits(widened["y"], ALL.astype("f4"))


@EVERY_BUILD
def test_each_operation_rounds_once(overflow, checks):
    other = np.random.default_rng(0).permutation(ALL)
    out = arithmetic(ALL, other, PROFILES[overflow], checks=checks)
    with np.errstate(all="ignore"):
        a, b = ALL.astype("f8"), other.astype("f8")
        chain = rounded(a * b, overflow) - a
        exact = (a + b, a * b, a / b, chain, a * 1.00048828126, a * b)
    for name, values in zip(RESULTS, exact):
        assert_same_bits(out[name], rounded(values, overflow))


@pytest.mark.parametrize("saturate", [False, True])
def test_conversions_match_gfloat(saturate):
    gfloat = pytest.importorskip("gfloat")
    binary16 = pytest.importorskip("gfloat.formats").format_info_binary16
    x = probes()[np.isfinite(probes())]
    expected = gfloat.round_ndarray(binary16, x.astype("f8"), sat=saturate)
    assert_same_bits(to_half(x, "ipu" if saturate else "ieee"), expected)


def test_a_processor_without_conversion_instructions(monkeypatch):
    expected = arithmetic(ALL, ALL[::-1], "ipu", checks=False)
    system, _ = toolchain.host()
    monkeypatch.setattr(toolchain, "host", lambda: (system, "baseline"))
    for name, values in arithmetic(ALL, ALL[::-1], "ipu", checks=False).items():
        assert_same_bits(values, expected[name])


def test_stochastic_rounding_picks_a_neighbour_and_repeats():
    x = probes()[np.abs(probes()) <= 65504]
    y = to_half(x, "ipu-fp16-stochastic", seed=1)
    with np.errstate(over="ignore"):
        below, above = np.nextafter(y, np.float16(-np.inf)), np.nextafter(y, np.float16(np.inf))
    assert ((below < x) & (x < above)).all()
    assert_same_bits(to_half(x, "ipu-fp16-stochastic", seed=1, checks=False), y)
    assert (to_half(x, "ipu-fp16-stochastic", seed=2) != y).mean() > 0.1
    assert to_half(np.float32([1e6, -1e6]), "ipu-fp16-stochastic").tolist() == [65504, -65504]


@pytest.mark.parametrize(("low", "gap"), [(1.0, 2**-10), (-2048.0, -2.0), (0.0, 2**-24)])
@pytest.mark.parametrize("share", [1 / 64, 0.5, 0.875])
def test_stochastic_rounding_is_unbiased(low, gap, share):
    count = 100_000
    y = to_half(np.full(count, low + share * gap, "f4"), "ipu-fp16-stochastic")
    assert abs((y != low).mean() - share) < 4 * (share * (1 - share) / count) ** 0.5


@pytest.mark.parametrize("checks", [True, False])
def test_float_is_flushed_and_never_fused(checks):
    a, b = np.float32([1e-20, 1e-40, 1 + 2**-23, 1]), np.float32([1e-20, 1e20, 1 + 2**-23, 1])
    assert arithmetic(a, b, "ipu", checks=checks)["product"][:2].tolist() == [0, 0]
    kept = arithmetic(a, b, "ieee", checks=checks)
    assert_same_bits(kept["product"], a * b)
    assert_same_bits(kept["chain"], a * b - a)
    assert kept["chain"][2] != np.float32(float(a[2]) * float(b[2]) - float(a[2]))


def test_unknown_profiles_are_refused():
    with pytest.raises(GraphError, match="ipu-fp16-stochastic"):
        FloatingPoint.named("fp8")
    with pytest.raises(GraphError, match="overflow is one of"):
        FloatingPoint(overflow="wrap")
