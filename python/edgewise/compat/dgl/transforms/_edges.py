"""Adding, removing, turning and merging edges. The given graph stays as it was."""

from collections.abc import Sequence
from typing import Any

import torch
from torch import Tensor

from edgewise._arrays import EDGE
from edgewise.compat.dgl._editing import Data
from edgewise.compat.dgl._graph import DGLGraph, expect_graph, expect_no_block
from edgewise.compat.dgl._kernels import spmm
from edgewise.compat.dgl.base import EID, DGLError
from edgewise.compat.torch_scatter import scatter
from edgewise.graph import Graph


def _within_one_type(g: DGLGraph, what: str, etype: Any) -> Graph:
    graph = expect_graph(g)._edges_of(etype)
    if graph.is_bipartite:
        relation = g.to_canonical_etype(etype)
        raise DGLError(f"{what} needs edges within one node type, got those of {relation}")
    return graph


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
    graph, place, data = _within_one_type(g, "add_self_loop", etype), g._edge_place(etype), {}
    for name in g._frames[place] if edge_feat_names is None else edge_feat_names:
        column = g._frames[place][name]
        if isinstance(fill_data, str):
            data[name] = spmm(graph, "copy_rhs", fill_data, None, column).to(column.dtype)
        elif fill_data is not None:
            data[name] = column.new_full((graph.num_dst, *column.shape[1:]), fill_data)
    g = g.clone()
    g._grow(g._rebuilt({place[1]: graph.add_self_loops()}), {place: data})
    return g


def remove_self_loop(g: DGLGraph, etype: Any = None) -> DGLGraph:
    graph, kept = _within_one_type(g, "remove_self_loop", etype).remove_self_loops()
    g, place = g.clone(), g._edge_place(etype)
    g._shrink(g._rebuilt({place[1]: graph}), {place: kept}, store_ids=False)
    return g


def reverse(g: DGLGraph, copy_ndata: bool = True, copy_edata: bool = False) -> DGLGraph:
    typed = expect_no_block(g, "reverse")._typed.reverse()
    return DGLGraph._of(typed, g._cloned_frames(nodes=copy_ndata, edges=copy_edata))


def add_reverse_edges(
    g: DGLGraph,
    readonly: object = None,
    copy_ndata: bool = True,
    copy_edata: bool = False,
    ignore_bipartite: bool = False,
    exclude_self: bool = True,
) -> DGLGraph:
    edges, frames = {}, expect_graph(g)._cloned_frames(nodes=copy_ndata, edges=False)
    for at, relation in enumerate(g.canonical_etypes):
        graph = (
            g._edges_of(relation)
            if ignore_bipartite
            else _within_one_type(g, "add_reverse_edges", relation)
        )
        (src, dst), ids = graph.edges(), g._every((EDGE, at)).long()
        back = ids[:0] if graph.is_bipartite else ids[src != dst] if exclude_self else ids
        edges[at] = torch.cat([src, dst[back]]), torch.cat([dst, src[back]])
        if copy_edata:
            origins = torch.cat([ids, back])
            frames[EDGE, at] = g._frames[EDGE, at].subframe(origins)
            frames[EDGE, at][EID] = origins
    return type(g)._of(g._rebuilt(edges), frames)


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
    merged = [graph.coalesce() for graph in expect_graph(g)._typed._each()]
    typed = g._rebuilt({at: graph for at, (graph, _) in enumerate(merged)})
    made = type(g)._of(typed, g._cloned_frames(nodes=copy_ndata, edges=False))
    for at, (graph, merged_into) in enumerate(merged):
        old, new = g._frames[EDGE, at], made._frames[EDGE, at]
        if copy_edata and aggregator == "arbitrary":
            firsts = g._typed._relation_graph(at).edge_ids(*graph.edges()).long()
            new.update(old.subframe(firsts), **{EID: firsts})
        elif copy_edata:
            for name, column in old.items():
                new[name] = scatter(column, merged_into, 0, None, graph.num_edges, aggregator)
        if return_counts is not None:
            new[return_counts] = torch.bincount(merged_into, minlength=graph.num_edges).to(g.idtype)
    mapping = g._by_name({(EDGE, at): ids for at, (_, ids) in enumerate(merged)}, EDGE)
    return (made, mapping) if writeback_mapping else made


def to_bidirected(g: DGLGraph, copy_ndata: bool = False, readonly: object = None) -> Any:
    """Each pair of neighbours joined once in each direction, in sorted order."""
    for relation in expect_graph(g).canonical_etypes:
        _within_one_type(g, "to_bidirected", relation)
    return to_simple(add_reverse_edges(g, copy_ndata=copy_ndata), None)


def norm_by_dst(g: DGLGraph, etype: Any = None) -> Tensor:
    """For each edge, 1 over its destination's in-degree."""
    graph = expect_graph(g)._edges_of(etype)
    return graph.in_degrees()[graph.edges()[1]].float().reciprocal()


def _with_floats(dtype: torch.dtype, name: str) -> Any:
    def cast(g: DGLGraph) -> DGLGraph:
        g = expect_graph(g).clone()
        for frame in g._frames.values():
            frame.update(
                {key: rows.to(dtype) for key, rows in frame.items() if rows.is_floating_point()}
            )
        return g

    cast.__name__ = cast.__qualname__ = name
    return cast


to_half, to_bfloat16 = (
    _with_floats(torch.float16, "to_half"),
    _with_floats(torch.bfloat16, "to_bfloat16"),
)
to_float, to_double = (
    _with_floats(torch.float32, "to_float"),
    _with_floats(torch.float64, "to_double"),
)
