"""Attention by the cosine, and attention that edge features take part in."""

from typing import Any

import torch
from torch import Tensor, nn

from edgewise import ops
from edgewise.fusion._aggregate import aggregate_if_large
from edgewise.graph import Graph
from edgewise.nn._attention import _GraphAttention
from edgewise.nn._layer import (
    Activation,
    Features,
    NeedsInEdges,
    Sizes,
    add_scalar,
    feature_pair,
    size_pair,
    xavier_normal,
)
from edgewise.ops._operands import per_row, promoted


class AGNNConv(NeedsInEdges):
    """Attention by the cosine of an edge's ends (Thekumparampil et al., 2018).

    A destination `v` sums `x[u]` over its in-edges. The weights are the softmax of
    `beta * cos(x[u], x[v])` over those edges.

    Args:
        init_beta: The first value of `beta`.
        learn_beta: Whether `beta` is learnt. It is in the state dict either way.
        allow_zero_in_degree: Whether to accept a graph in which a node has no in-edge. Such a node
            gets no message, so by default `forward` raises `ValueError`.

    Examples:
        >>> g = ew.Graph([0, 1, 2, 0], [1, 2, 0, 2])
        >>> ew.nn.AGNNConv()(g, torch.randn(3, 8)).shape
        torch.Size([3, 8])
    """

    beta: Tensor

    def __init__(
        self, init_beta: float = 1.0, learn_beta: bool = True, allow_zero_in_degree: bool = False
    ) -> None:
        super().__init__(allow_zero_in_degree)
        add_scalar(self, "beta", init_beta, learnt=learn_beta)

    def forward(self, graph: Graph, feat: Features) -> Tensor:
        """Attends over each destination's in-edges.

        Args:
            graph: The graph to pass messages on. It may be bipartite.
            feat: The sources' features, `[sources, width]`. Or a pair of the sources' and the
                destinations' features. Given one tensor, a bipartite graph's destinations are taken
                to be its first sources. Both sides have the same width.

        Returns:
            The destinations' new features, `[destinations, width]`.
        """
        self._check_in_edges(graph)
        src = feature_pair(graph, feat)[0]
        key, query = feature_pair(graph, feat, lambda x: nn.functional.normalize(x, dim=-1))
        rows = [x[:, None].flatten(1, -2) for x in promoted((query * self.beta, key, src))]
        out: Tensor = ops.dot_attention(graph, rows[0], rows[1], rows[2], scale=1)
        return out.view(graph.num_dst, *src.shape[1:])


class EGATConv(NeedsInEdges):
    """Attention on new edge features, which it returns too (Kamiński et al., 2022).

    An edge with the features `f[e]` gets `new = leaky_relu(A x[u] + B x[v] + C f[e] + bias)`. In
    each head, a destination sums `W x[u]` over its in-edges, weighted by the softmax of
    `attn . new`. The layer refuses a graph in which a node has no in-edge, unless you call
    `set_allow_zero_in_degree(True)`.

    Args:
        in_node_feats: The width of a node's input features, or a pair of the sources' and the
            destinations' widths.
        in_edge_feats: The width of an edge's input features.
        out_node_feats: The width of a node's output in each head.
        out_edge_feats: The width of an edge's output in each head.
        num_heads: The number of attention heads.
        bias: Whether the new edge features have a learnt bias. The nodes' output has none.

    Examples:
        >>> g = ew.Graph([0, 1, 2, 0], [1, 2, 0, 2])
        >>> layer = ew.nn.EGATConv(8, 5, 16, 6, num_heads=2)
        >>> nodes, edges = layer(g, torch.randn(3, 8), torch.randn(4, 5))
        >>> nodes.shape, edges.shape
        (torch.Size([3, 2, 16]), torch.Size([4, 2, 6]))
    """

    def __init__(
        self,
        in_node_feats: Sizes,
        in_edge_feats: int,
        out_node_feats: int,
        out_edge_feats: int,
        num_heads: int,
        bias: bool = True,
    ) -> None:
        super().__init__(allow_zero_in_degree=False)
        in_src, in_dst = size_pair(in_node_feats)
        self.fc_node_src = nn.Linear(in_src, num_heads * out_node_feats, bias=False)
        self.fc_ni, self.fc_nj, self.fc_fij = (
            nn.Linear(size, num_heads * out_edge_feats, bias=False)
            for size in (in_src, in_dst, in_edge_feats)
        )
        self.attn = nn.Parameter(torch.empty(1, num_heads, out_edge_feats))
        self.bias = nn.Parameter(torch.empty(num_heads * out_edge_feats)) if bias else None
        self.reset_parameters()

    def reset_parameters(self) -> None:
        """Draws the matrices and `attn` afresh (Xavier normal), and zeroes the bias."""
        xavier_normal(*(p for p in self.parameters() if p is not self.bias))
        if self.bias is not None:
            nn.init.zeros_(self.bias)

    def forward(
        self,
        graph: Graph,
        nfeats: Features,
        efeats: Tensor,
        edge_weight: Tensor | None = None,
        get_attention: bool = False,
    ) -> Any:
        """Computes the edges' new features, and attends by them.

        Args:
            graph: The graph to pass messages on. It may be bipartite.
            nfeats: The sources' features, `[sources, in_node_feats]`. Or a pair of the sources' and
                the destinations' features. Given one tensor, a bipartite graph's destinations are
                taken to be its first sources.
            efeats: The edges' features, `[edges, in_edge_feats]`.
            edge_weight: A factor for each edge, `[edges]`. It multiplies the attention weights
                after the softmax. `None` leaves them as they are.
            get_attention: Whether to return the attention weights too.

        Returns:
            A pair of the destinations' new features, `[destinations, num_heads, out_node_feats]`,
                and the edges', `[edges, num_heads, out_edge_feats]`. With `get_attention`, the
                weights come third, `[edges, num_heads, 1]`. They include `edge_weight`.
        """
        self._check_in_edges(graph)
        (src, dst), heads = feature_pair(graph, nfeats), (self.attn.shape[1], -1)
        by_dst = self.fc_nj(dst) if self.bias is None else self.fc_nj(dst) + self.bias
        joint = ops.u_add_v(graph, self.fc_ni(src), by_dst) + self.fc_fij(efeats)
        edges = torch.unflatten(nn.functional.leaky_relu(joint), 1, heads)
        weights = ops.edge_softmax(graph, (edges * self.attn).sum(-1, keepdim=True))
        if edge_weight is not None:
            weights = weights * per_row(edge_weight, weights)
        nodes = ops.u_mul_e_sum(graph, torch.unflatten(self.fc_node_src(src), 1, heads), weights)
        return (nodes, edges, weights) if get_attention else (nodes, edges)


class EdgeGATConv(_GraphAttention):
    """`GATConv` with edge features in the logits and the messages (Monninger et al., 2023).

    In each head, a destination `v` sums `W x[u] + W_e f[e]` over its in-edges, where `f` has the
    edges' features. The weights are the softmax of
    `leaky_relu(attn_l . W x[u] + attn_r . W x[v] + attn_edge . W_e f[e])` over those edges.

    Args:
        in_feats: The width of a node's input features, or a pair of the sources' and the
            destinations' widths. With a pair, each side has its own `W`.
        edge_feats: The width of an edge's features.
        out_feats: The width of each head's output.
        num_heads: The number of attention heads.
        feat_drop: The dropout rate of the nodes' input features.
        attn_drop: The dropout rate of the attention weights.
        negative_slope: The slope of the leaky ReLU below 0.
        residual: Whether to add a linear map of each destination's input to its output.
        activation: A function to apply to the output. `None` applies none.
        allow_zero_in_degree: Whether to accept a graph in which a node has no in-edge. Such a node
            gets no message, so by default `forward` raises `ValueError`.
        bias: Whether to add a learnt bias to the output.

    Examples:
        >>> g = ew.Graph([0, 1, 2, 0], [1, 2, 0, 2])
        >>> layer = ew.nn.EdgeGATConv(8, 5, 16, num_heads=2)
        >>> layer(g, torch.randn(3, 8), torch.randn(4, 5)).shape
        torch.Size([3, 2, 16])
    """

    def __init__(
        self,
        in_feats: Sizes,
        edge_feats: int,
        out_feats: int,
        num_heads: int,
        feat_drop: float = 0.0,
        attn_drop: float = 0.0,
        negative_slope: float = 0.2,
        residual: bool = True,
        activation: Activation = None,
        allow_zero_in_degree: bool = False,
        bias: bool = True,
    ) -> None:
        super().__init__(in_feats, out_feats, num_heads, allow_zero_in_degree)
        self._add_projections(in_feats)
        self.attn_l, self.attn_r = (
            nn.Parameter(torch.empty(1, num_heads, out_feats)) for _ in "lr"
        )
        self._add_common((feat_drop, attn_drop), negative_slope, residual=False, bias=False)
        self.bias = nn.Parameter(torch.empty(num_heads * out_feats)) if bias else None
        if residual:
            self.res_fc = self._projection(self._in_dst_feats)
        self.fc_edge = self._projection(edge_feats)
        self.attn_edge = nn.Parameter(torch.empty(1, num_heads, out_feats))
        self.activation = activation
        self.reset_parameters()

    def forward(
        self, graph: Graph, feat: Features, edge_feat: Tensor, get_attention: bool = False
    ) -> Any:
        """Attends over each destination's in-edges.

        Args:
            graph: The graph to pass messages on. It may be bipartite.
            feat: The sources' features, `[sources, in_feats]`. Or a pair of the sources' and the
                destinations' features. Given one tensor, a bipartite graph's destinations are taken
                to be its first sources.
            edge_feat: The edges' features, `[edges, edge_feats]`.
            get_attention: Whether to return the attention weights too.

        Returns:
            The destinations' new features, `[destinations, num_heads, out_feats]`. With
                `get_attention`, a pair of these and the attention weights, `[edges, num_heads, 1]`.
                The weights are those after dropout.
        """
        self._check_in_edges(graph)
        src, dst = feature_pair(graph, feat, self.feat_drop)
        value, x_dst = self._project(graph, feat, src, dst)
        carried = self._by_head(self.fc_edge(edge_feat))
        el, er, ee = (
            (rows * attn).sum(-1, keepdim=True)
            for rows, attn in (
                (value, self.attn_l),
                (x_dst, self.attn_r),
                (carried, self.attn_edge),
            )
        )
        out, weights = self._by_steps(
            graph, self.leaky_relu(ops.u_add_v(graph, el, er) + ee), value
        )
        out = out + aggregate_if_large(graph, lambda e: e[0] * e[1], value, edge=(carried, weights))
        out = out if self.bias is None else out + self._by_head(self.bias)
        return self._finish(out, dst, weights if get_attention else None)
