"""Each layer against its formula in dense PyTorch, and against DGL where that is installed."""

import pytest
import torch
from torch import nn

import dense
import edgewise as ew


@pytest.fixture(autouse=True)
def _double():
    torch.set_default_dtype(torch.float64)
    yield
    torch.set_default_dtype(torch.float32)


@pytest.fixture
def g():
    return ew.Graph(*torch.randint(6, (2, 15)), 6).add_self_loops()


def shaken(layer):
    """With no parameter left at zero."""
    for parameter in layer.parameters():
        nn.init.normal_(parameter)
    return layer


def adjacency(g, weights):
    src, dst = g.edges()
    return torch.zeros(g.num_dst, g.num_src).index_put((dst, src), weights, accumulate=True)


def agree(layer, got, want, x):
    torch.testing.assert_close(got, want)
    wrt, seed = [x, *layer.parameters()], torch.randn_like(got)
    torch.testing.assert_close(
        torch.autograd.grad(got, wrt, seed), torch.autograd.grad(want, wrt, seed)
    )


@pytest.mark.parametrize(
    ("norm", "powers"),
    [("both", (0.5, 0.5)), ("left", (0, 1)), ("right", (1, 0)), ("none", (0, 0))],
)
@pytest.mark.parametrize("out", [2, 7])
def test_graph_conv(g, norm, powers, out):
    layer, x, w = (
        shaken(ew.nn.GraphConv(4, out, norm, activation=torch.tanh)),
        dense.features(6, 4),
        torch.rand(21),
    )
    a = (
        adjacency(g, w)
        / g.in_degrees().double()[:, None] ** powers[0]
        / g.out_degrees().double() ** powers[1]
    )
    agree(layer, layer(g, x, edge_weight=w), (a @ x @ layer.weight + layer.bias).tanh(), x)


@pytest.mark.parametrize("kind", ["mean", "gcn", "pool", "lstm"])
@pytest.mark.parametrize("out", [2, 7])
def test_sage_conv(kind, out):
    g = dense.random_graph(6, 5, 9)
    layer, x = shaken(ew.nn.SAGEConv(4, out, kind)), dense.features(6, 4)
    (src, dst), own = g.edges(), x[:5]
    if kind == "gcn":
        near = (dense.reduce(x[src], dst, 5, "sum") + own) / (g.in_degrees()[:, None] + 1)
    elif kind == "lstm":
        read = [x[src[dst == v]] for v in range(5)]
        near = torch.stack(
            [layer.lstm(rows)[0][-1] if len(rows) else torch.zeros(4) for rows in read]
        )
    else:
        sent = layer.fc_pool(x).relu() if kind == "pool" else x
        near = dense.reduce(sent[src], dst, 5, "max" if kind == "pool" else "mean")
    want = layer.fc_neigh(near) + (layer.bias if kind == "gcn" else layer.fc_self(own))
    torch.testing.assert_close(layer(g, (x, own)), want)
    agree(layer, layer(g, x), want, x)


def test_gin_conv(g):
    layer, x = shaken(ew.nn.GINConv(nn.Linear(4, 3), learn_eps=True)), dense.features(6, 4)
    agree(
        layer,
        layer(g, x),
        layer.apply_func((1 + layer.eps) * x + adjacency(g, torch.ones(21)) @ x),
        x,
    )


@pytest.mark.parametrize("way", ["plain", "pair", "hooked", "weighted"])
def test_gat_conv(g, way):
    layer = shaken(
        ew.nn.GATConv((6, 6) if way == "pair" else 6, 3, 2, residual=True, attn_drop=0.5)
    ).eval()
    if way == "hooked":
        layer.fc.register_forward_hook(lambda module, inputs, out: out.tanh())
    x, w = dense.features(6, 6), torch.rand(21) if way == "weighted" else None
    fcs = (layer.fc_src, layer.fc_dst) if way == "pair" else (layer.fc, layer.fc)
    src, dst = (fc(x).view(6, 2, 3) for fc in fcs)
    el, er = (src * layer.attn_l).sum(-1), (dst * layer.attn_r).sum(-1)
    want, weights = dense.attention("gat", g, el, er, src, keep=1 if w is None else w[:, None])
    torch.testing.assert_close(layer(g, x, w, get_attention=True)[1], weights[..., None])
    agree(layer, layer(g, x, w), want + (x + layer.bias).view(6, 2, 3), x)
    assert not torch.equal(layer(g, x), layer.train()(g, x))


def test_gat_conv_takes_further_dimensions(g):
    layer, x = shaken(ew.nn.GATConv(4, 3, 2)), torch.randn(6, 5, 4)
    torch.testing.assert_close(layer(g, x), torch.stack([layer(g, one) for one in x.unbind(1)], 1))


@pytest.mark.parametrize("share", [False, True])
def test_gatv2_conv(g, share):
    layer, x = (
        shaken(ew.nn.GATv2Conv(4, 3, 2, residual=True, share_weights=share)),
        dense.features(6, 4),
    )
    src, dst, res = (fc(x).view(6, 2, 3) for fc in (layer.fc_src, layer.fc_dst, layer.res_fc))
    agree(layer, layer(g, x), dense.attention("gatv2", g, src, dst, src, layer.attn[0])[0] + res, x)


def test_dot_gat_conv(g):
    layer, x = ew.nn.DotGatConv(4, 9, 2), dense.features(6, 4)
    h = layer.fc(x).view(6, 2, 9)
    agree(layer, layer(g, x), dense.attention("dot", g, h, h, h, factor=1 / 3)[0], x)


def test_readouts(g):
    whole, x = ew.batch([g, ew.Graph([], [], 0), ew.Graph([0], [1])]), dense.features(8, 4)
    group = torch.tensor([0] * 6 + [2] * 2)
    for layer, how in [
        (ew.nn.SumPooling(), "sum"),
        (ew.nn.AvgPooling(), "mean"),
        (ew.nn.MaxPooling(), "max"),
    ]:
        agree(layer, layer(whole, x), dense.reduce(x, group, 3, how), x)
    layer = ew.nn.WeightAndSum(4)
    agree(
        layer,
        layer(whole, x),
        dense.reduce(x * layer.atom_weighting[0](x).sigmoid(), group, 3, "sum"),
        x,
    )
    layer = ew.nn.GlobalAttentionPooling(nn.Linear(4, 1), nn.Linear(4, 2))
    rows = dense.softmax(layer.gate_nn(x), group) * layer.feat_nn(x)
    agree(layer, layer(whole, x), dense.reduce(rows, group, 3, "sum"), x)
    torch.testing.assert_close(ew.nn.SumPooling()(g, x[:6]), x[:6].sum(0, keepdim=True))


def test_a_node_with_no_in_edge_is_named():
    g, x = ew.Graph([0, 1], [0, 0]), torch.ones(2, 3)
    for layer in (ew.nn.GraphConv(3, 2), ew.nn.GATConv(3, 2, 1)):
        with pytest.raises(ValueError, match=r"node 1 has no in-edge.*add_self_loops"):
            layer(g, x)
        layer.set_allow_zero_in_degree(True)
        assert not layer(g, x)[1].any()


LAYERS = [
    ("GraphConv", (4, 3), {}),
    *[("SAGEConv", (4, 3, kind), {}) for kind in ("mean", "gcn", "pool", "lstm")],
    ("GINConv", (None, "max", 0.5), {}),
    ("GATConv", (4, 3, 2), {}),
    ("GATConv", (4, 3, 2), {"residual": True}),
    ("GATv2Conv", (4, 2, 2), {"residual": True, "share_weights": True}),
    ("DotGatConv", (4, 3, 2), {}),
    ("WeightAndSum", (4,), {}),
]


@pytest.mark.parametrize(("name", "args", "options"), LAYERS)
def test_runs_under_autocast(g, name, args, options):
    layer, x = getattr(ew.nn, name)(*args, **options).float(), torch.randn(6, 4).float()
    with torch.autocast("cpu", torch.bfloat16):
        out = layer(g, x.requires_grad_())
    out.sum().backward()
    torch.testing.assert_close(out.float(), layer(g, x), rtol=0.05, atol=0.1)


@pytest.mark.parametrize(("name", "args", "options"), LAYERS)
def test_loads_a_dgl_checkpoint(g, name, args, options):
    dgl = pytest.importorskip("dgl")
    theirs = shaken(getattr(dgl.nn, name)(*args, **options)).double()
    ours, x = getattr(ew.nn, name)(*args, **options), torch.randn(6, 4)
    ours.load_state_dict(theirs.state_dict())
    torch.testing.assert_close(ours(g, x), theirs(dgl.graph(g.edges()), x))


def test_a_slice_needs_a_pair_of_features(g):
    layer, x, part = ew.nn.SAGEConv(4, 2, "mean"), torch.randn(6, 4), g.slice([2])[0]
    torch.testing.assert_close(layer(part, (x, x[2:3])), layer(g, x)[2:3])
    with pytest.raises(ValueError, match="feat must be a pair"):
        layer(part, x)


def test_a_backward_hook_sees_the_whole_gradient(g):
    layer, x, seen = ew.nn.GATConv(4, 3, 2), dense.features(6, 4), []
    layer.fc.register_full_backward_hook(lambda module, by_input, by_output: seen.extend(by_output))
    layer(g, x).square().sum().backward()
    torch.testing.assert_close(seen[0].T @ x, layer.fc.weight.grad)
