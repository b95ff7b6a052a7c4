"""Random walks, and the neighbours that they visit most."""

from collections.abc import Sequence
from typing import Any

import torch
from torch import Tensor

from edgewise import sampling
from edgewise._arrays import SRC
from edgewise.compat.dgl import random
from edgewise.compat.dgl._graph import DGLGraph, expect_graph, square
from edgewise.compat.dgl._ids import id_tensor
from edgewise.compat.dgl.base import DGLError, _as_dgl_error
from edgewise.compat.dgl.convert import heterograph
from edgewise.compat.dgl.sampling.neighbor import _weights, first_of_each


def _walks(g: DGLGraph, graph: Any, nodes: Any, length: int | None, **options: Any) -> list[Tensor]:
    with _as_dgl_error:
        starts, seed = id_tensor("nodes", nodes), random._next_seed()
        found = sampling.random_walks(graph, starts, length, seed=seed, edge_ids=True, **options)
    return [ids.to(g.device, g.idtype) for ids in found]


def random_walk(
    g: DGLGraph,
    nodes: Any,
    *,
    metapath: Sequence[Any] | None = None,
    length: int | None = None,
    prob: str | None = None,
    restart_prob: Any = None,
    return_eids: bool = False,
) -> tuple[Tensor, ...]:
    """The walks' nodes, perhaps their edges, and each step's node type. -1 follows a walk's end."""
    if metapath is None and (length is None or not expect_graph(g).is_homogeneous):
        raise DGLError("a walk needs a metapath, or on a graph with one type a length")
    path = list(map(g.to_canonical_etype, metapath or [None]))
    length = length if metapath is None else len(metapath)
    options = {"weights": _weights(g, prob), "stop": 0.0 if restart_prob is None else restart_prob}
    traces, edges = _walks(g, g._typed, nodes, length, metapath=path, **options)
    names = [path[0][0], *(path[step % len(path)][2] for step in range(edges.shape[1]))]
    types = traces.new_tensor(list(map(g.get_ntype_id, names)))
    return (traces, edges, types) if return_eids else (traces, types)


def node2vec_random_walk(
    g: DGLGraph,
    nodes: Any,
    p: float,
    q: float,
    walk_length: int,
    prob: str | None = None,
    return_eids: bool = False,
) -> Any:
    weights = None if prob is None else g.edata[prob]
    found = _walks(g, square(g, "node2vec"), nodes, walk_length, p=p, q=q, weights=weights)
    return tuple(found) if return_eids else found[0]


def pack_traces(traces: Tensor, types: Tensor) -> tuple[Tensor, Tensor, Tensor, Tensor]:
    """Without the -1s: all nodes, their types, and each walk's length and start."""
    present = traces >= 0
    lengths = present.sum(1).to(traces.dtype)
    starts = (lengths.cumsum(0) - lengths).to(traces.dtype)
    return traces[present], types.expand_as(traces)[present], lengths, starts


class RandomWalkNeighborSampler:
    """Gives a graph with an edge to each seed from the nodes at which its walks most often end a
    traversal of the metapath. The edges' weights count those visits."""

    def __init__(
        self,
        G: DGLGraph,
        num_traversals: int,
        termination_prob: float,
        num_random_walks: int,
        num_neighbors: int,
        metapath: Sequence[Any] | None = None,
        weight_column: str = "weights",
    ) -> None:
        self.G, self.weight_column = G, weight_column
        self.num_random_walks, self.num_neighbors = num_random_walks, num_neighbors
        self.metapath = list(map(G.to_canonical_etype, metapath or [None]))
        self.ntype, hops = self.metapath[0][0], len(self.metapath)
        if self.metapath[-1][2] != self.ntype:
            raise ValueError(f"the metapath must end at the type that it starts at, got {metapath}")
        self.full_metapath = self.metapath * num_traversals
        self.restart_prob = torch.zeros(hops * num_traversals, device="cpu")
        self.restart_prob[hops::hops] = termination_prob

    def __call__(self, seed_nodes: Any) -> DGLGraph:
        g, hops, count = self.G, len(self.metapath), self.G.num_nodes(self.ntype)
        seeds = g._ids("seed_nodes", seed_nodes, (SRC, g.get_ntype_id(self.ntype)))
        starts = seeds.repeat_interleave(self.num_random_walks)
        paths = random_walk(g, starts, metapath=self.full_metapath, restart_prob=self.restart_prob)[
            0
        ].long()
        visits = (paths[:, :1] * count + paths[:, hops::hops])[paths[:, hops::hops] >= 0]
        pairs, counts = torch.unique(visits, return_counts=True)
        kept = first_of_each(
            pairs // count, counts.argsort(stable=True, descending=True), self.num_neighbors
        )
        edges = {(self.ntype, "_E", self.ntype): (pairs[kept] % count, pairs[kept] // count)}
        made = heterograph(edges, {self.ntype: count}, g.idtype)
        made.edata[self.weight_column] = counts[kept].to(g.idtype)
        return made


class PinSAGESampler(RandomWalkNeighborSampler):
    """The same, with the metapath from `ntype` to `other_type` and back."""

    def __init__(
        self,
        G: DGLGraph,
        ntype: str,
        other_type: str,
        num_traversals: int,
        termination_prob: float,
        num_random_walks: int,
        num_neighbors: int,
        weight_column: str = "weights",
    ) -> None:
        by_ends = {relation[::2]: relation for relation in reversed(G.canonical_etypes)}
        if not {(ntype, other_type), (other_type, ntype)} <= by_ends.keys():
            raise DGLError(f"the graph needs edges from {ntype!r} to {other_type!r}, and back")
        path = [by_ends[ntype, other_type], by_ends[other_type, ntype]]
        counts = num_random_walks, num_neighbors
        super().__init__(G, num_traversals, termination_prob, *counts, path, weight_column)
