"""Readouts: one row for each graph of a batch, from its nodes' rows."""

from typing import Any

from torch import Tensor, nn

from edgewise import ops
from edgewise.graph import Graph, expect_graph


def _lengths(graph: Graph, feat: Tensor) -> Tensor:
    expect_graph(graph)
    return graph.batch_num_nodes().to(feat.device)


class SumPooling(nn.Module):
    def forward(self, graph: Graph, feat: Tensor) -> Tensor:
        return ops.segment_reduce(_lengths(graph, feat), feat, "sum")


class AvgPooling(nn.Module):
    def forward(self, graph: Graph, feat: Tensor) -> Tensor:
        return ops.segment_reduce(_lengths(graph, feat), feat, "mean")


class MaxPooling(nn.Module):
    def forward(self, graph: Graph, feat: Tensor) -> Tensor:
        return ops.segment_reduce(_lengths(graph, feat), feat, "max")


class WeightAndSum(nn.Module):
    """The sum of the nodes' rows, each times a learnt weight between 0 and 1."""

    def __init__(self, in_feats: int) -> None:
        super().__init__()
        self.in_feats = in_feats
        self.atom_weighting = nn.Sequential(nn.Linear(in_feats, 1), nn.Sigmoid())

    def forward(self, g: Graph, feats: Tensor) -> Tensor:
        return ops.segment_reduce(_lengths(g, feats), feats * self.atom_weighting(feats))


class GlobalAttentionPooling(nn.Module):
    """The sum of `feat_nn(row)`, weighted by the softmax of `gate_nn(row)` within each graph."""

    def __init__(self, gate_nn: nn.Module, feat_nn: nn.Module | None = None) -> None:
        super().__init__()
        self.gate_nn, self.feat_nn = gate_nn, feat_nn

    def forward(self, graph: Graph, feat: Tensor, get_attention: bool = False) -> Any:
        gate, lengths = self.gate_nn(feat), _lengths(graph, feat)
        if gate.shape[-1] != 1:
            raise ValueError(f"gate_nn must give one number a node, got shape {list(gate.shape)}")
        weights = ops.segment_softmax(lengths, gate)
        out = ops.segment_reduce(
            lengths, weights * (feat if self.feat_nn is None else self.feat_nn(feat))
        )
        return (out, weights) if get_attention else out
