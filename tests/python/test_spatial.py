"""Searches against plain NumPy. tests/c/test_spatial.c holds the back ends to each other."""

import itertools

import numpy as np
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st

import edgewise as ew
from edgewise.spatial import farthest_points, knn_graph, radius_graph


def triples(graph, shifts):
    return [tuple(row) for row in torch.column_stack([*graph.edges(), shifts.long()]).tolist()]


def all_images(pos, cell, periodic, cutoff):
    """(distance, source, destination, *shift) for each pair within the cutoff."""
    shifts = np.array(list(itertools.product(*(range(-9, 10) if p else [0] for p in periodic))))
    lengths = np.linalg.norm(pos[:, None, None] - pos[None, :, None] + shifts @ cell, axis=3)
    found = np.argwhere((lengths < cutoff) & (lengths > 0))
    return [(lengths[u, v, s], u, v, *shifts[s]) for u, v, s in found]


@given(
    st.integers(0, 999),
    st.integers(1, 9),
    st.tuples(*[st.booleans()] * 3),
    st.sampled_from([None, 1, 5]),
)
def test_periodic_pairs(seed, atoms, periodic, limit):
    random = np.random.default_rng(seed)
    cell = np.diag(random.uniform(2, 4, 3)) + random.uniform(-0.6, 0.6, (3, 3))
    pos, cutoff = random.uniform(-1, 2, (atoms, 3)) @ cell, random.uniform(1, 5)
    pairs = sorted(all_images(pos, cell, periodic, cutoff))
    graph, shifts = radius_graph(pos, cutoff, cell, periodic=periodic, max_neighbors=limit)
    if limit is None:
        assert sorted(triples(graph, shifts)) == sorted(pair[1:] for pair in pairs)
    src, dst = (ends.numpy() for ends in graph.edges())
    lengths = np.linalg.norm(pos[src] - pos[dst] + shifts.numpy() @ cell, axis=1)
    for atom in range(atoms):
        want = [pair[0] for pair in pairs if pair[2] == atom][:limit]
        np.testing.assert_allclose(np.sort(lengths[dst == atom]), want)
    assert (np.diff(dst * atoms + src) >= 0).all()


@pytest.mark.parametrize("dtype", [torch.float32, torch.float64])
def test_every_edge_has_its_reverse_where_distances_meet_the_cutoff(dtype):
    sites = torch.cartesian_prod(*[torch.arange(-2, 4)] * 3).to(dtype) * 0.7 + 0.1
    edges = triples(*radius_graph(sites, 1.4, 4.2 * torch.eye(3, dtype=dtype)))
    assert {(v, u, -a, -b, -c) for u, v, a, b, c in edges} == set(edges)


def test_a_batch_is_its_parts_and_keeps_them_for_readouts():
    parts = [torch.rand(n, 3) * 4 for n in (5, 0, 30, 0)]
    cells = torch.eye(3) * torch.tensor([3.0, 1, 4, 1])[:, None, None]
    periodic = [[True] * 3, [False] * 3, [True, False, True], [False] * 3]
    batch = torch.tensor([0] * 5 + [2] * 30)
    graph, shifts = radius_graph(torch.cat(parts), 2.5, cells, periodic=periodic, batch=batch)
    alone = [
        radius_graph(x, 2.5, c, periodic=p) for x, c, p in zip(parts, cells, periodic, strict=True)
    ]
    whole = ew.batch([g for g, _ in alone])
    assert triples(graph, shifts) == triples(whole, torch.cat([s for _, s in alone]))
    assert graph.batch_num_edges().tolist() == whole.batch_num_edges().tolist()
    assert ew.nn.SumPooling()(graph, torch.ones(35)).tolist() == [5, 0, 30, 0]


def test_a_molecule_needs_no_cell_vectors():
    pos = torch.tensor([[0.0, 0, 0], [1, 0, 0], [3, 0, 0]])
    want = [(1, 0, 0, 0, 0), (0, 1, 0, 0, 0)]
    assert triples(*radius_graph(pos, 2, torch.zeros(3, 3), periodic=False)) == want
    assert triples(*radius_graph(pos, 2)) == want


@pytest.mark.parametrize(("depth", "k"), [(1, 3), (3, 8), (3, 60), (64, 5), (131, 5)])
def test_nearest(depth, k):
    pos, queries = torch.randn(300, depth).double(), torch.randn(20, depth).double()
    distances = torch.cdist(pos, pos).fill_diagonal_(torch.inf)
    assert knn_graph(pos, k).edges()[0].view(-1, k).equal(distances.topk(k, largest=False)[1])
    graph = knn_graph(pos, k, queries=queries)
    assert (graph.num_src, graph.num_dst, graph.is_bipartite) == (300, 20, True)
    assert graph.edges()[0].view(-1, k).equal(torch.cdist(queries, pos).topk(k, largest=False)[1])


def test_features_far_from_the_origin_are_told_apart():
    pos = 1e4 + torch.arange(40.0)[:, None].square() * torch.ones(64) / 128
    assert knn_graph(pos, 1).edges()[0].tolist() == [1, *range(39)]


def test_farthest():
    pos = torch.randn(700, 3).double()
    gaps, want = torch.full([700], torch.inf), [9]
    while len(want) < 100:
        gaps = gaps.minimum((pos - pos[want[-1]]).norm(dim=1))
        want.append(int(gaps.argmax()))
    assert farthest_points(pos, 100, start=9).tolist() == want
    same = farthest_points(torch.zeros(7, 2), [3, 2], batch=[0, 0, 0, 1, 1, 1, 1], start=[1, 3])
    assert same.tolist() == [1, 0, 2, 6, 3]


@pytest.mark.parametrize("kind", ["duplicates", "outlier", "crowded"])
def test_hard_clouds_give_the_same_edges_on_any_threads(kind, threads):
    """At a size whose square would not finish."""
    pos = torch.rand(200_000, 3) ** (8 if kind == "crowded" else 1) * (kind != "duplicates")
    pos[7] = 1e30 if kind == "outlier" else pos[7]
    results = []
    for count in (1, 5):
        threads(count)
        limited = radius_graph(pos, 0.01, max_neighbors=4)[0]
        results.append([knn_graph(pos, 3).edges()[0], *limited.edges(), farthest_points(pos, 50)])
    assert all(map(torch.equal, *results))
    if kind == "duplicates":
        assert results[0][0][:9].tolist() == [1, 2, 3, 0, 2, 3, 0, 1, 3]


@pytest.mark.parametrize("dtype", [torch.float16, torch.bfloat16, torch.int64])
def test_other_dtypes_and_strides(dtype):
    pos = torch.randint(9, (3, 50)).T
    graph, shifts = radius_graph(pos.to(dtype), 2.5, 9 * np.eye(3))
    assert shifts.dtype is dtype
    assert triples(graph, shifts) == triples(
        *radius_graph(pos.double().contiguous(), 2.5, 9 * np.eye(3))
    )


class Cloud(torch.nn.Module):
    def forward(self, pos, chosen):
        centres = pos[chosen] * 2
        src, dst = knn_graph(centres, 3).edges()
        return torch.zeros_like(centres).index_add(0, dst, (centres[src] - centres[dst]).square())


@pytest.mark.usefixtures("fuse_everything")
def test_inside_a_model():
    pos, chosen = torch.randn(30, 3, requires_grad=True), torch.randperm(30)[:20]
    want = Cloud()(pos, chosen)
    torch.testing.assert_close(ew.accelerate(Cloud())(pos, chosen), want)
    torch.testing.assert_close(torch.compile(Cloud(), backend="eager")(pos, chosen), want)
    gradient = torch.func.grad(lambda pos: Cloud()(pos, chosen).sum())(pos)
    torch.testing.assert_close(gradient, torch.autograd.grad(want.sum(), pos)[0])
    with pytest.raises(RuntimeError, match="search outside the traced function"):
        torch.fx.experimental.proxy_tensor.make_fx(Cloud())(pos, chosen)


POINTS, CUBE = torch.rand(6, 3), torch.eye(3)
FLAT = [[0.1, 0.2, 0.3], [0.4, 0.5, 0.6], [0.7, 0.8, 0.9]]


@pytest.mark.parametrize(
    ("call", "words"),
    [
        (
            lambda: knn_graph(torch.tensor([[0], [torch.nan]]), 1),
            r"pos\[1\] must be finite, got nan",
        ),
        (lambda: radius_graph(POINTS, 1, queries=POINTS / 0), r"queries\[0\] must be finite"),
        (lambda: farthest_points(torch.full((9, 70), torch.inf), 1), "must be finite"),
        (lambda: radius_graph(POINTS, 1, torch.tensor(FLAT)), "cell is singular"),
        (lambda: radius_graph(POINTS, 1, 0 * CUBE[None], batch=[0] * 6), "cell 0 is singular"),
        (lambda: radius_graph(POINTS, 1, CUBE / 0), "cell must be finite"),
        (lambda: radius_graph(POINTS, 5, 1e-10 * CUBE), "too small for the cutoff"),
        (lambda: radius_graph(1e9 * POINTS, 1, CUBE), "cells of the origin"),
        (lambda: radius_graph(POINTS, 1, CUBE[0]), r"cell must have shape \[3, 3\]"),
        (lambda: radius_graph(POINTS[:, :2], 1, CUBE), "must have 3 dimensions"),
        (lambda: radius_graph(POINTS, 1, CUBE, periodic=[True] * 2), "periodic must"),
        (lambda: radius_graph(POINTS, float("nan")), "cutoff must be positive"),
        (lambda: radius_graph(POINTS, 1, batch=[1, 0, 0, 0, 0, 0]), "batch must be sorted"),
        (lambda: radius_graph(POINTS, 1, batch=[0]), r"batch must have shape \[6\]"),
        (lambda: knn_graph(POINTS, 1, batch=[0] * 6, queries=POINTS), "both batch and query_batch"),
        (lambda: knn_graph(POINTS, 1, queries=POINTS[:, :2]), "queries must have shape"),
        (lambda: knn_graph(POINTS, -1), "k must be"),
        (lambda: knn_graph(POINTS[0], 1), r"pos must have shape \[points, dimensions\]"),
        (lambda: farthest_points(POINTS, 7), "count must be from 0 to the 6 points"),
        (lambda: farthest_points(POINTS, 2, start=6), r"start must be in \[0, 6\)"),
    ],
)
def test_bad_input(call, words):
    with pytest.raises(ValueError, match=words):
        call()


@pytest.mark.parametrize(
    "search", [lambda pos: radius_graph(pos, 1), lambda pos: knn_graph(pos, 99_999)]
)
def test_too_many_pairs(search):
    with pytest.raises(
        (ValueError, MemoryError), match="lower the cutoff or the number of neighbours"
    ):
        search(torch.rand(100_000, 3))
