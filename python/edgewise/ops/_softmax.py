"""Softmax over a node's edges, or over segments."""

from __future__ import annotations

from typing import Any

from torch import Tensor

from edgewise._arrays import EDGE, Ids
from edgewise.graph import Graph, expect_graph, side_of
from edgewise.ops import _decompose
from edgewise.ops._decompose import SUM
from edgewise.ops._message import sum_of_copies
from edgewise.ops._operands import widened
from edgewise.ops._primitive import Attrs, Tensors
from edgewise.ops._routes import Differentiable
from edgewise.ops._segment import expand_segments, group_of_rows, reduce_segments


class _Rowwise(Differentiable):
    """On a graph the one attribute is the side. On segments the last input is the lengths."""

    columnwise = ("logits", "value", "out", "grad_out")


class _Backward(_Rowwise):
    """y (g - total(y g)), where total gives each row its group's sum."""

    def total(self, graph: Any, attrs: Attrs, lengths: Tensors, rows: Tensor) -> Any:
        if self.on_graph:
            return sum_of_copies(graph, sum_of_copies(graph, rows, EDGE, attrs[0]), attrs[0], EDGE)
        sums = reduce_segments(None, (0, SUM), rows, *lengths, None)[0]
        return expand_segments(None, (rows.shape[0],), sums, *lengths, None)[0]

    def backward(
        self, graph: Any, attrs: Attrs, saved: Tensors, note: Any, grads: Tensors, needs: Attrs
    ) -> Tensors:
        lengths = saved[2:]
        by_out = by_grad = None
        if needs[0]:
            y, g, h = widened(saved[0]), widened(saved[1]), widened(grads[0])
            by_out = h * (g - self.total(graph, attrs, lengths, y * g))
            by_out = (by_out - g * self.total(graph, attrs, lengths, y * h)).to(saved[0].dtype)
        if needs[1]:
            (by_grad,) = self(graph, attrs, saved[0], grads[0], *lengths)
        return by_out, by_grad, *[None] * len(lengths)


class _Softmax(_Rowwise):
    def __init__(self, name: str) -> None:
        super().__init__(name)
        self.gradient = _Backward(f"{name}_backward")

    def decompose(self, graph: Any, attrs: Attrs, inputs: Tensors) -> Tensors:
        logits = inputs[0]
        if self.on_graph:
            group, count = (
                graph._storage.ends_on(logits.device)[attrs[0]],
                graph._storage.count(attrs[0]),
            )
        else:
            count = inputs[1].shape[0]
            group = group_of_rows(inputs[1], False, count, logits.shape[0])
        return (_decompose.softmax(logits, group, count),)

    def save(self, attrs: Attrs, inputs: Tensors, outputs: Tensors) -> tuple[Tensors, Any]:
        return outputs + inputs[1:], None

    def backward(
        self, graph: Any, attrs: Attrs, saved: Tensors, note: Any, grads: Tensors, needs: Attrs
    ) -> Tensors:
        lengths = saved[1:]
        return *self.gradient(graph, attrs, saved[0], grads[0], *lengths), *[None] * len(lengths)


_edge_softmax = _Softmax("edge_softmax")
_segment_softmax = _Softmax("segment_softmax")


def edge_softmax(g: Graph, logits: Tensor, eids: Ids | None = None, norm_by: str = "dst") -> Tensor:
    """Softmax over the edges that share a destination, or a source.

    A logit of -inf gets the weight 0, even when all of a node's are -inf.

    Args:
        g: The graph whose edges have the logits. It may be bipartite.
        logits: A row for each edge, `[edges, ...]`. Each column has its own softmax. With `eids`,
            there is one row for each of those edges, in their order.
        eids: The ids of the only edges that take part, `[count]`. `None` takes all edges.
        norm_by: Which end the edges of one softmax share: `"dst"` or `"src"`.

    Returns:
        The weights in the shape of `logits`, `[edges, ...]`, or `[count, ...]` with `eids`.

    Examples:
        >>> g = ew.Graph([0, 1, 2, 0], [1, 2, 0, 2])
        >>> ew.ops.edge_softmax(g, torch.zeros(4))
        tensor([1.0000, 0.5000, 1.0000, 0.5000])
    """
    if eids is not None:
        expect_graph(g)
        g = g.edge_subgraph(eids)
    out: Tensor = _edge_softmax(g, (side_of("norm_by", norm_by),), logits)[0]
    return out


def segment_softmax(lengths: Tensor, value: Tensor) -> Tensor:
    """Softmax over each consecutive run of rows.

    Args:
        lengths: The number of rows in each run, as integers, `[segments]`. They must add up to
            `rows`.
        value: The logits, `[rows, ...]`. Each column has its own softmax.

    Returns:
        The weights in the shape of `value`, `[rows, ...]`.

    Examples:
        >>> lengths = torch.tensor([2, 1])
        >>> ew.ops.segment_softmax(lengths, torch.zeros(3))
        tensor([0.5000, 0.5000, 1.0000])
    """
    out: Tensor = _segment_softmax(None, (), value, lengths)[0]
    return out
