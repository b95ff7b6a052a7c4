"""Layers. `dgl.nn.pytorch` is this module too."""

import sys

from edgewise.compat.dgl.nn import conv, factory, functional, glob, hetero, utils
from edgewise.compat.dgl.nn.conv import (
    AGNNConv,
    APPNPConv,
    AtomicConv,
    CFConv,
    ChebConv,
    DotGatConv,
    EdgeConv,
    EdgeGATConv,
    EdgeWeightNorm,
    EGATConv,
    EGNNConv,
    GATConv,
    GatedGCNConv,
    GatedGraphConv,
    GATv2Conv,
    GCN2Conv,
    GINConv,
    GINEConv,
    GMMConv,
    GraphConv,
    HGTConv,
    LabelPropagation,
    NNConv,
    PNAConv,
    RelGraphConv,
    SAGEConv,
    SGConv,
    TAGConv,
)
from edgewise.compat.dgl.nn.factory import KNNGraph, RadiusGraph, SegmentedKNNGraph
from edgewise.compat.dgl.nn.functional import edge_softmax
from edgewise.compat.dgl.nn.glob import (
    AvgPooling,
    GlobalAttentionPooling,
    MaxPooling,
    Set2Set,
    SortPooling,
    SumPooling,
    WeightAndSum,
)
from edgewise.compat.dgl.nn.hetero import HeteroEmbedding, HeteroGraphConv, HeteroLinear
from edgewise.compat.dgl.nn.utils import (
    EdgePredictor,
    Identity,
    JumpingKnowledge,
    Sequential,
    WeightBasis,
)
from edgewise.compat.dgl.transforms import (
    knn_graph,
    pairwise_squared_distance,
    radius_graph,
    segmented_knn_graph,
)
from edgewise.compat.dgl.utils import expand_as_pair
from edgewise.nn import TypedLinear

__all__ = [
    "AGNNConv",
    "APPNPConv",
    "AtomicConv",
    "AvgPooling",
    "CFConv",
    "ChebConv",
    "DotGatConv",
    "EGATConv",
    "EGNNConv",
    "EdgeConv",
    "EdgeGATConv",
    "EdgePredictor",
    "EdgeWeightNorm",
    "GATConv",
    "GATv2Conv",
    "GCN2Conv",
    "GINConv",
    "GINEConv",
    "GMMConv",
    "GatedGCNConv",
    "GatedGraphConv",
    "GlobalAttentionPooling",
    "GraphConv",
    "HGTConv",
    "HeteroEmbedding",
    "HeteroGraphConv",
    "HeteroLinear",
    "Identity",
    "JumpingKnowledge",
    "KNNGraph",
    "LabelPropagation",
    "MaxPooling",
    "NNConv",
    "PNAConv",
    "RadiusGraph",
    "RelGraphConv",
    "SAGEConv",
    "SGConv",
    "SegmentedKNNGraph",
    "Sequential",
    "Set2Set",
    "SortPooling",
    "SumPooling",
    "TAGConv",
    "TypedLinear",
    "WeightAndSum",
    "WeightBasis",
    "conv",
    "edge_softmax",
    "expand_as_pair",
    "factory",
    "functional",
    "glob",
    "hetero",
    "knn_graph",
    "pairwise_squared_distance",
    "radius_graph",
    "segmented_knn_graph",
    "utils",
]

# DGL has a module for each framework, and within it one for each layer.
pytorch = linear = link = sys.modules[__name__]
softmax = functional
vars(conv).update(
    {name.lower(): conv for name in __all__ if name.endswith("Conv") and hasattr(conv, name)}
)
vars(utils)["LabelPropagation"] = LabelPropagation
