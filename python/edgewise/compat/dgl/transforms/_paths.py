"""Graphs and numbers that follow from paths. SciPy does the products and the searches."""

import functools
import itertools
import operator
from collections.abc import Sequence
from typing import Any

import numpy as np
import torch
from torch import Tensor

from edgewise import ops
from edgewise._arrays import EDGE, SRC
from edgewise._schema import Relation
from edgewise.compat.dgl._graph import DGLGraph, expect_graph, square, unwrap
from edgewise.compat.dgl._types import PLAIN
from edgewise.compat.dgl.base import DGLError
from edgewise.compat.dgl.convert import _make
from edgewise.graph import Graph


def _like(g: DGLGraph, relation: Relation, ends: Any, counts: Sequence[int]) -> DGLGraph:
    return _make(relation, tuple(ends), counts, g.idtype, g.device)


def _two_steps(first: Graph, second: Graph) -> tuple[Tensor, Tensor]:
    """Each edge of `first`, with each edge of `second` that starts where it ends."""
    middle = first.edges()[1]
    onward = second.out_edges(middle)
    return torch.repeat_interleave(second.out_degrees()[middle], output_size=len(onward)), onward


def line_graph(g: DGLGraph, backtracking: bool = True, shared: bool = False) -> DGLGraph:
    """A node for each edge, which leads to the other edges that start where it ends."""
    graph = square(g, "line_graph")
    (src, dst), (first, second) = graph.edges(), _two_steps(graph, graph)
    kept = first != second if backtracking else src[first] != dst[second]
    made = _like(g, PLAIN, (first[kept], second[kept]), [len(src)] * 2)
    if shared:
        made.ndata.update(g.edata)
    return made


def _power(g: DGLGraph, k: int) -> Any:
    square(g, "a k-hop graph")
    return g.long().adj_external(scipy_fmt="csr") ** k


def khop_adj(g: DGLGraph, k: int) -> Tensor:
    """The dense matrix of how many paths of `k` edges lead from each node to each."""
    return torch.from_numpy(_power(g, k).toarray()).float()


def khop_graph(g: DGLGraph, k: int, copy_ndata: bool = True) -> DGLGraph:
    """An edge for each such path."""
    paths = _power(g, k).tocoo()
    made = _like(
        g, PLAIN, (ends.repeat(paths.data) for ends in (paths.row, paths.col)), paths.shape
    )
    if copy_ndata:
        made.ndata.update(g.ndata)
    return made


def metapath_reachable_graph(g: DGLGraph, metapath: Sequence[Any]) -> DGLGraph:
    """One edge for each pair of nodes that a path along those relations joins."""
    path = list(map(expect_graph(g).to_canonical_etype, metapath))
    if not path or any(a[2] != b[0] for a, b in itertools.pairwise(path)):
        raise DGLError(f"each relation of a metapath must start where the last ended, got {path}")
    steps = (g.adj_external(scipy_fmt="csr", etype=relation).astype(bool) for relation in path)
    reached = functools.reduce(operator.matmul, steps).sorted_indices()
    made = _like(g, (path[0][0], "_E", path[-1][2]), reached.nonzero(), reached.shape)
    for name in made.ntypes:
        made.nodes[name].data.update(g.nodes[name].data)
    return made


def _summed(
    g: DGLGraph, relation: Relation, ends: Any, counts: Any, name: str, terms: Tensor
) -> DGLGraph:
    graph, merged_into = _like(g, relation, ends, counts)._graph.coalesce()
    made = _like(g, relation, graph.edges(), counts)
    made.edata[name] = ops.scatter(terms, merged_into, graph.num_edges)
    return made


def adj_product_graph(A: DGLGraph, B: DGLGraph, weight_name: str, etype: str = "_E") -> DGLGraph:
    """The graph of the product of two weighted adjacency matrices. Its weights have a gradient."""
    left, right = unwrap(A), unwrap(B)
    if left.num_dst != right.num_src:
        raise DGLError(f"A has {left.num_dst} destinations, but B has {right.num_src} sources")
    first, second = _two_steps(left, right)
    terms = ops.gather(A.edata[weight_name], first) * ops.gather(B.edata[weight_name], second)
    relation = A.canonical_etypes[0][0], etype, B.canonical_etypes[0][2]
    ends = left.edges()[0][first], right.edges()[1][second]
    return _summed(A, relation, ends, (left.num_src, right.num_dst), weight_name, terms)


def adj_sum_graph(graphs: Sequence[DGLGraph], weight_name: str) -> DGLGraph:
    shapes = {unwrap(g)._storage.counts()[:2] for g in graphs}
    if len(shapes) != 1:
        raise DGLError(f"adj_sum_graph needs graphs on the same nodes, got {sorted(shapes)}")
    ends = map(torch.cat, zip(*(g.edges() for g in graphs), strict=True))
    terms = torch.cat([g.edata[weight_name] for g in graphs])
    return _summed(graphs[0], graphs[0]._name((EDGE, 0)), ends, shapes.pop(), weight_name, terms)


def _distances(adjacency: Any, **options: Any) -> Any:
    from scipy.sparse import csgraph

    return csgraph.shortest_path(adjacency, "D", unweighted=True, **options)


def shortest_dist(g: DGLGraph, root: int | None = None, return_paths: bool = False) -> Any:
    """Hops from `root`, or from every node, and -1 where there is no path; and the paths' edges."""
    graph = square(g, "shortest_dist")
    roots = None if root is None else g._ids("root", root, (SRC, 0)).tolist()
    found, before = _distances(
        g.adj_external(scipy_fmt="csr"), indices=roots, return_predecessors=True
    )
    hops = torch.from_numpy(np.where(np.isinf(found), -1, found)).long()
    results = [hops]
    if return_paths:
        results.append(hops.new_full((*hops.shape, int(hops.max())), -1))
        # All paths are walked back from their ends together.
        rows, ends = (hops > 0).nonzero().unbind(1)
        at, left = ends, hops[rows, ends]
        while len(rows):
            previous = torch.from_numpy(before).long()[rows, at]
            results[1][rows, ends, left - 1] = graph.edge_ids(previous, at).cpu().long()
            rows, ends, at, left = (t[left > 1] for t in (rows, ends, previous, left - 1))
    results = [(t if root is None else t[0]).to(g.device) for t in results]
    return tuple(results) if return_paths else results[0]


def double_radius_node_labeling(g: DGLGraph, src: int, dst: int) -> Tensor:
    """SEAL's labels (Zhang and Chen, 2018), from the hops to each end that avoid the other."""
    square(g, "double_radius_node_labeling")
    adjacency, hops = g.adj_external(scipy_fmt="coo"), []
    for start, avoided in ((src, dst), (dst, src)):
        rest = adjacency.copy()
        rest.data[(rest.row == avoided) | (rest.col == avoided)] = 0
        rest.eliminate_zeros()
        hops.append(torch.from_numpy(_distances(rest.tocsr(), directed=False, indices=int(start))))
    half, odd = (hops[0] + hops[1]).div(2, rounding_mode="floor"), (hops[0] + hops[1]) % 2
    labels = (1 + torch.minimum(hops[0], hops[1]) + half * (half + odd - 1)).nan_to_num(0, 0).long()
    labels[[int(src), int(dst)]] = 1
    return labels
