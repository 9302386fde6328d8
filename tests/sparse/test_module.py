import copy

import numpy as np
import pytest

import ipu_impl
import ipu_impl.sparse
from snnref.sparse import simulate_sparse, sparse_trainer
from snnref.spec import UsageError
from snnref.trainer import AdamW
from tests.sparse.support import case_of, same

torch = pytest.importorskip("torch")


@pytest.fixture(autouse=True)
def checked():
    with ipu_impl.options(checks=True):
        yield


def module_of(case, **placement):
    module = ipu_impl.sparse.SparseNetwork(case.network, case.sparsity, **placement)
    weights = {name: torch.from_numpy(value) for name, value in case.parameters.items()}
    module.load_state_dict({**weights, "updates": torch.tensor(0)})
    return module


def gradients(traces):
    return [t[f"grad_{kind}"] for t in traces for kind in ("weight", "bias", "recurrent")]


@pytest.mark.parametrize("dtype", ["float32", "float16"])
def test_spikes_and_gradients_are_the_oracles(dtype):
    case = case_of("ties", "snntorch-ipu.RLeaky")  # whole numbers and a step surrogate: exact
    module = module_of(case, ipus=2).to(getattr(torch, dtype))
    traces = simulate_sparse(*case[:5])
    spikes = module(torch.from_numpy(case.x))
    spikes.backward(torch.from_numpy(case.d_spikes).to(spikes.dtype))
    assert spikes.dtype == getattr(torch, dtype)
    assert np.array_equal(spikes.detach(), traces[-1]["spikes"])
    for parameter, expected in zip(module.parameters(), gradients(traces)):
        assert expected.any() and np.array_equal(parameter.grad, expected)


def test_two_calls_before_one_backward_pass_are_each_counted_once():
    case = case_of("spikes overflow, random")
    together, apart = module_of(case), module_of(case)
    batches = [torch.from_numpy(case.x[:, part]).float() for part in (slice(2), slice(2, None))]
    sum(together(x).sum() for x in batches).backward()
    for x in batches:
        apart(x).sum().backward()
    for ours, theirs in zip(together.parameters(), apart.parameters()):
        assert ours.grad.any() and torch.equal(ours.grad, theirs.grad)
    assert together.updates == 2 and together.overflow.dropped_spikes
    assert np.array_equal(together.overflow.table, apart.overflow.table)
    copied = copy.deepcopy(together).eval()
    assert torch.equal(copied(batches[0]), copied(batches[0])) and copied.updates == 2


def test_the_step_on_the_tiles_is_the_trainers_and_torchs():
    case, labels, settings = case_of("plain", "paper.rcuba"), [0, 1, 2], AdamW(eps=1e-3)
    module, by_torch = module_of(case), module_of(case)
    trainer = sparse_trainer(
        "emulator", case.network, case.parameters, settings, "fp32", case.sparsity, checks=True
    )
    optimizer = torch.optim.AdamW(by_torch.parameters(), eps=1e-3)
    with pytest.raises(KeyboardInterrupt), module.on_tiles(settings) as tiles:
        for _ in range(2):
            assert (
                tiles.step(torch.from_numpy(case.x), labels).loss
                == trainer.step(case.x, labels).loss
            )
            optimizer.zero_grad()
            torch.nn.functional.cross_entropy(
                by_torch(case.x).sum(0), torch.tensor(labels)
            ).backward()
            optimizer.step()
        raise KeyboardInterrupt
    ours = {name: value.detach().numpy() for name, value in module.named_parameters()}
    assert same(ours, trainer.parameters()) and not same(ours, case.parameters)
    torch.testing.assert_close(module.state_dict(), by_torch.state_dict(), rtol=1e-5, atol=1e-6)


def test_what_it_cannot_do_is_refused():
    case = case_of("plain")
    module = module_of(case)
    with pytest.raises(UsageError, match="no gradient reaches"):
        module(torch.ones(case.x.shape, requires_grad=True))
    with pytest.raises(TypeError, match="float32 or all float16"):
        module.double()(case.x)
