"""`snnref.watch` on the real frameworks: it passes what is right, and names a wrong layer."""

import copy
import importlib
from pathlib import Path

import pytest

import snnref

torch = pytest.importorskip("torch")
nn = torch.nn
STEPS, BATCH, SIZE = 8, 3, 5
pytestmark = pytest.mark.filterwarnings("ignore:snnref.watch")

PACKAGES = {
    "snn": "snntorch",
    "ipu": "ipu_impl",
    "jelly": "spikingjelly.activation_based.neuron",
    "norse": "norse.torch",
    "sinabs": "sinabs.layers",
}


def tensors(value):
    return [value] if torch.is_tensor(value) else [t for part in value for t in tensors(part)]


def drive(cell, x):
    """Run a layer over [steps, batch, ...] as its users do. Returns spikes, and states to use."""
    package = next(k for k in type(cell).__mro__ if k.__module__ != __name__).__module__
    if package.startswith("sinabs"):
        flat = x.transpose(0, 1).flatten(0, 1) if "Squeeze" in type(cell).__name__ else None
        if flat is not None:
            return cell(flat).unflatten(0, (BATCH, -1)).transpose(0, 1), [cell.v_mem]
        parts = [cell(part) for part in x.transpose(0, 1).split(5, 1)]
        return torch.cat(parts, 1).transpose(0, 1), [cell.v_mem, *cell.recordings.values()]
    if getattr(cell, "step_mode", "") == "m":
        return torch.cat([cell(part) for part in x.split(5)]), [cell.v]
    if getattr(cell, "whole", False):
        spikes, *states = cell.sequence(x)
        return spikes, [*states, cell.mem]
    if package.startswith("norse") and not type(cell).__name__.endswith("Cell"):
        spikes, state = cell(x)
        return spikes, tensors(state)
    spikes, used, state = [], [], ()
    for row in x:
        returned = cell(row, *state)
        if isinstance(returned, tuple):
            state = returned if type(cell).__name__.startswith("R") else returned[1:]
        spikes.append(tensors(returned)[0])
        used += tensors(state)
    return torch.stack(spikes), used


class Net(nn.Module):
    def __init__(self, first, second, scale=2.0):
        super().__init__()
        torch.manual_seed(0)
        self.fc1, self.fc2 = nn.Linear(SIZE, SIZE), nn.Linear(SIZE, SIZE)
        self.lif1, self.lif2, self.scale = first(), second(), scale

    def forward(self, x):
        hidden, _ = drive(self.lif1, self.scale * (self.fc1(x) + 0.4))
        spikes, states = drive(self.lif2, self.scale * (self.fc2(hidden) + 0.4))
        weights = torch.linspace(-1, 1, spikes.numel()).view_as(spikes)
        return (spikes * weights + hidden / 8).sum() + sum(state.sin().sum() for state in states)


def data():
    return torch.randn(STEPS, BATCH, SIZE, generator=torch.Generator().manual_seed(1))


def watched(net, x=None, **options):
    with snnref.watch(net, **options) as report:
        net(data() if x is None else x).backward()
    return report


def whole(cell):
    cell.whole = True
    return cell


def maker(source):
    names = {"torch": torch, "whole": whole, "each": lambda a, b: torch.linspace(a, b, SIZE)}
    short = source.replace("whole(", "").partition(".")[0]
    names[short] = pytest.importorskip(PACKAGES[short])
    for name, module in (
        ("act", "sinabs.activation"),
        ("sg", "spikingjelly.activation_based.surrogate"),
    ):
        if f"{name}." in source:
            names[name] = importlib.import_module(module)
    return lambda: eval(source, names)


#: A layer, the scale of its input, and gradients that must be among those judged.
RIGHT = [
    ("snn.Leaky(each(.5, .9), learn_beta=True, learn_threshold=True)", 2, "x v0 beta threshold"),
    ("snn.Leaky(.9, init_hidden=True, reset_mechanism='zero')", 2, "x v0"),
    ("snn.Leaky(1.2, spike_grad=snn.surrogate.fast_sigmoid(), reset_mechanism='none')", 2, "x"),
    ("snn.Leaky(.5, threshold=2.5, reset_delay=False)", 2.5, "x v0"),
    ("snn.Synaptic(.8, .7, learn_alpha=True)", 2, "x i0 alpha"),
    ("snn.Synaptic(.8, .7, reset_mechanism='zero')", 2, "x i0"),
    ("snn.RLeaky(.8, V=each(-1, 1), all_to_all=False)", 2, "x recurrent spikes0"),
    ("snn.RSynaptic(.6, .8, linear_features=5)", 2, "x recurrent feedback_bias"),
    ("snn.Alpha(.9, .5)", 6, "x syn_exc0"),
    ("snn.Lapicque(R=2., C=2.)", 3, "x v0"),
    ("ipu.Leaky(.9, learn_beta=True)", 2, "x v0 beta"),
    ("whole(ipu.RSynaptic(.6, .8, linear_features=5))", 2, "x recurrent"),
    ("jelly.LIFNode(3., v_reset=-.2)", 4, "x v0"),
    ("jelly.LIFNode(3., False, v_reset=None, step_mode='m', store_v_seq=True)", 2, "x v0"),
    ("jelly.IFNode(surrogate_function=sg.ATan(), detach_reset=True, step_mode='m')", 2, "x v0"),
    ("jelly.CUBALIFNode()", 1, "x i0"),
    ("jelly.ParametricLIFNode(3.)", 4, "x w"),
    ("jelly.QIFNode()", 3, "x v0"),
    ("jelly.EIFNode()", 3, "x v0"),
    ("jelly.IzhikevichNode(a=.2, b=.3)", 3, "x w0"),
    ("norse.LIFCell()", 8, "x v0 i0"),
    ("norse.LIF(norse.LIFParameters(method='tanh', alpha=torch.tensor(2.)))", 8, "x"),
    ("norse.LIFBoxCell()", 20, "x v0"),
    ("norse.LIFRecurrentCell(5, 5)", 8, "v0 spikes0 R"),
    ("norse.LSNNCell()", 12, "x b0"),
    ("norse.LIFAdExCell()", 8, "x a0"),
    ("norse.LIFRefracCell()", 8, "x v0"),
    ("sinabs.LIF(3., record_states=True)", 6, "x v0 mem"),
    ("sinabs.LIF(3., 2., spike_fn=act.SingleSpike, reset_fn=act.MembraneReset())", 6, "x syn"),
    ("sinabs.IAFSqueeze(batch_size=3, min_v_mem=-1., spike_fn=act.MaxSpike(2))", 2, "x"),
    ("sinabs.ALIF(3., 5.)", 6, "x tau_adapt"),
]


@pytest.mark.parametrize("source, scale, gradients", RIGHT, ids=[row[0] for row in RIGHT])
def test_a_right_network_passes_and_computes_the_same_bits(source, scale, gradients):
    make = maker(source)
    plain = Net(make, make, scale)
    plain(data()).backward()
    net = Net(make, make, scale)
    report = watched(net)
    assert report and report.layers == {"lif1": "pass", "lif2": "pass"}, report
    assert not report.unjudged
    assert {f"grad_{name}" for name in gradients.split()} <= report.results[1].outputs.keys()
    for mine, theirs in zip(net.parameters(), plain.parameters()):
        assert mine.grad is theirs.grad is None or mine.grad.equal(theirs.grad)
    assert not net.lif1._forward_hooks and not net.lif1._forward_pre_hooks
    assert "sequence" not in vars(net.lif1)


def test_the_lost_spike_is_found_in_its_layer():
    net = Net(maker("snn.Leaky(.9)"), maker("snn.Leaky(.9, reset_delay=False)"), 4)
    with pytest.warns(UserWarning, match="fail in lif2"):
        report = watched(net)
    assert (report.verdict, report.layers) == ("fail", {"lif1": "pass", "lif2": "fail"})
    violation = report.results[1].failure.violation
    assert not report and str(report).startswith("fail in lif2: 2 of 2 layers judged")
    assert (violation.output, violation.value, violation.low) == ("spikes", 0, 1)
    assert "case 'call " in str(report) and "loses a spike" in str(report), report


def test_the_lost_spike_of_the_manual_is_in_the_second_call():
    cell = maker("snn.Leaky(1., reset_delay=False, init_hidden=True)")()
    with snnref.watch(cell) as report, torch.no_grad():
        for x in (2.5, 0.0, 0.0):
            cell(torch.tensor([x]))
    assert "spikes at step 0, sample 0, neuron 0 is 0" in str(report), report
    assert "case 'call 2'" in str(report) and "v0 = [1.5]" in str(report)


def spoil(cell, fault):
    """Put a fault inside the layer's forward, where no hook sees anything but its effect."""
    forward = cell.forward
    cell.forward = lambda x, *state: forward(fault(x), *state)


FAULTS = {
    "a smaller input": (lambda x: 0.999 * x, False),
    "a larger gradient": (lambda x: x + 0.01 * (x - x.detach()), True),
    "no gradient": (lambda x: x.detach(), True),
}


@pytest.mark.parametrize("fault", FAULTS)
@pytest.mark.parametrize("row", [0, 12, 19, 26], ids=lambda row: RIGHT[row][0])
def test_a_fault_is_found_in_each_framework(row, fault, monkeypatch):
    monkeypatch.setattr("snnref.adapters.watch.layer.explain_failure", lambda *_: ())  # it is slow
    (source, scale, _), (change, backward) = RIGHT[row], FAULTS[fault]
    net = Net(maker(source), maker(source), scale)
    spoil(net.lif2, change)
    report = watched(net)
    assert report.layers == {"lif1": "pass", "lif2": "fail"}, report
    violation = report.results[1].failure.violation
    assert (violation.output == "grad_x" or "no gradient" in violation.detail) == backward


def test_the_state_that_a_sequence_leaves_is_judged():
    make = maker("jelly.LIFNode(3., step_mode='m')")
    net = Net(make, make, 4)
    forward = net.lif2.forward

    def leaky_carry(x):
        spikes, net.lif2.v = forward(x), net.lif2.v + 1e-4
        return spikes

    net.lif2.forward = leaky_carry
    report = watched(net)
    assert report.layers == {"lif1": "pass", "lif2": "fail"}
    assert "v at step 4, sample 0" in str(report) and "left for the next call" in str(report)


def test_spikes_without_a_gradient_fail():
    cell = maker("snn.Leaky(.9)")()
    fire = cell.fire
    cell.fire = lambda mem: fire(mem).detach()
    assert "spikes: has no gradient" in str(watched(Net(maker("snn.Leaky(.9)"), lambda: cell)))


def test_a_subclass_is_held_to_its_base():
    snn = pytest.importorskip("snntorch")

    class Forgetful(snn.Leaky):
        def forward(self, input_, mem=None):
            return super().forward(input_, None if mem is None else mem.detach())

    report = watched(Net(lambda: Forgetful(0.9), maker("snn.Leaky(.9)")))
    assert report.layers["lif1"] == "fail" and "Forgetful is held to Leaky" in str(report)


class HomeMade(nn.Module):
    def forward(self, x):
        return (x > 1).float() + x - x.detach()


@pytest.mark.parametrize(
    "source, why",
    [
        ("snn.Leaky(.9, graded_spikes_factor=2.)", "its spikes are graded"),
        ("snn.Leaky(.9, state_quant=lambda v: v)", "no neuron here has its state_quant"),
        ("snn.Leaky(.9, threshold=float('inf'))", "its threshold holds NaN or infinity"),
        ("jelly.KLIFNode()", "KLIFNode is not a known neuron"),
        ("norse.LICell()", "LICell is not a known neuron"),
        ("sinabs.LIFRecurrent(3., torch.nn.Linear(5, 5))", "LIFRecurrent is not a known neuron"),
    ],
)
def test_nothing_judged_is_no_pass(source, why):
    net = Net(maker(source), maker(source))
    net.own, net.idle = HomeMade(), maker("snn.Leaky(.9)")()
    report = watched(net)
    assert (report.verdict, bool(report), report.layers) == ("inconclusive", False, {})
    others = {"own": "HomeMade is not a known neuron", "idle": "it was never called"}
    assert report.unjudged == {"lif1": why, "lif2": why, **others}
    assert f"lif1 was not judged: {why}" in str(report)


def test_a_silent_layer_is_inconclusive():
    report = watched(Net(maker("snn.Leaky(.9)"), maker("snn.Leaky(.9, threshold=99.)")))
    assert (report.verdict, report.layers["lif2"]) == ("inconclusive", "inconclusive")


def test_an_unknown_surrogate_leaves_the_forward_pass():
    make = maker("snn.Leaky(.9, spike_grad=snn.surrogate.SFS())")
    report = watched(Net(make, make))
    assert report and "forward only in 8 of 8 calls: its surrogate is not a known" in str(report)


@pytest.mark.parametrize("dtype", ["float16", "bfloat16", "float64", "autocast"])
@pytest.mark.parametrize("source", ["snn.Leaky(.9)", "jelly.LIFNode(3.)"])
def test_other_formats(source, dtype):
    cell, x = (
        maker(source)(),
        (2 * data() + 1).to(getattr(torch, dtype.replace("autocast", "bfloat16"))),
    )
    if dtype != "autocast":
        cell.to(x.dtype)
    with snnref.watch(cell) as report, torch.autocast("cpu", enabled=dtype == "autocast"):
        (drive(cell, x.requires_grad_())[0] * data()).sum().backward()
    assert "grad_x" in report.results[0].outputs
    # With 8 bits, the bounds may be too wide for a gradient.
    assert report or (x.dtype == torch.bfloat16 and "too wide to judge grad_" in str(report)), (
        report
    )


def test_a_training_loop_is_judged_as_it_goes(monkeypatch):
    """With channels, changing parameters, a second backward pass, an evaluation and a copy."""
    monkeypatch.setattr("snnref.adapters.watch.layer._BATCHED", 1)
    cell = maker(
        "snn.Leaky(torch.tensor([[[.5]], [[.8]]]), learn_beta=True, learn_threshold=True)"
    )()
    optimizer, x = (
        torch.optim.SGD(cell.parameters(), 1e-4),
        torch.linspace(-1, 3, 108).view(3, 2, 2, 3, 3),
    )
    with snnref.watch(cell) as report:
        twin = copy.deepcopy(cell)
        for _ in range(3):
            cell.reset_mem()
            spikes, states = drive(cell, x.requires_grad_())
            spikes.sum().backward(retain_graph=True)
            states[-1].sum().backward()
            optimizer.step()
            drive(twin, x)
        with torch.no_grad():
            drive(cell, x)
        assert len(report._layers[0]._pending) <= 3
    assert report and report.results[0].cases == 12, report


def test_the_manuals_example_loses_a_spike():
    pytest.importorskip("snntorch")
    page, names = (Path(__file__).parents[2] / "docs" / "watch.md").read_text("utf-8"), {}
    torch.manual_seed(0)
    exec(page.split("```")[1][len("python") :], names)
    assert names["report"].layers == {"1": "pass", "3": "fail"}
    assert "loses a spike" in str(names["report"])
