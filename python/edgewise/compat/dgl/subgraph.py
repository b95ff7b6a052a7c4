"""Parts of a graph, with their features and, under NID and EID, their old ids."""

from collections.abc import Mapping
from typing import Any

import numpy as np
import torch
from torch import Tensor

from edgewise._arrays import DST, EDGE, SRC
from edgewise.compat import _names
from edgewise.compat.dgl._graph import DGLBlock, DGLGraph, unwrap
from edgewise.compat.dgl._ids import build, by_first_use, rebuild, retyped
from edgewise.compat.dgl.base import DGLError, _as_dgl_error


def _chosen(g: DGLGraph, name: str, ids: Any, target: int) -> Tensor:
    """From ids or from a boolean mask."""
    if getattr(ids, "dtype", None) in (torch.bool, np.dtype(bool)):
        if ids.shape != (g._graph._storage.count(target),):
            count = g._graph._storage.count(target)
            raise DGLError(f"as a mask, {name} must have shape [{count}], got {list(ids.shape)}")
        ids = torch.as_tensor(ids).nonzero().flatten()
    return g._ids(name, ids, target)


def _by_side(g: DGLGraph, nodes: Any) -> dict[int, Tensor]:
    """A type that a dict leaves out has no node chosen."""
    chosen = dict.fromkeys((SRC, DST), g._ids("nodes", [], SRC))
    for ntype, ids in (nodes if isinstance(nodes, Mapping) else {None: nodes}).items():
        side = g._side(ntype)
        chosen |= dict.fromkeys(g._node_sides(side), _chosen(g, "nodes", ids, side))
    return chosen


def _of_edges(g: DGLGraph, edges: Tensor, relabel: bool, store_ids: bool, device: Any) -> DGLGraph:
    """Relabelled nodes are numbered as they first come, among the sources and then the rest."""
    if g.is_block and relabel:
        raise DGLError("the nodes of a block cannot be relabelled")
    kept, graph = {EDGE: edges}, g._graph.edge_subgraph(edges)
    if relabel:
        src, dst = graph.edges()
        if g.is_unibipartite:
            (kept[SRC], src), (kept[DST], dst) = by_first_use(src), by_first_use(dst)
        else:
            nodes, places = by_first_use(torch.cat([src, dst]))
            kept[SRC] = kept[DST] = nodes
            src, dst = places.view(2, -1)
        graph = rebuild(graph, src, dst, len(kept[SRC]), len(kept[DST]))
    return type(g)._of(graph, g._relation, g._selected(kept, store_ids)).to(device)


def node_subgraph(
    graph: DGLGraph,
    nodes: Any,
    *,
    relabel_nodes: bool = True,
    store_ids: bool = True,
    output_device: Any = None,
) -> DGLGraph:
    whole, kept = unwrap(graph), _by_side(graph, nodes)
    if graph.is_block:
        raise DGLError("a block has no node subgraph")
    with _as_dgl_error:
        part, edges = whole.subgraph(kept[SRC], kept[DST] if whole.is_bipartite else None)
    # DGL lists the edges source by source.
    order = part.csr()[2]
    if not relabel_nodes:
        return _of_edges(graph, edges[order], False, store_ids, output_device)
    frames = graph._selected(kept | {EDGE: edges[order]}, store_ids)
    return DGLGraph._of(part.edge_subgraph(order), graph._relation, frames).to(output_device)


def edge_subgraph(
    graph: DGLGraph,
    edges: Any,
    *,
    relabel_nodes: bool = True,
    store_ids: bool = True,
    output_device: Any = None,
) -> DGLGraph:
    unwrap(graph)
    if isinstance(edges, Mapping):
        for etype in edges:
            graph.to_canonical_etype(etype)
        edges = next(iter(edges.values()), [])
    chosen = _chosen(graph, "edges", edges, EDGE)
    return _of_edges(graph, chosen, relabel_nodes, store_ids, output_device)


def in_subgraph(
    graph: DGLGraph, nodes: Any, *, relabel_nodes: bool = False, **options: Any
) -> DGLGraph:
    edges = unwrap(graph).in_edges(_by_side(graph, nodes)[DST])
    return edge_subgraph(graph, edges, relabel_nodes=relabel_nodes, **options)


def out_subgraph(
    graph: DGLGraph, nodes: Any, *, relabel_nodes: bool = False, **options: Any
) -> DGLGraph:
    edges = unwrap(graph).out_edges(_by_side(graph, nodes)[SRC])
    return edge_subgraph(graph, edges, relabel_nodes=relabel_nodes, **options)


def _within_hops(
    g: DGLGraph, side: int, nodes: Any, k: int, relabel_nodes: bool = True, **options: Any
) -> Any:
    whole = unwrap(g)
    if whole.is_bipartite:
        raise _names.not_covered("a k-hop subgraph of a graph with two node types")
    seeds = reached = _by_side(g, nodes)[SRC]
    for _ in range(k):
        edges = whole.in_edges(reached) if side == DST else whole.out_edges(reached)
        reached = torch.unique(torch.cat([reached, g._ends(edges)[1 - side]]))
    reached = torch.unique(reached)
    part = node_subgraph(g, reached, relabel_nodes=relabel_nodes, **options)
    return (part, torch.searchsorted(reached, seeds).to(part.device)) if relabel_nodes else part


def khop_in_subgraph(graph: DGLGraph, nodes: Any, k: int, **options: Any) -> Any:
    """The subgraph of the nodes at most `k` edges before `nodes`; and where `nodes` are in it."""
    return _within_hops(graph, DST, nodes, k, **options)


def khop_out_subgraph(graph: DGLGraph, nodes: Any, k: int, **options: Any) -> Any:
    return _within_hops(graph, SRC, nodes, k, **options)


def to_block(
    g: DGLGraph, dst_nodes: Any = None, include_dst_in_src: bool = True, src_nodes: Any = None
) -> DGLGraph:
    """The edges into `dst_nodes`, which by default are all that have one, as a block."""
    if unwrap(g).is_bipartite:
        raise _names.not_covered("to_block of a graph with two node types")
    targets = (
        torch.unique(g.edges()[1]).long() if dst_nodes is None else _by_side(g, dst_nodes)[DST]
    )
    edges = g._graph.in_edges(targets)
    if len(edges) != g.num_edges() or len(torch.unique(targets)) != len(targets):
        raise DGLError("dst_nodes must hold every edge's destination, and no node twice")
    src, dst = g.edges()
    leading = targets if include_dst_in_src else targets[:0]
    if src_nodes is not None:
        leading = _by_side(g, src_nodes)[SRC]
        if include_dst_in_src and not torch.equal(leading[: len(targets)], targets):
            raise DGLError("with include_dst_in_src, src_nodes must start with dst_nodes")
    sources, src = by_first_use(torch.cat([leading, src]))
    if src_nodes is not None and not torch.equal(sources, leading):
        raise DGLError("src_nodes must hold every edge's source, and no node twice")
    dst = by_first_use(torch.cat([targets, dst]))[1][len(targets) :]
    block = build(src[len(leading) :], dst, len(sources), len(targets), True)
    frames = (
        g._selected({SRC: sources}, True)[SRC],
        *g._selected({SRC: targets, EDGE: g._every(EDGE)}, True)[DST:],
    )
    return DGLBlock._of(retyped(block, g.idtype), g._relation, frames)
