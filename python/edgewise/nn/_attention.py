"""Layers on the fused attention operators. Each returns [destinations, heads, out_feats], and with
`get_attention` also the weights, as [edges, heads, 1]."""

from typing import Any

import torch
from torch import Tensor, nn
from torch.nn.functional import linear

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
from edgewise.nn._projection import folded, is_plain
from edgewise.ops._primitive import per_row


class _MultiHead(NeedsInEdges):
    def __init__(self, out_feats: int, num_heads: int, allow_zero_in_degree: bool) -> None:
        super().__init__(allow_zero_in_degree)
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
        x_src = self._by_head(fc_src(src))
        if fc_src is fc_dst and not isinstance(feat, tuple):
            return x_src, destination_rows(graph, x_src)
        return x_src, self._by_head(fc_dst(dst))


class _GraphAttention(_MultiHead):
    """What GAT and GATv2 have in common."""

    res_fc: nn.Module | None
    activation: Activation

    def _add_common(
        self, in_dst: int, drops: tuple[float, float], slope: float, residual: bool, bias: bool
    ) -> None:
        self.feat_drop, self.attn_drop = nn.Dropout(drops[0]), nn.Dropout(drops[1])
        self.leaky_relu = nn.LeakyReLU(slope)
        if not residual:
            self.res_fc = None
        elif in_dst == self._num_heads * self._out_feats:
            self.res_fc = nn.Identity()
        else:
            self.res_fc = self._projection(in_dst, bias=bias)

    def reset_parameters(self) -> None:
        for name, parameter in self.named_parameters():
            if name.endswith("bias") and name.startswith(("bias", "fc", "res_fc")):
                nn.init.zeros_(parameter)
            elif name.startswith(("attn", "fc", "res_fc")):
                nn.init.xavier_normal_(parameter, nn.init.calculate_gain("relu"))

    def _options(self) -> dict[str, Any]:
        rate = self.attn_drop.p if self.attn_drop.training else 0.0
        return {"negative_slope": self.leaky_relu.negative_slope, "dropout": rate}

    def _finish(self, out: Tensor, dst: Tensor, weights: Tensor | None) -> Any:
        if self.res_fc is not None:
            out = out + self._by_head(self.res_fc(dst))
        if self.activation is not None:
            out = self.activation(out)
        if weights is None:
            return out
        return out, weights.reshape(weights.shape[0], *out.shape[1:-1], 1)


class GATConv(_GraphAttention):
    """Graph attention (Veličković et al., 2018). `edge_weight` multiplies the softmax's weights."""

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
        super().__init__(out_feats, num_heads, allow_zero_in_degree)
        self._add_projections(in_feats)
        self.attn_l = nn.Parameter(torch.empty(1, num_heads, out_feats))
        self.attn_r = nn.Parameter(torch.empty(1, num_heads, out_feats))
        self._add_common(
            size_pair(in_feats)[1], (feat_drop, attn_drop), negative_slope, residual, bias
        )
        own_bias = bias and not isinstance(self.res_fc, nn.Linear)
        self.bias = nn.Parameter(torch.empty(num_heads * out_feats)) if own_bias else None
        self.activation = activation
        self.reset_parameters()

    def _logit_terms(
        self, graph: Graph, feat: Features, src: Tensor, dst: Tensor
    ) -> tuple[Tensor, ...]:
        """The values, el and er."""
        fc_src, fc_dst = self._projections()
        if not (is_plain(fc_src, nn.Linear) and is_plain(fc_dst, nn.Linear)):
            value, x_dst = self._project(graph, feat, src, dst)
            return value, (value * self.attn_l).sum(-1), (x_dst * self.attn_r).sum(-1)
        left, right = folded(fc_src.weight, self.attn_l), folded(fc_dst.weight, self.attn_r)
        if src is dst:
            el, er = linear(src, torch.cat([left, right])).chunk(2, -1)
        else:
            el, er = linear(src, left), linear(dst, right)
        return self._by_head(fc_src(src)), el, er

    def forward(
        self,
        graph: Graph,
        feat: Features,
        edge_weight: Tensor | None = None,
        get_attention: bool = False,
    ) -> Any:
        self._check_in_edges(graph)
        src, dst = feature_pair(graph, feat, self.feat_drop)
        value, el, er = self._logit_terms(graph, feat, src, dst)
        # Dimensions between the nodes and the features are so many more heads.
        heads_shape, value = value.shape[1:], value.flatten(1, -2)
        el, er, weights = el.flatten(1).to(value.dtype), er.flatten(1).to(value.dtype), None
        if edge_weight is not None:
            _, weights = ops.gat_attention(
                graph, el, er, value[..., :0], return_weights=True, **self._options()
            )
            weights = weights * per_row(edge_weight.to(weights.dtype), weights)
            out = ops.u_mul_e_sum(graph, value, weights.unsqueeze(-1))
        elif get_attention:
            out, weights = ops.gat_attention(
                graph, el, er, value, return_weights=True, **self._options()
            )
        else:
            out = ops.gat_attention(graph, el, er, value, **self._options())
        if len(heads_shape) > 2:
            out = torch.unflatten(out, 1, heads_shape[:-1])
        if self.bias is not None:
            out = out.add_(self._by_head(self.bias))
        return self._finish(out, dst, weights if get_attention else None)


class GATv2Conv(_GraphAttention):
    """Graph attention with the nonlinearity before the attention vector (Brody et al., 2022)."""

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
        super().__init__(out_feats, num_heads, allow_zero_in_degree)
        in_src, in_dst = size_pair(in_feats)
        self.fc_src = self._projection(in_src, bias=bias)
        shared = share_weights and not isinstance(in_feats, tuple)
        self.fc_dst = self.fc_src if shared else self._projection(in_dst, bias=bias)
        self.attn = nn.Parameter(torch.empty(1, num_heads, out_feats))
        self._add_common(in_dst, (feat_drop, attn_drop), negative_slope, residual, bias)
        self.activation = activation
        self.reset_parameters()

    def forward(self, graph: Graph, feat: Features, get_attention: bool = False) -> Any:
        self._check_in_edges(graph)
        src, dst = feature_pair(graph, feat, self.feat_drop)
        x_src, x_dst = self._project(graph, feat, src, dst)
        result = ops.gatv2_attention(
            graph,
            x_src,
            x_dst,
            self.attn[0].to(x_src.dtype),
            return_weights=get_attention,
            **self._options(),
        )
        out, weights = result if get_attention else (result, None)
        return self._finish(out, dst, weights)


class DotGatConv(_MultiHead):
    """Scaled dot-product attention in which a node's projection is its query, key and value."""

    def __init__(
        self, in_feats: Sizes, out_feats: int, num_heads: int, allow_zero_in_degree: bool = False
    ) -> None:
        super().__init__(out_feats, num_heads, allow_zero_in_degree)
        self._add_projections(in_feats)

    def forward(self, graph: Graph, feat: Features, get_attention: bool = False) -> Any:
        self._check_in_edges(graph)
        x_src, x_dst = self._project(graph, feat, *feature_pair(graph, feat))
        result = ops.dot_attention(graph, x_dst, x_src, x_src, return_weights=get_attention)
        return (result[0], result[1].unsqueeze(-1)) if get_attention else result
