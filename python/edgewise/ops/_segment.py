"""Groups of rows without a graph: by an index (scatter, gather) or by lengths (segments)."""

from __future__ import annotations

from typing import Any, Literal, overload

import torch
from torch import Tensor

from edgewise import _tracing
from edgewise._arrays import DST, EDGE, as_count
from edgewise.ops import _decompose
from edgewise.ops._decompose import MAX, MEAN, REDUCERS, SUM
from edgewise.ops._groupings import grouping
from edgewise.ops._message import COPY_LHS, propagate, sum_of_copies
from edgewise.ops._operands import lookup, per_row, widened
from edgewise.ops._primitive import Attrs, Tensors
from edgewise.ops._routes import Differentiable


def group_of_rows(groups: Tensor, indexed: bool, count: int, rows: int) -> Tensor:
    """For the decompositions: each of `rows` rows' group, checked as the kernels check it."""
    name, bound = ("index", count) if indexed else ("lengths", rows + 1)
    if not _tracing.is_tracing():
        for position in ((groups < 0) | (groups >= bound)).nonzero()[:1].flatten().tolist():
            raise ValueError(
                f"{name}[{position}] must be in [0, {bound}), got {int(groups[position])}"
            )
        if not indexed and int(groups.sum()) != rows:
            raise ValueError(f"lengths must add up to the {rows} rows, got {int(groups.sum())}")
    return groups.long() if indexed else torch.repeat_interleave(groups.long(), output_size=rows)


class _Grouped(Differentiable):
    opposite: _Grouped

    columnwise = ("value", "select")

    def __init__(self, name: str) -> None:
        super().__init__(name)
        self.indexed = "index" in self.descriptor.inputs

    def __call__(self, graph: Any, attrs: Attrs, *inputs: Any, wanted: int = 1) -> Tensors:
        if self.indexed and inputs[2] is None and (found := self.by_graph(attrs, inputs, wanted)):
            return found
        return super().__call__(graph, attrs, *inputs, wanted=wanted)

    def by_graph(self, attrs: Attrs, inputs: Tensors, wanted: int) -> Tensors | None:
        """On a device. The gradient then needs neither a check nor a sort of its own."""
        raise NotImplementedError


class _Reduce(_Grouped):
    """The attributes are the number of groups (segments ignore it) and the reducer."""

    def decompose(self, graph: Any, attrs: Attrs, inputs: Tensors) -> Tensors:
        value, groups, _ = inputs
        count = attrs[0] if self.indexed else groups.shape[0]
        group = group_of_rows(groups, self.indexed, count, value.shape[0])
        out, winners = _decompose.reduce(widened(value), group, count, attrs[1])
        return out.to(value.dtype), winners

    def by_graph(self, attrs: Attrs, inputs: Tensors, wanted: int) -> Tensors | None:
        value, index, _ = inputs
        graph = grouping(index, attrs[0], value)
        if graph is None or len(value) != len(index):
            return None
        how = COPY_LHS, attrs[1], DST, EDGE, EDGE, DST
        return propagate(graph, how, value, None, None, wanted=wanted)

    def save(self, attrs: Attrs, inputs: Tensors, outputs: Tensors) -> tuple[Tensors, Any]:
        return (inputs[1], outputs[1] if attrs[1] >= MAX else inputs[2]), inputs[0].shape[0]

    def backward(
        self, graph: Any, attrs: Attrs, saved: Tensors, note: Any, grads: Tensors, needs: Attrs
    ) -> Tensors:
        grad, counts = grads[0], saved[0]
        if attrs[1] == MEAN:
            wide = widened(grad)
            if self.indexed:
                counts = self(None, (attrs[0], SUM), wide.new_ones(1).expand(note), saved[0], None)[
                    0
                ]
            grad = (wide / per_row(counts.clamp(min=1), wide)).to(grad.dtype)
        return self.opposite(None, (note,), grad, *saved)[0], None, None


class _Spread(_Grouped):
    """The attribute is the number of rows to make (gather ignores it)."""

    def decompose(self, graph: Any, attrs: Attrs, inputs: Tensors) -> Tensors:
        value, groups, _ = inputs
        group = group_of_rows(groups, self.indexed, value.shape[0], attrs[0])
        return (_decompose.spread(value, group).to(value.dtype),)

    def by_graph(self, attrs: Attrs, inputs: Tensors, wanted: int) -> Tensors | None:
        value, index, _ = inputs
        rows = value.shape[0] if isinstance(value, Tensor) and value.dim() else 0
        graph = grouping(index, rows, value)
        return None if graph is None else (sum_of_copies(graph, value, DST, EDGE),)

    def save(self, attrs: Attrs, inputs: Tensors, outputs: Tensors) -> tuple[Tensors, Any]:
        return inputs[1:], inputs[0].shape[0]

    def backward(
        self, graph: Any, attrs: Attrs, saved: Tensors, note: Any, grads: Tensors, needs: Attrs
    ) -> Tensors:
        return self.opposite(None, (note, SUM), grads[0], *saved)[0], None, None


def _pair(reduce: str, spread: str) -> tuple[_Grouped, _Grouped]:
    down, up = _Reduce(reduce), _Spread(spread)
    down.opposite, up.opposite = up, down
    return down, up


_scatter, _gather = _pair("scatter", "gather")
reduce_segments, expand_segments = _pair("segment_reduce", "segment_expand")


@overload
def scatter(
    value: Tensor,
    index: Tensor,
    num_rows: int,
    reduce: str = ...,
    *,
    return_winners: Literal[False] = ...,
) -> Tensor: ...
@overload
def scatter(
    value: Tensor, index: Tensor, num_rows: int, reduce: str = ..., *, return_winners: Literal[True]
) -> tuple[Tensor, Tensor]: ...
def scatter(
    value: Tensor,
    index: Tensor,
    num_rows: int,
    reduce: str = "sum",
    *,
    return_winners: bool = False,
) -> Any:
    """Row `r` is the sum, mean, max or min of the `value[i]` with `index[i] == r`, or 0 if none.

    `return_winners`, for max and min, also gives the lowest such `i` that each element came from,
    or -1, in the index's dtype.
    """
    how = lookup("reduce", REDUCERS, reduce)
    if return_winners and how < MAX:
        raise ValueError(f"return_winners needs reduce to be max or min, got {reduce!r}")
    attrs = as_count("num_rows", num_rows), how
    out, winners = _scatter(None, attrs, value, index, None, wanted=3 if return_winners else 1)
    return (out, winners.to(index.dtype)) if return_winners else out


def gather(value: Tensor, index: Tensor) -> Tensor:
    """The rows `value[index]`. Its gradient is a scattered sum, and so is repeatable."""
    out: Tensor = _gather(None, (0,), value, index, None)[0]
    return out


def segment_reduce(lengths: Tensor, value: Tensor, reducer: str = "sum") -> Tensor:
    """The sum, mean, max or min of each consecutive run of rows; 0 for a run of length 0."""
    attrs = (0, lookup("reducer", REDUCERS, reducer))
    out: Tensor = reduce_segments(None, attrs, value, lengths, None)[0]
    return out
