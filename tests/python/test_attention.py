import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st

import dense
import edgewise as ew

KINDS = ["gat", "gatv2", "dot"]


def attend(kind, g, src, dst, value, attn, edge, bias, dropout=0.0, **options):
    options |= {"edge_feat": edge, "bias": bias, "dropout": dropout}
    if kind == "gat":
        return ew.ops.gat_attention(g, src, dst, value, **options)
    if kind == "gatv2":
        return ew.ops.gatv2_attention(g, src, dst, attn, value, **options)
    return ew.ops.dot_attention(g, dst, src, value, 0.2, **options)


def inputs_for(kind, g, heads, depth, *, edge=False, bias=False, dtype=torch.float64):
    row = (heads,) if kind == "gat" else (heads, depth)
    shapes = [
        (g.num_src, *row),
        (g.num_dst, *row),
        (g.num_src, heads, depth if edge else depth + 1),
        kind == "gatv2" and (heads, depth),
        edge and (g.num_edges, *row),
        bias and (g.num_edges, heads),
    ]
    return [dense.features(*shape, dtype=dtype) if shape else None for shape in shapes]


@pytest.mark.parametrize("kind", KINDS)
@given(
    dense.graphs(),
    st.sampled_from([(1, 1), (1, 20), (3, 4), (8, 16), (9, 2), (0, 3), (2, 0)]),
    st.sampled_from(dense.DTYPES),
    st.booleans(),
    st.booleans(),
    st.booleans(),
)
def test_attention(backend, kind, g, shape, dtype, edge, bias, weights):
    inputs = inputs_for(kind, g, *shape, edge=edge, bias=bias, dtype=dtype)
    if bias:
        inputs[5].detach().masked_fill_(torch.rand(inputs[5].shape) < 0.3, -torch.inf)
    dense.check(
        lambda *x: attend(kind, g, *x, return_weights=weights),
        lambda *x: dense.attention(kind, g, *x)[slice(2) if weights else 0],
        *inputs,
    )


@pytest.mark.parametrize("kind", KINDS)
def test_hubs(backend, kind):
    g = dense.random_graph(2, 2, 5000)
    inputs = inputs_for(kind, g, 3, 5, edge=True, bias=True)
    dense.check(
        lambda *x: attend(kind, g, *x, return_weights=True),
        lambda *x: dense.attention(kind, g, *x),
        *inputs,
    )


def reseeded(kind, g, **options):
    def run(*inputs):
        with torch.random.fork_rng(devices=[]):
            torch.manual_seed(7)
            return attend(kind, g, *inputs, **options)

    return run


@pytest.mark.parametrize("kind", KINDS)
def test_backward_draws_the_same_mask(backend, kind):
    g = dense.random_graph(5, 6, 40)
    inputs = inputs_for(kind, g, 3, 4, edge=True)
    run = reseeded(kind, g, dropout=0.4, return_weights=True)
    keep = (run(*inputs)[1] != 0).double() / 0.6
    assert 0 < keep.count_nonzero() < keep.numel()
    dense.check(run, lambda *x: dense.attention(kind, g, *x, keep=keep), *inputs)


def test_dropout_is_fair_and_follows_the_seed(backend):
    g = dense.random_graph(50, 50, 20000)
    inputs = inputs_for("gat", g, 4, 1)

    def kept(rate=0.25):
        return (attend("gat", g, *inputs, dropout=rate, return_weights=True)[1] != 0).double()

    torch.manual_seed(3)
    first, second = kept(), kept()
    torch.manual_seed(3)
    assert torch.equal(kept(), first)
    # Five standard deviations, for the share and for each correlation.
    assert abs(first.mean() - 0.75) < 5 * (0.75 * 0.25 / first.numel()) ** 0.5
    columns = torch.cat([first[1:], first[:-1], second[1:]], 1).T
    assert (torch.corrcoef(columns) - torch.eye(12)).abs().max() < 5 / len(first) ** 0.5
    assert not kept(1.0).any()


@pytest.mark.parametrize("kind", KINDS)
@pytest.mark.parametrize("extras", [False, True])
def test_differentiates_twice(kind, extras):
    g = dense.random_graph(3, 3, 5)
    inputs = inputs_for(kind, g, 2, 2, edge=extras, bias=extras)
    run = reseeded(kind, g, dropout=0.3 * extras, return_weights=extras)
    assert torch.autograd.gradcheck(run, inputs)
    assert torch.autograd.gradgradcheck(run, inputs)


def test_one_tensor_in_several_places_differentiates_twice():
    g, x = dense.random_graph(3, 3, 6), dense.features(3, 1, 2)
    assert torch.autograd.gradgradcheck(lambda x: ew.ops.dot_attention(g, x, x, x), x)
    assert torch.autograd.gradgradcheck(lambda x: ew.ops.gatv2_attention(g, x, 2 * x, x[0]), x)


def test_mask_and_bias_may_be_one_column(backend):
    g = dense.random_graph(4, 4, 14)
    inputs = inputs_for("gat", g, 2, 3)[:5]
    mask = torch.rand(14) < 0.5
    dense.check(
        lambda *x: attend("gat", g, *x, mask=mask),
        lambda *x: dense.attention("gat", g, *x[:5], x[5].where(mask, -torch.inf)[:, None])[0],
        *inputs,
        dense.features(14),
    )
    assert not attend("gat", g, *inputs, None, mask=torch.zeros(14, 2, dtype=torch.bool)).any()


def test_default_scale():
    g, (q, k, v) = dense.random_graph(4, 4, 14), torch.randn(3, 4, 2, 9, dtype=torch.float64)
    torch.testing.assert_close(
        ew.ops.dot_attention(g, q, k, v), dense.attention("dot", g, k, q, v, factor=1 / 3)[0]
    )


def test_nothing_is_saved_per_edge():
    g, sizes = dense.random_graph(4, 4, 1000), []
    with torch.autograd.graph.saved_tensors_hooks(lambda t: sizes.append(t.numel()), lambda t: t):
        attend("gat", g, *inputs_for("gat", g, 2, 3), dropout=0.5)
    assert 0 < sum(sizes) < 100


def test_a_mask_overrules_any_logit(backend):
    g, el = ew.Graph([0, 1, 2], [0, 0, 0]), torch.tensor([[0.0], [torch.inf], [torch.nan]])
    value = torch.arange(1.0, 4).view(3, 1, 1).requires_grad_()
    out = ew.ops.gat_attention(
        g, el, torch.zeros(3, 1), value, mask=torch.tensor([True, False, False])
    )
    out.sum().backward()
    assert out.flatten().tolist() == value.grad.flatten().tolist() == [1, 0, 0]


def test_a_learnable_scale_is_refused_not_ignored():
    x = torch.ones(1, 1, 1)
    with pytest.raises(TypeError, match="scale must be a number, got Tensor"):
        ew.ops.dot_attention(ew.Graph([0], [0]), x, x, x, torch.ones((), requires_grad=True))
