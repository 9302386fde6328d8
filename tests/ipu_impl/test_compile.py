"""The modules under torch.compile give what they give without it."""

import pytest

import ipu_impl as snn
from tests.ipu_impl.test_modules import B, N, T, by_sequence, by_steps, current, make, outcome

torch = pytest.importorskip("torch")

pytestmark = pytest.mark.filterwarnings("ignore::DeprecationWarning")
#: Older versions break the graph at each layer.
WHOLE = hasattr(torch.library, "custom_op")


def compiled(function):
    pytest.importorskip("torch._dynamo").reset()
    return torch.compile(function, backend="aot_eager", fullgraph=WHOLE)


def assert_equal(ours, theirs):
    assert len(ours) == len(theirs) and all(map(torch.equal, ours, theirs))


@pytest.mark.parametrize(
    ("kind", "run", "options"),
    [
        ("Leaky", by_steps, {"reset_delay": False}),
        ("Synaptic", by_sequence, {"reset_mechanism": "zero"}),
        ("RLeaky", by_sequence, {}),
        ("RSynaptic-self", by_steps, {"learn_recurrent": False}),
    ],
)
def test_traces_and_gradients_are_the_same(kind, run, options):
    x = current(2 if run is by_steps else T, B, N)
    lif, twin = (make(snn, kind, **options) for _ in range(2))
    for module in (lif, twin):
        module.graded_spikes_factor.fill_(2)
    torch.testing.assert_close(outcome(lif, compiled(run), x), outcome(twin, run, x))


def test_hidden_state_carries_over_and_sizes_may_change():
    nets = [torch.nn.Sequential(snn.Leaky(0.9, init_hidden=True, output=True)) for _ in range(2)]
    fast = compiled(nets[0])
    for batch in (2, 2, 3, 3, 4):
        assert_equal(fast(current(batch, N)), nets[1](current(batch, N)))


def test_a_backward_pass_keeps_the_options_of_its_forward_pass():
    lif = snn.Leaky(1.0, reset_mechanism="none")
    fast, x = compiled(lambda x: lif.sequence(x)[1]), torch.ones(2, 1).half().requires_grad_()
    for profile, overflows in (("ipu-fp16", False), ("ipu-fp16-nan", True)):
        with snn.options(half=profile):
            v = fast(x)
        assert torch.autograd.grad(v, x, torch.full_like(v, 6e4))[0][0].isnan() == overflows


def test_the_jit_tracer_is_refused_by_name():
    with pytest.raises(TypeError, match="use torch.compile"):
        torch.jit.trace(snn.Leaky(0.5), current(B, N))
