"""Fused attention: logits, softmax, dropout and weighted sum, with nothing stored per edge."""

from __future__ import annotations

from typing import Any

import numpy as np
import torch
from torch import Tensor
from torch.nn.functional import leaky_relu

from edgewise.graph import Graph
from edgewise.ops import _dropout
from edgewise.ops._message import gsddmm, gspmm
from edgewise.ops._operands import promoted, widened
from edgewise.ops._primitive import Attrs, Tensors, expect_tensor
from edgewise.ops._routes import Differentiable
from edgewise.ops._softmax import edge_softmax
from edgewise.ops._transforms import pull_back

_OUT, _WEIGHTS = 1, 4
_NUMBERS = (float, int, np.floating, np.integer)  # a tensor would lose its gradient
_DIFFERENTIABLE = 6  # the inputs before the seed


def _unfused(kind: str, g: Graph, attrs: Attrs, inputs: Tensors) -> tuple[Tensor, Tensor]:
    """The result and the weights from the separate operators, which hold a row for each edge."""
    src, dst, value, attn, edge_feat, bias, seed = (widened(tensor) for tensor in inputs)
    factor, dropout = attrs
    if kind == "dot":
        logits = gsddmm(g, "dot", src, dst)
        if edge_feat is not None:
            logits = logits + gsddmm(g, "dot", edge_feat, dst, "e", "v")
        logits = logits.squeeze(-1) * factor
    else:
        joint = gsddmm(g, "add", src, dst)
        logits = leaky_relu(joint if edge_feat is None else joint + edge_feat, factor)
        if kind == "gatv2":
            logits = (logits * attn).sum(-1)
    if bias is not None:
        logits = logits.where(bias != -torch.inf, 0) + bias
    weights = edge_softmax(g, logits)
    if dropout > 0:
        weights = _dropout.dropped(weights, seed, dropout)
    out = gspmm(g, "mul", "sum", value, weights.unsqueeze(-1))
    if kind == "dot" and edge_feat is not None:
        out = out + gspmm(g, "copy_rhs", "sum", None, edge_feat * weights.unsqueeze(-1))
    return out.to(inputs[0].dtype), weights.to(inputs[0].dtype)


class _Backward(Differentiable):
    def __init__(self, kind: str) -> None:
        super().__init__(f"{kind}_attention_backward")
        self.kind = kind

    def decompose(self, graph: Any, attrs: Attrs, inputs: Tensors) -> Tensors:
        operands, grads = inputs[: _DIFFERENTIABLE + 1], inputs[-2:]
        return pull_back(lambda *t: _unfused(self.kind, graph, attrs, t), operands, grads)[:-1]

    def backward(
        self, graph: Any, attrs: Attrs, saved: Tensors, note: Any, grads: Tensors, needs: Attrs
    ) -> Tensors:
        """Second derivatives come from differentiating the unfused operators twice."""
        inputs = (*saved[:-3], None, *saved[-2:])  # which need no statistics
        return pull_back(lambda *t: self.decompose(graph, attrs, t), inputs, grads)


class _Attention(Differentiable):
    def __init__(self, kind: str) -> None:
        super().__init__(f"{kind}_attention")
        self.kind, self.gradient = kind, _Backward(kind)

    def decompose(self, graph: Any, attrs: Attrs, inputs: Tensors) -> Tensors:
        out, weights = _unfused(self.kind, graph, attrs, inputs)
        return out, None, weights

    def save(self, attrs: Attrs, inputs: Tensors, outputs: Tensors) -> tuple[Tensors, Any]:
        return (*inputs, outputs[1]), None

    def backward(
        self, graph: Any, attrs: Attrs, saved: Tensors, note: Any, grads: Tensors, needs: Attrs
    ) -> Tensors:
        grad_out, _, grad_weights = grads
        if grad_out is None:
            grad_out = saved[2].new_zeros(()).expand(graph.num_dst, *saved[2].shape[1:])
        wanted = sum(1 << i for i in range(_DIFFERENTIABLE) if needs[i])
        found = self.gradient(
            graph, attrs, *saved[:-1], saved[-1].detach(), grad_out, grad_weights, wanted=wanted
        )
        return *(grad if need else None for grad, need in zip(found, needs, strict=False)), None

    def attend(
        self, g: Graph, inputs: Tensors, mask: Tensor | None, attrs: Attrs, return_weights: bool
    ) -> Any:
        for name, number in zip(self.descriptor.attr_names, attrs, strict=True):
            if not isinstance(number, _NUMBERS):
                raise TypeError(f"{name} must be a number, got {type(number).__name__}")
        attrs = float(attrs[0]), float(attrs[1])
        *operands, bias = promoted(inputs)
        if bias is not None or mask is not None:
            bias = _full_bias(operands[2], bias, mask)
        seed = None
        if attrs[1] > 0:
            expect_tensor("value", operands[2])
            seed = _dropout.draw_seed(operands[2].device)
        wanted = _OUT | _WEIGHTS if return_weights else _OUT
        outputs = self(g, attrs, *operands, bias, seed, wanted=wanted)
        return (outputs[0], outputs[2]) if return_weights else outputs[0]


def _full_bias(value: Tensor, bias: Tensor | None, mask: Tensor | None) -> Tensor:
    """[edges, heads], from a bias and a mask that may each be one column for all heads."""
    expect_tensor("value", value)
    heads = value.shape[1] if value.dim() > 1 else 1

    def for_each_head(name: str, tensor: Tensor) -> Tensor:
        expect_tensor(name, tensor)
        if tensor.dim() not in (1, 2) or (tensor.dim() == 2 and tensor.shape[1] not in (1, heads)):
            raise ValueError(
                f"{name} must have shape [edges], [edges, 1] or [edges, {heads}], "
                f"got {list(tensor.shape)}"
            )
        return (tensor[:, None] if tensor.dim() == 1 else tensor).expand(-1, heads)

    if mask is None:
        assert bias is not None
        return for_each_head("bias", bias)
    mask = for_each_head("mask", mask)
    if mask.dtype is not torch.bool:
        raise TypeError(f"mask must be bool, got {mask.dtype}")
    if bias is None:
        return value.new_zeros(()).where(mask, -torch.inf)
    if for_each_head("bias", bias).shape != mask.shape:
        raise ValueError(f"mask must have the {len(bias)} rows that bias has, got {len(mask)}")
    return for_each_head("bias", bias).where(mask, -torch.inf)


_gat = _Attention("gat")
_gatv2 = _Attention("gatv2")
_dot = _Attention("dot")


def gat_attention(
    g: Graph,
    el: Tensor,
    er: Tensor,
    value: Tensor,
    negative_slope: float = 0.2,
    dropout: float = 0.0,
    *,
    edge_feat: Tensor | None = None,
    bias: Tensor | None = None,
    mask: Tensor | None = None,
    return_weights: bool = False,
) -> Any:
    """GAT's attention: each destination's weighted sum of `value[u]` over its in-edges.

    An edge `e` from `u` to `v` has the logit `leaky_relu(el[u] + er[v] + edge_feat[e]) + bias[e]`.
    The weights are the softmax of the logits over each destination's in-edges. The logits, the
    softmax and the sum are fused, so neither pass stores anything for each edge.

    Args:
        g: The graph to pass messages on. It may be bipartite.
        el: The sources' terms of the logits, `[sources, heads]`.
        er: The destinations' terms of the logits, `[destinations, heads]`.
        value: What the sources send, `[sources, heads, value_depth]`.
        negative_slope: The slope of the leaky ReLU below 0.
        dropout: The dropout rate of the weights, from 0 to 1. It applies whenever it is not 0,
            because there is no training flag. `torch.manual_seed` decides the mask.
        edge_feat: The edges' terms inside the leaky ReLU, `[edges, heads]`. `None` adds nothing.
        bias: A term to add to each logit, `[edges, heads]`. With the shape `[edges]` or
            `[edges, 1]`, all heads share it. `None` adds nothing.
        mask: Booleans, in any shape that `bias` may have. `True` keeps an edge, and `False` gives
            it the weight 0. `None` keeps all edges.
        return_weights: Whether to return the weights too. They have a gradient.

    Returns:
        The weighted sums, `[destinations, heads, value_depth]`. A node with no in-edge gets 0. With
            `return_weights`, a pair of the sums and the weights after dropout, `[edges, heads]`.

    Examples:
        >>> g = ew.Graph([0, 1, 2, 0], [1, 2, 0, 2])
        >>> el, er, value = torch.randn(3, 2), torch.randn(3, 2), torch.randn(3, 2, 8)
        >>> ew.ops.gat_attention(g, el, er, value).shape
        torch.Size([3, 2, 8])
    """
    inputs = (el, er, value, None, edge_feat, bias)
    return _gat.attend(g, inputs, mask, (negative_slope, dropout), return_weights)


def gatv2_attention(
    g: Graph,
    x_src: Tensor,
    x_dst: Tensor,
    attn: Tensor,
    value: Tensor | None = None,
    negative_slope: float = 0.2,
    dropout: float = 0.0,
    *,
    edge_feat: Tensor | None = None,
    bias: Tensor | None = None,
    mask: Tensor | None = None,
    return_weights: bool = False,
) -> Any:
    """GATv2's attention: each destination's weighted sum of `value[u]` over its in-edges.

    An edge `e` from `u` to `v` has the logit
    `attn . leaky_relu(x_src[u] + x_dst[v] + edge_feat[e]) + bias[e]`. The weights are the softmax
    of the logits over each destination's in-edges. The logits, the softmax and the sum are fused,
    so neither pass stores anything for each edge.

    Args:
        g: The graph to pass messages on. It may be bipartite.
        x_src: The sources' projected features, `[sources, heads, depth]`.
        x_dst: The destinations' projected features, `[destinations, heads, depth]`.
        attn: Each head's attention vector, `[heads, depth]`.
        value: What the sources send, `[sources, heads, value_depth]`. `None` sends `x_src`.
        negative_slope: The slope of the leaky ReLU below 0.
        dropout: The dropout rate of the weights, from 0 to 1. It applies whenever it is not 0,
            because there is no training flag. `torch.manual_seed` decides the mask.
        edge_feat: The edges' terms inside the leaky ReLU, `[edges, heads, depth]`. `None` adds
            nothing.
        bias: A term to add to each logit, `[edges, heads]`. With the shape `[edges]` or
            `[edges, 1]`, all heads share it. `None` adds nothing.
        mask: Booleans, in any shape that `bias` may have. `True` keeps an edge, and `False` gives
            it the weight 0. `None` keeps all edges.
        return_weights: Whether to return the weights too. They have a gradient.

    Returns:
        The weighted sums, `[destinations, heads, value_depth]`. A node with no in-edge gets 0. With
            `return_weights`, a pair of the sums and the weights after dropout, `[edges, heads]`.

    Examples:
        >>> g = ew.Graph([0, 1, 2, 0], [1, 2, 0, 2])
        >>> x, attn = torch.randn(3, 2, 8), torch.randn(2, 8)
        >>> ew.ops.gatv2_attention(g, x, x, attn).shape
        torch.Size([3, 2, 8])
    """
    inputs = (x_src, x_dst, x_src if value is None else value, attn, edge_feat, bias)
    return _gatv2.attend(g, inputs, mask, (negative_slope, dropout), return_weights)


def dot_attention(
    g: Graph,
    query: Tensor,
    key: Tensor,
    value: Tensor,
    scale: float | None = None,
    dropout: float = 0.0,
    *,
    edge_feat: Tensor | None = None,
    bias: Tensor | None = None,
    mask: Tensor | None = None,
    return_weights: bool = False,
) -> Any:
    """Scaled dot-product attention over each destination's in-edges.

    An edge `e` from `u` to `v` has the logit
    `scale * query[v] . (key[u] + edge_feat[e]) + bias[e]`, and carries `value[u] + edge_feat[e]`. A
    destination sums what its in-edges carry, weighted by the softmax of their logits. The logits,
    the softmax and the sum are fused, so neither pass stores anything for each edge.

    Args:
        g: The graph to pass messages on. It may be bipartite.
        query: The destinations' queries, `[destinations, heads, depth]`.
        key: The sources' keys, `[sources, heads, depth]`.
        value: What the sources send, `[sources, heads, value_depth]`.
        scale: The factor of the dot products. `None` takes `1 / sqrt(depth)`.
        dropout: The dropout rate of the weights, from 0 to 1. It applies whenever it is not 0,
            because there is no training flag. `torch.manual_seed` decides the mask.
        edge_feat: What each edge adds to its key and its value, `[edges, heads, depth]`. It needs
            `value_depth` to equal `depth`. `None` adds nothing.
        bias: A term to add to each logit, `[edges, heads]`. With the shape `[edges]` or
            `[edges, 1]`, all heads share it. `None` adds nothing.
        mask: Booleans, in any shape that `bias` may have. `True` keeps an edge, and `False` gives
            it the weight 0. `None` keeps all edges.
        return_weights: Whether to return the weights too. They have a gradient.

    Returns:
        The weighted sums, `[destinations, heads, value_depth]`. A node with no in-edge gets 0. With
            `return_weights`, a pair of the sums and the weights after dropout, `[edges, heads]`.

    Examples:
        >>> g = ew.Graph([0, 1, 2, 0], [1, 2, 0, 2])
        >>> query, key, value = torch.randn(3, 2, 8), torch.randn(3, 2, 8), torch.randn(3, 2, 5)
        >>> ew.ops.dot_attention(g, query, key, value).shape
        torch.Size([3, 2, 5])
    """
    if scale is None:
        expect_tensor("key", key)
        scale = max(key.shape[-1] if key.dim() else 1, 1) ** -0.5
    inputs = (key, query, value, None, edge_feat, bias)
    return _dot.attend(g, inputs, mask, (scale, dropout), return_weights)
