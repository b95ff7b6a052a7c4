"""DGL's samplers and loaders. tests/python/test_sampling*.py check the draws themselves."""

import subprocess
import sys

import pytest
import torch
from dgl_scenes import Stage, plain
from dgl_typed_scenes import typed

from edgewise.compat import dgl

loading, sampling = dgl.dataloading, dgl.sampling


@pytest.fixture
def g():
    return Stage(dgl, "loading").graph(30, 200)


def holds_edges_of(block, g):
    for r in g.canonical_etypes:
        src, dst = block.edges(etype=r)
        ids = block.srcnodes[r[0]].data[dgl.NID][src], block.dstnodes[r[2]].data[dgl.NID][dst]
        assert plain(ids) == plain(g.find_edges(block.edges[r].data[dgl.EID], r))
        assert torch.equal(block.srcnodes[r[0]].data["x"][src], g.nodes[r[0]].data["x"][ids[0]])
        assert torch.equal(
            block.edges[r].data["w"], g.edges[r].data["w"][block.edges[r].data[dgl.EID]]
        )


@pytest.mark.parametrize("workers", [0, 1])
@pytest.mark.parametrize("kind", ["plain", "typed", "labor"])
def test_an_epoch_has_each_seed_once(g, kind, workers):
    g = typed(Stage(dgl, "typed")) if kind == "typed" else g
    sampler = (loading.LaborSampler if kind == "labor" else loading.NeighborSampler)([2, 3])
    seeds = {name: g.nodes(name) for name in g.ntypes}
    options = {"batch_size": 4, "shuffle": True, "num_workers": workers}
    seen = {name: [] for name in seeds}
    for *_, blocks in loading.DataLoader(g, seeds, sampler, **options):
        for block in blocks:
            holds_edges_of(block, g)
        for name, ids in seen.items():
            ids += blocks[-1].dstnodes[name].data[dgl.NID].tolist()
    assert {name: sorted(ids) for name, ids in seen.items()} == {
        name: ids.tolist() for name, ids in seeds.items()
    }


def test_workers_and_epochs_draw_afresh_and_a_seed_repeats_them():
    star = dgl.graph((torch.arange(1, 1001), torch.zeros(1000).long()))
    loader = loading.DataLoader(star, [0, 0], loading.NeighborSampler([5]), num_workers=2)

    def two_epochs():
        torch.manual_seed(3), dgl.seed(3)
        return [tuple(nodes.tolist()) for _ in range(2) for nodes, *_ in loader]

    assert len(set(drawn := two_epochs())) == 4
    assert two_epochs() == drawn


def test_a_seed_may_repeat(g):
    block = loading.NeighborSampler([-1]).sample(g, torch.tensor([3, 5, 3]))[2][0]
    holds_edges_of(block, g)
    assert block.in_degrees().tolist() == g.in_degrees([3, 5, 3]).tolist()


def test_edges_to_predict_and_their_reverses_are_hidden(g):
    g = dgl.add_reverse_edges(g, copy_edata=True)
    twins = torch.arange(400).roll(200)
    sampler = loading.as_edge_prediction_sampler(
        loading.NeighborSampler([-1]),
        "reverse_id",
        twins,
        None,
        loading.negative_sampler.Uniform(3),
    )
    for _, positive, negative, (block,) in loading.DataLoader(g, range(40), sampler, batch_size=8):
        ids, nodes = positive.edata[dgl.EID], positive.ndata[dgl.NID]
        assert plain([nodes[ends] for ends in positive.edges()]) == plain(g.find_edges(ids))
        assert torch.equal(negative.edges()[0], positive.edges()[0].repeat_interleave(3))
        expected = set(g.in_edges(nodes, "eid").tolist()) - {*ids.tolist(), *twins[ids].tolist()}
        assert set(block.edata[dgl.EID].tolist()) == expected


def test_subgraph_samplers(g):
    pytest.importorskip("pymetis")
    _, seeds, around = loading.ShaDowKHopSampler([2]).sample(g, torch.tensor([4, 2]))
    assert torch.equal(around.ndata[dgl.NID][:2], seeds)
    parts = list(loading.DataLoader(g, range(3), loading.ClusterGCNSampler(g, 3)))
    assert sorted(torch.cat([part.ndata[dgl.NID] for part in parts]).tolist()) == list(range(30))
    budgets = {"node": 9, "edge": 5, "walk": (3, 2)}
    drawn = [loading.SAINTSampler(*choice).sample(g, None) for choice in budgets.items()]
    for part in [around, *parts, *drawn]:
        assert part.num_nodes() > 1
        assert plain(part) == plain(g.subgraph(part.ndata[dgl.NID]))


def test_walks_follow_their_edges():
    g, path = typed(Stage(dgl, "walks")), ["plays", "played", "follows"]
    starts = g.nodes("user").repeat(20)
    nodes, edges, types = sampling.random_walk(g, starts, metapath=path, return_eids=True)
    assert [g.ntypes[at] for at in types] == ["user", "game", "user", "user"]
    for step, etype in enumerate(path):
        on = edges[:, step] >= 0
        assert on.any()
        assert plain(g.find_edges(edges[on, step], etype)) == plain(
            (nodes[on, step], nodes[on, step + 1])
        )


def test_a_tag_without_weight_is_never_drawn(g):
    tagged = dgl.sort_csc_by_tag(g, g.nodes() % 3)
    offsets, sources, _ = tagged.adj_tensors("csc")
    assert (sources[: offsets[1]] % 3).diff().ge(0).all()
    drawn = sampling.sample_neighbors_biased(tagged, g.nodes(), 2, torch.tensor([1.0, 0, 3]))
    assert set((drawn.edges()[0] % 3).tolist()) == {0, 2}


@pytest.mark.parametrize(
    ("nodes", "fanout", "options", "words"),
    [
        ({"cat": [0]}, 1, {}, "no node type 'cat'"),
        ({"game": [4]}, 1, {}, r"'game'.*\[0, 4\), got 4"),
        ([0], 1, {}, "dict by type"),
        ({"game": [0]}, -2, {}, "fanouts.*-2"),
        ({"game": [0]}, {"plays": 1}, {}, "lacks.*played"),
        ({"game": [0]}, 1, {"prob": "p"}, "feature 'p'"),
        ({"game": [0]}, 1, {"exclude_edges": {"sells": [3]}}, "sells.*got 3"),
    ],
)
def test_bad_arguments_are_named(nodes, fanout, options, words):
    with pytest.raises(dgl.DGLError, match=words):
        sampling.sample_neighbors(typed(Stage(dgl, "bad")), nodes, fanout, **options)


RANK = """
import sys, torch, torch.distributed as dist
from edgewise.compat import dgl
dist.init_process_group("gloo", sys.argv[1], rank=int(sys.argv[2]), world_size=2)
g, sampler = dgl.rand_graph(9, 30), dgl.dataloading.NeighborSampler([2])
loader = dgl.dataloading.DataLoader(g, g.nodes(), sampler, use_ddp=True, batch_size=2, shuffle=True)
print(*torch.cat([seeds for _, seeds, _ in loader]).tolist())
dist.barrier()
dist.destroy_process_group()
"""


def test_ranks_share_the_seeds(tmp_path):
    command = [sys.executable, "-c", RANK, (tmp_path / "meeting").as_uri()]
    ranks = [subprocess.Popen([*command, rank], stdout=subprocess.PIPE, text=True) for rank in "01"]
    shares = [rank.communicate(timeout=100)[0].split() for rank in ranks]
    assert list(map(len, shares)) == [5, 5]
    assert {*shares[0], *shares[1]} == set("012345678")
