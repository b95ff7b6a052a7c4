"""PyG's attention layers, on the fused operators."""

from typing import Any

import torch
import torch_geometric
from torch import Tensor
from torch_geometric import nn as pyg
from torch_geometric.utils import add_self_loops, remove_self_loops

from edgewise import ops
from edgewise.graph import Graph
from edgewise.nn._steps import can_fold, folded_terms
from edgewise.ops._operands import autocasting
from edgewise.pyg._layer import Accelerated, Edges, pair

# Until PyG 2.8 return_attention_weights=False returned them too, as TransformerConv's still does.
_FALSE_RETURNS_WEIGHTS = [int(n) for n in torch_geometric.__version__.split(".")[:2]] < [2, 8]


class _MultiHead(Accelerated):
    _reducers = ("sum",)

    def _edges(self: Any, x: Any, edge_index: Any, size: Any = None) -> Edges | None:
        if isinstance(x, Tensor | tuple | list) and pair(x)[0].dim() != 2:
            return None
        return super()._edges(x, edge_index, size)

    def _by_head(self: Any, rows: Tensor) -> Tensor:
        rows = rows.reshape(len(rows), self.heads, self.out_channels)
        # On some devices autocast widens the exp in PyG's softmax, and so the result.
        return rows.to(rows[:0].exp().dtype) if autocasting(rows.device.type) else rows

    def _merged(self: Any, out: Tensor) -> Tensor:
        return out.flatten(1) if self.concat else out.squeeze(1) if self.heads == 1 else out.mean(1)

    def _rate(self: Any) -> float:
        return float(self.dropout) if self.training else 0.0


class _GraphAttention(_MultiHead):
    """What GAT and GATv2 have in common."""

    def _graph(self: Any, edges: Edges, edge_attr: Any) -> tuple[Graph, Any]:
        """The graph that is attended over, and its edges' attributes as columns."""
        graph = edges.looped() if self.add_self_loops else edges.graph
        if edge_attr is not None and self.add_self_loops:
            kept = remove_self_loops(torch.stack(edges.graph.edges()).long(), edge_attr)
            edge_attr = add_self_loops(*kept, self.fill_value, min(graph.num_src, graph.num_dst))[1]
        if edge_attr is not None and edge_attr.dim() == 1:
            edge_attr = edge_attr[:, None]
        return graph, edge_attr

    def _options(self: Any, asked: bool | None) -> dict[str, Any]:
        wanted = asked is not None if _FALSE_RETURNS_WEIGHTS else bool(asked)
        return {
            "negative_slope": self.negative_slope,
            "dropout": self._rate(),
            "return_weights": wanted,
        }

    def _finish(self: Any, graph: Graph, result: Any, dst: Tensor | None) -> Any:
        out, weights = result if isinstance(result, tuple) else (result, None)
        out = self._merged(out)
        if getattr(self, "res", None) is not None and dst is not None:
            out = out + self.res(dst)
        if self.bias is not None:
            out = out + self.bias
        return out if weights is None else (out, (torch.stack(graph.edges()), weights))


class GATConv(_GraphAttention, pyg.GATConv):  # type: ignore[misc]
    def _term(self, lin: Any, att: Tensor, x: Tensor, projected: Tensor | None = None) -> Tensor:
        """att . lin(x) for each head."""
        if can_fold(lin, pyg.Linear, x):
            return folded_terms(x, lin.weight, att)[0]
        return ((self._by_head(lin(x)) if projected is None else projected) * att).sum(-1)

    def forward(
        self,
        x: Any,
        edge_index: Any,
        edge_attr: Tensor | None = None,
        size: Any = None,
        return_attention_weights: bool | None = None,
    ) -> Any:
        edges = self._edges(x, edge_index, size)
        if edges is None:
            return super().forward(x, edge_index, edge_attr, size, return_attention_weights)
        graph, edge_attr = self._graph(edges, None if self.lin_edge is None else edge_attr)
        src, dst = pair(x)
        lin_src, lin_dst = (
            (self.lin_src, self.lin_dst) if self.lin is None else (self.lin, self.lin)
        )
        value = self._by_head(lin_src(src))
        el = self._term(lin_src, self.att_src, src, value)
        if dst is None:
            er = el.new_zeros(graph.num_dst, self.heads)
        else:
            same = isinstance(x, Tensor) and self.lin is not None
            er = self._term(lin_dst, self.att_dst, dst, value if same else None)
        by_edge = None if edge_attr is None else self._term(self.lin_edge, self.att_edge, edge_attr)
        options = self._options(return_attention_weights)
        result = ops.gat_attention(graph, el, er, value, edge_feat=by_edge, **options)
        return self._finish(graph, result, dst)


class GATv2Conv(_GraphAttention, pyg.GATv2Conv):  # type: ignore[misc]
    def forward(
        self,
        x: Any,
        edge_index: Any,
        edge_attr: Tensor | None = None,
        return_attention_weights: bool | None = None,
    ) -> Any:
        src, dst = pair(x)
        valid = dst is not None and (edge_attr is None or self.lin_edge is not None)
        edges = self._edges(x, edge_index) if valid else None  # PyG refuses the rest in its words
        if edges is None:
            return super().forward(x, edge_index, edge_attr, return_attention_weights)
        graph, edge_attr = self._graph(edges, edge_attr)
        left = self._by_head(self.lin_l(src))
        right = left if self.share_weights and x is src else self._by_head(self.lin_r(dst))
        by_edge = None if edge_attr is None else self._by_head(self.lin_edge(edge_attr))
        options = self._options(return_attention_weights)
        result = ops.gatv2_attention(graph, left, right, self.att[0], edge_feat=by_edge, **options)
        return self._finish(graph, result, dst)


class TransformerConv(_MultiHead, pyg.TransformerConv):  # type: ignore[misc]
    def forward(
        self,
        x: Any,
        edge_index: Any,
        edge_attr: Tensor | None = None,
        return_attention_weights: bool | None = None,
    ) -> Any:
        edges = (
            self._edges(x, edge_index) if (edge_attr is None) == (self.lin_edge is None) else None
        )
        if edges is None:
            return super().forward(x, edge_index, edge_attr, return_attention_weights)
        src, dst = pair(x)
        query, key = self._by_head(self.lin_query(dst)), self._by_head(self.lin_key(src))
        by_edge = None if edge_attr is None else self._by_head(self.lin_edge(edge_attr))
        operands = edges.graph, query, key, self._by_head(self.lin_value(src))
        wanted, rate = return_attention_weights is not None, self._rate()
        out = ops.dot_attention(*operands, dropout=rate, edge_feat=by_edge, return_weights=wanted)
        out, weights = out if wanted else (out, None)
        if wanted and rate:  # this layer returns the weights as they were before dropout
            weights = ops.dot_attention(*operands, edge_feat=by_edge, return_weights=True)[1]
        out = self._merged(out)
        if self.root_weight:
            out = self._with_skip(out, self.lin_skip(dst))
        return (out, (edge_index, weights)) if wanted else out

    def _with_skip(self, out: Tensor, skip: Tensor) -> Tensor:
        if self.lin_beta is None:
            return out + skip
        change = out - skip
        gate: Tensor = self.lin_beta(torch.cat([out, skip, change], -1)).sigmoid()
        return out - gate * change


LAYERS = (GATConv, GATv2Conv, TransformerConv)
