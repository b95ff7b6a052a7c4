"""Layers with DGL's constructors and parameter names, so its checkpoints load."""

from edgewise.nn._attention import DotGatConv, GATConv, GATv2Conv
from edgewise.nn._conv import GINConv, GraphConv, SAGEConv
from edgewise.nn._readout import (
    AvgPooling,
    GlobalAttentionPooling,
    MaxPooling,
    SumPooling,
    WeightAndSum,
)

__all__ = [
    "AvgPooling",
    "DotGatConv",
    "GATConv",
    "GATv2Conv",
    "GINConv",
    "GlobalAttentionPooling",
    "GraphConv",
    "MaxPooling",
    "SAGEConv",
    "SumPooling",
    "WeightAndSum",
]
