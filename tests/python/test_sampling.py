import itertools
import math
import threading
from collections import Counter

import hypothesis
import numpy as np
import pytest
import torch
from hypothesis import strategies as st

import edgewise as ew
from edgewise.sampling import Loader, sample


def draws(degree, fanout, rows=30_000, weights=None, **options):
    """[rows, drawn]: which of its `degree` in-edges each of many like nodes got."""
    dst = torch.arange(rows).repeat_interleave(degree)
    graph = ew.Graph(torch.arange(degree).repeat(rows), dst)
    weights = None if weights is None else torch.tensor(weights, dtype=torch.float64).repeat(rows)
    batch = sample(graph, range(rows), [fanout], weights=weights, edge_ids=True, seed=1, **options)
    return (batch.edge_ids[0] % degree).view(rows, -1).numpy()


def fits(outcomes, chances):
    """Pearson's test, at about one false alarm in a million."""
    seen, total = Counter(outcomes), len(outcomes)
    if not seen.keys() <= chances.keys():
        return False
    statistic = sum((seen[key] - total * p) ** 2 / (total * p) for key, p in chances.items())
    half = torch.tensor([(len(chances) - 1) / 2, statistic / 2], dtype=torch.float64)
    return torch.special.gammaincc(*half) > 1e-6


def as_sets(picks):
    return [tuple(row) for row in np.sort(picks, 1).tolist()]


def exact_chances(weights, fanout, replace):
    """Of each set of edges, when they are drawn one after another."""
    chances = Counter()
    for picks in itertools.product(range(len(weights)), repeat=fanout):
        left, chance = list(weights), 1.0
        for pick in picks:
            chance *= left[pick] / sum(left)
            left[pick] *= replace
        if chance:
            chances[tuple(sorted(picks))] += chance
    return chances


def test_the_statistical_test_can_fail():
    assert not fits(as_sets(draws(3, 2, weights=[1, 1, 1.15])), exact_chances([1] * 3, 2, False))


def test_each_pair_of_three_comes_a_third_of_the_time():
    graph = ew.Graph([1, 2, 3], [0, 0, 0])
    pairs = [tuple(sorted(sample(graph, [0], [2]).nodes[1:].tolist())) for _ in range(3000)]
    assert fits(pairs, {(1, 2): 1 / 3, (1, 3): 1 / 3, (2, 3): 1 / 3})


@pytest.mark.parametrize("replace", [False, True])
@pytest.mark.parametrize("weights", [None, [1.0, 1.0]])
def test_an_isolated_seed_has_no_edges(replace, weights):
    graph, weights = ew.Graph([0, 1], [1, 0], 3), weights and torch.tensor(weights)
    batch = sample(graph, [2], [2, 2], replace=replace, weights=weights)
    assert [(b.num_src, b.num_dst, b.num_edges) for b in batch.blocks] == [(1, 1, 0)] * 2


@pytest.mark.parametrize("replace", [False, True])
def test_a_weight_of_zero_is_never_drawn(replace):
    assert (draws(2, 1, weights=[0, 1], replace=replace) == 1).all()
    assert set(draws(4, 3, weights=[0, 2, 1, 0], replace=replace).flat) == {1, 2}
    assert draws(4, -1, 5, weights=[0, 2, 1, 0], replace=replace).tolist() == [[1, 2]] * 5
    zeros = torch.zeros(1)
    assert not sample(ew.Graph([0], [1]), [1], [3], weights=zeros).blocks[0].num_edges


@pytest.mark.parametrize("replace", [False, True])
@pytest.mark.parametrize(
    ("weights", "fanout"),
    [
        (3, 2),
        (7, 3),
        (5, 4),
        (70, 1),
        ([1, 2, 3], 1),
        ([5, 0, 1, 2, 1], 2),
        ([1, 6, 2, 3, 4, 2], 4),
    ],
)
def test_every_set_has_its_chance(weights, fanout, replace):
    uniform = isinstance(weights, int)
    shares = [1] * weights if uniform else weights
    picks = draws(len(shares), fanout, weights=None if uniform else weights, replace=replace)
    assert fits(as_sets(picks), exact_chances(shares, fanout, replace))


@pytest.mark.parametrize("replace", [False, True])
@pytest.mark.parametrize("scale", [5e-324, 5e307])
def test_only_the_ratios_of_weights_count(scale, replace):
    picks = draws(3, 2, weights=[scale, 2 * scale, 3 * scale], replace=replace)
    assert fits(as_sets(picks), exact_chances([1, 2, 3], 2, replace))


@pytest.mark.parametrize(("degree", "fanout"), [(64, 20), (65, 20), (300, 40), (60, 45), (300, 90)])
@pytest.mark.parametrize("weighted", [False, True])
def test_large_draws_are_uniform(degree, fanout, weighted):
    picks = draws(degree, fanout, 6000, weights=[2.5] * degree if weighted else None)
    assert (np.diff(np.sort(picks, 1)) > 0).all()
    share = fanout / degree
    counts = np.bincount(picks.flat, minlength=degree)
    assert np.abs(counts - 6000 * share).max() < 5.5 * math.sqrt(6000 * share * (1 - share))
    # How many of the last three edges a row gets is hypergeometric, unless they are tied.
    chances = {
        k: math.comb(3, k) * math.comb(degree - 3, fanout - k) / math.comb(degree, fanout)
        for k in range(4)
    }
    assert fits((picks >= degree - 3).sum(1).tolist(), chances)


def test_nodes_layers_and_seeds_draw_independently():
    rows = 20_000
    graph = ew.Graph(torch.arange(4).repeat(rows), torch.arange(rows).repeat_interleave(4))
    (a, b), (c, d) = (
        [ids % 4 for ids in sample(graph, range(rows), [1, 1], seed=seed, edge_ids=True).edge_ids]
        for seed in (0, 1)
    )
    for one, other in [(a, b), (a, c), (b, c), (a, d), (a[::2], a[1::2]), (a[1:], c[:-1])]:
        assert fits((4 * one + other).tolist(), dict.fromkeys(range(16), 1 / 16))


@hypothesis.given(
    st.integers(1, 30),
    st.integers(0, 150),
    st.lists(st.integers(-1, 6), min_size=1, max_size=3),
    st.booleans(),
    st.sampled_from([0, 100_000]),
)
def test_blocks_hold_the_graphs_edges(nodes, edges, fanouts, replace, spare):
    src, dst = torch.randint(nodes, (2, edges))
    graph, seeds = ew.Graph(src, dst, nodes + spare), torch.randperm(nodes)[: nodes // 2]
    batch = sample(graph, seeds, fanouts, replace=replace, edge_ids=True)
    assert (
        batch.seeds.tolist() == batch.nodes[: batch.blocks[-1].num_dst].tolist() == seeds.tolist()
    )
    assert len(batch.nodes.unique()) == len(batch.nodes) == batch.blocks[0].num_src
    for block, ids, fanout in zip(batch.blocks, batch.edge_ids, fanouts, strict=True):
        assert torch.equal(batch.nodes[torch.stack(block.edges())], torch.stack([src, dst])[:, ids])
        want = graph.in_degrees()[batch.nodes[: block.num_dst]]
        if fanout >= 0:
            want = want.sign() * fanout if replace else want.clamp(max=fanout)
        assert torch.equal(block.in_degrees(), want)
        assert replace or len(ids.unique()) == len(ids)


@pytest.fixture(scope="module")
def graph():
    return ew.Graph(*torch.randint(3000, (2, 60_000), generator=torch.Generator().manual_seed(0)))


def content(batch):
    return [t.tolist() for t in (batch.nodes, *(end for b in batch.blocks for end in b.edges()))]


def test_the_seed_alone_decides(graph, threads):
    results = []
    for count in (1, 2, 5):
        threads(count)
        results.append(content(sample(graph, range(500), [5, 10], seed=7)))
    assert results[0] == results[1] == results[2]
    assert content(sample(graph, range(500), [5, 10], seed=8)) != results[0]
    among_others = sample(graph, [9, 4, 2], [6], seed=7, edge_ids=True).edge_ids[0]
    assert torch.equal(
        sample(graph, [4], [6], seed=7, edge_ids=True).edge_ids[0], among_others[6:12]
    )
    for _ in range(2):
        torch.manual_seed(3)
        results.append(content(sample(graph, [1], [5])))
    assert results[-1] == results[-2] != content(sample(graph, [1], [5]))


@pytest.mark.parametrize(
    "layer", [lambda: ew.nn.SAGEConv(6, 6, "pool"), lambda: ew.nn.GATv2Conv(6, 3, 2)]
)
def test_all_neighbours_give_what_the_whole_graph_does(graph, layer):
    layers, x = [layer().double(), layer().double()], torch.randn(3000, 6).double().requires_grad_()
    batch = sample(graph, [5, 1, 2999], [-1, -1], self_loops=True)
    looped = graph.remove_self_loops()[0].add_self_loops()
    whole, part = x, x[batch.nodes]
    for conv, block in zip(layers, batch.blocks, strict=True):
        whole, part = conv(looped, whole).flatten(1), conv(block, part).flatten(1)
    torch.testing.assert_close(part, whole[batch.seeds])
    grads = [torch.autograd.grad(y.square().sum(), x)[0] for y in (part, whole[batch.seeds])]
    torch.testing.assert_close(*grads)


@pytest.mark.parametrize(
    ("change", "error", "words"),
    [
        ({"seeds": [0, 3]}, ValueError, r"\[1\] must be in \[0, 3\), got 3"),
        ({"seeds": [1, 2, 1]}, ValueError, "must list each node once, got 1 again"),
        ({"seeds": [0.5]}, TypeError, "must hold integers"),
        ({"fanouts": []}, ValueError, "fanouts must be one or more numbers"),
        ({"fanouts": [3, -2]}, ValueError, r"or -1 for all neighbours, got \[3, -2\]"),
        ({"fanouts": 3}, TypeError, "fanouts must be one integer for each layer, got 3"),
        ({"fanouts": [2**31 - 1], "replace": True}, ValueError, "the number of sampled edges"),
        ({"seed": -1}, ValueError, "seed must be from 0"),
        ({"weights": torch.ones(2)}, ValueError, r"weights must have shape \[3\], got \[2\]"),
        ({"weights": torch.ones(3).long()}, TypeError, "weights must be float32"),
        ({"weights": torch.tensor([1, -1.0, 1])}, ValueError, r"weights\[1\] must be finite and"),
        ({"weights": torch.tensor([1, 1, math.nan])}, ValueError, r"weights\[2\] .* got -?nan"),
        ({"weights": torch.tensor([math.inf, 1, 1])}, ValueError, r"weights\[0\] .* got inf"),
        ({"graph": ew.Graph([0], [1], num_src=3, num_dst=3)}, ValueError, "one set of nodes"),
    ],
)
def test_bad_arguments_are_named(change, error, words):
    given = {"graph": ew.Graph([0, 1, 2], [1, 2, 0]), "seeds": [0, 1, 2], "fanouts": [2]} | change
    first = [given.pop(name) for name in ("graph", "seeds", "fanouts")]
    with pytest.raises(error, match=words):
        sample(*first, **given)
    with pytest.raises(error, match=words):
        list(Loader(*first, 3, **given))


def test_an_epoch_has_each_node_once_with_its_rows(graph):
    nodes = torch.arange(0, 3000, 7)
    features = {
        "x": torch.randn(5, 3000).T,
        "narrow": torch.randn(3000, 2, 3).bfloat16(),
        "flag": torch.rand(3000) < 0.5,
        "none": torch.empty(3000, 0),
    }
    loader = Loader(graph, nodes, [3, 4], 100, features=features)
    first, second = list(loader), list(loader)
    assert [len(batch.seeds) for batch in first] == [100, 100, 100, 100, 29]
    assert len(loader) == 5
    orders = [torch.cat([batch.seeds for batch in epoch]).tolist() for epoch in (first, second)]
    assert sorted(orders[0]) == sorted(orders[1]) == nodes.tolist() != orders[0] != orders[1]
    for batch, (name, table) in itertools.product(first, features.items()):
        torch.testing.assert_close(batch.features[name], table[batch.nodes], rtol=0, atol=0)
    unfetched = Loader(graph, nodes, [3, 4], 100, prefetch=0)
    unfetched.epoch = 1
    assert list(map(content, unfetched)) == list(map(content, second))
    ordered = Loader(graph, [8, 2, 5], [3], 2, shuffle=False)
    assert [batch.seeds.tolist() for batch in ordered] == [[8, 2], [5]]
    assert list(loader.over([])) == []


def test_batches_are_made_ahead_and_no_further(graph, monkeypatch):
    loader, made = Loader(graph, range(100), [3], 10, prefetch=3), threading.Semaphore(0)
    make, makers = loader._make, []

    def watched(*step):
        makers.append(threading.current_thread())
        made.release()
        return make(*step)

    monkeypatch.setattr(loader, "_make", watched)
    batches = iter(loader)
    next(batches)
    assert all(made.acquire(timeout=60) for _ in range(4))
    batches.close()
    makers[0].join(60)
    assert len(makers) == 4
    assert not makers[0].is_alive()


@pytest.mark.parametrize(
    ("options", "words"),
    [
        ({"batch_size": 0}, "batch_size must be at least 1"),
        ({"features": torch.ones(3000)}, "features must map names to tensors"),
        ({"features": {"x": torch.ones(7, 2)}}, r"features\['x'\] must have 3000 rows"),
        ({"features": {"x": torch.ones(3000, requires_grad=True)}}, "index any other with batch"),
    ],
)
def test_bad_loaders_are_named(graph, options, words):
    with pytest.raises((TypeError, ValueError), match=words):
        Loader(graph, [0], [2], **{"batch_size": 4} | options)


def test_a_loader_does_not_ignore_edges_that_were_to_be_hidden():
    with pytest.raises(TypeError, match="exclude must be"):
        ew.sampling.Loader(ew.Graph([0, 1], [1, 0]), [0], [2], exclude=[1])
