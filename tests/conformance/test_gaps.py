"""Wrong kernels that only some cases can show, and right ones that need a declaration."""

import numpy as np
import pytest

import snnref
from snnref.conformance.run import all_cases, run_cases
from snnref.conformance.subject import Subject
from tests.conformance.kernels import SMALL, lif

pytestmark = [pytest.mark.exhaustive, pytest.mark.usefixtures("scratch")]
SHAPE = {name: SMALL[name] for name in ("steps", "batch", "neurons")}


def result_of(kernel, neuron="paper.lif", numerics="fp32", settings=None, **accepts):
    """A check that neither shrinks nor explains its failure."""
    subject = Subject(kernel)
    setup = subject.setup(neuron, numerics, settings, **accepts)
    return run_cases(subject, setup, all_cases(setup, examples=0))


def caught(result):
    return result.verdict == "fail" and "raised" not in str(result)


def spoilt(when, output, part):
    def kernel(x, beta, threshold, d_spikes):
        out = lif(x, beta, threshold, d_spikes)
        if when(*x.shape):
            out[output][part] = 0
        return out

    return kernel


def flat_index_wraps(x, beta, threshold, d_spikes):
    lanes = np.arange(x[0].size) % 65536
    return lif(x, beta, threshold, d_spikes.reshape(len(x), -1)[:, lanes].reshape(x.shape))


def clamps_near_the_top(x, beta, threshold, d_spikes):
    return lif(x.clip(-2e38, 2e38), beta, threshold, d_spikes)


def assumes_equal_decays_are_a_half(x, beta, threshold, d_spikes):
    uniform = len(beta) > 1 and np.ptp(beta) == 0 and 0 < beta[0] < 0.99
    return lif(x, beta * 0 + 0.5 if uniform else beta, threshold, d_spikes)


SIZES_AND_VALUES = {
    "a fast path for round layers": spoilt(lambda t, b, n: n % 64 == 0, "v", np.s_[..., -1]),
    "a fast path for round lengths": spoilt(lambda t, b, n: t % 32 == 0, "grad_x", 0),
    "equal sizes": spoilt(lambda t, b, n: b == n > 1, "v", np.s_[:, 1]),
    "two large axes": spoilt(lambda t, b, n: t > 256 and b > 64, "grad_x", np.s_[255, 64:]),
    "BPTT cut at a thousand steps": spoilt(lambda t, b, n: t > 1000, "grad_x", np.s_[-1001]),
    "a 16-bit flat index": flat_index_wraps,
    "a clamp near the top": clamps_near_the_top,
    "a shortcut for equal parameters": assumes_equal_decays_are_a_half,
}


@pytest.mark.parametrize("name", SIZES_AND_VALUES)
def test_a_fault_of_size_or_value_is_caught(name):
    assert caught(result_of(SIZES_AND_VALUES[name]))


def by_oracle(neuron, change=dict, keep=("spikes", "v")):
    """A kernel that computes in fp64 and rounds its outputs, which is legal."""

    def kernel(numerics, **inputs):
        inputs = {name: value.astype(float) for name, value in inputs.items() if name != "neuron"}
        inputs.pop("chunks", None)
        out = snnref.simulate(neuron, **change(inputs))
        return {name: out[name].astype(numerics.dtype) for name in keep}

    return kernel


@pytest.mark.parametrize(
    "name, low, high",
    [
        ("gain", 0.05, 16),
        ("alpha", 0, 0.999),
        ("bias", -1, 1),
        ("recurrent", -1, 1),
        ("threshold", 0, 8),
    ],
)
def test_a_clamped_parameter_is_caught(name, low, high):
    clamped = by_oracle("paper.rcuba", lambda given: {**given, name: given[name].clip(low, high)})
    assert caught(result_of(clamped, "paper.rcuba", **SHAPE))


def test_a_range_makes_cases_fit():
    seen = []

    def spy(x, beta, threshold, d_spikes):
        seen.append(threshold)
        return lif(x, beta, threshold, d_spikes)

    assert snnref.check(spy, ranges={"threshold": (-60, -40)}, **SMALL).verdict == "pass"
    assert (np.min(seen), np.max(seen)) == (-60, -40)


def test_a_layout_and_multiples_make_cases_fit():
    def batch_first(x, beta, threshold, d_spikes):
        assert x.shape[1] == 4 and x.shape[2] % 8 == 0 and x.flags.c_contiguous
        out = lif(x.swapaxes(0, 1), beta, threshold, d_spikes.swapaxes(0, 1))
        return {name: array.swapaxes(0, 1) for name, array in out.items()}

    result = snnref.check(batch_first, layout="BTN", steps=4, batch=3, multiple_of={"neurons": 8})
    assert not result.declined and "every pair" in result.covered


def test_what_is_required_must_be_judged():
    assert result_of(lif, require=["grad_x", "ties"], **SHAPE).verdict == "pass"
    result = result_of(lif, require=["grad_beta"], **SHAPE)
    assert result.verdict == "fail" and "grad_beta is required" in str(result)


def ignores_strides(x, beta, threshold, d_spikes):
    return lif(x.ravel("K").reshape(x.shape), beta, threshold, d_spikes)


def reuses_its_output(x, beta, threshold, d_spikes, buffers={}):  # noqa: B006
    out = lif(x, beta, threshold, d_spikes)
    buffers.setdefault(x.shape, np.empty_like(out["v"]))[...] = out["v"]
    return {**out, "v": buffers[x.shape]}


@pytest.mark.parametrize("kernel", [ignores_strides, reuses_its_output])
def test_a_fault_of_memory_is_caught_if_strict(kernel):
    assert result_of(kernel, **SHAPE).verdict == "pass"
    assert caught(result_of(kernel, strict=True, **SHAPE))


def test_a_narrow_accumulator_in_the_backward_product_is_caught():
    def kernel(x, beta, recurrent, d_v, narrow):
        x, beta, recurrent, d_v = (a.astype(float) for a in (x, beta, recurrent, d_v))
        out = snnref.simulate(neuron, x=x, beta=beta, recurrent=recurrent)
        grad_x, later = np.zeros(x.shape), np.zeros(x.shape[1:])
        for t in reversed(range(len(x))):
            terms = (later[:, :, None] * recurrent).astype(narrow)
            later = grad_x[t] = d_v[t] + beta * later + np.cumsum(terms, 1)[:, -1]
        found = {"spikes": out["spikes"], "v": out["v"], "grad_x": grad_x}
        return {name: array.astype(np.float16) for name, array in found.items()}

    neuron = snnref.Neuron(recurrence="full", surrogate="straight_through")
    verdicts = [
        result_of(
            lambda x, beta, recurrent, d_v, kind=kind: kernel(x, beta, recurrent, d_v, kind),
            neuron,
            "fp16",
            steps=2,
            batch=1,
            neurons=160,
            ranges={"x": (-64, 64), "d_v": (-8, 8), "recurrent": (-1, 1)},
        )
        for kind in (np.float32, np.float16)
    ]
    assert verdicts[0].verdict == "pass" and verdicts[1].failure.violation.output == "grad_x"


def norse_cell(x, alpha, beta, threshold, deaf_from=None):
    v = i = np.zeros_like(x[0])
    spikes = np.zeros_like(x)
    for t in range(len(x)):
        i = i - (1 - alpha) * i + (0 if deaf_from and t >= deaf_from else x[t])
        v = v + (1 - beta) * (i - v)
        spikes[t] = v > threshold
        v = (1 - spikes[t]) * v
    return {"spikes": spikes}


@pytest.mark.parametrize("deaf_from, verdict", [(None, "pass"), (256, "fail")])
def test_an_euler_leak_with_hidden_state_is_judged_to_the_end(deaf_from, verdict):
    def kernel(x, alpha, beta, threshold):
        return norse_cell(x, alpha, beta, threshold, deaf_from)

    subject = Subject(kernel)
    tied = {"gain": lambda beta: 1 - beta}
    setup = subject.setup("norse.LIFCell", "fp32", tied, steps=300, batch=2, neurons=16)
    cases = all_cases(setup, examples=0)
    assert run_cases(subject, setup, [next(cases) for _ in range(4)]).verdict == verdict


def test_a_product_that_rounds_downwards_is_caught():
    def kernel(x, beta, threshold):
        v, spikes = np.zeros_like(x), np.zeros_like(x)
        for t in range(len(x)):
            exact = beta.astype(float) * v[t - 1]
            product = exact.astype(np.float32)
            product = np.where(product > exact, np.nextafter(product, np.float32(-np.inf)), product)
            v[t] = (product.astype(float) + x[t] - threshold * spikes[t - 1]).astype(np.float32)
            spikes[t] = v[t] > threshold
        return {"spikes": spikes, "v": v}

    assert "biased downwards" in str(result_of(kernel, steps=4, neurons=512))


def with_grad_beta(x, beta, threshold, d_spikes):
    out = lif(x, beta, threshold, d_spikes)
    total = (out["grad_x"][1:].astype(float) * out["v"][:-1]).sum((0, 1))
    return {**out, "grad_beta": total.astype(x.dtype)}, total


def test_a_truncated_parameter_gradient_is_caught():
    def kernel(x, beta, threshold, d_spikes):
        out, total = with_grad_beta(x, beta, threshold, d_spikes)
        away = abs(out["grad_beta"]) > abs(total)
        towards_zero = np.nextafter(out["grad_beta"], x.dtype.type(0))
        return {
            **out,
            "grad_beta": np.where(
                away & np.isfinite(out["grad_beta"]), towards_zero, out["grad_beta"]
            ),
        }

    result = result_of(kernel, numerics="fp16", steps=2, batch=1)
    assert caught(result) and result.failure.violation.output == "grad_beta"


def test_an_overflow_may_not_be_hidden():
    def kernel(x, beta, threshold, d_spikes):
        out = lif(x, beta, threshold, d_spikes)
        return {**out, "grad_x": out["grad_x"].clip(-65504, 65504)}

    assert caught(result_of(kernel, numerics="fp16", **SHAPE))


def test_a_flushed_surrogate_is_caught_where_subnormals_are_kept():
    def kernel(x, beta, threshold, d_spikes):
        v = lif(x, beta, threshold, d_spikes)["v"]
        flushed = 1 / (1 + abs(v - threshold)) ** 2 < 2.0**-14
        return lif(x, beta, threshold, np.where(flushed, 0, d_spikes).astype(x.dtype))

    assert caught(result_of(kernel, numerics="fp16", steps=6))


def test_a_kernel_that_declines_most_cases_is_inconclusive():
    def one_shape(x, beta, threshold, d_spikes):
        if x.shape != (12, 3, 16):
            raise snnref.Unsupported("only one shape")
        return lif(x, beta, threshold, d_spikes, np.greater_equal)

    result = result_of(one_shape)
    assert result.verdict == "inconclusive" and "cases were declined" in str(result)
    assert caught(result_of(one_shape, steps=12, batch=3, neurons=16))


@pytest.mark.parametrize("factor, verdict", [(1, "pass"), (100, "fail")])
def test_the_total_gradient_of_a_tied_parameter_is_judged(factor, verdict):
    def tied(x, beta, d_spikes):
        given = {"x": x, "beta": beta, "gain": 1 - beta.astype(float), "d_spikes": d_spikes}
        out = snnref.simulate("paper.lif", **given)
        out["grad_beta"] = factor * (out["grad_beta"] - out["grad_gain"])
        return {k: out[k].astype(x.dtype) for k in ("spikes", "v", "grad_x", "grad_beta")}

    result = result_of(tied, settings={"gain": lambda beta: 1 - beta}, **SHAPE)
    assert result.verdict == verdict, result


@pytest.mark.parametrize("shape, x", [((20, 1, 4), 0.0), ((1, 20, 4), 0.7), ((1, 20, 4), 1.5)])
def test_a_trace_with_no_evidence_is_inconclusive(cli, shape, x):
    x = np.full(shape, x, np.float32)
    np.savez("trace.npz", x=x, v=x, spikes=x > 1, beta=0.5)
    assert cli("verify", "trace.npz", "--neuron", "paper.lif", "--numerics", "fp32")[0] == 3


def test_each_output_has_a_verdict_and_a_blind_one_says_what_would_help():
    rng = np.random.default_rng(0)
    x, d_spikes = rng.normal(0.3, 1, (2, 40, 16, 256)).astype(np.float32)
    given = {
        "x": x,
        "beta": np.float32(0.9),
        "threshold": np.float32(1),
        "d_spikes": d_spikes - 0.3,
    }
    out, total = with_grad_beta(**given)
    found = snnref.judge_trace("paper.lif", {**given, **out, "grad_beta": total.sum()})
    assert found.verdicts == {**dict.fromkeys(out, "pass"), "grad_beta": "inconclusive"}
    assert "sums 163,840 terms" in str(found)


def wide_state(x, beta, threshold, d_spikes):
    out = lif(*(a.astype(np.float32) for a in (x, beta, threshold, d_spikes)))
    return {**out, "spikes": out["spikes"].astype(x.dtype), "grad_x": out["grad_x"].astype(x.dtype)}


def recomputes(x, beta, threshold, d_spikes):
    """The backward pass runs the potential again, in fp32, from the saved spikes."""
    out = lif(x, beta, threshold, d_spikes)
    v, h, grad = np.zeros(x.shape, np.float32), np.float32(0), np.zeros_like(x[0])
    for t in range(len(x)):
        v[t] = h = beta.astype(np.float32) * h + x[t] - (t > 0) * threshold * out["spikes"][t - 1]
    for t in reversed(range(len(x))):
        slope = (1 / (1 + abs(v[t] - threshold)) ** 2).astype(x.dtype)
        out["grad_x"][t] = grad = beta * grad + d_spikes[t] * slope
    return out


def scans(x, beta, threshold):
    v, decay, span = x.copy(), beta.copy(), 1
    while span < len(x):
        v[span:] = v[span:] + decay * v[:-span]
        decay, span = decay * decay, 2 * span
    return {"spikes": v > threshold, "v": v}


@pytest.mark.parametrize(
    "kernel, neuron, freedom",
    [
        (wide_state, "paper.lif", "state=fp32"),
        (recomputes, "paper.lif", "recompute=true"),
        (scans, snnref.Neuron(reset="none"), "time=any"),
    ],
)
def test_a_declared_freedom_gives_a_verdict_that_is_still_sharp(kernel, neuron, freedom):
    def wrong(x, beta, threshold, d_spikes):
        given = (x, beta * x.dtype.type(0.97), threshold, d_spikes)
        return kernel(*given[: kernel.__code__.co_argcount])

    shape = {"steps": 24, "batch": 2, "neurons": 9}
    assert result_of(kernel, neuron, "fp16", **shape).verdict == "fail"
    result = result_of(kernel, neuron, f"fp16,{freedom}", **shape)
    assert result.verdict == "pass", str(result)
    assert caught(result_of(wrong, neuron, f"fp16,{freedom}", **shape))
