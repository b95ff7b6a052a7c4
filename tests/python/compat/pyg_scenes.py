"""PyG's jobs that need its extensions. test_pyg_extensions.py runs this in a process of its own,
for PyG looks for them only once."""

import copy
import io
import warnings

import pytest
import torch
from torch.testing import assert_close

import edgewise as ew

ew.compat.install()
with warnings.catch_warnings():
    warnings.simplefilter("ignore")
    pyg = pytest.importorskip("torch_geometric")
pyg_lib, cluster, sparse = map(pytest.importorskip, ("pyg_lib", "torch_cluster", "torch_sparse"))
loaders, nn = pyg.loader, pyg.nn
NODES = 60
pytestmark = pytest.mark.filterwarnings("ignore:Sparse (CSR tensor support|invariant checks)")


@pytest.fixture
def data():
    """A node's first feature is its id, and an edge's attribute its id."""
    ends = pyg.utils.to_undirected(torch.randint(NODES, (2, 200)))
    x = torch.cat([torch.arange(NODES)[:, None], torch.randn(NODES, 3)], 1)
    return pyg.data.Data(x, ends, torch.arange(ends.shape[1]))


def assert_is_part_of(data, batch, induced=False):
    nodes = batch.x[:, 0].long()
    assert nodes[batch.edge_index].equal(data.edge_index[:, batch.edge_attr])
    if induced:
        assert batch.num_edges == torch.isin(data.edge_index, nodes).all(0).sum()


@pytest.mark.parametrize(
    "options", [{}, {"disjoint": True}, {"replace": True}, {"num_workers": 1}], ids=str
)
def test_neighbours(data, options):
    degrees = data.edge_index[1].bincount(minlength=NODES)
    for batch in loaders.NeighborLoader(data, [3, 2], batch_size=16, **options):
        assert_is_part_of(data, batch)
        first, second, _ = batch.num_sampled_nodes
        fanouts = torch.tensor(
            [3] * first + [2] * second + [0] * (batch.num_nodes - first - second)
        )
        own = degrees[batch.n_id]
        want = fanouts * (own > 0) if "replace" in options else fanouts.minimum(own)
        assert batch.edge_index[1].bincount(minlength=batch.num_nodes).equal(want)
        if "disjoint" in options:
            assert torch.equal(*batch.batch[batch.edge_index])
        else:
            assert len(batch.n_id.unique()) == batch.num_nodes


def test_weights_and_times(data):
    data.weight = (data.edge_attr % 2).float()
    batch = next(iter(loaders.NeighborLoader(data, [2], weight_attr="weight", batch_size=30)))
    assert batch.weight.all()
    data.edge_time = torch.randperm(data.num_edges)
    options = {
        "time_attr": "edge_time",
        "input_time": torch.full([NODES], 150),
        "batch_size": NODES,
    }
    (batch,) = loaders.NeighborLoader(data, [1], temporal_strategy="last", **options)
    for node, time in zip(batch.edge_index[1], batch.edge_time, strict=True):
        assert time == data.edge_time[(data.edge_index[1] == node) & (data.edge_time <= 150)].max()
    data.time = torch.randperm(NODES)
    (batch,) = loaders.NeighborLoader(data, [4, 4], time_attr="time", batch_size=NODES)
    assert batch.num_edges
    assert (batch.time <= data.time[batch.batch]).all()


@pytest.mark.parametrize("kind", ["directional", "induced", "hgt"])
def test_typed(data, kind):
    typed = pyg.data.HeteroData(a={"x": data.x}, b={"x": data.x[:20]})
    typed["a", "to", "a"].edge_index = data.edge_index
    typed["b", "to", "a"].edge_index = torch.stack([torch.arange(NODES) % 20, torch.arange(NODES)])
    loader = loaders.HGTLoader if kind == "hgt" else loaders.NeighborLoader
    options = {} if kind == "hgt" else {"subgraph_type": kind}
    batch = next(iter(loader(typed, [5, 2], input_nodes="a", batch_size=8, **options)))
    assert batch["a"].n_id[:8].tolist() == list(range(8))
    assert kind != "hgt" or (batch["a"].num_nodes, batch["b"].num_nodes) == (15, 7)
    for (src, name, dst), edges in batch.edge_items():
        ends = torch.stack(
            [batch[src].n_id[edges.edge_index[0]], batch[dst].n_id[edges.edge_index[1]]]
        )
        whole = typed[src, name, dst].edge_index
        assert ends.equal(whole[:, edges.e_id])
        among = torch.isin(whole[0], batch[src].n_id) & torch.isin(whole[1], batch[dst].n_id)
        assert edges.num_edges == among.sum() if kind != "directional" else edges.num_edges


def test_links(data):
    for batch in loaders.LinkNeighborLoader(data, [3], batch_size=200, neg_sampling_ratio=1):
        assert_is_part_of(data, batch)
        real = batch.n_id[batch.edge_label_index[:, batch.edge_label == 1]]
        assert real.equal(data.edge_index[:, batch.input_id])


def test_subgraph_loaders(data):
    parts = list(loaders.ClusterLoader(loaders.ClusterData(data, 4, log=False), batch_size=2))
    assert sum(part.num_nodes for part in parts) == NODES
    walks = loaders.GraphSAINTRandomWalkSampler(data, 5, 2, 3, sample_coverage=2, log=False)
    for batch in [*parts, *walks]:
        assert_is_part_of(data, batch, induced=True)
    for batch in loaders.ShaDowKHopSampler(data, 2, 2, batch_size=NODES):
        assert_is_part_of(data, batch)
        assert batch.x[batch.root_n_id, 0].tolist() == list(range(NODES))
    _, nodes, (ends, ids, _) = next(
        iter(loaders.NeighborSampler(data.edge_index, [2], batch_size=9))
    )
    assert nodes[ends].equal(data.edge_index[:, ids])


def assert_trains(model, loss):
    optimizer, losses = torch.optim.Adam(model.parameters(), 0.003), []
    for _ in range(8):
        optimizer.zero_grad()
        torch.manual_seed(1)
        losses.append(loss())
        losses[-1].backward()
        optimizer.step()
    assert losses[-1] < losses[0]


def test_node2vec(data):
    model = nn.Node2Vec(data.edge_index, 8, 6, 3, p=0.5, q=2)
    walks = model.pos_sample(torch.arange(NODES))
    assert pyg.utils.to_dense_adj(data.edge_index)[0, walks[:, 0], walks[:, 1]].all()
    assert_trains(model, lambda: model.loss(*model.sample(torch.arange(NODES))))


class PointNet(torch.nn.Module):
    def __init__(self):
        super().__init__()
        self.first, self.second = (
            nn.PointNetConv(nn.MLP([3, 8]), add_self_loops=False),
            nn.DynamicEdgeConv(nn.MLP([16, 1]), 3),
        )

    def forward(self, _, pos, batch):
        chosen = nn.fps(pos, batch)
        ends = nn.radius(pos, pos[chosen], 2, batch, batch[chosen]).flip(0)
        rows = self.second(self.first(None, (pos, pos[chosen]), ends), batch[chosen])
        return nn.global_max_pool(
            nn.knn_interpolate(rows, pos[chosen], pos, batch[chosen], batch), batch
        )


@pytest.mark.usefixtures("fuse_everything")
@pytest.mark.parametrize(
    "make",
    [
        lambda: nn.SchNet(8, 8, 2, 6),
        lambda: nn.DimeNet(8, 1, 1, 2, 2, 3, output_initializer="glorot_orthogonal"),
        PointNet,
    ],
    ids=["SchNet", "DimeNet", "PointNet++"],
)
def test_models_of_points(make):
    given = torch.randint(1, 9, [24]), 3 * torch.rand(24, 3), torch.arange(24) // 12
    model = ew.accelerate(make())
    assert_trains(model, lambda: (model(*given) - 1).square().mean())


def test_a_limit_keeps_the_nearest():
    x = torch.tensor([[3.0], [2.0], [1.0], [0.0]])
    assert nn.radius_graph(x, 9, max_num_neighbors=1).tolist() == [[1, 0, 1, 2], [0, 1, 2, 3]]
    assert cluster.radius(x, x[3:], 9, max_num_neighbors=2).tolist() == [[0, 0], [2, 3]]
    others = pyg_lib.ops.radius(x, x[[0, 3]], 9, max_num_neighbors=1, ignore_same_index=True)
    assert others.tolist() == [[0, 1], [1, 3]]
    assert cluster.knn_graph(torch.zeros(3, 2), 1).tolist() == [[1, 0, 0], [0, 1, 2]]
    assert cluster.nearest(x, torch.tensor([[0.4], [2.2]])).tolist() == [1, 1, 0, 0]
    assert nn.knn(torch.tensor([[9.0, 9], [1, 0]]), torch.ones(1, 2), 1, cosine=True)[1] == 0


def test_clusters_and_walks(data):
    pos = torch.tensor([[0.0, 0], [11, 9], [2, 8], [2, 2]])
    assert nn.voxel_grid(pos, 5.0).tolist() == [0, 5, 3, 0]
    row, col = torch.tensor([[0, 1, 1, 2, 2, 3], [1, 0, 2, 1, 3, 2]])
    weights = torch.tensor([2.0, 2, 1, 1, 2, 2])
    assert cluster.graclus_cluster(row, col, weights, 5).tolist() == [0, 0, 2, 2, 4]
    labels, (src, dst) = nn.graclus(data.edge_index), data.edge_index
    alone = labels.bincount()[labels] == 1
    assert labels.bincount().max() == 2
    assert not (alone[src] & alone[dst] & (src != dst)).any()
    nodes, ids = cluster.random_walk(row, col, torch.tensor([0, 4]), 3, return_edge_indices=True)
    assert (col[ids[0]].tolist(), nodes[1].tolist()) == (nodes[0, 1:].tolist(), [4] * 4)
    drawn = cluster.neighbor_sampler(torch.tensor([1, 0]), torch.tensor([0, 4, 10]), 0.5)
    assert (drawn >= 4).tolist() == [True] * 3 + [False] * 2


def test_layers_give_what_they_gave_without_the_extensions(data, monkeypatch):
    types, x = torch.randint(400, [data.num_edges]), torch.randn(NODES, 4)
    relational, offsets = nn.RGCNConv(4, 3, 400), torch.tensor([0, 20, 20, NODES])
    calls = [
        lambda: relational(x, data.edge_index, types),
        lambda: pyg.utils.softmax(x.T, ptr=offsets, dim=-1),
    ]
    got = [call() for call in calls]
    for flag in ("WITH_SEGMM", "WITH_SOFTMAX"):
        monkeypatch.setattr(pyg.typing, flag, False)
    assert_close(got, [call() for call in calls])
    matrices, bias = torch.randn(3, 4, 2), torch.randn(3, 2)
    want = torch.cat([x[:20] @ matrices[0] + bias[0], x[20:] @ matrices[2] + bias[2]])
    assert_close(pyg_lib.ops.segment_matmul(x, offsets, matrices, bias), want)


def test_splines():
    basis, ids = pyg_lib.ops.spline_basis(
        torch.tensor([[0.25]]), torch.tensor([5]), torch.tensor([1]), 3
    )
    assert_close((basis, ids), (torch.tensor([[1, 23, 23, 1]]) / 48, torch.tensor([[0, 1, 2, 3]])))
    layer, ends = nn.SplineConv(1, 1, 2, 2, root_weight=False, bias=False), torch.tensor([[0], [1]])
    layer.weight.data = torch.tensor([0.0, 1, 10, 11]).view(4, 1, 1)
    assert layer(torch.ones(2, 1), ends, torch.tensor([[0.5, 0.25]]))[1] == 3


@pytest.fixture
def dense():
    return torch.randn(6, 5) * (torch.rand(6, 5) < 0.5)


OF_DENSE = {
    "transpose": (lambda a: a.t(), lambda d: d.T),
    "rows": (lambda a: a[torch.tensor([4, 0, 4])], lambda d: d[[4, 0, 4]]),
    "columns": (lambda a: a[1:-1, [3, 1]], lambda d: d[1:-1, [3, 1]]),
    "mask": (lambda a: a[..., torch.arange(5) > 1], lambda d: d[:, 2:]),
    "diagonal": (lambda a: a.fill_diag(7, 1), lambda d: d.diagonal_scatter(torch.full([4], 7), 1)),
    "no diagonal": (lambda a: a.remove_diag(), lambda d: d * (1 - torch.eye(6, 5))),
    "scaled": (lambda a: torch.arange(5.0)[None] * a, lambda d: d * torch.arange(5)),
    "sum": (lambda a: a + a[:, :2], lambda d: d + d * (torch.arange(5) < 2)),
    "squares": (lambda a: a * a, lambda d: d * d),
    "product": (lambda a: a @ a.t(), lambda d: d @ d.T),
    "symmetric": (lambda a: a[:5].to_symmetric(), lambda d: d[:5] + d[:5].T),
    "beside": (lambda a: sparse.cat([a, a[:, :2]], 1), lambda d: torch.cat([d, d[:, :2]], 1)),
    "blocks": (lambda a: sparse.cat([a, a], (0, 1)), lambda d: torch.block_diag(d, d)),
}


@pytest.mark.parametrize("name", OF_DENSE)
def test_sparse_tensors(dense, name):
    made = OF_DENSE[name][0](sparse.SparseTensor.from_dense(dense))
    assert_close(made.to_dense(), OF_DENSE[name][1](dense))
    assert made.is_coalesced()


def test_products_and_sums(dense):
    leaves = dense.requires_grad_(), torch.randn(2, 5, 3, requires_grad=True)
    matrix = sparse.SparseTensor.from_dense(dense)
    got, want = matrix @ leaves[1], (dense * (dense != 0)) @ leaves[1]
    assert_close(*((out, torch.autograd.grad(out.square().sum(), leaves)) for out in (got, want)))
    assert_close(
        [matrix.sum(0), matrix.sum(1), matrix.sum()], [dense.sum(0), dense.sum(1), dense.sum()]
    )
    ends = pyg.EdgeIndex(dense.nonzero().T.contiguous(), sparse_size=(6, 5), sort_order="row")
    for reduce in ("sum", "mean", "max"):
        values = dense[dense != 0]
        assert_close(
            ends.matmul(leaves[1][0], values, reduce=reduce), matrix.matmul(leaves[1][0], reduce)
        )
    with pytest.raises(ValueError, match=r"col\[0\] must be in \[0, 2\)"):
        sparse.SparseTensor.from_edge_index(torch.tensor([[0], [2]]), sparse_sizes=(2, 2))


def test_layers_take_a_sparse_tensor(data):
    del data.edge_attr
    converted = pyg.transforms.ToSparseTensor()(data)
    torch.save(converted, stored := io.BytesIO())
    loaded = torch.load(io.BytesIO(stored.getvalue()), weights_only=False).adj_t
    assert loaded == converted.adj_t == copy.deepcopy(loaded)
    assert pyg.data.Batch.from_data_list([converted] * 2)[1].adj_t == loaded
    for layer in (nn.GCNConv(4, 2), nn.SAGEConv(4, 2, "max"), nn.GATConv(4, 2)):
        assert_close(layer(data.x, loaded), layer(data.x, data.edge_index))
    # As a program that was written without torch_sparse uses it.
    assert_close(torch.sparse.mm(loaded, data.x), loaded @ data.x)
    assert loaded.values().shape == (data.num_edges,)
