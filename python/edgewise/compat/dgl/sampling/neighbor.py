"""Drawing some of each node's edges."""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
import torch
from torch import Tensor

from edgewise import sampling
from edgewise._arrays import DST, EDGE, SRC
from edgewise.compat import _names
from edgewise.compat.dgl import random
from edgewise.compat.dgl._compact import block_over
from edgewise.compat.dgl._graph import DGLGraph, expect_graph, square
from edgewise.compat.dgl._ids import id_tensor, retyped
from edgewise.compat.dgl._types import schema_of
from edgewise.compat.dgl.base import EID, DGLError, _as_dgl_error
from edgewise.sampling._steps import flat_ids, wide
from edgewise.typed import TypedGraph


def _by_name(g: DGLGraph, name: str, ids: Any, target: int) -> dict[Any, Tensor]:
    names = g._typed._schema.names(target)
    if not isinstance(ids, Mapping) and len(names) > 1:
        raise DGLError(f"{name} must be a dict by type, for the graph has {len(names)} types")
    given = ids if isinstance(ids, Mapping) else {names[0]: ids}
    return {key: id_tensor(name, own) for key, own in given.items()}


def _weights(g: DGLGraph, prob: str | None) -> dict[Any, Tensor] | None:
    """A relation that lacks the feature is sampled uniformly, but one must have it."""
    if prob is None:
        return None
    found = {g._name(at): g._frames[at][prob] for at in g._places(EDGE) if prob in g._frames[at]}
    if not found:
        raise DGLError(f"no edge type has the feature {prob!r}")
    return found


class Drawing:
    """An `ew.sampling.Sampler` that takes DGL's forms of ids, by type or not."""

    def __init__(
        self, g: DGLGraph, fanouts: Sequence[Any], edge_dir: str, prob: Any, replace: bool
    ) -> None:
        self.g, typed = expect_graph(g), g._typed
        self.side, self.plain = DST if edge_dir == "in" else SRC, typed._is_own_relation()
        weights: Any = prob if isinstance(prob, Mapping) else _weights(g, prob)
        fanouts = [n if isinstance(n, Mapping) else int(n) for n in fanouts]
        with _as_dgl_error:
            if self.plain:
                fanouts = [self._only(n, EDGE) if isinstance(n, Mapping) else n for n in fanouts]
                weights = weights and self._only(weights, EDGE)
            self.sampler = sampling.Sampler(
                typed.flat if self.plain else typed,
                fanouts,
                weights=weights,
                replace=replace,
                edge_ids=True,
                direction=edge_dir,
            )
        self.sampler._distinct = False

    def _only(self, given: Mapping[Any, Any], target: int) -> Any:
        return self.g._typed._numbered("a dict", given, target).get(0, [])

    def _ids(self, name: str, ids: Any, target: int) -> Any:
        found = None if ids is None else _by_name(self.g, name, ids, target)
        return self._only(found, target) if self.plain and found is not None else found

    def edges(self, nodes: Any, exclude: Any) -> list[Tensor]:
        """By relation."""
        with _as_dgl_error:
            lists = self._ids("nodes", nodes, self.side), self._ids("exclude_edges", exclude, EDGE)
            found = self.sampler.edges(lists[0], seed=random._next_seed(), exclude=lists[1])
        return [found] if self.plain else list(found.values())

    def blocks(self, nodes: Any, exclude: Any) -> list[DGLGraph]:
        g, graph = self.g, self.sampler._graph
        with _as_dgl_error:
            seeds = flat_ids(graph, "seeds", self._ids("seeds", nodes, SRC), SRC)
            left_out = self._ids("exclude_edges", exclude, EDGE)
            left_out = (
                None if left_out is None else flat_ids(graph, "exclude_edges", left_out, EDGE)
            )
            layers = self.sampler._layers(seeds, random._next_seed(), left_out, None, threaded=True)
        blocks: list[DGLGraph] = []
        for typed, sources, edge_ids, _ in layers:
            if self.plain:
                counts = [typed.num_src], [typed.num_dst]
                typed = TypedGraph._of_relations(g._typed._schema.sides_apart, counts, [typed])
            if (g.idtype, g.device) != (typed.idtype, typed.device):
                typed = typed._mapped(lambda block: retyped(block, g.idtype, g.device))
            src, edges = (
                torch.from_numpy(ids).to(g.device, g.idtype).split_with_sizes(typed._counts[target])
                for ids, target in ((sources, SRC), (edge_ids, EDGE))
            )
            dst = [ids[:count] for ids, count in zip(src, typed._counts[DST], strict=True)]
            blocks.append(block_over(g, typed, src, dst, edges))
        return blocks


def _frontier(
    g: DGLGraph, edges: Sequence[Tensor], copy_ndata: bool, copy_edata: bool, output_device: Any
) -> DGLGraph:
    """Those edges, on all the nodes."""
    lists = dict(zip(g.canonical_etypes, (ids.to(g.device) for ids in edges), strict=True))
    if len(lists) == 1:
        typed = g._rebuilt({0: g._graph.edge_subgraph(edges[0])})
    else:
        typed = g._typed.edge_subgraph({r: ids for r, ids in lists.items() if len(ids)})
    frames = g._cloned_frames(nodes=copy_ndata, edges=False)
    for at, ids in enumerate(lists.values()) if copy_edata else ():
        frames[EDGE, at] = g._frames[EDGE, at]._later(ids, EID, ids.to(g.idtype))
    return type(g)._of(typed, frames).to(output_device)


def sample_neighbors(
    g: DGLGraph,
    nodes: Any,
    fanout: Any,
    edge_dir: str = "in",
    prob: str | None = None,
    replace: bool = False,
    copy_ndata: bool = True,
    copy_edata: bool = True,
    _dist_training: bool = False,
    exclude_edges: Any = None,
    output_device: Any = None,
) -> DGLGraph:
    """A graph of `fanout` edges for each of `nodes` in each relation, with their ids under EID."""
    edges = Drawing(g, [fanout], edge_dir, prob, replace).edges(nodes, exclude_edges)
    return _frontier(g, edges, copy_ndata, copy_edata, output_device)


def sample_neighbors_fused(
    g: DGLGraph,
    nodes: Any,
    fanout: Any,
    edge_dir: str = "in",
    prob: str | None = None,
    replace: bool = False,
    copy_ndata: bool = True,
    copy_edata: bool = True,
    exclude_edges: Any = None,
    mapping: Any = None,
) -> DGLGraph:
    """The same, as a block whose destinations are `nodes`. Out-edges are turned round in it."""
    (block,) = Drawing(g, [fanout], edge_dir, prob, replace).blocks(nodes, exclude_edges)
    return block._of(block._typed, block._cloned_frames(nodes=copy_ndata, edges=copy_edata))


def sample_neighbors_biased(
    g: DGLGraph,
    nodes: Any,
    fanout: int,
    bias: Tensor,
    edge_dir: str = "in",
    tag_offset_name: str = "_TAG_OFFSET",
    replace: bool = False,
    copy_ndata: bool = True,
    copy_edata: bool = True,
    output_device: Any = None,
) -> DGLGraph:
    """For a graph from `sort_csc_by_tag` or `sort_csr_by_tag`. `bias` has each tag's weight."""
    tags = expect_graph(g)._frames[g._edge_place(None)].get(tag_offset_name)
    if tags is None or (tags >= len(bias)).any():
        raise DGLError("the graph must have been sorted by tag, and bias have a weight for each")
    side = g._places_of(0)[DST if edge_dir == "in" else SRC]
    drawing = Drawing(g, [fanout], edge_dir, {g.etypes[0]: torch.as_tensor(bias)[tags]}, replace)
    edges = drawing.edges({g._name(side): nodes}, None)
    return _frontier(g, edges, copy_ndata, copy_edata, output_device)


def sample_etype_neighbors(
    g: DGLGraph,
    nodes: Any,
    etype_offset: Sequence[int],
    fanout: Tensor,
    edge_dir: str = "in",
    prob: Sequence[Tensor | None] | None = None,
    exclude_edges: None = None,
    replace: bool = False,
    copy_ndata: bool = True,
    copy_edata: bool = True,
    etype_sorted: bool = False,
    _dist_training: bool = False,
    output_device: Any = None,
) -> DGLGraph:
    """For a graph from `to_homogeneous`, in which edge type `t` starts at `etype_offset[t]`."""
    graph, starts = square(g, "sample_etype_neighbors"), list(map(int, etype_offset))
    lengths = np.diff(starts).tolist()
    if (
        starts[:1] + starts[-1:] != [0, graph.num_edges]
        or len(fanout) != len(lengths)
        or exclude_edges is not None
    ):
        raise DGLError(
            f"etype_offset must run from 0 to the {graph.num_edges} edges, with a fanout for each "
            "type, and no edges may be excluded"
        )
    relations = [("_N", str(at), "_N") for at in range(len(lengths))]
    counts = [graph.num_src], [graph.num_src], lengths
    typed = DGLGraph._of(TypedGraph._of_flat(schema_of(["_N"], None, relations), counts, graph))
    weights = {
        r: p for r, p in zip(relations, prob or (), strict=False) if p is not None and len(p)
    }
    drawing = Drawing(
        typed,
        [dict(zip(relations, fanout.tolist(), strict=True))],
        edge_dir,
        weights or None,
        replace,
    )
    found = drawing.edges(next(iter(_by_name(g, "nodes", nodes, SRC).values())), None)
    edges = torch.cat([ids + start for ids, start in zip(found, starts, strict=False)])
    return _frontier(g, [edges], copy_ndata, copy_edata, output_device)


def _all_with_limits(
    g: DGLGraph, nodes: Any, limit: Any, edge_dir: str, exclude: Any
) -> list[tuple[Tensor, Tensor, Tensor, int]]:
    """For each relation: the nodes' edges, their near and far ends, and its limit."""
    drawing, found = Drawing(g, [limit], edge_dir, None, False), []
    limits = drawing.sampler._fanouts[0].tolist()
    for at, edges in enumerate(Drawing(g, [-1], edge_dir, None, False).edges(nodes, exclude)):
        ends = g._typed._relation_graph(at)._storage
        near, far = (ends.end(side)[edges].long() for side in (drawing.side, 1 - drawing.side))
        found.append((edges, near, far, limits[at] if limits[at] >= 0 else len(edges)))
    return found


def first_of_each(groups: Tensor, order: Tensor, count: int) -> Tensor:
    """The first `count` places of `order` in each group, group after group."""
    order = order[groups[order].argsort(stable=True)]
    ranks = torch.arange(len(order), device=order.device) - torch.searchsorted(
        groups[order], groups[order]
    )
    return order[ranks < count]


def select_topk(
    g: DGLGraph,
    k: Any,
    weight: str,
    nodes: Any = None,
    edge_dir: str = "in",
    ascending: bool = False,
    copy_ndata: bool = True,
    copy_edata: bool = True,
    output_device: Any = None,
) -> DGLGraph:
    """As `sample_neighbors`, with each node's `k` edges of the largest or smallest `weight`."""
    nodes = {name: g.nodes(name) for name in g.ntypes} if nodes is None else nodes
    chosen = []
    for at, (edges, near, _, limit) in enumerate(_all_with_limits(g, nodes, k, edge_dir, None)):
        if weight not in g._frames[EDGE, at]:
            raise DGLError(f"{g._name((EDGE, at))} lacks the feature {weight!r}")
        keys = g._frames[EDGE, at][weight].cpu().reshape(-1)[edges]
        chosen.append(
            edges[first_of_each(near, keys.argsort(stable=True, descending=not ascending), limit)]
        )
    return _frontier(g, chosen, copy_ndata, copy_edata, output_device)


def sample_labors(
    g: DGLGraph,
    nodes: Any,
    fanout: Any,
    edge_dir: str = "in",
    prob: str | None = None,
    importance_sampling: int = 0,
    random_seed: Any = None,
    seed2_contribution: float = 0,
    copy_ndata: bool = True,
    copy_edata: bool = True,
    exclude_edges: Any = None,
    output_device: Any = None,
) -> tuple[DGLGraph, list[Tensor]]:
    """LABOR-0 (Balin and Catalyurek, 2023): `fanout` edges on average, from shared neighbours.

    Each neighbour has one random number, and its edge is kept if that is below fanout / degree.
    """
    if prob is not None or importance_sampling or seed2_contribution:
        raise _names.not_covered("LABOR with weights, importance sampling or dependent batches")
    seed, chosen = random._next_seed() if random_seed is None else int(random_seed), []
    for at, (edges, near, far, limit) in enumerate(
        _all_with_limits(g, nodes, fanout, edge_dir, exclude_edges)
    ):
        _, of_edge, degrees = torch.unique(near, return_inverse=True, return_counts=True)
        first = g._typed._bounds(SRC)[g._typed._schema.ends[at][int(edge_dir == "out")]]
        chosen.append(edges[_fractions(seed, far + first) * degrees[of_edge] < limit])
    frontier = _frontier(g, chosen, copy_ndata, copy_edata, output_device)
    return frontier, [torch.empty(0, device=frontier.device) for _ in chosen]


def _fractions(seed: int, ids: Tensor) -> Tensor:
    """For each id a number in [0, 1) that depends only on it and the seed, as in SplitMix64."""
    bits = ids.numpy().astype(np.uint64) * np.uint64(0x9E3779B97F4A7C15) + np.uint64(seed % 2**64)
    for shift, factor in ((30, 0xBF58476D1CE4E5B9), (27, 0x94D049BB133111EB)):
        bits = (bits ^ bits >> np.uint64(shift)) * np.uint64(factor)
    return wide(bits >> np.uint64(11)).double() / 2**53
