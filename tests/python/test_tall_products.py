"""Linear maps of many rows give PyTorch's results, whichever kernel does them."""

import copy

import pytest
import torch
from torch import nn

import edgewise as ew
from edgewise import _C
from edgewise.ops import _dense


@pytest.fixture(autouse=True)
def products(monkeypatch):
    """They go to our kernel on any processor. It lists the calls that did."""
    calls, run = [], _dense.by_lengths
    monkeypatch.setattr(_C, "outruns_blas", lambda: True)
    monkeypatch.setattr(_dense, "by_lengths", lambda *args: calls.append(1) or run(*args))
    torch.manual_seed(0)
    return calls


def assert_near(ours, theirs):
    for a, b in zip(ours, theirs, strict=True):
        assert a.dtype == b.dtype
        assert (a - b).norm() <= 1e-5 * b.norm()


def to_second_order(model, x):
    out, leaves = model(x), [x, *model.parameters()]
    first = torch.autograd.grad(out.sin().sum(), leaves, create_graph=True)
    return [out, *first, *torch.autograd.grad(first[0].square().sum(), leaves)]


class Spelt(nn.Linear):
    def __init__(self, how):
        super().__init__(70, 45)
        self.how = how

    def forward(self, x):
        return self.how(x, self.weight, self.bias)


@pytest.mark.parametrize(
    "how",
    [
        nn.functional.linear,
        lambda x, w, b: x @ w.T + b,
        lambda x, w, b: torch.mm(x, w.T).add_(b),
        lambda x, w, b: torch.addmm(b, x, w.T),
        lambda x, w, b: torch.addmm(x[:, :45] * b, x, w.T),
    ],
)
def test_an_accelerated_model_has_the_same_gradients(products, how):
    plain, x = Spelt(how), torch.randn(3000, 70, requires_grad=True)
    assert_near(to_second_order(ew.accelerate(copy.deepcopy(plain)), x), to_second_order(plain, x))
    assert len(products) == 1


def test_what_pytorch_does_not_keep_may_be_written_to():
    def frozen_then_written(x, w, b):
        own = x * 1
        out = own @ w.detach().T + x.detach() @ (moved := w * 1).T
        own.zero_(), moved.zero_()
        return out + b

    plain, x = Spelt(frozen_then_written), torch.randn(3000, 70, requires_grad=True)
    ours = ew.accelerate(copy.deepcopy(plain))
    assert_near(*(torch.autograd.grad(m(x).sin().sum(), [x, m.weight]) for m in (ours, plain)))


def test_autocast_and_errors_are_pytorchs():
    model = ew.accelerate(nn.Linear(70, 45))
    with torch.autocast("cpu"):
        assert model(torch.randn(3000, 70)).dtype is torch.bfloat16
    with pytest.raises(RuntimeError, match="cannot be multiplied"):
        model(torch.randn(3000, 71))


@pytest.mark.parametrize("lengths", [[5000], [769, 0, 768, 3, 2400, 1537], [1] * 9 + [3000]])
@pytest.mark.parametrize("sizes", [(7, 33), (3, 8, 16)])
def test_a_long_type_has_the_same_gradient_at_any_thread_count(lengths, sizes):
    a, b = torch.randn(sum(lengths), *sizes[:-1]), torch.randn(len(lengths), *sizes)
    grad, threads = torch.randn(len(a), *sizes[:-2], sizes[-1]), torch.get_num_threads()
    out, found = ew.ops.segment_mm(a, b.requires_grad_(), torch.tensor(lengths)), []
    for count in (1, 2, 7, threads):
        torch.set_num_threads(count)
        found += torch.autograd.grad(out, b, grad, retain_graph=True)
    runs = zip(a.double().split(lengths), grad.double().split(lengths), strict=True)
    expected = torch.stack([torch.einsum("n...i,n...o->...io", *run) for run in runs])
    assert_near(found[:1], [expected.float()])
    assert all(torch.equal(found[0], other) for other in found)


def test_a_layer_on_a_block_gives_what_it_gives_on_a_pair(products):
    block = ew.Graph(*torch.randint(2000, (2, 9000)), num_src=4000, num_dst=2000)
    layer, x = ew.nn.SAGEConv(70, 80, "mean"), torch.randn(4000, 70, requires_grad=True)

    class Applied(nn.Sequential):
        def forward(self, x):
            return self[0](block, x if x.dtype is torch.float32 else (x, x[:2000]))

    ours = to_second_order(Applied(layer), x)
    assert len(products) == 2
    wide = to_second_order(Applied(copy.deepcopy(layer).double()), x.double())
    assert_near(ours, [t.float() for t in wide])
    assert_near(torch.autograd.grad(layer(block, x).sin().sum(), x), ours[1:2])
