"""Readouts: one row for each graph of a batch."""

from typing import Any

import torch
from torch import Tensor, nn

from edgewise import nn as _layers
from edgewise.compat.dgl._graph import DGLGraph
from edgewise.compat.dgl.base import _as_dgl_error
from edgewise.compat.dgl.nn.conv import with_parts
from edgewise.compat.dgl.ops import segment_reduce, segment_softmax
from edgewise.compat.dgl.readout import broadcast_nodes, topk_nodes


class _OnDGLBatch(nn.Module):
    """Goes before an `ew.nn` readout."""

    def forward(self, graph: Any, *args: Any, **kwargs: Any) -> Any:
        with _as_dgl_error:
            return super().forward(with_parts(graph), *args, **kwargs)


class SumPooling(_OnDGLBatch, _layers.SumPooling):
    pass


class AvgPooling(_OnDGLBatch, _layers.AvgPooling):
    pass


class MaxPooling(_OnDGLBatch, _layers.MaxPooling):
    pass


class WeightAndSum(_OnDGLBatch, _layers.WeightAndSum):
    def forward(self, g: Any, feats: Tensor) -> Any:
        """This one readout calls its graph `g`."""
        return super().forward(g, feats)


class GlobalAttentionPooling(_OnDGLBatch, _layers.GlobalAttentionPooling):
    pass


class SortPooling(nn.Module):
    """Sorts each row, and gives a graph's `k` rows that end the highest (Zhang et al., 2018)."""

    def __init__(self, k: int) -> None:
        super().__init__()
        self.k = k

    def forward(self, graph: DGLGraph, feat: Tensor) -> Tensor:
        graph = graph.clone()
        graph.ndata["sorted"] = feat.sort(-1).values
        return topk_nodes(graph, "sorted", self.k, sortby=-1)[0].flatten(1)


class Set2Set(nn.Module):
    """An LSTM's query attends to a graph's nodes, `n_iters` times over (Vinyals et al., 2016)."""

    def __init__(self, input_dim: int, n_iters: int, n_layers: int) -> None:
        super().__init__()
        self.input_dim, self.output_dim = input_dim, 2 * input_dim
        self.n_iters, self.n_layers = n_iters, n_layers
        self.lstm = nn.LSTM(2 * input_dim, input_dim, n_layers)
        self.reset_parameters()

    def reset_parameters(self) -> None:
        self.lstm.reset_parameters()

    def forward(self, graph: DGLGraph, feat: Tensor) -> Tensor:
        sizes, state = graph.batch_num_nodes(), None
        summary = feat.new_zeros(len(sizes), self.output_dim)
        for _ in range(self.n_iters):
            (query,), state = self.lstm(summary[None], state)
            scores = torch.linalg.vecdot(feat, broadcast_nodes(graph, query))
            read = segment_reduce(sizes, feat * segment_softmax(sizes, scores)[:, None])
            summary = torch.cat([query, read], 1)
        return summary
