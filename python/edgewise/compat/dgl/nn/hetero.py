"""Modules that hold another for each type."""

from typing import Any

from edgewise import nn as _layers
from edgewise.compat.dgl._graph import expect_graph
from edgewise.compat.dgl.base import _as_dgl_error
from edgewise.compat.dgl.nn.conv import GATConv, GraphConv, SAGEConv
from edgewise.typed import TypedGraph

HeteroEmbedding, HeteroLinear = _layers.HeteroEmbedding, _layers.HeteroLinear


class HeteroGraphConv(_layers.HeteroGraphConv):
    _stock = (GraphConv, SAGEConv, GATConv)

    def __init__(self, mods: Any, aggregate: Any = "sum") -> None:
        with _as_dgl_error:
            super().__init__(mods, aggregate)

    def _typed(self, g: Any) -> TypedGraph:
        return expect_graph(g)._typed
