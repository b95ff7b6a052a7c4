"""What samplers have in common, and making one for edges out of one for nodes."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

import torch
from torch import Tensor

from edgewise._arrays import DST, EDGE, SRC
from edgewise.compat.dgl._compact import compact_graphs
from edgewise.compat.dgl._graph import DGLGraph
from edgewise.compat.dgl._types import Place
from edgewise.compat.dgl.base import NID, DGLError, dgl_warning
from edgewise.compat.dgl.subgraph import edge_subgraph


def _gather_now(g: DGLGraph, places: list[Place], names: Any) -> None:
    """DGL marks these to be fetched ahead. A loader's worker does that here, by reading them."""
    for place in places if names else ():
        key, frame = g._name(place), g._frames[place]
        own = (
            names
            if not isinstance(names, Mapping)
            else names.get(key, names.get(key[1], ()) if place[0] == EDGE else ())
        )
        for name in own:
            if name in frame:
                frame[name]


def set_node_lazy_features(g: DGLGraph, feature_names: Any) -> None:
    _gather_now(g, g._node_places(), feature_names)


def set_src_lazy_features(g: DGLGraph, feature_names: Any) -> None:
    _gather_now(g, g._side_places(SRC), feature_names)


def set_dst_lazy_features(g: DGLGraph, feature_names: Any) -> None:
    _gather_now(g, g._side_places(DST), feature_names)


def set_edge_lazy_features(g: DGLGraph, feature_names: Any) -> None:
    _gather_now(g, g._places(EDGE), feature_names)


class Sampler:
    output_device: Any = None

    def sample(self, g: DGLGraph, indices: Any) -> Any:
        raise NotImplementedError(f"{type(self).__name__} must define sample")


class BlockSampler(Sampler):
    """`sample_blocks` gives the input nodes, the seeds, and the blocks."""

    def __init__(
        self,
        prefetch_node_feats: Any = None,
        prefetch_labels: Any = None,
        prefetch_edge_feats: Any = None,
        output_device: Any = None,
    ) -> None:
        self.prefetch_node_feats, self.prefetch_labels = prefetch_node_feats, prefetch_labels
        self.prefetch_edge_feats, self.output_device = prefetch_edge_feats, output_device

    def sample_blocks(self, g: DGLGraph, seed_nodes: Any, exclude_eids: Any = None) -> Any:
        raise NotImplementedError(f"{type(self).__name__} must define sample_blocks")

    def assign_lazy_features(self, result: Any) -> Any:
        blocks = result[-1]
        set_src_lazy_features(blocks[0], self.prefetch_node_feats)
        set_dst_lazy_features(blocks[-1], self.prefetch_labels)
        for block in blocks:
            set_edge_lazy_features(block, self.prefetch_edge_feats)
        return result

    def sample(self, g: DGLGraph, seed_nodes: Any, exclude_eids: Any = None) -> Any:
        return self.assign_lazy_features(
            self.sample_blocks(g, seed_nodes, exclude_eids=exclude_eids)
        )


def _reverses(g: DGLGraph, place: Place, twins: Tensor, ids: Tensor) -> Tensor:
    """One that the graph lacks cannot be drawn, and DGL lets it pass."""
    found = twins.to(ids.device)[ids].to(ids)
    if (absent := found >= g._count(place)).any():
        dgl_warning(f"reverse_eids names edges beyond the graph's {g._count(place)}")
    return found[~absent]


def find_exclude_eids(
    g: DGLGraph,
    seed_edges: Any,
    exclude: Any,
    reverse_eids: Any = None,
    reverse_etypes: Any = None,
    output_device: Any = None,
) -> Any:
    """`exclude` is None, ids, a function of the seeds, "self", "reverse_id" or "reverse_types"."""
    if not isinstance(exclude, str):
        return exclude(seed_edges) if callable(exclude) else exclude
    if exclude == "self":
        return seed_edges
    seeds = g._by_place(seed_edges, EDGE)
    found = dict(seeds)
    if exclude == "reverse_id" and reverse_eids is not None:
        twins = g._by_place(reverse_eids, EDGE)
        found = {
            at: torch.cat([ids, _reverses(g, at, twins[at], ids)]) for at, ids in seeds.items()
        }
    elif exclude == "reverse_types" and reverse_etypes is not None:
        for place, other in g._by_place(reverse_etypes, EDGE).items():
            if place in seeds:
                twin = g._edge_place(other)
                found[twin] = torch.cat([found.get(twin, seeds[place][:0]), seeds[place]])
    else:
        raise DGLError(
            "exclude must be 'self', 'reverse_id' with reverse_eids, or 'reverse_types' with "
            f"reverse_etypes, got {exclude!r}"
        )
    if isinstance(seed_edges, Mapping):
        return {g._name(place): ids for place, ids in found.items()}
    return found[EDGE, 0]


@dataclass(eq=False, repr=False)
class SpotTarget:
    """As an `exclude`: only edges with an end of low in-degree (Zhu et al., 2024)."""

    g: DGLGraph
    exclude: Any
    degree_threshold: int = 10
    reverse_eids: Any = None
    reverse_etypes: Any = None

    def __call__(self, seed_edges: Tensor) -> Any:
        lowest = torch.minimum(*map(self.g.in_degrees, self.g.find_edges(seed_edges)))
        chosen = seed_edges[lowest < self.degree_threshold]
        return find_exclude_eids(
            self.g, chosen, self.exclude, self.reverse_eids, self.reverse_etypes
        )


@dataclass(eq=False, repr=False)
class EdgePredictionSampler(Sampler):
    """Gives the input nodes, the seed edges as a graph, any negative ones, and the blocks."""

    sampler: Any
    exclude: Any = None
    reverse_eids: Any = None
    reverse_etypes: Any = None
    negative_sampler: Any = None
    prefetch_labels: Any = None

    def sample(self, g: DGLGraph, seed_edges: Any) -> Any:
        if isinstance(seed_edges, Mapping):
            seed_edges = {g.to_canonical_etype(etype): ids for etype, ids in seed_edges.items()}
        pairs = [edge_subgraph(g, seed_edges, relabel_nodes=False)]
        if self.negative_sampler is not None:
            drawn, none = (
                g._by_place(self.negative_sampler(g, seed_edges), EDGE),
                torch.empty(0, dtype=g.idtype),
            )
            pairs.append(
                DGLGraph._of(
                    g._rebuilt({at[1]: drawn.get(at, (none, none)) for at in g._places(EDGE)})
                )
            )
        pairs = compact_graphs(pairs)
        hidden = find_exclude_eids(
            g, seed_edges, self.exclude, self.reverse_eids, self.reverse_etypes
        )
        inputs, _, blocks = self.sampler.sample(g, pairs[0].ndata[NID], hidden)
        device = getattr(self.sampler, "output_device", None)
        return inputs, *(graph.to(device) for graph in pairs), blocks


as_edge_prediction_sampler = EdgePredictionSampler
