"""torch.func and forward mode, against plain autograd, which other tests hold to dense PyTorch."""

import pytest
import torch
from torch import func
from torch.autograd import forward_ad, functional
from torch.fx.experimental.proxy_tensor import make_fx
from torch.testing import assert_close
from torch.utils import _pytree

import edgewise as ew
from edgewise.compat import dgl, torch_scatter
from operators import arguments, every_operator


@pytest.fixture
def problem():
    """A function of the features that calls every operator, and those features."""
    g, x, w, *groups = arguments()

    def flat(x, w):
        return torch.cat([out.flatten() for out in every_operator(g, x, w, *groups)])

    return flat, (x.detach(), w.detach())


@pytest.mark.parametrize("jacobian", [func.jacrev, func.jacfwd])
def test_jacobians(problem, jacobian):
    flat, inputs = problem
    assert_close(jacobian(flat, (0, 1))(*inputs), functional.jacobian(flat, inputs))


def test_tangents(problem):
    flat, inputs = problem
    tangents = tuple(map(torch.randn_like, inputs))
    want = functional.jvp(flat, inputs, tangents)
    assert_close(func.jvp(flat, inputs, tangents), want)
    with forward_ad.dual_level():
        out = flat(*map(forward_ad.make_dual, inputs, tangents))
        assert_close(tuple(forward_ad.unpack_dual(out)), want)


@pytest.mark.parametrize("outer", [func.jacrev, func.jacfwd])
@pytest.mark.parametrize("inner", [func.jacrev, func.jacfwd])
def test_second_derivatives(problem, outer, inner):
    flat, (x, w) = problem
    ways = torch.randn(2, *x.shape, dtype=x.dtype)

    def loss(step):
        return flat(x + step[0] * ways[0] + step[1] * ways[1], w * (1 + step[0])).square().sum()

    step = x.new_zeros(2)
    assert_close(outer(inner(loss))(step), functional.hessian(loss, step))


@pytest.mark.parametrize("dims", [(0, 0), (2, None), (None, 1)])
def test_per_sample_gradients(problem, dims):
    flat, inputs = problem
    samples = [
        [t if dim is None else torch.randn_like(t) for t, dim in zip(inputs, dims, strict=True)]
        for _ in range(3)
    ]
    batch = [
        column[0] if dim is None else torch.stack(column, dim)
        for column, dim in zip(zip(*samples, strict=True), dims, strict=True)
    ]

    def loss(x, w):
        return flat(x, w).square().sum()

    want = zip(*(functional.jacobian(loss, tuple(sample)) for sample in samples), strict=True)
    assert_close(func.vmap(func.grad(loss, (0, 1)), dims)(*batch), tuple(map(torch.stack, want)))


def test_vmap_over_indices():
    value, index = torch.randn(3, 6, 2), torch.randint(4, (3, 6))
    for reduce in ("sum", "max"):

        def call(value, index, reduce=reduce):
            return torch_scatter.scatter(value, index, 0, None, 4, reduce)

        assert_close(func.vmap(call)(value, index), torch.stack(list(map(call, value, index))))


def test_a_graph_may_be_an_argument():
    g, x, *_ = arguments()

    def loss(x, g):
        return ew.ops.copy_u_max(g, x).square().sum()

    for graph in (g, _pytree.tree_map(torch.clone, g)):
        assert_close(func.grad(loss)(x, graph), torch.autograd.grad(loss(x, g), x)[0])


def test_dropout_follows_vmaps_randomness():
    g, x, *_ = arguments()
    for randomness in ("same", "different"):
        out = func.vmap(
            lambda x: ew.ops.dot_attention(g, x, x, x, dropout=0.5), randomness=randomness
        )(x.expand(2, *x.shape))
        assert torch.equal(*out) == (randomness == "same")


@pytest.mark.parametrize("transform", [func.jacrev, func.jacfwd, func.hessian])
def test_through_the_stand_ins(transform):
    g = dgl.add_self_loop(dgl.graph(([0, 1, 2, 0], [1, 2, 0, 2])))
    layers = [dgl.nn.GraphConv(2, 2), dgl.nn.GATConv(2, 2, 1), dgl.nn.SAGEConv(2, 2, "pool")]
    index, x = torch.tensor([0, 1, 1]), torch.randn(3, 2)

    def loss(x):
        for layer in layers:
            x = layer(g, x).flatten(1).tanh()
        parts = (
            torch_scatter.scatter_max(x, index, 0)[0],
            torch_scatter.scatter_softmax(x, index, 0),
        )
        return sum(part.square().sum() for part in parts)

    plain = functional.hessian if transform is func.hessian else functional.jacobian
    assert_close(transform(loss)(x), plain(loss, x), atol=1e-4, rtol=1e-4)


@pytest.mark.skipif(not hasattr(torch.library, "register_autograd"), reason="needs PyTorch 2.4")
def test_a_transform_can_be_traced():
    def jacobian(x, index):
        return func.jacrev(lambda x: ew.ops.scatter(x.square(), index, 3, "max"))(x)

    first, other = ((torch.randn(5, 2), torch.randint(3, (5,))) for _ in range(2))
    for traced in (
        make_fx(jacobian)(*first),
        torch.compile(jacobian, fullgraph=True, backend="aot_eager"),
    ):
        assert_close(traced(*other), jacobian(*other))
