"""The interval and the exact arithmetic, against rationals that are rounded by the definition."""

import itertools
import math
from fractions import Fraction

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import snnref
from snnref.judge import probe
from snnref.judge.arithmetic import Matrix, Rounded
from snnref.judge.ball import Ball
from snnref.judge.exact import Exact, lowest_bit
from snnref.models import model_of
from tests.conformance.kernels import lif

SEEDED = settings(max_examples=150, derandomize=True, deadline=None, database=None)
NUMERICS = st.builds(
    lambda *parts: snnref.Numerics.named("".join(parts)),
    st.sampled_from(["fp16", "bf16", "fp32"]),
    st.sampled_from(["", ",subnormals=flush"]),
    st.sampled_from(["", ",rounding=stochastic"]),
)
#: Numbers that all three formats hold, down to fp16's subnormals.
NUMBERS = st.builds(math.ldexp, st.integers(-255, 255), st.integers(-24, -2))
DYADIC = st.builds(math.ldexp, st.integers(-40, 40), st.integers(-5, 1))


def products(numbers):
    return st.lists(st.lists(numbers, min_size=1, max_size=2), min_size=1, max_size=4)


def rounded(value, numerics, rng):
    form = numerics.format
    exponent = math.frexp(max(abs(value), form.smallest_normal))[1]
    place = Fraction(2) ** (exponent - form.precision)
    how = rng.choice([math.floor, math.ceil]) if numerics.rounding == "stochastic" else round
    value = how(value / place) * place
    return (
        Fraction(0)
        if numerics.subnormals == "flush" and abs(value) < form.smallest_normal
        else value
    )


def legal_sums(terms, numerics, rng):
    """The sum of the products in every order, each one fused or not."""
    for order in itertools.permutations(terms):
        total = None
        for factors in order:
            term = math.prod(map(Fraction, factors))
            term = term if rng.random() < 0.3 else rounded(term, numerics, rng)
            total = term if total is None else rounded(total + term, numerics, rng)
        yield rounded(total, numerics, rng)


def allowed_sum(arithmetic, terms):
    balls = [[arithmetic.given(np.array([factor])) for factor in factors] for factors in terms]
    with np.errstate(all="ignore"):
        return arithmetic.sum([arithmetic.product(*own) if own[1:] else own[0] for own in balls])


def holds(ball, value):
    return abs(value - Fraction(ball.c.item())) <= ball.radius.item()


@SEEDED
@given(products(NUMBERS), NUMERICS, st.randoms(use_true_random=False))
def test_a_sum_of_products_holds_every_legal_result(terms, numerics, rng):
    allowed = allowed_sum(Rounded(numerics), terms)
    assert all(holds(allowed, value) for value in legal_sums(terms, numerics, rng))


@SEEDED
@given(
    st.lists(NUMBERS, min_size=2, max_size=3), NUMBERS, NUMERICS, st.randoms(use_true_random=False)
)
def test_a_product_holds_its_factored_form(terms, factor, numerics, rng):
    arithmetic = Rounded(numerics)
    left, right = ([arithmetic.given(np.array([v])) for v in own] for own in (terms, [factor]))
    allowed = arithmetic.sum(arithmetic.multiply(left, right))
    for total in legal_sums([[term] for term in terms], numerics, rng):
        assert holds(allowed, rounded(total * Fraction(factor), numerics, rng))


@SEEDED
@given(
    st.lists(st.tuples(NUMBERS, NUMBERS), min_size=1, max_size=4),
    NUMERICS,
    st.randoms(use_true_random=False),
)
def test_a_dot_product_holds_every_legal_result(pairs, numerics, rng):
    numerics = snnref.Numerics.named(f"{numerics.name},accumulator={numerics.storage}")
    arithmetic, (vector, column) = Rounded(numerics), np.array(pairs).T
    matrix = Matrix(arithmetic.given(column[:, None]))
    (allowed,) = arithmetic.dot(arithmetic.given(vector[None]), matrix, binary=False)
    assert all(holds(allowed, value) for value in legal_sums(pairs, numerics, rng))


@SEEDED
@given(products(DYADIC | NUMBERS), NUMERICS, st.randoms(use_true_random=False))
def test_a_certified_sum_is_the_same_in_every_order(terms, numerics, rng):
    allowed = allowed_sum(Exact(numerics), terms)
    if allowed.radius.item() == 0:
        assert set(legal_sums(terms, numerics, rng)) == {Fraction(allowed.c.item())}


@SEEDED
@given(
    st.lists(
        st.lists(st.integers(-7, 7).map(lambda n: n / 4), min_size=1, max_size=2),
        min_size=1,
        max_size=4,
    ),
    NUMERICS,
)
def test_sums_of_few_bits_are_certified(terms, numerics):
    assert allowed_sum(Exact(numerics), terms).radius.item() == 0


@SEEDED
@given(st.floats(allow_nan=False, allow_infinity=False).filter(bool))
def test_the_lowest_bit_leaves_an_odd_number(value):
    quotient = Fraction(value) / Fraction(lowest_bit(np.array([value])).item())
    assert quotient.denominator == 1 and quotient.numerator % 2


@pytest.mark.parametrize("storage", ["fp16", "bf16", "fp32"])
def test_one_rounding_gets_half_a_last_place_and_no_more(storage):
    numerics = snnref.Numerics(storage)
    half = 2.0**-numerics.format.precision
    allowed = Rounded(numerics).sum([Ball(np.array([1.0])), Ball(np.array([half]))])
    assert half <= allowed.radius.item() < 1.01 * half


@pytest.mark.parametrize("storage", ["fp16", "bf16", "fp32"])
def test_a_plain_kernel_uses_most_of_its_bound(storage):
    """With ε doubled, it would use half as much."""
    dtype, rng = snnref.Numerics(storage).dtype, np.random.default_rng(0)
    x, d_spikes = rng.normal(0.3, 1, (2, 8, 4, 256)).astype(dtype)
    given = {"x": x, "beta": rng.random(256).astype(dtype), "d_spikes": d_spikes}
    given["threshold"] = np.ones(256, dtype)
    found = snnref.judge_trace("paper.lif", {**given, **lif(**given)}, storage)
    assert found.outputs["v"].worst > 0.9 and found.outputs["grad_x"].worst > 0.4


@pytest.mark.parametrize("leak", ["product", "euler", "exp"])
@pytest.mark.parametrize("name", ["v", "grad_x"])
def test_a_hidden_radius_stops_growing(leak, name):
    neuron, rng = snnref.Neuron(current=True, leak=leak), np.random.default_rng(0)
    x, d_spikes = rng.normal(0.1, 0.3, (2, 200, 1, 32))
    given = {"x": x, "d_spikes": d_spikes, "alpha": np.array(0.5), "beta": np.array(0.8)}
    out = snnref.simulate(neuron, **given)
    trace = {**given, **{k: out[k] for k in {"spikes", name} - {"v"}}}
    radius = probe.band(model_of(neuron), trace, snnref.Numerics(), name)[1]
    early, late = np.median(radius[40:60]), np.median(radius[140:160])
    assert 0.5 < late / early < 2 and late < 1e-4


def test_no_certificate_depends_on_how_a_decayed_gradient_is_grouped():
    """(d_v + λ) − λ/2 rounds here, although d_v + (λ − λ/2) does not."""
    neuron = snnref.preset("spikingjelly.LIFNode", report="pre", surrogate="rectangle", slope=2)
    d_v, zero = np.array([165 / 4096, 709 / 1024], np.float16), np.zeros((2, 1, 1), np.float16)
    grad_x = np.array([d_v[0] + d_v[1] - d_v[1] / 2, d_v[1]], np.float16)
    trace = {"x": zero, "beta": 0.5, "spikes": zero, "v": zero}
    trace.update(d_v=d_v[:, None, None], grad_x=grad_x[:, None, None])
    assert not snnref.judge_trace(neuron, trace, "fp16").violations


def test_a_gradient_may_overflow_before_a_small_factor_is_applied():
    """The kernel works out d_v·R·x, which overflows, and only then multiplies by the time step."""
    given = {"x": 1.5, "d_v": 2.4e38, "spikes": 0, "v": 0.375, "grad_x": 6e37}
    trace = {name: np.full((1, 1, 1), value, np.float32) for name, value in given.items()}
    trace.update(R=1, C=1, time_step=0.25, grad_C=-np.inf)
    assert not snnref.judge_trace("snntorch.Lapicque", trace).violations
