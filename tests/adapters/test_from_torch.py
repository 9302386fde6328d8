import pytest

import snnref

torch = pytest.importorskip("torch")
pytestmark = pytest.mark.usefixtures("scratch")
QUICK = {"examples": 0, "steps": 5, "batch": 2, "neurons": 5}


class Spike(torch.autograd.Function):
    @staticmethod
    def forward(ctx, e):
        ctx.save_for_backward(e)
        return (e > 0).to(e.dtype)

    @staticmethod
    def backward(ctx, grad):
        return grad / (1 + ctx.saved_tensors[0].abs()) ** 2


def step(x, v, spikes, beta, threshold):
    v = beta * v + x - threshold * spikes.detach()
    return Spike.apply(v - threshold), v


class Stateful(torch.nn.Module):
    def __init__(self, detach=False):
        super().__init__()
        self.decay, self.detach = torch.nn.Parameter(torch.tensor(0.9)), detach
        self.v = self.z = torch.zeros(())

    def forward(self, x):
        self.v, steps = self.v.detach() if self.detach else self.v, []
        for row in x:
            self.z, self.v = step(row, self.v.to(x), self.z.to(x), self.decay, 1)
            steps.append((self.z, self.v))
        return tuple(map(torch.stack, zip(*steps)))


@pytest.mark.parametrize("numerics", ["fp32", "fp16", "bf16"])
def test_a_step_function(numerics):
    result = snnref.check(snnref.from_torch(step), numerics=numerics, **QUICK)
    assert {"v", "grad_x", "grad_beta", "grad_threshold", "grad_v0"} <= set(result.outputs)
    assert "torch" in result.where


def test_a_module_with_its_attributes_set():
    module = Stateful()
    backend = snnref.from_torch(module, attributes={"beta": "decay"}, stateful=True)
    assert "grad_beta" in snnref.check(backend, **QUICK).outputs
    assert (module.decay.shape, module.v.shape) == ((), ())


def test_a_gradient_lost_between_calls():
    backend = snnref.from_torch(Stateful(detach=True), stateful=True)
    with pytest.raises(snnref.CheckFailed, match="(?s)grad_x at step.*in calls of"):
        snnref.check(backend, beta=0.9, **QUICK)


def test_a_wider_dtype_fails():
    backend = snnref.from_torch(lambda x, v, spikes, beta: step(x.float(), v, spikes, beta, 1))
    with pytest.raises(snnref.CheckFailed, match="v: has dtype float32"):
        snnref.check(backend, numerics="fp16")


def test_a_module_that_hands_its_state_back():
    norse = pytest.importorskip("norse.torch")
    backend = snnref.from_torch(norse.LIFBoxCell())
    assert (
        "grad_x" in snnref.check(backend, "norse.LIFBoxCell", beta=0.9, gain=0.1, **QUICK).outputs
    )


def test_a_module_that_keeps_its_state():
    neuron = pytest.importorskip("spikingjelly.activation_based.neuron")
    backend = snnref.from_torch(neuron.IFNode(), per="step", attributes={"v": "v"})
    assert snnref.check(backend, "spikingjelly.IFNode", beta=1, **QUICK).grade == "full"


def test_snntorch_as_it_comes():
    backend = snnref.from_torch(pytest.importorskip("snntorch").Synaptic(alpha=0.8, beta=0.9))
    assert snnref.check(backend, "snntorch.Synaptic", alpha=0.8, beta=0.9, **QUICK).grade == "full"


def test_bad_usage():
    with pytest.raises(snnref.UsageError, match="did you mean 'beta'"):
        snnref.from_torch(lambda x, betta: x)
    with pytest.raises(snnref.UsageError, match="does not have"):
        snnref.from_torch(Stateful(), attributes={"beta": "tau"})
    with pytest.raises(snnref.Unavailable, match="cuda:99"):
        snnref.check(snnref.from_torch(step, device="cuda:99"))
