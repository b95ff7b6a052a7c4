"""Layers on the fused attention operators. Each returns [destinations, heads, out_feats], and with
`get_attention` also the weights, as [edges, heads, 1]."""

from typing import Any

import torch
from torch import Tensor, nn

from edgewise import ops
from edgewise.graph import Graph
from edgewise.nn._layer import (
    Activation,
    Features,
    NeedsInEdges,
    Sizes,
    destination_rows,
    feature_pair,
    size_pair,
)
from edgewise.nn._steps import add_bias, can_fold, folded_terms, project
from edgewise.nn._stock import is_stock
from edgewise.ops._operands import per_row


class _MultiHead(NeedsInEdges):
    def __init__(
        self, in_feats: Sizes, out_feats: int, num_heads: int, allow_zero_in_degree: bool
    ) -> None:
        super().__init__(allow_zero_in_degree)
        self._in_src_feats, self._in_dst_feats = size_pair(in_feats)
        self._out_feats, self._num_heads = out_feats, num_heads

    def _projection(self, in_feats: int, *, bias: bool = False) -> nn.Linear:
        return nn.Linear(in_feats, self._num_heads * self._out_feats, bias=bias)

    def _add_projections(self, in_feats: Sizes) -> None:
        if isinstance(in_feats, tuple):
            self.fc_src, self.fc_dst = self._projection(in_feats[0]), self._projection(in_feats[1])
        else:
            self.fc = self._projection(in_feats)

    def _projections(self) -> tuple[nn.Linear, nn.Linear]:
        return (self.fc, self.fc) if hasattr(self, "fc") else (self.fc_src, self.fc_dst)

    def _by_head(self, x: Tensor) -> Tensor:
        return x.reshape(*x.shape[:-1], self._num_heads, self._out_feats)

    def _project(
        self, graph: Graph, feat: Features, src: Tensor, dst: Tensor
    ) -> tuple[Tensor, Tensor]:
        fc_src, fc_dst = self._projections()
        x_src = self._by_head(project(fc_src, src))
        if fc_src is fc_dst and not isinstance(feat, tuple):
            return x_src, destination_rows(graph, x_src)
        return x_src, self._by_head(project(fc_dst, dst))


class _GraphAttention(_MultiHead):
    """What GAT and GATv2 have in common."""

    res_fc: nn.Module | None
    activation: Activation

    def _add_common(
        self, drops: tuple[float, float], slope: float, residual: bool, bias: bool
    ) -> None:
        self.feat_drop, self.attn_drop = nn.Dropout(drops[0]), nn.Dropout(drops[1])
        self.leaky_relu = nn.LeakyReLU(slope)
        if not residual:
            self.res_fc = None
        elif self._in_dst_feats == self._num_heads * self._out_feats:
            self.res_fc = nn.Identity()
        else:
            self.res_fc = self._projection(self._in_dst_feats, bias=bias)

    def reset_parameters(self) -> None:
        """Draws the projections and attention vectors afresh (Xavier normal), and zeroes biases."""
        for name, parameter in self.named_parameters():
            if name.endswith("bias") and name.startswith(("bias", "fc", "res_fc")):
                nn.init.zeros_(parameter)
            elif name.startswith(("attn", "fc", "res_fc")):
                nn.init.xavier_normal_(parameter, nn.init.calculate_gain("relu"))

    def _fused_options(self) -> dict[str, Any] | None:
        """None if `leaky_relu` or `attn_drop` has to be called, for it is hooked or replaced."""
        drop = self.attn_drop
        if not is_stock(self.leaky_relu, nn.LeakyReLU) or not (
            is_stock(drop, nn.Dropout) or is_stock(drop, nn.Identity)
        ):
            return None
        rate = getattr(drop, "p", 0.0) if drop.training else 0.0
        return {"negative_slope": self.leaky_relu.negative_slope, "dropout": rate}

    def _by_steps(
        self, graph: Graph, logits: Tensor, value: Tensor, edge_weight: Tensor | None = None
    ) -> tuple[Tensor, Tensor | None]:
        weights = self.attn_drop(ops.edge_softmax(graph, logits))
        if edge_weight is not None:
            weights = weights * per_row(edge_weight, weights)
        weights = weights.to(value.dtype)
        return ops.u_mul_e_sum(graph, value, weights), weights

    def _finish(self, out: Tensor, dst: Tensor, weights: Tensor | None) -> Any:
        if self.res_fc is not None:
            out = out + self._by_head(self.res_fc(dst))
        if self.activation is not None:
            out = self.activation(out)
        if weights is None:
            return out
        return out, weights.reshape(weights.shape[0], *out.shape[1:-1], 1)


class GATConv(_GraphAttention):
    """Graph attention (Veličković et al., 2018).

    In each head, a destination `v` sums `W x[u]` over its in-edges. The weights are the softmax of
    `leaky_relu(attn_l . W x[u] + attn_r . W x[v])` over those edges.

    Args:
        in_feats: The width of a node's input features, or a pair of the sources' and the
            destinations' widths. With a pair, each side has its own `W`.
        out_feats: The width of each head's output.
        num_heads: The number of attention heads.
        feat_drop: The dropout rate of the nodes' input features.
        attn_drop: The dropout rate of the attention weights.
        negative_slope: The slope of the leaky ReLU below 0.
        residual: Whether to add each destination's input to its output. The input goes through a
            linear map if its width is not `num_heads * out_feats`.
        activation: A function to apply to the output. `None` applies none.
        allow_zero_in_degree: Whether to accept a graph in which a node has no in-edge. Such a node
            gets no message, so by default `forward` raises `ValueError`.
        bias: Whether to add a learnt bias to the output.

    Examples:
        >>> g = ew.Graph([0, 1, 2, 0], [1, 2, 0, 2])
        >>> layer = ew.nn.GATConv(8, 16, num_heads=2)
        >>> layer(g, torch.randn(3, 8)).shape
        torch.Size([3, 2, 16])
    """

    def __init__(
        self,
        in_feats: Sizes,
        out_feats: int,
        num_heads: int,
        feat_drop: float = 0.0,
        attn_drop: float = 0.0,
        negative_slope: float = 0.2,
        residual: bool = False,
        activation: Activation = None,
        allow_zero_in_degree: bool = False,
        bias: bool = True,
    ) -> None:
        super().__init__(in_feats, out_feats, num_heads, allow_zero_in_degree)
        self._add_projections(in_feats)
        self.attn_l = nn.Parameter(torch.empty(1, num_heads, out_feats))
        self.attn_r = nn.Parameter(torch.empty(1, num_heads, out_feats))
        self._add_common((feat_drop, attn_drop), negative_slope, residual, bias)
        self.has_linear_res = isinstance(self.res_fc, nn.Linear)
        self.has_explicit_bias = own_bias = bias and not self.has_linear_res
        self.bias = nn.Parameter(torch.empty(num_heads * out_feats)) if own_bias else None
        self.activation = activation
        self.reset_parameters()

    def _logit_terms(
        self, graph: Graph, feat: Features, src: Tensor, dst: Tensor
    ) -> tuple[Tensor, ...]:
        """The values, el and er."""
        fc_src, fc_dst = self._projections()
        if not (can_fold(fc_src, nn.Linear, src) and can_fold(fc_dst, nn.Linear, dst)):
            value, x_dst = self._project(graph, feat, src, dst)
            return value, (value * self.attn_l).sum(-1), (x_dst * self.attn_r).sum(-1)
        if src is dst and fc_src is fc_dst:
            el, er = folded_terms(src, fc_src.weight, self.attn_l, self.attn_r)
        else:
            (el,) = folded_terms(src, fc_src.weight, self.attn_l)
            (er,) = folded_terms(dst, fc_dst.weight, self.attn_r)
        return self._by_head(project(fc_src, src)), el, er

    def forward(
        self,
        graph: Graph,
        feat: Features,
        edge_weight: Tensor | None = None,
        get_attention: bool = False,
    ) -> Any:
        """Attends over each destination's in-edges.

        Args:
            graph: The graph to pass messages on. It may be bipartite.
            feat: The sources' features, `[sources, in_feats]`. Or a pair of the sources' and the
                destinations' features. Given one tensor, a bipartite graph's destinations are taken
                to be its first sources.
            edge_weight: A factor for each edge, `[edges]`. It multiplies the attention weights
                after the softmax. `None` leaves them as they are.
            get_attention: Whether to return the attention weights too.

        Returns:
            The destinations' new features, `[destinations, num_heads, out_feats]`. With
                `get_attention`, a pair of these and the attention weights, `[edges, num_heads, 1]`.
                The weights are those after dropout and `edge_weight`.
        """
        self._check_in_edges(graph)
        src, dst = feature_pair(graph, feat, self.feat_drop)
        value, el, er = self._logit_terms(graph, feat, src, dst)
        options = self._fused_options()
        if options is None or edge_weight is not None:
            logits = self.leaky_relu(ops.u_add_v(graph, el[..., None], er[..., None]))
            out, weights = self._by_steps(graph, logits, value, edge_weight)
        else:
            # Dimensions between the nodes and the features are so many more heads.
            heads_shape, value = value.shape[1:-1], value.flatten(1, -2)
            el, er = el.flatten(1).to(value.dtype), er.flatten(1).to(value.dtype)
            result = ops.gat_attention(
                graph, el, er, value, return_weights=get_attention, **options
            )
            out, weights = result if get_attention else (result, None)
            out = torch.unflatten(out, 1, heads_shape) if len(heads_shape) > 1 else out
        out = add_bias(out, None if self.bias is None else self._by_head(self.bias))
        return self._finish(out, dst, weights if get_attention else None)


class GATv2Conv(_GraphAttention):
    """Graph attention with the nonlinearity before the attention vector (Brody et al., 2022).

    In each head, a destination `v` sums `W_src x[u]` over its in-edges. The weights are the softmax
    of `attn . leaky_relu(W_src x[u] + W_dst x[v])` over those edges.

    Args:
        in_feats: The width of a node's input features, or a pair of the sources' and the
            destinations' widths.
        out_feats: The width of each head's output.
        num_heads: The number of attention heads.
        feat_drop: The dropout rate of the nodes' input features.
        attn_drop: The dropout rate of the attention weights.
        negative_slope: The slope of the leaky ReLU below 0.
        residual: Whether to add each destination's input to its output. The input goes through a
            linear map if its width is not `num_heads * out_feats`.
        activation: A function to apply to the output. `None` applies none.
        allow_zero_in_degree: Whether to accept a graph in which a node has no in-edge. Such a node
            gets no message, so by default `forward` raises `ValueError`.
        bias: Whether the linear maps have biases. These are `W_src`, `W_dst` and the residual's
            map.
        share_weights: Whether `W_src` and `W_dst` are one map. It has no effect if `in_feats` is a
            pair.

    Examples:
        >>> g = ew.Graph([0, 1, 2, 0], [1, 2, 0, 2])
        >>> layer = ew.nn.GATv2Conv(8, 16, num_heads=2)
        >>> layer(g, torch.randn(3, 8)).shape
        torch.Size([3, 2, 16])
    """

    def __init__(
        self,
        in_feats: Sizes,
        out_feats: int,
        num_heads: int,
        feat_drop: float = 0.0,
        attn_drop: float = 0.0,
        negative_slope: float = 0.2,
        residual: bool = False,
        activation: Activation = None,
        allow_zero_in_degree: bool = False,
        bias: bool = True,
        share_weights: bool = False,
    ) -> None:
        super().__init__(in_feats, out_feats, num_heads, allow_zero_in_degree)
        in_src, in_dst = size_pair(in_feats)
        self.fc_src = self._projection(in_src, bias=bias)
        shared = share_weights and not isinstance(in_feats, tuple)
        self.fc_dst = self.fc_src if shared else self._projection(in_dst, bias=bias)
        self.share_weights, self.bias = share_weights, bias
        self.attn = nn.Parameter(torch.empty(1, num_heads, out_feats))
        self._add_common((feat_drop, attn_drop), negative_slope, residual, bias)
        self.activation = activation
        self.reset_parameters()

    def forward(self, graph: Graph, feat: Features, get_attention: bool = False) -> Any:
        """Attends over each destination's in-edges.

        Args:
            graph: The graph to pass messages on. It may be bipartite.
            feat: The sources' features, `[sources, in_feats]`. Or a pair of the sources' and the
                destinations' features. Given one tensor, a bipartite graph's destinations are taken
                to be its first sources.
            get_attention: Whether to return the attention weights too.

        Returns:
            The destinations' new features, `[destinations, num_heads, out_feats]`. With
                `get_attention`, a pair of these and the attention weights, `[edges, num_heads, 1]`.
                The weights are those after dropout.
        """
        self._check_in_edges(graph)
        src, dst = feature_pair(graph, feat, self.feat_drop)
        x_src, x_dst = self._project(graph, feat, src, dst)
        options = self._fused_options()
        if options is None:
            joint = self.leaky_relu(ops.u_add_v(graph, x_src, x_dst))
            out, weights = self._by_steps(graph, (joint * self.attn).sum(-1, keepdim=True), x_src)
        else:
            operands = x_src, x_dst, self.attn[0].to(x_src.dtype)
            result = ops.gatv2_attention(graph, *operands, return_weights=get_attention, **options)
            out, weights = result if get_attention else (result, None)
        return self._finish(out, dst, weights if get_attention else None)


class DotGatConv(_MultiHead):
    """Scaled dot-product attention in which a node's projection is its query, key and value.

    In each head, a destination `v` sums `W x[u]` over its in-edges. The weights are the softmax of
    `W x[v] . W x[u] / sqrt(out_feats)` over those edges.

    Args:
        in_feats: The width of a node's input features, or a pair of the sources' and the
            destinations' widths. With a pair, each side has its own `W`.
        out_feats: The width of each head's output.
        num_heads: The number of attention heads.
        allow_zero_in_degree: Whether to accept a graph in which a node has no in-edge. Such a node
            gets no message, so by default `forward` raises `ValueError`.

    Examples:
        >>> g = ew.Graph([0, 1, 2, 0], [1, 2, 0, 2])
        >>> layer = ew.nn.DotGatConv(8, 16, num_heads=2)
        >>> layer(g, torch.randn(3, 8)).shape
        torch.Size([3, 2, 16])
    """

    def __init__(
        self, in_feats: Sizes, out_feats: int, num_heads: int, allow_zero_in_degree: bool = False
    ) -> None:
        super().__init__(in_feats, out_feats, num_heads, allow_zero_in_degree)
        self._add_projections(in_feats)

    def forward(self, graph: Graph, feat: Features, get_attention: bool = False) -> Any:
        """Attends over each destination's in-edges.

        Args:
            graph: The graph to pass messages on. It may be bipartite.
            feat: The sources' features, `[sources, in_feats]`. Or a pair of the sources' and the
                destinations' features. Given one tensor, a bipartite graph's destinations are taken
                to be its first sources.
            get_attention: Whether to return the attention weights too.

        Returns:
            The destinations' new features, `[destinations, num_heads, out_feats]`. With
                `get_attention`, a pair of these and the attention weights, `[edges, num_heads, 1]`.
        """
        self._check_in_edges(graph)
        x_src, x_dst = self._project(graph, feat, *feature_pair(graph, feat))
        result = ops.dot_attention(graph, x_dst, x_src, x_src, return_weights=get_attention)
        return (result[0], result[1].unsqueeze(-1)) if get_attention else result
