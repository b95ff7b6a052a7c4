"""Readouts: one row for each graph of a batch, from its nodes' rows."""

from typing import Any

from torch import Tensor, nn

from edgewise import ops
from edgewise.graph import Graph, expect_graph


def _lengths(graph: Graph, feat: Tensor) -> Tensor:
    expect_graph(graph)
    return graph.batch_num_nodes().to(feat.device)


class SumPooling(nn.Module):
    """A readout that sums the nodes' rows in each graph of a batch.

    Examples:
        >>> g = ew.batch([ew.Graph([0, 1], [1, 0]), ew.Graph([0, 1], [2, 2])])
        >>> ew.nn.SumPooling()(g, torch.arange(5.0))
        tensor([1., 9.])
    """

    def forward(self, graph: Graph, feat: Tensor) -> Tensor:
        """Sums each graph's rows.

        Args:
            graph: A batch of graphs. Any other graph counts as a batch of one.
            feat: The nodes' features, `[nodes, ...]`.

        Returns:
            A row for each graph, `[graphs, ...]`. A graph with no nodes gets zeros.
        """
        return ops.segment_reduce(_lengths(graph, feat), feat, "sum")


class AvgPooling(nn.Module):
    """A readout that takes the mean of the nodes' rows in each graph of a batch.

    Examples:
        >>> g = ew.batch([ew.Graph([0, 1], [1, 0]), ew.Graph([0, 1], [2, 2])])
        >>> ew.nn.AvgPooling()(g, torch.arange(5.0))
        tensor([0.5000, 3.0000])
    """

    def forward(self, graph: Graph, feat: Tensor) -> Tensor:
        """Takes the mean of each graph's rows.

        Args:
            graph: A batch of graphs. Any other graph counts as a batch of one.
            feat: The nodes' features, `[nodes, ...]`.

        Returns:
            A row for each graph, `[graphs, ...]`. A graph with no nodes gets zeros.
        """
        return ops.segment_reduce(_lengths(graph, feat), feat, "mean")


class MaxPooling(nn.Module):
    """A readout that takes each feature's maximum over the nodes in each graph of a batch.

    Examples:
        >>> g = ew.batch([ew.Graph([0, 1], [1, 0]), ew.Graph([0, 1], [2, 2])])
        >>> ew.nn.MaxPooling()(g, torch.arange(5.0))
        tensor([1., 4.])
    """

    def forward(self, graph: Graph, feat: Tensor) -> Tensor:
        """Takes the maximum of each graph's rows, element by element.

        Args:
            graph: A batch of graphs. Any other graph counts as a batch of one.
            feat: The nodes' features, `[nodes, ...]`.

        Returns:
            A row for each graph, `[graphs, ...]`. A graph with no nodes gets zeros.
        """
        return ops.segment_reduce(_lengths(graph, feat), feat, "max")


class WeightAndSum(nn.Module):
    """A readout that sums each graph's rows, each times a learnt weight between 0 and 1.

    A node's weight is the sigmoid of a linear map of its row.

    Args:
        in_feats: The width of a node's input features.

    Examples:
        >>> g = ew.batch([ew.Graph([0, 1], [1, 0]), ew.Graph([0, 1], [2, 2])])
        >>> ew.nn.WeightAndSum(8)(g, torch.randn(5, 8)).shape
        torch.Size([2, 8])
    """

    def __init__(self, in_feats: int) -> None:
        super().__init__()
        self.in_feats = in_feats
        self.atom_weighting = nn.Sequential(nn.Linear(in_feats, 1), nn.Sigmoid())

    def forward(self, g: Graph, feats: Tensor) -> Tensor:
        """Takes the weighted sum of each graph's rows.

        Args:
            g: A batch of graphs. Any other graph counts as a batch of one.
            feats: The nodes' features, `[nodes, in_feats]`.

        Returns:
            A row for each graph, `[graphs, in_feats]`. A graph with no nodes gets zeros.
        """
        return ops.segment_reduce(_lengths(g, feats), feats * self.atom_weighting(feats))


class GlobalAttentionPooling(nn.Module):
    """A readout that attends over the nodes in each graph of a batch.

    It sums `feat_nn(row)`, weighted by the softmax of `gate_nn(row)` within each graph.

    Args:
        gate_nn: A module that gives each node's logit. It maps `[nodes, width]` to `[nodes, 1]`.
        feat_nn: A module that maps the rows before they are summed. `None` sums them as they are.

    Examples:
        >>> g = ew.batch([ew.Graph([0, 1], [1, 0]), ew.Graph([0, 1], [2, 2])])
        >>> readout = ew.nn.GlobalAttentionPooling(torch.nn.Linear(8, 1))
        >>> readout(g, torch.randn(5, 8)).shape
        torch.Size([2, 8])
    """

    def __init__(self, gate_nn: nn.Module, feat_nn: nn.Module | None = None) -> None:
        super().__init__()
        self.gate_nn, self.feat_nn = gate_nn, feat_nn

    def forward(self, graph: Graph, feat: Tensor, get_attention: bool = False) -> Any:
        """Takes the weighted sum of each graph's rows.

        Args:
            graph: A batch of graphs. Any other graph counts as a batch of one.
            feat: The nodes' features, `[nodes, width]`.
            get_attention: Whether to return the attention weights too.

        Returns:
            A row for each graph, `[graphs, width]`, or as wide as `feat_nn` makes it. A graph with
                no nodes gets zeros. With `get_attention`, a pair of these rows and the weights,
                `[nodes, 1]`.
        """
        gate, lengths = self.gate_nn(feat), _lengths(graph, feat)
        if gate.shape[-1] != 1:
            raise ValueError(f"gate_nn must give one number a node, got shape {list(gate.shape)}")
        weights = ops.segment_softmax(lengths, gate)
        out = ops.segment_reduce(
            lengths, weights * (feat if self.feat_nn is None else self.feat_nn(feat))
        )
        return (out, weights) if get_attention else out
