"""What DGL cannot vouch for: the contract, refusals, pickles, and the names that we lack."""

import copy
import io
import pickle

import pytest
import torch
from dgl_scenes import DATA, Stage, plain
from dgl_typed_scenes import typed, typed_things_to_save

from edgewise.compat import dgl

fn, inf, nan = dgl.function, float("inf"), float("nan")


@pytest.fixture
def stage():
    return Stage(dgl, "graphs")


def test_extremes_follow_the_contract():
    g = dgl.graph(([0, 1, 2, 3, 3], [0, 1, 1, 2, 2]), num_nodes=4)
    g.edata["w"] = w = torch.tensor([inf, nan, 1, -2, -2], requires_grad=True)
    g.update_all(fn.copy_e("w", "m"), fn.max("m", "y"))
    torch.testing.assert_close(g.ndata["y"], torch.tensor([inf, nan, -2, 0]), equal_nan=True)
    assert torch.autograd.grad(g.ndata["y"][2], w)[0].tolist() == [0, 0, 0, 1, 0]
    masked = dgl.ops.edge_softmax(g, torch.tensor([-inf, 0, -inf, -inf, -inf]))
    assert masked.tolist() == [0, 1, 0, 0, 0]


def test_a_reducer_has_second_derivatives_and_may_write_to_its_mail(stage):
    g = stage.graph()

    def run(x):
        g.ndata["x"] = x
        g.update_all(
            lambda edges: {"m": edges.src["x"] * edges.dst["x"]},
            lambda nodes: {"y": nodes.mailbox["m"].tanh_().prod(1)},
        )
        return g.ndata["y"]

    x = stage.floats(7, 2).requires_grad_()
    assert torch.autograd.gradcheck(run, x)
    assert torch.autograd.gradgradcheck(run, x)


def test_a_graph_with_no_edges():
    g = dgl.graph(([], []), num_nodes=2)
    g.ndata["x"] = torch.ones(2, 3)
    g.update_all(fn.copy_u("x", "m"), fn.mean("m", "y"))
    g.update_all(fn.copy_u("x", "m"), lambda nodes: pytest.fail("no node has mail"))
    assert g.ndata["y"].tolist() == [[0] * 3] * 2
    assert dgl.line_graph(g).num_nodes() == g.edge_subgraph([]).num_nodes() == 0
    assert [part.num_nodes() for part in dgl.unbatch(dgl.batch([g, g]))] == [2, 2]


def test_a_scope_is_undone_on_an_error_and_with_its_new_nodes(stage):
    g = stage.graph()
    before, ndata = plain(g), g.ndata

    def fail():
        with g.local_scope():
            ndata["y"] = torch.ones(7)
            g.add_nodes(3)
            raise KeyError

    with pytest.raises(KeyError):
        fail()
    assert plain(g) == before
    assert g.ndata is ndata


def test_a_move_takes_the_features_and_leaves_the_original(stage):
    g = stage.batch()
    moved = g.to("meta")
    places = moved.device, moved.ndata["x"].device, moved.edges()[0].device
    assert {place.type for place in (*places, moved.batch_num_nodes().device)} == {"meta"}
    assert g.to("cpu") is g
    assert g.ndata["x"].device.type == "cpu"


def test_random_graphs_follow_the_seed_and_repeat_no_edge():
    made = []
    for seed in (1, 1, 2):
        dgl.seed(seed)
        made.append(dgl.rand_graph(6, 30, torch.int32))
    assert plain(made[0]) == plain(made[1]) != plain(made[2])
    assert not made[0].is_multigraph
    full = dgl.rand_bipartite("u", "e", "v", 2, 3, 6)
    assert (full.in_degrees().tolist(), full.out_degrees().tolist()) == ([2, 2, 2], [3, 3])


def _returning(**columns):
    return lambda batch: columns


REFUSED = {
    "must have 7 rows": lambda g: g.ndata.update(y=torch.ones(6)),
    "must be a tensor": lambda g: g.edata.update(y=[0] * 16),
    "is on meta": lambda g: g.ndata.update(y=torch.ones(7, device="meta")),
    "must have 1 rows": lambda g: g.add_edges(20, 0, {"w": torch.ones(2, 2)}),
    "has torch.float64 rows": lambda g: g.add_nodes(1, {"x": torch.ones(1, 2)}),
    "-1": lambda g: g.add_edges([0, -1], [9, 9]),
    "num must be": lambda g: g.add_nodes(-1),
    r"nids must hold ids in \[0, 7\), got 7": lambda g: g.remove_nodes([0, 7]),
    "integer ids": lambda g: g.remove_edges([0.5]),
    "equally long": lambda g: g.has_edges_between([0, 1], [0, 1, 2]),
    "no edge from 6 to 0": lambda g: g.edge_ids(6, 0),
    "no relation 'likes'": lambda g: g.num_edges("likes"),
    "must return a dict": lambda g: g.apply_nodes(lambda nodes: nodes.data["x"]),
    "'z' must be a tensor of 16": lambda g: g.apply_edges(
        _returning(y=torch.ones(16), z=torch.ones(3))
    ),
    r"shape \[2\], got": lambda g: g.apply_nodes(
        _returning(y=torch.ones(1), x=torch.ones(1, 3)), 0
    ),
    "the reducer reads 'n'": lambda g: g.update_all(fn.copy_u("x", "m"), fn.sum("n", "y")),
    "0-in-degree": lambda g: dgl.nn.GATConv(2, 2, 1)(g, torch.ones(7, 2)),
    "same features": lambda g: dgl.batch([g, dgl.rand_graph(2, 1)]),
    "must agree": lambda g: dgl.batch([g, g.int()]),
    "at least one": lambda g: dgl.batch([]),
    "must be a DGLGraph": lambda g: dgl.ops.copy_u_sum(None, g.ndata["x"]),
    "equally many parts": lambda g: dgl.unbatch(g, torch.tensor([3, 4])),
    "has a cycle": dgl.topological_nodes_generator,
    "each id below 2 once": lambda g: dgl.graph(("csr", ([0, 2], [0, 0], [1, 1]))),
    "num_edges must be": lambda g: dgl.rand_graph(2, 5),
}


@pytest.mark.parametrize("message", REFUSED)
def test_bad_input_is_named_and_changes_nothing(stage, message):
    g = stage.graph()
    before = plain(g)
    with pytest.raises(dgl.DGLError, match=message):
        REFUSED[message](g)
    assert plain(g) == before


def _through_torch(value):
    file = io.BytesIO()
    torch.save(value, file)
    return torch.load(io.BytesIO(file.getvalue()))


@pytest.mark.parametrize(
    "copied", [copy.deepcopy, lambda g: pickle.loads(pickle.dumps(g)), _through_torch]
)
def test_copies_keep_everything(stage, copied):
    for g in (stage.batch().int(), stage.bipartite(), dgl.create_block(([1], [0])), typed(stage)):
        g.note = "mine"
        twin = copied(g)
        assert (plain(twin), twin.note) == (plain(g), "mine")
        assert (twin.srcdata is twin.dstdata) == g.is_homogeneous


def test_a_stored_pickle_opens_and_a_newer_one_is_refused(stage):
    stored = torch.load(DATA / "dgl-pickle-format-1.pt")
    assert plain(stored) == plain([stage.batch(), stage.bipartite()])
    later = torch.load(DATA / "dgl-pickle-format-2.pt")
    assert plain(later) == plain(dgl.batch(typed_things_to_save(dgl)[0][:1] * 2))
    with pytest.raises(dgl.DGLError, match="pickled in format 3"):
        dgl.DGLGraph().__setstate__(later.__getstate__() | {"version": 3})


def test_a_name_that_we_lack_imports_and_fails_when_called():
    from edgewise.compat.dgl import to_cugraph
    from edgewise.compat.dgl.nn import GNNExplainer

    class Mine(GNNExplainer):
        pass

    calls = {
        "dgl.to_cugraph": to_cugraph,
        "dgl.nn.GNNExplainer": Mine,
        "dgl.sparse.spmatrix": dgl.sparse.spmatrix,
    }
    for name, call in calls.items():
        with pytest.raises(NotImplementedError, match=f"{name} is not provided by edgewise"):
            call()
    for owner in (dgl, dgl.function, dgl.DGLGraph()):
        with pytest.raises(AttributeError, match="nonsense is not provided by edgewise"):
            _ = owner.nonsense


def test_nothing_that_we_have_is_listed_as_lacking():
    from edgewise.compat.dgl import _lacking

    for module, names in _lacking.listed(dgl).items():
        assert not set(names) & set(vars(module))


def test_a_block_with_given_sources():
    g = dgl.graph(([3, 1], [1, 2]))
    block = dgl.to_block(g, [2, 1], src_nodes=[2, 1, 0, 3])
    assert (block.num_src_nodes(), block.edges()[0].tolist()) == (4, [3, 1])
    with pytest.raises(dgl.DGLError, match="must start with dst_nodes"):
        dgl.to_block(g, [2, 1], src_nodes=[3, 2, 1])
