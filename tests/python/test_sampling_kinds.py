"""Sampling by type and time, out-edges, exclusions, walks, negative edges, and edges as seeds."""

import itertools

import pytest
import torch

import edgewise as ew
from edgewise.sampling import Loader, Sampler, negative_edges, random_walks, sample
from test_sampling import as_sets, exact_chances, fits
from test_typed import RELATIONS, typed


@pytest.fixture
def graph():
    return ew.Graph(*torch.randint(40, (2, 400)), 40)


def pairs(src, dst):
    return list(zip(src.tolist(), dst.tolist(), strict=True))


def test_each_relation_has_its_own_fanout():
    g, fanouts = typed(), dict(zip(RELATIONS, [2, -1, 1, 3, 0], strict=True))
    batch = sample(g, {"b": [4, 0], "a": [1]}, [fanouts] * 2, edge_ids=True)
    assert {name: ids.tolist() for name, ids in batch.seeds.items() if len(ids)} == {
        "a": [1],
        "b": [4, 0],
    }
    for (block, ids), r in itertools.product(
        zip(batch.blocks, batch.edge_ids, strict=True), RELATIONS
    ):
        src, dst = block[r].edges()
        ends = batch.nodes[r[0]][src], batch.nodes[r[2]][dst]
        assert pairs(*ends) == pairs(*(e[ids[r]] for e in g[r].edges()))
        degrees = g[r].in_degrees()[batch.nodes[r[2]][: block.num_dst[r[2]]]]
        assert torch.equal(block[r].in_degrees(), degrees.clamp(max=fanouts[r] % 100))
        assert len(ids[r].unique()) == len(ids[r])


def test_relations_draw_independently():
    ends = torch.arange(3).repeat(9000), torch.arange(9000).repeat_interleave(3)
    g = ew.TypedGraph({("a", "r", "b"): ends, ("a", "s", "b"): ends})
    sampler = Sampler(g, [1], weights={"s": torch.tensor([1.0, 2, 1]).repeat(9000)})
    drawn = pairs(*(ids % 3 for ids in sampler.edges({"b": range(9000)}, seed=1).values()))
    assert fits(drawn, {(i, j): (1 + (j == 1)) / 12 for i in range(3) for j in range(3)})


@pytest.mark.parametrize("replace", [False, True])
@pytest.mark.parametrize("weights", [None, [1, 5, 2, 9, 3]])
def test_an_excluded_edge_does_not_use_up_the_fanout(weights, replace):
    rows = 9000
    g = ew.Graph(torch.arange(5).repeat(rows), torch.arange(rows).repeat_interleave(5))
    hidden = torch.arange(rows)[:, None] * 5 + torch.tensor([3, 1, 3])
    given = None if weights is None else torch.tensor(weights).float().repeat(rows)
    sampler = Sampler(g, [2], weights=given, replace=replace)
    drawn = sampler.edges(range(rows), exclude=hidden.flatten(), seed=2).view(rows, 2) % 5
    left = [w * (at % 2 == 0) for at, w in enumerate(weights or [1] * 5)]
    assert fits(as_sets(drawn.numpy()), exact_chances(left, 2, replace))


def test_out_edges_are_the_reversed_graphs_in_edges(graph):
    ours = sample(graph, [3, 9], [3, 3], direction="out", seed=5, edge_ids=True)
    theirs = sample(graph.reverse(), [3, 9], [3, 3], seed=5, edge_ids=True)
    assert all(map(torch.equal, [ours.nodes, *ours.edge_ids], [theirs.nodes, *theirs.edge_ids]))


@pytest.mark.parametrize("latest", [False, True])
def test_no_seed_sees_its_future(graph, latest):
    times, seeds = 1.7e9 + torch.randperm(400).double() / 8, [5, 5, 7]
    until = 1.7e9 + torch.tensor([10.0, 45, 30]).double()
    batch = Sampler(graph, [2, 2], times=times, latest=latest, edge_ids=True).sample(
        seeds, until=until
    )
    for block, ids in zip(batch.blocks, batch.edge_ids, strict=True):
        src, dst = block.edges()
        assert torch.equal(batch.roots[src], batch.roots[dst])
        assert torch.equal(batch.nodes[src], graph.edges()[0][ids])
        for at in range(block.num_dst):
            past = times[graph.in_edges([int(batch.nodes[at])])]
            past = past[past <= until[batch.roots[at]]].sort().values.tolist()
            got = sorted(times[ids[dst == at]].tolist())
            assert got == past[-2:] if latest else len(got) == len(past[-2:]) and {*got} <= {*past}


def test_draws_depend_on_neither_threads_nor_other_seeds(threads):
    g = ew.TypedGraph({("a", r, "a"): tuple(torch.randint(20_000, (2, 100_000))) for r in "rs"})
    found = []
    for count in (1, 3):
        threads(count)
        batch = sample(g, {"a": range(9000)}, [2, 2], seed=4, edge_ids=True)
        walks = random_walks(g.flat, range(9000), 6, p=0.3, q=2, seed=4)
        found.append([batch.nodes["a"], *batch.edge_ids[0].values(), walks])
        found[-1] += negative_edges(g.flat, 30_000, seed=4)
    assert all(map(torch.equal, *found))
    alone = sample(g, {"a": [77]}, [2, 2], seed=4, edge_ids=True).edge_ids[1]
    for r, ids in batch.edge_ids[1].items():
        assert torch.equal(alone[r], ids[batch.blocks[1][r].edges()[1] == 77])


@pytest.mark.parametrize(("p", "q"), [(1, 1), (0.5, 4), (100, 0.01)])
@pytest.mark.parametrize("weighted", [False, True])
def test_node2vec_steps(p, q, weighted):
    """From 0 by 1: back, to 2, which is next to 0, or away to 3."""
    g = ew.Graph([0, 1, 1, 1, 2, 0], [1, 0, 2, 3, 0, 2])
    weights = torch.tensor([1.0, 2, 1, 3, 1, 1]) if weighted else None
    walks = random_walks(g, [0] * 60_000, 2, p=p, q=q, weights=weights, seed=1)
    odds = torch.tensor([1 / p, 1, 1 / q]) * (weights[1:4] if weighted else 1)
    chances = dict(zip([0, 2, 3], (odds / odds.sum()).tolist(), strict=True))
    assert fits(walks[walks[:, 1] == 1, 2].tolist(), chances)


def test_walks_end():
    chain = ew.Graph([0, 1], [1, 2])
    nodes, edges = random_walks(chain, [0, 2], 3, edge_ids=True)
    assert (nodes.tolist(), edges.tolist()) == (
        [[0, 1, 2, -1], [2, -1, -1, -1]],
        [[0, 1, -1], [-1] * 3],
    )
    steps = (random_walks(chain, [0] * 9000, 2, stop=[0.25, 0.5], seed=1) >= 0).sum(1) - 1
    assert fits(steps.tolist(), {0: 0.25, 1: 0.375, 2: 0.375})


def test_a_metapath_repeats():
    g, path = typed(), [RELATIONS[0], RELATIONS[1]]
    nodes, edges = random_walks(g, list(range(9)) * 5, 5, metapath=path, edge_ids=True)
    for step in range(5):
        on = edges[:, step] >= 0
        ends = (e[edges[on, step]] for e in g[path[step % 2]].edges())
        assert on.any()
        assert pairs(*ends) == pairs(nodes[on, step], nodes[on, step + 1])


@pytest.mark.parametrize("nodes", [4, 12])
def test_negative_edges_are_uniform_over_the_free_pairs(nodes):
    g = ew.Graph([0, 0, 0, 1, 0], [1, 2, 3, 2, 1], nodes)
    free = set(itertools.permutations(range(nodes), 2)) - set(pairs(*g.edges()))
    drawn = [pair for seed in range(400) for pair in pairs(*negative_edges(g, 15, seed=seed))]
    assert len(drawn) == 6000
    assert fits(drawn, dict.fromkeys(free, 1 / len(free)))
    assert sorted(pairs(*negative_edges(g, 500, replace=False))) == sorted(free)
    own = {pair for pair in free if pair[0] < 2}
    assert set(pairs(*negative_edges(g, sources=[0, 1] * 400))) == own


@pytest.mark.parametrize("exclude", ["pairs", "self", None])
def test_edges_as_seeds(graph, exclude):
    ends, seen = pairs(*graph.edges()), []
    options = {"edges": range(50), "negatives": 2, "exclude": exclude, "edge_ids": True}
    for batch in Loader(graph, fanouts=[-1], batch_size=16, **options):
        seen += batch.edges.tolist()
        positive, negative = (
            pairs(*(batch.seeds[e] for e in g.edges())) for g in (batch.positive, batch.negative)
        )
        assert positive == [ends[at] for at in batch.edges]
        assert [u for u, _ in negative] == [u for u, _ in positive for _ in range(2)]
        assert not set(negative) & set(ends)
        twins = {at for at, (u, v) in enumerate(ends) if (u, v) in positive or (v, u) in positive}
        hidden = {"pairs": twins, "self": set(batch.edges.tolist()), None: set()}[exclude]
        assert set(batch.edge_ids[0].tolist()) == set(graph.in_edges(batch.seeds).tolist()) - hidden
    assert sorted(seen) == list(range(50))


def test_typed_edges_as_seeds_see_only_earlier_edges():
    g, r = typed(), RELATIONS[0]
    times = {key: torch.randint(5, (count,)) for key, count in g.num_edges.items()}
    x = {name: torch.arange(count) for name, count in g.num_nodes.items()}
    options = {"edges": {r: range(20)}, "times": times, "edge_ids": True, "features": {"x": x}}
    for batch in Loader(g, fanouts=[-1], batch_size=6, **options):
        src, dst = batch.positive[r].edges()
        ids, block = batch.edges[r], batch.blocks[0][r]
        assert torch.equal(batch.features["x"]["a"][src], g[r].edges()[0][ids])
        for edge, at in zip(ids, dst.tolist(), strict=True):
            past = g[r].in_edges([int(batch.seeds["b"][at])])
            got = batch.edge_ids[0][r][block.in_edges([at])]
            assert sorted(got.tolist()) == past[times[r][past] < times[r][edge]].tolist()


@pytest.mark.parametrize(
    ("call", "words"),
    [
        (lambda g: sample(g, {"a": [0]}, [{"s": 1}]), r"lacks \('a', 'r', 'b'\)"),
        (lambda g: sample(g, {"z": [0]}, [1]), "no node type 'z'"),
        (lambda g: sample(g, {"b": [5]}, [1]), r"seeds\['b'\]\[0\] must be in \[0, 5\)"),
        (lambda g: sample(g, {"b": [0]}, [1], exclude={"s": [11]}), r"exclude\[.*got 11"),
        (lambda g: sample(g, [0], [1]), "dict by node type"),
        (lambda g: Sampler(g.flat, [1]).sample([0], until=[1]), "both times"),
        (lambda g: Sampler(g.flat, [1], times=torch.full((51,), torch.nan)), "NaN"),
        (lambda g: random_walks(g, [0], metapath=["s", "s"]), "must start where"),
        (lambda g: random_walks(g.flat, [0], 2, q=0), "q"),
        (lambda g: negative_edges(g.flat), "either a count"),
    ],
)
def test_bad_arguments_are_named(call, words):
    with pytest.raises((TypeError, ValueError), match=words):
        call(typed())
