"""Races R-GCN, HGT and typed sampling against DGL and PyG. docs/performance.md has the method."""

import argparse
import itertools
from collections.abc import Callable
from functools import partial
from typing import Any

import torch
from torch import Tensor, nn

import edgewise as ew
import sampling
from edgewise.compat import dgl as stand_in
from peers import dgl, pyg, versions
from timing import race_calls

WIDTH, HEADS = 64, 4
# It maps every node for each relation, and takes over a minute a step at 200.
MOST_FOR_PYG_HGT = 50
Step = Callable[[], Tensor]


def make_graph(relations: int, nodes: int, edges: int) -> ew.TypedGraph:
    """Four node types. The relations' sizes follow Zipf's law, and some nodes are hubs."""
    torch.manual_seed(0)
    counts = {f"n{at}": nodes * share // 10 for at, share in enumerate((4, 3, 2, 1))}
    shares = 1 / torch.arange(1.0, relations + 1)
    lists = {}
    for at, size in enumerate((shares / shares.sum() * edges).long().tolist()):
        src, dst = f"n{(at + at // 4 + 1) % 4}", f"n{at % 4}"
        ends = [
            torch.randperm(counts[t])[(torch.rand(size) ** 2 * counts[t]).long()]
            for t in (src, dst)
        ]
        lists[src, f"r{at:03}", dst] = ends[0], ends[1]
    return ew.TypedGraph(dict(sorted(lists.items(), key=lambda item: item[0][1])), counts)


def step_of(layers: list[nn.Module], x: Any, call: Callable[[Any, Any], Any]) -> Step:
    """Two layers, forward and backward. Features are a tensor, or a dict of them."""
    leaves = list(nn.ModuleList(layers).parameters())

    def step() -> Tensor:
        rows = x
        for layer in layers:
            out = call(layer, rows)
            rows = {t: h.relu() for t, h in out.items()} if isinstance(out, dict) else out.relu()
        whole = torch.cat([rows[t] for t in sorted(rows)]) if isinstance(rows, dict) else rows
        torch.autograd.grad(whole.square().mean(), leaves, allow_unused=True)
        return whole.detach()

    return step


def pair_of(make: Callable[[], nn.Module]) -> list[nn.Module]:
    """Weights follow from their names, so that two libraries' layers get the same."""
    torch.manual_seed(1)
    layers = [make(), make()]
    torch.manual_seed(1)
    for _, weight in sorted(nn.ModuleList(layers).named_parameters()):
        nn.init.normal_(weight, std=0.1)
    return layers


def heterograph(library: Any, g: ew.TypedGraph) -> Any:
    return library.heterograph({r: g[r].edges() for r in g.relations}, g.num_nodes)


def dgl_steps(library: Any, model: str, g: ew.TypedGraph, x: Tensor) -> dict[str, Step]:
    """The same program runs on DGL and on the stand-in."""
    flat, count = library.graph(g.flat.edges(), num_nodes=len(x)), len(g.relations)
    nodes, edges = g.node_type_ids(), g.relation_ids()
    if model == "HGT":
        layers = pair_of(lambda: library.nn.HGTConv(WIDTH, WIDTH // HEADS, HEADS, 4, count, 0.0))
        return {
            "HGTConv": step_of(layers, x, lambda m, h: m(flat, h, nodes, edges, presorted=True))
        }
    norm = 1 / g.join_edges({r: g[r].in_degrees()[g[r].edges()[1], None] for r in g.relations})
    layers, typed = (
        pair_of(lambda: library.nn.RelGraphConv(WIDTH, WIDTH, count)),
        heterograph(library, g),
    )
    convolution = partial(library.nn.GraphConv, WIDTH, WIDTH, "right")
    apart = pair_of(lambda: library.nn.HeteroGraphConv({r[1]: convolution() for r in g.relations}))
    return {
        "RelGraphConv": step_of(layers, x, lambda m, h: m(flat, h, edges, norm, presorted=True)),
        "HeteroGraphConv": step_of(apart, g.split_nodes(x), lambda m, h: m(typed, h)),
    }


def pyg_steps(model: str, g: ew.TypedGraph, x: Tensor, change: Any) -> dict[str, Step]:
    if model == "HGT":
        layers = pair_of(lambda: pyg.nn.HGTConv(WIDTH, WIDTH, (g.node_types, g.relations), HEADS))
        lists = {r: torch.stack(g[r].edges()) for r in g.relations}
        return {
            "HGTConv": step_of([*map(change, layers)], g.split_nodes(x), lambda m, h: m(h, lists))
        }
    layers = pair_of(lambda: pyg.nn.RGCNConv(WIDTH, WIDTH, len(g.relations), is_sorted=True))
    edges, types = torch.stack(g.flat.edges()), g.relation_ids()
    return {"RGCNConv": step_of([*map(change, layers)], x, lambda m, h: m(h, edges, types))}


def race_model(model: str, g: ew.TypedGraph) -> str:
    x = torch.randn(g.flat.num_nodes, WIDTH)
    ours, peers = dgl_steps(stand_in, model, g, x), dgl_steps(dgl, model, g, x) if dgl else {}
    ours, peers = ({f"DGL's {name}": s for name, s in steps.items()} for steps in (ours, peers))
    sides: list[Any] = [(ours, ew.accelerate)] if pyg else []
    if pyg and (model != "HGT" or len(g.relations) <= MOST_FOR_PYG_HGT):
        sides.append((peers, lambda m: m))
    for steps, change in sides:
        steps |= {f"PyG's {name}": step for name, step in pyg_steps(model, g, x, change).items()}
    for name, step in peers.items():
        torch.testing.assert_close(ours[name](), step(), rtol=1e-3, atol=1e-3)
    return race_calls({f"edgewise, as {name}": step for name, step in ours.items()} | peers)


def race_sampling(g: ew.TypedGraph, fanouts: list[int]) -> str:
    def through(library: Any, **options: Any) -> sampling.Sampler:
        graph, sampler = (
            heterograph(library, g),
            library.dataloading.NeighborSampler(fanouts, **options),
        )
        return lambda seeds: sum(b.num_edges() for b in sampler.sample(graph, {"n0": seeds})[2])

    samplers = {"edgewise": through(stand_in)}
    if dgl:
        samplers |= {"DGL fused": through(dgl), "DGL": through(dgl, fused=False)}
    return sampling.race(
        samplers, torch.randperm(g.num_nodes["n0"]).chunk(g.num_nodes["n0"] // 512)[:60]
    )


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--relations", type=int, nargs="+", default=[5, 200])
    parser.add_argument("--nodes", type=int, default=20_000)
    parser.add_argument("--parts", nargs="+", default=["R-GCN", "HGT", "sampling"])
    args = parser.parse_args()
    print(versions())
    for part, relations in itertools.product(args.parts, args.relations):
        if part == "sampling":
            result = race_sampling(make_graph(relations, 10 * args.nodes, 200 * args.nodes), [5, 5])
        else:
            result = race_model(part, make_graph(relations, args.nodes, 15 * args.nodes))
        print(f"{part}, {relations} relations: {result}", flush=True)


if __name__ == "__main__":
    main()
