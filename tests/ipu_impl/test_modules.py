"""The four modules against real snnTorch, and on their own."""

import copy
import importlib
import inspect
import io
import sys
import types

import pytest

import ipu_impl as snn

torch = pytest.importorskip("torch")

T, B, N = 6, 3, 5
RESETS = ["subtract", "zero", "none"]
KINDS = {
    "Leaky": ("Leaky", {}),
    "Synaptic": ("Synaptic", {}),
    "RLeaky": ("RLeaky", {"linear_features": N}),
    "RLeaky-self": ("RLeaky", {"all_to_all": False}),
    "RSynaptic": ("RSynaptic", {"linear_features": N}),
    "RSynaptic-self": ("RSynaptic", {"all_to_all": False}),
}


@pytest.fixture
def real():
    pytest.importorskip("snntorch.surrogate")
    return sys.modules["snntorch"]


def make(library, kind, seed=0, **options):
    torch.manual_seed(seed)
    name, extra = KINDS[kind]
    arguments = {"beta": torch.rand(N) * 1.2, "threshold": 0.75 + torch.rand(N), **extra}
    arguments.update(learn_beta=True, learn_threshold=True)
    if "Synaptic" in name:
        arguments.update(alpha=0.4, learn_alpha=True)
    if "self" in kind:
        arguments.update(V=torch.randn(N) / 4)
    return getattr(library, name)(**{**arguments, **options})


def at_rest(lif):
    state = getattr(lif, f"init_{type(lif).__name__.lower()}")()
    return state if isinstance(state, tuple) else (state,)


def by_steps(lif, x, *state):
    state, record = state or at_rest(lif), []
    for step in x:
        record.append(lif(step, *state))
        state = record[-1][-len(state) :]
    return [torch.stack(trace) for trace in zip(*record)]


def by_sequence(lif, x, *state):
    return lif.sequence(x, *state)


def outcome(lif, run, *inputs):
    """The traces, and the gradient of a random loss at every input and parameter."""
    inputs = [tensor.clone().requires_grad_() for tensor in inputs]
    traces = list(run(lif, *inputs))
    torch.manual_seed(1)
    loss = sum((trace * torch.randn(trace.shape)).sum() for trace in traces)
    leaves = [*inputs, *(p for _, p in sorted(lif.named_parameters()) if p.requires_grad)]
    found = torch.autograd.grad(loss, leaves, allow_unused=True)
    return traces + [torch.zeros_like(p) if g is None else g for p, g in zip(leaves, found)]


def assert_same(ours, theirs):
    assert torch.equal(ours[0], theirs[0]) and 0 < theirs[0].count_nonzero() < theirs[0].numel()
    torch.testing.assert_close(ours, theirs, rtol=1e-4, atol=2e-5)


def current(*shape):
    return torch.randn(*shape, generator=torch.Generator().manual_seed(2)) * 0.8 + 0.5


@pytest.mark.parametrize("run", [by_steps, by_sequence])
@pytest.mark.parametrize("reset", RESETS)
@pytest.mark.parametrize("kind", KINDS)
def test_matches_snntorch_after_loading_its_state_dict(real, kind, reset, run):
    theirs = make(real, kind, reset_mechanism=reset)
    ours = make(snn, kind, seed=7, reset_mechanism=reset)
    ours.load_state_dict(theirs.state_dict())
    assert list(ours.state_dict()) == list(theirs.state_dict())
    # A starting state that is over the threshold in places, and spikes that do not agree with it.
    x, state = current(T, B, N), current(len(at_rest(ours)), B, N).flip(1)
    assert_same(outcome(ours, run, x), outcome(theirs, by_steps, x))
    assert_same(outcome(ours, run, x, *state), outcome(theirs, by_steps, x, *state))


@pytest.mark.parametrize("reset", RESETS)
@pytest.mark.parametrize("kind", ["Leaky", "Synaptic", "RLeaky", "RLeaky-self"])
def test_immediate_reset_matches_snntorch_where_nothing_overshoots(real, kind, reset):
    options = {"reset_mechanism": reset, "reset_delay": False, "threshold": 2.0}
    x = current(T, B, N).clamp(max=1.0)
    expected = outcome(make(real, kind, **options), by_steps, x)
    for run in (by_steps, by_sequence):
        assert_same(outcome(make(snn, kind, **options), run, x), expected)


def test_an_overshoot_loses_no_spike():
    spikes, mem = by_steps(snn.Leaky(1.0, reset_delay=False), torch.tensor([[2.5], [0], [0]]))
    assert spikes.flatten().tolist() == [1, 1, 0] and mem.flatten().tolist() == [1.5, 0.5, 0.5]


def test_rsynaptic_obeys_reset_delay():
    lif = snn.RSynaptic(0.0, 1.0, V=0.0, all_to_all=False, reset_delay=False)
    assert lif(torch.tensor([1.25]))[2].item() == 0.25


@pytest.mark.parametrize("name", snn.surrogate.__all__)
def test_surrogates_match_snntorch_ties_included(real, name):
    x = (current(T, B, N) * 4).round().clamp(min=0) / 4
    theirs, ours = (
        outcome(library.Leaky(0.5, spike_grad=getattr(library.surrogate, name)()), by_steps, x)
        for library in (real, snn)
    )
    assert (theirs[1] == 1).any()
    assert_same(ours, theirs)


@pytest.mark.parametrize("dtype", [torch.float32, torch.float16])
def test_the_sigmoid_is_finite_far_below_the_threshold(dtype):
    x = torch.tensor([-4.0, 0.5], dtype=dtype, requires_grad=True)
    snn.Leaky(0.5, spike_grad=snn.surrogate.sigmoid())(x)[0].sum().backward()
    assert x.grad.tolist() == pytest.approx([0, 9.3e-5], abs=1e-6)


@pytest.mark.parametrize(
    "name, options, shape",
    [
        ("Leaky", {"beta": torch.tensor([0.5, 0.9]).view(2, 1, 1)}, (B, 2, 3, 3)),
        ("Leaky", {"beta": torch.linspace(0.1, 0.9, B * N).view(B, N)}, (B, N)),
        ("Leaky", {"beta": torch.tensor([0.5])}, (N,)),
        ("Leaky", {"graded_spikes_factor": 2.0, "learn_graded_spikes_factor": True}, (B, N)),
        ("Leaky", {"surrogate_disable": True}, (B, N)),
        ("RLeaky", {"surrogate_disable": True, "all_to_all": False, "V": 0.25}, (B, N)),
        ("RLeaky", {"conv2d_channels": 2, "kernel_size": 3}, (B, 2, 3, 3)),
        ("RLeaky", {"linear_features": N, "learn_recurrent": False}, (B, 2, N)),
    ],
)
def test_other_shapes_and_options_match_snntorch(real, name, options, shape):
    def result(library, run):
        torch.manual_seed(0)
        lif = getattr(library, name)(**{"beta": 0.5, "learn_beta": True, **options})
        return outcome(lif, run, current(T, *shape))

    for run in (by_steps, by_sequence):
        assert_same(result(snn, run), result(real, by_steps))


@pytest.mark.parametrize("name", ["Leaky", "Synaptic", "RLeaky", "RSynaptic"])
def test_signatures_are_snntorchs(real, name):
    def listed(function):
        return [(p.name, p.default) for p in inspect.signature(function).parameters.values()]

    for method in ("__init__", "forward"):
        ours, theirs = (getattr(getattr(library, name), method) for library in (snn, real))
        assert listed(ours) == listed(theirs)


@pytest.mark.parametrize("kind", KINDS)
def test_a_held_input_is_the_same_input_at_every_step(kind):
    lif, x = make(snn, kind), current(B, N)
    held = outcome(lif, lambda lif, x: lif.sequence(x, steps=T), x)
    assert_same(held, outcome(lif, lambda lif, x: lif.sequence(x.expand(T, B, N)), x))


@pytest.mark.parametrize("kind", ["Leaky", "RSynaptic"])
def test_half_is_half_throughout(kind):
    lif, x = make(snn, kind).half(), current(T, B, N).half()
    whole, stepped = outcome(lif, by_sequence, x), by_steps(lif, x)
    assert {tensor.dtype for tensor in whole} == {torch.float16}
    assert all(torch.equal(a, b) for a, b in zip(whole, stepped))


def test_half_state_is_rounded_at_every_step_and_overflows_as_told():
    lif = snn.Leaky(1.0, reset_mechanism="none").half()
    assert lif.sequence(torch.tensor([[2048.0], [1], [1]]).half())[1][-1].item() == 2048
    large = torch.full((3, 1), 6e4).half()
    assert lif.sequence(large)[1][-1].item() == 65504
    with snn.options(half="ipu-fp16-nan", checks=True):
        assert lif.sequence(large)[1][-1].isnan()


def test_hidden_state_lasts_until_reset_and_only_that_network_is_reset():
    def network():
        inner = torch.nn.Sequential(snn.Leaky(0.5, init_hidden=True))
        return torch.nn.Sequential(inner, snn.Synaptic(0.5, 0.5, init_hidden=True, output=True))

    net, other, x = network(), network(), torch.full((B, N), 0.75)
    assert [net(x)[0].sum().item() for _ in range(2)] == [0, 0]
    assert net[0][0].mem[0, 0] == 1.125 and net[1].syn[0, 0] == 1
    other(x)
    snn.utils.reset(net)
    assert not net[0][0].mem.any() and not net[1].syn.any() and other[0][0].mem.all()
    snn.Leaky.reset_hidden()
    assert not other[0][0].mem.any()


def test_hidden_sequences_continue_and_can_be_detached():
    lif, x = snn.Leaky(0.9, init_hidden=True), current(2 * T, B, N).requires_grad_()
    first = lif.sequence(x[:T])
    snn.Leaky.detach_hidden()
    second = lif.sequence(x[T:])
    assert torch.equal(torch.cat([first, second]), snn.Leaky(0.9).sequence(x)[0])
    second.sum().backward()
    assert not x.grad[:T].any() and x.grad[T:].all()


def test_results_are_ordinary_tensors():
    lif, x = snn.Leaky(0.5), current(B, N).requires_grad_()
    spk, mem = lif(x)
    spk.mul_(2).sum().backward()
    assert x.grad.all() and not mem.detach_().requires_grad
    with torch.inference_mode():
        assert torch.equal(lif(x.t().contiguous().t(), lif.init_leaky())[1], x)
        assert lif(torch.tensor(1.5))[0].item() == 1


def test_fire_is_snntorchs(real):
    def fired(library):
        lif = library.Synaptic(0.5, 0.5, torch.linspace(-1, 1, N), learn_threshold=True)
        return outcome(lif, lambda lif, mem: [lif.fire(mem)], current(B, N))

    assert_same(fired(snn), fired(real))


def pruned(lif):
    importlib.import_module("torch.nn.utils.prune").l1_unstructured(lif.recurrent, "weight", 0.5)


def doubled(lif):
    lif.recurrent.register_forward_hook(lambda module, inputs, output: 2 * output)


def reassigned(lif):
    lif.recurrent.V = torch.nn.Parameter(torch.full((N,), 0.4))


@pytest.mark.parametrize("run", [by_steps, by_sequence])
@pytest.mark.parametrize(
    ("kind", "change"),
    [
        ("RLeaky", pruned),
        ("RSynaptic", lambda lif: torch.nn.utils.spectral_norm(lif.recurrent)),
        ("RLeaky", doubled),
        ("RLeaky-self", doubled),
        ("RSynaptic-self", reassigned),
    ],
)
def test_changes_to_the_feedback_act_as_in_snntorch(real, kind, change, run):
    results = []
    for library, way in ((snn, run), (real, by_steps)):
        lif = make(library, kind)
        change(lif)
        results.append(outcome(lif, way, current(T, B, N)))
    assert_same(*results)


def test_fixed_self_connections_are_loaded_after_a_conversion():
    source, lif = (snn.RLeaky(0.5, V, False, learn_recurrent=False) for V in (0.25, 1.0))
    lif.half().load_state_dict(source.state_dict())
    assert lif.sequence(torch.tensor([[2.0], [0.0]]).half())[1][1].item() == 0.25
    with pytest.warns(UserWarning, match="V has no effect"):
        snn.RLeaky(0.5, V=0.25, linear_features=N)


def test_convolutional_feedback_takes_half_input():
    lif = snn.RLeaky(0.5, conv2d_channels=1, kernel_size=3)
    assert lif.sequence(current(2, B, 1, 4, 4).half())[1].dtype == torch.float16


@pytest.mark.parametrize("kind", KINDS)
def test_the_potential_may_be_edited_in_place_between_steps(kind):
    def looping(edit):
        def run(lif, x):
            state, spikes = at_rest(lif), []
            for step in x:
                results = lif(step, *state)
                state = (*results[-len(state) : -1], edit(results[-1], 0.5))
                spikes.append(results[0])
            return [torch.stack(spikes)]

        return outcome(make(snn, kind), run, current(T, B, N))

    assert_same(looping(torch.Tensor.mul_), looping(torch.mul))


def test_a_sequence_drops_no_state_but_rest():
    lif, x = snn.Leaky(0.5), current(T, B, N)
    assert torch.equal(lif.sequence(x, torch.zeros(1, N))[1], lif.sequence(x)[1])
    with pytest.raises(ValueError, match=r"mem is \[5\], but a step is \[3, 5\]"):
        lif.sequence(x, torch.ones(N))


def test_modules_survive_copying_and_follow_a_loaded_reset():
    lif, x = make(snn, "RLeaky", reset_mechanism="zero"), current(T, B, N)
    loaded, file = make(snn, "RLeaky", seed=3), io.BytesIO()
    torch.save(lif.state_dict(), file)
    loaded.load_state_dict(torch.load(io.BytesIO(file.getvalue()), weights_only=True))
    assert loaded.reset_mechanism == "zero"
    for twin in (copy.deepcopy(lif), loaded):
        assert torch.equal(twin.sequence(x)[1], lif.sequence(x)[1])


def test_a_poptorch_trace_goes_to_the_popart_op(monkeypatch):
    calls, poptorch, op = [], types.ModuleType("poptorch"), types.ModuleType("ipu_impl.popart")
    poptorch.isRunningOnIpu = lambda: True

    def layer(call, tensors):
        calls.append((call, tensors))
        return {name: torch.full(call.shape, 7.0) for name in ("spikes", "v")}

    op.layer = layer
    monkeypatch.setitem(sys.modules, "poptorch", poptorch)
    monkeypatch.setitem(sys.modules, "ipu_impl.popart", op)
    spk, _ = snn.Leaky(0.5, learn_beta=True)(current(B, N))  # whose flag is not trusted
    [(call, tensors)] = calls
    assert (spk == 7).all() and call.gradients == ("x", "beta")
    assert set(call.given) == {*tensors, "d_spikes", "d_v"}


@pytest.mark.parametrize(
    "error, words, action",
    [
        (NotImplementedError, "inhibition", lambda: snn.Leaky(0.5, inhibition=True)),
        (NotImplementedError, "state_quant", lambda: snn.Synaptic(0.5, 0.5, state_quant=abs)),
        (TypeError, "ipu_impl.surrogate", lambda: snn.Leaky(0.5, spike_grad=torch.sigmoid)),
        (ValueError, "slope", lambda: snn.surrogate.fast_sigmoid(0)),
        (ValueError, "reset_mechanism", lambda: snn.Leaky(0.5, reset_mechanism="set")),
        (TypeError, "linear_features", lambda: snn.RLeaky(0.5)),
        (TypeError, "kernel_size", lambda: snn.RLeaky(0.5, all_to_all=False, kernel_size=3)),
        (ValueError, "linear_features is 2", lambda: snn.RLeaky(0.5, 1, True, 2)(current(B, N))),
        (TypeError, "float64", lambda: snn.Leaky(0.5)(current(B, N).double())),
        (ValueError, "beta has shape", lambda: snn.Leaky(torch.ones(2))(current(B, N))),
        (ValueError, "empty", lambda: snn.Leaky(0.5)(torch.zeros(0, N))),
        (ValueError, "at least one step", lambda: snn.Leaky(0.5).sequence(current(N), steps=0)),
        (TypeError, "init_hidden", lambda: snn.Leaky(0.5, init_hidden=True)(*current(2, N))),
        (TypeError, "mem is a tensor or None", lambda: snn.Leaky(0.5)(current(N), 0.5)),
        (AttributeError, "covers Leaky", lambda: snn.Lapicque),
        (AttributeError, "only atan", lambda: snn.surrogate.triangular),
        (AttributeError, "covers accuracy_rate", lambda: snn.functional.probe),
        (ValueError, "unknown place", lambda: snn.options(place="gpu").__enter__()),
        (ValueError, "not a profile of fp16", lambda: snn.options(half="bf16").__enter__()),
    ],
)
def test_what_is_unsupported_raises(error, words, action):
    with pytest.raises(error, match=words):
        action()
