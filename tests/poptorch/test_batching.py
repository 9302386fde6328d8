import pytest
import torch
from torch.utils.data import BatchSampler, TensorDataset

from ipu_impl import poptorch
from ipu_impl.poptorch import OutputMode
from tests.poptorch.models import Net, assert_same_weights, batch, by_hand, options


@pytest.mark.parametrize("layout", [(1, 1, 1), (3, 1, 1), (1, 3, 1), (1, 1, 2), (2, 3, 2)])
@pytest.mark.parametrize("reduction", ["Mean", "Sum"])
def test_one_call_is_one_update_for_each_device_iteration(layout, reduction):
    net, twin, chosen, (x, y) = Net(), Net(), options(*layout), batch(24)
    chosen.Training.accumulationAndReplicationReductionType(poptorch.ReductionType[reduction])
    poptorch.trainingModel(net, chosen)(x, y)
    rate = 0.01 * (layout[1] * layout[2] if reduction == "Sum" else 1)
    for part in zip(x.chunk(layout[0]), y.chunk(layout[0])):
        by_hand(twin, torch.optim.SGD(twin.parameters(), rate), *part)
    assert_same_weights(net, twin)


@pytest.mark.parametrize(
    ("mode", "period", "expected"),
    [
        (OutputMode.Default, None, [14, 15]),
        (OutputMode.All, None, list(range(16))),
        (OutputMode.Sum, None, [56, 64]),
        (OutputMode.EveryN, 2, [4, 5, 6, 7, 12, 13, 14, 15]),
    ],
)
def test_output_modes(mode, period, expected):
    net = Net(lambda net, x, y: ({"x": x[:, 0]}, poptorch.identity_loss(net.fc(x), "sum"), "text"))
    model = poptorch.trainingModel(net, options(4, 2, 2).outputMode(mode, period))
    out, loss, text = model(torch.arange(16.0)[:, None].expand(16, 3))
    assert (out["x"].tolist(), loss.shape, text) == (expected, (len(expected),), "text")


def test_inference_returns_all_and_training_a_scalar_final_loss():
    net, (x, y) = Net(), batch(6)
    torch.testing.assert_close(poptorch.inferenceModel(net, options(3))(x), net(x))
    out, loss = poptorch.trainingModel(net, options(3))(x, y)
    assert (out.shape, loss.shape) == ((2, 2), ())


def test_time_major_outputs_are_joined_along_time_as_on_the_ipu():
    net = Net(lambda net, x, y: net.fc(x).expand(5, -1, -1))
    assert poptorch.inferenceModel(net, options(2))(batch(6)[0]).shape == (10, 3, 2)


def test_dimension_zero_of_every_input_must_divide():
    for x, y in (batch(5), (batch(4)[0], torch.tensor(1.0))):
        with pytest.raises(AssertionError, match="Invalid batch dimension"):
            poptorch.trainingModel(Net(), options(2))(x, y)


def test_options_that_poptorch_refuses():
    with pytest.raises(poptorch.Error, match="gradientAccumulation"):
        poptorch.inferenceModel(Net(), options(accumulation=2))
    with pytest.raises(poptorch.Error, match="must divide"):
        poptorch.inferenceModel(Net(), options(4).outputMode(OutputMode.EveryN, 3))(batch()[0])
    with pytest.raises(poptorch.Error, match="poptorch.Options"):
        poptorch.trainingModel(Net(), torch.optim.SGD(Net().parameters(), 1))
    for misuse in (lambda: options(2.0), lambda: options().outputMode(OutputMode.EveryN)):
        with pytest.raises(AssertionError):
            misuse()
    with pytest.raises(AttributeError, match="does not cover"):
        options().inputReplicaGrouping(2, None)


@pytest.mark.parametrize(
    "use", [lambda o: poptorch.DataLoader(o, [1]), lambda o: poptorch.inferenceModel(Net(), o)]
)
def test_options_freeze_once_used(use):
    chosen = options().enableExecutableCaching("cache")
    use(chosen)
    for change in (chosen.deviceIterations, chosen.Training.gradientAccumulation, chosen.logDir):
        with pytest.raises(AttributeError, match="frozen"):
            change(2)
    assert chosen.clone().Training.gradientAccumulation(2).gradient_accumulation == 2
    assert chosen.Training.gradient_accumulation == 1


def test_the_loader_combines_batches_and_drops_the_last(caplog):
    data = TensorDataset(*batch(30))
    loader = poptorch.DataLoader(options(2, 3, 1), data, batch_size=2)
    assert [len(x) for x, _ in loader] == [12, 12] == [loader.combinedBatchSize] * len(loader)
    loader = poptorch.DataLoader(options(2, 3, 1), data, batch_size=2, drop_last=False)
    assert "last batch has 6" in caplog.text
    model = poptorch.trainingModel(Net(), loader.options)
    with pytest.raises(poptorch.Error, match="Shape mismatch for x"):
        for x, y in loader:
            model(x, y)
    sampler = BatchSampler(range(30), 4, drop_last=True)
    loader = poptorch.DataLoader(options(3), data, batch_sampler=sampler)
    assert torch.equal(torch.stack([x for x, _ in loader]), data.tensors[0][:24].view(2, 12, 3))


@pytest.mark.parametrize(
    ("changed", "word"),
    [
        (lambda x: (x[:2], (1, x)), "Shape"),
        (lambda x: (x.double(), (1, x)), "Data type"),
        (lambda x: (x, (2, x)), "Value"),
        (lambda x: (x, (1,)), "Length"),
        (lambda x: (x, [1, x]), "Type"),
        (lambda x: (x,), "Type"),
    ],
)
def test_the_first_call_fixes_the_inputs(changed, word):
    model, x = poptorch.inferenceModel(Net(lambda net, x, y: net.fc(x))), batch()[0]
    assert torch.equal(model(x, (1, x)), model(y=(1, -x), x=x))
    with pytest.raises(poptorch.Error, match=f"{word} mismatch"):
        model(*changed(x))


def test_64_bit_types_are_narrowed_and_inputs_are_left_alone():
    net = Net(lambda net, x, y: (net.fc(x.mul_(2)), y + 1))
    x = batch()[0].double().requires_grad_()
    out, count = poptorch.inferenceModel(net)(x, torch.tensor([2**32 + 1] * 4))
    assert (out.dtype, count.dtype, count[0]) == (torch.float32, torch.int32, 2)
    assert torch.equal(x.float(), batch()[0])


@pytest.mark.parametrize("mode", [torch.no_grad, torch.inference_mode])
def test_an_edit_to_an_input_reaches_the_caller_once(mode):
    class Edit(torch.nn.Module):
        def forward(self, x, y):
            x[:, 0] += 1
            return x + y

    model = poptorch.inferenceModel(Edit(), poptorch.Options().deviceIterations(2))
    with mode():
        x, y = torch.arange(8.0).view(4, 2), torch.ones(4, 2)
        for _ in range(2):
            result = model(x, y)
    assert torch.equal(x, torch.arange(8.0).view(4, 2) + torch.tensor([2, 0]))
    assert torch.equal(y, torch.ones(4, 2)) and torch.equal(result, x + y)
