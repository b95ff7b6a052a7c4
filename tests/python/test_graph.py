import copy
import gc
import io
import pickle
from pathlib import Path

import numpy as np
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st

import dense
import edgewise as ew


def pairs(g):
    src, dst = g.edges()
    assert src.dtype == dst.dtype == g.idtype
    return list(zip(src.tolist(), dst.tolist(), strict=True))


def described(g):
    return pairs(g), g.num_src, g.num_dst, g.idtype, g.is_bipartite, g.batch_num_edges().tolist()


def nodes(data, count, **options):
    return data.draw(st.lists(st.integers(0, count - 1), max_size=8, **options)) if count else []


@given(dense.graphs())
def test_compressed_forms(g):
    edges = pairs(g)
    for side, (offsets, columns, ids), degrees in [
        (0, g.csr(), g.out_degrees()),
        (1, g.csc(), g.in_degrees()),
    ]:
        assert ids.tolist() == sorted(range(len(edges)), key=lambda e: edges[e][side])
        assert columns.tolist() == [edges[e][1 - side] for e in ids]
        counts = [sum(edge[side] == v for edge in edges) for v in range(len(degrees))]
        assert [0, *np.cumsum(counts)] == offsets.tolist()
        assert degrees.tolist() == counts
    offsets, columns, ids = g.csr()
    assert pairs(ew.Graph.from_csr(offsets, columns, g.num_dst)) == [edges[e] for e in ids]


@given(dense.graphs(), st.data())
def test_queries(g, data):
    edges, src, dst = pairs(g), nodes(data, g.num_src), nodes(data, g.num_dst)
    assert g.out_edges(src).tolist() == [
        e for u in src for e, edge in enumerate(edges) if edge[0] == u
    ]
    assert g.in_edges(dst).tolist() == [
        e for v in dst for e, edge in enumerate(edges) if edge[1] == v
    ]
    asked = list(zip(src, dst, strict=False))
    src, dst = src[: len(asked)], dst[: len(asked)]
    assert g.edge_ids(src, dst).tolist() == [edges.index(p) if p in edges else -1 for p in asked]
    assert g.edges_between(src, dst).tolist() == [
        e for p in asked for e, edge in enumerate(edges) if edge == p
    ]


@given(dense.graphs())
def test_sort_coalesce_and_reverse(g):
    edges = pairs(g)
    for by, step in [("src", 1), ("dst", -1)]:
        ordered, ids = g.sort(by)
        assert ids.tolist() == sorted(range(len(edges)), key=lambda e: edges[e][::step])
        assert pairs(ordered) == [edges[e] for e in ids]
    simple, merged_into = g.coalesce()
    assert pairs(simple) == sorted(set(edges))
    assert [pairs(simple)[e] for e in merged_into] == edges
    assert pairs(g.reverse()) == [edge[::-1] for edge in edges]
    assert (g.reverse().num_src, g.reverse().num_dst) == (g.num_dst, g.num_src)


@given(dense.graphs(), st.data())
def test_parts_of_a_graph(g, data):
    edges, rows = pairs(g), nodes(data, g.num_dst)
    part, ids = g.slice(rows)
    assert pairs(part) == [(u, i) for i, row in enumerate(rows) for u, v in edges if v == row]
    assert (part.num_src, part.num_dst, ids.tolist()) == (
        g.num_src,
        len(rows),
        g.in_edges(rows).tolist(),
    )
    assert pairs(g.reverse().slice(rows, by="src")[0].reverse()) == pairs(part)
    src, dst = nodes(data, g.num_src, unique=True), nodes(data, g.num_dst, unique=True)
    part, ids = g.subgraph(src, dst)
    assert ids.tolist() == [e for e, (u, v) in enumerate(edges) if u in src and v in dst]
    assert [(src[u], dst[v]) for u, v in pairs(part)] == [edges[e] for e in ids]
    chosen = nodes(data, g.num_edges)
    assert pairs(g.edge_subgraph(chosen)) == [edges[e] for e in chosen]


@given(dense.graphs(square=True))
def test_self_loops(g):
    edges = pairs(g)
    assert pairs(g.add_self_loops()) == edges + [(v, v) for v in range(g.num_nodes)]
    without, ids = g.remove_self_loops()
    assert pairs(without) == [edges[e] for e in ids] == [(u, v) for u, v in edges if u != v]


@given(st.booleans(), st.data())
def test_batches(square, data):
    parts = data.draw(st.lists(dense.graphs(square), min_size=1, max_size=4))
    whole = ew.batch([ew.batch(parts[:1]), *parts[1:]])
    assert whole.batch_num_nodes().tolist() == [part.num_dst for part in parts]
    assert pairs(whole) == [
        (u + sum(p.num_src for p in parts[:i]), v + sum(p.num_dst for p in parts[:i]))
        for i, part in enumerate(parts)
        for u, v in pairs(part)
    ]
    changes = [lambda g: g, ew.Graph.reverse, lambda g: g.coalesce()[0], lambda g: g.sort()[0]]
    changes += [ew.Graph.add_self_loops, lambda g: g.remove_self_loops()[0]] * square
    for change in changes:
        assert [pairs(p) for p in ew.unbatch(change(whole))] == [pairs(change(p)) for p in parts]


def test_large_enough_for_threads(threads):
    threads(4)
    src, dst = torch.randint(300, (2, 200_000))
    g = ew.Graph(src, dst)
    distinct, inverse = (src * 300 + dst).unique(return_inverse=True)
    simple, merged_into = g.coalesce()
    assert torch.equal(merged_into, inverse)
    assert torch.equal(simple.edges()[0], distinct // 300)
    assert torch.equal(simple.edge_ids(src, dst), inverse)
    assert torch.equal(
        g.subgraph(torch.arange(100))[1], ((src < 100) & (dst < 100)).nonzero()[:, 0]
    )
    assert torch.equal(ew.unbatch(ew.batch([g, simple, g]))[2].edges()[1], dst)


@pytest.mark.parametrize("idtype", [torch.int32, torch.int64])
def test_a_graph_shares_no_memory_with_its_user(idtype):
    src = torch.tensor([0, 1], dtype=idtype)
    g = ew.Graph(src, src.flip(0)).prepare()
    for ids in (src, *g.edges(), *g.csc(), g.in_degrees()):
        ids.fill_(9)
    assert pairs(g) == [(0, 1), (1, 0)]
    assert ew.ops.copy_u_sum(g, torch.tensor([1.0, 2])).tolist() == [2, 1]
    leaves = torch.utils._pytree.tree_leaves(g)
    del g
    gc.collect()
    assert leaves[0].tolist() == [0, 1]


def test_ids_come_in_many_forms():
    frozen = np.array([2, 0])
    frozen.flags.writeable = False
    for src in (
        [2, 0],
        (2, 0),
        np.array([0, 2], np.uint8)[::-1],
        frozen,
        torch.tensor([2, 7, 0])[::2],
    ):
        g = ew.Graph(src, [0, 1])
        assert (pairs(g), repr(g)) == ([(2, 0), (0, 1)], "Graph(num_nodes=3, num_edges=2)")


@pytest.mark.parametrize(
    ("call", "error", "words"),
    [
        (
            lambda: ew.Graph([0, -1], [0, 0]),
            ValueError,
            r"src of edge 1 must be in \[0, 1\), got -1",
        ),
        (lambda: ew.Graph([0], [3], 3), ValueError, r"dst of edge 0 must be in \[0, 3\), got 3"),
        (lambda: ew.Graph([0], [0, 0]), ValueError, "dst must have 1 ids"),
        (lambda: ew.Graph([0.5], [0]), TypeError, "src must hold integers"),
        (
            lambda: ew.Graph([0], torch.zeros(1)),
            TypeError,
            "dst must be int32 or int64, got torch.float32",
        ),
        (lambda: ew.Graph([0], [0], 10**12), ValueError, "num_nodes must be from 0 to 2147483647"),
        (lambda: ew.Graph([0], [0], 2.0), TypeError, "num_nodes must be an integer"),
        (lambda: ew.Graph([0], [0], 1, num_src=1), ValueError, "not both"),
        (
            lambda: ew.Graph([0], [0], num_src=1, num_dst=2).num_nodes,
            ValueError,
            "use num_src or num_dst",
        ),
        (lambda: ew.Graph([0], [1]).subgraph([1, 1]), ValueError, "each node once, got 1"),
        (lambda: ew.Graph([2], [0], num_src=3).subgraph([2]), ValueError, "needs dst_nodes"),
        (lambda: ew.batch(ew.Graph([0], [1])), TypeError, "a list of Graphs, got Graph"),
        (lambda: ew.unbatch([]), TypeError, "edgewise.Graph, got list"),
        (lambda: ew.batch([]), ValueError, "at least one graph"),
    ],
)
def test_bad_input_is_named(call, error, words):
    with pytest.raises(error, match=words):
        call()


@given(st.lists(dense.graphs(), min_size=1, max_size=2))
def test_round_trips(parts):
    g = parts[0] if len(parts) == 1 else ew.batch(parts)
    file = io.BytesIO()
    torch.save(g, file)
    file.seek(0)
    cloned = torch.utils._pytree.tree_map(torch.clone, g)
    for twin in (pickle.loads(pickle.dumps(g)), copy.deepcopy(g), torch.load(file), cloned):
        x = torch.randn(g.num_src, 2)
        assert torch.equal(ew.ops.copy_u_mean(twin, x), ew.ops.copy_u_mean(g, x))
        assert described(twin) == described(g)
        assert torch.equal(twin.csc()[2], g.csc()[2])


def test_format_1_opens():
    g = torch.load(Path(__file__).parent / "data" / "graph-format-1.pt")
    assert described(g) == ([(0, 1), (1, 0), (4, 2)], 5, 5, torch.int32, False, [2, 1])
    with pytest.raises(ValueError, match="saved in format 2"):
        g.__setstate__({"version": 2})


def test_saving_keeps_attributes_and_follows_map_location():
    g, file = ew.Graph([0], [1]).to("meta"), io.BytesIO()
    g.label = 3
    assert (copy.deepcopy(g).label, copy.deepcopy(g).device.type) == (3, "meta")
    torch.save(g.to("cpu"), file)
    file.seek(0)
    state = torch.load(file).__getstate__()
    g.__setstate__(state | {"traits": [False, False, False, "cuda:0"]})
    assert g.device.type == "cpu"


def test_a_batch_of_a_dataset_that_only_has_getitem():
    graphs = [ew.Graph([0] * edges, [1] * edges) for edges in (1, 2, 3)]
    assert ew.batch(torch.utils.data.Subset(graphs, [2, 0])).batch_num_edges().tolist() == [3, 1]


def test_batches_refuse_what_would_mix_their_parts():
    looped = ew.batch([ew.Graph([0], [1])] * 2).add_self_loops()
    with pytest.raises(ValueError, match="not grouped by graph"):
        looped.batch_num_edges()
    assert looped.sort()[0].batch_num_edges().tolist() == [3, 3]
    uneven = ew.batch(
        [ew.Graph([], [], num_src=2, num_dst=1), ew.Graph([], [], num_src=1, num_dst=2)]
    )
    with pytest.raises(ValueError, match="in each graph of a batch"):
        uneven.add_self_loops()
