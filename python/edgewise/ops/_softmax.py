"""Softmax over a node's edges, or over segments."""

from __future__ import annotations

from typing import Any

from torch import Tensor

from edgewise._arrays import EDGE, Ids
from edgewise.graph import Graph, expect_graph, side_of
from edgewise.ops import _compose, _library
from edgewise.ops._compose import SUM
from edgewise.ops._message import COPY_LHS, propagate
from edgewise.ops._primitive import Attrs, Primitive, Tensors, widened
from edgewise.ops._segment import expand_segments, group_of_rows, reduce_segments


class _Rowwise(Primitive):
    """On a graph the one attribute is the side. On segments the last input is the lengths."""

    def __init__(self, name: str, inputs: str, *, on_graph: bool) -> None:
        inputs += "" if on_graph else ", Tensor lengths"
        attrs = "int side" if on_graph else ""
        super().__init__(name, on_graph=on_graph, attrs=attrs, inputs=inputs, outputs=1)
        _library.register(self)

    def allocate(self, graph: Any, attrs: Attrs, inputs: Tensors) -> Tensors:
        return (inputs[0].new_empty(inputs[0].shape),)


class _Backward(_Rowwise):
    """y (g - total(y g)), where total gives each row its group's sum."""

    def total(self, graph: Any, attrs: Attrs, lengths: Tensors, rows: Tensor) -> Any:
        if self.on_graph:
            (side,) = attrs
            sums = propagate(graph, (COPY_LHS, SUM, side, EDGE, EDGE, side), 1, rows, None, None)[0]
            return propagate(graph, (COPY_LHS, SUM, EDGE, side, EDGE, side), 1, sums, None, None)[0]
        sums = reduce_segments(None, (0, SUM), 1, rows, *lengths, None)[0]
        return expand_segments(None, (rows.shape[0],), 1, sums, *lengths, None)[0]

    def keep(self, attrs: Attrs, inputs: Tensors, outputs: Tensors) -> tuple[Tensors, Any]:
        return inputs, None

    def backward(
        self, graph: Any, attrs: Attrs, kept: Tensors, note: Any, grads: Tensors, needs: Attrs
    ) -> Tensors:
        lengths = kept[2:]
        by_out = by_grad = None
        if needs[0]:
            y, g, h = widened(kept[0]), widened(kept[1]), widened(grads[0])
            by_out = h * (g - self.total(graph, attrs, lengths, y * g))
            by_out = (by_out - g * self.total(graph, attrs, lengths, y * h)).to(kept[0].dtype)
        if needs[1]:
            (by_grad,) = self(graph, attrs, 1, kept[0], grads[0], *lengths)
        return by_out, by_grad, *[None] * len(lengths)


class _Softmax(_Rowwise):
    def __init__(self, name: str, *, on_graph: bool) -> None:
        super().__init__(name, "Tensor logits" if on_graph else "Tensor value", on_graph=on_graph)
        self.gradient = _Backward(
            f"{name}_backward", "Tensor out, Tensor grad_out", on_graph=on_graph
        )

    def compose(self, graph: Any, attrs: Attrs, wanted: int, inputs: Tensors) -> Tensors:
        logits = inputs[0]
        if self.on_graph:
            group, count = graph._ends_on(logits.device)[attrs[0]], graph._count(attrs[0])
        else:
            count = inputs[1].shape[0]
            group = group_of_rows(inputs[1], False, count, logits.shape[0])
        return (_compose.softmax(logits, group, count),)

    def keep(self, attrs: Attrs, inputs: Tensors, outputs: Tensors) -> tuple[Tensors, Any]:
        return outputs + inputs[1:], None

    def backward(
        self, graph: Any, attrs: Attrs, kept: Tensors, note: Any, grads: Tensors, needs: Attrs
    ) -> Tensors:
        lengths = kept[1:]
        return *self.gradient(graph, attrs, 1, kept[0], grads[0], *lengths), *[None] * len(lengths)


_edge_softmax = _Softmax("edge_softmax", on_graph=True)
_segment_softmax = _Softmax("segment_softmax", on_graph=False)


def edge_softmax(g: Graph, logits: Tensor, eids: Ids | None = None, norm_by: str = "dst") -> Tensor:
    """Softmax over the edges that share a destination ("dst") or a source ("src").

    With `eids` only those edges take part, and `logits` has one row for each of them. A logit of
    -inf gets the weight 0, even when all of a node's are.
    """
    if eids is not None:
        expect_graph(g)
        g = g.edge_subgraph(eids)
    out: Tensor = _edge_softmax(g, (side_of("norm_by", norm_by),), 1, logits)[0]
    return out


def segment_softmax(lengths: Tensor, value: Tensor) -> Tensor:
    """Softmax over each consecutive run of rows."""
    out: Tensor = _segment_softmax(None, (), 1, value, lengths)[0]
    return out
