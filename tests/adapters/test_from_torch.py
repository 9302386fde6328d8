import numpy as np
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


def failure_of(backend, *arguments, **options):
    with pytest.raises(snnref.CheckFailed) as caught:
        snnref.check(backend, *arguments, **QUICK, **options)
    return str(caught.value)


def test_a_gradient_that_autograd_never_reaches_is_judged():
    def detached(x, v, spikes, beta):
        return step(x, v, spikes, beta.detach(), 1)

    assert "grad_beta" in failure_of(snnref.from_torch(detached, gradients=["x", "beta"]))
    assert snnref.check(snnref.from_torch(detached, gradients=["x"]), **QUICK).verdict == "pass"


def test_a_compiled_module_runs_compiled_on_every_call():
    ran = []

    def compiler(graph, examples):
        return lambda *inputs: (ran.append("compiled"), graph(*inputs))[1]

    class Cell(torch.nn.Module):
        def forward(self, x, v, spikes, beta):
            v = beta * v + x - spikes
            return (v > 1).to(v.dtype), v

    cell = torch.compile(Cell(), backend=compiler, dynamic=False)
    backend = snnref.from_torch(cell, gradients=False)
    for size in range(1, 12):
        x = np.ones((1, 1, size), np.float32)
        backend(numerics=snnref.Numerics(), x=x, beta=x[0, 0])
    assert len(ran) == 11


class Mixes(torch.nn.Module):
    """Under autocast the product comes out narrow, and then cannot be scattered into its buffer."""

    def __init__(self):
        super().__init__()
        self.register_buffer("rest", torch.zeros(2, 5))

    def forward(self, x, v, spikes, beta):
        return step(self.rest.scatter(1, torch.arange(5).expand(2, 5), x), v, spikes, beta, 1)


def test_a_module_that_crashes_under_autocast():
    assert snnref.check(snnref.from_torch(Mixes()), numerics="bf16", **QUICK).verdict == "pass"
    assert "raised" in failure_of(snnref.from_torch(Mixes(), autocast=True), numerics="bf16")


@pytest.mark.parametrize("forgets", [False, True])
def test_a_module_is_reset_as_its_user_would_reset_it(forgets):
    class Resets(Stateful):
        def reset(self):
            self.v, self.z = torch.zeros(()), self.z.detach() if forgets else torch.zeros(())

    backend = snnref.from_torch(Resets(), attributes={"beta": "decay"})
    if forgets:
        assert "after a call with other inputs" in failure_of(backend)
    else:
        assert snnref.check(backend, **QUICK).verdict == "pass"


class TrustsStrides(torch.autograd.Function):
    @staticmethod
    def forward(ctx, value):
        return value.clone()

    @staticmethod
    def backward(ctx, grad):
        return (
            grad
            if 0 in grad.stride()
            else grad.as_strided(grad.shape, torch.empty(grad.shape).stride())
        )


def sequence(x, beta):
    v = spikes = torch.zeros_like(x[0])
    steps = []
    for row in x:
        spikes, v = step(row, v, spikes, beta, 1)
        steps.append((spikes, v))
    return tuple(map(torch.stack, zip(*steps)))


def trusts_its_cotangent(x, beta):
    spikes, v = sequence(x, beta)
    return TrustsStrides.apply(spikes), v


def trusts_its_input(x, beta):
    wrong = x if 0 in x.stride() else x.as_strided(x.shape, torch.empty(x.shape).stride())
    return sequence(x + (wrong - x).detach(), beta)


def scales_its_input(x, beta):
    return sequence(x.mul_(1), beta)


@pytest.mark.parametrize("function", [trusts_its_cotangent, trusts_its_input, scales_its_input])
def test_strict_is_the_default(function):
    assert "raised" not in failure_of(snnref.from_torch(function))
    assert snnref.check(snnref.from_torch(function), strict=False, **QUICK).verdict == "pass"


def test_the_states_of_a_model():
    @snnref.model(ranges={"beta": (0, 1), "rho": (0, 1)})
    def adaptive(x, v, a, spikes, beta, rho):
        a = rho * a + spikes
        v = beta * v + x - snnref.ops.detach(spikes)
        fired = snnref.ops.spike(v - (1 + a), surrogate=lambda e: 1 / (1 + abs(e)) ** 2)
        return {"v": v, "a": a, "spikes": fired}

    def cell(x, v, a, spikes, beta, rho):
        a, v = rho * a + spikes, beta * v + x - spikes.detach()
        return Spike.apply(v - (1 + a)), v, a

    result = snnref.check(snnref.from_torch(cell), adaptive, layout="BTN", **QUICK)
    assert {"a", "grad_a0", "grad_rho"} <= set(result.outputs) and not result.missing
