"""Renumbering a graph's nodes in the order in which its edges use them."""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
import torch
from torch import Tensor

from edgewise._arrays import DST, EDGE, SRC
from edgewise.compat.dgl._graph import DGLBlock, DGLGraph, expect_no_block
from edgewise.compat.dgl._ids import retyped
from edgewise.compat.dgl._types import Place
from edgewise.compat.dgl.base import NID, DGLError, _as_dgl_error
from edgewise.sampling._steps import NO_IDS, bounds_of, number, wide
from edgewise.sampling._tables import Array
from edgewise.typed import TypedGraph, _flat_graph


class _Numbering:
    """The flat graph's nodes `known`, and then the others of `items`, grouped by type."""

    def __init__(self, g: DGLGraph, known: Array, items: Array) -> None:
        bounds = bounds_of(g._typed, SRC)
        with _as_dgl_error:
            nodes, self.places, _ = number(known, items, int(bounds[-1]), threaded=True)
        self.added, self.counts = len(nodes) - len(known), [len(nodes)]
        if len(bounds) > 2:
            types = np.searchsorted(bounds, nodes, "right") - 1
            order = types.argsort(kind="stable")
            nodes, self.places = (nodes - bounds[types])[order], order.argsort()[self.places]
            self.counts = np.bincount(types, minlength=len(bounds) - 1).tolist()
        self.by_type = wide(nodes).to(g.device).split_with_sizes(self.counts)


def _listed(g: DGLGraph, name: str, nodes: Any) -> Array:
    """As the flat graph's ids."""
    given = sorted(g._by_place(nodes, SRC).items(), key=lambda item: item[0])
    lists = (
        g._ids(name, ids, at).cpu().numpy() + g._typed._bounds(SRC)[at[1]] for at, ids in given
    )
    return np.concatenate([NO_IDS, *lists]).astype(np.int32)


def _made(
    g: DGLGraph, like: TypedGraph, schema: Any, nodes: Sequence[Any], ends: Sequence[Array]
) -> TypedGraph:
    counts = (*nodes, like._counts[EDGE])
    flat = _flat_graph(schema, counts, *map(torch.from_numpy, ends))
    return TypedGraph._of_flat(schema, counts, retyped(flat, g.idtype, g.device))


def compacted(
    g: DGLGraph, graphs: Sequence[TypedGraph], preserved: Any
) -> tuple[list[TypedGraph], dict[Place, Tensor]]:
    """`graphs` have the nodes of `g`. Gives them on the nodes that they use, and those nodes."""
    items, picks = [_listed(g, "always_preserve", preserved)], []
    for typed in graphs:
        # DGL meets each relation's sources, and then its destinations.
        counts, bounds = typed._counts[EDGE], bounds_of(typed, EDGE)
        own = np.arange(bounds[-1]) + bounds[:-1].repeat(counts)
        spots = own, own + np.repeat(counts, counts)
        met = np.empty(2 * len(own), np.int32)
        for side in (SRC, DST):
            met[spots[side]] = typed.flat._storage.end(side).numpy()
        picks.append([at + sum(map(len, items)) for at in spots])
        items.append(met)
    found = _Numbering(g, NO_IDS, np.concatenate(items))
    made = [
        _made(g, typed, typed._schema, [found.counts] * 2, [found.places[at] for at in spots])
        for typed, spots in zip(graphs, picks, strict=True)
    ]
    return made, dict(zip(g._places(SRC), found.by_type, strict=True))


def compact_graphs(
    graphs: Any, always_preserve: Any = None, copy_ndata: bool = True, copy_edata: bool = True
) -> Any:
    """One graph or several, without the nodes that none has an edge at. NID has the old ids."""
    listed = [graphs] if isinstance(graphs, DGLGraph) else list(graphs)
    if not listed:
        return []
    counts = [tuple(expect_no_block(g, "compact_graphs")._typed.num_nodes.items()) for g in listed]
    if len(set(counts)) > 1 or len({(g.idtype, g.device) for g in listed}) > 1:
        raise DGLError("the graphs must have the same nodes, idtype and device")
    preserved = {} if always_preserve is None else always_preserve
    compact, nodes = compacted(listed[0], [g._typed for g in listed], preserved)
    made = [
        DGLGraph._of(typed, g._cloned_frames(nodes=False, edges=copy_edata))
        for g, typed in zip(listed, compact, strict=True)
    ]
    for g, new in zip(listed, made, strict=True):
        for place, ids in nodes.items() if copy_ndata else ():
            new._frames[place] = g._frames[place]._later(ids, NID, ids.to(g.idtype))
    return made[0] if isinstance(graphs, DGLGraph) else made


def block_over(
    g: DGLGraph,
    typed: TypedGraph,
    src: Sequence[Tensor],
    dst: Sequence[Tensor],
    edges: Sequence[Tensor],
) -> DGLBlock:
    """A block whose rows are those of `g`, by type. Its features are gathered on first use."""
    frames, idtype = {}, g.idtype
    for target, lists in enumerate((src, dst, edges)):
        for at, (place, ids) in enumerate(zip(g._places(target), lists, strict=True)):
            frames[target, at] = g._frames[place]._later(ids, NID, ids.to(idtype))
    return DGLBlock._of(typed, frames)


def to_block(
    g: DGLGraph, dst_nodes: Any = None, include_dst_in_src: bool = True, src_nodes: Any = None
) -> DGLGraph:
    """The edges into `dst_nodes`, which by default are all that have one, as a block.

    A node type that has no `dst_nodes` loses its in-edges.
    """
    typed, edges = expect_no_block(g, "to_block")._typed, list(map(g._every, g._places(EDGE)))
    if isinstance(dst_nodes, Mapping):
        kept = [r[2] in dst_nodes and len(dst_nodes[r[2]]) > 0 for r in typed.relations]
        if any(len(ids) and not keep for ids, keep in zip(edges, kept, strict=True)):
            edges = [ids if keep else ids[:0] for ids, keep in zip(edges, kept, strict=True)]
            typed = typed.edge_subgraph(dict(zip(typed.relations, edges, strict=True)))
    src, dst = (typed.flat._storage.end(at).numpy() for at in (SRC, DST))
    targets = np.unique(dst) if dst_nodes is None else _listed(g, "dst_nodes", dst_nodes)
    if len(np.unique(targets)) < len(targets) or (to := _Numbering(g, targets, dst)).added:
        raise DGLError("dst_nodes must hold every edge's destination, and no node twice")
    leading = targets if include_dst_in_src else NO_IDS
    if src_nodes is not None:
        leading = _listed(g, "src_nodes", src_nodes)
    origin = _Numbering(g, leading, src)
    if src_nodes is not None and origin.added:
        raise DGLError("src_nodes must hold every edge's source, and no node twice")
    pairs = zip(origin.by_type, to.by_type, strict=True)
    if (
        src_nodes is not None
        and include_dst_in_src
        and not all(torch.equal(s[: len(d)], d) for s, d in pairs)
    ):
        raise DGLError("with include_dst_in_src, src_nodes must start with dst_nodes")
    schema = g._typed._schema.sides_apart
    typed = _made(g, typed, schema, [origin.counts, to.counts], [origin.places, to.places])
    return block_over(g, typed, origin.by_type, to.by_type, edges)
