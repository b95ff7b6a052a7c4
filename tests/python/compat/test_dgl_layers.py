"""What clients do to DGL's layers and batches, beyond calling them."""

import copy

import pytest
import torch
from torch import nn
from torch.fx.experimental.proxy_tensor import make_fx
from torch.testing import assert_close

from edgewise.compat import dgl

fn = dgl.function
ENDS = [0, 1, 2, 0, 1, 2], [1, 2, 0, 2, 1, 2]


@pytest.mark.parametrize("kind", [dgl.nn.GATConv, dgl.nn.GATv2Conv])
def test_attentions_modules_may_be_hooked_and_replaced(kind):
    g, x, layer, seen = dgl.graph(ENDS), torch.randn(3, 4), kind(4, 5, 2, bias=False), []
    out, weights = layer(g, x, get_attention=True)
    with layer.attn_drop.register_forward_hook(lambda m, args, out: seen.append(out) or 2 * out):
        assert_close(layer(g, x, get_attention=True), (2 * out, 2 * weights))
    assert_close(seen, [weights])
    layer.attn_drop = nn.Identity()
    assert_close(layer(g, x), out)
    other = copy.deepcopy(layer)
    layer.leaky_relu, other.leaky_relu = nn.ReLU(), nn.LeakyReLU(0)
    assert_close(layer(g, x), other(g, x))


def test_a_replaced_projection_reaches_gats_logits():
    g, x, layer = dgl.graph(ENDS), torch.randn(3, 4), dgl.nn.GATConv(4, 5, 2)
    want, forward = layer(g, 3 * x), layer.fc.forward
    layer.fc.forward = lambda x: 3 * forward(x)
    assert_close(layer(g, x), want)


@pytest.mark.parametrize("dtype", [torch.bool, torch.uint8, torch.int32, torch.int64, torch.cfloat])
def test_copies_take_any_dtype(dtype):
    g = dgl.graph(([0, 1, 2], [1, 1, 0]))
    g.ndata["x"] = x = torch.tensor([[200], [100], [0]]).to(dtype)
    g.apply_edges(fn.copy_u("x", "m"))
    assert_close((g.edata["m"], dgl.ops.copy_v(g, x)), (x, x[[1, 1, 0]]))
    g.update_all(fn.copy_e("m", "m"), fn.sum("m", "sum"))
    g.update_all(fn.copy_u("x", "m"), fn.mean("m", "mean"))
    g.update_all(fn.copy_u("x", "m"), lambda nodes: {"first": nodes.mailbox["m"][:, 0]})
    total = 2 if dtype is torch.bool else 300
    assert g.ndata["sum"].flatten().tolist() == [0, total, 0]
    assert g.ndata["mean"].flatten().tolist() == [0, total / 2, 0]
    assert_close(g.ndata["first"], x[[2, 0, 2]])
    if not dtype.is_complex:
        assert_close(dgl.ops.copy_u_max(g, x), x[[2, 0, 2]])


def test_a_name_that_is_lacking_says_so_when_it_is_imported():
    from edgewise.compat.dgl.dataloading import DistNodeDataLoader

    with pytest.raises(NotImplementedError, match=r"DistNodeDataLoader is not provided"):
        DistNodeDataLoader(5)
    with pytest.raises(ImportError, match=r"dgl\.dataloading\.nothing is not provided by edgewise"):
        from edgewise.compat.dgl.dataloading import nothing
    with pytest.raises(ImportError, match=r"dgl\.nothing is not provided by edgewise"):
        from edgewise.compat.dgl import nothing  # noqa: F401
    assert not hasattr(dgl, "nothing")


@pytest.mark.skipif(not hasattr(torch.library, "register_autograd"), reason="needs PyTorch 2.4")
def test_a_graph_of_traced_ids_is_no_constant():
    layer = dgl.nn.GraphConv(4, 2)

    def program(src, dst, x):
        g = dgl.graph((src, dst), num_nodes=3)
        g.ndata["h"] = layer(g, x)
        g.update_all(lambda edges: {"m": edges.src["h"] * edges.dst["h"]}, fn.sum("m", "h"))
        return g.ndata["h"]

    (src, dst), x = torch.tensor(ENDS), torch.randn(3, 4)
    assert_close(make_fx(program)(src, dst, x)(dst, src, x), program(dst, src, x))
