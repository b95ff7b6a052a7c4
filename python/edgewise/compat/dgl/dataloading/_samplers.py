"""Samplers of blocks and of subgraphs."""

from collections.abc import Sequence
from typing import Any

import torch
from torch import Tensor

from edgewise._arrays import EDGE
from edgewise.compat import _names
from edgewise.compat.dgl import random
from edgewise.compat.dgl._compact import to_block
from edgewise.compat.dgl._graph import DGLGraph
from edgewise.compat.dgl.base import EID, NID, DGLError
from edgewise.compat.dgl.dataloading.base import BlockSampler, Sampler
from edgewise.compat.dgl.sampling.neighbor import Drawing, sample_labors
from edgewise.compat.dgl.sampling.randomwalks import random_walk
from edgewise.compat.dgl.subgraph import node_subgraph
from edgewise.compat.dgl.transforms._order import metis_partition_assignment


class NeighborSampler(BlockSampler):
    """`fanouts` has a number, or a dict by edge type, for each layer. The input layer is first."""

    def __init__(
        self,
        fanouts: Sequence[Any],
        edge_dir: str = "in",
        prob: str | None = None,
        mask: str | None = None,
        replace: bool = False,
        prefetch_node_feats: Any = None,
        prefetch_labels: Any = None,
        prefetch_edge_feats: Any = None,
        output_device: Any = None,
        fused: bool = True,
    ) -> None:
        super().__init__(prefetch_node_feats, prefetch_labels, prefetch_edge_feats, output_device)
        if prob is not None and mask is not None:
            raise ValueError("give prob or mask, but not both: multiply them into one feature")
        self.fanouts, self.edge_dir, self.prob, self.replace = (
            fanouts,
            edge_dir,
            prob or mask,
            replace,
        )

    def sample_blocks(self, g: DGLGraph, seed_nodes: Any, exclude_eids: Any = None) -> Any:
        drawing = Drawing(g, self.fanouts, self.edge_dir, self.prob, self.replace)
        blocks = [
            block.to(self.output_device) for block in drawing.blocks(seed_nodes, exclude_eids)
        ]
        return blocks[0].srcdata[NID], seed_nodes, blocks


MultiLayerNeighborSampler = NeighborSampler


class MultiLayerFullNeighborSampler(NeighborSampler):
    def __init__(self, num_layers: int, **kwargs: Any) -> None:
        super().__init__([-1] * num_layers, **kwargs)


class LaborSampler(BlockSampler):
    """Blocks by `sample_labors`. With `layer_dependency`, all layers share the random numbers."""

    def __init__(
        self,
        fanouts: Sequence[Any],
        edge_dir: str = "in",
        prob: str | None = None,
        importance_sampling: int = 0,
        layer_dependency: bool = False,
        batch_dependency: int = 1,
        **kwargs: Any,
    ) -> None:
        super().__init__(**kwargs)
        if prob is not None or importance_sampling or batch_dependency != 1:
            raise _names.not_covered("LABOR with weights, importance sampling or dependent batches")
        self.fanouts, self.edge_dir, self.layer_dependency = fanouts, edge_dir, layer_dependency

    def sample_blocks(self, g: DGLGraph, seed_nodes: Any, exclude_eids: Any = None) -> Any:
        nodes, blocks, seed = seed_nodes, [], random._next_seed() if self.layer_dependency else None
        for fanout in reversed(self.fanouts):
            options = {"random_seed": seed, "exclude_edges": exclude_eids}
            frontier = sample_labors(g, nodes, fanout, self.edge_dir, **options)[0]
            blocks.append(to_block(frontier, nodes))
            blocks[-1].edata[EID], nodes = frontier.edata[EID], blocks[-1].srcdata[NID]
        return nodes, seed_nodes, [block.to(self.output_device) for block in reversed(blocks)]


class ShaDowKHopSampler(Sampler):
    """The subgraph among the nodes that neighbour sampling reaches (Zeng et al., 2021)."""

    def __init__(
        self,
        fanouts: Sequence[Any],
        replace: bool = False,
        prob: str | None = None,
        prefetch_node_feats: Any = None,
        prefetch_edge_feats: Any = None,
        output_device: Any = None,
    ) -> None:
        self.fanouts, self.replace, self.prob = fanouts, replace, prob
        self.output_device = output_device

    def sample(self, g: DGLGraph, seed_nodes: Any, exclude_eids: Any = None) -> Any:
        drawing = Drawing(g, self.fanouts, "in", self.prob, self.replace)
        nodes = drawing.blocks(seed_nodes, exclude_eids)[0].srcdata[NID]
        part = node_subgraph(g, nodes)
        for place, ids in () if exclude_eids is None else g._by_place(exclude_eids, EDGE).items():
            hidden = torch.isin(part._frames[place][EID], torch.as_tensor(ids).to(g.device))
            part.remove_edges(hidden.nonzero().flatten(), g._name(place))
        return nodes, seed_nodes, part.to(self.output_device)


class SAINTSampler(Sampler):
    """GraphSAINT's subgraphs (Zeng et al., 2020), of `budget` draws of a "node" or an "edge", or
    for "walk" of (walks, length). The indices that it is given only count the batches."""

    def __init__(
        self,
        mode: str,
        budget: Any,
        cache: bool = True,
        prefetch_ndata: Any = None,
        prefetch_edata: Any = None,
        output_device: Any = "cpu",
    ) -> None:
        if mode not in ("node", "edge", "walk"):
            raise DGLError(f"mode must be 'node', 'edge' or 'walk', got {mode!r}")
        self.mode, self.budget, self.cache, self.output_device = mode, budget, cache, output_device
        self._totals: Tensor | None = None

    def _picks(self, g: DGLGraph) -> Tensor:
        if (totals := self._totals) is None:
            chances = g.out_degrees().clamp(min=1).double()
            if self.mode == "edge":
                src, dst = g.edges()
                chances = 1 / chances[src] + 1 / g.in_degrees()[dst].double()
            totals = chances.cumsum(0)
            self._totals = totals if self.cache else None
        points = random.choice(2**53, self.budget).to(totals) / 2**53 * totals[-1]
        return torch.searchsorted(totals, points)

    def sample(self, g: DGLGraph, indices: Any) -> DGLGraph:
        if self.mode == "walk":
            nodes = random_walk(
                g, random.choice(g.num_nodes(), self.budget[0]), length=self.budget[1]
            )[0]
        else:
            nodes = (
                self._picks(g) if self.mode == "node" else torch.cat(g.find_edges(self._picks(g)))
            )
        return node_subgraph(g, torch.unique(nodes[nodes >= 0]), output_device=self.output_device)


class ClusterGCNSampler(Sampler):
    """The subgraph of some of METIS's `k` parts (Chiang et al., 2019). No file is cached."""

    def __init__(
        self,
        g: DGLGraph,
        k: int,
        cache_path: Any = None,
        balance_ntypes: Any = None,
        balance_edges: bool = False,
        mode: str = "k-way",
        prefetch_ndata: Any = None,
        prefetch_edata: Any = None,
        output_device: Any = None,
    ) -> None:
        parts = metis_partition_assignment(g, k, balance_ntypes, balance_edges, mode)
        self.partition_node_ids, self.output_device = parts.argsort(stable=True), output_device
        self.partition_offset = torch.nn.functional.pad(
            parts.bincount(minlength=k).cumsum(0), (1, 0)
        )

    def sample(self, g: DGLGraph, partition_ids: Tensor) -> DGLGraph:
        bounds = self.partition_offset.tolist()
        nodes = [
            self.partition_node_ids[bounds[at] : bounds[at + 1]] for at in partition_ids.tolist()
        ]
        return node_subgraph(g, torch.cat(nodes), output_device=self.output_device)
