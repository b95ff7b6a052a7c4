"""Neighbours, walks and negative edges."""

from edgewise.compat.dgl.sampling.negative import global_uniform_negative_sampling
from edgewise.compat.dgl.sampling.neighbor import (
    sample_etype_neighbors,
    sample_labors,
    sample_neighbors,
    sample_neighbors_biased,
    sample_neighbors_fused,
    select_topk,
)
from edgewise.compat.dgl.sampling.randomwalks import (
    PinSAGESampler,
    RandomWalkNeighborSampler,
    node2vec_random_walk,
    pack_traces,
    random_walk,
)

__all__ = [
    "PinSAGESampler",
    "RandomWalkNeighborSampler",
    "global_uniform_negative_sampling",
    "node2vec_random_walk",
    "pack_traces",
    "random_walk",
    "sample_etype_neighbors",
    "sample_labors",
    "sample_neighbors",
    "sample_neighbors_biased",
    "sample_neighbors_fused",
    "select_topk",
]
