"""One graph from another. The given graph stays as it was."""

from collections.abc import Sequence
from typing import Any

import torch

from edgewise._arrays import DST, EDGE, SRC
from edgewise.compat.dgl._graph import Data, DGLGraph, unwrap
from edgewise.compat.dgl._ids import rebuild
from edgewise.compat.dgl._kernels import spmm
from edgewise.compat.dgl._structure import PLAIN
from edgewise.compat.dgl.base import EID, DGLError
from edgewise.compat.torch_scatter import scatter
from edgewise.graph import Graph


def _square(g: DGLGraph, what: str) -> Graph:
    if unwrap(g).is_bipartite:
        raise DGLError(f"{what} needs a graph with one node type, got {g.ntypes}")
    return g._graph


def _on_same_nodes(g: DGLGraph, graph: Graph, copy_ndata: bool) -> DGLGraph:
    made = DGLGraph._of(graph, g._relation)
    if copy_ndata:
        made._frames = (*g.clone()._frames[:EDGE], made.edata)
    return made


def add_nodes(g: DGLGraph, num: int, data: Data = None, ntype: str | None = None) -> DGLGraph:
    g = g.clone()
    g.add_nodes(num, data, ntype)
    return g


def add_edges(g: DGLGraph, u: Any, v: Any, data: Data = None, etype: Any = None) -> DGLGraph:
    g = g.clone()
    g.add_edges(u, v, data, etype)
    return g


def remove_nodes(
    g: DGLGraph, nids: Any, ntype: str | None = None, store_ids: bool = False
) -> DGLGraph:
    g = g.clone()
    g.remove_nodes(nids, ntype, store_ids)
    return g


def remove_edges(g: DGLGraph, eids: Any, etype: Any = None, store_ids: bool = False) -> DGLGraph:
    g = g.clone()
    g.remove_edges(eids, etype, store_ids)
    return g


def add_self_loop(
    g: DGLGraph,
    edge_feat_names: Sequence[str] | None = None,
    fill_data: float | str | None = 1.0,
    etype: Any = None,
) -> DGLGraph:
    """A loop's features are `fill_data`, or if that names a reducer, come from the in-edges'."""
    graph, data = _square(g, "add_self_loop"), {}
    g.to_canonical_etype(etype)
    for name in g.edata if edge_feat_names is None else edge_feat_names:
        column = g.edata[name]
        if isinstance(fill_data, str):
            data[name] = spmm(graph, "copy_rhs", fill_data, None, column).to(column.dtype)
        elif fill_data is not None:
            data[name] = column.new_full((graph.num_dst, *column.shape[1:]), fill_data)
    g = g.clone()
    g._grow(graph.add_self_loops(), {EDGE: data})
    return g


def remove_self_loop(g: DGLGraph, etype: Any = None) -> DGLGraph:
    graph, kept = _square(g, "remove_self_loop").remove_self_loops()
    g = g.clone()
    g._shrink(graph, {g._edge_side(etype): kept}, store_ids=False)
    return g


def reverse(g: DGLGraph, copy_ndata: bool = True, copy_edata: bool = False) -> DGLGraph:
    if g.is_block:
        raise DGLError("a block cannot be reversed")
    made = DGLGraph._of(unwrap(g).reverse(), g._relation[::-1])
    frames = g.clone()._frames
    nodes = (frames[DST], frames[SRC]) if copy_ndata else made._frames[:EDGE]
    made._frames = (*nodes, frames[EDGE] if copy_edata else made.edata)
    return made


def add_reverse_edges(
    g: DGLGraph,
    readonly: object = None,
    copy_ndata: bool = True,
    copy_edata: bool = False,
    ignore_bipartite: bool = False,
    exclude_self: bool = True,
) -> DGLGraph:
    graph = unwrap(g) if ignore_bipartite else _square(g, "add_reverse_edges")
    (src, dst), edges = graph.edges(), g._every(EDGE)
    back = edges[:0] if graph.is_bipartite else edges[src != dst] if exclude_self else edges
    src, dst = torch.cat([src, dst[back]]), torch.cat([dst, src[back]])
    made = _on_same_nodes(g, rebuild(graph, src, dst, graph.num_src, graph.num_dst), copy_ndata)
    if copy_edata:
        origins = torch.cat([edges, back]).long()
        made.edata.update(g.edata.subframe(origins), **{EID: origins})
    return made


def to_simple(
    g: DGLGraph,
    return_counts: str | None = "count",
    writeback_mapping: bool = False,
    copy_ndata: bool = True,
    copy_edata: bool = False,
    aggregator: str = "arbitrary",
) -> Any:
    """One edge for each pair. Its features are the "sum" or "mean" of the old, or the first's."""
    if aggregator not in ("arbitrary", "sum", "mean"):
        raise DGLError(f"aggregator must be 'arbitrary', 'sum' or 'mean', got {aggregator!r}")
    graph, merged_into = unwrap(g).coalesce()
    made = _on_same_nodes(g, graph, copy_ndata)
    if copy_edata and aggregator == "arbitrary":
        firsts = g._graph.edge_ids(*graph.edges()).long()
        made.edata.update(g.edata.subframe(firsts), **{EID: firsts})
    elif copy_edata:
        for name, column in g.edata.items():
            made.edata[name] = scatter(column, merged_into, 0, None, graph.num_edges, aggregator)
    if return_counts is not None:
        counts = torch.bincount(merged_into, minlength=graph.num_edges)
        made.edata[return_counts] = counts.to(g.idtype)
    return (made, merged_into) if writeback_mapping else made


def to_bidirected(g: DGLGraph, copy_ndata: bool = False, readonly: object = None) -> DGLGraph:
    """Each pair of neighbours joined once in each direction, in sorted order."""
    _square(g, "to_bidirected")
    both = add_reverse_edges(g, copy_ndata=False)
    return _on_same_nodes(g, both._graph.coalesce()[0], copy_ndata)


def line_graph(g: DGLGraph, backtracking: bool = True, shared: bool = False) -> DGLGraph:
    """A node for each edge, which leads to the other edges that start where it ends."""
    graph = _square(g, "line_graph")
    src, dst = graph.edges()
    second = graph.out_edges(dst)
    first = g._every(EDGE).repeat_interleave(graph.out_degrees()[dst])
    kept = first != second if backtracking else src[first] != dst[second]
    made = DGLGraph._of(rebuild(graph, first[kept], second[kept], len(src), len(src)), PLAIN)
    if shared:
        made.ndata.update(g.edata)
    return made
