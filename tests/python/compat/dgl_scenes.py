"""Small programs that take `dgl` as an argument, and so run on DGL and on the stand-in alike.

dgl_record.py puts DGL's answers in ../data. The tests hold the stand-in to those without DGL.
"""

import itertools
import warnings
import zlib
from collections.abc import Mapping
from pathlib import Path

import numpy as np
import torch

DATA = Path(__file__).parents[1] / "data"
ANSWERS = DATA / "dgl-answers.json.gz"
SCENES = {}


def scene(function):
    SCENES[function.__name__] = function
    return function


class Stage:
    """The inputs. NumPy's legacy generator gives the same numbers in every release."""

    def __init__(self, dgl, name):
        self.dgl, self.fn = dgl, dgl.function
        self.random = np.random.RandomState(zlib.crc32(name.encode()))

    def floats(self, *shape):
        return torch.from_numpy(self.random.uniform(-1, 1, shape))

    def ids(self, below, count):
        return torch.from_numpy(self.random.randint(below, size=count).astype(np.int64))

    def graph(self, nodes=7, edges=16, idtype=torch.int64):
        """With repeated edges, loops, and a last node that has no edge."""
        ends = self.ids(nodes - 1, edges), self.ids(nodes - 1, edges)
        g = self.dgl.graph(ends, num_nodes=nodes).astype(idtype)
        g.ndata["x"], g.edata["w"] = self.floats(nodes, 2), self.floats(edges, 2)
        return g

    def bipartite(self):
        ends = {("user", "plays", "game"): (self.ids(5, 12), self.ids(3, 12))}
        g = self.dgl.heterograph(ends, {"user": 6, "game": 4})
        g.srcdata["x"], g.dstdata["x"] = self.floats(6, 2), self.floats(4, 2)
        g.edata["w"] = self.floats(12, 2)
        return g

    def batch(self):
        return self.dgl.batch([self.graph(4, 5), self.graph(3, 2), self.graph(5, 9)])

    def with_gradients(self, out, inputs):
        grads = torch.autograd.grad(out, inputs, self.floats(*out.shape), allow_unused=True)
        return out, [
            torch.zeros_like(x) if g is None else g for g, x in zip(grads, inputs, strict=True)
        ]


def plain(value):
    """As JSON holds it. A graph is all that can be seen of it."""
    if len(getattr(value, "canonical_etypes", ())) > 1:
        g, sides = value, [(value.srctypes, value.srcnodes), (value.dsttypes, value.dstnodes)]
        sides = sides if g.is_block else [(g.ntypes, g.nodes)]
        value = {
            "nodes": [[(t, len(view(t)), view[t].data) for t in types] for types, view in sides],
            "edges": [(r, g.edges(etype=r), g.edges[r].data) for r in g.canonical_etypes],
            "parts": None if g.is_block else [*map(g.batch_num_nodes, g.ntypes)],
        }
    if hasattr(value, "canonical_etypes"):
        g, ends = value, value.canonical_etypes[0][::2]
        value = {
            "types": (g.ntypes, g.canonical_etypes, g.is_block, g.is_homogeneous),
            "nodes": (g.num_src_nodes(), g.num_dst_nodes()),
            "edges": g.edges(),
            "parts": None if g.is_block else [*map(g.batch_num_nodes, ends), g.batch_num_edges()],
            "data": (g.srcdata, g.dstdata, g.edata),
        }
    if isinstance(value, torch.Tensor):
        numbers = [float(f"{x:.10g}") for x in value.flatten().tolist()]
        return {"kind": f"{value.dtype}{list(value.shape)}", "values": numbers}
    if isinstance(value, np.generic):
        return value.item()
    if isinstance(value, Mapping):
        return {str(key): plain(value[key]) for key in value}
    return [plain(item) for item in value] if isinstance(value, list | tuple) else value


def play(dgl, name):
    return {label: plain(value) for label, value in SCENES[name](Stage(dgl, name))}


@scene
def making(s):
    import networkx
    import scipy.sparse

    dgl, rows = s.dgl, ([0, 2, 2, 3], [1, 2, 0])
    yield "lists", dgl.graph(([0, 3], [1, 1]))
    yield "numpy", dgl.graph((np.int32([0, 3]), np.int32([1, 1])), num_nodes=6)
    yield "int32", dgl.graph((s.ids(4, 3).int(), s.ids(4, 3).int()))
    yield "empty", dgl.graph(([], []), idtype=torch.int32)
    yield "csr", dgl.graph(("csr", (*rows, [2, 0, 1])))
    yield "csc", dgl.graph(("csc", (*rows, [])))
    yield "one type", dgl.heterograph({("a", "r", "a"): ([0, 1], [4, 2])})
    yield "two types", dgl.heterograph({("b", "r", "a"): ([0, 1], [4, 2])})
    yield "block", dgl.create_block(([0, 3], [1, 1]), 5, 2)
    matrix = scipy.sparse.coo_matrix(([1.5, 2, 3], ([2, 0, 0], [1, 3, 1])), (4, 4))
    yield "scipy", dgl.from_scipy(matrix, "w")
    yield "scipy csr", dgl.from_scipy(matrix.tocsr(), "w", torch.int32)
    yield "scipy bipartite", dgl.bipartite_from_scipy(matrix.tocsr()[:3], "u", "e", "v", "w")
    yield "undirected", dgl.from_networkx(networkx.path_graph("cab"))
    named = networkx.MultiDiGraph()
    named.add_nodes_from((n, {"x": s.floats(2), "bipartite": int(n > 5)}) for n in (7, 2, 9, 4))
    named.add_edges_from([(4, 7, {"id": 2, "w": 0.5}), (2, 9, {"id": 0, "w": 1.5})])
    named.add_edge(4, 7, id=1, w=2.5)
    yield "directed", dgl.from_networkx(named, ["x"], ["w"], "id")
    yield "nx bipartite", dgl.bipartite_from_networkx(named, "u", "e", "v", ["x"], ["w"], ["x"])
    there = dgl.to_networkx(s.graph(), ["x"], ["w"])
    yield "to networkx", (list(there.nodes(data=True)), list(there.edges(data=True)))


@scene
def queries(s):
    for kind, g in (("plain", s.graph(idtype=torch.int32)), ("bipartite", s.bipartite())):
        u, v = (ends.tolist() for ends in g.edges())
        yield f"{kind} counts", (g.num_nodes(), g.num_edges(), g.is_multigraph, g.batch_size)
        yield f"{kind} ids", (g.srcnodes(), g.dstnodes(), g.edges("all"), g.find_edges([3, 0]))
        yield f"{kind} degrees", (g.in_degrees(), g.out_degrees([2, 0]), g.in_degrees(1))
        yield f"{kind} incident", (g.in_edges([2, 0], "all"), g.out_edges(1, "eid"))
        yield f"{kind} neighbours", (g.predecessors(1), g.successors(2))
        yield f"{kind} has", (g.has_edges_between([0, 1, 2], 1), g.has_edges_between(u[0], v[0]))
        yield f"{kind} has nodes", g.has_nodes([0, 9], g.srctypes[0])
        yield f"{kind} edge ids", (g.edge_ids(u, v), g.edge_ids(u[4], v[4]))
        yield f"{kind} all ids", g.edge_ids(u[:1], v[:1], return_uv=True)
        yield f"{kind} matrix", g.adj_external(scipy_fmt="csr").toarray().tolist()
        yield f"{kind} types", list(g.metagraph().edges(keys=True))
        yield f"{kind} ndata", g.ndata["x"]
        yield f"{kind} filter", g.filter_edges(lambda edges: edges.data["w"][:, 0] > 0)


@scene
def features(s):
    g = s.graph()
    g.set_n_initializer(lambda shape, dtype, ctx, ids: torch.full(shape, 7, dtype=dtype), "y")
    g.nodes[[1, 3]].data["y"], g.edges[[5]].data["w"] = s.floats(2), s.floats(1, 2)
    yield "some rows", (g, g.nodes[2].data["x"])
    with g.local_scope():
        g.ndata["z"] = g.ndata.pop("x")
        g.edges[[0]].data["w"] = s.floats(1, 2)
        yield "in a scope", g
    g.local_var().ndata.update({"x": s.floats(7), "z": s.floats(7)})
    yield "after it", g
    yield "int32", s.graph().int()


@scene
def changing(s):
    dgl, g = s.dgl, s.graph()
    g.add_nodes(2, {"y": s.floats(2, 1)})
    g.add_edges([0, 11], 3, {"w": s.floats(2, 2)})
    yield "grown", g
    yield "fewer edges", dgl.remove_edges(g, [4, 0, 4], store_ids=True)
    yield "fewer nodes", dgl.remove_nodes(g, [3, 1], store_ids=True)
    b = s.bipartite()
    yield "more games", dgl.add_edges(dgl.add_nodes(b, 1, ntype="game"), [7], [0])
    yield "fewer games", dgl.remove_nodes(b, [1], "game")
    whole = s.batch()
    yield "batch, fewer edges", dgl.remove_edges(whole, [1, 5, 6])
    yield "batch, fewer nodes", dgl.remove_nodes(whole, [0, 8])
    yield "batch, no loops", dgl.remove_self_loop(whole)
    yield "batch, loops", dgl.add_self_loop(whole)


@scene
def transforms(s):
    dgl, g = s.dgl, s.graph(idtype=torch.int32)
    for fill in (1.0, 0.5, "sum", "mean"):
        yield f"loops of {fill}", dgl.add_self_loop(g, fill_data=fill)
    yield "loops of no feature", g.add_self_loop([])
    yield "reverse", (dgl.reverse(g), g.reverse(False, True), dgl.reverse(s.bipartite()))
    yield "bidirected", (dgl.to_bidirected(g), dgl.to_bidirected(g, copy_ndata=True))
    yield "both ways", dgl.add_reverse_edges(g, copy_edata=True)
    yield "simple", dgl.to_simple(g, writeback_mapping=True, copy_edata=True, aggregator="sum")
    yield "line", (dgl.line_graph(g), g.line_graph(backtracking=False, shared=True))


@scene
def subgraphs(s):
    dgl, g, b = s.dgl, s.graph(), s.bipartite()
    for relabel in (True, False):
        yield f"nodes {relabel}", g.subgraph([4, 0, 2, 6], relabel_nodes=relabel)
        yield f"edges {relabel}", g.edge_subgraph([9, 2, 5], relabel_nodes=relabel)
        yield f"in {relabel}", dgl.in_subgraph(g, [3, 1, 6], relabel_nodes=relabel)
        yield f"out {relabel}", dgl.out_subgraph(g, [3, 1], relabel_nodes=relabel)
    yield "masks", (g.subgraph(g.ndata["x"][:, 0] > 0), g.edge_subgraph(g.edata["w"][:, 0] > 0))
    yield "no ids", g.subgraph([1, 2], store_ids=False)
    yield "bipartite", (b.subgraph({"user": [3, 0, 1], "game": [2, 0]}), b.edge_subgraph([7, 1]))
    yield "hops", (dgl.khop_in_subgraph(g, [2], 1), dgl.khop_out_subgraph(g, 0, 2))
    yield "block", dgl.to_block(dgl.in_subgraph(g, [3, 1]), torch.tensor([3, 6, 1]))
    # DGL counts 0 sources in such a block, so only its edges and ids can be compared.
    given = dgl.to_block(g, g.nodes(), include_dst_in_src=False, src_nodes=g.nodes().flip(0))
    yield "given sources", (given.edges(), given.srcdata[dgl.NID], given.dstdata[dgl.NID])


@scene
def batches(s):
    dgl, whole = s.dgl, s.batch()
    yield "batch", (whole, dgl.unbatch(whole))
    yield "nested", dgl.batch([whole, s.graph(), dgl.graph(([], []))], edata=[])
    pair = dgl.batch([s.bipartite(), s.bipartite()])
    yield "bipartite", (pair, dgl.unbatch(pair), dgl.sum_nodes(pair, "x", ntype="game"))
    for items, name, data in (("nodes", "x", whole.ndata), ("edges", "w", whole.edata)):
        leaf, per_graph = data[name].requires_grad_(), s.floats(3, 2).requires_grad_()
        data["weight"] = s.floats(len(leaf), 1)
        for op in ("sum", "mean", "max"):
            out = getattr(dgl, f"{op}_{items}")(whole, name, "weight")
            yield f"{op} {items}", s.with_gradients(out, [leaf])
        out = getattr(dgl, f"softmax_{items}")(whole, name)
        yield f"softmax {items}", s.with_gradients(out, [leaf])
        out = getattr(dgl, f"broadcast_{items}")(whole, per_graph)
        yield f"broadcast {items}", s.with_gradients(out, [per_graph])
        top = getattr(dgl, f"topk_{items}")
        yield f"top {items}", (top(whole, name, 2), top(whole, name, 2, descending=False, sortby=1))
    samples = [(s.graph(3, 2), {"y": s.floats(1), "n": 3, "name": "a"}) for _ in range(3)]
    yield "loader", list(dgl.dataloading.GraphDataLoader(samples, batch_size=2))
    yield "split", [list(part) for part in dgl.data.utils.split_dataset(range(13), None, True, 1)]


@scene
def built_in_functions(s):
    g, fn = s.bipartite(), s.fn
    fields = {"u": "x", "v": "x", "e": "w"}
    leaves = [t.requires_grad_() for t in (g.srcdata["x"], g.dstdata["x"], g.edata["w"])]
    messages = {"copy_u": fn.copy_u("x", "m"), "copy_e": fn.copy_e("w", "m")}
    for (a, b), op in itertools.product(
        itertools.permutations("uve", 2), ["add", "sub", "mul", "div", "dot"]
    ):
        messages[f"{a}_{op}_{b}"] = getattr(fn, f"{a}_{op}_{b}")(fields[a], fields[b], "m")
    reducers = itertools.cycle(["sum", "mean", "max", "min"])
    for (name, message), reducer in zip(messages.items(), reducers, strict=False):
        g.apply_edges(message)
        yield name, g.edata["m"]
        g.update_all(message, getattr(fn, reducer)("m", "y"))
        yield f"{name} {reducer}", s.with_gradients(g.dstdata["y"], leaves)


@scene
def users_functions(s):
    def message(edges):
        return {"m": edges.src["x"] * edges.data["w"] + edges.dst["x"], "w": edges.data["w"]}

    def reducer(nodes):
        mail, order = nodes.mailbox["m"], torch.arange(1, 1 + nodes.mailbox["m"].shape[1])
        ordered = (mail * order[:, None]).sum(1) + nodes.data["x"]
        return {"y": ordered, "last": nodes.mailbox["w"][:, -1], "node": nodes.nodes()}

    def update(nodes):
        return {"y": nodes.data["y"].tanh() * nodes.data["x"]}

    built_in = s.fn.u_mul_e("x", "w", "m"), s.fn.sum("m", "y")
    calls = {
        "all": lambda g: g.update_all(message, reducer),
        "update": lambda g: g.update_all(message, reducer, update),
        "built-in reducer": lambda g: g.update_all(message, built_in[1]),
        "pull": lambda g: g.pull([3, 0, 2], message, reducer),
        "pull built-in": lambda g: g.pull([3, 1], *built_in, update),
        "send": lambda g: g.send_and_recv([7, 1, 4], *built_in),
        "push": lambda g: g.push([1, 2], *built_in),
    }
    for (name, call), make in itertools.product(calls.items(), (s.graph, s.bipartite)):
        g = make()
        leaves = [t.requires_grad_() for t in (g.srcdata["x"], g.dstdata["x"], g.edata["w"])]
        call(g)
        yield f"{name} {make.__name__}", (g, s.with_gradients(g.dstdata["y"], leaves))
    g = s.graph()
    g.apply_edges(message, [5, 2])
    g.apply_edges(lambda edges: {"ends": torch.stack(edges.edges(), 1)}, [3, 8])
    g.apply_edges(s.fn.u_sub_v("x", "x", "w"), [0, 9])
    g.apply_nodes(lambda nodes: {"x": nodes.data["x"] + nodes.nodes()[:, None]}, [4, 1])
    yield "some", g


@scene
def operators(s):
    g, ops, lengths = s.graph(), s.dgl.ops, torch.tensor([3, 0, 4])
    x, w = g.ndata["x"], g.edata["w"]
    yield "named", (ops.u_mul_e_sum(g, x, w), ops.e_dot_v(g, w, x), ops.copy_e_mean(g, w))
    yield "general", (ops.gspmm(g, "div", "sum", x, w[:, 0]), ops.gsddmm(g, "sub", w, x, "e", "u"))
    yield "softmax", (ops.edge_softmax(g, w), ops.edge_softmax(g, w, norm_by="src"))
    yield "softmax of some", ops.edge_softmax(g, w[:6], torch.arange(3, 9))
    yield "segments", (ops.segment_reduce(lengths, x, "mean"), ops.segment_softmax(lengths, x))


@scene
def traversals(s):
    dgl, g = s.dgl, s.graph(12, 20)
    src, dst = g.edges()
    acyclic = dgl.graph((src[src < dst], dst[src < dst]))
    for reverse in (False, True):
        yield f"bfs nodes {reverse}", dgl.bfs_nodes_generator(g, [0, 5], reverse)
        yield f"bfs edges {reverse}", dgl.bfs_edges_generator(g, [0, 5], reverse)
        yield f"dfs {reverse}", dgl.dfs_edges_generator(g, [0, 5], reverse)
        yield f"labels {reverse}", dgl.dfs_labeled_edges_generator(g, [3, 1], reverse, True, True)
        yield f"topological {reverse}", dgl.topological_nodes_generator(acyclic, reverse)


@scene
def layers(s):
    """Each parameter gets values by its name, so equal results mean that checkpoints carry over."""
    nn, dense, g = s.dgl.nn, torch.nn.Linear, s.batch()
    looped, b = s.dgl.add_self_loop(g), s.bipartite()
    x, w, pair = g.ndata["x"], g.edata["w"], (b.srcdata["x"], b.dstdata["x"])
    block = s.dgl.create_block(([0, 3, 2], [1, 0, 1]), 12, 2)
    filters = torch.tensor([0.9, 0.5]), torch.tensor([0.1, 0.3]), torch.tensor([2.0, 4.0])
    types = s.ids(3, 12)[:, None].double()
    cases = {
        "GraphConv": (nn.GraphConv(2, 3), looped, x),
        "SAGEConv": (nn.SAGEConv((2, 2), 3, "pool"), b, pair),
        "SAGEConv on a block": (nn.SAGEConv(2, 3, "mean"), block, x),
        "GINConv": (nn.GINConv(dense(2, 2), "max", learn_eps=True), g, x),
        "GATConv": (nn.GATConv(2, 3, 2, residual=True), looped, x),
        "GATv2Conv": (nn.GATv2Conv(2, 1, 2, residual=True), looped, x),
        "DotGatConv": (nn.DotGatConv(2, 2, 2), looped, x),
        "NNConv": (nn.NNConv(2, 3, dense(2, 6), "mean", residual=True), g, x, w),
        "NNConv max": (nn.NNConv((2, 2), 2, dense(2, 4), "max", True), b, pair, b.edata["w"]),
        "CFConv": (nn.CFConv(2, 2, 3, 2), g, x, w),
        "AtomicConv": (nn.AtomicConv(*filters, torch.tensor([0.0, 2.0])), g, types, w[:, :1].abs()),
        "Set2Set": (nn.Set2Set(2, 3, 2), g, x),
        "WeightAndSum": (nn.WeightAndSum(2), g, x),
        "GlobalAttentionPooling": (nn.GlobalAttentionPooling(dense(2, 1), dense(2, 2)), g, x),
    }
    for name, (layer, *inputs) in cases.items():
        named = dict(layer.double().named_parameters())
        learnt = [named[key] for key in sorted(named) if named[key].requires_grad]
        for parameter in learnt if name != "AtomicConv" else ():
            parameter.data = s.floats(*parameter.shape)
        yield name, (layer.state_dict(), s.with_gradients(layer(*inputs), learnt))
    yield "pooling", [pool()(g, x) for pool in (nn.SumPooling, nn.AvgPooling, nn.MaxPooling)]


@scene
def insides(s):
    """What subclasses and helpers read, and the dtypes under autocast."""
    dgl, nn, g = s.dgl, s.dgl.nn, s.graph()
    yield "first of each pair", dgl.to_simple(g, copy_edata=True)
    with warnings.catch_warnings():
        warnings.simplefilter("ignore")
        yield "old arguments", dgl.DGLGraph(([0, 1], [1, 2]), multigraph=True)
    g.apply_edges(lambda e: {"seen": e._graph.ndata["x"][e.edges()[0]] * e._eid[:, None]})
    g.apply_nodes(lambda n: {"seen": n._graph.in_degrees()[n._nodes]})
    yield "batches", g
    names = [
        "_in_feats",
        "_in_src_feats",
        "_in_dst_feats",
        "_out_feats",
        "_num_heads",
        "_aggre_type",
        "_aggregator_type",
        "_norm",
        "_allow_zero_in_degree",
        "has_linear_res",
        "has_explicit_bias",
        "share_weights",
    ]
    looped = dgl.add_self_loop(g)
    for sizes in ((2, 3), (3, 2)):
        plain = [nn.GraphConv(*sizes, norm, bias=False) for norm in ("both", "left", "right")]
        plain += [nn.GraphConv(*sizes, "none"), nn.GINConv()]
        plain += [nn.SAGEConv(*sizes, kind, bias=False) for kind in ("mean", "gcn", "pool")]
        others = [nn.GATConv(*sizes, 2, residual=True), nn.GATv2Conv(*sizes, 2)]
        others += [nn.DotGatConv(*sizes, 2), nn.NNConv(*sizes, torch.nn.Linear(1, 6))]
        found = [{n: getattr(m, n) for n in names if hasattr(m, n)} for m in plain + others]
        yield f"attributes {sizes}", found
        with torch.autocast("cpu", torch.bfloat16):
            dtypes = [str(m(looped, torch.ones(7, sizes[0])).dtype) for m in plain]
        yield f"autocast {sizes}", dtypes


def things_to_save(dgl):
    s = Stage(dgl, "files")
    typed = s.graph(3, 4, torch.int32)
    for dtype in ["float16", "bfloat16", "float32", "int8", "uint8", "int16", "int32", "int64"]:
        typed.ndata[dtype] = s.ids(100, 3).to(getattr(torch, dtype))
    by_rows = dgl.graph(("csc", ([0, 2, 2, 3], [1, 2, 0], [2, 0, 1])))
    return [typed, s.bipartite(), dgl.graph(([], [])), by_rows], {"λ": s.floats(4, 1)}
