"""Mini-batches: of one graph's nodes or edges, or of whole graphs."""

from edgewise.compat.dgl.dataloading import negative_sampler
from edgewise.compat.dgl.dataloading._graphs import GraphCollator, GraphDataLoader
from edgewise.compat.dgl.dataloading._samplers import (
    ClusterGCNSampler,
    LaborSampler,
    MultiLayerFullNeighborSampler,
    MultiLayerNeighborSampler,
    NeighborSampler,
    SAINTSampler,
    ShaDowKHopSampler,
)
from edgewise.compat.dgl.dataloading.base import (
    BlockSampler,
    EdgePredictionSampler,
    Sampler,
    SpotTarget,
    as_edge_prediction_sampler,
    find_exclude_eids,
    set_dst_lazy_features,
    set_edge_lazy_features,
    set_node_lazy_features,
    set_src_lazy_features,
)
from edgewise.compat.dgl.dataloading.dataloader import DataLoader

__all__ = [
    "BlockSampler",
    "ClusterGCNSampler",
    "DataLoader",
    "EdgePredictionSampler",
    "GraphCollator",
    "GraphDataLoader",
    "LaborSampler",
    "MultiLayerFullNeighborSampler",
    "MultiLayerNeighborSampler",
    "NeighborSampler",
    "SAINTSampler",
    "Sampler",
    "ShaDowKHopSampler",
    "SpotTarget",
    "as_edge_prediction_sampler",
    "find_exclude_eids",
    "negative_sampler",
    "set_dst_lazy_features",
    "set_edge_lazy_features",
    "set_node_lazy_features",
    "set_src_lazy_features",
]
