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
    """Reduces the `value[i]` with `index[i] == r` into row `r`.

    For an index that does not change, make a graph of it once and use `copy_e_sum` or its like.
    That saves sorting it again.

    Args:
        value: The rows to reduce, `[rows, ...]`.
        index: The output row that each row goes to, from 0 to `num_rows - 1`, `[rows]`. It need not
            be sorted.
        num_rows: The number of output rows.
        reduce: How to combine rows: `"sum"`, `"mean"`, `"max"` or `"min"`.
        return_winners: Whether to return which row each element came from. It needs `"max"` or
            `"min"`.

    Returns:
        The reduced rows, `[num_rows, ...]`. A row that no index names is 0. With `return_winners`,
            a pair of these and the winners, in the same shape and in the index's dtype. A winner is
            the lowest `i` that the element came from, or -1 if there is none.

    Examples:
        >>> value, index = torch.tensor([1.0, 2.0, 4.0]), torch.tensor([2, 0, 2])
        >>> ew.ops.scatter(value, index, 3)
        tensor([2., 0., 5.])
    """
    how = lookup("reduce", REDUCERS, reduce)
    if return_winners and how < MAX:
        raise ValueError(f"return_winners needs reduce to be max or min, got {reduce!r}")
    attrs = as_count("num_rows", num_rows), how
    out, winners = _scatter(None, attrs, value, index, None, wanted=3 if return_winners else 1)
    return (out, winners.to(index.dtype)) if return_winners else out


def gather(value: Tensor, index: Tensor) -> Tensor:
    """Takes the rows `value[index]`. Its gradient is a scattered sum, and so is repeatable.

    Args:
        value: The rows to take from, `[rows, ...]`.
        index: The rows to take, from 0 to `rows - 1`, `[count]`. They may repeat.

    Returns:
        The rows in the order of `index`, `[count, ...]`.

    Examples:
        >>> value = torch.tensor([1.0, 2.0, 4.0])
        >>> ew.ops.gather(value, torch.tensor([2, 0, 2]))
        tensor([4., 1., 4.])
    """
    out: Tensor = _gather(None, (0,), value, index, None)[0]
    return out


def segment_reduce(lengths: Tensor, value: Tensor, reducer: str = "sum") -> Tensor:
    """Reduces each consecutive run of rows to one row.

    Args:
        lengths: The number of rows in each run, as integers, `[segments]`. They must add up to
            `rows`.
        value: The rows to reduce, `[rows, ...]`.
        reducer: How to combine a run's rows: `"sum"`, `"mean"`, `"max"` or `"min"`.

    Returns:
        A row for each run, `[segments, ...]`. A run of length 0 gives 0.

    Examples:
        >>> lengths = torch.tensor([2, 0, 1])
        >>> ew.ops.segment_reduce(lengths, torch.tensor([1.0, 2.0, 4.0]))
        tensor([3., 0., 4.])
    """
    attrs = (0, lookup("reducer", REDUCERS, reducer))
    out: Tensor = reduce_segments(None, attrs, value, lengths, None)[0]
    return out
