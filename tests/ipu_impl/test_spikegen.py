"""Spike generation against real snnTorch, and by hand where ours differs."""

import inspect

import pytest
from hypothesis import assume, given, settings
from hypothesis import strategies as st

import ipu_impl as snn

torch = pytest.importorskip("torch")

STEPS, FLAG = st.integers(4, 12), st.booleans()
START = {"num_steps": STEPS, "first_spike_time": st.integers(0, 3)}
LEVELS = {"on_target": st.sampled_from([1, 1.5]), "off_target": st.sampled_from([0, 0.25])}
TIMING = {
    **START,
    "threshold": st.sampled_from([0.01, 0.3]),
    "tau": st.sampled_from([0.5, 1, 5]),
    "normalize": FLAG,
    "linear": FLAG,
}
LATENCY = {**TIMING, **LEVELS, "clip": FLAG, "interpolate": FLAG, "bypass": FLAG}
PATTERN = st.sampled_from(["regular", "uniform", "poisson"])
LABELS = torch.tensor([2, 0, 3])
CALLS = {
    "rate": ("data", {**START, "gain": st.floats(0, 2), "offset": st.floats(-0.5, 0.5)}),
    "rate ": ("data", {"time_var_input": st.just(True), "first_spike_time": st.integers(0, 3)}),
    "delta": ("data", {"threshold": st.floats(0, 1), "padding": FLAG, "off_spike": FLAG}),
    "latency": ("data", LATENCY),
    "latency ": ("data", {"bypass": st.just(True), "tau": TIMING["tau"], "linear": FLAG}),
    "latency_code": ("data", TIMING),
    "targets_latency": ("labels", LATENCY),
    "targets_convert": ("labels", {**TIMING, "code": st.just("latency"), "bypass": FLAG}),
    "targets_convert ": ("labels", {**START, **LEVELS, "firing_pattern": PATTERN}),
    "target_rate_code": ("", {**START, "rate": st.floats(0.1, 1), "firing_pattern": PATTERN}),
}


@pytest.fixture(scope="module")
def real():
    return pytest.importorskip("snntorch.spikegen")


@pytest.mark.parametrize("call", CALLS)
@settings(max_examples=40, derandomize=True, deadline=None, database=None)
@given(data=st.data(), seed=st.integers(0, 99))
def test_a_seed_gives_snntorchs_spikes(real, call, data, seed):
    kind, strategies = CALLS[call]
    options = data.draw(st.fixed_dictionaries(strategies))

    def run(library):
        torch.manual_seed(seed)
        values = (torch.rand(5, 2, 3) * 1.4 - 0.2).clamp(0, 1)
        first = {"data": [values], "labels": [LABELS, 4], "": []}[kind]
        return getattr(library, call.strip())(*first, **options)

    try:
        expected = run(real)
    except Exception:
        with pytest.raises(ValueError):
            run(snn.spikegen)
    else:
        assume(call != "target_rate_code" or len(expected[1]))
        torch.testing.assert_close(run(snn.spikegen), expected)


def test_signatures_are_snntorchs(real):
    for name in snn.spikegen.__all__:
        ours, theirs = (
            inspect.signature(getattr(m, name)).parameters for m in (snn.spikegen, real)
        )
        assert [(k, p.default) for k, p in ours.items()] == [
            (k, p.default) for k, p in theirs.items()
        ]


def test_rate_coded_targets_give_each_class_its_rate():
    spikes = snn.spikegen.targets_rate(LABELS, 4, 20, correct_rate=0.5, incorrect_rate=0.25)
    assert torch.equal(spikes.mean(0), 0.25 + 0.25 * snn.spikegen.to_one_hot(LABELS, 4))
    ramps = snn.spikegen.targets_rate(LABELS[:1], 4, 6, 2, 1 / 3, interpolate=True, off_target=-1)
    assert ramps[:, 0, 2].tolist() == [-1, 0, 1, -1, 0, 1] and (ramps[:, 0, 0] == -1).all()


def test_one_hot_labels_come_back():
    labels = snn.spikegen.to_one_hot(LABELS, 4)
    assert torch.equal(snn.spikegen.from_one_hot(labels), LABELS)
    assert torch.equal(snn.spikegen.to_one_hot_inverse(labels), 1 - labels)


def test_a_gain_applies_to_input_that_varies_in_time():
    assert snn.spikegen.rate(torch.full((9, 9), 0.5), gain=2, time_var_input=True).all()


@pytest.mark.parametrize(
    ("words", "call"),
    [
        ("either num_steps", lambda g: g.rate(torch.ones(2))),
        ("last step is 2", lambda g: g.rate(torch.ones(2), 3, first_spike_time=3)),
        (r"lie in \[0, 1\]", lambda g: g.latency(torch.tensor([float("nan")]), 3)),
        ("normalize=True or", lambda g: g.latency(torch.zeros(2), 3)),
        ("need num_steps", lambda g: g.targets_convert(LABELS, 4, correct_rate=0.5)),
        ("'rate' or 'latency'", lambda g: g.targets_convert(LABELS, 4, "delta")),
    ],
)
def test_bad_arguments_are_named(words, call):
    with pytest.raises(ValueError, match=words):
        call(snn.spikegen)
