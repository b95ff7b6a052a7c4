"""Graph neural network layers and readouts, as PyTorch modules.

The layers have DGL's constructors and parameter names, so its checkpoints load. In the formulas,
`e` is an edge, `u` its source and `v` its destination, and `x` has the nodes' input features.
"""

from edgewise.nn._attention import DotGatConv, GATConv, GATv2Conv
from edgewise.nn._conv import GINConv, GraphConv, SAGEConv
from edgewise.nn._diffusion import (
    APPNPConv,
    ChebConv,
    EdgeWeightNorm,
    GCN2Conv,
    LabelPropagation,
    SGConv,
    TAGConv,
)
from edgewise.nn._edge_attention import AGNNConv, EdgeGATConv, EGATConv
from edgewise.nn._hetero import HeteroEmbedding, HeteroGraphConv, HeteroLinear
from edgewise.nn._messages import (
    EdgeConv,
    EGNNConv,
    GatedGCNConv,
    GatedGraphConv,
    GINEConv,
    GMMConv,
    PNAConv,
)
from edgewise.nn._readout import (
    AvgPooling,
    GlobalAttentionPooling,
    MaxPooling,
    SumPooling,
    WeightAndSum,
)
from edgewise.nn._relational import HGTConv, RelGraphConv, TypedLinear

__all__ = [
    "AGNNConv",
    "APPNPConv",
    "AvgPooling",
    "ChebConv",
    "DotGatConv",
    "EGATConv",
    "EGNNConv",
    "EdgeConv",
    "EdgeGATConv",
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
    "LabelPropagation",
    "MaxPooling",
    "PNAConv",
    "RelGraphConv",
    "SAGEConv",
    "SGConv",
    "SumPooling",
    "TAGConv",
    "TypedLinear",
    "WeightAndSum",
]
