"""Layers. `dgl.nn.pytorch` is this module too."""

import sys

from torch.nn import Identity

from edgewise.compat.dgl.nn import conv, functional, glob
from edgewise.compat.dgl.nn.conv import (
    AtomicConv,
    CFConv,
    DotGatConv,
    GATConv,
    GATv2Conv,
    GINConv,
    GraphConv,
    NNConv,
    SAGEConv,
)
from edgewise.compat.dgl.nn.functional import edge_softmax
from edgewise.compat.dgl.nn.glob import (
    AvgPooling,
    GlobalAttentionPooling,
    MaxPooling,
    Set2Set,
    SumPooling,
    WeightAndSum,
)

__all__ = [
    "AtomicConv",
    "AvgPooling",
    "CFConv",
    "DotGatConv",
    "GATConv",
    "GATv2Conv",
    "GINConv",
    "GlobalAttentionPooling",
    "GraphConv",
    "Identity",
    "MaxPooling",
    "NNConv",
    "SAGEConv",
    "Set2Set",
    "SumPooling",
    "WeightAndSum",
    "conv",
    "edge_softmax",
    "functional",
    "glob",
]

# DGL has a module for each framework, and within it one for each layer.
pytorch = utils = sys.modules[__name__]
softmax = functional
conv.atomicconv = conv.cfconv = conv.dotgatconv = conv.gatconv = conv.gatv2conv = conv  # type: ignore[attr-defined]
conv.ginconv = conv.graphconv = conv.nnconv = conv.sageconv = conv  # type: ignore[attr-defined]
