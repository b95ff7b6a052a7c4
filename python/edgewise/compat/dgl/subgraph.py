"""Parts of a graph, with their features and, under NID and EID, their old ids."""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
import torch
from torch import Tensor

from edgewise._arrays import DST, EDGE, SRC
from edgewise.compat.dgl._compact import compacted
from edgewise.compat.dgl._graph import DGLGraph, expect_graph, expect_no_block
from edgewise.compat.dgl._types import Place
from edgewise.compat.dgl.base import DGLError


def _chosen(g: DGLGraph, name: str, given: Any, target: int) -> dict[Place, Tensor]:
    """From ids or boolean masks. A type that a dict leaves out has none."""
    places = g._places(EDGE) if target == EDGE else g._node_places()
    chosen = dict.fromkeys(places, torch.empty(0, dtype=torch.int64, device=g.device))
    for place, ids in g._by_place(given, target).items():
        if getattr(ids, "dtype", None) in (torch.bool, np.dtype(bool)):
            if ids.shape != (g._count(place),):
                raise DGLError(
                    f"as a mask, {name} must have shape [{g._count(place)}], got {list(ids.shape)}"
                )
            ids = torch.as_tensor(ids).nonzero().flatten()
        chosen[place] = g._ids(name, ids, place)
    return chosen


def _of_edges(
    g: DGLGraph,
    edges: Mapping[Place, Tensor],
    relabel_nodes: bool = True,
    store_ids: bool = True,
    output_device: Any = None,
) -> DGLGraph:
    """`edges` has every relation."""
    if len(edges) == 1:
        typed = g._rebuilt({0: g._graph.edge_subgraph(edges[EDGE, 0])})
    else:
        typed = g._typed.edge_subgraph({g._name(at): ids for at, ids in edges.items() if len(ids)})
    kept = dict(edges)
    if relabel_nodes:
        (typed,), nodes = compacted(expect_no_block(g, "relabelling nodes"), [typed], {})
        kept |= nodes
    return type(g)._of(typed, g._selected(kept, store_ids)).to(output_device)


def node_subgraph(
    graph: DGLGraph,
    nodes: Any,
    *,
    relabel_nodes: bool = True,
    store_ids: bool = True,
    output_device: Any = None,
) -> DGLGraph:
    typed, kept = expect_no_block(graph, "node_subgraph")._induced(
        _chosen(graph, "nodes", nodes, SRC)
    )
    if relabel_nodes:
        return DGLGraph._of(typed, graph._selected(kept, store_ids)).to(output_device)
    return _of_edges(
        graph, {at: kept[at] for at in graph._places(EDGE)}, False, store_ids, output_device
    )


def edge_subgraph(graph: DGLGraph, edges: Any, **options: Any) -> DGLGraph:
    """Relabelled nodes are numbered as they first come, among the sources and then the rest."""
    return _of_edges(graph, _chosen(expect_graph(graph), "edges", edges, EDGE), **options)


def _incident(g: DGLGraph, nodes: Mapping[Place, Tensor], side: int) -> dict[Place, Tensor]:
    return {
        (EDGE, at): (graph.in_edges if side == DST else graph.out_edges)(
            nodes[g._places_of(at)[side]]
        ).long()
        for at, graph in enumerate(g._typed._each())
    }


def in_subgraph(
    graph: DGLGraph, nodes: Any, *, relabel_nodes: bool = False, **options: Any
) -> DGLGraph:
    chosen = _chosen(expect_no_block(graph, "in_subgraph"), "nodes", nodes, SRC)
    return _of_edges(graph, _incident(graph, chosen, DST), relabel_nodes, **options)


def out_subgraph(
    graph: DGLGraph, nodes: Any, *, relabel_nodes: bool = False, **options: Any
) -> DGLGraph:
    chosen = _chosen(expect_no_block(graph, "out_subgraph"), "nodes", nodes, SRC)
    return _of_edges(graph, _incident(graph, chosen, SRC), relabel_nodes, **options)


def _within_hops(
    g: DGLGraph, side: int, nodes: Any, k: int, relabel_nodes: bool = True, **options: Any
) -> Any:
    seeds = _chosen(expect_no_block(g, "a k-hop subgraph"), "nodes", nodes, SRC)
    flat, bounds = g._typed.flat, g._typed._bounds(SRC)
    others = flat._storage.end(1 - side)
    reached = torch.cat([ids.cpu() + bounds[at] for (_, at), ids in seeds.items()])
    for _ in range(k):
        edges = flat.in_edges(reached) if side == DST else flat.out_edges(reached)
        reached = torch.unique(torch.cat([reached, others[edges.cpu()]]))
    reached = torch.unique(reached)
    lists = reached.tensor_split(
        torch.searchsorted(reached, torch.tensor(bounds[1:-1], device="cpu").long())
    )
    kept = {
        name: (ids - bounds[at]).to(g.device)
        for at, (name, ids) in enumerate(zip(g.ntypes, lists, strict=True))
    }
    part = node_subgraph(g, kept, relabel_nodes=relabel_nodes, **options)
    if not relabel_nodes:
        return part
    places = {
        name: torch.searchsorted(kept[name], seeds[g._place(name)]).to(part.device) for name in kept
    }
    return part, {name: places[name] for name in nodes} if isinstance(nodes, Mapping) else places[
        g.ntypes[0]
    ]


def khop_in_subgraph(graph: DGLGraph, nodes: Any, k: int, **options: Any) -> Any:
    """The subgraph of the nodes at most `k` edges before `nodes`; and where `nodes` are in it."""
    return _within_hops(graph, DST, nodes, k, **options)


def khop_out_subgraph(graph: DGLGraph, nodes: Any, k: int, **options: Any) -> Any:
    return _within_hops(graph, SRC, nodes, k, **options)


def edge_type_subgraph(
    graph: DGLGraph, etypes: Sequence[Any], output_device: Any = None
) -> DGLGraph:
    """It shares the graph's features."""
    chosen = list(dict.fromkeys(map(expect_graph(graph)._relation, etypes)))
    if not chosen:
        raise DGLError("the subgraph would have no edge type")
    return graph._with_relations(chosen).to(output_device)


def node_type_subgraph(
    graph: DGLGraph, ntypes: Sequence[str], output_device: Any = None
) -> DGLGraph:
    places, relations = (
        set(map(expect_graph(graph)._place, ntypes)),
        enumerate(graph.canonical_etypes),
    )
    inside = [relation for at, relation in relations if set(graph._places_of(at)[:2]) <= places]
    return edge_type_subgraph(graph, inside, output_device)
