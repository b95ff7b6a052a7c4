"""Layers. `dgl.nn.pytorch` is this module too."""

import sys

from edgewise.compat.dgl.nn import conv, functional, glob, hetero, utils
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
    "LabelPropagation",
    "MaxPooling",
    "NNConv",
    "PNAConv",
    "RelGraphConv",
    "SAGEConv",
    "SGConv",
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
    "functional",
    "glob",
    "hetero",
    "utils",
]

# DGL has a module for each framework, and within it one for each layer.
pytorch = linear = link = sys.modules[__name__]
softmax = functional
vars(conv).update(
    {name.lower(): conv for name in __all__ if name.endswith("Conv") and hasattr(conv, name)}
)
vars(utils)["LabelPropagation"] = LabelPropagation
