"""More scenes: several edge types, the transforms, and the layers that are written as messages."""

import itertools
import warnings

import torch
from dgl_scenes import Stage, scene

COUNTS = {"user": 6, "game": 4, "shop": 3}
RELATIONS = [
    ("user", "plays", "game"),
    ("user", "follows", "user"),
    ("game", "played", "user"),
    ("shop", "sells", "game"),
    ("user", "likes", "game"),
]


def typed(s, edges=(9, 7, 8, 3, 0)):
    ends = {
        r: (s.ids(COUNTS[r[0]], count), s.ids(COUNTS[r[2]] - 1, count))
        for r, count in zip(RELATIONS, edges, strict=True)
    }
    g = s.dgl.heterograph(ends, COUNTS)
    g.ndata["x"] = {name: s.floats(count, 2) for name, count in COUNTS.items()}
    g.edata["w"] = {r: s.floats(g.num_edges(r), 2) for r in RELATIONS}
    return g


def simple(s):
    """Connected, with every edge both ways, and no two alike in their distances."""
    ring = torch.arange(7)
    src, dst = torch.cat([ring, torch.tensor([0, 1])]), torch.cat([ring.roll(1), ring[[2, 5]]])
    g = s.dgl.graph((torch.cat([src, dst]), torch.cat([dst, src])))
    g.ndata["x"], g.edata["w"] = s.floats(7, 2), s.floats(9).abs().repeat(2) + 0.1
    return g


def dense(g, name=None):
    """For a result whose edges may come in any order."""
    values = torch.ones(g.num_edges()) if name is None else g.edata[name]
    table = torch.zeros(g.num_src_nodes(), g.num_dst_nodes(), dtype=torch.float64)
    ends = tuple(ids.long() for ids in g.edges())
    return table.index_put_(ends, values.double(), accumulate=True)


@scene
def typed_queries(s):
    g = typed(s)
    yield "graph", (g, g.etypes, g.srctypes, g.dsttypes, g.is_unibipartite, g.is_multigraph)
    yield "numbers", ([*map(g.get_ntype_id, COUNTS)], [*map(g.get_etype_id, RELATIONS)])
    yield "relations", (g["plays"], g["follows"], g["user", :, "game"], g[:, :, "game"])
    yield "incident", (g.in_edges([0, 2], "all", "plays"), g.out_degrees(etype="sells"))
    yield "by types", (g.edge_type_subgraph(["sells", "plays"]), g.node_type_subgraph(["user"]))
    yield "matrices", [g.inc(end, etype="follows").to_dense() for end in ("in", "out", "both")]
    yield "adjacency", g.adj_external(etype="plays").to_dense()


@scene
def typed_conversions(s):
    dgl, g = s.dgl, typed(s)
    flat, nodes, edges = dgl.to_homogeneous(g, ["x"], ["w"], return_count=True)
    yield "flat", (flat, nodes, edges)
    yield "back", dgl.to_heterogeneous(flat, g.ntypes, g.etypes)
    whole = dgl.batch([g, typed(s, (0, 3, 2, 1, 4)), g])
    yield "batch", (whole, dgl.unbatch(whole), dgl.slice_batch(whole, 1, store_ids=True))
    yield "readout", dgl.mean_nodes(whole, "x", ntype="game")
    yield "merge", dgl.merge([g, typed(s, (1, 2, 3, 0, 2))])
    yield "reverse", dgl.reverse(g, copy_edata=True)
    yield "loops", dgl.remove_self_loop(dgl.add_self_loop(g, etype="follows"), "follows")


@scene
def typed_subgraphs(s):
    dgl, g, seeds = s.dgl, typed(s), {"user": torch.tensor([4, 1]), "game": torch.tensor([2, 0])}
    yield "nodes", g.subgraph(seeds)
    for relabel in (True, False):
        yield (
            f"edges {relabel}",
            g.edge_subgraph({"plays": [5, 1], "sells": [2]}, relabel_nodes=relabel),
        )
        yield f"in {relabel}", dgl.in_subgraph(g, seeds, relabel_nodes=relabel)
        yield f"out {relabel}", dgl.out_subgraph(g, seeds, relabel_nodes=relabel)
    yield "hops", dgl.khop_in_subgraph(g, {"game": [1]}, 2)
    yield "fewer", (dgl.remove_nodes(g, [1, 2], "user", True), dgl.remove_edges(g, [0], "sells"))
    yield "more", dgl.add_edges(g, [7], [1], {"w": s.floats(1, 2)}, "likes")
    yield "block", dgl.to_block(dgl.in_subgraph(g, seeds), seeds)
    yield "compact", dgl.compact_graphs(dgl.in_subgraph(g, seeds), {"shop": torch.tensor([2])})
    every = dgl.sampling.sample_neighbors(g, seeds, -1)
    yield "every neighbour", [every.edges[r].data[dgl.EID].sort().values for r in RELATIONS]
    g.edata["score"] = {r: s.floats(g.num_edges(r)) for r in RELATIONS}
    top = dgl.sampling.select_topk(g, 2, "score", seeds)
    yield "top", [top.edges[r].data[dgl.EID].sort().values for r in RELATIONS]
    sampler = dgl.dataloading.MultiLayerFullNeighborSampler(2)
    inputs = sampler.sample(g, seeds, {RELATIONS[0]: torch.tensor([0, 3, 4])})[0]
    yield "inputs", {name: ids.sort().values for name, ids in inputs.items()}


@scene
def typed_messages(s):
    fn, g = s.fn, typed(s, (9, 7, 8, 3, 2))
    leaves = [t.requires_grad_() for t in (*g.ndata["x"].values(), *g.edata["w"].values())]
    messages = {"u": fn.copy_u("x", "m"), "ue": fn.u_mul_e("x", "w", "m"), "e": fn.copy_e("w", "m")}

    def result():
        return s.with_gradients(torch.cat([g.nodes[t].data["y"] for t in ("user", "game")]), leaves)

    pairs = [(r, across) for r in ("sum", "mean") for across in ("sum", "mean", "max", "min")]
    for (name, message), (reduce, across) in itertools.product(
        messages.items(), [*pairs, ("max", "max"), ("min", "min")]
    ):
        g.multi_update_all(
            dict.fromkeys(g.etypes, (message, getattr(fn, reduce)("m", "y"))), across
        )
        yield f"{name} {reduce} {across}", result()
    for name, message in messages.items():
        g.update_all(message, fn.sum("m", "y"))
        yield f"{name} of all", result()
    own = {
        "plays": (lambda e: {"m": e.src["x"] * e.dst["x"]}, lambda n: {"y": n.mailbox["m"].sum(1)}),
        "sells": (messages["u"], fn.mean("m", "y"), lambda n: {"y": n.data["y"].tanh()}),
    }
    g.multi_update_all(own, "stack", lambda nodes: {"z": nodes.data["y"].sum(1)})
    yield "own", g.nodes["game"].data
    g.apply_edges(fn.u_dot_v("x", "x", "score"))
    yield "scores", g.edata["score"]


@scene
def more_transforms(s):
    dgl, g, t = s.dgl, simple(s), typed(s)
    moved = dgl.reorder_graph(g, "custom", "dst", permute_config={"nodes_perm": g.nodes().roll(2)})
    yield "reordered", (moved.edges()[1], dense(moved, "w"), dense(moved, dgl.EID), moved.ndata)
    yield "hops", (dense(dgl.khop_graph(g, 2)), dgl.khop_adj(g, 3))
    yield "metapath", dense(dgl.metapath_reachable_graph(t, ["plays", "played"]))
    yield "distances", (dgl.shortest_dist(g), dgl.double_radius_node_labeling(g, 0, 3))
    yield "by degree, roughly", dgl.norm_by_dst(g)
    yield "walks, roughly", dgl.random_walk_pe(g, 3, "w")
    yield "largest eigenvalue", round(float(dgl.laplacian_lambda_max(g)[0]), 4)
    yield "eigenvectors, roughly", dgl.lap_pe(g, 2).abs()
    yield "loops", (dgl.AddSelfLoop()(s.graph()), dgl.AddSelfLoop(new_etypes=True)(typed(s)))
    yield "both ways", (dgl.AddReverse(True)(typed(s)), dgl.AddReverse(sym_new_etype=True)(t))
    yield "levi", dgl.ToLevi()(simple(s))
    yield "composed", dgl.Compose([dgl.RemoveSelfLoop(), dgl.ToSimple()])(s.graph())
    yield "rows", dgl.RowFeatNormalizer(True, ["x"])(s.graph()).ndata["x"]
    g.edata["w"], g.ndata["x"] = g.edata["w"].float(), g.ndata["x"].float()
    for name in ("PPR", "HeatKernel"):
        yield f"{name}, roughly", dense(getattr(dgl, name)(eps=0.05)(g.clone()), "w")
    yield "normalised, roughly", dense(dgl.GCNNorm()(g.clone()), "w")
    yield "sign, roughly", dgl.SIGNDiffusion(2, "x", "y", "w", "gcn")(g.clone()).ndata["y_2"]
    tagged = dgl.sort_csr_by_tag(g, s.ids(3, 7))
    yield "tags", (tagged.ndata["_TAG_OFFSET"], tagged.edges())
    tree = dgl.graph(([0, 1, 2, 3], [2, 2, 4, 4]))
    tree.ndata["x"] = s.floats(5)
    dgl.prop_nodes_topo(tree, s.fn.copy_u("x", "m"), s.fn.sum("m", "x"))
    yield "propagated", tree


def _run_layers(s, cases, dtype=torch.float64):
    """Each parameter gets values by its name, so equal results mean that checkpoints carry over."""
    for name, (layer, *inputs) in cases.items():
        named = dict(layer.to(dtype).named_parameters())
        learnt = [named[key] for key in sorted(named) if named[key].requires_grad]
        for parameter in learnt:
            parameter.data = s.floats(*parameter.shape).to(dtype)
        out = layer(*inputs)
        parts = [out[key] for key in sorted(out)] if isinstance(out, dict) else out
        out = out if torch.is_tensor(out) else torch.cat([t.flatten() for t in parts])
        yield name, (layer.state_dict(), s.with_gradients(out, learnt) if learnt else out)


@scene
def message_layers(s):
    nn, linear, b = s.dgl.nn, torch.nn.Linear, s.bipartite()
    g = s.dgl.batch([s.dgl.add_self_loop(part) for part in s.dgl.unbatch(s.batch())])
    x, w, pair = g.ndata["x"], g.edata["w"], (b.srcdata["x"], b.dstdata["x"])
    weights, labels, kinds = w[:, 0].abs() + 0.1, s.ids(3, len(x)), s.ids(3, len(w))
    views = (
        ["mean", "max", "min", "sum", "std", "var"],
        ["identity", "amplification", "attenuation"],
    )
    yield from _run_layers(
        s,
        {
            "APPNPConv": (nn.APPNPConv(3, 0.25), g, x, weights),
            "SGConv": (nn.SGConv(2, 3, 2), g, x, weights),
            "TAGConv": (nn.TAGConv(2, 3), g, x, weights),
            "GCN2Conv": (nn.GCN2Conv(2, 2, project_initial_features=False), g, x, x * x, weights),
            "AGNNConv": (nn.AGNNConv(), g, x),
            "EdgeConv": (nn.EdgeConv(2, 3), g, x),
            "EdgeConv with a norm": (nn.EdgeConv(2, 3, True), g, x),
            "GINEConv": (nn.GINEConv(linear(2, 3), learn_eps=True), b, pair, b.edata["w"]),
            "GatedGraphConv": (nn.GatedGraphConv(2, 3, 2, 3), g, x, kinds),
            "GatedGCNConv": (nn.GatedGCNConv(2, 2, 2), g, x, w),
            "GMMConv": (nn.GMMConv(2, 3, 2, 2, "mean", residual=True), g, x, w),
            "PNAConv": (nn.PNAConv(2, 2, *views, 1.5, num_towers=2, edge_feat_size=2), g, x, w),
            "EGATConv": (nn.EGATConv(2, 2, 3, 2, 2), g, x, w),
            "EdgeGATConv": (nn.EdgeGATConv(2, 2, 3, 2), g, x, w),
            "EGNNConv": (nn.EGNNConv(2, 3, 2, 2), g, x, s.floats(len(x), 3), w),
            "EdgeWeightNorm": (nn.EdgeWeightNorm(), g, weights),
            "SortPooling": (nn.SortPooling(4), g, x),
            "JumpingKnowledge": (nn.JumpingKnowledge("lstm", 2, 2), [x, x * x]),
            "EdgePredictor": (nn.EdgePredictor("cos", 2, 3, True), x, x + 1),
            "Sequential": (nn.Sequential(nn.GINConv(), nn.SAGEConv(2, 2, "mean")), g, x),
        },
    )
    # DGL works out these layers' norms in float32.
    x = x.float()
    rounded = {
        "APPNPConv, unweighted": (nn.APPNPConv(3, 0.25), g, x),
        "SGConv, unweighted": (nn.SGConv(2, 3, 2), g, x),
        "TAGConv, unweighted": (nn.TAGConv(2, 3), g, x),
        "GCN2Conv, unweighted": (nn.GCN2Conv(2, 2), g, x, x * x),
        "ChebConv": (nn.ChebConv(2, 3, 3), g, x, [2.0, 1.5, 1.75]),
        "LabelPropagation": (nn.LabelPropagation(3, 0.5, reset=True), g, labels, labels > 0),
    }
    for name, found in _run_layers(s, rounded, torch.float32):
        yield f"{name}, roughly", found


@scene
def typed_layers(s):
    nn, t = s.dgl.nn, typed(s)
    g = s.dgl.to_homogeneous(t, ["x"])
    x, nodes, edges = g.ndata["x"].repeat(1, 2), g.ndata[s.dgl.NTYPE], g.edata[s.dgl.ETYPE]
    norm, features = s.floats(len(edges), 1), t.ndata["x"]
    seeds = {"user": torch.tensor([4, 1]), "game": torch.tensor([2, 0])}
    block = s.dgl.to_block(s.dgl.in_subgraph(t, seeds), seeds)
    cases = {
        "HGTConv": (nn.HGTConv(4, 3, 2, 3, 5, 0.0, True), g, x, nodes, edges),
        "HeteroLinear": (nn.HeteroLinear(dict.fromkeys(COUNTS, 2), 3), features),
        "HeteroEmbedding": (nn.HeteroEmbedding(COUNTS, 2), seeds),
    }
    for kind in (None, "basis", "bdd"):
        cases[f"TypedLinear {kind}"] = nn.TypedLinear(4, 2, 3, kind, 2), x, nodes
        layer = nn.RelGraphConv(4, 6, 5, kind, 2, layer_norm=True)
        cases[f"RelGraphConv {kind}"] = layer, g, x, edges, norm
    layers = {
        "GraphConv, roughly": lambda: nn.GraphConv(2, 3),
        "SAGEConv": lambda: nn.SAGEConv(2, 3, "mean"),
        "GATConv": lambda: nn.GATConv(2, 2, 2),
    }
    for (name, make), across in itertools.product(layers.items(), ("sum", "mean", "max")):
        for where, graph in (("graph", t), ("block", block)):
            layer = nn.HeteroGraphConv({etype: make() for etype in t.etypes}, across)
            cases[f"{across} on a {where} of {name}"] = (
                layer,
                graph,
                graph.srcdata["x"] if graph.is_block else features,
            )
    with warnings.catch_warnings():
        warnings.simplefilter("ignore")
        yield from _run_layers(s, cases)


@scene
def points(s):
    dgl, x = s.dgl, s.floats(2, 9, 3)
    for options in ({}, {"exclude_self": True}, {"dist": "cosine"}):
        yield f"knn {options}", dgl.nn.KNNGraph(3)(x, **options)
        yield f"segments {options}", dgl.segmented_knn_graph(x[0], 2, [5, 4], **options)
    yield "two sets", dgl.transforms.functional.knn(2, x[0], [5, 4], x[1], [2, 7], "kd-tree")
    for p in (1, 2, float("inf")):
        yield f"radius {p}", dgl.nn.RadiusGraph(0.9, p, p == 1)(x[0], get_distances=True)
    yield "farthest", dgl.geometry.farthest_point_sampler(x, 4, 2)
    pairs = dgl.graph(([0, 1, 2, 3, 1, 2], [1, 0, 3, 2, 2, 1]), num_nodes=5)
    yield "matching", dgl.geometry.neighbor_matching(pairs, torch.tensor([2.0, 2, 2, 2, 1, 1]))


def typed_things_to_save(dgl):
    s = Stage(dgl, "typed files")
    return [typed(s), typed(s).int()], {"y": s.floats(2)}
