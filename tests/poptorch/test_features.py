"""Blocks, anchors, PopTorch's own operations, and the options that have no effect here."""

import dataclasses
from pathlib import Path

import pytest
import torch
from torch.nn import functional as F
from torch.utils.data import TensorDataset

from ipu_impl import poptorch
from ipu_impl.poptorch.options import Settings
from tests.poptorch.models import Net, assert_same_weights, batch, options


def blocked(net, x, y):
    with poptorch.Block("first", 0):
        out = net.fc(x)
    with poptorch.Block("second", 1):
        return out, F.mse_loss(out, y)


def staged(kind, *layout):
    return options(*layout).setExecutionStrategy(kind("first", poptorch.Stage("second").ipu(1)))


def test_blocks_change_no_result():
    plain, begun = Net(), Net()
    poptorch.trainingModel(plain, options(1, 3))(*batch(6))
    poptorch.BeginBlock(begun.fc, ipu_id=1)
    for net, chosen in [
        (begun, options(1, 3)),
        (Net(blocked), options(1, 3)),
        (Net(blocked), staged(poptorch.PipelinedExecution, 1, 3)),
        (Net(blocked), staged(poptorch.SerialPhasedExecution, 1, 3)),
    ]:
        poptorch.trainingModel(net, chosen)(*batch(6))
        assert_same_weights(net, plain)


def test_a_pipeline_must_be_filled():
    with pytest.raises(poptorch.Error, match="gradientAccumulation must be at least 3, not 2"):
        poptorch.trainingModel(Net(blocked), options(1, 2))(*batch())
    with pytest.raises(poptorch.Error, match="deviceIterations must be at least 2, not 1"):
        poptorch.inferenceModel(Net(blocked))(*batch())
    model = poptorch.inferenceModel(Net(blocked), staged(poptorch.ShardedExecution))
    assert torch.equal(model(*batch())[0], Net()(batch()[0]))


def test_every_operation_is_in_a_known_block():
    late = Net(lambda net, x, y: blocked(net, x, y)[0] * 2)
    with pytest.raises(poptorch.Error, match="No active Block: mul"):
        poptorch.inferenceModel(late, options(2))(*batch())
    chosen = options(2).setExecutionStrategy(poptorch.PipelinedExecution("first"))
    with pytest.raises(AssertionError, match="Unknown Block 'second'"):
        poptorch.inferenceModel(Net(blocked), chosen)(*batch())
    net = poptorch.BeginBlock(Net())
    with pytest.raises(AssertionError, match="needs an ipu_id"):
        poptorch.inferenceModel(net)(*batch())
    poptorch.removeBlocks(net)
    assert torch.equal(poptorch.inferenceModel(net)(batch()[0]), net(batch()[0]))


def test_anchors_give_scaled_gradients_and_weights():
    net, twin, chosen, (x, y) = Net(), Net(), options(1, 2), batch()
    chosen.anchorTensor("each", "Gradient___fc.bias", poptorch.OutputMode.All)
    chosen.anchorTensor("before", "fc.bias").anchorTensor("after", "UpdatedVar___fc.bias")
    optimizer = poptorch.optim.SGD(net.parameters(), 0.1, loss_scaling=4)
    model = poptorch.trainingModel(net, chosen, optimizer)
    model(x, y)
    halves = [twin(*half)[1] for half in zip(x.chunk(2), y.chunk(2))]
    expected = torch.cat([4 * torch.autograd.grad(loss, twin.fc.bias)[0] for loss in halves])
    assert torch.equal(model.getAnchoredTensor("each"), expected)
    assert torch.equal(model.getAnchoredTensor("before"), twin.fc.bias)
    assert torch.equal(model.getAnchoredTensor("after"), net.fc.bias)
    assert "Gradient___fc.weight" in model.getTensorNames()
    with pytest.raises(poptorch.Error, match="cannot anchor 'fc/MatMul:0'"):
        poptorch.inferenceModel(net, options().anchorTensor("product", "fc/MatMul:0"))(x)


@pytest.mark.filterwarnings("error::RuntimeWarning")
def test_poptorchs_own_operations(capsys):
    def forward(net, x, at):
        with poptorch.NameScope("loop"), poptorch.MultiConv().cycleBackOff(0.1):
            [doubled] = poptorch.for_loop(3, lambda t: 2 * t, [poptorch.nop(x)])
        [chosen] = poptorch.cond(at > 0, torch.neg, [x], torch.abs, [x])
        window = poptorch.dynamic_slice(x, 0, at, 2, 1)
        updated = poptorch.dynamic_update(x, window * 0, 0, at, 2)
        return doubled, chosen, poptorch.ipu_print_tensor(window, "window"), updated

    model, x = poptorch.inferenceModel(Net(forward)), torch.tensor([1.0, -2, 3])
    found = [[t.tolist() for t in model(x, torch.tensor([at]))] for at in (0, 1)]
    assert found[0] == [[8, -16, 24], [1, 2, 3], [1, -2], [0, 0, 3]]
    assert found[1] == [[8, -16, 24], [-1, 2, -3], [-2, 3], [1, 0, 0]]
    assert capsys.readouterr().out == "window: [ 1. -2.]\nwindow: [-2.  3.]\n"
    with pytest.raises(poptorch.Error, match="for_loop has no gradient"):
        poptorch.trainingModel(Net(forward))(x, torch.tensor([0]))


def test_a_custom_op_never_gives_zeros_inside_a_model():
    net = Net(lambda net, x, y: poptorch.custom_op([x], "Relu", "mine", 1, [x]))
    with pytest.raises(poptorch.Error, match="mine::Relu is C\\+\\+"):
        poptorch.inferenceModel(net)(batch()[0])


def test_a_registered_type_is_taken_and_returned():
    Box = dataclasses.make_dataclass("Box", ["x"])

    class Parser(poptorch.ICustomArgParser):
        def yieldTensors(self, struct):
            yield struct.x

        def reconstruct(self, original_structure, tensor_iterator):
            return Box(next(tensor_iterator))

    poptorch.registerCustomArgParser(Box, Parser())
    model = poptorch.inferenceModel(Net(lambda net, box, y: Box(box.x.sum(0, True))), options(2))
    assert model(Box(torch.arange(4.0))).x.tolist() == [1, 5]
    with pytest.raises(poptorch.Error, match="Shape mismatch"):
        model(Box(torch.arange(6.0)))
    poptorch.registerCustomArgParser(Box, None)


def test_only_named_buffers_are_sent():
    net = Net(lambda net, x, y: x * net.a + net.b)
    for name in "ab":
        net.register_buffer(name, torch.ones(()))
    model = poptorch.inferenceModel(net, options().updatableNamedBuffers(["a"]))
    model.compile(torch.ones(1))
    net.a.fill_(3), net.b.fill_(5)
    model.copyNamedBuffersToDevice()
    assert model(torch.ones(1)) == 4


def test_an_offline_model_only_compiles():
    model = poptorch.inferenceModel(Net(), options().useOfflineIpuTarget())
    model.compile(batch()[0])
    with pytest.raises(AssertionError, match="can only be compiled"):
        model(batch()[0])


def test_the_accessor_rebatches():
    data = TensorDataset(torch.arange(11))
    loader = poptorch.DataLoader(options(), data, batch_size=2, drop_last=False)
    accessor = poptorch.AsynchronousDataAccessor(loader, rebatched_size=5)
    for _ in range(2):
        assert [x.tolist() for (x,) in accessor] == [[0, 1, 2, 3, 4], [5, 6, 7, 8, 9], [10]]
    with pytest.raises(AssertionError, match="needs rebatched_size"):
        poptorch.AsynchronousDataAccessor(loader)


def test_options_without_effect_are_listed_in_the_log_and_in_the_manual(caplog):
    chosen = options().enableSyntheticData(True)
    chosen._Popart.set("autoRecomputation", 3)
    poptorch.inferenceModel(Net(), chosen)(batch()[0])
    assert "no effect in the stand-in: enableSyntheticData, _Popart.set." in caplog.text
    manual = (Path(__file__).parents[2] / "docs" / "poptorch.md").read_text("utf-8")
    names = [name for kind in Settings.__subclasses__() for name in kind._TUNING]
    assert [name for name in (*names, *poptorch.__all__) if f"`{name}`" not in manual] == []


def test_the_log_level_silences_warnings(caplog):
    poptorch.setLogLevel("ERR")
    options().Precision.runningStatisticsAlwaysFloat(True)
    poptorch.setLogLevel(3)
    assert not caplog.text
    with pytest.raises(ValueError, match="one of TRACE"):
        poptorch.setLogLevel("loud")
