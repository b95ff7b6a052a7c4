import copy
import pickle
from pathlib import Path

import pytest
import torch
from torch.testing import assert_close

import edgewise as ew
from edgewise.nn import _stacked

COUNTS = {"a": 9, "b": 5, "c": 0, "d": 7}
RELATIONS = [("a", "r", "b"), ("b", "s", "a"), ("a", "t", "a"), ("c", "u", "a"), ("d", "r", "b")]


def typed(edges=(20, 11, 14, 0, 6), seed=0):
    def ids(name, count):
        return (torch.arange(count) ** 2 * 7 + seed + count * torch.arange(count) // 3) % max(
            COUNTS[name], 1
        )

    lists = {r: (ids(r[0], n), ids(r[2], n).flip(0)) for r, n in zip(RELATIONS, edges, strict=True)}
    return ew.TypedGraph(lists, COUNTS)


def seen(g):
    return g.num_src, g.num_dst, {r: [e.tolist() for e in g[r].edges()] for r in g.relations}


def features(counts, *shape):
    return {k: torch.randn(n, *shape).double().requires_grad_() for k, n in counts.items()}


def test_the_flat_graph_and_back():
    g = typed()
    types = g.node_type_ids(), g.relation_ids(), g.node_types, [r[1] for r in g.relations]
    back, nodes, edges = ew.TypedGraph.from_flat(g.flat, *types)
    assert seen(back)[2] == {r: e for r, e in seen(g)[2].items() if e[0]}
    assert (back.num_nodes, nodes["b"].tolist()) == (COUNTS, [9, 10, 11, 12, 13])
    assert edges["b", "s", "a"].tolist() == list(range(20, 31))
    x = features(COUNTS, 2)
    assert_close(g.split_nodes(g.join_nodes(x)), x)


def test_subgraphs():
    g, nodes = typed(), {"a": torch.tensor([7, 0, 2, 1]), "b": torch.tensor([3, 0, 4])}
    part, edges = g.subgraph(nodes)
    for r in RELATIONS[:3]:
        src, dst = g[r].edges()
        inside = torch.isin(src, nodes[r[0]]) & torch.isin(dst, nodes[r[2]])
        assert edges[r].tolist() == inside.nonzero().flatten().tolist()
        assert torch.equal(nodes[r[0]][part[r].edges()[0]], src[inside])
        assert torch.equal(nodes[r[2]][part[r].edges()[1]], dst[inside])
    assert part.flat.num_edges
    assert part.num_nodes["d"] == 0
    assert seen(g.edge_subgraph({"s": [4, 1]}))[2]["b", "s", "a"] == [
        ends[[4, 1]].tolist() for ends in g["s"].edges()
    ]
    chosen = g.select(["t", RELATIONS[4]])
    assert seen(chosen)[2] == {r: seen(g)[2][r] for r in (RELATIONS[2], RELATIONS[4])}
    assert seen(g.reverse())[2] == {r[::-1]: e[::-1] for r, e in seen(g)[2].items()}


def test_a_batch_comes_apart_again():
    graphs = [typed(), typed((0, 3, 0, 0, 1), 1), typed(seed=2)]
    whole = ew.batch([ew.batch(graphs[:2]), graphs[2]])
    assert whole.batch_num_edges()["b", "s", "a"].tolist() == [11, 3, 11]
    assert list(map(seen, ew.unbatch(whole))) == list(map(seen, graphs))


def test_pickles():
    graphs = [ew.batch([typed(), typed(seed=1)]), typed().select(["s"])]
    stored = torch.load(Path(__file__).parent / "data" / "typed-graph-format-1.pt")
    for twins in (stored, pickle.loads(pickle.dumps(graphs)), copy.deepcopy(graphs)):
        assert list(map(seen, twins)) == list(map(seen, graphs))
        assert len(ew.unbatch(twins[0])) == 2
    with pytest.raises(ValueError, match=r"format 2.*upgrade"):
        typed().__setstate__(typed().__getstate__() | {"version": 2})


@pytest.mark.parametrize(
    ("call", "words"),
    [
        (lambda g: ew.TypedGraph({("a", "b"): ([0], [0])}), "a relation must be"),
        (lambda g: ew.TypedGraph({("a", "r", "b"): ([3], [0])}, {"a": 2}), r"'r', 'b'\).*got 3"),
        (lambda g: g["r"], "'r' is ambiguous"),
        (lambda g: g["z"], "no relation 'z'"),
        (lambda g: g.subgraph({"z": [0]}), "no node type 'z'"),
        (lambda g: g.subgraph({"b": [5]}), r"nodes\['b'\]\[0\] must be in \[0, 5\)"),
        (lambda g: g.subgraph({"b": [1, 1]}), r"nodes\['b'\] must list each node once"),
        (lambda g: g.join_nodes({"a": torch.ones(9)}), "lacks 'b'"),
        (lambda g: ew.batch([g, g.select(["s"])]), r"graphs\[1\] must have the types"),
        (lambda g: ew.ops.multi_gspmm(g, "copy_lhs", "sum", {"a": torch.ones(9)}), "for 'b'"),
    ],
)
def test_bad_input_is_named(call, words):
    with pytest.raises((TypeError, ValueError), match=words):
        call(typed())


def same_with_gradients(got, expected, leaves):
    assert_close(got, expected)
    losses = (sum(t.sin().sum() for t in out.values()) for out in (got, expected))
    assert_close(*(torch.autograd.grad(loss, leaves, materialize_grads=True) for loss in losses))


@pytest.mark.parametrize("across", ["sum", "mean"])
@pytest.mark.parametrize("reduce", ["sum", "mean", "max"])
def test_all_relations_at_once(backend, reduce, across):
    g = typed()
    x, w = features(COUNTS, 3), features(g.num_edges, 1)
    got, expected = ew.ops.multi_gspmm(g, "mul", reduce, x, w, across=across), {}
    for name in "ab":
        rows = [ew.ops.gspmm(g[r], "mul", reduce, x[r[0]], w[r]) for r in RELATIONS if r[2] == name]
        expected[name] = getattr(torch.stack(rows), across)(0)
    assert not got["d"].any()
    same_with_gradients({name: got[name] for name in "ab"}, expected, [*x.values(), *w.values()])


@pytest.mark.parametrize("reduce", ["sum", "mean"])
def test_typed_spmm_sees_types_that_changed(backend, reduce):
    g, types = typed().flat, torch.randint(4, (51,))
    x, weight, w = (
        features({"x": 21}, 3)["x"],
        features({"w": 4}, 3, 2)["w"],
        torch.rand(51).double(),
    )
    for _ in range(2):
        parts = ((g.edge_subgraph((types == r).nonzero().flatten()), r) for r in range(4))
        expected = sum(
            ew.ops.gspmm(p, "mul", reduce, x, w[types == r]) @ weight[r] for p, r in parts
        )
        got = ew.ops.typed_spmm(g, x, weight, types, w, reduce)
        same_with_gradients({0: got}, {0: expected}, [x, weight])
        types.data.copy_(types.roll(1))


LAYERS = {
    "both": lambda: ew.nn.GraphConv(3, 4),
    "left": lambda: ew.nn.GraphConv(3, 4, "left", bias=False),
    "right": lambda: ew.nn.GraphConv(3, 4, "right"),
    "sage": lambda: ew.nn.SAGEConv(3, 4, "mean"),
    "gat": lambda: ew.nn.GATConv(3, 2, 2),
}


@pytest.mark.parametrize("sampled", [False, True])
@pytest.mark.parametrize("kind", LAYERS)
def test_stacked_layers_give_what_the_loop_does(kind, sampled, monkeypatch):
    g = typed()
    g = ew.sampling.sample(g, {"a": [3, 0], "b": [1]}, [2]).blocks[0] if sampled else g
    layers = {r: LAYERS[kind]() for r in RELATIONS}
    model, x = ew.nn.HeteroGraphConv(layers, "mean").double(), features(g.num_src, 3)
    for parameter in model.parameters():
        torch.nn.init.normal_(parameter)
    with monkeypatch.context() as patch:
        patch.setattr(ew.TypedGraph, "__getitem__", None)  # which the loop needs
        got = model(g, x)
    monkeypatch.setattr(_stacked, "run", lambda *call: None)
    same_with_gradients(got, model(g, x), [*x.values(), *model.parameters()])


def test_a_hooked_layer_runs_by_itself():
    model, calls = ew.nn.HeteroGraphConv({r: LAYERS["sage"]() for r in RELATIONS}).double(), []
    model.mods[str(RELATIONS[1])].fc_self.register_forward_hook(lambda *call: calls.append(1))
    model(typed(), features(COUNTS, 3))
    assert calls == [1]


@pytest.mark.parametrize("kind", ["rgcn", "hgt"])
def test_operator_calls_do_not_grow_with_relations(kind, monkeypatch):
    route, calls, counts = ew._C.route, [], []
    monkeypatch.setattr(ew._C, "route", lambda *call: calls.append(1) or route(*call))
    for count in (3, 60):
        g = ew.TypedGraph(
            {("a", str(r), "b"): tuple(torch.randint(9, (2, 30))) for r in range(count)}
        )
        layer = (
            ew.nn.RelGraphConv(4, 4, count) if kind == "rgcn" else ew.nn.HGTConv(4, 2, 2, 2, count)
        )
        layer.double()(g, features(g.num_nodes, 4))["b"].sum().backward()
        counts.append(len(calls))
        calls.clear()
    assert counts[0] == counts[1] > 0
