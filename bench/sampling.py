"""Races neighbour sampling against DGL's samplers. docs/performance.md has the method."""

import argparse
import importlib
import itertools
import statistics
import time
from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import Any

import torch
from torch import Tensor

import edgewise as ew
import graphs
from peers import Forms, dgl

# From the seeds, the number of edges in all blocks.
Sampler = Callable[[Tensor], int]


def ours(graph: ew.Graph, fanouts: list[int]) -> Sampler:
    return lambda seeds: sum(
        block.num_edges for block in ew.sampling.sample(graph, seeds, fanouts, edge_ids=True).blocks
    )


def classic(graph: Any, fanouts: list[int], fused: bool) -> Sampler:
    sampler = dgl.dataloading.NeighborSampler(fanouts, fused=fused)
    return lambda seeds: sum(
        block.num_edges() for block in sampler.sample_blocks(graph, seeds.to(graph.idtype))[2]
    )


def graphbolt(bolt: Any, graph: Any, fanouts: list[int]) -> Sampler:
    """The two steps of its NeighborSampler for each layer, without the pipeline around them."""

    def sample(seeds: Tensor) -> int:
        nodes, edges = seeds.int(), 0
        for fanout in reversed(fanouts):
            drawn = graph.sample_neighbors(nodes, torch.tensor([fanout])).sampled_csc
            nodes, block = bolt.unique_and_compact_csc_formats(drawn, nodes)
            edges += len(block.indices)
        return edges

    return sample


def peers(forms: Forms) -> dict[str, Callable[[list[int]], Sampler]]:
    if not dgl:
        return {}
    found: dict[str, Callable[[list[int]], Sampler]] = {}
    for graph, fused in itertools.product([forms.dgl_graph, forms.dgl_graph.long()], [True, False]):
        name = f"DGL {str(graph.idtype)[6:]}{' fused' * fused}"
        found[name] = partial(classic, graph, fused=fused)
    try:
        bolt = importlib.import_module("dgl.graphbolt")
    except (ImportError, OSError) as error:
        print(f"GraphBolt sits out: {error}")
        return found
    graph = bolt.fused_csc_sampling_graph(forms.offsets.int(), forms.columns.int())
    return found | {"GraphBolt": partial(graphbolt, bolt, graph)}


def race(samplers: dict[str, Sampler], batches: tuple[Tensor, ...]) -> str:
    """Every sampler takes its turn on each batch. One that draws other amounts is left out."""
    edges: dict[str, list[int]] = {name: [] for name in samplers}
    times: dict[str, list[float]] = {name: [] for name in samplers}
    for seeds, name in itertools.product(batches, samplers):
        start = time.perf_counter()
        edges[name].append(samplers[name](seeds))
        times[name].append(time.perf_counter() - start)
    for name, counts in edges.items():
        if not 0.95 < sum(counts) / sum(edges["edgewise"]) < 1.05:
            print(f"  ({name} is left out: it drew {counts[0]:,} edges first, {counts[-1]:,} last)")
            del times[name]
    medians = {name: statistics.median(seconds[1:]) for name, seconds in times.items()}
    own = medians.pop("edgewise")
    ratios = "".join(f", {seconds / own:.1f}x {name}" for name, seconds in medians.items())
    return f"{edges['edgewise'][0]:,} edges in {own * 1e3:.2f} ms{ratios}"


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--graph", default="products")
    parser.add_argument("--threads", type=int, nargs="+", default=[2, 1])
    parser.add_argument("--data", type=Path, default=Path("../shared/data"))
    args = parser.parse_args()
    forms = Forms(graphs.catalogue(args.data)[args.graph]())
    makers = peers(forms)
    makers["edgewise"] = partial(ours, forms.fresh())
    torch.manual_seed(0)
    batches = torch.randperm(forms.nodes).split(1024)[:22]  # type: ignore[no-untyped-call]
    for threads, fanouts in itertools.product(args.threads, ([15, 10, 5], [5, 10, 15])):
        torch.set_num_threads(threads)
        if dgl:
            dgl.utils.set_num_threads(threads)
        result = race({name: make(fanouts) for name, make in makers.items()}, batches)
        print(f"{args.graph} {fanouts}, {threads} threads: {result}", flush=True)


if __name__ == "__main__":
    main()
